//! Arguments and results: as text, as bits, and as the driver holds them in memory.

use anyhow::{Result, anyhow, bail};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{AbiParam, Signature, Type, types};
use cranelift_reader::RunCommand;

/// In memory a value starts a cell of this many bytes; an `i128` takes two, the low half first. A vector
/// is little-endian, and takes as many as it needs.
pub const CELL: usize = 8;

/// Reads a `run` or `print` comment.
pub fn parse_command(comment: &str, signature: &Signature) -> Result<RunCommand, String> {
    let parsed = crate::panics::catch(|| cranelift_reader::parse_run_command(comment, signature))?;
    parsed.map_err(|error| error.message)?.ok_or_else(|| "expected `run:` or `print:`".into())
}

/// Whether the driver can pass a value of this type.
pub fn is_passable(ty: Type) -> bool {
    let lane = ty.lane_type();
    let is_scalar = lane.is_int() || lane == types::F32 || lane == types::F64;
    is_scalar && !ty.is_dynamic_vector() && ty.bytes() <= 16
}

/// The flags with which the driver loads and stores a cell.
pub fn flags(ty: Type) -> &'static str {
    if ty.is_vector() { "notrap little" } else { "notrap aligned" }
}

/// The bytes from the start of one cell to that of the next.
pub fn stride(ty: Type) -> usize {
    CELL.max(ty.bytes() as usize)
}

/// The types of the cells that hold a value.
pub fn cells(ty: Type) -> Vec<Type> {
    if ty == types::I128 { vec![types::I64; 2] } else { vec![ty] }
}

/// The bits of a value.
pub fn to_bits(value: &DataValue) -> u128 {
    let mut bytes = [0; 16];
    value.write_to_slice_le(&mut bytes);
    u128::from_le_bytes(bytes)
}

/// The value that has these low bits.
pub fn from_bits(bits: u128, ty: Type) -> DataValue {
    DataValue::read_from_slice_le(&bits.to_le_bytes(), ty)
}

/// Appends the cells of a value.
pub fn write_cells(value: &DataValue, big_endian: bool, out: &mut Vec<u8>) {
    let bytes = to_bits(value).to_le_bytes();
    if value.ty().is_vector() {
        return out.extend(&bytes[..stride(value.ty())]);
    }
    for (ty, cell) in cells(value.ty()).into_iter().zip(bytes.chunks(CELL)) {
        let start = out.len();
        out.extend(cell);
        if big_endian {
            out[start..start + ty.bytes() as usize].reverse();
        }
    }
}

/// The types of parameters or results.
pub fn types(list: &[AbiParam]) -> Vec<Type> {
    list.iter().map(|item| item.value_type).collect()
}

/// The size of the cells that hold values of these types.
pub fn cell_bytes(types: &[Type]) -> usize {
    types.iter().map(|&ty| stride(ty)).sum()
}

/// Values of these types, from their cells.
pub fn read_cells(types: &[Type], bytes: &[u8], big_endian: bool) -> Vec<DataValue> {
    let mut stored = bytes.chunks(CELL);
    let mut read = |ty: Type| {
        let mut whole = [0; 16];
        for (half, cell) in whole[..stride(ty)].chunks_mut(CELL).zip(&mut stored) {
            half.copy_from_slice(cell);
            if big_endian && !ty.is_vector() {
                half[..CELL.min(ty.bytes() as usize)].reverse();
            }
        }
        from_bits(u128::from_le_bytes(whole), ty)
    };
    types.iter().map(|&ty| read(ty)).collect()
}

/// Reads the arguments of `name` from a command line.
pub fn parse_arguments(name: &str, types: &[Type], words: &[String]) -> Result<Vec<DataValue>> {
    if words.len() != types.len() {
        let list = Vec::from_iter(types.iter().map(Type::to_string)).join(", ");
        bail!(
            "`{name}` takes {} argument(s) ({list}), and was given {}\n  = help: they follow `--`",
            types.len(),
            words.len()
        );
    }
    let parse = |(&ty, word): (&Type, &String)| {
        parse_value(word, ty).ok_or_else(|| anyhow!("the argument `{word}` is not an {ty}"))
    };
    types.iter().zip(words).map(parse).collect()
}

/// An integer may be signed or unsigned, and any number decimal or hexadecimal. A vector is its lanes
/// with commas between them, or one integer.
fn parse_value(word: &str, ty: Type) -> Option<DataValue> {
    match ty {
        types::F32 => {
            word.parse().map(Ieee32::with_float).or(word.parse()).ok().map(DataValue::F32)
        }
        types::F64 => {
            word.parse().map(Ieee64::with_float).or(word.parse()).ok().map(DataValue::F64)
        }
        _ if ty.is_vector() && word.contains(',') => {
            let lanes = word.trim_matches(['[', ']']).split(',');
            let lanes: Vec<_> =
                lanes.map(|it| parse_value(it.trim(), ty.lane_type())).collect::<Option<_>>()?;
            let bits = lanes.iter().rfold(0, |all, lane| all << ty.lane_bits() | to_bits(lane));
            (lanes.len() == ty.lane_count() as usize).then(|| from_bits(bits, ty))
        }
        _ if ty.is_int() || ty.is_vector() => {
            let digits = word.strip_prefix('-').unwrap_or(word).to_lowercase().replace('_', "");
            let hex = digits.strip_prefix("0x").map(|hex| u128::from_str_radix(hex, 16));
            let size = hex.unwrap_or_else(|| digits.parse()).ok()?;
            let (bits, most) = match word.starts_with('-') {
                true => (size.wrapping_neg(), 1 << (ty.bits() - 1)),
                false => (size, ccgen_model::mask(ty.bits() as u8)),
            };
            (size <= most).then(|| from_bits(bits, ty))
        }
        _ => None,
    }
}

/// An integer as signed decimal, and a float as the shortest decimal that reads back as it.
pub fn show(value: &DataValue) -> String {
    match value {
        DataValue::F32(float) => f32::from_bits(float.bits()).to_string(),
        DataValue::F64(float) => f64::from_bits(float.bits()).to_string(),
        other => other.to_string(),
    }
}
