//! The unknown program that a rule is run on: a tree of nodes, which grows as patterns look at it.

use super::paths::Path;
use super::{Step, Stop, Value, require};
use crate::claim::{Access, Claim, Store};
use crate::isle::{Entry, RuleFiles, Variant};
use crate::lanes::Lanes;
use crate::meaning;
use crate::terms::Term;
use crate::wide::{parts_of, width_of};
use ccgen_ir::{Lane, LaneOp, Op, Ty};
use ccgen_model::BinaryOp;
use ccgen_tables::BankId;
use cranelift_isle::sema::Pattern;
use std::ops::{Index, IndexMut};

#[derive(Clone, Copy, PartialEq)]
pub struct NodeId(usize);

/// The node that is being lowered.
pub const ROOT: NodeId = NodeId(0);

pub struct Node {
    pub ty: Ty,
    pub value: Term,
    /// Whether the rule also asks for it in a register, or may do so under another name. The back
    /// end may then decline to take it apart.
    pub in_register: bool,
    /// Whether a counterexample lists it already.
    pub named: bool,
    is_comparison: bool,
    bank: Option<Term>,
    /// Without one, no pattern has looked at it, and it may be anything.
    definition: Option<Definition>,
}

struct Definition {
    /// A place in [`RuleFiles::operations`].
    operation: usize,
    constant: Term,
    operands: Vec<NodeId>,
}

/// What a pattern means, or what code does, beside giving a result.
#[derive(Default)]
pub struct Accesses {
    pub loads: Vec<Access>,
    pub stores: Vec<Store>,
}

pub struct Program<'f, 'm> {
    files: &'f RuleFiles<'m>,
    pub entry: Entry,
    nodes: Vec<Node>,
    pub accesses: Accesses,
    pub has_floats: bool,
    inexact_floats: Option<Term>,
}

impl Index<NodeId> for Program<'_, '_> {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

impl IndexMut<NodeId> for Program<'_, '_> {
    fn index_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id.0]
    }
}

impl<'f, 'm> Program<'f, 'm> {
    pub fn new(files: &'f RuleFiles<'m>, entry: Entry) -> Self {
        let accesses = Accesses::default();
        Self { files, entry, nodes: Vec::new(), accesses, has_floats: false, inexact_floats: None }
    }

    /// Adds a node of which only the type is known. The first is the [`ROOT`].
    pub fn add(&mut self, claim: &mut Claim, ty: Ty, is_comparison: bool) -> NodeId {
        let variable = claim.terms.variable(if is_comparison { 1 } else { width_of(ty) });
        self.nodes.push(Node {
            ty,
            value: claim.terms.resize(variable, width_of(ty), false),
            in_register: false,
            named: false,
            is_comparison,
            bank: None,
            definition: None,
        });
        NodeId(self.nodes.len() - 1)
    }

    pub fn operation(&self, node: NodeId) -> Option<Op> {
        self[node].definition.as_ref().map(|it| self.files.operations[it.operation].0)
    }

    /// What the rule is for: the root's operation, and its type or that of the values compared.
    pub fn root_operation(&self) -> Option<(Op, Ty)> {
        let (op, root) = (self.operation(ROOT), &self[ROOT]);
        let first = root.definition.as_ref().and_then(|it| it.operands.first());
        let compared = first.filter(|_| op.is_some_and(Op::is_comparison));
        let ty = compared.map_or(root.ty, |&node| self[node].ty);
        if self.entry == Entry::Branch { Some((Op::Brif, ty)) } else { op.map(|op| (op, ty)) }
    }

    /// Whether the user has asked for results that depart from IEEE 754.
    pub fn inexact_floats(&mut self, claim: &mut Claim) -> Term {
        *self.inexact_floats.get_or_insert_with(|| claim.input("inexact floats", 1))
    }

    /// Whether a value is kept in a bank.
    pub fn is_in_bank(&mut self, claim: &mut Claim, node: NodeId, bank: BankId) -> Term {
        let banks = self.files.machine.banks.len() as u128;
        let own = *self[node].bank.get_or_insert_with(|| {
            let any = claim.terms.variable(8);
            claim.terms.with(BinaryOp::URem, any, banks)
        });
        claim.terms.with(BinaryOp::Eq, own, bank.index() as u128)
    }

    /// What the extractor `node` gives, once the node is defined.
    pub(super) fn parts(&self, node: NodeId) -> Option<Vec<Value>> {
        fn value(Variant(term, fields): &Variant) -> Value {
            Value::Variant(*term, fields.iter().map(value).collect())
        }
        let Definition { operation, constant, operands } = self[node].definition.as_ref()?;
        let op = value(&self.files.operations[*operation].1);
        let operands = (0..3).map(|n| operands.get(n).map_or(Value::Absent, |&it| Value::Node(it)));
        let head = [op, Value::Type(self[node].ty), Value::Bits(*constant)];
        Some(head.into_iter().chain(operands).collect())
    }

    /// Whether selection ever shows a rule this operation at this node.
    fn can_be(&self, node: NodeId, op: Op) -> bool {
        let in_its_place = match node {
            ROOT => meaning::is_effect(op) == (self.entry == Entry::Effect),
            _ => op.is_pure() || matches!(op, Op::Load(_)),
        };
        in_its_place && (op.is_comparison() || !self[node].is_comparison)
    }

