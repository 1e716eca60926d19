//! The GNU directives for sections, symbols and data.

use super::program::Action;
use super::source::{Reader, split_operands};
use crate::syntax::expression::{self, Expression};
use ccgen_model::Isa;
use ccgen_object::{SectionKind, SymbolKind};

const MOST_ALIGNMENT_BITS: u32 = 24;
const MOST_SECTIONS: usize = 30_000;

/// Directives that say nothing about code or data.
const IGNORED: [&str; 12] = [
    ".addrsig",
    ".addrsig_sym",
    ".arch",
    ".attribute",
    ".cpu",
    ".file",
    ".ident",
    ".list",
    ".loc",
    ".nolist",
    ".option",
    ".title",
];

/// The size of each value of a directive that lists integers.
fn datum_bytes(isa: &Isa, directive: &str) -> Option<u8> {
    Some(match directive {
        ".byte" => 1,
        ".2byte" | ".short" | ".half" | ".hword" => 2,
        ".word" => isa.platform.outside.word_bytes.unwrap_or(4),
        ".4byte" | ".long" | ".int" => 4,
        ".8byte" | ".quad" | ".dword" | ".xword" => 8,
        _ => return None,
    })
}

fn kind_by_name(name: &str) -> Option<SectionKind> {
    Some(match name.strip_prefix('.')?.split('.').next()? {
        "text" | "init" | "fini" => SectionKind::Code,
        "rodata" | "srodata" => SectionKind::ReadOnly,
        "data" | "sdata" | "at" | "init_array" | "fini_array" => SectionKind::Data,
        "bss" | "sbss" | "noinit" => SectionKind::Zeros,
        _ => return None,
    })
}

fn name_in(text: &str) -> Result<String, String> {
    match expression::symbol(text) {
        Some((name, "")) => Ok(name.into_owned()),
        _ => Err(format!("`{text}` is not a symbol's name")),
    }
}

fn string_in(text: &str) -> Result<Vec<u8>, String> {
    match expression::string(text) {
        Some((bytes, "")) => Ok(bytes),
        _ => Err(format!("`{text}` is not a quoted string")),
    }
}

