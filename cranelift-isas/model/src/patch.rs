//! Filling a symbol's address into an instruction.

use crate::{Action, Expr, ExprId, FieldValues, Fixup, Graph, Inverse, Isa, Leaves, Placed};
use crate::{Relocation, RelocationKind, mask, signed};

/// The values of the parameters of a relocation or a pseudo instruction.
pub struct Arguments<'a>(pub &'a [u128]);

impl Leaves for Arguments<'_> {
    fn param(&mut self, index: u8) -> u128 {
        self.0.get(usize::from(index)).copied().unwrap_or(0)
    }
}

/// The addresses that a [`Fixup`] relates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    /// The symbol's address plus the addend or, for [`RelocationKind::GlobalOffset`], its entry's.
    pub symbol: u64,
    /// The instruction's address.
    pub pc: u64,
    /// For [`RelocationKind::Paired`], the address of the instruction that holds the other part.
    pub partner: u64,
}

impl Site {
    /// An instruction at `pc` that refers to `symbol` by itself.
    pub fn new(symbol: u64, pc: u64) -> Self {
        Self { symbol, pc, partner: pc }
    }
}

impl Relocation {
    /// The function's value at `site`.
    pub fn value_at(&self, site: Site) -> u128 {
        let from = match self.kind {
            RelocationKind::Absolute | RelocationKind::GlobalOffset => 0,
            RelocationKind::Relative => site.pc,
            RelocationKind::Paired => site.partner,
        };
        let first = site.symbol.wrapping_sub(from) as i64 as u128;
        self.graph.evaluate(self.value, &mut Arguments(&[first, site.pc.into()]))
    }

    /// The lowest and highest bits of an address that change the value.
    pub fn bits_read(&self, address_width: u8) -> Option<(u8, u8)> {
        let at = |symbol| self.value_at(Site::new(symbol, 0));
        let changes = |&bit: &u8| at(3 << bit) != at(2 << bit) && at(1 << bit) != at(0);
        Some(((0..address_width).find(changes)?, (0..address_width).rfind(changes)?))
    }
}

/// Finds the fields that give an expression a value, and confirms them by evaluating it.
#[derive(Clone, Debug)]
pub struct Solver {
    graph: Graph,
    root: ExprId,
    inverse: Inverse,
    reads_pc: bool,
}

impl Solver {
    /// A solver for `operand`, if that can be inverted.
    pub fn new(graph: &Graph, operand: ExprId) -> Option<Self> {
        let (graph, roots) = graph.extract([operand]);
        let inverse = Inverse::new(&graph, &roots, None)?;
        let reads_pc = graph.reads(roots[0], Expr::Pc);
        Some(Self { graph, root: roots[0], inverse, reads_pc })
    }

    /// The operand's width in bits.
    pub fn width(&self) -> u8 {
        self.graph[self.root].width
    }

    /// Whether the operand depends on the instruction's address.
    pub fn is_relative(&self) -> bool {
        self.reads_pc
    }

    /// The operand's value.
    pub fn value(&self, fields: &[u64], pc: u64) -> u64 {
        let mut values = Vec::with_capacity(self.graph.nodes.len());
        self.graph.evaluate_all(&mut Placed { fields, pc }, &mut values);
        values[self.root.index()] as u64
    }

    /// Sets the operand's fields to give the low bits of `value`. Changes nothing if none do.
    pub fn solve(&self, value: u64, fields: &mut [u64], pc: u64) -> bool {
        let value = value & mask(self.width()) as u64;
        let mut trial = FieldValues::from_slice(fields);
        self.inverse.store(0, &mut trial);
        // The inverse holds at address zero, and an operand may use only some bits of the address.
        let moved =
            self.reads_pc.then(|| self.value(&trial, pc).wrapping_sub(self.value(&trial, 0)));
        let found = self.inverse.solve(&[value.wrapping_sub(moved.unwrap_or(0))]);
        let confirmed = found.is_some_and(|packed| {
            self.inverse.store(packed, &mut trial);
            self.value(&trial, pc) == value
        });
        if confirmed {
            fields.copy_from_slice(&trial);
        }
        confirmed
    }

