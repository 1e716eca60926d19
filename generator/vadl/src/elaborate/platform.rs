//! What annotations say of the machine as a whole.

use super::Elaborator;
use super::names::contents;
use crate::diagnostics::Checked;
use crate::syntax::{Definition, Tree};
use ccgen_model::{ForeignRelocation, ShortDatum};

impl Elaborator<'_> {
    /// An instruction set's annotations override those of its bases.
    pub(super) fn platform(&mut self) {
        for id in self.names.lineage.clone() {
            self.attempt(id, |this| {
                this.env.scope = contents(this.syntax, id);
                this.object_format(this.definition(id))?;
                this.small_addresses(this.definition(id))?;
                this.relocation_layout(this.definition(id))?;
                this.other_toolchains(this.definition(id))?;
                this.outside(this.definition(id))?;
                this.runtimes(this.definition(id))?;
                this.pipeline(this.definition(id))
            });
        }
        if let Some(id) = self.memory {
            self.attempt(id, |this| this.memory_traits(this.definition(id)));
        }
    }

    fn object_format(&mut self, isa: &Definition) -> Checked<()> {
        let base = self.isa.platform.clone();
        self.isa.platform = ccgen_model::Platform {
            triple: self.annotated_string(isa, "triple")?.or(base.triple),
            elf_machine: self.annotated_number(isa, "elf machine")?.or(base.elf_machine),
            elf_flags: self.annotated_number(isa, "elf flags")?.unwrap_or(base.elf_flags)
                | self.annotated_number(isa, "elf flag")?.unwrap_or(0),
            elf_absolute_32: self.annotated_number(isa, "elf absolute32")?.or(base.elf_absolute_32),
            elf_absolute_64: self.annotated_number(isa, "elf absolute64")?.or(base.elf_absolute_64),
            elf_relative_32: self.annotated_number(isa, "elf relative32")?.or(base.elf_relative_32),
            elf_code_mark: self.annotated_string(isa, "elf code mark")?.or(base.elf_code_mark),
            comment: self
                .annotated_string(isa, "comment string")?
                .filter(|mark| !mark.is_empty())
                .or(base.comment),
            code_memory: self.region(isa, "code memory")?.or(base.code_memory),
            data_memory: self.region(isa, "data memory")?.or(base.data_memory),
            scratch_memory: self.region(isa, "scratch memory")?.or(base.scratch_memory),
            call_depth: self.annotated_number(isa, "call depth")?.or(base.call_depth),
            ..base
        };
        for values in self.annotations(isa, "cranelift relocation") {
            let &[number, name] = values else { continue };
            let known: (u32, String) = (self.bounded(number)?, self.string(name)?);
            let is_name = known.1.starts_with(|it: char| it.is_ascii_uppercase());
            if !is_name || !known.1.chars().all(|it| it.is_ascii_alphanumeric() || it == '_') {
                return Err(self.fault(name, "this must name a variant of Cranelift's `Reloc`"));
            }
            self.isa.platform.cranelift_relocations.push(known);
        }
        Ok(())
    }

    fn small_addresses(&mut self, isa: &Definition) -> Checked<()> {
        for (name, datum) in [
            ("elf absolute8", ShortDatum::Absolute8),
            ("elf absolute16", ShortDatum::Absolute16),
            ("elf relative16", ShortDatum::Relative16),
            ("elf code16", ShortDatum::Code16),
        ] {
            let Some(number) = self.annotated_number(isa, name)? else { continue };
            self.isa.platform.elf_short_data.retain(|it| it.0 != datum);
            self.isa.platform.elf_short_data.push((datum, number));
        }
        let Some(tree) = self.annotation_value(isa, "elf data base") else { return Ok(()) };
        let (base, width) = (u64::from(self.bounded::<u32>(tree)?), self.isa.address_width);
        if !self.isa.code_is_apart() {
            let problem = self.fault(tree, "code and data share one memory, so data has no base");
            return Err(problem.help("declare a memory for code, with `[holds code]`"));
        }
        if base == 0 || base.trailing_zeros() < width.into() {
            return Err(self.fault(tree, format!("this must be a positive multiple of 2^{width}")));
        }
        self.isa.platform.elf_data_base = Some(base);
        Ok(())
    }

    fn relocation_layout(&mut self, isa: &Definition) -> Checked<()> {
        self.isa.platform.elf_layout.rel |= self.is_annotated(isa, "elf rel");
        for values in self.annotations(isa, "elf low part") {
            let &[high, low] = values else { continue };
            let parts = (self.bounded(high)?, self.bounded(low)?);
            self.isa.platform.elf_layout.low_parts.push(parts);
        }
        for values in self.annotations(isa, "elf offset") {
            let &[offset, ref numbers @ ..] = values else { continue };
            let bytes: u8 = self.bounded(offset)?;
            if bytes >= 16 {
                return Err(self.fault(offset, "no instruction has more than 16 bytes"));
            }
            for &number in numbers {
                let number = self.bounded(number)?;
                self.isa.platform.elf_layout.offsets.push((number, bytes));
            }
        }
        Ok(())
    }

    /// What the assembly and the objects of other toolchains may hold, and ours never do.
    fn other_toolchains(&mut self, isa: &Definition) -> Checked<()> {
        type Meaning = fn(&[u32]) -> Option<ForeignRelocation>;
        let meanings: [(&str, Meaning); 4] = [
            ("elf ignored", |_| Some(ForeignRelocation::Ignored)),
            ("elf padding", |_| Some(ForeignRelocation::Padding)),
            ("elf pair", |more| Some(ForeignRelocation::Pair(*more.first()?, *more.get(1)?))),
            ("elf difference32", |more| Some(ForeignRelocation::Difference(*more.first()?))),
        ];
        for (name, meaning) in meanings {
            for values in self.annotations(isa, name) {
                let numbers = values.iter().map(|&value| self.bounded(value));
                let numbers: Vec<u32> = numbers.collect::<Checked<_>>()?;
                let known = numbers.split_first().and_then(|it| Some((*it.0, meaning(it.1)?)));
                self.isa.platform.elf_foreign.extend(known);
            }
        }
        for values in self.annotations(isa, "synonym") {
            let &[written, printed] = values else { continue };
            let words = (self.string(written)?, self.string(printed)?);
            self.isa.platform.synonyms.push(words);
        }
        Ok(())
    }

    /// What the users of Cranelift's `TargetIsa` may ask for, and expect.
    fn runtimes(&mut self, isa: &Definition) -> Checked<()> {
        let [flags, needs, triples] = ["cranelift flags", "cranelift needs", "hard float triples"]
            .map(|name| {
                let values = Vec::from_iter(self.annotations(isa, name).flatten().copied());
                values.into_iter().map(|it| self.string(it)).collect::<Checked<Vec<_>>>()
            });
        let platform = &mut self.isa.platform;
        platform.cranelift_flags.extend(flags?);
        platform.cranelift_needs.extend(needs?);
        platform.hard_float_triples.extend(triples?);
        Ok(())
    }

    fn region(&mut self, isa: &Definition, name: &'static str) -> Checked<Option<(u64, u64)>> {
        let Some(&[first, second]) = self.annotations(isa, name).last() else { return Ok(None) };
        let (start, size): (u64, u64) = (self.bounded(first)?, self.bounded(second)?);
        if size == 0 || u128::from(start) + u128::from(size) > 1 << self.isa.address_width {
            return Err(self.fault(second, "this memory is empty, or ends past the last address"));
        }
        Ok(Some((start, size)))
    }

    fn memory_traits(&mut self, memory: &Definition) -> Checked<()> {
        self.isa.platform.access_alignment = self.annotated_alignment(memory)?;
        for (name, is_big) in [("big endian", true), ("little endian", false)] {
            if let Some(condition) = self.annotations(memory, name).last() {
                let holds =
                    condition.first().map_or(Ok(true), |&tree| self.holds_at_reset(tree))?;
                self.isa.big_endian = holds == is_big;
            }
        }
        Ok(())
    }

    fn holds_at_reset(&mut self, tree: Tree) -> Checked<bool> {
        let condition = self.condition(tree)?;
        if self.build.value(condition).is_none() {
            let problem = self.fault(tree, "the byte order can change while a program runs");
            self.problems.warn(problem.help("it is taken as it is when all registers are zero"));
        }
        Ok(self.build.graph.evaluate(condition, &mut ccgen_model::NoLeaves) != 0)
    }
}
