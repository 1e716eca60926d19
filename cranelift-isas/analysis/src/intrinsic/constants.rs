//! The constants of an intrinsic, and the fields that they decide.
//!
//! A constant is a number as the assembly syntax shows it, which is inverted to give its fields. Where
//! the syntax has words for a field, or several ways to show it, the constant is the field itself.

use super::Parameter;
use super::syntax::Mention;
use crate::operands::{Operands, Unfit};
use ccgen_model::{
    Expr, ExprId, Graph, Instruction, InstructionId, Inverse, Isa, Method, Placed, fields_in, mask,
    signed,
};

/// The most bits of implied fields that are searched.
const MOST_IMPLIED_BITS: u32 = 12;

/// Why constants do not fit an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadConstants {
    /// The one with this number is not in its range.
    Range(usize),
    /// Each is in its range, but the encoding does not allow them together.
    Combination,
    /// With them, the word is that of this other instruction.
    Other(InstructionId),
}

/// Constants that share fields.
#[derive(Clone, Debug)]
struct Group {
    /// The number of each constant, and whether it has a sign.
    members: Vec<(usize, bool)>,
    inverse: Inverse,
}

#[derive(Clone, Debug)]
pub struct Encoder {
    groups: Vec<Group>,
    /// What the fields must satisfy.
    graph: Graph,
    conditions: Vec<ExprId>,
    /// The fields that the syntax does not show, and that the conditions decide.
    implied: u128,
    shadows: Vec<InstructionId>,
}

/// A constant, and the position of its first mention.
#[derive(Clone, Copy)]
struct Shown {
    position: usize,
    value: ExprId,
    is_signed: bool,
}

/// The sets of fields that numbers read together.
fn connected(sets: impl Iterator<Item = u128>) -> Vec<u128> {
    let mut groups: Vec<u128> = Vec::new();
    for set in sets {
        let merged = groups.extract_if(.., |group| *group & set != 0).fold(set, |a, b| a | b);
        groups.push(merged);
    }
    groups
}

/// The numbers that show a set of fields, if they decide those in one way only.
fn as_shown(operands: &Operands, mentions: &[Mention], set: u128) -> Option<Vec<Shown>> {
    let (mut shown, mut first_arm) = (Vec::<Shown>::new(), None);
    for (position, &mention) in mentions.iter().enumerate() {
        match mention {
            // Such a field also chooses a word, as one that scales an offset chooses the size.
            Mention::Choice(fields) if fields & set != 0 && set & !fields != 0 => return None,
            Mention::Number { value, is_signed, arm } => {
                let reads = operands.terms.reads(value);
                if reads.fields & set == 0 || shown.iter().any(|it| it.value == value) {
                    continue;
                }
                let is_plain = operands.terms.is_static(value) && reads.fields & !set == 0;
                if !is_plain || *first_arm.get_or_insert(arm) != arm {
                    return None;
                }
                shown.push(Shown { position, value, is_signed });
            }
            _ => {}
        }
    }
    Some(shown)
}

impl Encoder {
    /// Also gives the parameters, each with the position of its first mention.
    pub fn new(
        operands: &mut Operands,
        mentions: &[Mention],
    ) -> Result<(Self, Vec<(usize, Parameter)>), Unfit> {
        let instruction = operands.instruction();
        let fields_of = |operands: &Operands, mention: &Mention| match *mention {
            Mention::Slot(_) => 0,
            Mention::Number { value, .. } => {
                operands.terms.reads(value).fields & !operands.register_fields
            }
            Mention::Choice(fields) => fields,
        };
        let sets = Vec::from_iter(mentions.iter().map(|it| fields_of(operands, it)));
        let is_number = |&at: &usize| matches!(mentions[at], Mention::Number { .. });
        let (mut groups, mut raw) = (Vec::new(), sets.iter().fold(0, |all, set| all | set));
        for set in connected((0..sets.len()).filter(is_number).map(|at| sets[at])) {
            let Some(shown) = as_shown(operands, mentions, set) else { continue };
            let values = Vec::from_iter(shown.iter().map(|it| it.value));
            if let Some(inverse) = Inverse::new(&operands.terms.graph, &values, None) {
                groups.push((shown, inverse));
                raw &= !set;
            }
        }
        for field in fields_in(raw) {
            let mut places = (0..sets.len()).filter(|&at| sets[at] >> field.0 & 1 == 1);
            let position = places.clone().find(is_number).or(places.next()).unwrap_or(0);
            let width = instruction.fields[field.index()].width();
            let value = operands.terms.node(Expr::Field(field), width);
            let inverse = Inverse::new(&operands.terms.graph, &[value], None);
            let inverse = inverse.ok_or("one of its constants cannot be inverted")?;
            groups.push((vec![Shown { position, value, is_signed: false }], inverse));
        }

        let mut all = Vec::from_iter(groups.iter().flat_map(|it| it.0.iter().copied()));
        all.sort_by_key(|it| it.position);
        let member = |own: &Shown| {
            (all.iter().position(|it| it.value == own.value).unwrap_or(0), own.is_signed)
        };
        let group = |(shown, inverse): (Vec<Shown>, _)| Group {
            members: shown.iter().map(member).collect(),
            inverse,
        };
        let parameter = |&Shown { position, value, is_signed }: &Shown| {
            let fields = fields_in(operands.terms.reads(value).fields);
            let names = Vec::from_iter(fields.map(|it| &*instruction.fields[it.index()].name));
            let (name, bits) = (names.join(", "), operands.terms.width(value));
            (position, Parameter::Constant { name, bits, is_signed })
        };
        let (graph, conditions) = operands.terms.graph.extract(operands.conditions.iter().copied());
        let groups = groups.into_iter().map(group).collect();
        let tested =
            operands.conditions.iter().fold(0, |all, &it| all | operands.terms.reads(it).fields);
        let implied = sets.iter().fold(tested & !operands.register_fields, |rest, set| rest & !set);
        let this = Self { groups, graph, conditions, implied, shadows: operands.shadows.clone() };
        Ok((this, all.iter().map(parameter).collect()))
    }

