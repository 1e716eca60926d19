//! Shifts and rotations of any number of parts.
//!
//! In general each part of the result is a funnel shift of two neighbours, and a variable count then
//! selects how many whole parts those move. A machine with slow shifts has two other ways. For a
//! constant count it moves whole parts or bytes to a nearby distance, and goes the rest of the way bit
//! by bit, each *step* a carry chain. For a variable count it loops.

use super::{Parts, Translator};
use ccgen_expand::Action;
use ccgen_ir::Op::{self, *};
use ccgen_ir::{Cond, Edge, Exit, Value};
use cranelift_codegen::ir::Type;
use smallvec::smallvec;

/// Which of `length` parts ends up in part `n`, when all move by `distance` parts. There is none
/// where a shift fills in.
fn source(op: Op, length: usize, n: usize, distance: usize) -> Option<usize> {
    let from = if matches!(op, Ishl | Rotl) { n.wrapping_sub(distance) } else { n + distance };
    Some(if matches!(op, Rotl | Rotr) { from % length } else { from }).filter(|&it| it < length)
}

impl Translator<'_> {
    /// Whether a shift by this count needs a loop, because the machine cannot shift by a register.
    pub(super) fn shifts_in_loop(&self, op: Op, count: Value) -> bool {
        let has = |op| self.context.legality.action(op, self.word, self.word) == Some(Action::Rule);
        self.is_small()
            && self.as_number(count).is_none()
            && !(has(op) || op != Ishl && has(Ushr) || op == Ushr && has(Sshr))
    }

    /// The count may have any type, and is not yet masked.
    pub(super) fn shift(&mut self, op: Op, ty: Type, x: &[Value], count: Value) -> Parts {
        if self.shifts_in_loop(op, count) {
            return self.shift_in_loop(op, ty, x, count);
        } else if self.unused_bits(ty) == 0
            && let Some(count) = self.as_number(count).map(|it| it as u32 % ty.bits())
            && let Some(start) = self.start_of_steps(op, x, count)
        {
            return self.shift_in_steps(op, x, start, count);
        } else if x.len() > 1 {
            let is_signed = self.context.legality.free_extension() == Sextend;
            let count = self.resize(count, self.ty(x[0]), is_signed);
            return self.shift_parts(op, x, count);
        }
        let bits = u64::from(ty.bits());
        let count = self.shift_count(count, self.ty(x[0]), bits);
        let x = if op == Ishl { x[0] } else { self.extended(ty, x, op == Sshr)[0] };
        if self.unused_bits(ty) == 0 || !matches!(op, Rotl | Rotr) {
            return smallvec![self.op(op, x, count)];
        }
        let width = self.number(self.narrowest, bits);
        let rest = self.op(Isub, width, count);
        let (up, down) = if op == Rotl { (count, rest) } else { (rest, count) };
        let (raised, lowered) = (self.op(Ishl, x, up), self.op(Ushr, x, down));
        smallvec![self.op(Bor, raised, lowered)]
    }

    pub(super) fn shifted(&mut self, op: Op, ty: Type, x: &[Value], count: u32) -> Parts {
        let count = self.number(self.narrowest, count.into());
        self.shift(op, ty, x, count)
    }

    /// If a shift by a constant is best made in steps, the distance to move at once before them. It is
    /// a number of whole bytes, and may be more than `count`.
    fn start_of_steps(&mut self, op: Op, x: &[Value], count: u32) -> Option<u32> {
        let (legality, word) = (self.context.legality, self.word);
        let (bits, length) = (u32::from(word.bits()), x.len());
        let (within, is_rotation) = (count % bits, matches!(op, Rotl | Rotr));
        // What moves within one part, or could, is the expander's to shift.
        let is_short = match is_rotation {
            true => length == 1 && legality.covers(Rotr, word),
            false => {
                length - (count / bits) as usize == 1 || self.is_narrow_shift(op, x, count.into())
            }
        };
        if is_short || !self.has_chain(Carry, length) || !self.has_chain(ShiftOut, length) {
            return None;
        } else if !legality.shifts_by_one() {
            return (within == 1).then_some(count - within);
        }
        // Costs are for one part, in sixteenths of an instruction. A shift that goes too far and steps
        // back needs one more part, and each step of a rotation needs a copy and a link for its carry.
        let step = legality.cost_with(Ishl, word, 1)?;
        let by_bytes = match length {
            1 => legality.cost_with(Rotr, word, 8)?,
            _ => legality.cost_with(Ishl, word, 8)? + legality.cost_with(Ushr, word, 8)? + step,
        };
        let cost = |start: &u32| {
            let steps = within.abs_diff(*start) * step;
            let extra = match is_rotation {
                true => 2 * steps / length as u32,
                false if *start > within => steps / length as u32 + step,
                false => 0,
            };
            steps + extra + if start.is_multiple_of(bits) { 0 } else { by_bytes }
        };
        Some(count - within + (0..=bits).step_by(8).min_by_key(cost)?)
    }

    /// Shifts by `start` at once, and from there to `count` bit by bit, in either direction.
    fn shift_in_steps(&mut self, op: Op, x: &[Value], start: u32, count: u32) -> Parts {
        let (length, zero) = (x.len(), self.number(self.word, 0));
        let steps = |this: &mut Self, op, from: Parts| {
            (0..start.abs_diff(count)).fold(from, |so_far, _| this.step(op, &so_far))
        };
        if start <= count {
            let mut parts = self.funnel(op, x, start);
            // The parts that are only copies of the sign stay so.
            let filled =
                if op == Sshr { (start / u32::from(self.word.bits())) as usize } else { 0 };
            let moved = steps(self, op, parts[..length - filled].into());
            parts[..moved.len()].copy_from_slice(&moved);
            return parts;
        }
        // One more part holds the bits that have gone too far.
        let (below, above, back): (&[Value], &[Value], _) = match op {
            Rotl => (&[], &[], Rotr),
            Rotr => (&[], &[], Rotl),
            Ishl => (&[], &[zero], Ushr),
            _ => (&[zero], &[], Ishl),
        };
        let too_far = self.funnel(op, &[below, x, above].concat(), start);
        steps(self, back, too_far)[below.len()..][..length].into()
    }

    /// A shift by a constant, with each part made from the two that its bits come from.
    fn funnel(&mut self, op: Op, x: &[Value], count: u32) -> Parts {
        let bits = u32::from(self.word.bits());
        let (distance, within) = ((count / bits) as usize, count % bits);
        let (forward, back) = if matches!(op, Ishl | Rotl) { (Ishl, Ushr) } else { (Ushr, Ishl) };
        super::parts(x.len(), |n| {
            match [distance, distance + 1].map(|it| source(op, x.len(), n, it)) {
                [None, _] if op == Sshr => self.sign_of(x),
                [None, _] => self.number(self.word, 0),
                [Some(own), _] if within == 0 => x[own],
                [Some(own), None] => self.with(op, x[own], within.into()),
                [Some(own), Some(next)] => {
                    let kept = self.with(forward, x[own], within.into());
                    let entering = self.with(back, x[next], (bits - within).into());
                    self.op(Bor, kept, entering)
                }
            }
        })
    }

    /// A shift or a rotation by one bit, as a carry chain.
    fn step(&mut self, op: Op, x: &[Value]) -> Parts {
        let (word, top, zero) = (self.word, x.len() - 1, self.number(self.word, 0));
        let mut carry = match op {
            Rotl => self.node(Carry, word, &[x[top], x[top], zero]),
            Rotr => self.op(ShiftOut, x[0], zero),
            _ => zero,
        };
        let mut parts = Parts::from_slice(x);
        if matches!(op, Ishl | Rotl) {
            for part in &mut parts {
                let operands = [*part, *part, carry];
                (*part, carry) =
                    (self.node(AddCarry, word, &operands), self.node(Carry, word, &operands));
            }
            return parts;
        }
        for (n, &part) in x.iter().enumerate().rev() {
            parts[n] = if op == Sshr && n == top {
                self.with(Sshr, part, 1)
            } else {
                self.op(ShiftIn, part, carry)
            };
            carry = self.op(ShiftOut, part, carry);
        }
        parts
    }

    /// Whether two parts only extend the sign of one, and still do after a shift.
    fn is_narrow_shift(&mut self, op: Op, x: &[Value], distance: u64) -> bool {
        let bits = self.part_bits(x);
        distance < bits
            && self
                .signed_bits(x)
                .is_some_and(|needed| op == Sshr || op == Ishl && needed + distance <= bits)
    }

    /// Long values first move by whole parts, which bounds the rounds of single bits.
    fn shift_in_loop(&mut self, op: Op, ty: Type, x: &[Value], count: Value) -> Parts {
        let mut count = self.with(Band, count, (ty.bits() - 1).into());
        let mut x =
            if op == Ishl { Parts::from_slice(x) } else { self.extended(ty, x, op == Sshr) };
        // A shift keeps a narrow value extended, so the loop can treat it as a whole part.
        let loop_ty = if matches!(op, Rotl | Rotr) { ty } else { self.filled(ty) };
        let steps = [u32::from(self.word.bits()), 1];
        for step in steps.into_iter().skip(usize::from(x.len() <= 2)) {
            let [body, done] = [(); 2].map(|()| self.next_block());
            let go_on = |this: &mut Self, x: &[Value], count: Value| {
                let args = Vec::from_iter(x.iter().copied().chain([count]));
                let again = this.with(Icmp(Cond::Uge), count, step.into());
                let taken = Edge { block: body, args: args.clone() };
                this.finish(Exit::Branch {
                    condition: again,
                    taken,
                    otherwise: Edge { block: done, args },
                });
            };
            let enter = |this: &mut Self, block| {
                this.current = block;
                (this.parameters(block, ty), this.program.parameter(block, this.word, 0))
            };
            go_on(self, &x, count);
            let (so_far, left) = enter(self, body);
            let (moved, left) =
                (self.shifted(op, loop_ty, &so_far, step), self.with(Isub, left, step.into()));
            go_on(self, &moved, left);
            (x, count) = enter(self, done);
        }
        x
    }

    /// A shift or a rotation of several parts, by a count of their type that is not yet masked.
    fn shift_parts(&mut self, op: Op, x: &[Value], count: Value) -> Parts {
        let (bits, ty, length) = (self.part_bits(x), self.ty(x[0]), x.len());
        if let Some(distance) = self.as_number(count).map(|it| it % (2 * bits))
            && self.is_narrow_shift(op, x, distance)
        {
            let distance = self.number(ty, distance);
            return self.narrowed(op, x[0], distance);
        }
        let leftwards = matches!(op, Ishl | Rotl);
        let (forward, back) = if leftwards { (Ishl, Ushr) } else { (Ushr, Ishl) };
        let within = self.with(Band, count, bits - 1);
        let inverted = self.with(Bxor, count, !0);
        let rest = self.with(Band, inverted, bits - 1);
        let source = |n, distance| source(op, length, n, distance);
        let mut parts = Parts::new();
        for n in 0..length {
            parts.push(match source(n, 1) {
                Some(neighbour) => {
                    // Two steps, as a count of the whole width is not allowed.
                    let entering = self.with(back, x[neighbour], 1);
                    let (kept, entering) =
                        (self.op(forward, x[n], within), self.op(back, entering, rest));
                    self.op(Bor, kept, entering)
                }
                None => self.op(op, x[n], within),
            });
        }
        let fill = if op == Sshr { self.sign_of(x) } else { self.number(ty, 0) };
        for distance in [1, 2, 4].into_iter().filter(|&distance| distance < length) {
            let moved: Parts =
                (0..length).map(|n| source(n, distance).map_or(fill, |it| parts[it])).collect();
            let bit = self.with(Band, count, bits * distance as u64);
            let wanted = self.with(Icmp(Cond::Ne), bit, 0);
            parts = self.select(wanted, &moved, &parts);
        }
        parts
    }
}
