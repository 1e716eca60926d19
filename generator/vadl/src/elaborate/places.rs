//! What can be read and assigned: registers, memory, the program counter, and views of them.

use super::Elaborator;
use super::registers::Source;
use super::values::{Type, Value};
use crate::diagnostics::{Checked, Problem};
use crate::syntax::{Body, DefinitionId, Kind, Symbol, Tree};
use ccgen_model::{Action, BinaryOp, Effect, Expr, ExprId, FileId};
use std::rc::Rc;

#[derive(Clone)]
pub enum Place {
    Register {
        file: FileId,
        index: ExprId,
    },
    Memory {
        address: ExprId,
        width: u8,
    },
    /// It reads as the address so many instructions ahead.
    Counter {
        ahead: u8,
        width: u8,
    },
    /// It drops writes.
    Constant(ExprId),
    Part {
        of: Rc<Place>,
        low: u8,
        width: u8,
    },
    /// A part whose writes fill the rest with zeros, or with their sign.
    Extending {
        of: Rc<Place>,
        low: u8,
        width: u8,
        signed: bool,
    },
    /// The highest comes first, and each has its width.
    Joined(Vec<(Place, u8)>),
    Either {
        when: ExprId,
        then: Rc<Place>,
        otherwise: Rc<Place>,
    },
}

impl Place {
    /// The register that holds it, constants apart; of several, the lowest.
    pub fn register(&self) -> Option<(FileId, ExprId)> {
        match self {
            &Self::Register { file, index } => Some((file, index)),
            Self::Part { of, .. } | Self::Extending { of, .. } => of.register(),
            Self::Either { otherwise, .. } => otherwise.register(),
            Self::Joined(parts) => parts.last()?.0.register(),
            _ => None,
        }
    }

    /// The given pieces of it, the first highest.
    pub fn pieces(self, pieces: &[(u8, u8)]) -> Self {
        let of = Rc::new(self);
        let part = |&(low, width): &(u8, u8)| Self::Part { of: of.clone(), low, width };
        match pieces {
            [only] => part(only),
            _ => Self::Joined(pieces.iter().map(|piece| (part(piece), piece.1)).collect()),
        }
    }
}

#[derive(Clone)]
pub struct Location {
    pub place: Place,
    pub ty: Type,
}