    /// As [`Solver::solve`], for a value of `width` bits that may be meant as signed or unsigned.
    pub fn solve_sized(&self, value: u128, width: u8, fields: &mut [u64], pc: u64) -> bool {
        let (value, own) = (value & mask(width), self.width());
        let extended = signed(value, width);
        if width > own {
            let fits = value <= mask(own) || signed(value, own) == extended;
            return fits && self.solve(value as u64, fields, pc);
        }
        self.solve(value as u64, fields, pc) || self.solve(extended as u64, fields, pc)
    }
}

/// A [`Fixup`], ready to be applied many times.
#[derive(Clone, Debug)]
pub struct Patcher {
    fixup: Fixup,
    solver: Solver,
    /// For the top part of an address: what the instruction computes, and how far from the symbol
    /// that may be. A relocation drops the bits above its own, so nothing else sees an overflow.
    aim: Option<(ExprId, u64)>,
    /// The relocation names a table entry but not the instruction, which adds its own address.
    relative_entry: bool,
}

impl Patcher {
    /// Prepares `fixup`, if its operand can be inverted.
    pub fn new(isa: &Isa, fixup: Fixup) -> Option<Self> {
        let solver = Solver::new(&isa[fixup.instruction].graph, fixup.operand)?;
        let mut patcher = Self { fixup, solver, aim: None, relative_entry: false };
        if let Some(relocation) = patcher.relocation(isa) {
            let result = patcher.plain_result(isa);
            patcher.relative_entry = relocation.kind == RelocationKind::GlobalOffset
                && !relocation.graph.reads(relocation.value, Expr::Param(1))
                && !patcher.solver.reads_pc
                && result.is_some_and(|id| isa[fixup.instruction].graph.reads(id, Expr::Pc));
            patcher.aim = result.and_then(|result| patcher.find_aim(isa, relocation, result));
        }
        Some(patcher)
    }

