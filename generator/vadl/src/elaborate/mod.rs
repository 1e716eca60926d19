//! Syntax to model: resolves names, checks types and builds one graph for each instruction.
//!
//! Definitions are evaluated when they are first needed, so their order does not matter. Functions,
//! aliases and exceptions are inlined where they are used.

mod abi;
mod amendments;
mod annotated;
mod builtins;
mod dialect;
mod elements;
mod expressions;
mod floats;
mod forall;
mod formats;
mod instructions;
mod meanings;
mod names;
mod operators;
mod outside;
mod parts;
mod places;
mod platform;
mod pseudos;
mod register_names;
mod registers;
mod statements;
mod tensors;
mod text;
mod timing;
mod values;

use crate::diagnostics::{Checked, Problem, Problems};
use crate::limits;
use crate::source::{Sources, Span};
use crate::syntax::{Body, Definition, DefinitionId, ScopeId, Symbol, Syntax, Tree};
pub use amendments::amend;
use ccgen_model::{Effect, ExprId, FileId, Isa, Register, Terms};
pub use dialect::elaborate;
use dialect::{Dialect, Divergences};
use formats::Instance;
use meanings::Meaning;
use names::Names;
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;
use values::Value;

/// What a description comes to.
pub struct Elaborated {
    pub isa: Isa,
    /// The names of the instruction set and of all that it extends, each before its bases.
    pub lineage: Vec<String>,
    pub memory: Option<String>,
    pub program_counter: Option<String>,
}

fn elaborate_as(
    dialect: Dialect,
    syntax: &Syntax,
    sources: &Sources,
    abi: Option<&str>,
    problems: &mut Problems,
    divergences: &mut Divergences,
) -> Checked<Elaborated> {
    let names = Names::new(syntax, abi, problems)?;
    let chosen = &syntax.definitions[names.isa];
    let isa = Isa {
        name: syntax.symbols[chosen.name.symbol].to_owned(),
        origin: sources.origin(chosen.name.span),
        ..Isa::default()
    };
    let mut this = Elaborator {
        syntax,
        sources,
        problems,
        dialect,
        divergences,
        names,
        isa,
        meanings: FxHashMap::default(),
        called: FxHashSet::default(),
        memory: None,
        code_memory: None,
        counter: None,
        counter_register: None,
        build: Terms::default(),
        frame: Frame::default(),
        env: Environment::default(),
        inlining: Vec::new(),
        declaring: 0,
        depth: 0,
        steps: 0,
    };
    this.check_annotations();
    this.declare_state()?;
    this.platform();
    this.declarations();
    this.name_registers();
    this.relocations();
    let instructions = this.instructions();
    let callables = this.pseudos(&instructions);
    this.abi(&callables);
    this.check_uncalled();
    let lineage = this.names.lineage.iter().rev().map(|&id| syntax.definitions[id].name.symbol);
    let lineage = lineage.map(|name| syntax.symbols[name].to_owned()).collect();
    let name = |id: DefinitionId| syntax.symbols[syntax.definitions[id].name.symbol].to_owned();
    let (memory, program_counter) = (this.memory.map(name), this.counter.map(name));
    Ok(Elaborated { isa: this.isa, lineage, memory, program_counter })
}

struct Elaborator<'a> {
    syntax: &'a Syntax,
    sources: &'a Sources,
    problems: &'a mut Problems,
    dialect: Dialect,
    divergences: &'a mut Divergences,
    names: Names,
    isa: Isa,
    /// What each definition came to; `None` if it has an error.
    meanings: FxHashMap<DefinitionId, Option<Meaning>>,
    called: FxHashSet<DefinitionId>,
    /// The memory that holds data, and code unless that has its own.
    memory: Option<DefinitionId>,
    code_memory: Option<DefinitionId>,
    counter: Option<DefinitionId>,
    /// The register that is also the program counter, and the counter's definition.
    counter_register: Option<(Register, DefinitionId)>,
    build: Terms,
    frame: Frame,
    env: Environment,
    /// The definitions whose bodies are being evaluated.
    inlining: Vec<DefinitionId>,
    /// How many of those are declarations, whose values are kept for later uses.
    declaring: u32,
    depth: u32,
    steps: u64,
}

