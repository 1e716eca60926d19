//! A selection rule, and the changes that make other rules from it.

use crate::forms::Forms;
use crate::forms::inverses::given;
use crate::pattern::Pattern;
use crate::rank::Rank;
use ccgen_ir::{Op, Ty};
use ccgen_model::{BinaryOp, Expr, ExprId, Graph, Inverse};
use ccgen_tables::{BankId, ImmediateId, Sequence, Source, Tile, TileImmediate, Tree};
use std::sync::Arc;

/// A pattern, and the instructions that compute it.
#[derive(Clone, Debug, Default)]
pub struct Rule {
    /// What it matches.
    pub pattern: Pattern,
    /// The register operands, by the number of their `Param`.
    pub operands: Vec<Operand>,
    /// The constant operands, by the number in [`Source::Immediate`].
    pub constants: Vec<Constants>,
    /// What it emits.
    pub code: Sequence,
    /// The bank of its result, or of the value that it stores or compares.
    pub bank: BankId,
    /// Of the rules that match, the one with the highest priority wins.
    pub priority: i32,
    /// What its priority follows from.
    pub rank: Rank,
    /// Whether its result is not IEEE 754's.
    pub inexact_float: bool,
    /// Whether it was found by trying sequences, rather than read off a behaviour.
    pub searched: bool,
    /// Whether its access may fault unless it is better aligned than the description says.
    pub(crate) needs_alignment: bool,
    /// The alignment that its access of a whole vector register needs; 0 if it makes none.
    pub(crate) vector_alignment: u8,
}

/// A register operand of a [`Rule`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Operand {
    /// The bank in which the code reads it.
    pub bank: BankId,
    /// Whether the rule applies only to a value that already lives there.
    pub at_home: bool,
}

/// The constants of a pattern that go into one immediate operand.
#[derive(Clone, Debug)]
pub struct Constants {
    /// Its kind, among the machine's.
    pub kind: ImmediateId,
    /// The numbers of the pattern's `Immediate`s, in the encoder's order.
    pub leaves: Vec<u8>,
    pub(crate) encoder: Arc<Inverse>,
    /// A table whose rows were proved one by one has none.
    pub(crate) decoder: Option<Arc<Decoder>>,
}

/// What an encoder is the inverse of: the constants as expressions of the fields.
#[derive(Clone, Debug)]
pub(crate) struct Decoder {
    pub graph: Graph,
    pub values: Vec<ExprId>,
    /// All of these hold for the fields that the encoder gives.
    pub conditions: Vec<ExprId>,
}

impl Decoder {
    /// Turns the constant numbered `which` into the condition that it is `value`.
    fn pin(&mut self, which: usize, value: u64) {
        let pinned = self.values.remove(which);
        let value = self.graph.push(Expr::Const(value.into()), self.graph[pinned].width);
        self.conditions.push(self.graph.push(Expr::Binary(BinaryOp::Eq, pinned, value), 1));
    }
}

impl Rule {
    pub(crate) fn sources(&mut self) -> impl Iterator<Item = &mut Source> {
        self.code.iter_mut().flat_map(|step| &mut step.inputs)
    }

    pub(crate) fn is_copy(&self) -> bool {
        self.pattern.top().op == Op::Param
    }

    /// Whether it is a copy that changes only its result, and needs no register but that.
    pub(crate) fn is_plain_copy(&self, forms: &Forms) -> bool {
        let mut later = self.code[1..].iter().flat_map(|step| &step.inputs);
        self.is_copy()
            && forms[self.code[0].form].outputs.iter().all(|output| output.tied.is_none())
            && self.code.iter().all(|step| {
                forms[step.form].outputs.len() == 1 && forms[step.form].distinct.is_empty()
            })
            && later.all(|source| !matches!(source, Source::Operand(_)))
    }

    /// Whether it has an immediate that takes the constant for which `narrow` is written.
    pub(crate) fn shadows(&self, narrow: &Self) -> bool {
        let ([constants], true) = (&self.constants[..], narrow.constants.is_empty()) else {
            return false;
        };
        let (general, special) = (&self.pattern.nodes, &narrow.pattern.nodes);
        general.len() == special.len()
            && self.operands == narrow.operands
            && constants.leaves.len() == 1
            && general.iter().zip(special).all(|(a, b)| match (a.op, b.op) {
                (Op::Immediate, Op::Iconst) => {
                    a.ty == b.ty && constants.encoder.solve(&[b.imm]).is_some()
                }
                _ => a == b,
            })
    }

    /// Its pattern as the legaliser sees it, if it matches wherever that occurs.
    pub(crate) fn tile(&self) -> Option<Tile> {
        let tree = Tree::of(&self.pattern.nodes, self.pattern.root());
        let anywhere = self.operands.iter().all(|it| !it.at_home || it.bank == self.bank);
        let immediates = self
            .constants
            .iter()
            .map(|it| TileImmediate { kind: it.kind, leaves: it.leaves.clone() });
        (anywhere && tree.is_pure() && !self.pattern.has_lanes()).then(|| Tile {
            tree,
            immediates: immediates.collect(),
            inexact_float: self.inexact_float,
        })
    }

