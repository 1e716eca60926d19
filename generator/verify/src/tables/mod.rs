//! The tables that the passes after selection go by, each entry against the behaviours.
//!
//! An entry speaks of every word of an instruction, so fields are unknowns here, and registers and
//! memory are functions of an index or an address.

mod chains;
mod compounds;
mod effects;
mod flag_setters;
mod frames;
mod peepholes;
mod pipeline;
mod use_defs;
mod word;

use crate::claim::Claim;
use crate::prove::{self, Solver};
use crate::{Error, Finding, Kind, Verdict};
use ccgen_model::{BinaryOp, Expr, FileId, InstructionId, Isa, UnaryOp};
use ccgen_tables::{
    ChainLink, Encoding, FlagSetter, Fusion, Guard, Machine, RegisterList, Template, UseDef, Wait,
};

/// One thing that the tables say.
#[derive(Clone, Copy)]
pub enum Entry<'m> {
    UseDef(InstructionId, &'m UseDef),
    Predicated(InstructionId, &'m Guard),
    Wait(&'m Wait),
    Encoding(&'m Encoding),
    Fusion(&'m Fusion),
    FlagSetter(FlagSetter),
    Link(&'m ChainLink),
    Template(&'m Template),
    Push(&'m RegisterList),
    Pop(&'m RegisterList),
    Return(&'m RegisterList),
    Compound(InstructionId, &'m ccgen_tables::Variant),
}

pub fn entries(machine: &Machine) -> Vec<Entry<'_>> {
    let use_defs =
        || machine.use_defs.iter().enumerate().map(|(n, it)| (InstructionId::new(n), it));
    let mut all = Vec::from_iter(use_defs().map(|(id, it)| Entry::UseDef(id, it)));
    let guarded = use_defs().filter_map(|(id, it)| Some((id, it.guard?.index())));
    all.extend(
        guarded.map(|(id, guard)| Entry::Predicated(id, &machine.predication.guards[guard])),
    );
    all.extend(machine.wait.iter().map(Entry::Wait));
    all.extend(machine.peepholes.encodings.iter().map(Entry::Encoding));
    all.extend(machine.peepholes.fusions.iter().map(Entry::Fusion));
    all.extend(machine.peepholes.flag_setters.iter().copied().map(Entry::FlagSetter));
    all.extend(machine.chains.links.iter().map(Entry::Link));
    all.extend(
        machine.frame.templates.iter().chain(&machine.frame.stack_templates).map(Entry::Template),
    );
    all.extend(machine.frame.pushes.iter().chain(&machine.frame.single_pushes).map(Entry::Push));
    all.extend(machine.frame.pops.iter().chain(&machine.frame.single_pops).map(Entry::Pop));
    all.extend(machine.frame.returns.iter().map(Entry::Return));
    for id in use_defs().map(|it| it.0) {
        all.extend(machine.variants(id).into_iter().flatten().map(|it| Entry::Compound(id, it)));
    }
    all
}

pub fn check(machine: &Machine, entry: Entry, solver: &Solver) -> Result<Finding, Error> {
    let named = |id: InstructionId| &machine.isa[id].name;
    let text = |id: ccgen_tables::MeaningId| &machine.peepholes.meanings[id.index()].text;
    let (kind, name, claim) = match entry {
        Entry::UseDef(id, it) => (
            Kind::UseDef,
            format!("uses and definitions of {}", named(id)),
            use_defs::claim(machine, id, it),
        ),
        Entry::Predicated(id, guard) => {
            let mut verdict = Verdict::Proved;
            for claim in pipeline::predicated(machine, id, guard) {
                verdict = verdict.and(decide(claim, &machine.isa, solver)?);
            }
            return Ok(Finding::new(
                Kind::Peephole,
                format!("predicates of {}", named(id)),
                verdict,
            ));
        }
        Entry::Wait(it) => (
            Kind::Template,
            format!("wait by {}", named(it.instruction)),
            pipeline::wait(machine, it),
        ),
        Entry::Encoding(it) => {
            let name = format!("{} as `{}`", named(it.instruction), text(it.effects.meaning));
            (Kind::Peephole, name, peepholes::encoding(machine, it))
        }
        Entry::Fusion(it) => {
            let [first, second, fused] = [it.first, it.second, it.fused].map(text);
            let name = format!("`{first}` and `{second}` fused as `{fused}`");
            (Kind::Peephole, name, peepholes::fusion(machine, it))
        }
        Entry::FlagSetter(it) => {
            let [both, result, flags] =
                [it.both, it.result, it.flags].map(|id| &machine.forms[id.index()].name);
            (
                Kind::Peephole,
                format!("{both} for {result} and {flags}"),
                flag_setters::claim(machine, it),
            )
        }
        Entry::Link(it) => {
            let (form, place) = (
                &machine.forms[it.form.index()].name,
                if it.continues { "later" } else { "first" },
            );
            (
                Kind::Peephole,
                format!("{form} as a {place} link of a carry chain"),
                chains::claim(machine, it),
            )
        }
        Entry::Template(it) => {
            let forms = crate::sequence::names(machine, &it.code);
            let name = format!("{:?} of {:?} by {forms}", it.job, it.ty);
            (Kind::Template, name, frames::template(machine, it))
        }
        Entry::Compound(id, variant) => {
            let parts =
                Vec::from_iter(variant.parts.iter().map(|it| named(it.instruction).as_str()));
            let name = format!("{} as {}", named(id), parts.join(", "));
            (Kind::Template, name, compounds::claim(machine, id, variant))
        }
        Entry::Push(it) | Entry::Pop(it) | Entry::Return(it) => {
            let registers = it.registers.iter().map(|&it| machine.isa.register_name(it));
            let name =
                format!("{} of {}", named(it.instruction), Vec::from_iter(registers).join(" "));
            (Kind::Template, name, frames::list(machine, it, entry))
        }
    };
    Ok(Finding::new(kind, name, decide(claim, &machine.isa, solver)?))
}

fn decide(mut claim: Claim, isa: &Isa, solver: &Solver) -> Result<Verdict, Error> {
    claim.settle();
    use_disequalities(&mut claim);
    if !claim.terms.overflowed() && claim.tables.is_empty() {
        prove::discharge(&mut claim, solver)?;
    }
    name_the_state(&mut claim, isa);
    prove::prove(claim, solver)
}

/// Where two indices are assumed to differ, settles each test of whether they are equal. A read of the
/// one then no longer depends on a write of the other, which spares the solver most of a fusion.
fn use_disequalities(claim: &mut Claim) {
    let mut pending = std::mem::take(&mut claim.assumptions);
    while let Some(assumption) = pending.pop() {
        let terms = &mut claim.terms;
        match terms.graph[assumption].expr {
            Expr::Binary(BinaryOp::And, a, b) => pending.extend([a, b]),
            Expr::Unary(UnaryOp::Not, equal)
                if let Expr::Binary(BinaryOp::Eq, a, b) = terms.graph[equal].expr =>
            {
                // The assumption is kept in other words, as the test itself is about to be replaced.
                let (zero, bits) =
                    (terms.constant(0, terms.width(a)), terms.binary(BinaryOp::Xor, a, b));
                claim.assumptions.push(terms.binary(BinaryOp::ULt, zero, bits));
                let never = terms.truth(false);
                claim.define(equal, never);
            }
            _ => claim.assumptions.push(assumption),
        }
    }
    claim.settle();
}

/// Makes each read of the machine's state a variable, which is equal to an earlier read's where both
/// read the same place.
fn name_the_state(claim: &mut Claim, isa: &Isa) {
    let goals = claim.goals.iter().flat_map(|goal| [goal.expected, goal.actual]);
    let mut registers: Vec<(FileId, _, _)> = Vec::new();
    for term in claim.terms.graph.reachable(goals.chain(claim.assumptions.iter().copied())) {
        let node = claim.terms.graph[term];
        let value = match node.expr {
            Expr::Pc => claim.input("pc", node.width),
            Expr::Memory(address) => claim.read(&[], address, node.width, isa.big_endian),
            Expr::Register(file, index) => {
                let mut value = claim.terms.variable(node.width);
                for &(_, other, earlier) in registers.iter().filter(|it| it.0 == file) {
                    let same = claim.terms.equal(index, other);
                    value = claim.terms.select(same, earlier, value);
                }
                registers.push((file, index, value));
                claim.inputs.push((format!("a register of {}", isa[file].name), value));
                value
            }
            _ => continue,
        };
        claim.define(term, value);
    }
}
