//! `ccgen check`.

mod probes;

use super::usage::{self, Usage};
use crate::target::{Companion, Description, Target, TargetArgs};
use crate::{messages, output};
use anyhow::Result;
use ccgen_emit::{LoadError, Loaded};
use ccgen_expand::{Action, Legality};
use ccgen_ir::{Op, Ty};
use ccgen_model::{InstructionId, Isa, Origin};
use ccgen_object::Format;
use ccgen_rules::Gap;
use ccgen_vadl::Diagnostics;
use serde::Serialize;
use std::process::ExitCode;

/// The operations of which the summary says how they are supplied.
const OPERATIONS: [Op; 40] = {
    use Op::*;
    [
        Iadd, Isub, Imul, Umulhi, Smulhi, Udiv, Sdiv, Urem, Srem, Band, Bor, Bxor, Ishl, Ushr,
        Sshr, Rotl, Rotr, Smin, Smax, Umin, Umax, Iabs, Clz, Ctz, Cls, Popcnt, Bswap, Bitrev, Fadd,
        Fsub, Fmul, Fdiv, Sqrt, Fma, Fmin, Fmax, Ceil, Floor, Trunc, Nearest,
    ]
};

/// Checks a description: its errors, what cannot be compiled, and which instructions go unused
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ccgen check --isa my.vadl")]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Findings {
    /// Whether a compiler can be made.
    ok: bool,
    errors: Vec<Problem>,
    warnings: Vec<Problem>,
    #[serde(flatten)]
    compiler: Option<Compiler>,
}

#[derive(Serialize)]
struct Problem {
    message: String,
    #[serde(flatten)]
    origin: Option<Origin>,
    notes: Vec<String>,
    help: Option<String>,
}

#[derive(Serialize)]
struct Compiler {
    name: String,
    instructions: usize,
    rules: usize,
    inferred_abi: bool,
    convention: Vec<String>,
    /// The operations that are built from others.
    expanded: Vec<String>,
    /// The operations that become calls.
    helpers: Vec<String>,
    /// The instructions whose encodings are not the vendor's.
    assigned_encodings: Vec<String>,
    unused: Vec<Unused>,
}