/// What is known of the instruction whose graph is being built.
#[derive(Default)]
struct Frame {
    mnemonic: Option<Symbol>,
    bytes: u8,
    in_pseudo: bool,
    /// Whether it reads a memory that holds only code, which compiled code never does.
    reads_code: bool,
    effects: Vec<Effect>,
    /// The files whose registers are written lane by lane.
    lane_files: Vec<FileId>,
    /// The condition under which an exception has ended the instruction.
    raised: Option<ExprId>,
    /// Conditions, any of which makes the behaviour undefined.
    undefined: Vec<ExprId>,
    /// Each register access, by file and index.
    indexed: Vec<(FileId, ExprId)>,
    /// The index that `*` stands for, within an alias.
    star: Option<ExprId>,
    used_access_functions: FxHashSet<Symbol>,
}

/// The names that an expression can see.
#[derive(Default)]
struct Environment {
    scope: ScopeId,
    locals: Vec<(Symbol, Value)>,
    instance: Option<Rc<Instance>>,
}

impl<'a> Elaborator<'a> {
    fn definition(&self, id: DefinitionId) -> &'a Definition {
        &self.syntax.definitions[id]
    }

    /// The definitions of the instruction set and its bases, in order.
    fn members(&self) -> impl Iterator<Item = (DefinitionId, &'a Definition)> + use<'a> {
        let syntax = self.syntax;
        self.names.members.clone().into_iter().map(move |id| (id, &syntax.definitions[id]))
    }

    fn spelling(&self, symbol: Symbol) -> &'a str {
        &self.syntax.symbols[symbol]
    }

    fn fault(&self, tree: Tree, text: impl Into<String>) -> Problem {
        Problem::new(self.syntax.span(tree), text)
    }

    fn exhausted(&self) -> bool {
        self.steps > limits::EVALUATION_STEPS
    }

    fn charge(&mut self, span: Span, steps: usize) -> Checked<()> {
        self.steps += steps as u64;
        if self.exhausted() {
            let most = limits::EVALUATION_STEPS;
            let text =
                format!("the description has over {most} operations, with functions inlined");
            return Err(Problem::new(span, text));
        }
        Ok(())
    }

    /// Runs one level of a recursive evaluation.
    fn nested<T>(&mut self, span: Span, run: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        self.charge(span, 1 + self.env.locals.len() / 32)?;
        if self.depth >= limits::NESTING {
            let text = format!("this is nested more than {} deep, or uses itself", limits::NESTING);
            return Err(Problem::new(span, text));
        }
        self.depth += 1;
        let result = run(self);
        self.depth -= 1;
        result
    }

    fn within<T>(&mut self, env: Environment, run: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.env, env);
        let result = run(self);
        self.env = outer;
        result
    }

    /// Evaluates part of a definition, with the names that it sees.
    fn inside<T>(
        &mut self,
        id: DefinitionId,
        run: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> Checked<T> {
        let Definition { name, scope, .. } = *self.definition(id);
        self.charge(name.span, self.inlining.len() / 32)?;
        if let Some(first) = self.inlining.iter().position(|&other| other == id) {
            let problem =
                Problem::new(name.span, format!("`{}` uses itself", self.spelling(name.symbol)));
            let cycle = self.inlining[first + 1..].iter().take(4);
            let cycle = cycle.map(|&other| self.definition(other).name.span);
            return Err(cycle.fold(problem, |all, span| all.related(span, "through this")));
        }
        self.inlining.push(id);
        let env = Environment { scope, ..Environment::default() };
        let result = self.within(env, |this| this.nested(name.span, run));
        self.inlining.pop();
        result
    }

    /// Builds one definition's own graph, and reports any error in it.
    fn attempt<T>(
        &mut self,
        id: DefinitionId,
        run: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> Option<T> {
        if self.problems.full() || self.exhausted() && self.problems.failed() {
            return None;
        }
        (self.build, self.frame) = Default::default();
        let Definition { name, scope, body, .. } = self.definition(id);
        let env = Environment { scope: *scope, ..Environment::default() };
        let problem = match self.within(env, run) {
            Ok(result) => return Some(result),
            Err(problem) => problem,
        };
        if problem.is_unsupported() && matches!(body, Body::Instruction { .. }) {
            let label = format!("so `{}` is left out", self.spelling(name.symbol));
            self.problems.warn(problem.related(name.span, label));
        } else {
            self.problems.error(problem);
        }
        None
    }
}