    /// Makes a node one of the operations that a pattern allows, on new unknown operands.
    pub(super) fn define(
        &mut self,
        claim: &mut Claim,
        path: &mut Path,
        node: NodeId,
        pattern: Option<&Pattern>,
    ) -> Step<()> {
        if self[node].definition.is_some() {
            return Ok(());
        }
        let (machine, Node { ty, value, .. }) = (self.files.machine, &self[node]);
        let (ty, value) = (*ty, *value);
        let allowed = |variant: &Variant| pattern.is_none_or(|pattern| allows(pattern, variant));
        if self.files.meaningless.iter().any(|&term| allowed(&Variant(term, Vec::new()))) {
            return Err(Stop::Unsupported("it matches an operation whose meaning is not known"));
        }
        let mut options = Vec::new();
        for (operation, (op, spelling)) in self.files.operations.iter().enumerate() {
            if allowed(spelling) && self.can_be(node, *op) {
                let signatures = meaning::signatures(*op, ty, machine);
                options.extend(signatures.into_iter().map(|types| (operation, *op, types)));
            }
        }
        let (operation, op, types) = path.choose(&options)?;
        let operands = types.iter().enumerate();
        let operands: Vec<NodeId> =
            operands.map(|(n, &ty)| self.add(claim, ty, op == Op::Select && n == 0)).collect();
        let values: Vec<Term> = operands.iter().map(|&operand| self[operand].value).collect();
        self.has_floats |= meaning::is_float(op);
        claim.assumptions.push(meaning::precondition(&mut claim.terms, op, &values, machine));
        let meant = match (op, meaning::access_width(op, ty)) {
            (Op::Lanes(op, lane), _) => on_lanes(claim, (op, lane), ty, &types, &values),
            _ if ty.is_vector() => self.vector_access(claim, ty, &values),
            (_, Some(width)) => Vec::from_iter(self.access(claim, op, ty, width, values)?),
            _ => Vec::from_iter(meaning::value(&mut claim.terms, op, ty, &values, machine)),
        };
        for (n, meant) in meant.into_iter().enumerate() {
            let part = claim.part(value, n);
            claim.equate(part, meant);
        }
        let constant = if op == Op::Iconst {
            claim.inputs.push(("constant".to_owned(), value));
            claim.terms.resize(value, 64, false)
        } else {
            claim.terms.variable(64)
        };
        self[node].definition = Some(Definition { operation, constant, operands });
        Ok(())
    }

    /// Notes a load or a store of a whole vector register, and gives the parts of a load's result.
    fn vector_access(&mut self, claim: &mut Claim, ty: Ty, operands: &[Term]) -> Vec<Term> {
        let machine = self.files.machine;
        let address =
            claim.terms.resize(operands[operands.len() - 1], machine.isa.address_width, false);
        let alignment = machine.vectors.map_or(1, |unit| unit.alignment);
        let rest = claim.terms.with(BinaryOp::And, address, (alignment - 1).into());
        claim.assumptions.push(claim.terms.with(BinaryOp::Eq, rest, 0));
        if let [stored, _] = *operands {
            self.accesses.stores.extend(claim.stores(ty, address, stored));
            return Vec::new();
        }
        let loaded = claim.load(ty, address, machine.isa.big_endian);
        let parts = claim.accesses(ty, address, loaded);
        self.accesses.loads.extend(&parts);
        parts.iter().map(|part| part.value).collect()
    }

    /// Notes what an operation on memory reads and writes, and gives its result.
    fn access(
        &mut self,
        claim: &mut Claim,
        op: Op,
        ty: Ty,
        width: u8,
        mut operands: Vec<Term>,
    ) -> Step<Option<Term>> {
        require(width <= ty.bits())?;
        let (isa, place) = (&self.files.machine.isa, usize::from(meaning::is_effect(op)));
        let address = claim.terms.resize(operands[place], isa.address_width, false);
        operands[place] = address;
        let old =
            (!meaning::is_effect(op)).then(|| claim.read(&[], address, width, isa.big_endian));
        self.accesses.loads.extend(old.map(|value| Access { address, value }));
        let (result, store) = meaning::access(&mut claim.terms, op, ty, &operands, old);
        self.accesses.stores.extend(store);
        Ok(result)
    }
}

/// The parts of the result of an operation on lanes. Its precondition joins the assumptions.
fn on_lanes(
    claim: &mut Claim,
    (op, lane): (LaneOp, Lane),
    ty: Ty,
    types: &[Ty],
    operands: &[Term],
) -> Vec<Term> {
    let width = width_of(ty.max(types[0]));
    let parts = (0..parts_of(ty)).filter_map(|n| {
        let part = |(&ty, &operand): (&Ty, &Term)| {
            if ty.is_vector() { claim.part(operand, n) } else { operand }
        };
        let operands = Vec::from_iter(types.iter().zip(operands).map(part));
        let mut lanes = Lanes { terms: &mut claim.terms, op, lane, operands: &operands, width };
        claim.assumptions.push(lanes.precondition());
        lanes.value().map(|value| claim.terms.resize(value, width_of(ty), false))
    });
    parts.collect()
}

/// Whether a pattern might match a variant.
fn allows(pattern: &Pattern, variant: &Variant) -> bool {
    match pattern {
        Pattern::BindPattern(_, _, inner) => allows(inner, variant),
        Pattern::And(_, all) => all.iter().all(|inner| allows(inner, variant)),
        Pattern::Term(_, term, fields) => {
            *term == variant.0 && fields.iter().zip(&variant.1).all(|(a, b)| allows(a, b))
        }
        _ => true,
    }
}
