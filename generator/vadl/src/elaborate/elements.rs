//! The place that an element of a register file, an alias or the program counter stands for.

use super::Elaborator;
use super::parts::{PART, spans};
use super::places::{Location, Place};
use super::registers::{Shape, Source, index_width};
use super::values::{Type, Value};
use crate::diagnostics::Checked;
use crate::syntax::{DefinitionId, Kind, Tree};
use ccgen_model::{BinaryOp, ExprId, FileId};

impl Elaborator<'_> {
    /// An index among `count` registers. A narrower one reaches the first of them.
    pub(super) fn index(&mut self, tree: Tree, count: u32) -> Checked<ExprId> {
        let ty = Type::bits(index_width(count));
        if let (Kind::Every, Some(index)) = (self.syntax.kind(tree), self.frame.star) {
            return Ok(self.build.resize(index, ty.width, false));
        }
        match self.evaluate(tree)? {
            value if value.any_constant(&|index| !(0..count.into()).contains(&index)) => {
                Err(self.fault(tree, format!("the registers are numbered 0 to {}", count - 1)))
            }
            Value::Typed(index) if index.ty.width < ty.width => {
                Ok(self.build.resize(index.id, ty.width, false))
            }
            value => self.convert(value, ty, tree),
        }
    }

    /// A tree that must be a place.
    pub(super) fn place(&mut self, tree: Tree) -> Checked<Location> {
        if let Some(location) = self.locate(tree)? {
            return Ok(location);
        }
        self.evaluate(tree)?;
        Err(self.fault(tree, "this is a value, not a register, memory or the program counter"))
    }

    /// The element of a register definition at an index.
    pub(super) fn element(
        &mut self,
        id: DefinitionId,
        index: ExprId,
        tree: Tree,
    ) -> Checked<Location> {
        let shape = self.shape_of(id)?;
        // The high price keeps a chain of aliases from making a place too deep to walk.
        self.charge(self.syntax.span(tree), 16 * shape.constants.len().saturating_sub(1))?;
        let width = shape.element.width();
        let mut place = match shape.source {
            Source::File(file) => self.register(file, index),
            Source::Alias(target, extends) => {
                let found =
                    self.inside(id, |this| this.with_star(index, |this| this.place(target)))?;
                extending(found.place, extends)
            }
            Source::Recut(other, extends) => {
                extending(self.inside(id, |this| this.recut(&shape, other, index, tree))?, extends)
            }
            Source::Counter(ahead) => Place::Counter { ahead, width: width as u8 },
            Source::Memory(_) => return Err(self.fault(tree, "memory needs an address")),
        };
        for (fixed, values) in &shape.constants {
            let when = self.build.equals(index, *fixed);
            let parts = values.iter().zip(spans(width));
            let value = parts.map(|(&value, span)| self.build.constant(value, span.1)).collect();
            place = self.either(when, Place::Constant(value), place);
        }
        Ok(Location { place, ty: shape.element })
    }

    /// A register of a file, which is the program counter at one index if the description says so.
    fn register(&mut self, file: FileId, index: ExprId) -> Place {
        self.frame.indexed.push((file, index));
        let place = Place::Register { file, index };
        let Some((counter, id)) = self.counter_register.filter(|found| found.0.file == file) else {
            return place;
        };
        let ahead = match self.shape_of(id).as_deref() {
            Ok(&Shape { source: Source::Counter(ahead), .. }) => ahead,
            _ => 0,
        };
        let when = self.build.equals(index, counter.index.into());
        self.either(when, Place::Counter { ahead, width: self.isa[file].width }, place)
    }

    /// An element of an alias that cuts the bits of `other` in another way.
    fn recut(
        &mut self,
        shape: &Shape,
        other: DefinitionId,
        index: ExprId,
        tree: Tree,
    ) -> Checked<Place> {
        let source = self.shape_of(other)?;
        let (width, theirs) = (shape.element.width(), source.element.width());
        if shape.count == source.count {
            let whole = self.element(other, index, tree)?.place;
            return Ok(if width == theirs { whole } else { whole.pieces(&[(0, width)]) });
        }
        let their_index = index_width(source.count.unwrap_or(1));
        // A wider element joins several of theirs.
        if width >= theirs {
            let (ratio, mut parts) = (width / theirs, Vec::new());
            let (index, scale) = (
                self.build.resize(index, their_index, false),
                self.build.constant(ratio.into(), their_index),
            );
            let first = self.build.binary(BinaryOp::Mul, index, scale);
            for offset in (0..ratio).rev() {
                let offset = self.build.constant(offset.into(), their_index);
                let index = self.build.binary(BinaryOp::Add, first, offset);
                parts.push((self.element(other, index, tree)?.place, theirs));
            }
            return Ok(Place::Joined(parts));
        }
        // A narrower one is a lane of one of theirs.
        let (index, ratio) =
            (self.build.resize(index, 24, false), self.build.constant((theirs / width).into(), 24));
        let (outer, lane) = (
            self.build.binary(BinaryOp::UDiv, index, ratio),
            self.build.binary(BinaryOp::URem, index, ratio),
        );
        let outer = self.build.resize(outer, their_index, false);
        let whole = self.element(other, outer, tree)?.place;
        if theirs > PART {
            return Ok(self.lane(whole, lane, theirs / width, width));
        }
        Ok((1..theirs / width).fold(whole.clone().pieces(&[(0, width)]), |otherwise, number| {
            let when = self.build.equals(lane, number.into());
            self.either(when, whole.clone().pieces(&[(number * width, width)]), otherwise)
        }))
    }
}

/// Makes a write to a part fill its whole register, if `extends` says how.
fn extending(place: Place, extends: Option<bool>) -> Place {
    match (place, extends) {
        (Place::Part { of, low, width }, Some(signed)) => {
            Place::Extending { of, low, width, signed }
        }
        (place, _) => place,
    }
}