impl Reader<'_> {
    /// Acts on a directive, and says whether it is known.
    pub fn directive(&mut self, name: &str, operands: &str) -> Result<bool, String> {
        let operands = split_operands(operands);
        let is_ignored = IGNORED.contains(&name) || name.starts_with(".cfi_");
        match name {
            ".end" => self.ended = true,
            ".error" => return Err(operands.join(", ").trim_matches('"').to_owned()),
            _ => {
                return Ok(is_ignored
                    || self.section_directive(name, &operands)?
                    || self.symbol_directive(name, &operands)?
                    || self.data_directive(name, &operands)?
                    || self.space_directive(name, &operands)?);
            }
        }
        Ok(true)
    }

    fn section_directive(&mut self, directive: &str, operands: &[&str]) -> Result<bool, String> {
        let section = match (directive, operands) {
            (".text" | ".data" | ".bss" | ".rodata", [] | ["0"]) => self.section(directive, &[])?,
            (".text" | ".data" | ".bss" | ".rodata", _) => {
                return Err("subsections are not supported".into());
            }
            (".section" | ".pushsection", []) => return Err("the section's name is missing".into()),
            (".section", [name, flags @ ..]) => self.section(name, flags)?,
            (".pushsection", [name, flags @ ..]) => {
                self.saved_sections.push(self.program.section);
                self.section(name, flags)?
            }
            (".popsection", _) => self.saved_sections.pop().ok_or("no section was pushed")?,
            (".previous", _) => self.previous_section,
            _ => return Ok(false),
        };
        self.previous_section = std::mem::replace(&mut self.program.section, section);
        Ok(true)
    }

    fn section(&mut self, name: &str, attributes: &[&str]) -> Result<usize, String> {
        let name = if name.starts_with('"') { name_in(name)? } else { name.to_owned() };
        let flags = attributes.first().map(|flags| string_in(flags)).transpose()?;
        let kind = match flags {
            Some(flags) if flags.contains(&b'T') => {
                return Err("thread-local sections are not supported".into());
            }
            Some(flags) if !flags.contains(&b'a') => SectionKind::Unloaded,
            Some(_) if attributes.get(1).is_some_and(|kind| kind.ends_with("nobits")) => {
                SectionKind::Zeros
            }
            Some(flags) if flags.contains(&b'x') => SectionKind::Code,
            Some(_) if attributes.len() == 1 && kind_by_name(&name) == Some(SectionKind::Zeros) => {
                SectionKind::Zeros
            }
            Some(flags) if flags.contains(&b'w') => SectionKind::Data,
            Some(_) => SectionKind::ReadOnly,
            None => kind_by_name(&name).unwrap_or(SectionKind::Unloaded),
        };
        if self.program.sections.len() > MOST_SECTIONS {
            return Err(format!("there are more sections than the limit of {MOST_SECTIONS}"));
        }
        Ok(self.program.section_named(&name, kind))
    }

    fn symbol_directive(&mut self, directive: &str, operands: &[&str]) -> Result<bool, String> {
        let operand = |index: usize| operands.get(index).copied().ok_or("an operand is missing");
        match directive {
            ".globl" | ".global" | ".extern" | ".weak" | ".hidden" | ".local" => {
                operand(0)?;
                for name in operands {
                    let symbol = self.program.symbol(&name_in(name)?);
                    let declaration = &mut self.program.symbols[symbol];
                    match directive {
                        ".weak" => declaration.weak = true,
                        ".hidden" => declaration.hidden = true,
                        ".local" => (declaration.local, declaration.global) = (true, false),
                        ".extern" => {}
                        _ => declaration.global = true,
                    }
                }
            }
            ".type" => {
                let symbol = self.program.symbol(&name_in(operand(0)?)?);
                self.program.symbols[symbol].kind = match operand(1)?
                    .trim_matches(['@', '%', '#', '"'])
                {
                    "function" | "STT_FUNC" => SymbolKind::Function,
                    "object" | "STT_OBJECT" => SymbolKind::Data,
                    "notype" | "STT_NOTYPE" => SymbolKind::Label,
                    other => return Err(format!("symbols of type `{other}` are not supported")),
                };
            }
            // With no value, it chooses how much an assembler may rewrite. Ours rewrites nothing.
            ".set" if let [mode] = *operands => match mode {
                "reorder" | "noreorder" => self.is_reordering = mode == "reorder",
                "at" | "macro" | "push" | "pop" => {}
                _ if mode.starts_with("no") => {}
                _ => return Err("an operand is missing".into()),
            },
            ".size" | ".set" | ".equ" | ".equiv" => {
                let symbol = self.program.symbol(&name_in(operand(0)?)?);
                let value = self.expression(operand(1)?)?;
                match directive {
                    ".size" => self.program.push(Action::Size(symbol, value)),
                    ".equiv" if self.program.symbols[symbol].defined.is_some() => {
                        self.program.define(symbol, Action::Equate(symbol, value))?;
                    }
                    _ => self.program.equate(symbol, value)?,
                }
            }
            ".comm" | ".lcomm" => {
                let symbol = self.program.symbol(&name_in(operand(0)?)?);
                let count = self.expression(operand(1)?)?;
                let to = self.alignment(operands.get(2).unwrap_or(&"8"), false)?;
                let declaration = &mut self.program.symbols[symbol];
                declaration.weak = directive == ".comm" && !declaration.local;
                declaration.kind = SymbolKind::Data;
                let zeros = self.program.section_named(".bss", SectionKind::Zeros);
                let current = std::mem::replace(&mut self.program.section, zeros);
                self.program.push(Action::Align { to, fill: None, most: to });
                let defined = self.program.define(symbol, Action::Label(symbol));
                self.program.push(Action::Size(symbol, count.clone()));
                self.program.push(Action::Fill { count, unit: vec![0] });
                self.program.section = current;
                defined?;
            }
            ".reloc" => {
                let (at, number) = (self.expression(operand(0)?)?, self.constant(operand(1)?)?);
                let target = self.expression(operand(2)?)?;
                self.program.push(Action::Relocation { at, number, target });
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn stored(&self, value: u64, size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        self.syntax.format.store(value, &mut bytes);
        bytes
    }

    /// One operand of a directive that lists integers.
    fn datum(&mut self, directive: &str, text: &str) -> Result<Action, String> {
        let size = datum_bytes(self.syntax.format.description(), directive).unwrap_or(1);
        if let Some(inner) = self.syntax.code_address_in(text) {
            return match size {
                2 => self.expression(inner).map(Action::CodeAddress),
                _ => Err("a shifted code address takes two bytes".into()),
            };
        }
        let value = self.expression(text)?;
        Ok(match value.constant().filter(|&value| super::layout::fits(value, size)) {
            Some(value) => Action::Bytes(self.stored(value as u64, size.into())),
            None => Action::Datum(size, value),
        })
    }

    fn data_directive(&mut self, directive: &str, operands: &[&str]) -> Result<bool, String> {
        let item: fn(&mut Self, &str, &str) -> Result<Action, String> = match directive {
            ".ascii" => |_, _, text| string_in(text).map(Action::Bytes),
            ".asciz" | ".string" => {
                |_, _, text| Ok(Action::Bytes([string_in(text)?, vec![0]].concat()))
            }
            ".float" | ".single" | ".double" => |this, directive, text| {
                let bits = match directive {
                    ".double" => text.parse().map(|it: f64| this.stored(it.to_bits(), 8)),
                    _ => text.parse().map(|it: f32| this.stored(it.to_bits().into(), 4)),
                };
                bits.map(Action::Bytes)
                    .map_err(|_| format!("`{text}` is not a floating-point number"))
            },
            ".inst" => |this, _, text| {
                let word: u32 = this.constant(text)?;
                Ok(Action::Code(this.stored(word.into(), 4)))
            },
            _ if datum_bytes(self.syntax.format.description(), directive).is_some() => Self::datum,
            _ => return Ok(false),
        };
        for operand in operands {
            let action = item(self, directive, operand)?;
            self.program.push(action);
        }
        Ok(true)
    }

    fn alignment(&mut self, text: &str, is_power: bool) -> Result<u64, String> {
        let value: u32 = self.constant(text)?;
        let bytes = if is_power { 1u64.unbounded_shl(value) } else { value.max(1).into() };
        let is_allowed = bytes.is_power_of_two() && bytes <= 1 << MOST_ALIGNMENT_BITS;
        is_allowed
            .then_some(bytes)
            .ok_or(format!("an alignment must be a power of two, up to 2^{MOST_ALIGNMENT_BITS}"))
    }

    fn space_directive(&mut self, directive: &str, operands: &[&str]) -> Result<bool, String> {
        let first = operands.first().copied().unwrap_or_default();
        let optional = |this: &mut Self, index: usize| {
            let given = operands.get(index).filter(|text| !text.is_empty());
            given.map(|text| this.constant::<i128>(text)).transpose()
        };
        let action = match directive {
            ".align" | ".p2align" | ".balign" => {
                let to = self.alignment(first, directive != ".balign")?;
                let fill = optional(self, 1)?.map(|fill| fill as u8);
                Action::Align { to, fill, most: optional(self, 2)?.map_or(to, |most| most as u64) }
            }
            ".zero" | ".space" | ".skip" => Action::Fill {
                count: self.expression(first)?,
                unit: vec![optional(self, 1)?.unwrap_or(0) as u8],
            },
            ".fill" => {
                let count: Expression = self.expression(first)?;
                let size = optional(self, 1)?.unwrap_or(1).clamp(0, 8) as usize;
                let value = optional(self, 2)?.unwrap_or(0) as u32;
                Action::Fill { count, unit: self.stored(value.into(), size) }
            }
            ".org" => {
                Action::Origin(self.expression(first)?, optional(self, 1)?.unwrap_or(0) as u8)
            }
            _ => return Ok(false),
        };
        self.program.push(action);
        Ok(true)
    }
}
