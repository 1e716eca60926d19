//! Choosing among the machine's sequences for addresses, jumps and calls.

use super::{Place, Subtarget};
use crate::{Options, Reason};
use ccgen_model::{Method, RelocationKind};
use ccgen_tables::{Input, Machine, Sequence, Source, Target};

/// How many bytes a sequence must span to reach a symbol.
#[derive(Clone, Copy)]
pub(crate) struct Reach(pub u64);

impl Reach {
    /// Within one object.
    pub const NEAR: Self = Self(1 << 20);
    /// Within an ordinary program.
    pub const WIDE: Self = Self(1 << 26);
    pub const ANYWHERE: Self = Self(1 << 30);
}

fn target<'a>(machine: &'a Machine, steps: &Sequence) -> Option<&'a Target> {
    let mut inputs = steps.iter().flat_map(|step| &machine.forms[step.form.index()].inputs);
    inputs.find_map(|input| if let Input::Target(target) = input { Some(target) } else { None })
}

/// Whether the sequence works wherever the code is loaded.
fn is_relative(machine: &Machine, steps: &Sequence) -> bool {
    let is_relative_part = |source: &Source| match source {
        Source::Part(fixup) => fixup
            .relocation
            .is_some_and(|id| machine.isa.relocations[id.index()].kind != RelocationKind::Absolute),
        _ => false,
    };
    target(machine, steps).is_some_and(|target| target.relative)
        || steps.iter().flat_map(|step| &step.inputs).any(is_relative_part)
}

/// The number of bytes from the lowest place that the sequence reaches to the highest.
pub(crate) fn span(machine: &Machine, steps: &Sequence) -> u64 {
    let has_parts =
        steps.iter().flat_map(|step| &step.inputs).any(|s| matches!(s, Source::Part(_)));
    match target(machine, steps).filter(|_| !has_parts).map(|target| &target.reach.method) {
        None => u64::MAX,
        // That takes in every address of a small machine.
        Some(Method::Linear(lines))
            if machine.isa.address_width <= 16
                && lines.iter().any(|it| it.step * (it.last() + 1) >= 1 << 16) =>
        {
            u64::MAX
        }
        Some(Method::Table(rows)) => rows.len() as u64 / 2,
        Some(Method::Linear(lines)) => {
            lines.iter().map(|line| line.step.saturating_mul(line.last())).max().unwrap_or(0)
        }
    }
}

/// Whether the sequence serves wherever the code is linked. A jump within a region fails only for a
/// program that straddles two, which is as unlikely as one too large for a call, if they are wide.
pub(crate) fn is_usable(machine: &Machine, options: &Options, steps: &Sequence) -> bool {
    let is_regional = target(machine, steps).is_some_and(|target| target.region.is_some());
    let needed = if is_regional { Reach::WIDE } else { Reach::ANYWHERE };
    is_relative(machine, steps) || !options.pic && span(machine, steps) >= needed.0
}

/// The first of `sequences` that reaches far enough.
pub(crate) fn reaching<'a>(
    machine: &Machine,
    options: &Options,
    sequences: &'a [Sequence],
    reach: Reach,
) -> Option<&'a Sequence> {
    let mut usable = sequences.iter().filter(|steps| is_usable(machine, options, steps));
    usable.find(|steps| span(machine, steps) >= reach.0)
}

/// The sequence that computes the address of a place.
///
/// A label is taken to be near. If it is not, emission swaps in the longer sequence; scheduled
/// code has no room for that, so it starts with the longer one.
pub(crate) fn address<'a>(
    subtarget: &'a Subtarget,
    options: &Options,
    place: Place,
) -> Result<&'a Sequence, Reason> {
    let far = far_address(&subtarget.machine, options);
    match (place, &subtarget.machine.glue.label_address) {
        (Place::Label(_), Some(steps)) if !subtarget.is_exposed || far.is_err() => Ok(steps),
        _ => far,
    }
}

pub(crate) fn far_address<'a>(
    machine: &'a Machine,
    options: &Options,
) -> Result<&'a Sequence, Reason> {
    if !options.pic {
        return Ok(&machine.glue.address);
    }
    machine.glue.relative_address.as_ref().ok_or_else(|| {
        Reason::Unsupported("the machine has no position-independent way to an address".into())
    })
}
