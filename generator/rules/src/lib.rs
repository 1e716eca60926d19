//! Derives instruction selection rules from the behaviour of instructions.
//!
//! [`derive`] knows no instruction by name or encoding. It splits each behaviour into forms, reads
//! rules off those that are trees of IR operations, composes flag writers with flag readers, and
//! searches for what is still missing, and for operations on lanes. Every rule is proved against the behaviour before it is kept.

mod abi;
mod forms;
mod lanes;
mod pairs;
mod pattern;
mod patterns;
mod prove;
mod rank;
mod report;
mod rule;
mod search;
mod tables;
mod unused;

pub use pattern::Pattern;
pub use rank::Rank;
pub use report::{Gap, Report};
pub use rule::{Constants, Operand, Rule};
pub use tables::ImmediateTypes;

use abi::Calling;
use ccgen_model::Isa;
use ccgen_tables::{Machine, Pairing, Source};
use forms::{Split, Wanted};
use tables::Tables;

/// All that a back end needs for one machine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Derived {
    /// The machine's tables.
    pub machine: Machine,
    /// Its selection rules, grouped by operation.
    pub rules: Vec<Rule>,
    /// The ISLE types of its immediates.
    pub types: ImmediateTypes,
    /// The names and types that it has.
    pub dialect: Dialect,
    /// What the architect may want to know.
    pub report: Report,
}

/// A vocabulary in which rule files are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// Constructors read like the assembly, and each kind of immediate has a type.
    Current,
    /// Constructors list their fields' values, and every immediate is a `u64`.
    Format1,
}

/// Derives a back end, or says what the description lacks for one.
pub fn derive(isa: &Isa, dialect: Dialect) -> Result<Derived, Vec<Gap>> {
    let mut derived = match pairs::pair(isa)? {
        Some((paired, pairing)) => derive_paired(&paired, pairing, dialect)?,
        None => derive_from(isa, &forms::split(isa, None), Wanted::ALL, dialect)?,
    };
    add_code_relocations(&mut derived.machine);
    Ok(derived)
}

/// Where code is addressed in words, the address of a function is built by the same instructions as any
/// other, but with relocations that scale it. This adds those.
fn add_code_relocations(machine: &mut Machine) {
    let sources = machine.glue.address.iter().flat_map(|step| &step.inputs);
    let fixups =
        sources.filter_map(|it| if let Source::Part(fixup) = it { Some(*fixup) } else { None });
    let fixups = Vec::from_iter(fixups.flat_map(|it| machine.described_fixups(it)));
    machine.isa.add_shifted_relocations(fixups);
    if let Some(pairing) = &mut machine.pairing {
        pairing.description.relocations.clone_from(&machine.isa.relocations);
    }
}

/// The back end of an 8-bit machine, from its description with pairs and compounds.
fn derive_paired(paired: &Isa, pairing: Pairing, dialect: Dialect) -> Result<Derived, Vec<Gap>> {
    // An instruction on bytes gives no rules of its own. It is only ever a part of a compound.
    let mut splits = forms::split(paired, None);
    for split in splits.iter_mut().filter(|it| paired[it.instruction].names_file(pairing.bytes)) {
        split.cases.clear();
    }
    let mut derived = derive_from(paired, &splits, Wanted::ALL, dialect)?;
    let Derived { machine, report, .. } = &mut derived;
    for (id, reason) in &mut report.unused {
        if paired[*id].names_file(pairing.bytes) && !paired[*id].traits.assembly_only {
            *reason = pairs::UNPAIRED.into();
        }
    }
    // The other phases align the stack to a word at least, but pairs are accessed a byte at a time.
    let described = paired.abi.as_ref().and_then(|abi| abi.stack_alignment);
    machine.convention.stack_alignment = described.unwrap_or(machine.convention.stack_alignment);
    machine.pairing = Some(pairing);
    pairs::share_fixups(machine);
    Ok(derived)
}

