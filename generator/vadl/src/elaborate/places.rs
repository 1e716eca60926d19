//! What can be read and assigned: registers, memory, the program counter, and views of them.

use super::Elaborator;
use super::parts::{PartTerms, Parts, spans};
use super::registers::Source;
use super::tensors::Tensor;
use super::values::Value;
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
        width: u32,
    },
    /// It reads as the address so many instructions ahead.
    Counter {
        ahead: u8,
        width: u8,
    },
    /// It drops writes.
    Constant(Parts),
    Part {
        of: Rc<Place>,
        low: u32,
        width: u32,
    },
    /// A part whose writes fill the rest with zeros, or with their sign.
    Extending {
        of: Rc<Place>,
        low: u32,
        width: u32,
        signed: bool,
    },
    /// The highest comes first, and each has its width.
    Joined(Vec<(Place, u32)>),
    /// One of the elements of a tensor, by an index that is no constant.
    Element {
        of: Rc<Place>,
        index: ExprId,
        count: u32,
        width: u32,
    },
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
            Self::Part { of, .. } | Self::Extending { of, .. } | Self::Element { of, .. } => {
                of.register()
            }
            Self::Either { otherwise, .. } => otherwise.register(),
            Self::Joined(parts) => parts.last()?.0.register(),
            _ => None,
        }
    }

    /// The given pieces of it, the first highest.
    pub fn pieces(self, pieces: &[(u32, u32)]) -> Self {
        let of = Rc::new(self);
        let part = |&(low, width): &(u32, u32)| Self::Part { of: of.clone(), low, width };
        match pieces {
            [only] => part(only),
            _ => Self::Joined(pieces.iter().map(|piece| (part(piece), piece.1)).collect()),
        }
    }
}

