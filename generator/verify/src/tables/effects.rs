//! What some code does to a machine whose state is unknown, and the goal that two do the same.

use super::word::{INDEX, register};
use crate::claim::{Access, Claim, Store};
use crate::prove;
use crate::terms::{Term, Terms};
use ccgen_model::{BinaryOp, Expr, FileId, Isa, UnaryOp};

/// A write of a register's bits from `low` upwards, which happens if `guard` holds.
#[derive(Clone, Copy)]
pub struct Write {
    pub guard: Term,
    pub file: FileId,
    pub index: Term,
    pub low: u8,
    pub value: Term,
}

/// Of two that write one place, the later wins.
#[derive(Clone, Default)]
pub struct Effects {
    pub writes: Vec<Write>,
    pub stores: Vec<Store>,
    /// The guard and the destination of each jump.
    pub jumps: Vec<(Term, Term)>,
    /// The guard of each exception.
    pub raises: Vec<Term>,
}

impl Effects {
    /// A register's value afterwards, given the one before.
    pub fn after(&self, terms: &mut Terms, file: FileId, index: Term, before: Term) -> Term {
        self.writes.iter().filter(|write| write.file == file).fold(before, |old, write| {
            let new = terms.overwritten(old, write.low, write.value);
            let (new, same) =
                (terms.select(write.guard, new, old), terms.equal(write.index, index));
            terms.select(same, new, old)
        })
    }

    pub fn jumps(&self, terms: &mut Terms) -> Term {
        terms.any(self.jumps.iter().map(|jump| jump.0))
    }

    pub fn raises(&self, terms: &mut Terms) -> Term {
        terms.any(self.raises.iter().copied())
    }

    /// Adds others, which happen only if a condition holds.
    pub fn append(&mut self, terms: &mut Terms, other: &Self, condition: Term) {
        let mut both = |guard| terms.and(condition, guard);
        self.writes.extend(other.writes.iter().map(|&it| Write { guard: both(it.guard), ..it }));
        self.stores.extend(other.stores.iter().map(|&it| Store { guard: both(it.guard), ..it }));
        self.jumps.extend(other.jumps.iter().map(|&(guard, target)| (both(guard), target)));
        self.raises.extend(other.raises.iter().map(|&guard| both(guard)));
    }

    /// The reads of memory, each with the condition under which an effect depends on it.
    pub fn loads(&self, terms: &mut Terms) -> Vec<Store> {
        let writes = self.writes.iter().map(|it| (it.guard, it.value));
        let stores = self.stores.iter();
        let stores =
            stores.flat_map(|it| [it.access.address, it.access.value].map(|v| (it.guard, v)));
        let always = terms.truth(true);
        let mut roots = Vec::from_iter(writes.chain(stores).chain(self.jumps.iter().copied()));
        let guards = Vec::from_iter(roots.iter().map(|root| root.0).chain(self.raises.clone()));
        let mut pending = Vec::from_iter(guards.into_iter().map(|guard| (always, guard)));
        let loads = terms.graph.dependents(|leaf| matches!(leaf, Expr::Memory(_)));
        // A test of memory within another test is made only if that one holds.
        while let Some((condition, guard)) = pending.pop() {
            match terms.graph[guard].expr {
                Expr::Binary(BinaryOp::And, a, b) if loads[a.index()] != loads[b.index()] => {
                    let (outer, inner) = if loads[a.index()] { (b, a) } else { (a, b) };
                    pending.push((terms.and(condition, outer), inner));
                }
                Expr::Unary(UnaryOp::Not, inner) => pending.push((condition, inner)),
                _ => roots.push((condition, guard)),
            }
        }
        let observed = prove::observed(terms, &roots);
        let load = |(value, guard): (Term, Term)| match terms.graph[value].expr {
            Expr::Memory(address) => Some(Store { guard, access: Access { address, value } }),
            _ => None,
        };
        observed.into_iter().filter_map(load).collect()
    }
}

/// Adds the goals that, where a condition holds, two sets of effects leave the machine the same, but
/// for the `ignored` files, and read the same memory.
pub fn expect_same(
    claim: &mut Claim,
    isa: &Isa,
    condition: Term,
    [expected, actual]: [&Effects; 2],
    ignored: &[FileId],
) {
    let mut files = Vec::from_iter(expected.writes.iter().chain(&actual.writes).map(|it| it.file));
    files.sort_unstable();
    files.dedup();
    for file in files.into_iter().filter(|file| !ignored.contains(file)) {
        let index = claim.input(format!("the index in {}", isa[file].name), INDEX);
        let before = register(&mut claim.terms, isa, file, index);
        let [a, b] = [expected, actual].map(|it| it.after(&mut claim.terms, file, index, before));
        claim.expect_if(condition, "the register at that index", a, b);
    }
    let [a, b] = [expected, actual].map(|it| it.raises(&mut claim.terms));
    claim.expect_if(condition, "whether it raises an exception", a, b);
    let [a, b] = [expected, actual].map(|it| it.jumps(&mut claim.terms));
    claim.expect_if(condition, "whether it jumps", a, b);
    let [a, b] = [expected, actual].map(|effects| {
        let nowhere = claim.terms.constant(0, isa.address_width);
        effects
            .jumps
            .iter()
            .fold(nowhere, |to, &(guard, target)| claim.terms.select(guard, target, to))
    });
    claim.expect_if(condition, "where it jumps", a, b);

    let loads = [expected, actual].map(|it| it.loads(&mut claim.terms));
    let accesses = expected.stores.iter().chain(&actual.stores).chain(loads.iter().flatten());
    let Some(first) = accesses.map(|it| it.access.address).next() else { return };
    // Measured from an access, the byte is often within one, and the base cancels out.
    let offset = claim.input("the offset", isa.address_width);
    let byte = claim.terms.binary(BinaryOp::Add, first, offset);
    let before = Access { address: byte, value: claim.terms.make(Expr::Memory(byte), 8) };
    let [a, b] =
        [expected, actual].map(|it| before.after(&mut claim.terms, &it.stores, isa.big_endian));
    claim.expect_if(condition, "the byte at that offset from the first access", a, b);
    for (what, lists) in [
        ("whether it reads that byte", [&loads[0], &loads[1]]),
        ("whether it writes that byte", [&expected.stores, &actual.stores]),
    ] {
        let [a, b] = lists.map(|list| {
            let terms = &mut claim.terms;
            let hits = Vec::from_iter(list.iter().map(|&Store { guard, access }| {
                let bytes = terms.width(access.value) / 8;
                let within = before.lies_within(terms, access.address, bytes);
                terms.and(guard, within)
            }));
            terms.any(hits)
        });
        claim.expect_if(condition, what, a, b);
    }
}
