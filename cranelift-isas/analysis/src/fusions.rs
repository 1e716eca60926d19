//! Finds the pairs of meanings that amount to a meaning with several effects.
//!
//! Each way to share that meaning's effects between a first and a second instruction is tried. In the
//! fused instruction every effect reads the state from before, so the second may not read what the
//! first writes. The exception is a register that the first moves by a constant, and to which the
//! second only adds one: the fused instruction then adds both.

use crate::meanings::{Groups, Spelling};
use crate::parts::Part;
use ccgen_tables::{Formula, Fusion, Hole, MeaningId, Outcome, Requirement};

/// One effect of the fused meaning.
#[derive(Clone, Copy)]
struct Share<'a> {
    part: &'a Part,
    /// The number of its first hole in the fused meaning.
    start: u8,
    is_second: bool,
}

/// A sharing of a meaning's effects.
struct Sharing<'a> {
    shares: Vec<Share<'a>>,
    spellings: &'a [Spelling],
    holes: Vec<Hole>,
    /// The number that each hole has among the operands of the two instructions.
    numbers: Vec<u8>,
    /// The number of the first instruction's operands.
    split: u8,
}

pub fn find(groups: &Groups) -> Vec<Fusion> {
    let mut fusions = Vec::new();
    for (fused, spellings) in groups.spellings.iter().enumerate() {
        let parts = &spellings[0].effects.parts;
        let is_plain = |part: &Part| {
            matches!(part.outcome, Outcome::Write { .. } | Outcome::Store { guard: None, .. })
        };
        // An instruction that only sets flags may have many effects, but is no fusion.
        let count = if parts.iter().all(is_plain) && parts.len() <= crate::meanings::MOST_EFFECTS {
            parts.len()
        } else {
            0
        };
        for seconds in 1..(1u32 << count).saturating_sub(1) {
            let sharing = Sharing::new(spellings, seconds);
            let meaning = |is_second: bool| {
                let parts: Vec<Part> =
                    sharing.side(is_second).map(|share| share.part.clone()).collect();
                groups.numbers.get(&parts).copied().map(MeaningId::new)
            };
            if let (Some(first), Some(second)) = (meaning(false), meaning(true))
                && let Some((requires, operands)) = sharing.relate()
            {
                let fusion =
                    Fusion { first, second, fused: MeaningId::new(fused), requires, operands };
                fusions.extend(Some(fusion).filter(|it| !fusions.contains(it)));
            }
        }
    }
    fusions
}

/// The constant by which one formula exceeds another, if there is one.
fn difference(low: &Formula, high: &Formula) -> Option<i64> {
    match (low, high) {
        (Formula::Constant(a), Formula::Constant(b)) => b.checked_sub(*a),
        (Formula::Sum { bias: a, digits }, Formula::Sum { bias: b, digits: others })
            if digits == others =>
        {
            b.checked_sub(*a)
        }
        _ => None,
    }
}

impl<'a> Sharing<'a> {
    /// The second instruction has the effects whose bits are set in `seconds`.
    fn new(spellings: &'a [Spelling], seconds: u32) -> Self {
        let (mut shares, mut holes) = (Vec::new(), Vec::new());
        for (at, part) in spellings[0].effects.parts.iter().enumerate() {
            shares.push(Share {
                part,
                start: holes.len() as u8,
                is_second: seconds >> at & 1 == 1,
            });
            holes.extend(&part.holes);
        }
        let mut this = Self { shares, spellings, numbers: vec![0; holes.len()], holes, split: 0 };
        let own = |share: Share<'_>| share.start..share.start + share.part.holes.len() as u8;
        let [firsts, seconds] =
            [false, true].map(|it| this.side(it).flat_map(own).collect::<Vec<u8>>());
        (0..)
            .zip(firsts.iter().chain(&seconds))
            .for_each(|(number, &hole)| this.numbers[usize::from(hole)] = number);
        this.split = firsts.len() as u8;
        this
    }

