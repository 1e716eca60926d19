//! Writes candidates as an instruction set that extends the base.

use crate::Base;
use crate::behaviour::Behaviour;
use crate::encoding::{Space, index_bits};
use crate::immediates::Immediate;
use crate::search::Candidate;
use crate::shape::Effect;
use ccgen_model::{BinaryOp, Expr, ExprId, FileId, Isa, UnaryOp};

/// A branch has at least this many bits for its distance. The compiler lengthens one that is too short.
const LEAST_DISTANCE_BITS: u32 = 8;
/// With the bit that negates its condition.
pub const LEAST_BRANCH_BITS: u32 = LEAST_DISTANCE_BITS + 1;
const MOST_DISTANCE_BITS: u32 = 12;
/// A name has at most so many words, beside its prefix.
const MOST_WORDS: usize = 4;

pub struct Writer<'a> {
    pub isa: &'a Isa,
    pub base: &'a Base,
    pub space: &'a Space,
}

/// The text for one instruction.
pub struct Written {
    pub name: String,
    /// Its behaviour, without the names of fields.
    pub summary: String,
    definitions: String,
}

/// The bits of a mask, as a format lists them.
fn ranges(mut mask: u128) -> String {
    let mut ranges = Vec::new();
    while let Some(high) = mask.checked_ilog2() {
        let low = high + 1 - (mask << (127 - high)).leading_ones();
        ranges.push(if low == high { high.to_string() } else { format!("{high}..{low}") });
        mask &= (1 << low) - 1;
    }
    format!("[{}]", ranges.join(", "))
}

/// `stem`, or with a number if there are several.
fn numbered(stem: &str, at: usize, count: usize) -> String {
    if count == 1 { stem.into() } else { format!("{stem}{}", at + 1) }
}

fn word(expr: Expr) -> Option<&'static str> {
    use BinaryOp::*;
    Some(match expr {
        Expr::Memory(_) => "LOAD",
        Expr::Select(..) => "SELECT",
        Expr::Unary(UnaryOp::Neg, _) | Expr::Binary(Sub, ..) => "SUB",
        Expr::Unary(UnaryOp::Not, _) => return None,
        Expr::Unary(..) => "COUNT",
        Expr::Binary(op, ..) => match op {
            Add => "ADD",
            Mul => "MUL",
            And => "AND",
            Or => "OR",
            Xor => "XOR",
            Shl => "SHL",
            LShr | AShr => "SHR",
            Rotl | Rotr => "ROT",
            _ => "CMP",
        },
        _ => return None,
    })
}

