//! The legaliser's shared expansions and constant sequences, as they come out for one machine.
//!
//! Each is a graph of operations that rules cover. It must compute the operation that was asked for,
//! and keep to the preconditions of those that it uses.

use crate::claim::{Claim, Store};
use crate::meaning;
use crate::terms::Term;
use ccgen_expand::{Expander, Legality};
use ccgen_ir::{Access, Op, Ty, Value};
use ccgen_model::BinaryOp;
use ccgen_tables::Machine;
use rustc_hash::FxHashMap;

/// What the legaliser is asked for.
#[derive(Clone, Copy)]
pub struct Request {
    pub op: Op,
    pub ty: Ty,
    /// The type of the first operand, or of the values compared.
    pub from: Ty,
    /// The comparison of a `Brif` or a `Select`.
    pub on: Option<Op>,
    /// The second operand, if it is known. For `Iconst` its value, and for memory the offset.
    pub constant: Option<u64>,
    pub aligned: bool,
}

/// Requests that are reported as one.
pub struct Group {
    pub name: String,
    pub requests: Vec<Request>,
    /// Whether they are only some of the constants.
    pub sampled: bool,
}

/// Edges of each width and random values.
fn constants(ty: Ty, random: usize) -> Vec<u64> {
    let mut rng = fastrand::Rng::with_seed(7);
    let powers = (0..ty.bits()).flat_map(|bit| {
        [1u64 << bit, (1 << bit) - 1, (1 << bit) + 1, (1u64 << bit).wrapping_sub(0x800)]
    });
    let scattered = (0..random)
        .map(|_| (rng.u64(..) >> rng.u32(..64)).rotate_left(rng.u32(..4) * rng.u32(..22)));
    let mut all: Vec<u64> =
        powers.chain(0..20).chain(scattered).flat_map(|k| [k, !k]).map(|k| k & ty.mask()).collect();
    all.sort_unstable();
    all.dedup();
    all
}

pub fn groups(machine: &Machine) -> Vec<Group> {
    let (mut groups, legality) = (Vec::new(), Legality::with_plan(machine, &machine.plans[0]));
    let comparisons =
        || meaning::operations().into_iter().filter(|op| matches!(op, Op::Icmp(_))).map(Some);
    for &ty in meaning::types(machine) {
        let plain = |op| Request { op, ty, from: ty, on: None, constant: None, aligned: true };
        let with = |request: Request, all: &[u64]| {
            Vec::from_iter(all.iter().map(|&k| Request { constant: Some(k), ..request }))
        };
        let mut exact: Vec<Request> =
            comparisons().map(|on| Request { on, ty: ty.narrowest(), ..plain(Op::Brif) }).collect();
        for &from in meaning::types(machine) {
            exact.extend(comparisons().map(|on| Request { on, from, ..plain(Op::Select) }));
        }
        let (mut sampled, some) = (Vec::new(), constants(ty, 20));
        let is_expanded = |op: &Op| !meaning::is_float(*op) && !matches!(op, Op::Lanes(..));
        for op in meaning::operations().into_iter().filter(is_expanded) {
            match op {
                // Translation asks for these only where a rule makes them.
                Op::Load(kind) if kind.is_reversed() && !legality.covers(op, ty) => {}
                Op::Store(kind) if kind.is_reversed() && !legality.covers(op, ty) => {}
                Op::Load(_) | Op::Store(_) if meaning::access_width(op, ty) <= Some(ty.bits()) => {
                    exact.extend([true, false].map(|aligned| Request { aligned, ..plain(op) }));
                    let offsets = constants(machine.word, 4).into_iter().step_by(7);
                    sampled.extend(offsets.map(|k| Request {
                        aligned: false,
                        constant: Some(k),
                        ..plain(op)
                    }));
                }
                Op::Icmp(_) => exact.push(Request { ty: ty.narrowest(), ..plain(op) }),
                Op::Iconst | Op::Select | Op::Retype => {}
                _ if op.is_pure() => {
                    exact.extend(
                        meaning::signatures(op, ty, machine)
                            .iter()
                            .map(|types| Request { from: types[0], ..plain(op) }),
                    );
                }
                _ => {}
            }
        }
        let counts: Vec<u64> = (0..ty.bits().into()).collect();
        for request in exact
            .clone()
            .into_iter()
            .filter(|request| request.op.is_pure() || request.op == Op::Brif)
        {
            match request.op {
                Op::Ishl | Op::Ushr | Op::Sshr | Op::Rotl | Op::Rotr => {
                    exact.extend(with(request, &counts))
                }
                Op::Select => sampled.extend(with(request, &[0, 1, 0x7ff, request.from.mask()])),
                Op::Udiv | Op::Urem | Op::Sdiv | Op::Srem => {
                    sampled.extend(with(request, &some[1..]))
                }
                op if op == Op::Brif
                    || meaning::signatures(op, request.ty, machine)
                        .iter()
                        .any(|types| types.len() == 2) =>
                {
                    sampled.extend(with(request, &some));
                }
                _ => {}
            }
        }
        exact.sort_by_key(|request| request.op.name());
        let name = |what: &str| format!("{what}.{ty:?}").to_lowercase();
        for requests in exact.chunk_by(|a, b| a.op.name() == b.op.name()) {
            groups.push(Group {
                name: name(&requests[0].op.name()),
                requests: requests.to_vec(),
                sampled: false,
            });
        }
        groups.push(Group {
            name: name("iconst"),
            requests: with(plain(Op::Iconst), &constants(ty, 500)),
            sampled: true,
        });
        groups.push(Group {
            name: format!("operations on {ty:?} with a constant operand"),
            requests: sampled,
            sampled: true,
        });
    }
    groups
}