    fn relocation<'a>(&self, isa: &'a Isa) -> Option<&'a Relocation> {
        self.fixup.relocation.map(|id| &isa.relocations[id.index()])
    }

    /// The value that the instruction writes to a register, if it reads no state.
    fn plain_result(&self, isa: &Isa) -> Option<ExprId> {
        let instruction = &isa[self.fixup.instruction];
        let stateful = |leaf| matches!(leaf, Expr::Register(..) | Expr::Memory(_));
        let stateful = instruction.graph.dependents(stateful);
        instruction.effects.iter().find_map(|effect| match effect.action {
            Action::Register { value, .. } if !stateful[value.index()] => Some(value),
            _ => None,
        })
    }

    fn find_aim(&self, isa: &Isa, relocation: &Relocation, value: ExprId) -> Option<(ExprId, u64)> {
        let (low, high) = relocation.bits_read(isa.address_width)?;
        let family = |it: &Relocation| (it.kind, it.graph.reads(it.value, Expr::Param(1)));
        let mut siblings = isa.relocations.iter().filter(|it| family(it) == family(relocation));
        let is_top = self.solver.reads_pc
            || siblings.all(|it| it.bits_read(isa.address_width).is_none_or(|bits| bits.1 <= high));
        if !is_top || low == 0 || high + 1 >= isa.address_width || high < low + 4 {
            return None;
        }
        let trial = Self { aim: Some((value, 1 << low)), ..self.clone() };
        let mut fields = vec![0; isa[self.fixup.instruction].fields.len()];
        let symbols = [5 << low, 1 << (high - 1)];
        symbols
            .iter()
            .all(|&symbol| trial.fill(isa, &mut fields, Site::new(symbol, 0)))
            .then_some(trial.aim?)
    }

    /// Whether the fields depend only on the distance to the symbol, so that a reference within
    /// one section needs no linker.
    pub fn is_distance(&self, isa: &Isa) -> bool {
        let fields = vec![0; isa[self.fixup.instruction].fields.len()];
        let at = |pc| self.solver.value(&fields, pc);
        let step = u64::from(isa[self.fixup.instruction].bytes).next_power_of_two().min(4);
        let moves =
            |pc: u64| (at(pc).wrapping_sub(at(0)) ^ pc) & mask(self.solver.width()) as u64 == 0;
        self.fixup.relocation.is_none() && self.solver.reads_pc && moves(step) && moves(0x1230)
    }

    /// Sets the operand's fields for `site`, and says whether the symbol is within reach.
    pub fn fill(&self, isa: &Isa, fields: &mut [u64], site: Site) -> bool {
        let address_mask = mask(isa.address_width) as u64;
        let (value, width) = match self.relocation(isa) {
            Some(relocation) => {
                let from = if self.relative_entry { site.pc } else { 0 };
                let site = Site { symbol: site.symbol.wrapping_sub(from), ..site };
                (relocation.value_at(site), relocation.graph[relocation.value].width)
            }
            None => (site.symbol.into(), isa.address_width),
        };
        let instruction = &isa[self.fixup.instruction];
        self.solver.solve_sized(value, width, fields, site.pc)
            && instruction.is_selected(fields)
            && self.aim.is_none_or(|(result, slack)| {
                let got = instruction.graph.evaluate(result, &mut Placed { fields, pc: site.pc });
                let miss = (got as u64).wrapping_sub(site.symbol).wrapping_add(slack);
                miss & address_mask <= 2 * slack
            })
    }

    /// Rewrites the instruction at the start of `bytes` for `site`. Changes nothing, and says so,
    /// if the symbol is out of reach.
    pub fn apply(&self, isa: &Isa, bytes: &mut [u8], site: Site) -> bool {
        self.rewrite(isa, bytes, |fields| self.fill(isa, fields, site))
    }

    /// The operand of the instruction at the start of `bytes`, if that were at address zero.
    pub fn operand(&self, isa: &Isa, bytes: &[u8]) -> Option<u64> {
        let instruction = &isa[self.fixup.instruction];
        let word = instruction.read_word(bytes, isa.big_endian)?;
        Some(self.solver.value(&instruction.fields_of(word), 0))
    }

    /// Makes [`Patcher::operand`] a number of `width` bits, if the fields can give that.
    pub fn set_operand(&self, isa: &Isa, bytes: &mut [u8], value: u128, width: u8) -> bool {
        self.rewrite(isa, bytes, |fields| self.solver.solve_sized(value, width, fields, 0))
    }

    /// Sets the operand's fields to zero.
    pub fn clear(&self, isa: &Isa, bytes: &mut [u8]) {
        self.rewrite(isa, bytes, |fields| {
            self.solver.inverse.store(0, fields);
            true
        });
    }

    fn rewrite(&self, isa: &Isa, bytes: &mut [u8], set: impl Fn(&mut [u64]) -> bool) -> bool {
        let instruction = &isa[self.fixup.instruction];
        let Some(word) = instruction.read_word(bytes, isa.big_endian) else { return false };
        let mut fields = instruction.fields_of(word);
        let reached = set(&mut fields);
        if reached {
            let mut encoded = Vec::with_capacity(16);
            instruction.encode(&fields, isa.big_endian, &mut encoded);
            bytes[..encoded.len()].copy_from_slice(&encoded);
        }
        reached
    }
}

impl Graph {
    /// The relocation that gives an expression its value, casts aside, and that call's argument.
    pub fn relocation_in(&self, mut id: ExprId) -> Option<(crate::RelocationId, ExprId)> {
        loop {
            match self[id].expr {
                Expr::Relocated(relocation, argument) => return Some((relocation, argument)),
                Expr::ZeroExtend(a) | Expr::SignExtend(a) | Expr::Slice(a, 0) => id = a,
                _ => return None,
            }
        }
    }
}

impl crate::Instruction {
    /// The bits of the instruction word that an expression reads.
    pub fn bits_read(&self, operand: ExprId) -> u128 {
        let read = self.graph.fields_read(operand);
        let fields = self.fields.iter().enumerate().filter(|field| read >> field.0 & 1 == 1);
        fields.fold(0, |bits, (_, field)| bits | field.place(u64::MAX))
    }
}