    pub fn fill(
        &self,
        isa: &Isa,
        id: InstructionId,
        constants: &[i64],
        fields: &mut [u64],
    ) -> Result<(), BadConstants> {
        for Group { members, inverse } in &self.groups {
            for (&(number, is_signed), &bits) in members.iter().zip(&inverse.widths) {
                let constant = constants[number];
                let fits = match is_signed {
                    // It has all the bits of its type, so the sign is a matter of reading.
                    _ if matches!(bits, 32 | 64) => true,
                    true => signed(constant as u128, bits) == constant.into(),
                    false => {
                        let unsigned =
                            if bits < 32 { (constant as u32).into() } else { constant as u64 };
                        u128::from(unsigned) <= mask(bits)
                    }
                };
                fits.then_some(()).ok_or(BadConstants::Range(number))?;
            }
            let values = Vec::from_iter(members.iter().map(|it| constants[it.0] as u64));
            let fault = match members[..] {
                [(number, _)] => BadConstants::Range(number),
                _ => BadConstants::Combination,
            };
            inverse.store(inverse.solve(&values).ok_or(fault)?, fields);
        }
        if !self.satisfy(&isa[id], fields) {
            return Err(BadConstants::Combination);
        }
        let word = isa[id].word(fields);
        let matches = |&&other: &&InstructionId| {
            let other = &isa[other];
            word & other.fixed_mask == other.fixed_bits && other.is_selected(&other.fields_of(word))
        };
        self.shadows.iter().find(matches).map_or(Ok(()), |&other| Err(BadConstants::Other(other)))
    }

    /// Whether the conditions hold, if need be with other values in the implied fields.
    fn satisfy(&self, instruction: &Instruction, fields: &mut [u64]) -> bool {
        let hold = |fields: &[u64]| {
            self.conditions
                .iter()
                .all(|&it| self.graph.evaluate(it, &mut Placed { fields, pc: 0 }) != 0)
        };
        let widths = || {
            fields_in(self.implied).map(|it| (it.index(), instruction.fields[it.index()].width()))
        };
        let bits: u32 = widths().map(|it| u32::from(it.1)).sum();
        hold(fields)
            || bits <= MOST_IMPLIED_BITS
                && (0..1u64 << bits).any(|mut rest| {
                    for (field, width) in widths() {
                        fields[field] = rest & mask(width) as u64;
                        rest >>= width;
                    }
                    hold(fields)
                })
    }

    pub fn range(&self, constant: usize) -> String {
        let find = |group: &Group| group.members.iter().position(|it| it.0 == constant);
        let Some((group, at)) = self.groups.iter().find_map(|it| Some((it, find(it)?))) else {
            return String::new();
        };
        let (bits, is_signed) = (group.inverse.widths[at], group.members[at].1);
        let read = |value: u64, is_signed| match is_signed {
            true => signed(value.into(), bits),
            false => (u128::from(value) & mask(bits)) as i128,
        };
        let (mut least, mut most, mut step) = (i128::MAX, i128::MIN, None);
        let mut include = |value: i128| (least, most) = (least.min(value), most.max(value));
        match &group.inverse.method {
            Method::Table(rows) => rows
                .chunks(group.members.len() + 1)
                .for_each(|row| include(read(row[at], is_signed))),
            Method::Linear(lines) => {
                for line in lines {
                    let span = i128::from(line.step) * i128::from(line.last());
                    // A line that takes in every value may start anywhere, and one that wraps has a sign.
                    let first = match span + i128::from(line.step) == 1 << bits {
                        true if is_signed => -(1 << (bits - 1)),
                        true => 0,
                        false => read(
                            line.first,
                            is_signed || read(line.first, false) + span >= 1 << bits,
                        ),
                    };
                    include(first);
                    include(first + span);
                }
                step = if let [line] = &lines[..] { Some(line.step) } else { None };
            }
        }
        match step {
            Some(1) => format!("from {least} to {most}"),
            Some(step) => format!("from {least} to {most} in steps of {step}"),
            None => format!("from {least} to {most} that the instruction can hold"),
        }
    }
}