#[derive(Clone)]
pub struct Location {
    pub place: Place,
    pub ty: Tensor,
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
                if let Some((count, ty)) = whole.ty.elements() {
                    let index = self.element_index(arguments, count, tree)?;
                    return Ok(Some(Location {
                        place: self.lane(whole.place, index, count, ty.width()),
                        ty,
                    }));
                }
                let pieces = self.bit_ranges(arguments, whole.ty.width(), tree)?;
                let ty = Tensor::bits(pieces.iter().map(|piece| piece.1).sum());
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
                let is_code = self.code_memory == Some(id);
                if self.memory != Some(id) && !is_code {
                    return Err(Problem::unsupported(self.syntax.span(base), "a second memory"));
                }
                let cells = size.map_or(Ok(1), |size| self.number(size))?;
                let width = self.total_within_limit(cells.saturating_mul(8), tree)?;
                let mut address = self.evaluate_as(address, address_type)?;
                if is_code {
                    // One more bit, which is set, tells an address of code from one of data.
                    let mark = self.build.truth(true);
                    (address, self.frame.reads_code) = (self.build.concat(mark, address), true);
                }
                Ok(Some(Location {
                    place: Place::Memory { address, width },
                    ty: Tensor::bits(width),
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
        let Some(format) = whole.ty.narrow().and_then(|ty| ty.format) else { return Ok(None) };
        let format = self.format(format, self.definition(format).name)?;
        Ok(format.position(member).map(|position| {
            let field = &format.fields[position];
            let pieces = field.bits.pieces.iter().map(|&(low, width)| (low.into(), width.into()));
            Location { place: whole.place.pieces(&Vec::from_iter(pieces)), ty: field.ty.into() }
        }))
    }

    pub(super) fn either(&self, when: ExprId, then: Place, otherwise: Place) -> Place {
        match self.build.value(when) {
            Some(0) => otherwise,
            _ => Place::Either { when, then: then.into(), otherwise: otherwise.into() },
        }
    }

    /// One of the `count` elements of a place.
    pub(super) fn lane(&self, whole: Place, index: ExprId, count: u32, width: u32) -> Place {
        match self.build.value(index) {
            Some(index) => whole.pieces(&[(index as u32 * width, width)]),
            None => Place::Element { of: whole.into(), index, count, width },
        }
    }

    pub(super) fn read(&mut self, location: Location, tree: Tree) -> Checked<Value> {
        Ok(location.ty.holding(self.load(&location.place, tree)?))
    }

    /// The address of some bits of an access of `width` bits.
    fn address_of(&mut self, start: ExprId, width: u32, low: u32, length: u8) -> ExprId {
        let offset = if self.isa.big_endian { width - low - u32::from(length) } else { low } / 8;
        self.build.with_constant(BinaryOp::Add, start, offset.into())
    }

    fn load(&mut self, place: &Place, tree: Tree) -> Checked<Parts> {
        self.charge(self.syntax.span(tree), 1)?;
        Ok(match *place {
            Place::Register { file, index } => {
                let parts = self.isa.parts(file);
                parts
                    .map(|part| self.build.node(Expr::Register(part, index), self.isa[part].width))
                    .collect()
            }
            Place::Memory { address, width } => {
                let part = |(low, length)| {
                    let address = self.address_of(address, width, low, length);
                    self.build.node(Expr::Memory(address), length)
                };
                spans(width).map(part).collect()
            }
            Place::Counter { ahead, width } => {
                let own = self.build.node(Expr::Pc, self.isa.address_width);
                let distance =
                    self.build.constant((ahead * self.frame.bytes).into(), self.isa.address_width);
                let address = self.build.binary(BinaryOp::Add, own, distance);
                vec![self.build.resize(address, width, false)]
            }
            Place::Constant(ref value) => value.clone(),
            Place::Part { ref of, low, width } | Place::Extending { ref of, low, width, .. } => {
                let whole = self.load(of, tree)?;
                self.build.extract(&whole, low, width)
            }
            Place::Joined(ref places) => {
                let mut pieces = Vec::new();
                for (place, _) in places {
                    pieces.splice(0..0, self.load(place, tree)?);
                }
                self.build.join(&pieces)
            }
            Place::Element { ref of, index, width, .. } => {
                let whole = self.load(of, tree)?;
                self.charge(self.syntax.span(tree), 4 * whole.len())?;
                self.build.element(&whole, index, width)
            }
            Place::Either { when, ref then, ref otherwise } => {
                let (then, otherwise) = (self.load(then, tree)?, self.load(otherwise, tree)?);
                self.build.choose(when, &then, &otherwise)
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
        low: u32,
        value: &[ExprId],
        guard: ExprId,
        tree: Tree,
    ) -> Checked<()> {
        self.charge(self.syntax.span(tree), value.len())?;
        let length = self.build.total(value);
        // The bits of `value` that fall among `width` from `start`, and their lowest bit there.
        let within = |this: &mut Self, start: u32, width: u32| {
            let (from, to) = (low.max(start), (low + length).min(start + width));
            (from < to).then(|| (this.build.extract(value, from - low, to - from), from - start))
        };
        match *place {
            Place::Register { file, index } => {
                let files = Vec::from_iter(self.isa.parts(file));
                for (file, (start, width)) in
                    files.into_iter().zip(spans(self.isa.register_bits(file)))
                {
                    let Some((piece, low)) = within(self, start, width.into()) else { continue };
                    self.effect(
                        guard,
                        Action::Register { file, index, low: low as u8, value: piece[0] },
                    );
                }
            }
            Place::Memory { address, .. } if self.build.width(address) > self.isa.address_width => {
                let span = self.syntax.span(tree);
                return Err(Problem::unsupported(span, "a store to the memory for code"));
            }
            Place::Memory { address, width } if (low | length).is_multiple_of(8) => {
                for (&value, (start, length)) in value.iter().zip(spans(length)) {
                    let address = self.address_of(address, width, low + start, length);
                    self.effect(guard, Action::Memory { address, value });
                }
            }
            Place::Memory { .. } => {
                let value = self.with_part_replaced(place, low, value, tree)?;
                self.store(place, 0, &value, guard, tree)?;
            }
            Place::Counter { .. } => {
                let target = self.with_part_replaced(place, low, value, tree)?;
                let target = self.build.resize(target[0], self.isa.address_width, false);
                self.effect(guard, Action::Jump { target });
            }
            Place::Constant(_) => {}
            Place::Part { ref of, low: start, .. } => {
                self.store(of, start + low, value, guard, tree)?
            }
            Place::Extending { ref of, low: start, signed, .. } => {
                let (part, whole) =
                    (self.with_part_replaced(place, low, value, tree)?, self.load(of, tree)?);
                let extended = self.build.refit(&part, self.build.total(&whole), signed);
                let placed = match extended[..] {
                    [only] => {
                        let start = self.build.constant(start.into(), 8);
                        vec![self.build.binary(BinaryOp::Shl, only, start)]
                    }
                    _ => self.build.shifted(BinaryOp::Shl, &extended, start),
                };
                self.store(of, 0, &placed, guard, tree)?;
            }
            Place::Joined(ref places) => {
                let mut start = 0;
                for &(ref place, width) in places.iter().rev() {
                    if let Some((piece, low)) = within(self, start, width) {
                        self.store(place, low, &piece, guard, tree)?;
                    }
                    start += width;
                }
            }
            Place::Element { ref of, index, count, width } => {
                let first = self.frame.effects.len();
                for number in 0..count {
                    let is_chosen = self.build.equals(index, number.into());
                    let guard = self.build.and(guard, is_chosen);
                    self.store(of, number * width + low, value, guard, tree)?;
                }
                self.note_lanes(first);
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
        low: u32,
        part: &[ExprId],
        tree: Tree,
    ) -> Checked<Parts> {
        let old = self.load(place, tree)?;
        Ok(self.build.overlay(&old, low, part))
    }
}
