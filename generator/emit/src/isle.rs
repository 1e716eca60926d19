//! Derived rules as ISLE text.

use crate::declarations::entry_term;
use ccgen_ir::{Op, Value};
use ccgen_rules::{Derived, Rule};
use ccgen_tables::{BankId, Machine, Source};
use std::fmt::Write;

/// The names of a rule's register operands, and of its constants.
const REGISTERS: [char; 6] = ['x', 'y', 'z', 'u', 'v', 'w'];
const FIELDS: [char; 4] = ['k', 'l', 'm', 'n'];
const CONSTANTS: [char; 8] = ['a', 'b', 'c', 'd', 'e', 'f', 'g', 'h'];

fn variable(names: &[char], number: usize) -> String {
    let name = names[number % names.len()];
    if number < names.len() { name.into() } else { format!("{name}.{number}") }
}

fn number(value: u64) -> String {
    if value < 1024 { value.to_string() } else { format!("{value:#x}") }
}

struct Printer<'a> {
    machine: &'a Machine,
    rule: &'a Rule,
}

impl Printer<'_> {
    fn bank(&self, bank: BankId) -> String {
        self.machine.banks[bank.index()].name.to_lowercase()
    }

    fn constant(&self, leaf: u64) -> String {
        let mut groups = self.rule.constants.iter().enumerate();
        match groups.find(|group| group.1.leaves == [leaf as u8]) {
            Some((at, group)) => {
                format!(
                    "({} {})",
                    self.machine.immediates[group.kind.index()].name,
                    variable(&FIELDS, at)
                )
            }
            None => variable(&CONSTANTS, leaf as usize),
        }
    }

    fn pattern(&self, value: Value) -> String {
        let node = self.rule.pattern[value];
        let mut operands: Vec<String> = node.operands().map(|a| self.pattern(a)).collect();
        let first_ty = node.operands().next().map(|first| self.rule.pattern[first].ty);
        let (mut ty, mut modes) = (node.ty, String::new());
        match node.op {
            Op::Param => {
                let operand = self.rule.operands[node.imm as usize];
                let name = variable(&REGISTERS, node.imm as usize);
                return if operand.at_home {
                    format!("(in_{} {name})", self.bank(operand.bank))
                } else {
                    name
                };
            }
            Op::Iconst => return format!("(iconst ${ty:?} {})", number(node.imm)),
            Op::Immediate => return format!("(iconst ${ty:?} {})", self.constant(node.imm)),
            Op::Fence => return "(fence)".into(),
            Op::Brif => return format!("{} target", operands[0]),
            Op::Icmp(cond) => (ty, modes) = (first_ty.unwrap_or(ty), format!(" (Cond.{cond:?})")),
            Op::Fcmp(cond) => {
                (ty, modes) = (first_ty.unwrap_or(ty), format!(" (FloatCond.{cond:?})"))
            }
            Op::Load(kind) | Op::AtomicLoad(kind) => modes = format!(" (LoadKind.{kind:?})"),
            Op::Store(kind) | Op::AtomicStore(kind) | Op::AtomicCas(kind) => {
                modes = format!(" (StoreKind.{kind:?})");
            }
            Op::AtomicRmw(rmw, kind) => modes = format!(" (Rmw.{rmw:?}) (StoreKind.{kind:?})"),
            Op::FcvtFromSint | Op::FcvtFromUint | Op::FcvtToSintSat | Op::FcvtToUintSat => {
                operands[0] = format!("(typed ${:?} {})", first_ty.unwrap_or(ty), operands[0]);
            }
            _ => {}
        }
        format!("({} ${ty:?}{modes} {})", node.op.name(), operands.join(" "))
    }

    fn step(&self, at: usize) -> String {
        let step = &self.rule.code[at];
        let inputs = step.inputs.iter().map(|source| match *source {
            Source::Operand(n) => variable(&REGISTERS, n.into()),
            Source::Step(n) if self.is_shared(n) => "t".into(),
            Source::Step(n) => self.step(n.into()),
            Source::Fields(packed) => number(packed),
            Source::Immediate(n) => variable(&FIELDS, n.into()),
            Source::Target | Source::Part(_) => "target".into(),
        });
        let inputs: String = inputs.flat_map(|input| [" ".into(), input]).collect();
        format!("({}{inputs})", self.machine.forms[step.form.index()].name)
    }

    /// Whether the step is the first, and is read more than once.
    fn is_shared(&self, step: u8) -> bool {
        let sources = self.rule.code.iter().flat_map(|step| &step.inputs);
        step == 0 && sources.filter(|&&source| source == Source::Step(0)).count() > 1
    }

    fn code(&self) -> String {
        let last = self.step(self.rule.code.len() - 1);
        let first = self.machine.forms[self.rule.code[0].form.index()].outputs.first();
        let Some(output) = first.filter(|_| self.is_shared(0)) else { return last };
        let bank = self.machine.classes[output.register.class.index()].bank;
        format!("(let ((t {} {})) {last})", self.machine.banks[bank.index()].name, self.step(0))
    }

    fn entry(&self) -> String {
        match self.rule.pattern.top().op {
            Op::Brif => "lower_branch".into(),
            Op::Store(_) | Op::AtomicStore(_) | Op::Fence => "lower_effect".into(),
            _ => entry_term(self.machine, self.rule.bank),
        }
    }

    fn conditions(&self) -> String {
        let mut text = String::new();
        for (at, group) in self.rule.constants.iter().enumerate().filter(|g| g.1.leaves.len() > 1) {
            let name = &self.machine.immediates[group.kind.index()].name;
            let leaves: Vec<_> =
                group.leaves.iter().map(|&n| variable(&CONSTANTS, n.into())).collect();
            let _ =
                write!(text, " (if-let {} ({name} {}))", variable(&FIELDS, at), leaves.join(" "));
        }
        text + if self.rule.inexact_float { " (if-let true (inexact_floats))" } else { "" }
    }
}

/// One rule, under a comment that says where it came from.
pub fn rule_text(machine: &Machine, rule: &Rule) -> String {
    let printer = Printer { machine, rule };
    let origins = rule.code.iter().map(|step| {
        let instruction = &machine.isa[machine.forms[step.form.index()].instruction];
        let (name, origin) = (instruction.name.escape_default(), &instruction.origin);
        format!("{name} ({}:{})", origin.file.escape_default(), origin.line)
    });
    format!(
        ";; {}{}\n(rule {} ({} {}){} {})\n",
        origins.collect::<Vec<_>>().join(", "),
        if rule.searched { ", found by search" } else { "" },
        rule.priority,
        printer.entry(),
        printer.pattern(rule.pattern.root()),
        printer.conditions(),
        printer.code(),
    )
}

/// All the rules, under a heading for each operation.
pub fn rules(derived: &Derived) -> String {
    let heading = |rule: &Rule| match rule.pattern.top().op {
        Op::Immediate => Op::Iconst.name(),
        op => op.name(),
    };
    let mut text = String::new();
    for group in derived.rules.chunk_by(|a, b| heading(a) == heading(b)) {
        let _ = write!(text, "\n;;;; {}\n\n", heading(&group[0]));
        text.extend(group.iter().map(|rule| rule_text(&derived.machine, rule)));
    }
    text
}
