//! How a call or a far jump gets where it goes.

use super::Subtarget;
use super::sequences::{self, Reach};
use crate::Options;
use ccgen_ir::Symbol;
use ccgen_tables::{Link, Sequence};

/// A call that spans this many bytes reaches all of a program that a linker need not help with.
const PROGRAM_SPAN: u64 = 1 << 23;

impl Subtarget {
    /// Whether some register that no call passes anything in can be given an address.
    pub fn has_spare_for_address(&self) -> bool {
        let class = self.machine.result_class(&self.machine.glue.address);
        class.is_some_and(|it| !(self.registers.class(it) & self.registers.spare).is_empty())
            || self.machine.frame.copy_only.is_empty()
    }

    /// How far a call of a symbol must reach. Where going through a register would take one from the
    /// allocator, the direct call serves for other objects too.
    pub fn call_reach(&self, options: &Options, symbol: &Symbol) -> Reach {
        let machine = &self.machine;
        let is_long = || {
            let call = sequences::reaching(machine, options, &machine.glue.calls, Reach::NEAR);
            call.is_some_and(|it| sequences::span(machine, it) >= PROGRAM_SPAN)
        };
        let near = options.near_callees.iter().find(|it| it.0 == symbol.name && symbol.offset == 0);
        match symbol.colocated {
            _ if options.far_calls => Reach::ANYWHERE,
            _ if let Some(&(_, distance)) = near => Reach(2 * u64::from(distance)),
            false if self.has_spare_for_address() || !is_long() => Reach::WIDE,
            _ => Reach::NEAR,
        }
    }

    /// How far a callee may be for some call that does not reach all of an object, or 0.
    pub fn short_call_distance(&self) -> u32 {
        let spans = self.machine.glue.calls.iter().map(|it| sequences::span(&self.machine, it));
        spans.filter(|&it| it < Reach::NEAR.0).max().unwrap_or(0) as u32 / 2
    }

    /// The call that serves as a far jump once the link is saved, if it reaches further than any jump.
    pub fn jump_by_call(&self, options: &Options) -> Option<&Sequence> {
        let (machine, glue) = (&self.machine, &self.machine.glue);
        let steps = glue.calls.last().filter(|it| sequences::is_usable(machine, options, it))?;
        let [step] = &steps[..] else { return None };
        let form = &machine.forms[step.form.index()];
        let only_links = matches!(machine.convention.link, Link::Register(_))
            && machine.convention.saved_by_call.is_empty()
            && !(form.loads || form.stores || form.writes_flags || self.is_exposed);
        let is_shorter = |it| sequences::span(machine, it) < sequences::span(machine, steps);
        (only_links && glue.jumps.iter().all(is_shorter)).then_some(steps)
    }
}