impl Elaborator<'_> {
    /// The register, alias, counter or memory that a tree names.
    pub(super) fn storage(&self, tree: Tree) -> Option<DefinitionId> {
        self.global(tree).filter(|&id| {
            let body = &self.definition(id).body;
            matches!(
                body,
                Body::Register(_) | Body::Alias { .. } | Body::Counter { .. } | Body::Memory { .. }
            )
        })
    }

    /// The place that a tree stands for, if it stands for one.
    pub(super) fn locate(&mut self, tree: Tree) -> Checked<Option<Location>> {
        let span = self.syntax.span(tree);
        match self.syntax.parts(tree) {
            (Kind::Name(name), _) => {
                let Some(id) = self.storage(tree) else { return Ok(None) };
                let shape = self.shape_of(id)?;
                if shape.count.is_some() || matches!(shape.source, Source::Memory(_)) {
                    let name = self.spelling(name);
                    return Err(
                        self.fault(tree, format!("`{name}` needs an index, as in `{name}(i)`"))
                    );
                }
                let index = self.build.constant(0, 1);
                self.element(id, index, tree).map(Some)
            }
            (Kind::Call, &[callee, ref arguments @ ..]) => {
                if let Some(found) = self.indexed(callee, arguments, tree)? {
                    return Ok(Some(found));
                }
                let Some(whole) = self.nested(span, |this| this.locate(callee))? else {
                    return Ok(None);
                };
                let pieces = self.bit_ranges(arguments, whole.ty.width, tree)?;
                let ty = Type::bits(pieces.iter().map(|piece| piece.1).sum());
                Ok(Some(Location { place: whole.place.pieces(&pieces), ty }))
            }
            (Kind::Member(member), &[whole]) => {
                match self.nested(span, |this| this.locate(whole))? {
                    Some(whole) => self.located_member(whole, member),
                    None => Ok(None),
                }
            }
            _ => Ok(None),
        }
    }

    /// `R(i)`, `M(a)` or `M<n>(a)`
    fn indexed(
        &mut self,
        callee: Tree,
        arguments: &[Tree],
        tree: Tree,
    ) -> Checked<Option<Location>> {
        let (base, size) = match self.syntax.parts(callee) {
            (Kind::Sized, &[base, size]) => (base, Some(size)),
            _ => (callee, None),
        };
        let Some(id) = self.storage(base) else { return Ok(None) };
        let shape = self.shape_of(id)?;
        match (&shape.source, shape.count, size, arguments) {
            (&Source::Memory(address_type), _, _, &[address]) => {
                if self.memory != Some(id) {
                    return Err(Problem::unsupported(self.syntax.span(base), "a second memory"));
                }
                let cells = size.map_or(Ok(1), |size| self.number(size))?;
                let width = self.width_within_limit(cells.saturating_mul(8), tree)?;
                let address = self.evaluate_as(address, address_type)?;
                Ok(Some(Location {
                    place: Place::Memory { address, width },
                    ty: Type::bits(width),
                }))
            }
            (Source::Memory(_), ..) | (_, Some(_), None, [] | [_, _, ..]) => {
                Err(self.wrong_count(tree, 1, arguments.len()))
            }
            (_, _, Some(size), _) => Err(self.fault(size, "only a memory access takes a size")),
            (_, Some(count), None, &[index]) => {
                let index = self.index(index, count)?;
                self.element(id, index, tree).map(Some)
            }
            (_, None, None, _) => Ok(None),
        }
    }

    fn located_member(&mut self, whole: Location, member: Symbol) -> Checked<Option<Location>> {
        let ahead =
            ["current", "next", "nextnext"].iter().position(|&name| name == self.spelling(member));
        if let (&Place::Counter { width, .. }, Some(ahead)) = (&whole.place, ahead) {
            return Ok(Some(Location {
                place: Place::Counter { ahead: ahead as u8, width },
                ..whole
            }));
        }
        let Some(format) = whole.ty.format else { return Ok(None) };
        let format = self.format(format, self.definition(format).name)?;
        Ok(format.position(member).map(|position| {
            let field = &format.fields[position];
            Location { place: whole.place.pieces(&field.bits.pieces), ty: field.ty }
        }))
    }

    pub(super) fn either(&self, when: ExprId, then: Place, otherwise: Place) -> Place {
        match self.build.value(when) {
            Some(0) => otherwise,
            _ => Place::Either { when, then: then.into(), otherwise: otherwise.into() },
        }
    }

    pub(super) fn read(&mut self, location: Location, tree: Tree) -> Checked<Value> {
        Ok(Value::typed(self.load(&location.place, tree)?, location.ty))
    }

    fn load(&mut self, place: &Place, tree: Tree) -> Checked<ExprId> {
        self.charge(self.syntax.span(tree), 1)?;
        Ok(match *place {
            Place::Register { file, index } => {
                self.build.node(Expr::Register(file, index), self.isa[file].width)
            }
            Place::Memory { address, width } => self.build.node(Expr::Memory(address), width),
            Place::Counter { ahead, width } => {
                let own = self.build.node(Expr::Pc, self.isa.address_width);
                let distance =
                    self.build.constant((ahead * self.frame.bytes).into(), self.isa.address_width);
                let address = self.build.binary(BinaryOp::Add, own, distance);
                self.build.resize(address, width, false)
            }
            Place::Constant(value) => value,
            Place::Part { ref of, low, width } | Place::Extending { ref of, low, width, .. } => {
                let whole = self.load(of, tree)?;
                self.build.slice(whole, low, width)
            }
            Place::Joined(ref parts) => {
                let mut value = self.load(&parts[0].0, tree)?;
                for part in &parts[1..] {
                    let low = self.load(&part.0, tree)?;
                    value = self.build.concat(value, low);
                }
                value
            }
            Place::Either { when, ref then, ref otherwise } => {
                let (then, otherwise) = (self.load(then, tree)?, self.load(otherwise, tree)?);
                self.build.select(when, then, otherwise)
            }
        })
    }

    pub(super) fn effect(&mut self, guard: ExprId, action: Action) {
        match self.build.value(guard) {
            Some(0) => {}
            known => {
                self.frame.effects.push(Effect { guard: known.is_none().then_some(guard), action })
            }
        }
    }

    /// Writes `value` over the bits of a place from `low` upwards, when `guard` holds.
    pub(super) fn store(
        &mut self,
        place: &Place,
        low: u8,
        value: ExprId,
        guard: ExprId,
        tree: Tree,
    ) -> Checked<()> {
        self.charge(self.syntax.span(tree), 1)?;
        let length = self.build.width(value);
        match *place {
            Place::Register { file, index } => {
                self.effect(guard, Action::Register { file, index, low, value })
            }
            Place::Memory { address, width } if (low | length).is_multiple_of(8) => {
                let offset = if self.isa.big_endian { width - low - length } else { low } / 8;
                let offset = self.build.constant(offset.into(), self.build.width(address));
                let address = self.build.binary(BinaryOp::Add, address, offset);
                self.effect(guard, Action::Memory { address, value });
            }
            Place::Memory { address, .. } => {
                let value = self.with_part_replaced(place, low, value, tree)?;
                self.effect(guard, Action::Memory { address, value });
            }
            Place::Counter { .. } => {
                let target = self.with_part_replaced(place, low, value, tree)?;
                let target = self.build.resize(target, self.isa.address_width, false);
                self.effect(guard, Action::Jump { target });
            }
            Place::Constant(_) => {}
            Place::Part { ref of, low: start, .. } => {
                self.store(of, start + low, value, guard, tree)?
            }
            Place::Extending { ref of, low: start, signed, .. } => {
                let (part, whole) =
                    (self.with_part_replaced(place, low, value, tree)?, self.load(of, tree)?);
                let extended = self.build.resize(part, self.build.width(whole), signed);
                let start = self.build.constant(start.into(), 8);
                let placed = self.build.binary(BinaryOp::Shl, extended, start);
                self.store(of, 0, placed, guard, tree)?;
            }
            Place::Joined(ref parts) => {
                let mut start = 0;
                for &(ref part, width) in parts.iter().rev() {
                    let (from, to) = (low.max(start), (low + length).min(start + width));
                    if from < to {
                        let piece = self.build.slice(value, from - low, to - from);
                        self.store(part, from - start, piece, guard, tree)?;
                    }
                    start += width;
                }
            }
            Place::Either { when, ref then, ref otherwise } => {
                for (condition, place) in [(when, then), (self.build.not(when), otherwise)] {
                    let guard = self.build.and(guard, condition);
                    self.store(place, low, value, guard, tree)?;
                }
            }
        }
        Ok(())
    }

    /// The place's value with `part` over its bits from `low` upwards.
    fn with_part_replaced(
        &mut self,
        place: &Place,
        low: u8,
        part: ExprId,
        tree: Tree,
    ) -> Checked<ExprId> {
        let old = self.load(place, tree)?;
        let (mut value, end) = (part, low + self.build.width(part));
        if end < self.build.width(old) {
            let above = self.build.slice(old, end, self.build.width(old) - end);
            value = self.build.concat(above, value);
        }
        if low > 0 {
            let below = self.build.slice(old, 0, low);
            value = self.build.concat(value, below);
        }
        Ok(value)
    }
}
