//! From statements to sections.
//!
//! A pass takes every address from the pass before it, so that distances are consistent. An
//! instruction never shrinks, which makes the passes settle.

use super::program::{Action, ORIGIN, Program, Statement};
use super::values::{Meaning, Values, addend};
use super::{Fault, symbols};
use crate::syntax::expression::Expression;
use crate::syntax::{Misfit, Place, Reading, Syntax};
use ccgen_object::{Object, Patch, Reference, Section, SectionKind};
use std::cell::Cell;

const MOST_PASSES: usize = 100;
/// The most bytes that a file's sections may store.
const MOST_STORED_BYTES: u64 = 256 << 20;

/// Whether a value, signed or unsigned, fits in so many bytes.
pub(super) fn fits(value: i128, bytes: u8) -> bool {
    (-(1 << (8 * bytes - 1))..1 << (8 * bytes)).contains(&value)
}

/// A reference whose patch or partner is known only once everything is encoded.
pub(super) struct Unfinished {
    pub line: usize,
    pub section: usize,
    pub reference: Reference,
    /// The ELF relocation that `.reloc` asked for.
    pub number: Option<u32>,
}

/// What a pass makes. Only the last one fills in the sections.
pub(super) struct Output {
    pub sections: Vec<Section>,
    pub references: Vec<Unfinished>,
    pub symbol_sizes: Vec<u64>,
    pub faults: Vec<Fault>,
    ends: Vec<u64>,
    stored: u64,
    is_last: bool,
}

/// Where a statement lies in its section.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Extent {
    offset: u64,
    size: u64,
}

struct Passes<'a> {
    syntax: &'a Syntax<'a>,
    values: Values<'a>,
    /// Of each statement, from the last pass that has reached it.
    extents: Vec<Extent>,
}

pub(super) fn lay_out(syntax: &Syntax, program: Program) -> Result<Object, Vec<Fault>> {
    let meanings = program.symbols.iter().map(|symbol| match (symbol.constant, symbol.defined) {
        (Some(constant), _) => Meaning::Constant(constant),
        (None, Some(_)) => Meaning::Pending,
        (None, None) => Meaning::External,
    });
    let mut values = Values { declarations: &program.symbols, meanings: meanings.collect() };
    values.meanings[ORIGIN] = Meaning::Constant(0);
    let mut passes =
        Passes { syntax, values, extents: vec![Extent::default(); program.statements.len()] };
    let mut moved = None;
    for _ in 0..MOST_PASSES {
        moved = passes.run(&program, false).1;
        if moved.is_none() {
            break;
        }
    }
    if let Some(line) = moved {
        return Err(vec![(
            line,
            format!("the size or value of this is still changing after {MOST_PASSES} passes"),
        )]);
    }
    let output = passes.run(&program, true).0;
    symbols::finish(syntax.format, &passes.values, output)
}

