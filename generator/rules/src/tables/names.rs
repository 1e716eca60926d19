//! The names of constructors and immediates, in each [`Dialect`].
//!
//! Rule files hold these names, so a dialect's never change. A form that has no mode settled has the
//! same name in both, and no other name means one thing in one dialect and another in the other.

use super::spelling::spelled;
use crate::Dialect;
use ccgen_model::{FieldId, Instruction, InstructionId, Inverse, Isa, Linear, Method, mask};
use ccgen_tables::{Form, Yield};
use rustc_hash::FxHashSet;
use std::sync::LazyLock;

/// The words of ISLE and of the prelude, which no constructor may be called.
const RESERVED: &str = "and let if rule decl type extern enum nodebug pure multi partial rec convert const \
    extractor constructor primitive infallible true false spec model form instantiate pragma struct node both \
    inexact_floats iconst iadd isub imul umulhi smulhi udiv sdiv urem srem band bor bxor ishl ushr sshr rotl rotr \
    smin smax umin umax iabs clz ctz cls popcnt bswap bitrev uextend sextend ireduce icmp fcmp select fadd fsub \
    fmul fdiv sqrt fma fneg fabs fmin fmax ceil floor trunc nearest fpromote fdemote fcvt_from_sint fcvt_from_uint \
    fcvt_to_sint_sat fcvt_to_uint_sat load store atomic_load atomic_store atomic_rmw atomic_cas fence target \
    bool u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize";
const RESERVED_PREFIXES: [&str; 4] = ["lower", "in_", "to_", "u64_"];

pub struct Names<'a> {
    isa: &'a Isa,
    dialect: Dialect,
    taken: FxHashSet<String>,
    /// The name of each instruction, which is kept for its plainest form.
    instructions: FxHashSet<String>,
    /// The instructions and settled fields of the forms that have been named.
    named: FxHashSet<(InstructionId, Vec<(FieldId, u64)>)>,
}

/// `wanted` as a word of ISLE that means nothing else.
fn identifier(wanted: &str) -> String {
    static WORDS: LazyLock<FxHashSet<&str>> =
        LazyLock::new(|| RESERVED.split_whitespace().collect());
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' };
    let mut name: String = wanted.chars().map(plain).collect();
    let clashes = RESERVED_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    if clashes || !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        name.insert_str(0, "insn_");
    } else if name.len() == 1 || WORDS.contains(&*name) {
        // Single letters are the rules' variables.
        name.push_str("_insn");
    }
    name
}

/// What a line holds, such as `simm12`, `uimm12_x4` or `not_uimm16_shl32`.
fn line_name(line: &Linear, width: u8) -> Option<String> {
    let (bits, all) = (line.flips.len() as u32, mask(width) as u64);
    let end = line.first.wrapping_add(line.step.wrapping_mul(line.last())) & all;
    let half = line.step.checked_shl(bits.checked_sub(1)?)?;
    let kind = match (line.first, end) {
        (0, _) => "uimm",
        (_, 0) => "neg_uimm",
        (first, _) if first == half.wrapping_neg() & all => "simm",
        (_, end) if end == half => "neg_simm",
        (_, end) if end == all => "not_uimm",
        (1, _) => "succ_uimm",
        (first, _) if first == half.wrapping_neg().wrapping_add(1) & all => "succ_simm",
        (_, 1) => "succ_neg_uimm",
        _ => return None,
    };
    let scale = match line.step {
        1 => String::new(),
        step if step > 16 && step.is_power_of_two() => format!("_shl{}", step.ilog2()),
        step => format!("_x{step}"),
    };
    Some(format!("{kind}{bits}{scale}"))
}

/// What an encoder holds, if that is one line.
pub fn range_name(encoder: &Inverse) -> Option<String> {
    let Method::Linear(lines) = &encoder.method else { return None };
    let [line] = &lines[..] else { return None };
    line_name(line, encoder.widths[0])
}

impl<'a> Names<'a> {
    pub fn new(isa: &'a Isa, dialect: Dialect) -> Self {
        let instructions = isa.instructions.iter().map(|it| identifier(&it.name)).collect();
        Self {
            isa,
            dialect,
            taken: FxHashSet::default(),
            instructions,
            named: FxHashSet::default(),
        }
    }

    /// The first of `wanted` that is free, or else the first with a number.
    fn fresh(&mut self, wanted: &[String], is_plain: bool) -> String {
        let is_current = self.dialect == Dialect::Current;
        let (base, mark) = (identifier(&wanted[0]), if is_current { "v" } else { "" });
        let numbered = (2..).map(|n| format!("{base}_{mark}{n}"));
        let is_free = |name: &String| {
            !self.taken.contains(name)
                && (is_plain || !is_current || !self.instructions.contains(name))
        };
        let name = wanted.iter().map(|name| identifier(name)).chain(numbered).find(is_free);
        self.taken.extend(name.clone());
        name.unwrap_or(base)
    }

    /// The constructor of a form that was made by settling these fields.
    pub fn form(&mut self, form: &Form, settled: &[(FieldId, u64)]) -> String {
        let instruction = &self.isa[form.instruction];
        let with_modes = |separator: &str| {
            let mode = |&(field, value): &(FieldId, u64)| {
                format!("_{}{separator}{value}", instruction.fields[field.index()].name)
            };
            instruction.name.clone() + &String::from_iter(settled.iter().map(mode))
        };
        let mut wanted = match self.dialect {
            Dialect::Current => [spelled(self.isa, form, settled), vec![with_modes("")]].concat(),
            Dialect::Format1 => vec![with_modes("_")],
        };
        if form.yields == Yield::Flags && !form.outputs.is_empty() {
            wanted.iter_mut().for_each(|name| name.push_str("_flags"));
        }
        // The longer names would not tell a form from one with the same modes.
        if !self.named.insert((form.instruction, settled.to_vec())) {
            wanted.truncate(1);
        }
        // A second result has no mode of its own, but a register.
        if let (Dialect::Current, [first, _]) = (self.dialect, &form.outputs[..])
            && let Some(field) = first.register.field
        {
            wanted.push(format!("{}_gives_{}", wanted[0], instruction.fields[field.index()].name));
        }
        self.fresh(&wanted, settled.is_empty())
    }

    /// The term of an immediate, which `user` is the first to take.
    pub fn immediate(&mut self, user: &Form, encoder: &Inverse) -> String {
        let Instruction { name, fields, .. } = &self.isa[user.instruction];
        let widest = encoder.fields.iter().max_by_key(|field| field.1);
        let field = widest.map_or("imm", |field| &fields[field.0.index()].name);
        let ty = format!("i{}", encoder.widths[0]);
        let wanted = match (self.dialect, range_name(encoder)) {
            (Dialect::Format1, _) => vec![format!("{name}_{field}")],
            (_, Some(range)) => vec![
                format!("{ty}_{range}"),
                format!("{ty}_{range}_{field}"),
                format!("{ty}_{range}_{name}"),
            ],
            (_, None) => vec![format!("{ty}_{name}_{field}")],
        };
        self.fresh(&wanted, false)
    }
}