    pub(crate) fn operand_ty(&self, operand: u64) -> Option<Ty> {
        let mut nodes = self.pattern.nodes.iter();
        nodes.find(|node| node.op == Op::Param && node.imm == operand).map(|node| node.ty)
    }

    /// Numbers the leaves in order of appearance. There is no rule if the code reads an operand
    /// that the pattern has lost, or if the pattern reads one at two types.
    pub(crate) fn tidied(mut self) -> Option<Self> {
        let params: Vec<u64> = self.pattern.leaves(Op::Param).collect();
        let immediates: Vec<u64> = self.pattern.leaves(Op::Immediate).collect();
        let place = |all: &[u64], number: u64| all.iter().position(|&other| other == number);
        if params.iter().enumerate().any(|(at, &number)| place(&params, number) != Some(at)) {
            return None;
        }
        self.operands = params
            .iter()
            .map(|&n| self.operands.get(n as usize).copied())
            .collect::<Option<_>>()?;
        for source in self.sources() {
            if let Source::Operand(number) = source {
                *number = place(&params, (*number).into())? as u8;
            }
        }
        for leaf in self.constants.iter_mut().flat_map(|constants| &mut constants.leaves) {
            *leaf = place(&immediates, (*leaf).into())? as u8;
        }
        for node in &mut self.pattern.nodes {
            match node.op {
                Op::Param => node.imm = place(&params, node.imm)? as u64,
                Op::Immediate => node.imm = place(&immediates, node.imm)? as u64,
                _ => {}
            }
        }
        Some(self)
    }

    pub(crate) fn with_pattern(&self, pattern: Pattern) -> Option<Self> {
        Self { pattern, ..self.clone() }.tidied()
    }

    /// The rule for one value of the `Immediate` numbered `leaf`.
    pub(crate) fn pinned(&self, leaf: u8, value: u64) -> Option<Self> {
        let mut rule = self.clone();
        let group = rule.constants.iter().position(|group| group.leaves.contains(&leaf))?;
        let constants = &mut rule.constants[group];
        let which = constants.leaves.iter().position(|&other| other == leaf)?;
        let value = value & ccgen_model::mask(constants.encoder.widths[which]) as u64;
        if constants.leaves.len() > 1 {
            constants.encoder = Arc::new(given(&constants.encoder, which, value)?);
            Arc::make_mut(constants.decoder.as_mut()?).pin(which, value);
            constants.leaves.remove(which);
        } else {
            let packed = constants.encoder.solve(&[value])?;
            rule.constants.remove(group);
            for source in rule.sources() {
                match *source {
                    Source::Immediate(n) if usize::from(n) == group => {
                        *source = Source::Fields(packed)
                    }
                    Source::Immediate(n) if usize::from(n) > group => {
                        *source = Source::Immediate(n - 1)
                    }
                    _ => {}
                }
            }
        }
        rule.pattern = self.pattern.rewritten(|builder, _, node| {
            (node.op == Op::Immediate && node.imm == leaf.into())
                .then(|| builder.constant(node.ty, value))
        });
        rule.tidied()
    }

    /// The rule that passes operand `kept` for operand `dropped` as well.
    pub(crate) fn tied(&self, kept: u8, dropped: u8) -> Option<Self> {
        let mut rule = self.clone();
        if self.operands[usize::from(kept)] != self.operands[usize::from(dropped)] {
            return None;
        }
        rule.sources()
            .filter(|s| **s == Source::Operand(dropped))
            .for_each(|s| *s = Source::Operand(kept));
        rule.pattern = self.pattern.rewritten(|builder, _, node| {
            (node.op == Op::Param && node.imm == dropped.into())
                .then(|| builder.node(Op::Param, node.ty, &[], kept.into()))
        });
        rule.tidied()
    }

    /// This rule's code after `first`'s, with its own leaves numbered after `first`'s. The caller
    /// supplies the pattern.
    pub(crate) fn after(&self, first: &Self) -> Self {
        let mut second = self.clone();
        for source in second.sources() {
            match source {
                Source::Operand(n) => *n += first.operands.len() as u8,
                Source::Immediate(n) => *n += first.constants.len() as u8,
                Source::Step(n) => *n += first.code.len() as u8,
                _ => {}
            }
        }
        let immediates = first.pattern.leaves(Op::Immediate).count() as u8;
        second
            .constants
            .iter_mut()
            .flat_map(|group| &mut group.leaves)
            .for_each(|n| *n += immediates);
        for node in &mut second.pattern.nodes {
            match node.op {
                Op::Param => node.imm += first.operands.len() as u64,
                Op::Immediate => node.imm += u64::from(immediates),
                _ => {}
            }
        }
        second.operands.splice(0..0, first.operands.iter().copied());
        second.constants.splice(0..0, first.constants.iter().cloned());
        second.code.splice(0..0, first.code.iter().cloned());
        second.inexact_float |= first.inexact_float;
        second.needs_alignment |= first.needs_alignment;
        second
    }
}
