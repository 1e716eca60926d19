//! One rule of the ISLE file.

use super::syntax::{Kind, Syntax, number, term, word};
use crate::declarations::{citation, entry_term};
use ccgen_ir::{Op, Ty, Value};
use ccgen_model::InstructionId;
use ccgen_rules::Rule;
use ccgen_tables::{BankId, Input, Machine, Source};

#[derive(Clone)]
pub struct Line<'a> {
    /// The derived rule, or the most general of those that it stands for.
    pub rule: &'a Rule,
    pub priority: i32,
    /// The entry term with its pattern.
    pub left: Syntax,
    /// Its `if-let` clauses.
    pub guards: Vec<Syntax>,
    pub right: Syntax,
    /// The instructions that it may emit.
    pub cited: Vec<InstructionId>,
}

/// The rules that compete for one value. Those of different groups never match the same.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Group {
    /// For a comparison, any one of its kind.
    op: Op,
    ty: Ty,
    bank: Option<BankId>,
    /// Whether it compares floats, and at which type.
    compared: Option<(bool, Ty)>,
}

struct Printer<'a> {
    machine: &'a Machine,
    rule: &'a Rule,
}

fn ty(ty: Ty) -> Syntax {
    word(format!("${ty:?}"))
}

fn variant(kind: &str, value: impl std::fmt::Debug) -> Syntax {
    term(format!("{kind}.{value:?}"), [])
}

/// The condition of a comparison.
pub fn condition(op: Op) -> Option<Syntax> {
    match op {
        Op::Icmp(cond) => Some(variant("Cond", cond)),
        Op::Fcmp(cond) => Some(variant("FloatCond", cond)),
        _ => None,
    }
}

impl Printer<'_> {
    fn constant(&self, leaf: u64) -> Syntax {
        let mut groups = self.rule.constants.iter().enumerate();
        match groups.find(|group| group.1.leaves == [leaf as u8]) {
            Some((at, group)) => term(
                &self.machine.immediates[group.kind.index()].name,
                [Syntax::Variable(Kind::Fields, at)],
            ),
            None => Syntax::Variable(Kind::Constant, leaf as usize),
        }
    }

    fn pattern(&self, value: Value) -> Syntax {
        let node = self.rule.pattern[value];
        let mut operands: Vec<Syntax> = node.operands().map(|a| self.pattern(a)).collect();
        let first_ty = node.operands().next().map_or(node.ty, |first| self.rule.pattern[first].ty);
        let mut before = vec![ty(if node.op.is_comparison() { first_ty } else { node.ty })];
        match node.op {
            Op::Param => {
                let operand = self.rule.operands[node.imm as usize];
                let variable = Syntax::Variable(Kind::Register, node.imm as usize);
                let bank = self.machine.banks[operand.bank.index()].name.to_lowercase();
                return if operand.at_home {
                    term(format!("in_{bank}"), [variable])
                } else {
                    variable
                };
            }
            Op::Iconst => return term("iconst", [ty(node.ty), number(node.imm)]),
            Op::Immediate => return term("iconst", [ty(node.ty), self.constant(node.imm)]),
            Op::Fence => return term("fence", []),
            Op::Icmp(_) | Op::Fcmp(_) => before.extend(condition(node.op)),
            Op::Load(kind) | Op::AtomicLoad(kind) => before.push(variant("LoadKind", kind)),
            Op::Store(kind) | Op::AtomicStore(kind) | Op::AtomicCas(kind) => {
                before.push(variant("StoreKind", kind))
            }
            Op::Lanes(_, lane) => before.push(variant("Lane", lane)),
            Op::AtomicRmw(rmw, kind) => {
                before.extend([variant("Rmw", rmw), variant("StoreKind", kind)])
            }
            Op::FcvtFromSint | Op::FcvtFromUint | Op::FcvtToSintSat | Op::FcvtToUintSat => {
                operands[0] = term("typed", [ty(first_ty), operands[0].clone()]);
            }
            _ => {}
        }
        term(node.op.name(), before.into_iter().chain(operands))
    }

    fn left(&self) -> Syntax {
        let (pattern, top) = (&self.rule.pattern, self.rule.pattern.top());
        let entry = match top.op {
            Op::Brif => return term("lower_branch", [self.pattern(top.args[0]), word("target")]),
            _ if gives_value(self.rule) => entry_term(self.machine, self.rule.bank),
            _ => "lower_effect".into(),
        };
        term(entry, [self.pattern(pattern.root())])
    }

    fn guards(&self) -> Vec<Syntax> {
        let joint = self.rule.constants.iter().enumerate().filter(|group| group.1.leaves.len() > 1);
        let packings = joint.map(|(at, group)| {
            let leaves = group.leaves.iter().map(|&n| Syntax::Variable(Kind::Constant, n.into()));
            let packed = term(&self.machine.immediates[group.kind.index()].name, leaves);
            term("if-let", [Syntax::Variable(Kind::Fields, at), packed])
        });
        let inexact = self
            .rule
            .inexact_float
            .then(|| term("if-let", [word("true"), term("inexact_floats", [])]));
        packings.chain(inexact).collect()
    }

    fn step(&self, at: usize) -> Syntax {
        let step = &self.rule.code[at];
        let inputs = step.inputs.iter().map(|source| match *source {
            Source::Operand(n) => Syntax::Variable(Kind::Register, n.into()),
            Source::Step(n) if self.is_shared(n) => word("t"),
            Source::Step(n) => self.step(n.into()),
            Source::Fields(packed) => number(packed),
            Source::Immediate(n) => Syntax::Variable(Kind::Fields, n.into()),
            Source::Target | Source::Part(_) => word("target"),
        });
        term(&self.machine.forms[step.form.index()].name, inputs)
    }

    /// Whether the step is the first, and is read more than once.
    fn is_shared(&self, step: u8) -> bool {
        let sources = self.rule.code.iter().flat_map(|step| &step.inputs);
        step == 0 && sources.filter(|&&source| source == Source::Step(0)).count() > 1
    }

    fn right(&self) -> Syntax {
        let last = self.step(self.rule.code.len() - 1);
        let first = self.machine.forms[self.rule.code[0].form.index()].outputs.first();
        let Some(output) = first.filter(|_| self.is_shared(0)) else { return last };
        let bank = self.machine.classes[output.register.class.index()].bank;
        let binding = term("t", [word(&self.machine.banks[bank.index()].name), self.step(0)]);
        term("let", [term("", [binding]), last])
    }
}