impl Writer<'_> {
    /// The text of each candidate. The nth has the nth opcode.
    pub fn instructions(&self, candidates: &[Candidate]) -> Vec<Written> {
        let mut written = Vec::<Written>::new();
        for (number, candidate) in candidates.iter().enumerate() {
            let instructions = self.isa.instructions.iter().map(|it| &it.name);
            let names = instructions.chain(self.isa.pseudos.iter().map(|it| &it.name));
            let names = Vec::from_iter(names.chain(written.iter().map(|it| &it.name)));
            let stem = Self::stem(candidate);
            let mut choices = (1..).map(|count| numbered(&stem, count - 1, count));
            let name = choices.find(|name| !names.iter().any(|it| it.eq_ignore_ascii_case(name)));
            written.push(self.instruction(name.unwrap_or(stem), number, candidate));
        }
        written
    }

    /// The instruction set, with a comment above each instruction that has one.
    pub fn extension(&self, instructions: &[Written], comments: &[String]) -> String {
        let base = &self.isa.name;
        let texts = instructions.iter().enumerate().map(|(at, it)| {
            let comment = comments.get(at).into_iter().flat_map(|comment| comment.lines());
            String::from_iter(comment.map(|line| format!("  // {line}\n"))) + &it.definitions
        });
        let texts = Vec::from_iter(texts).join("\n");
        format!("instruction set architecture {base}_Suggested extending {base} = {{\n{texts}}}\n")
    }

    /// A name from the operations, in the order in which they are done.
    fn stem(Candidate { shape, .. }: &Candidate) -> String {
        let mut addresses = Vec::new();
        let mut last = Vec::new();
        for effect in &shape.effects {
            match *effect {
                Effect::Store { address, .. } => {
                    addresses.push(address);
                    last.push("STORE");
                }
                Effect::Branch(_) => last.push("BRANCH"),
                Effect::Update { .. } => last.push("STEP"),
                Effect::Result { .. } => {}
            }
        }
        addresses.extend(
            shape
                .nodes
                .iter()
                .filter(|it| matches!(it.expr, Expr::Memory(_)))
                .flat_map(|it| it.expr.operands()),
        );
        // An offset goes without saying, as does a branch's comparison.
        let nodes = shape
            .nodes
            .iter()
            .enumerate()
            .filter(|it| addresses.iter().all(|id| id.index() != it.0));
        let all =
            nodes.filter_map(|it| word(it.1.expr)).filter(|&it| it != "CMP" || !shape.is_branch());
        let mut words = Vec::new();
        for word in all.chain(last) {
            words.retain(|&other| other != word);
            words.push(word);
        }
        if addresses.len() > 1 {
            words.retain(|&word| word != "ADD");
            words.push("PAIR");
        }
        format!("X_{}", words[words.len().saturating_sub(MOST_WORDS)..].join("_"))
    }

    /// A name that hides none of the base's that a behaviour needs.
    fn local(&self, name: String) -> String {
        let names = self.isa.files.iter().map(|file| &file.name);
        let is_needed =
            names.chain([&self.base.memory, &self.base.program_counter]).any(|it| *it == name);
        if is_needed { self.local(name + "_") } else { name }
    }

    fn instruction(&self, name: String, number: usize, candidate: &Candidate) -> Written {
        let Candidate { shape, immediates, timing, .. } = candidate;
        let (isa, results) = (self.isa, Vec::from_iter(shape.results()));
        let widths =
            |files: &[FileId]| Vec::from_iter(files.iter().map(|&file| index_bits(isa, file)));
        let (result_bits, operand_bits) = (widths(&results), widths(&shape.operands));
        let mut immediate_bits =
            Vec::from_iter(immediates.iter().map(|it| u32::from(it.bits())).filter(|&it| it > 0));
        let field_count = immediate_bits.len();
        let spare = self.space.bits()
            - result_bits.iter().chain(&operand_bits).chain(&immediate_bits).sum::<u32>();
        if shape.is_branch() {
            immediate_bits.extend([(spare - 1).min(MOST_DISTANCE_BITS), 1]);
        }
        let layout = self.space.lay_out(number, [&result_bits, &operand_bits, &immediate_bits]);

        let (mut fields, mut functions, mut syntax) = (Vec::new(), Vec::new(), Vec::new());
        let mut registers = |stem, files: &[FileId], places: &[u128]| {
            let register = |(at, &file): (usize, &FileId)| {
                let field = self.local(numbered(stem, at, files.len()));
                fields.push((places[at], field.clone()));
                syntax.push(format!("register({field})"));
                format!("{}({field})", isa[file].name)
            };
            Vec::from_iter(files.iter().enumerate().map(register))
        };
        let written = registers("rd", &results, &layout.results);
        let read = registers("rs", &shape.operands, &layout.operands);
        let operands =
            Vec::from_iter(('a'..).take(read.len()).map(|letter| self.local(letter.into())));
        let lets = (0..read.len()).map(|at| {
            format!(
                "let {} = {} as Bits<{}> in",
                operands[at], read[at], isa[shape.operands[at]].width
            )
        });

        let (mut values, mut places) = (Vec::new(), layout.immediates.iter().enumerate());
        for (at, &immediate) in immediates.iter().enumerate() {
            let Immediate::Field { is_signed, scale, .. } = immediate else {
                values.push(String::new());
                continue;
            };
            let (number, &place) = places.next().expect("each field has a place");
            let [field, value, shown] =
                ["imm", "k", "number"].map(|stem| self.local(numbered(stem, number, field_count)));
            let width = shape.user_of(at).1.width;
            let scaled = if scale > 0 { format!(" << {scale}") } else { String::new() };
            if is_signed {
                functions.push(format!(
                    "{shown} = {field} as SInt<{width}>{scaled}, {value} = {shown} as Bits<{width}>"
                ));
            } else {
                functions.push(format!("{value} = {field} as Bits<{width}>{scaled}"));
            }
            syntax.push(format!("decimal({})", if is_signed { &shown } else { &value }));
            fields.push((place, field));
            values.push(value);
        }
        let [negate, holds] = ["negate", "holds"].map(|it| self.local(it.into()));
        let (mut jump, mut suffix) = (String::new(), String::new());
        if let (Some((_, &place)), Some((_, &bit))) = (places.next(), places.next()) {
            suffix = format!("if {negate} = 1 then \"_NOT\" else \"\", ");
            fields.push((bit, negate.clone()));
            let [field, distance] = ["label", "distance"].map(|it| self.local(it.into()));
            let (pc, width) = (&self.base.program_counter, isa.address_width);
            let scale = isa.code_alignment().ilog2();
            functions.push(format!("{distance} = {field} as SInt<{width}> << {scale}"));
            syntax.push(format!("decimal({distance})"));
            jump = format!("{pc} := {pc} + {distance}");
            fields.push((place, field));
        }
        fields.extend(
            isa.pipeline
                .bundle_field
                .clone()
                .filter(|_| self.space.bundle != 0)
                .map(|it| (self.space.bundle, it)),
        );
        let opcode = self.local("opcode".into());
        fields.sort_by_key(|field| std::cmp::Reverse(field.0));
        fields.push((layout.fixed_mask, opcode.clone()));
        let fixed = (0..128).rev().filter(|bit| layout.fixed_mask >> bit & 1 == 1);
        let fixed = String::from_iter(fixed.map(|bit| (layout.fixed_bits >> bit & 1).to_string()));

        let mut shared = shape.shared();
        // A sum with a fixed zero is written as its other operand.
        let is_zero = |id: ExprId| matches!(shape[id].expr, Expr::Field(at) if immediates[at.index()] == Immediate::Fixed(0));
        shared.retain(|&id| !shape[id].expr.operands().any(is_zero));
        let shared = Vec::from_iter(
            (0..shared.len()).map(|at| (shared[at], self.local(numbered("t", at, shared.len())))),
        );
        let behaviour = Behaviour {
            base: self.base,
            candidate,
            operands: &operands,
            immediates: &values,
            shared: &shared,
        };
        let lets =
            String::from_iter(lets.chain(behaviour.lets()).map(|line| format!("    {line}\n")));
        let statements = behaviour.statements(&written, &read, |condition| {
            format!("let {holds} = {condition} in\n    if (if {negate} = 1 then !{holds} else {holds}) then {jump}")
        });
        let body = if let [only] = &statements[..] {
            only.clone()
        } else {
            format!("{{ {} }}", statements.join("\n      "))
        };
        let plain_results =
            Vec::from_iter((0..results.len()).map(|at| numbered("rd", at, results.len())));
        let fields =
            Vec::from_iter(fields.iter().map(|(place, name)| format!("{name} {}", ranges(*place))))
                .join(", ");
        let functions =
            String::from_iter(functions.iter().map(|function| format!("\n    , {function}")));
        let (bits, syntax) = (8 * self.space.bytes, syntax.join(", \", \", "));
        let annotations = timing.annotations(isa);
        let definitions = format!(
            "  format {name}_Format : Bits<{bits}> =\n    {{ {fields}{functions} }}\n  \
             {annotations}instruction {name} : {name}_Format =\n{lets}    {body}\n  \
             encoding {name} = {{ {opcode} = 0b{fixed} }}\n  \
             assembly {name} = (mnemonic, {suffix}\" \", {syntax})\n"
        );
        let summary = behaviour
            .statements(&plain_results, &operands, |it| format!("branch on {it}"))
            .join("; ");
        let summary = Vec::from_iter(behaviour.lets().chain([summary])).join(" ");
        Written { name, summary, definitions }
    }
}