impl Passes<'_> {
    /// Makes one pass. Also returns the first line that it changed.
    fn run(&mut self, program: &Program, is_last: bool) -> (Output, Option<usize>) {
        let mut output = Output {
            sections: program.sections.clone(),
            references: Vec::new(),
            symbol_sizes: vec![0; program.symbols.len()],
            faults: Vec::new(),
            ends: vec![0; program.sections.len()],
            stored: 0,
            is_last,
        };
        let mut moved = None;
        for (index, statement) in program.statements.iter().enumerate() {
            let start = output.ends[statement.section];
            if let Err(message) = self.statement(statement, self.extents[index], &mut output) {
                output.faults.push((statement.line, message));
                // An instruction keeps its size, so that one error does not make others.
                let kept = if let Action::Instruction(readings) = &statement.action {
                    self.least(readings, self.extents[index].size)
                } else {
                    0
                };
                let _ = output.fill(statement.section, kept, &[0]);
            }
            let extent = Extent { offset: start, size: output.ends[statement.section] - start };
            if std::mem::replace(&mut self.extents[index], extent) != extent {
                moved.get_or_insert(statement.line);
            }
        }
        // All labels move first, so that an equate sees the new place of a later one.
        for equates in [false, true] {
            for (statement, extent) in program.statements.iter().zip(&self.extents) {
                let (symbol, meaning) = match &statement.action {
                    &Action::Label(symbol) => {
                        (symbol, Meaning::At { section: statement.section, offset: extent.offset })
                    }
                    Action::Equate(symbol, value) if equates => {
                        (*symbol, self.values.meaning(value).unwrap_or(Meaning::Pending))
                    }
                    _ => continue,
                };
                if std::mem::replace(&mut self.values.meanings[symbol], meaning) != meaning {
                    moved.get_or_insert(statement.line);
                }
            }
        }
        (output, moved)
    }

    fn least(&self, readings: &[Reading], last_size: u64) -> u64 {
        last_size.max(self.syntax.templates[readings[0].template].bytes as u64)
    }

    fn statement(
        &self,
        statement: &Statement,
        last: Extent,
        output: &mut Output,
    ) -> Result<(), String> {
        let &Statement { line, section, ref action } = statement;
        let end = output.ends[section];
        let size = |expression| {
            let value = self.values.constant(expression)?;
            u64::try_from(value).map_err(|_| format!("{value} is out of range for a size"))
        };
        let mut refer = |reference, number| {
            output.references.push(Unfinished { line, section, reference, number })
        };
        match action {
            Action::Label(_) => Ok(()),
            Action::Equate(_, value) => self.values.meaning(value).map(drop),
            Action::Size(symbol, value) => {
                size(value).map(|size| output.symbol_sizes[*symbol] = size)
            }
            Action::Code(bytes) => output.code(self.syntax, section, bytes),
            Action::Bytes(bytes) => output.fill(section, 1, bytes),
            Action::Fill { count, unit } => output.fill(section, size(count)?, unit),
            Action::Instruction(readings) => {
                let encoded = self.instruction(readings, section, last)?;
                encoded.references.into_iter().for_each(|reference| refer(reference, None));
                output.code(self.syntax, section, &encoded.bytes)
            }
            &Action::Datum(bytes, ref value) => {
                let mut stored = vec![0; bytes.into()];
                let result = self.datum(section, end, value, &mut stored);
                result.iter().flatten().for_each(|&reference| refer(reference, None));
                output.fill(section, 1, &stored).and(result.map(drop))
            }
            Action::CodeAddress(value) => {
                let sum = self.values.sum(value)?;
                let symbol = sum.minus.map_or(Ok(sum.plus.unwrap_or(ORIGIN)), |_| {
                    Err("a code address has one symbol")
                })?;
                let (patch, addend) = (Patch::CODE_ADDRESS, addend(sum.constant)?);
                refer(Reference { offset: end, patch, symbol, addend, partner: None }, None);
                output.fill(section, 2, &[0])
            }
            &Action::Align { to, fill, most } => {
                let alignment = &mut output.sections[section].alignment;
                *alignment = to.max(*alignment);
                let gap =
                    Some(end.next_multiple_of(to) - end).filter(|&gap| gap <= most).unwrap_or(0);
                let is_run = fill.is_none() && output.sections[section].kind == SectionKind::Code;
                let nop = self.syntax.format.nop().filter(|_| is_run);
                let nops = nop.map_or(0, |nop| gap / nop.len() as u64);
                let nop = nop.unwrap_or_default();
                output.fill(section, gap - nops * nop.len() as u64, &[fill.unwrap_or(0)])?;
                output.append(section, nops, nop)
            }
            Action::Origin(place, fill) => {
                let gap = self.offset(section, place)?.checked_sub(end);
                output.fill(section, gap.ok_or("`.org` cannot move backwards")?, &[*fill])
            }
            Action::Relocation { at, number, target } => {
                let (offset, sum) = (self.offset(section, at)?, self.values.sum(target)?);
                let symbol = sum.minus.map_or(Ok(sum.plus.unwrap_or(ORIGIN)), |_| {
                    Err("a relocation has one symbol")
                })?;
                let (patch, addend) = (Patch::Address(1), addend(sum.constant)?);
                refer(Reference { offset, patch, symbol, addend, partner: None }, Some(*number));
                Ok(())
            }
        }
    }

    fn offset(&self, section: usize, place: &Expression) -> Result<u64, String> {
        match self.values.meaning(place)? {
            Meaning::Constant(offset) if let Ok(offset) = offset.try_into() => Ok(offset),
            Meaning::At { section: home, offset } if home == section => Ok(offset),
            _ => Err("this must be a place in the current section".into()),
        }
    }

    fn instruction(
        &self,
        readings: &[Reading],
        section: usize,
        last: Extent,
    ) -> Result<crate::syntax::Encoded, String> {
        let failure = Cell::new(String::new());
        let evaluate =
            |it: &Expression| self.values.operand(section, it).map_err(|why| failure.set(why)).ok();
        let place = Place { offset: last.offset, evaluate: &evaluate, origin: ORIGIN };
        self.syntax.choose(readings, last.size as usize, &place).map_err(|misfit| match misfit {
            Misfit::Unevaluated => failure.take(),
            Misfit::Operands => "no form of this instruction takes these operands together".into(),
            Misfit::Symbolic => "this instruction needs a constant here, and not an address".into(),
            Misfit::Number(number) => format!("{number} is out of range, or misaligned, for this instruction"),
            Misfit::Reach { symbol, distance } => {
                let name = self.values.declarations[symbol].written();
                format!("`{name}` is {distance} bytes away, which is out of range, or misaligned, for this instruction")
            }
        })
    }

    fn datum(
        &self,
        section: usize,
        offset: u64,
        value: &Expression,
        stored: &mut [u8],
    ) -> Result<Option<Reference>, String> {
        let (sum, bytes) = (self.values.sum(value)?, stored.len() as u8);
        let base = sum.minus.map(|symbol| self.values.offset_in(section, symbol));
        let (symbol, patch, shift) = match (sum.plus, base) {
            (None, None) if fits(sum.constant, bytes) => {
                self.syntax.format.store(sum.constant as u64, stored);
                return Ok(None);
            }
            (None, None) => {
                return Err(format!("{} does not fit in {} bits", sum.constant, 8 * bytes));
            }
            (Some(symbol), None) => (symbol, Patch::Address(bytes), 0),
            (Some(symbol), Some(Some(base))) => {
                (symbol, Patch::Distance(bytes), offset.wrapping_sub(base))
            }
            _ => return Err("only a label of the current section can be subtracted here".into()),
        };
        let addend = addend(sum.constant)?.wrapping_add_unsigned(shift);
        Ok(Some(Reference { offset, patch, symbol, addend, partner: None }))
    }
}

