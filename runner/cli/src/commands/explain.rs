//! `ccgen explain`.

use super::usage::{self, Usage};
use crate::build::{Build, Purpose};
use crate::clif::ClifFile;
use crate::settings::Settings;
use crate::target::{Companion, Target, TargetArgs};
use crate::{messages, output};
use anyhow::{Result, bail};
use ccgen_ir::Op;
use ccgen_model::InstructionId;
use ccgen_rules::{Derived, Rule};
use ccgen_tables::{FormId, Machine};
use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::instructions::InstructionFormat;
use std::process::ExitCode;

/// Shows the rules for an instruction or a CLIF opcode: their cost, and where they came from
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ccgen explain --isa rv32im ADDI\n  ccgen explain --isa my.vadl rotl"
)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// An instruction's name in the description, or a CLIF opcode
    name: String,
}

pub fn run(Args { target, name }: Args) -> Result<ExitCode> {
    let description = target.description()?;
    output::diagnostics(&description.warnings);
    let loaded = description.derive()?;
    let (derived, hand_written) = (&loaded.derived, description.rules.as_ref());
    let names = || derived.machine.description().instructions.iter().map(|it| it.name.as_str());
    let exact = names().position(|known| known == name);
    let mut sections = Vec::new();
    if let Some(index) = exact.or_else(|| names().position(|it| it.eq_ignore_ascii_case(&name))) {
        sections.push(instruction(derived, InstructionId::new(index), hand_written));
    }
    if let Ok(opcode) = name.to_lowercase().parse() {
        let backend = loaded.backend.clone();
        let target = Target { name: description.name, backend, startup: None, emulator: None };
        sections.push(operation(derived, opcode, hand_written) + &samples(&target, opcode));
    }
    if sections.is_empty() {
        let operations =
            Vec::from_iter(derived.rules.iter().map(|rule| rule.pattern.top().op.name()));
        let help =
            messages::did_you_mean(&name, names().chain(operations.iter().map(String::as_str)));
        let help = help.map(|help| format!("\n  = help: {help}")).unwrap_or_default();
        bail!(
            "`{name}` is neither an instruction of `{}` nor a CLIF opcode{help}",
            derived.machine.isa.name
        );
    }
    output::print(output::printable(&sections.join("\n")))?;
    Ok(ExitCode::SUCCESS)
}

fn instruction(derived: &Derived, id: InstructionId, hand_written: Option<&Companion>) -> String {
    let machine = &derived.machine;
    let ccgen_model::Instruction { name, origin, bytes, .. } = &machine.isa[id];
    let is_own = |form: FormId| {
        let instruction = machine.forms[form.index()].instruction;
        let mut parts =
            machine.variants(instruction).into_iter().flatten().flat_map(|it| &it.parts);
        instruction == id || parts.any(|it| it.instruction == id)
    };
    let rules = derived.rules.iter().filter(|rule| rule.code.iter().any(|step| is_own(step.form)));
    let rules = listed(machine, rules);
    let mut text =
        format!("{name} ({}:{}) is an instruction of {bytes} bytes.\n", origin.file, origin.line);
    let intrinsic = usage::intrinsic(machine, &ccgen_analysis::intrinsic_names(&machine.isa), id);
    match usage::survey(derived, hand_written)[id.index()] {
        Usage::Unused(reason) if intrinsic.is_ok() => {
            text += &format!("The compiler never chooses it: {reason}.\n")
        }
        Usage::Unused(reason) => text += &format!("It is unused: {reason}.\n"),
        Usage::Otherwise(how) => text += &format!("No derived rule selects it, but {how}.\n"),
        Usage::Derived if rules.is_empty() => {
            text += "It needs no rule: it serves in copies, saves and restores, jumps, calls, returns, addresses or traps.\n"
        }
        Usage::Derived => {}
    }
    text += &match intrinsic {
        Ok(name) => format!("The intrinsic `{name}` reaches it; see `ccgen intrinsics`.\n"),
        Err(why) => format!("It has no intrinsic: {why}.\n"),
    };
    let forms = machine.forms.iter().filter(|form| form.instruction == id);
    text + &rules + &mentions(hand_written, &Vec::from_iter(forms.map(|form| form.name.clone())))
}

