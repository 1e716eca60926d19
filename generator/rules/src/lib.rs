//! Derives instruction selection rules from the behaviour of instructions.
//!
//! [`derive`] knows no instruction by name or encoding. It splits each behaviour into forms, reads
//! rules off those that are trees of IR operations, composes flag writers with flag readers, and
//! searches for what is still missing. Every rule is tested against the behaviour before it is kept.

mod address;
mod address_chain;
mod banks;
mod behaviour;
mod cases;
mod catalogue;
mod conditions;
mod confirm;
mod control;
mod convention;
mod coverage;
mod execute;
mod flags;
mod glue;
mod inverses;
mod lift;
mod memory;
mod pattern;
mod pinning;
mod rank;
mod report;
mod rule;
mod samples;
mod search;
mod special;

mod spellings;
mod tables;
mod trees;
mod world;

pub use pattern::Pattern;
pub use report::{Gap, Report};
pub use rule::{Constants, Operand, Rule};

use cases::Split;
use catalogue::Catalogue;
use ccgen_ir::Op;
use ccgen_model::{InstructionId, Isa};
use ccgen_tables::Machine;
use rayon::prelude::*;

/// All that a back end needs for one machine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Derived {
    /// The machine's tables.
    pub machine: Machine,
    /// Its selection rules, grouped by operation.
    pub rules: Vec<Rule>,
    /// What the architect may want to know.
    pub report: Report,
}

/// Derives a back end, or says what the description lacks for one.
pub fn derive(isa: &Isa) -> Result<Derived, Vec<Gap>> {
    let ids = (0..isa.instructions.len()).into_par_iter().map(InstructionId::new);
    let splits: Vec<Split> = ids.map(|id| cases::split(isa, id)).collect();
    let (mut catalogue, found, mut report) =
        find_rules(isa, &splits, true).map_err(|gap| vec![gap])?;

    let mut rules = catalogue.rank(found);
    let unaddressable = find_addresses(&mut catalogue, &rules, &mut report).err();
    catalogue.find_trap_and_nop(&splits);
    catalogue.find_inverse_branches();
    report.unused = catalogue.unused(&splits, &rules);
    let mut machine = catalogue.into_machine(&mut rules);
    machine.coverage = coverage::coverage(&rules);
    let gaps: Vec<Gap> = uncovered(&machine).chain(unaddressable).collect();
    if gaps.is_empty() { Ok(Derived { machine, rules, report }) } else { Err(gaps) }
}

fn find_rules(
    isa: &Isa,
    splits: &[Split],
    with_floats: bool,
) -> Result<(Catalogue, Vec<Rule>, Report), Gap> {
    let mut catalogue = Catalogue::new(banks::find_banks(isa, splits, with_floats)?, splits);
    let warnings = catalogue.settle_convention()?;
    catalogue.note_alignment_faults();
    let mut rules = catalogue.match_trees();
    let (composed, comparisons) = catalogue.compose_flags();
    catalogue.note_candidates(&comparisons);
    rules.extend(composed);
    rules.extend(catalogue.cleared_loads(&rules));
    rules.extend(catalogue.ordered_accesses());
    rules.extend(catalogue.search_missing(&rules));
    catalogue.note_candidates(&rules);
    let (copies, rules) = rules.into_iter().partition(|rule| rule.pattern.top().op == Op::Param);
    catalogue.find_copies(copies);
    let convention = catalogue.describe_convention();
    let report =
        Report { warnings, convention, inferred_abi: isa.abi.is_none(), unused: Vec::new() };
    match catalogue.stranded_bank() {
        None => Ok((catalogue, rules, report)),
        Some(bank) if with_floats && bank.index() > catalogue.machine.address_bank.index() => {
            let (fallback, rules, mut report) = find_rules(isa, splits, false)?;
            let message =
                "the float registers cannot be used, so floats are computed in software".into();
            report.warnings.push(Gap { message, ..catalogue.cannot_copy(bank) });
            Ok((fallback, rules, report))
        }
        Some(bank) => Err(catalogue.cannot_copy(bank)),
    }
}

fn find_addresses(
    catalogue: &mut Catalogue,
    rules: &[Rule],
    report: &mut Report,
) -> Result<(), Gap> {
    let abi = catalogue.machine.isa.abi.clone().unwrap_or_default();
    catalogue.machine.glue.label_address = catalogue.label_address();
    let local = catalogue.described_address(abi.local_address);
    let described = catalogue.described_address(abi.absolute_address);
    if described.is_none() && abi.absolute_address.is_some() {
        let gap = Gap::new(
            &catalogue.machine.isa,
            "the ABI's address load does not give every address".into(),
        );
        report.warnings.push(
            Gap { origin: abi.origin, ..gap }
                .note("compiled code builds addresses from constants instead"),
        );
    }
    let relative =
        [&local, &described].into_iter().flatten().find(|code| catalogue.starts_from_pc(code));
    catalogue.machine.glue.relative_address = relative.cloned();
    let address = described.or_else(|| catalogue.synthesised_address(rules));
    catalogue.machine.glue.address = address.or(catalogue.machine.glue.relative_address.clone()).ok_or_else(|| {
        Gap::cannot(&catalogue.machine.isa, "symbol_value")
            .note("no chain of instructions on one register builds an address from constants")
            .help("a load of a constant, with an addition of a constant and a left shift by one, would do")
    })?;
    Ok(())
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