    fn side(&self, is_second: bool) -> impl Iterator<Item = Share<'a>> {
        self.shares.iter().copied().filter(move |share| share.is_second == is_second)
    }

    fn number(&self, hole: u8) -> u8 {
        self.numbers[usize::from(hole)]
    }

    /// The formulas of two holes in each of the fused meaning's spellings.
    fn formulas(&self, a: u8, b: u8) -> impl Iterator<Item = [&'a Formula; 2]> {
        self.spellings
            .iter()
            .map(move |it| [a, b].map(|hole| &it.effects.operands[usize::from(hole)]))
    }

    fn are_of_one_file(&self, a: u8, b: u8) -> bool {
        let [a, b] = [a, b].map(|hole| self.holes[usize::from(hole)]);
        a == b && matches!(a, Hole::Register(_))
    }

    /// Whether two holes are one register in every spelling.
    fn are_one(&self, a: u8, b: u8) -> bool {
        self.are_of_one_file(a, b) && self.formulas(a, b).all(|[a, b]| a == b)
    }

    /// What the operands must satisfy, and the fused meaning's operands in terms of them.
    fn relate(&self) -> Option<(Vec<Requirement>, Vec<Vec<u8>>)> {
        let stores = |share: &Share<'_>| matches!(share.part.outcome, Outcome::Store { .. });
        if self.side(false).any(|it| stores(&it)) && self.side(true).any(|it| it.part.loads() > 0) {
            return None;
        }
        let mut operands: Vec<Vec<u8>> = self.numbers.iter().map(|&number| vec![number]).collect();
        let mut requires = Vec::new();
        for (writer, reader) in self.side(false).flat_map(|a| self.side(true).map(move |b| (a, b)))
        {
            self.order_registers(writer, reader, &mut requires, &mut operands)?;
        }
        for (first, second) in self.side(false).flat_map(|a| self.side(true).map(move |b| (a, b))) {
            if stores(&first) && stores(&second) && second.start < first.start {
                self.keep_stores_apart(second, first, &mut requires, &operands)?;
            }
        }
        // The rest is no condition for the two to be equal, but lets most pairs fail early.
        let all = 0..self.holes.len() as u8;
        let pairs = all.clone().flat_map(|a| all.clone().map(move |b| (a, b)));
        let mut quick = Vec::new();
        for (a, b) in
            pairs.filter(|&(a, b)| self.number(a) < self.split && self.number(b) >= self.split)
        {
            let mut differences = self.formulas(a, b).map(|[a, b]| difference(a, b));
            let is_unchanged = |hole: u8| operands[usize::from(hole)].len() == 1;
            let are_constants = matches!(self.holes[usize::from(a)], Hole::Constant(_))
                && self.holes[usize::from(a)] == self.holes[usize::from(b)];
            match differences
                .next()
                .flatten()
                .filter(|&first| differences.all(|it| it == Some(first)))
            {
                _ if self.are_one(a, b) => {
                    quick.push(Requirement::Same(self.number(a), self.number(b)))
                }
                Some(distance) if are_constants && is_unchanged(b) => {
                    quick.push(Requirement::Apart(self.number(a), self.number(b), distance))
                }
                _ => {}
            }
        }
        for requirement in requires {
            quick.extend(Some(requirement).filter(|it| !quick.contains(it)));
        }
        Some((quick, operands))
    }

    /// Deals with what an effect of the second instruction reads of an effect of the first.
    fn order_registers(
        &self,
        writer: Share<'_>,
        reader: Share<'_>,
        requires: &mut Vec<Requirement>,
        operands: &mut [Vec<u8>],
    ) -> Option<()> {
        let Outcome::Write { operand, value } = writer.part.outcome else { return Some(()) };
        let written = writer.start + operand;
        for own in
            reader.part.reads().filter(|&own| self.are_of_one_file(written, reader.start + own))
        {
            let read = reader.start + own;
            if !self.are_one(written, read) {
                requires.push(Requirement::Different(self.number(written), self.number(read)));
                continue;
            }
            let (source, step) = writer
                .part
                .displacement(value)
                .filter(|it| self.are_one(written, writer.start + it.0))?;
            requires.extend(
                [writer.start + source, read]
                    .map(|it| Requirement::Same(self.number(written), self.number(it))),
            );
            operands[usize::from(reader.start + reader.part.offset_of(own)?)]
                .push(self.number(writer.start + step));
        }
        Some(())
    }

    /// The fused meaning makes the second instruction's store first, so that must lie right below the other.
    fn keep_stores_apart(
        &self,
        low: Share<'_>,
        high: Share<'_>,
        requires: &mut Vec<Requirement>,
        operands: &[Vec<u8>],
    ) -> Option<()> {
        let place = |share: Share<'_>| {
            let Outcome::Store { address, value, .. } = share.part.outcome else { return None };
            let (base, offset) = share.part.displacement(address)?;
            Some((
                share.start + base,
                share.start + offset,
                share.part.nodes[value.index()].width / 8,
            ))
        };
        let ((low_base, low_offset, bytes), (high_base, high_offset, _)) =
            (place(low)?, place(high)?);
        requires.push(Requirement::Same(self.number(high_base), self.number(low_base)));
        requires.push(Requirement::Apart(
            self.number(high_offset),
            self.number(low_offset),
            -i64::from(bytes),
        ));
        (self.are_of_one_file(low_base, high_base) && operands[usize::from(low_offset)].len() == 1)
            .then_some(())
    }
}