fn operation(derived: &Derived, opcode: Opcode, hand_written: Option<&Companion>) -> String {
    let name = opcode.to_string();
    let is_named = |op: Op| match op {
        Op::Immediate => opcode == Opcode::Iconst,
        Op::Load(kind) => {
            format!("{kind:?}").to_lowercase() == name.replace("load", "") || name == "load"
        }
        Op::Store(kind) => format!("{kind:?}") == name.replace("istore", "Low") || name == "store",
        op => op.name() == name,
    };
    let is_top = |rule: &&Rule| is_named(rule.pattern.top().op);
    let rules = listed(&derived.machine, derived.rules.iter().filter(is_top));
    let holds_it = |rule: &&Rule| rule.pattern.nodes.iter().any(|node| is_named(node.op));
    let within = derived.rules.iter().filter(|rule| holds_it(rule) && !is_top(rule)).count();
    let mut text = format!("`{name}` is a CLIF opcode.\n");
    if rules.is_empty() {
        text += "No rule selects it alone: it is built from other operations, or becomes a call.\n";
    }
    if within > 0 {
        text += &format!("It is also folded into {within} rule(s) for other operations.\n");
    }
    text + &rules + &mentions(hand_written, &[name])
}

fn listed<'a>(machine: &Machine, rules: impl Iterator<Item = &'a Rule>) -> String {
    let with_cost = |rule: &Rule| {
        let instructions =
            rule.code.iter().map(|step| machine.forms[step.form.index()].instruction);
        let bytes: u32 = instructions.clone().map(|id| u32::from(machine.isa[id].bytes)).sum();
        let count = instructions.map(|id| machine.variants(id).map_or(1, |it| it[0].parts.len()));
        let (count, text) = (count.sum::<usize>(), ccgen_emit::isle::rule_text(machine, rule));
        format!("\n;; cost: {count} instruction(s), {bytes} bytes\n{text}")
    };
    rules.map(with_cost).collect()
}

/// The lines of the hand-written rules that apply one of these terms.
fn mentions(file: Option<&Companion>, terms: &[String]) -> String {
    let Some(Companion { name, text }) = file else { return String::new() };
    let applies = |line: &str| terms.iter().any(|term| usage::applies(line, term));
    let lines = text.lines().zip(1..).filter(|line| applies(line.0));
    lines.map(|(line, number)| format!("\n;; hand-written, at {name}:{number}\n{line}\n")).collect()
}

/// What a function of this one operation compiles to, for each common type that it has.
fn samples(target: &Target, opcode: Opcode) -> String {
    let operands = match opcode.format() {
        InstructionFormat::Unary => 1,
        InstructionFormat::Binary => 2,
        InstructionFormat::Ternary => 3,
        _ => return String::new(),
    };
    let build =
        Build { target, settings: &Settings::default(), purpose: Purpose::Object { pic: false } };
    let sample = |ty: &str| {
        let list =
            |each: &dyn Fn(usize) -> String| Vec::from_iter((0..operands).map(each)).join(", ");
        let text = format!(
            "function %sample({}) -> {ty} {{\nblock0({}):\nv9 = {opcode} {}\nreturn v9\n}}",
            list(&|_| ty.into()),
            list(&|at| format!("v{at}: {ty}")),
            list(&|at| format!("v{at}"))
        );
        // The verifier refuses the types that the opcode does not have.
        let object = build.clif_object(&ClifFile::parse("sample", &text).ok()?).ok()?;
        let assembly = ccgen_link::disassemble(&target.format(), &object);
        let body = assembly.lines().skip_while(|&line| line != "sample:").skip(1);
        let body = body.take_while(|line| !line.trim_start().starts_with(".size"));
        let code = body.filter(|line| !line.trim_start().starts_with(".cfi"));
        let code = String::from_iter(code.map(|line| format!("{line}\n")));
        Some(format!("\nA function of `{opcode}.{ty}` alone compiles to:\n{code}"))
    };
    ["i32", "i64", "f32", "f64"].into_iter().filter_map(sample).collect()
}
