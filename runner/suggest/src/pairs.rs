//! Finds the pairs of instructions of which neither feeds the other, but which the compiler would fuse:
//! two accesses to adjacent words, and an access with the step of its pointer.

use crate::dataflow::{Source, Step};
use crate::mine::{Group, Miner};
use crate::shape::{Effect, Shape};
use ccgen_model::{BinaryOp, Expr, ExprId, FieldId, FileId, Node, mask};

/// The compiler fuses no instructions that are further apart.
const REACH: usize = 12;

/// A load into a register, or a store of one.
#[derive(Clone, Copy)]
struct Access {
    base: Source,
    offset: i64,
    /// The bits that it moves, and the file of that register.
    width: u8,
    file: FileId,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Store,
    Load,
    SignedLoad,
}

impl Miner<'_> {
    /// A value as a register plus a constant.
    fn sum(&self, step: &Step, value: ExprId) -> Option<(Source, i64)> {
        let (base, offset) = self.terms.split(value);
        let Expr::Param(number) = self.terms[base].expr else { return None };
        Some((step.reads[usize::from(number)], offset))
            .filter(|it| self.files.contains(&it.0.register.file))
    }

    fn access(&self, step: &Step) -> Option<Access> {
        let inner = |id: ExprId| match self.terms[id].expr {
            Expr::ZeroExtend(inner) | Expr::SignExtend(inner) | Expr::Slice(inner, 0) => inner,
            _ => id,
        };
        let (address, width, file, kind) =
            match self.effect(step).filter(|_| self.is_plain(step))? {
                Effect::Result { file, value } => {
                    let Node { expr: Expr::Memory(address), width } = self.terms[inner(value)]
                    else {
                        return None;
                    };
                    let is_signed = matches!(self.terms[value].expr, Expr::SignExtend(_));
                    (address, width, file, if is_signed { Kind::SignedLoad } else { Kind::Load })
                }
                Effect::Store { address, value } => {
                    let (source, _) = self.sum(step, inner(value)).filter(|it| it.1 == 0)?;
                    (address, self.terms[value].width, source.register.file, Kind::Store)
                }
                _ => return None,
            };
        let (base, offset) = self.sum(step, address)?;
        Some(Access { base, offset, width, file, kind })
    }

    /// The pairs in which the step at `place` is the access, or the one with the lower address.
    pub fn pairs(&self, place: usize) -> Vec<Group> {
        let steps = &self.block.steps;
        let Some(access) = self.access(&steps[place]) else { return Vec::new() };
        let near = place.saturating_sub(REACH)..steps.len().min(place + REACH + 1);
        let pair = |other: usize| {
            let (shape, constant) = match self.access(&steps[other]) {
                Some(next) => self.adjacent(access, next)?,
                None => self.stepped(access, other)?,
            };
            let writes =
                shape.effects.iter().filter(|it| !matches!(it, Effect::Store { .. })).count();
            let constants = constant
                .into_iter()
                .map(|it| it as u64 & mask(self.machine.isa.address_width) as u64);
            let constants = Vec::from_iter(constants);
            let is_within =
                writes <= self.limits.results && shape.operands.len() <= self.limits.operands;
            is_within.then(|| Group { members: vec![place, other], shape, constants })
        };
        near.filter(|&other| other != place).filter_map(pair).collect()
    }

    /// A shape that reads the base of an access as its first operand, with that and the base plus a constant.
    fn with_base(&self, access: Access) -> (Shape, [ExprId; 2]) {
        let mut shape = Shape { operands: vec![access.base.register.file], ..Shape::default() };
        let base = shape.push(Expr::Param(0), self.machine.isa.address_width);
        let sum = plus_constant(&mut shape, base, 0);
        (shape, [base, sum])
    }

    fn add_access(
        &self,
        shape: &mut Shape,
        Access { width, file, kind, .. }: Access,
        address: ExprId,
    ) {
        let whole = self.machine.isa[file].width;
        let effect = if kind == Kind::Store {
            shape.operands.push(file);
            let value = shape.push(Expr::Param(shape.operands.len() as u8 - 1), whole);
            let value =
                if width < whole { shape.push(Expr::Slice(value, 0), width) } else { value };
            Effect::Store { address, value }
        } else {
            let value = shape.push(Expr::Memory(address), width);
            let extended =
                if kind == Kind::Load { Expr::ZeroExtend(value) } else { Expr::SignExtend(value) };
            Effect::Result {
                file,
                value: if width < whole { shape.push(extended, whole) } else { value },
            }
        };
        shape.effects.push(effect);
    }

    fn adjacent(&self, low: Access, high: Access) -> Option<(Shape, Vec<i64>)> {
        let (bytes, like) =
            (i64::from(low.width / 8), |it: Access| (it.base, it.width, it.file, it.kind));
        (like(low) == like(high) && low.offset.checked_add(bytes) == Some(high.offset))
            .then_some(())?;
        let (mut shape, [_, first]) = self.with_base(low);
        let second = plus_constant(&mut shape, first, 1);
        self.add_access(&mut shape, low, first);
        self.add_access(&mut shape, high, second);
        Some((shape, vec![low.offset, bytes]))
    }

    /// The access must go where the pointer pointed before the step at `place`.
    fn stepped(&self, access: Access, place: usize) -> Option<(Shape, Vec<i64>)> {
        let step = &self.block.steps[place];
        let Effect::Result { value, .. } = self.effect(step).filter(|_| self.is_plain(step))?
        else {
            return None;
        };
        let (pointer, stride) = self.sum(step, value)?;
        let is_before = (access.base, access.offset) == (pointer, 0);
        let after = Source { step: Some(place), ..pointer };
        let is_after = (access.base, access.offset) == (after, stride.wrapping_neg());
        let is_in_place = step.writes.iter().any(|write| write.register == pointer.register);
        (is_in_place && (is_before || is_after)).then_some(())?;
        let (mut shape, [base, value]) = self.with_base(access);
        self.add_access(&mut shape, access, base);
        shape.effects.push(Effect::Update { operand: 0, value });
        Some((shape, vec![stride]))
    }
}

fn plus_constant(shape: &mut Shape, value: ExprId, number: usize) -> ExprId {
    let width = shape[value].width;
    let constant = shape.push(Expr::Field(FieldId::new(number)), width);
    shape.push(Expr::Binary(BinaryOp::Add, value, constant), width)
}
