//! The constructs that ccgen 0.1 read differently from OpenVADL.
//!
//! A description means what it means to OpenVADL. But one that was written for 0.1 must neither stop
//! loading nor change in silence, so one that has such a construct is elaborated both ways. If only
//! the old reading type-checks, that is used. If both do and the models differ, the constructs in what
//! differs get a warning.

use super::values::Type;
use super::{Elaborated, Elaborator, elaborate_as};
use crate::diagnostics::{Checked, Problem, Problems};
use crate::source::{Sources, Span};
use crate::syntax::{Symbol, Syntax, Tree};
use ccgen_model::Isa;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    OpenVadl,
    FirstRelease,
}

/// A construct with two readings.
#[derive(Clone, Copy)]
pub enum Construct {
    /// An `if` or a `match` whose arms have different types, with its type in each reading.
    Arms { openvadl: Type, formerly: Type },
    /// `%` on constants without a width.
    Remainder { openvadl: i128, formerly: i128 },
    /// `VADL::rrx` by anything but one.
    RotateThroughCarry,
    /// `Bits<a><b>`
    Dimensions(i128, i128),
}

impl Construct {
    /// What it is to OpenVADL, what it was to 0.1, and how to write either beyond doubt.
    fn readings(self) -> [String; 3] {
        match self {
            Self::Arms { openvadl, formerly } => [
                format!("is {openvadl}"),
                format!("is {formerly}"),
                "cast the arms to one type".into(),
            ],
            Self::Remainder { openvadl, formerly } => [
                format!("is {openvadl}"),
                format!("is {formerly}"),
                "give an operand a width, and the remainder has the dividend's sign".into(),
            ],
            Self::RotateThroughCarry => [
                "fills every vacated bit with the carry".into(),
                "rotates the value and the carry as one".into(),
                "write the shift or the rotation out, as in `(carry, x) <>> n`".into(),
            ],
            Self::Dimensions(first, second) => [
                format!("is {first} registers of {second} bits"),
                format!("is {second} registers of {first} bits"),
                format!(
                    "name the element, as in `using E = Bits<{second}>` and `E<{first}>`, \
                     or `using E = Bits<{first}>` and `E<{second}>`"
                ),
            ],
        }
    }
}

/// A construct with two readings, and the instruction or other definition that it was evaluated for.
/// Declarations are evaluated once for all, so have none.
pub struct Divergence {
    span: Span,
    construct: Construct,
    user: Option<Symbol>,
}

#[derive(Default)]
pub struct Divergences {
    found: Vec<Divergence>,
    seen: FxHashSet<(Span, Option<Symbol>)>,
}

impl Elaborator<'_> {
    /// Notes a construct with two readings, and tells whether to take OpenVADL's.
    pub(super) fn follows_openvadl(&mut self, construct: Construct, tree: Tree) -> bool {
        let (span, user) = (self.syntax.span(tree), self.frame.mnemonic);
        let user = user.filter(|_| self.declaring == 0);
        if self.divergences.seen.insert((span, user)) {
            self.divergences.found.push(Divergence { span, construct, user });
        }
        self.dialect == Dialect::OpenVadl
    }
}

/// Builds the model of the instruction set that the ABI section, or else the named file, chooses.
pub fn elaborate(
    syntax: &Syntax,
    sources: &Sources,
    abi: Option<&str>,
    problems: &mut Problems,
) -> Checked<Elaborated> {
    let read = |dialect| {
        let (mut problems, mut divergences) = (problems.clone(), Divergences::default());
        let model = elaborate_as(dialect, syntax, sources, abi, &mut problems, &mut divergences);
        let model = model.map_err(|problem| problems.error(problem)).ok();
        (model.filter(|_| !problems.failed()), problems, divergences.found)
    };
    let (mut model, mut found, divergences) = read(Dialect::OpenVadl);
    if !divergences.is_empty()
        && let (Some(old), old_problems, old_divergences) = read(Dialect::FirstRelease)
    {
        match &model {
            Some(new) => {
                let changed = affecting(syntax, divergences, &old.isa, &new.isa);
                found.warn_first(changed.iter().map(Divergence::changed));
            }
            None => {
                let cause = std::mem::replace(&mut found, old_problems);
                found.warn_first(old_divergences.iter().map(|it| it.kept(&cause)));
                model = Some(old);
            }
        }
    }
    *problems = found;
    model.ok_or_else(Problem::reported)
}

/// The divergences that may be why two models differ.
fn affecting(syntax: &Syntax, mut all: Vec<Divergence>, old: &Isa, new: &Isa) -> Vec<Divergence> {
    if old == new {
        return Vec::new();
    }
    let old: FxHashMap<&str, _> = old.instructions.iter().map(|it| (&*it.name, it)).collect();
    let same = new.instructions.iter().filter(|it| old.get(&*it.name) == Some(it));
    let same: FxHashSet<&str> = same.map(|it| &*it.name).collect();
    all.retain(|it| it.user.is_none_or(|user| !same.contains(&syntax.symbols[user])));
    all
}

impl Divergence {
    fn changed(&self) -> Problem {
        let [now, formerly, help] = self.construct.readings();
        Problem::new(self.span, format!("this {now}, as in OpenVADL; in ccgen 0.1 it {formerly}"))
            .help(help)
    }

    fn kept(&self, errors: &Problems) -> Problem {
        let [openvadl, formerly, help] = self.construct.readings();
        let text = format!(
            "this {formerly}, as in ccgen 0.1; in OpenVADL it {openvadl}, \
             but read that way the description has errors"
        );
        let problem = Problem::new(self.span, text).help(help);
        match errors.first_error() {
            Some((span, text)) => problem.related(span, format!("the first is: {text}")),
            None => problem,
        }
    }
}