impl<'a> Line<'a> {
    pub fn new(machine: &Machine, rule: &'a Rule) -> Self {
        let printer = Printer { machine, rule };
        let cited =
            rule.code.iter().map(|step| machine.forms[step.form.index()].instruction).collect();
        Self {
            rule,
            priority: rule.priority,
            left: printer.left(),
            guards: printer.guards(),
            right: printer.right(),
            cited,
        }
    }

    /// The pattern's comparison, if it has just one and makes it through the flags.
    pub fn comparison(&self, machine: &Machine) -> Option<Op> {
        let [_, reader] = &self.rule.code[..] else { return None };
        let mut ops = self.rule.pattern.nodes.iter().map(|node| node.op);
        let written = self.left.parts().into_iter().filter(|part| is_comparison(part)).count();
        let reads_flags = machine.forms[reader.form.index()].inputs.contains(&Input::Flags);
        ops.find(|op| op.is_comparison()).filter(|_| reads_flags && written == 1)
    }

    pub fn group(&self) -> Group {
        let (pattern, top) = (&self.rule.pattern, self.rule.pattern.top());
        let tested =
            if matches!(top.op, Op::Brif | Op::Select) { pattern[top.args[0]] } else { top };
        let op = match top.op {
            Op::Immediate => Op::Iconst,
            Op::Icmp(_) => Op::Icmp(ccgen_ir::Cond::Eq),
            Op::Fcmp(_) => Op::Fcmp(ccgen_ir::FloatCond::Eq),
            op => op,
        };
        Group {
            op,
            ty: top.ty,
            bank: (!matches!(op, Op::Store(_) | Op::Brif)).then_some(self.rule.bank),
            compared: (tested.op.is_comparison())
                .then(|| (tested.op.reads_floats(), pattern[tested.args[0]].ty)),
        }
    }

    pub fn heading(&self) -> String {
        self.group().op.name()
    }

    /// The rule, under a comment that says where it came from.
    pub fn text(&self, machine: &Machine, priority: i32) -> String {
        let cited = Vec::from_iter(self.cited.iter().map(|&id| citation(&machine.isa[id])));
        let how = if self.rule.searched { ", found by search" } else { "" };
        let guards = String::from_iter(self.guards.iter().map(|guard| format!(" {guard}")));
        format!(
            ";; {}{how}\n(rule {priority} {}{guards} {})\n",
            cited.join(", "),
            self.left,
            self.right
        )
    }
}

pub fn is_comparison(part: &Syntax) -> bool {
    matches!(part.name(), "icmp" | "fcmp") && part.arguments().len() == 4
}

/// Where a narrow access has the same rules for both types, writes them once for any type.
pub fn merge_types(lines: Vec<Line>) -> Vec<Line> {
    let untyped = |line: &Line<'_>| {
        let mut left = line.left.clone();
        let [ty, _, operands @ .., _] = left.arguments_mut()[0].arguments_mut() else {
            return left;
        };
        *ty = word("_");
        for zero in operands.iter_mut().filter(|stored| stored.name() == "iconst") {
            zero.arguments_mut()[0] = word("_");
        }
        left
    };
    let mut groups =
        Vec::from_iter(lines.chunk_by(|a, b| a.group() == b.group()).map(<[Line]>::to_vec));
    for narrow in 0..groups.len() {
        let is_twin = |wide: &Vec<Line>| {
            let same = |(a, b): (&Line, &Line)| {
                matches!(a.group(), Group { op: Op::Load(_) | Op::Store(_), ty: Ty::I32, .. })
                    && b.group() == Group { ty: Ty::I64, ..a.group() }
                    && (untyped(a), &a.guards, &a.right) == (untyped(b), &b.guards, &b.right)
            };
            !wide.is_empty()
                && wide.len() == groups[narrow].len()
                && groups[narrow].iter().zip(wide).all(same)
        };
        if let Some(wide) = groups.iter().position(is_twin) {
            groups[wide].clear();
            groups[narrow].iter_mut().for_each(|line| line.left = untyped(line));
        }
    }
    groups.concat()
}

/// Whether a rule belongs to the entry term of its bank, and not to that of branches or of effects.
pub(super) fn gives_value(rule: &Rule) -> bool {
    !matches!(rule.pattern.top().op, Op::Brif | Op::Store(_) | Op::AtomicStore(_) | Op::Fence)
}
