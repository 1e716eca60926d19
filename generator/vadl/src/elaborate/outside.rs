//! The annotations that are there for other people's tools.

use super::Elaborator;
use crate::diagnostics::Checked;
use crate::syntax::{Definition, Tree};
use ccgen_model::{Attribute, DebugPart, FileId, Register};

impl Elaborator<'_> {
    /// Adds what an instruction set says to what its bases have said.
    pub(super) fn outside(&mut self, isa: &Definition) -> Checked<()> {
        let mut outside = self.isa.platform.outside.clone();
        if let Some(lines) = self.annotations(isa, "assembly header").last() {
            outside.assembly_header =
                lines.iter().map(|&it| self.string(it)).collect::<Checked<_>>()?;
        }
        if let Some(tree) = self.annotation_value(isa, "assembly word") {
            let bytes = Some(self.bounded(tree)?).filter(|it| [2, 4, 8].contains(it));
            outside.word_bytes = Some(bytes.ok_or_else(|| self.fault(tree, "expected 2, 4 or 8"))?);
        }
        outside.dot_is_after |= self.is_annotated(isa, "assembly dot after");
        for (name, list) in [
            ("assembly code address", &mut outside.code_address_names),
            ("elf code section", &mut outside.code_sections),
        ] {
            if let Some(words) = self.annotations(isa, name).last() {
                *list = words.iter().map(|&it| self.word(it)).collect::<Checked<_>>()?;
            }
        }
        outside.os_abi = self.annotated_number(isa, "elf os abi")?.or(outside.os_abi);
        outside.abi_flags |= self.annotated_number(isa, "elf abi flags")?.unwrap_or(0);
        if let Some(&[section, vendor]) = self.annotations(isa, "elf attributes").last() {
            outside.attribute_section = Some((self.string(section)?, self.string(vendor)?));
        }
        for name in ["elf attribute", "elf text attribute"] {
            for values in self.annotations(isa, name) {
                let &[tag, value] = values else { continue };
                let value = match name {
                    "elf attribute" => Attribute::Number(self.bounded(value)?),
                    _ => Attribute::Text(self.string(value)?),
                };
                let tag = self.bounded(tag)?;
                outside.attributes.retain(|it| it.0 != tag);
                outside.attributes.push((tag, value));
            }
        }
        for values in self.annotations(isa, "elf attribute part") {
            let &[tag, new, ref old @ ..] = values else { continue };
            let (tag, new): (u32, _) = (self.bounded(tag)?, self.string(new)?);
            let old = old.first().map(|&it| self.string(it)).transpose()?;
            // An extension may be combined with a base that has no attributes.
            match (outside.attributes.iter_mut().find(|it| it.0 == tag), old) {
                (Some((_, Attribute::Text(text))), Some(old)) => {
                    *text = text.replacen(&old, &new, 1)
                }
                (Some((_, Attribute::Text(text))), None) if !text.contains(&new) => *text += &new,
                _ => {}
            }
        }
        if let Some(entries) = self.annotations(isa, "gdb registers").last() {
            let registers = entries.iter().map(|&it| self.gdb_registers(it));
            outside.gdb_registers = registers.collect::<Checked<Vec<_>>>()?.concat();
        }
        self.isa.platform.outside = outside;
        Ok(())
    }

    /// A string that assembly can hold as a name.
    fn word(&mut self, tree: Tree) -> Checked<String> {
        let is_letter = |it: char| it.is_ascii_alphanumeric() || "_.%".contains(it);
        let word =
            Some(self.string(tree)?).filter(|it| !it.is_empty() && it.chars().all(is_letter));
        word.ok_or_else(|| self.fault(tree, "expected a name of letters, digits, `_`, `.` and `%`"))
    }

    /// A file's name stands for each of its registers, and any other entry for one.
    fn gdb_registers(&mut self, tree: Tree) -> Checked<Vec<Vec<DebugPart>>> {
        let (text, files) = (self.string(tree)?, &self.isa.files);
        let file = |name: &str| files.iter().position(|it| it.name == name).map(FileId::new);
        if let Some(file) = file(&text) {
            let indices = (0..=u16::MAX).take(self.isa[file].names.len());
            return Ok(indices
                .map(|index| vec![DebugPart::Register(Register { file, index })])
                .collect());
        }
        let part = |word: &str| match word.split_once(':') {
            None if word == "pc" => Some(DebugPart::Pc),
            None => file(word).map(|file| DebugPart::Register(Register { file, index: 0 })),
            Some((name, number)) => match file(name) {
                Some(file) => {
                    let index: u16 = number.parse().ok()?;
                    (usize::from(index) < self.isa[file].names.len())
                        .then_some(DebugPart::Register(Register { file, index }))
                }
                None => {
                    let (value, width) = (
                        name.parse().ok()?,
                        number.parse().ok().filter(|it| (1..=64).contains(it))?,
                    );
                    (u128::from(value) <= ccgen_model::mask(width))
                        .then_some(DebugPart::Constant { value, width })
                }
            },
        };
        let parts = text.split(' ').map(part).collect::<Option<_>>();
        parts.map(|it| vec![it]).ok_or_else(|| {
            let help = "write a register file, or parts with spaces between: `pc`, `REGISTER`, `FILE:index` or `value:bits`";
            self.fault(tree, "this names no registers").help(help)
        })
    }
}
