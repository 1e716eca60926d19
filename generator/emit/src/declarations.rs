//! The ISLE declarations of a machine: its banks, instructions and immediates.

use ccgen_tables::{BankId, ClassId, Form, FormId, ImmediateId, Input, Machine, Yield};
use std::fmt::Write;

/// What an extern term of the declarations does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extern {
    InBank(BankId),
    ToBank(BankId),
    Emit(FormId),
    /// The extractor of an immediate.
    Fits(ImmediateId),
    /// The constructor of an immediate.
    Pack(ImmediateId),
}

impl Extern {
    pub fn all(machine: &Machine) -> impl Iterator<Item = Self> {
        let banks = (0..machine.banks.len()).map(BankId::new);
        let immediates = machine.immediates.iter().enumerate().flat_map(|(position, immediate)| {
            let id = ImmediateId::new(position);
            let extractor = (immediate.encoder.widths.len() == 1).then_some(Self::Fits(id));
            extractor.into_iter().chain([Self::Pack(id)])
        });
        let forms = (0..machine.forms.len()).map(|position| Self::Emit(FormId::new(position)));
        banks.flat_map(|id| [Self::InBank(id), Self::ToBank(id)]).chain(immediates).chain(forms)
    }

    /// The name of its method in Rust.
    pub fn method(self, machine: &Machine) -> String {
        match self {
            Self::InBank(id) => format!("in_{}", bank_name(machine, id)),
            Self::ToBank(id) => format!("copy_to_{}", bank_name(machine, id)),
            Self::Emit(id) => format!("emit_{}", machine.forms[id.index()].name),
            Self::Fits(id) => format!("fits_{}", machine.immediates[id.index()].name),
            Self::Pack(id) => format!("pack_{}", machine.immediates[id.index()].name),
        }
    }
}

fn bank_name(machine: &Machine, bank: BankId) -> String {
    machine.banks[bank.index()].name.to_lowercase()
}

/// The term whose rules compute a value in `bank`.
pub(crate) fn entry_term(machine: &Machine, bank: BankId) -> String {
    match bank {
        BankId::GENERAL => "lower".into(),
        _ => format!("lower_{}", bank_name(machine, bank)),
    }
}

fn signature(machine: &Machine, form: &Form) -> String {
    let bank = |class: ClassId| &*machine.banks[machine.classes[class.index()].bank.index()].name;
    let inputs = form.inputs.iter().map(|input| match input {
        Input::Register(operand) => bank(operand.class),
        Input::Immediate(_) => "u64",
        Input::Flags => "Flags",
        Input::Target(_) => "Label",
    });
    let result = match (form.yields, form.outputs.first()) {
        (Yield::Register, Some(output)) => bank(output.register.class),
        (Yield::Flags, _) => "Flags",
        _ => "Effect",
    };
    format!("({}) {result}", inputs.collect::<Vec<_>>().join(" "))
}

/// The declarations that the machine's rules need beside the [`PRELUDE`](crate::PRELUDE).
pub fn declarations(machine: &Machine) -> String {
    let mut text = String::new();
    write(machine, &mut text).expect("a string takes any text");
    text
}

fn write(machine: &Machine, out: &mut String) -> std::fmt::Result {
    for term in Extern::all(machine) {
        let method = term.method(machine);
        match term {
            Extern::InBank(id) => {
                let bank = &machine.banks[id.index()];
                let (ty, file) = (&bank.name, machine.isa[bank.file].name.escape_default());
                writeln!(out, ";;;; The registers {file}\n\n(type {ty} (primitive {ty}))")?;
                writeln!(out, "(decl partial {} (Value) {ty})", entry_term(machine, id))?;
                writeln!(out, "(decl {method} (Value) Value)")?;
                writeln!(out, "(extern extractor {method} {method})")?;
            }
            Extern::ToBank(id) => {
                let (ty, name) = (&machine.banks[id.index()].name, bank_name(machine, id));
                writeln!(out, "(decl to_{name} (Value) {ty})")?;
                writeln!(out, "(extern constructor to_{name} {method})")?;
                writeln!(out, "(convert Value {ty} to_{name})\n")?;
            }
            Extern::Fits(_) => {}
            Extern::Pack(id) => {
                let immediate = &machine.immediates[id.index()];
                let (name, constants) = (&immediate.name, immediate.encoder.widths.len());
                if id.index() == 0 {
                    writeln!(out, ";;;; Immediates: from constants to packed fields\n")?;
                }
                let parameters = vec!["u64"; constants].join(" ");
                writeln!(out, "(decl pure partial {name} ({parameters}) u64)")?;
                writeln!(out, "(extern constructor {name} {method})")?;
                if constants == 1 {
                    writeln!(
                        out,
                        "(extern extractor {name} {})",
                        Extern::Fits(id).method(machine)
                    )?;
                }
            }
            Extern::Emit(id) => {
                let form = &machine.forms[id.index()];
                if id.index() == 0 {
                    writeln!(out, "\n;;;; Instructions\n")?;
                }
                writeln!(out, "(decl {} {})", form.name, signature(machine, form))?;
                writeln!(out, "(extern constructor {} {method})", form.name)?;
            }
        }
    }
    Ok(())
}