impl Output {
    fn append(&mut self, index: usize, count: u64, unit: &[u8]) -> Result<(), String> {
        let section = &mut self.sections[index];
        let size = count.saturating_mul(unit.len() as u64);
        let is_zeros = section.kind == SectionKind::Zeros;
        if is_zeros && size > 0 && unit.iter().any(|&byte| byte != 0) {
            return Err(format!("`{}` can hold only zeros", section.name));
        }
        let (taken, most) =
            if is_zeros { (self.ends[index], 1 << 60) } else { (self.stored, MOST_STORED_BYTES) };
        if size > most - taken {
            return Err(format!(
                "this makes the object larger than the limit of {} MiB",
                most >> 20
            ));
        }
        self.ends[index] += size;
        if is_zeros {
            section.zeros += size;
        } else {
            self.stored += size;
            if self.is_last && size > 0 {
                section.bytes.extend(unit.repeat(count as usize));
            }
        }
        Ok(())
    }

    fn fill(&mut self, section: usize, count: u64, unit: &[u8]) -> Result<(), String> {
        let start = self.ends[section];
        self.append(section, count, unit)?;
        self.sections[section].add_island(start..self.ends[section]);
        Ok(())
    }

    fn code(&mut self, syntax: &Syntax, section: usize, bytes: &[u8]) -> Result<(), String> {
        let alignment = &mut self.sections[section].alignment;
        *alignment = syntax.code_alignment.max(*alignment);
        self.append(section, 1, bytes)
    }
}