#[derive(Serialize)]
struct Unused {
    instruction: String,
    #[serde(flatten)]
    origin: Origin,
    reason: String,
    /// The function by which a program can still ask for it.
    intrinsic: Option<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut findings = Findings::default();
    match args.target.description() {
        Ok(description) => findings.examine(&description),
        Err(error) => match error.downcast_ref::<Diagnostics>() {
            Some(diagnostics) => findings.add_diagnostics(diagnostics),
            None => findings.add_error(format!("{error:#}")),
        },
    }
    findings.ok = findings.errors.is_empty();
    if args.json {
        output::print(output::json(&findings)?)?;
    } else if let Some(compiler) = findings.compiler.filter(|_| findings.ok) {
        output::print(output::printable(&compiler.text()))?;
    }
    Ok(if findings.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl From<Gap> for Problem {
    fn from(Gap { message, origin, notes, help }: Gap) -> Self {
        Self { message, origin: Some(origin), notes, help }
    }
}

/// Each problem is shown as it is found.
impl Findings {
    fn examine(&mut self, description: &Description) {
        self.add_diagnostics(&description.warnings);
        match description.derive() {
            Ok(loaded) => {
                for warning in &loaded.derived.report.warnings {
                    output::warning(warning);
                    self.warnings.push(warning.clone().into());
                }
                let format = Format::for_tables(&loaded.derived.machine);
                if let Some(startup) = &description.startup
                    && let Err(error) = ccgen_link::assemble(&format, &startup.name, &startup.text)
                {
                    self.add_error(error.to_string());
                }
                let (name, backend) = (description.name.clone(), loaded.backend.clone());
                if let Some(gap) =
                    probes::first_failure(&Target { name, backend, startup: None, emulator: None })
                {
                    output::error(&gap);
                    self.errors.push(gap.into());
                }
                self.compiler = Some(Compiler::summarise(&loaded, description.rules.as_ref()));
            }
            Err(LoadError::Gaps(gaps)) => {
                gaps.iter().for_each(output::error);
                self.errors.extend(gaps.into_iter().map(Problem::from));
            }
            Err(other) => self.add_error(other.to_string()),
        }
    }

    fn add_diagnostics(&mut self, diagnostics: &Diagnostics) {
        output::diagnostics(diagnostics);
        for ccgen_vadl::Message { is_error, text, help, origin, .. } in diagnostics.messages() {
            let list = if is_error { &mut self.errors } else { &mut self.warnings };
            list.push(Problem { message: text, origin, notes: Vec::new(), help });
        }
    }

    fn add_error(&mut self, message: String) {
        output::error(&message);
        self.errors.push(Problem { message, origin: None, notes: Vec::new(), help: None });
    }
}

impl Compiler {
    fn summarise(Loaded { derived, .. }: &Loaded, rule_file: Option<&Companion>) -> Self {
        let (machine, report) = (&derived.machine, &derived.report);
        let isa: &Isa = machine.description();
        let legality = Legality::new(machine, false);
        let supplied_by = |action| {
            let named = |op: Op| {
                let widest = if op.gives_float() { Ty::I64 } else { machine.word };
                let mut types = Vec::from_iter(widest.scalars());
                let all = types.len();
                types.retain(|&ty| {
                    let is_of_machine = ty.narrowest() == machine.word.narrowest();
                    match legality.action(op, ty, ty).filter(|_| is_of_machine) {
                        // A float that no bank holds is computed in software.
                        None => op.gives_float() && action == Action::Helper,
                        Some(way) => way == action,
                    }
                });
                let letter = if op.gives_float() { 'f' } else { 'i' };
                let only = types.first().filter(|_| types.len() < all);
                let suffix = only.map(|ty| format!(".{letter}{}", ty.bits())).unwrap_or_default();
                (!types.is_empty()).then(|| op.name() + &suffix)
            };
            OPERATIONS.into_iter().filter_map(named).collect()
        };
        let assigned = isa.instructions.iter().filter(|it| it.traits.assigned_encoding);
        let usages = isa.instructions.iter().zip(usage::survey(derived, rule_file));
        let names = ccgen_analysis::intrinsic_names(isa);
        let unused = usages.enumerate().filter_map(|(at, (it, usage))| {
            let Usage::Unused(reason) = usage else { return None };
            Some(Unused {
                instruction: it.name.clone(),
                origin: it.origin.clone(),
                reason: reason.into(),
                intrinsic: usage::intrinsic(machine, &names, InstructionId::new(at)).ok(),
            })
        });
        Self {
            name: isa.name.clone(),
            instructions: isa.instructions.len(),
            rules: derived.rules.len(),
            inferred_abi: report.inferred_abi,
            convention: report.convention.clone(),
            expanded: supplied_by(Action::Expansion),
            helpers: supplied_by(Action::Helper),
            assigned_encodings: assigned.map(|it| it.name.clone()).collect(),
            unused: unused.collect(),
        }
    }

    fn text(&self) -> String {
        let Self { name, instructions, rules, .. } = self;
        let source = if self.inferred_abi { " (inferred, as there is no ABI section)" } else { "" };
        let mut text = format!("Calling convention{source}:\n");
        text.extend(self.convention.iter().map(|line| format!("  {line}\n")));
        let lists = [
            ("Built from other operations:", &self.expanded),
            ("Compiled to calls of helper functions:", &self.helpers),
        ];
        for (heading, names) in lists.into_iter().filter(|list| !list.1.is_empty()) {
            text += &format!("\n{heading}\n{}", messages::wrapped(names, "  "));
        }
        let mut reasons: Vec<((&str, bool), Vec<&str>)> = Vec::new();
        for Unused { instruction, reason, intrinsic, .. } in &self.unused {
            let reason = (reason.as_str(), intrinsic.is_some());
            match reasons.iter_mut().find(|known| known.0 == reason) {
                Some(known) => known.1.push(instruction),
                None => reasons.push((reason, vec![instruction])),
            }
        }
        if !reasons.is_empty() {
            text += "\nUnused instructions:\n";
        }
        for ((reason, has_intrinsic), names) in reasons {
            text += &format!("{}    = {reason}\n", messages::wrapped(&names, "  "));
            if has_intrinsic {
                text += "    = an intrinsic reaches it; see `ccgen intrinsics`\n";
            }
        }
        text += &self.encodings();
        let used = instructions - self.unused.len();
        text + &format!(
            "\n`{name}` compiles, with {rules} rules from {used} of {instructions} instructions\n"
        )
    }

    fn encodings(&self) -> String {
        let (assigned, all) = (self.assigned_encodings.len(), self.instructions);
        match assigned {
            0 => String::new(),
            _ if assigned == all => {
                "\nEvery encoding is assigned by the description, so binaries are \
                 for the simulator alone.\nOnly the assembly is meant for silicon.\n"
                    .into()
            }
            _ => format!(
                "\nThe bytes of {} instructions are the vendor's. These {assigned} have assigned \
                 encodings,\nwhich are not known to match silicon:\n{}",
                all - assigned,
                messages::wrapped(&self.assigned_encodings, "  ")
            ),
        }
    }
}