fn derive_from(
    isa: &Isa,
    splits: &[Split],
    wanted: Wanted,
    dialect: Dialect,
) -> Result<Derived, Vec<Gap>> {
    let forms = forms::specialise(isa, splits, wanted)?;
    let Calling { convention, control, pushes, mut warnings } = abi::settle_convention(&forms)?;
    let forms = forms.under(&convention);

    let matched = patterns::match_forms(&forms);
    let searched = search::search_missing(&forms, &matched.rules);
    let found =
        Vec::from_iter(matched.rules.into_iter().chain(searched).chain(lanes::match_lanes(&forms)));
    let candidates = found.iter().filter(|rule| !rule.searched).flat_map(unused::general_forms);
    let candidates = candidates.chain(matched.flag_writers).collect();

    let (mut copies, mut nop) = (abi::find_copies(&forms, &found), abi::find_nop(isa, splits));
    // A rule file of format 1 may name the forms that its release chose.
    if dialect == Dialect::Current {
        (copies, nop) = (abi::usual_copies(&forms, &found, copies), abi::usual_nop(isa, nop));
    }
    if let Some(gap) = abi::stranded_doubles(&forms, &found, &copies) {
        return without(isa, splits, Wanted { doubles: false, ..wanted }, dialect, gap);
    }
    if let Some(bank) = abi::stranded_bank(&forms, &copies) {
        let gap = abi::cannot_copy(&forms, bank);
        let holds_only_floats = bank.index() > forms.datapath.address_bank.index();
        return if holds_only_floats {
            let message =
                "the float registers cannot be used, so floats are computed in software".into();
            without(
                isa,
                splits,
                Wanted { floats: false, ..wanted },
                dialect,
                Gap { message, ..gap },
            )
        } else {
            Err(gap.into())
        };
    }
    let vectors = match lanes::vector_unit(&forms, &found, &copies, &convention) {
        Ok(vectors) => vectors,
        Err(gap) => return without(isa, splits, Wanted { vectors: false, ..wanted }, dialect, gap),
    };
    let singles = Vec::from_iter(found.iter().filter(|rule| rule.code.len() == 1).cloned());
    let rules = rank::rank(&forms, found, dialect);
    let addresses = abi::find_addresses(&forms, &control, &rules, &singles);
    let unaddressable = addresses.gap();
    let idle = [abi::find_trap(isa, splits), nop];
    let glue = tables::glue::write(&forms, copies, &control, &addresses, idle);
    let stack = abi::stack_rules(&forms, convention.stack_pointer);
    let Tables { mut machine, rules, types, mut used } =
        tables::tabulate(&forms, addresses.isa, convention, glue, rules, stack, dialect);
    machine.vectors = vectors;
    used.extend(pushes.pushes.iter().chain(&pushes.pops).map(|it| it.instruction));
    (machine.frame.single_pushes, machine.frame.single_pops) = (pushes.pushes, pushes.pops);

    let gaps = Vec::from_iter(uncovered(&machine).chain(unaddressable));
    warnings.extend(addresses.warning);
    let report = Report {
        warnings,
        convention: abi::describe_convention(&forms, &machine.convention),
        inferred_abi: isa.abi.is_none(),
        unused: unused::unused(&forms, splits, &candidates, &used),
    };
    if gaps.is_empty() { Ok(Derived { machine, rules, types, dialect, report }) } else { Err(gaps) }
}

/// The back end of a machine some of whose registers are of no use, for the reason in `warning`.
fn without(
    isa: &Isa,
    splits: &[Split],
    wanted: Wanted,
    dialect: Dialect,
    warning: Gap,
) -> Result<Derived, Vec<Gap>> {
    let mut derived = derive_from(isa, splits, wanted, dialect)?;
    derived.report.warnings.push(warning);
    Ok(derived)
}

/// The operations that neither a rule nor a shared expansion supplies.
fn uncovered(machine: &Machine) -> impl Iterator<Item = Gap> {
    ccgen_expand::missing(machine).into_iter().map(|missing| {
        let bits = missing.ty.bits();
        Gap::cannot(&machine.isa, &missing.op.name())
            .note(format!(
                "no instruction, pair of instructions or shared expansion does it on {bits} bits"
            ))
            .help(missing.help)
    })
}
