//! Values of any width, as lists of terms.
//!
//! No node of a graph has over 128 bits, so a wider value is kept in parts: the lowest first, and
//! all but the last of exactly 128 bits. A value that fits in one node is a list of one.

use ccgen_model::{BinaryOp, ExprId, Terms};

/// The bits of each part but the last.
pub const PART: u32 = 128;

pub type Parts = Vec<ExprId>;

/// The lowest bit and the length of each part of a value of `width` bits.
pub fn spans(width: u32) -> impl Iterator<Item = (u32, u8)> {
    (0..width).step_by(PART as usize).map(move |low| (low, (width - low).min(PART) as u8))
}

/// What [`Terms`] does for one term, for any number of parts.
pub trait PartTerms {
    fn total(&self, parts: &[ExprId]) -> u32;
    /// Joins pieces of any widths, the first lowest.
    fn join(&mut self, pieces: &[ExprId]) -> Parts;
    fn extract(&mut self, parts: &[ExprId], low: u32, width: u32) -> Parts;
    /// Truncates or extends.
    fn refit(&mut self, parts: &[ExprId], width: u32, signed: bool) -> Parts;
    /// The value with `piece` over its bits from `low` upwards.
    fn overlay(&mut self, parts: &[ExprId], low: u32, piece: &[ExprId]) -> Parts;
    fn choose(&mut self, condition: ExprId, a: &[ExprId], b: &[ExprId]) -> Parts;
    /// The element of `width` bits at an index that is in range.
    fn element(&mut self, parts: &[ExprId], index: ExprId, width: u32) -> Parts;
    /// A shift or rotation by a constant below the width.
    fn shifted(&mut self, op: BinaryOp, parts: &[ExprId], count: u32) -> Parts;
}

impl PartTerms for Terms {
    fn total(&self, parts: &[ExprId]) -> u32 {
        parts.iter().map(|&part| u32::from(self.width(part))).sum()
    }

    fn join(&mut self, pieces: &[ExprId]) -> Parts {
        let (mut groups, mut room) = (Vec::<Vec<ExprId>>::new(), 0);
        for &piece in pieces {
            let (mut low, width) = (0, self.width(piece));
            while low < width {
                if room == 0 {
                    groups.push(Vec::new());
                    room = PART as u8;
                }
                let length = room.min(width - low);
                let last = groups.len() - 1;
                groups[last].push(self.slice(piece, low, length));
                (low, room) = (low + length, room - length);
            }
        }
        let concatenate =
            |group: Vec<ExprId>| group.into_iter().rev().reduce(|high, low| self.concat(high, low));
        groups.into_iter().filter_map(concatenate).collect()
    }

    fn extract(&mut self, parts: &[ExprId], low: u32, width: u32) -> Parts {
        let (mut pieces, mut at, end) = (Vec::new(), low, low + width);
        while at < end {
            let length = (PART - at % PART).min(end - at);
            pieces.push(self.slice(parts[(at / PART) as usize], (at % PART) as u8, length as u8));
            at += length;
        }
        self.join(&pieces)
    }

    fn refit(&mut self, parts: &[ExprId], width: u32, signed: bool) -> Parts {
        let top = parts[parts.len() - 1];
        let part = |(low, length): (u32, u8)| match parts.get((low / PART) as usize) {
            Some(&part) => self.resize(part, length, signed),
            None if signed => {
                let sign = self.sign(top);
                self.resize(sign, length, true)
            }
            None => self.constant(0, length),
        };
        spans(width).map(part).collect()
    }

    fn overlay(&mut self, parts: &[ExprId], low: u32, piece: &[ExprId]) -> Parts {
        let (end, whole) = (low + self.total(piece), self.total(parts));
        let (below, above) = (self.extract(parts, 0, low), self.extract(parts, end, whole - end));
        self.join(&[&below, piece, &above].concat())
    }

    fn choose(&mut self, condition: ExprId, a: &[ExprId], b: &[ExprId]) -> Parts {
        a.iter().zip(b).map(|(&a, &b)| self.select(condition, a, b)).collect()
    }

    fn element(&mut self, parts: &[ExprId], index: ExprId, width: u32) -> Parts {
        if let Some(index) = self.value(index) {
            return self.extract(parts, index as u32 * width, width);
        }
        // One shift reaches any element of a group that fits in a term; a choice finds the group.
        let (total, per_group) = (self.total(parts), (PART / width).max(1));
        let index = self.resize(index, 16, false);
        let number = self.with_constant(BinaryOp::UDiv, index, per_group.into());
        let group_width = (per_group * width).min(total);
        let mut group = self.extract(parts, 0, group_width);
        for low in (0..total).step_by(group_width as usize).skip(1) {
            let next = self.extract(parts, low, group_width.min(total - low));
            let next = self.refit(&next, group_width, false);
            let is_next = self.equals(number, (low / group_width).into());
            group = self.choose(is_next, &next, &group);
        }
        if group_width == width {
            return group;
        }
        let within = match group_width == total || group_width == PART {
            true => index,
            false => self.with_constant(BinaryOp::URem, index, per_group.into()),
        };
        let count = self.with_constant(BinaryOp::Mul, within, width.into());
        let moved = self.binary(BinaryOp::LShr, group[0], count);
        vec![self.slice(moved, 0, width as u8)]
    }

    fn shifted(&mut self, op: BinaryOp, parts: &[ExprId], count: u32) -> Parts {
        let width = self.total(parts);
        let down = if matches!(op, BinaryOp::Shl | BinaryOp::Rotl) { width - count } else { count };
        let (low, high) = (self.extract(parts, 0, down), self.extract(parts, down, width - down));
        match op {
            BinaryOp::LShr | BinaryOp::AShr => self.refit(&high, width, op == BinaryOp::AShr),
            BinaryOp::Shl => {
                let zeros = spans(count).map(|(_, length)| self.constant(0, length));
                let pieces: Parts = zeros.chain(low).collect();
                self.join(&pieces)
            }
            _ => self.join(&[high, low].concat()),
        }
    }
}
