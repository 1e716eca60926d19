//! The ISLE declarations of a machine: its banks, instructions and immediates.

use ccgen_ir::{Lane, LaneOp, Op};
use ccgen_model::{Instruction, Inverse, Method, Origin, signed};
use ccgen_rules::ImmediateTypes;
use ccgen_tables::{BankId, ClassId, FormId, ImmediateId, Input, Machine, Yield};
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

/// An instruction's name and where it is defined: the line in a model, if any, and that model's use.
pub(crate) fn citation(instruction: &Instruction) -> String {
    let place = |origin: &Origin| format!("{}:{}", origin.file.escape_default(), origin.line);
    let (name, origin) = (instruction.name.escape_default(), &instruction.origin);
    match &instruction.definition {
        Some(inner) if inner.file == origin.file => {
            format!("{name} ({}, from line {})", place(inner), origin.line)
        }
        Some(inner) => format!("{name} ({}, from {})", place(inner), place(origin)),
        None => format!("{name} ({})", place(origin)),
    }
}

/// The types of a constructor's parameters, and of its result.
pub(crate) fn signature<'a>(
    machine: &'a Machine,
    types: &'a ImmediateTypes,
    id: FormId,
) -> (Vec<&'a str>, &'a str) {
    let form = &machine.forms[id.index()];
    let bank = |class: ClassId| &*machine.banks[machine.classes[class.index()].bank.index()].name;
    let inputs = form.inputs.iter().enumerate().map(|(position, input)| match input {
        Input::Register(operand) => bank(operand.class),
        Input::Immediate(_) => types.of_input(machine, id, position),
        Input::Flags => "Flags",
        Input::Target(_) => "Label",
    });
    let result = match (form.yields, form.outputs.first()) {
        (Yield::Register, Some(output)) => bank(output.register.class),
        (Yield::Flags, _) => "Flags",
        _ => "Effect",
    };
    (inputs.collect(), result)
}

/// The constants that an encoder takes, in words.
fn range(encoder: &Inverse) -> String {
    match (&encoder.method, &encoder.widths[..]) {
        (Method::Linear(lines), &[width]) if let [line] = &lines[..] => {
            let end = line.first.wrapping_add(line.step.wrapping_mul(line.last()));
            let [first, end] = [line.first, end].map(|value| signed(value.into(), width));
            let steps =
                if line.step == 1 { String::new() } else { format!(", in steps of {}", line.step) };
            format!("{first} to {end}{steps}")
        }
        (Method::Linear(lines), _) => format!("{} ranges of constants", lines.len()),
        (Method::Table(rows), [_]) => format!("{} constants", rows.len() / 2),
        (Method::Table(rows), all) => {
            format!("{} combinations of {} constants", rows.len() / (all.len() + 1), all.len())
        }
    }
}

/// The declarations that the machine's rules need beside the [`PRELUDE`](crate::PRELUDE), with
/// every immediate a `u64`.
pub fn declarations(machine: &Machine) -> String {
    typed_declarations(machine, &ImmediateTypes::default(), &|_| true)
}

/// ISLE refuses a term without rules, so only a bank that `is_computed_in` gets an entry term.
pub(crate) fn typed_declarations(
    machine: &Machine,
    types: &ImmediateTypes,
    is_computed_in: &dyn Fn(BankId) -> bool,
) -> String {
    let mut text = String::new();
    let written = write_banks(machine, is_computed_in, &mut text)
        .and_then(|()| write_lane_operations(machine, &mut text))
        .and_then(|()| write_immediates(machine, types, &mut text))
        .and_then(|()| write_forms(machine, types, &mut text));
    written.expect("a string takes any text");
    text
}

fn write_banks(
    machine: &Machine,
    is_computed_in: &dyn Fn(BankId) -> bool,
    out: &mut String,
) -> std::fmt::Result {
    for (bank, id) in machine.banks.iter().zip((0..).map(BankId)) {
        let (ty, file) = (&bank.name, machine.isa[bank.file].name.escape_default());
        let [test, copy] = [Extern::InBank(id), Extern::ToBank(id)].map(|it| it.method(machine));
        let name = bank_name(machine, id);
        writeln!(out, ";;;; The registers {file}\n\n(type {ty} (primitive {ty}))")?;
        if is_computed_in(id) {
            writeln!(out, "(decl partial {} (Value) {ty})", entry_term(machine, id))?;
        }
        writeln!(out, "(decl {test} (Value) Value)\n(extern extractor {test} {test})")?;
        writeln!(out, "(decl to_{name} (Value) {ty})\n(extern constructor to_{name} {copy})")?;
        writeln!(out, "(convert Value {ty} to_{name})\n")?;
    }
    Ok(())
}

/// Most machines have no lanes, so these terms are not in the prelude.
fn write_lane_operations(machine: &Machine, out: &mut String) -> std::fmt::Result {
    if !machine.coverage.has_lanes {
        return Ok(());
    }
    writeln!(
        out,
        ";;;; Operations on lanes. The type is the result's, and the lane is the operands'.\n"
    )?;
    for &op in LaneOp::ALL {
        let (name, arity) = (Op::Lanes(op, Lane::B8).name(), op.arity());
        let [named, all] = [arity, 3].map(|count| {
            Vec::from_iter((0..count).map(|n| if n < arity { ["x", "y", "z"][n] } else { "_" }))
                .join(" ")
        });
        writeln!(out, "(decl {name} (Ty Lane{}) Value)", " Value".repeat(arity))?;
        writeln!(
            out,
            "(extractor ({name} ty lane {named}) (node (Op.Lanes (LaneOp.{op:?}) lane) ty _ {all}))"
        )?;
    }
    writeln!(out)
}

fn write_immediates(
    machine: &Machine,
    types: &ImmediateTypes,
    out: &mut String,
) -> std::fmt::Result {
    writeln!(out, ";;;; Immediates: from constants to packed fields\n")?;
    types.names().iter().try_for_each(|ty| writeln!(out, "(type {ty} (primitive {ty}))"))?;
    for (immediate, id) in machine.immediates.iter().zip((0..).map(ImmediateId)) {
        let (name, ty, count) =
            (&immediate.name, types.of_kind(id), immediate.encoder.widths.len());
        writeln!(out, "\n;; {}", range(&immediate.encoder))?;
        // One term can be both extractor and constructor only if it goes from `u64` to `u64`.
        let mut constructor = name.clone();
        if count == 1 && ty != "u64" {
            writeln!(out, "(decl {name} ({ty}) u64)")?;
            constructor.insert_str(0, "to_");
        }
        if count == 1 {
            writeln!(out, "(extern extractor {name} {})", Extern::Fits(id).method(machine))?;
        }
        writeln!(out, "(decl pure partial {constructor} ({}) {ty})", vec!["u64"; count].join(" "))?;
        writeln!(out, "(extern constructor {constructor} {})", Extern::Pack(id).method(machine))?;
    }
    Ok(())
}

fn write_forms(machine: &Machine, types: &ImmediateTypes, out: &mut String) -> std::fmt::Result {
    writeln!(out, "\n;;;; Instructions\n")?;
    let mut last = None;
    for (form, id) in machine.forms.iter().zip((0..).map(FormId)) {
        if last.replace(form.instruction) != last {
            writeln!(out, ";; {}", citation(&machine.isa[form.instruction]))?;
        }
        let (name, (inputs, result)) = (&form.name, signature(machine, types, id));
        let method = Extern::Emit(id).method(machine);
        writeln!(
            out,
            "(decl {name} ({}) {result}) (extern constructor {name} {method})",
            inputs.join(" ")
        )?;
    }
    Ok(())
}
