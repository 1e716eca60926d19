//! Finds which bytes of each 128-bit vector anything reads.
//!
//! WebAssembly has no undefined lanes, so a compiler that wants only some lanes of a shuffle still
//! names a source for every other. Few such shuffles are one instruction, unless those lanes are free.

use super::registers::bitwise_op;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{self as clif, Endianness, InstructionData as Data, Opcode};

/// One bit for each byte.
pub(super) type Bytes = u16;

/// The bytes of the lanes that have any of `bytes`.
fn whole_lanes(bytes: Bytes, size: u32) -> Bytes {
    let lanes = (0..16).step_by(size as usize).map(|low| (Bytes::MAX >> (16 - size)) << low);
    lanes.filter(|lane| lane & bytes != 0).fold(0, |all, lane| all | lane)
}

/// The bytes of its operand `position` that an instruction needs for the `wanted` bytes of its result.
fn needed(dfg: &clif::DataFlowGraph, inst: clif::Inst, position: usize, wanted: Bytes) -> Bytes {
    use Opcode::*;
    let ty = dfg.value_type(dfg.inst_args(inst)[position]);
    let size = ty.lane_type().bytes();
    match (dfg.insts[inst], dfg.insts[inst].opcode()) {
        _ if ty.bytes() != 16 => Bytes::MAX,
        (Data::BinaryImm8 { imm, .. }, Extractlane) => {
            whole_lanes(1 << (u32::from(imm) * size % 16), size)
        }
        (Data::LoadNoOffset { flags, .. }, Bitcast)
            if dfg.mem_flags[flags].endianness(Endianness::Little) == Endianness::Little =>
        {
            wanted
        }
        (Data::Shuffle { imm, .. }, _) => {
            let sources = dfg.immediates[imm].iter().take(16).enumerate();
            let own = sources
                .filter(|&(n, from)| wanted >> n & 1 == 1 && usize::from(from / 16) == position);
            own.fold(0, |all, (_, from)| all | 1 << (from % 16))
        }
        (_, SwidenLow | UwidenLow | FvpromoteLow) => 0x00ff,
        (_, SwidenHigh | UwidenHigh) => 0xff00,
        (_, opcode) if bitwise_op(opcode).is_some() => wanted,
        (
            _,
            Iadd | Isub | Imul | Smin | Smax | Umin | Umax | Fadd | Fmul | Fmin | Fmax | Ishl
            | Ushr | Sshr,
        ) if ty.is_vector() => whole_lanes(wanted, size),
        _ => Bytes::MAX,
    }
}

/// `blocks` are the reachable ones, each before those that dominate it. A scalar counts as wanted whole.
pub(super) fn demanded_bytes(
    function: &clif::Function,
    blocks: &[clif::Block],
) -> SecondaryMap<clif::Value, Bytes> {
    let (dfg, mut demanded) = (&function.dfg, SecondaryMap::<_, Bytes>::new());
    for inst in blocks.iter().flat_map(|&block| function.layout.block_insts(block).rev()) {
        let wanted = match *dfg.inst_results(inst) {
            [result] if dfg.value_type(result).is_vector() => demanded[result],
            _ => Bytes::MAX,
        };
        for (position, &arg) in dfg.inst_args(inst).iter().enumerate() {
            demanded[dfg.resolve_aliases(arg)] |= needed(dfg, inst, position, wanted);
        }
        super::arguments(dfg, inst)
            .for_each(|(arg, _)| demanded[dfg.resolve_aliases(arg)] = Bytes::MAX);
    }
    demanded
}
