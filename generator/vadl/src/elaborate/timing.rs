//! What annotations say of the pipeline, and of each instruction's way through it.

use super::Elaborator;
use super::values::{Type, Value};
use crate::diagnostics::Checked;
use crate::syntax::{Definition, Tree};
use ccgen_model::{HardwareLoop, Timing};

impl Elaborator<'_> {
    /// An instruction set's annotations override those of its bases.
    pub(super) fn pipeline(&mut self, isa: &Definition) -> Checked<()> {
        for values in self.annotations(isa, "issue slot") {
            let &[name, count] = values else { continue };
            let slot: (String, u8) = (self.string(name)?, self.bounded(count)?);
            let slots = &mut self.isa.pipeline.slots;
            slots.retain(|other| other.0 != slot.0);
            if slot.1 == 0 || slots.len() >= crate::limits::LIST {
                return Err(
                    self.fault(count, "a bundle has 1 to 255 kinds of slot, and 1 to 255 of each")
                );
            }
            slots.push(slot);
        }
        for values in self.annotations(isa, "hardware loop") {
            self.hardware_loop(values)?;
        }
        let base = self.isa.pipeline.clone();
        self.isa.pipeline = ccgen_model::Pipeline {
            bundle_field: self.annotated_string(isa, "bundle field")?.or(base.bundle_field),
            issue_width: self.annotated_count(isa, "issue width")?.or(base.issue_width),
            loads_ready_after: self
                .annotated_count(isa, "loads ready after")?
                .or(base.loads_ready_after),
            branch_penalty: self.annotated_number(isa, "branch penalty")?.or(base.branch_penalty),
            ..base
        };
        let own = ["issue width", "bundle field"].map(|name| self.annotation_value(isa, name));
        if let Some(tree) = own[0].or(own[1])
            && self.isa.pipeline.bundle_field.is_some()
            && self.isa.pipeline.width() > 1
        {
            return Err(self
                .fault(tree, "a machine with a bundle field issues one bundle a cycle")
                .help("`[issue width]` is for a core that groups instructions by itself"));
        }
        Ok(())
    }

    fn hardware_loop(&mut self, values: &[Tree]) -> Checked<()> {
        let [first, _, last] = *values else { return Ok(()) };
        let [start, end, count] = self.fixed_registers(values)?[..] else {
            return Err(self.fault(first, "a hardware loop has three different registers"));
        };
        let bits = [start, end, count].map(|it| self.isa.register_bits(it.file));
        if bits[..2] != [self.isa.address_width.into(); 2] {
            return Err(self
                .fault(first, "a hardware loop's start and end are as wide as an address")
                .help("write `[hardware loop : START, END, COUNT]`"));
        } else if bits[2] > 64 {
            return Err(self.fault(last, "a hardware loop's count has at most 64 bits"));
        } else if self.isa.pipeline.hardware_loops.len() == crate::limits::LIST {
            return Err(self.fault(first, "a machine has at most 255 hardware loops"));
        }
        self.isa.pipeline.hardware_loops.push(HardwareLoop { start, end, count });
        Ok(())
    }

    pub(super) fn timing(&mut self, definition: &Definition) -> Checked<Timing> {
        let slot = self.annotation_value(definition, "slot").map(|tree| {
            let (name, slots) = (self.string(tree)?, &self.isa.pipeline.slots);
            slots.iter().position(|slot| slot.0 == name).map(|position| position as u8).ok_or_else(
                || {
                    self.fault(tree, format!("there is no issue slot `{name}`"))
                    .help("declare it on the instruction set with `[issue slot : \"name\", count]`")
                    .suggest(&name, slots.iter().map(|slot| &slot.0))
                },
            )
        });
        let cycles =
            self.annotation_value(definition, "cycles").map(|tree| match self.evaluate(tree)? {
                Value::Typed(cycles) => Ok(cycles.id),
                other => self.convert(other, Type::bits(32), tree),
            });
        if let Some(tree) = self.annotation_value(definition, "busy") {
            if self.isa.pipeline.bundle_field.is_some() {
                return Err(self.fault(tree, "the slots of a bundle are free again in the next"));
            } else if slot.is_none() {
                return Err(self
                    .fault(tree, "this instruction has no issue slot to keep busy")
                    .help("add `[slot : \"name\"]`, or hold the whole pipeline with `[cycles]`"));
            }
        }
        let cycles = cycles.transpose()?;
        // A jump that takes no time of its own is one that the fetch unit follows by itself.
        let no_penalty = cycles.filter(|&it| self.build.value(it) == Some(0)).map(|_| 0);
        Ok(Timing {
            result_delay: self
                .annotated_number::<u8>(definition, "latency")?
                .unwrap_or(1)
                .saturating_sub(1),
            branch_delay: self.annotated_number(definition, "delay cycles")?.unwrap_or(0),
            slot: slot.transpose()?,
            cycles,
            ready_after: self.annotated_count(definition, "ready after")?,
            busy: self.annotated_count(definition, "busy")?,
            branch_penalty: self.annotated_number(definition, "branch penalty")?.or(no_penalty),
        })
    }

    /// A number from 1 to 255.
    fn annotated_count(
        &mut self,
        definition: &Definition,
        name: &'static str,
    ) -> Checked<Option<u8>> {
        let Some(tree) = self.annotation_value(definition, name) else { return Ok(None) };
        match self.bounded(tree)? {
            0 => Err(self.fault(tree, format!("`[{name}]` is at least 1"))),
            count => Ok(Some(count)),
        }
    }
}