/// The claim for a request, unless it is left as it is, for a rule or a helper.
pub fn claim<'m>(machine: &Machine, legality: &Legality, request: Request) -> Option<Claim<'m>> {
    let Request { op, ty, from, on, constant, aligned } = request;
    let mut expander = Expander::new(legality, 64);
    let x = expander.opaque(if op.address_operand().is_some() { machine.word } else { from });
    let y = match constant.filter(|_| op.address_operand().is_none()) {
        Some(k) => expander.constant(from, k),
        None => expander.opaque(from),
    };
    let [yes, no] = [ty; 2].map(|ty| expander.opaque(ty));
    let (access, offset) = (Access { aligned, ..Access::default() }, constant.unwrap_or(0));
    let arity = meaning::signatures(op, ty, machine).first().map_or(0, Vec::len);
    let result = match (op, on) {
        (Op::Iconst, _) => expander.register(y),
        (Op::Brif, Some(on)) => expander.condition(on, x, y),
        (Op::Select, Some(on)) => expander.select(on, x, y, yes, no),
        (Op::Load(kind), _) => expander.load(kind, ty, x, offset, access),
        (Op::Store(kind), _) => {
            expander.store(kind, y, x, offset, access);
            y
        }
        _ => expander.operation(op, ty, &[x, y][..arity]),
    };
    let made = expander.graph[result];
    let is_operand = |(made, asked): (Value, Value)| {
        made == asked
            || expander.graph[made].op == Op::Iconst
                && expander.graph[made] == expander.graph[asked]
    };
    let is_as_asked = op.is_pure()
        && on.is_none()
        && (made.op, made.ty) == (op, ty)
        && made.operands().zip([x, y]).all(is_operand)
        && (op != Op::Iconst || result == y);
    if expander.take_failure().is_some() || is_as_asked {
        return None;
    }

    let mut reading = Reading {
        machine,
        expander: &expander,
        claim: Claim::default(),
        values: FxHashMap::default(),
        stores: Vec::new(),
    };
    let [x, y, yes, no] = [(x, "x"), (y, "y"), (yes, "then"), (no, "else")]
        .map(|(leaf, name)| reading.leaf(leaf, name));
    let (expected, stores) = reading.meant(request, &[x, y][..arity.clamp(1, 2)], [y, yes, no]);
    for &effect in &expander.effects {
        reading.term(effect);
    }
    let actual = reading.term(result);
    let mut claim = reading.claim;
    if let Some(expected) = expected {
        claim.expect("the result", expected, actual);
    }
    claim.expect_stores(stores.as_slice(), &reading.stores, machine.isa.big_endian);
    Some(claim)
}

/// Turns an expander's graph into terms.
struct Reading<'a, 'm> {
    machine: &'a Machine,
    expander: &'a Expander<'a>,
    claim: Claim<'m>,
    values: FxHashMap<Value, Term>,
    stores: Vec<Store>,
}

impl Reading<'_, '_> {
    fn leaf(&mut self, value: Value, name: &str) -> Term {
        let term = match self.expander.graph[value].op {
            Op::Param => self.claim.terms.variable(self.expander.graph[value].ty.bits()),
            _ => self.term(value),
        };
        self.claim.inputs.push((name.to_owned(), term));
        self.values.insert(value, term);
        term
    }

    /// The result and the store that a request asks for. Its precondition is assumed.
    fn meant(
        &mut self,
        request: Request,
        operands: &[Term],
        [y, yes, no]: [Term; 3],
    ) -> (Option<Term>, Option<Store>) {
        let (Request { op, ty, on, .. }, machine, x) = (request, self.machine, operands[0]);
        let terms = &mut self.claim.terms;
        if let Some(width) = meaning::access_width(op, ty) {
            let address = terms.with(BinaryOp::Add, x, request.constant.unwrap_or(0).into());
            if request.aligned {
                let rest = terms.with(BinaryOp::And, address, (width / 8 - 1).into());
                self.claim.assumptions.push(terms.with(BinaryOp::Eq, rest, 0));
            }
            return self.access(
                op,
                ty,
                width,
                &if meaning::is_effect(op) { vec![y, address] } else { vec![address] },
            );
        }
        self.claim.assumptions.push(meaning::precondition(terms, op, operands, machine));
        let holds =
            on.and_then(|on| meaning::value(terms, on, machine.word.narrowest(), &[x, y], machine));
        let result = match (op, holds) {
            (Op::Iconst, _) => Some(y),
            (Op::Select, Some(holds)) => meaning::value(terms, op, ty, &[holds, yes, no], machine),
            (_, Some(holds)) => Some(holds),
            _ => meaning::value(terms, op, ty, operands, machine),
        };
        (result, None)
    }

    /// Memory is read by bytes, as an expansion may use other sizes than were asked for.
    fn access(
        &mut self,
        op: Op,
        ty: Ty,
        width: u8,
        operands: &[Term],
    ) -> (Option<Term>, Option<Store>) {
        let old = (!meaning::is_effect(op)).then(|| {
            let mut bytes: Vec<Term> = (0..width / 8)
                .map(|offset| {
                    let address = self.claim.terms.with(BinaryOp::Add, operands[0], offset.into());
                    self.claim.byte_after(&self.stores, address, self.machine.isa.big_endian)
                })
                .collect();
            if !self.machine.isa.big_endian {
                bytes.reverse();
            }
            self.claim.terms.join(&bytes)
        });
        meaning::access(&mut self.claim.terms, op, ty, operands, old)
    }

    fn term(&mut self, value: Value) -> Term {
        if let Some(&known) = self.values.get(&value) {
            return known;
        }
        let node = self.expander.definition(value);
        let operands: Vec<Term> = node.operands().map(|operand| self.term(operand)).collect();
        let result = match meaning::access_width(node.op, node.ty) {
            _ if node.op == Op::Iconst => {
                Some(self.claim.terms.constant(node.imm.into(), node.ty.bits()))
            }
            Some(width) => {
                let (result, store) = self.access(node.op, node.ty, width, &operands);
                self.stores.extend(store);
                result
            }
            None => {
                let allowed =
                    meaning::precondition(&mut self.claim.terms, node.op, &operands, self.machine);
                self.claim.expect_truth(
                    "whether an operation's operands are in its range",
                    true,
                    allowed,
                );
                meaning::value(&mut self.claim.terms, node.op, node.ty, &operands, self.machine)
            }
        };
        let term = result.unwrap_or_else(|| self.claim.terms.variable(node.ty.bits()));
        self.values.insert(value, term);
        term
    }
}
