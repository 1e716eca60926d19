//! Pseudo instructions, the ABI's sequences, and relocations.

use super::Elaborator;
use super::instructions::Instructions;
use super::meanings::Meaning;
use super::names::contents;
use super::text::text_roots;
use super::values::{Type, Value};
use crate::diagnostics::{Checked, Problem};
use crate::limits;
use crate::syntax::{Binding, Body, Definition, DefinitionId, Kind, Name, PseudoRole, Tree};
use ccgen_model::{
    Action, Callable, Expr, ExprId, FieldId, Instruction, InstructionId, Parameter, Pseudo,
    PseudoId, PseudoStep, Relocation, RelocationId, RelocationKind,
};
use rustc_hash::FxHashMap;

/// What the ABI can name as its call, its return and so on.
pub type Callables = FxHashMap<DefinitionId, Callable>;

impl Elaborator<'_> {
    pub(super) fn relocations(&mut self) {
        for (id, definition) in self.members() {
            let Body::Relocation { parameters, result, value } = &definition.body else { continue };
            if let Some(built) =
                self.attempt(id, |this| this.relocation(definition, parameters, *result, *value))
            {
                let meaning = Meaning::Relocation(RelocationId::new(self.isa.relocations.len()));
                self.meanings.insert(id, Some(meaning));
                self.isa.relocations.push(built);
            }
        }
    }

    fn relocation(
        &mut self,
        definition: &Definition,
        parameters: &[Binding],
        result: Tree,
        body: Tree,
    ) -> Checked<Relocation> {
        let fault = |text: &str| Err(Problem::new(definition.name.span, text));
        if !(1..=2).contains(&parameters.len()) {
            return fault("a relocation takes a symbol, and perhaps the instruction's address");
        }
        if self.isa.relocations.len() >= limits::INSTRUCTIONS {
            return fault("there are too many relocations");
        }
        self.bind_parameters(parameters)?;
        let value = self.result(result, body)?;
        let mut value = self.sized(value, body)?.id;
        let graph = self.build.finish(vec![&mut value]);
        if graph.nodes.iter().any(|node| matches!(node.expr, Expr::Register(..) | Expr::Memory(_)))
        {
            return fault("a relocation cannot read registers or memory");
        }
        let kinds = [
            ("paired", RelocationKind::Paired),
            ("relative", RelocationKind::Relative),
            ("global offset", RelocationKind::GlobalOffset),
        ];
        let kind = kinds.iter().find(|kind| self.is_annotated(definition, kind.0));
        let mut elf = Vec::new();
        for values in self.annotations(definition, "elf relocation") {
            let &[number, ref places @ ..] = values else { continue };
            let number = self.bounded(number)?;
            elf.extend(places.is_empty().then_some((None, number)));
            for &name in places {
                elf.push((Some(self.string(name)?), number));
            }
        }
        let name = self.spelling(definition.name.symbol).to_owned();
        let syntax = match self.annotations(definition, "syntax").last() {
            Some(&[template]) => around_symbol(&self.string(template)?, &name),

            Some(&[before, after]) => Some((self.string(before)?, self.string(after)?)),
            _ => None,
        };
        Ok(Relocation {
            name,
            kind: kind.map_or(RelocationKind::Absolute, |kind| kind.1),
            graph,
            value,
            elf,
            syntax,
        })
    }

    /// Makes the parameters visible, as leaves of the graph.
    fn bind_parameters(&mut self, parameters: &[Binding]) -> Checked<Vec<Parameter>> {
        let mut bound = Vec::new();
        for (number, &(name, ty)) in parameters.iter().enumerate() {
            let ty = self.sized_type(ty)?;
            let leaf = self.build.node(Expr::Param(number as u8), ty.width);
            self.env.locals.push((name.symbol, Value::typed(leaf, ty)));
            bound.push(Parameter {
                name: self.spelling(name.symbol).to_owned(),
                width: ty.width,
                signed: ty.is_signed(),
            });
        }
        Ok(bound)
    }

    pub(super) fn pseudos(&mut self, instructions: &Instructions) -> Callables {
        let mut callables: Callables = instructions
            .ids
            .iter()
            .map(|(&id, &built)| (id, Callable::Instruction(built)))
            .collect();
        let syntax = self.syntax;
        let in_abi = self
            .names
            .abi
            .into_iter()
            .flat_map(|abi| syntax.scopes[contents(syntax, abi)].definitions.iter().copied());
        for id in self.names.members.clone().into_iter().chain(in_abi) {
            let Body::Pseudo { role, ref parameters, body } = self.definition(id).body else {
                continue;
            };
            if let Some(built) =
                self.attempt(id, |this| this.pseudo(id, role, parameters, body, instructions))
            {
                callables.insert(id, Callable::Pseudo(PseudoId::new(self.isa.pseudos.len())));
                self.isa.pseudos.push(built);
            }
        }
        callables
    }

    fn pseudo(
        &mut self,
        id: DefinitionId,
        role: PseudoRole,
        parameters: &[Binding],
        body: Tree,
        instructions: &Instructions,
    ) -> Checked<Pseudo> {
        let Definition { name, .. } = *self.definition(id);
        let mut pseudo = Pseudo {
            name: self.spelling(name.symbol).to_owned(),
            origin: self.sources.origin(name.span),
            parameters: self.bind_parameters(parameters)?,
            ..Pseudo::default()
        };
        (self.frame.in_pseudo, self.frame.mnemonic) = (true, Some(name.symbol));
        self.list_steps(body, instructions, &mut pseudo.body)?;
        match instructions.assemblies.get(&id) {
            Some(&assembly) => pseudo.assembly = Some(self.assembly(self.definition(assembly))?),
            None if role == PseudoRole::Pseudo => {
                self.problems.warn(Problem::new(
                    name.span,
                    format!("`{}` has no assembly, so it cannot be written", pseudo.name),
                ));
            }
            None => {}
        }
        let arguments = pseudo.body.iter_mut().flat_map(|step| &mut step.arguments);
        let mut roots: Vec<&mut ExprId> = arguments.map(|argument| &mut argument.1).collect();
        if let Some(text) = &mut pseudo.assembly {
            text_roots(text, &mut roots);
        }
        pseudo.graph = self.build.finish(roots);
        Ok(pseudo)
    }

    fn list_steps(
        &mut self,
        tree: Tree,
        instructions: &Instructions,
        steps: &mut Vec<PseudoStep>,
    ) -> Checked<()> {
        if steps.len() > limits::LIST {
            return Err(self.fault(tree, format!("this is past {} instructions", limits::LIST)));
        }
        self.nested(self.syntax.span(tree), |this| match this.syntax.parts(tree) {
            (Kind::Block, parts) => {
                parts.iter().try_for_each(|&part| this.list_steps(part, instructions, steps))
            }
            (Kind::Let(name, status), &[value, body]) => {
                this.bind(name, status, value, |this| this.list_steps(body, instructions, steps))
            }
            (Kind::Issue, &[callee, ref arguments @ ..]) => {
                let id = this.callee(callee)?;
                if let Body::Pseudo { parameters, .. } = &this.definition(id).body {
                    let positional = this.in_order(parameters, arguments, tree)?;
                    return this.nested_pseudo(id, &positional, tree, instructions, steps);
                }
                let instruction = instructions.ids.get(&id).copied();
                let instruction = instruction.ok_or_else(|| this.not_an_instruction(id, callee))?;
                this.step(instruction, arguments).map(|step| steps.push(step))
            }
            _ => {
                let (callee, arguments) = this.call_parts(tree);
                let id = this.callee(callee)?;
                this.nested_pseudo(id, &arguments, tree, instructions, steps)
            }
        })
    }

    fn callee(&mut self, tree: Tree) -> Checked<DefinitionId> {
        let name = self.syntax.name(tree).ok_or_else(|| {
            self.fault(tree, "a pseudo instruction can only list instructions, as in `Add{d = 1}`")
        })?;
        self.find(name, "instruction")
    }

    /// The error for naming what is no instruction, or one that could not be built.
    pub(super) fn not_an_instruction(&self, id: DefinitionId, tree: Tree) -> Problem {
        let Definition { name, body, .. } = self.definition(id);
        match body {
            Body::Instruction { .. } | Body::Pseudo { .. } => Problem::reported(),
            _ => {
                self.fault(tree, format!("`{}` is not an instruction", self.spelling(name.symbol)))
            }
        }
    }

    /// Named arguments, in the order of the parameters.
    fn in_order(&self, parameters: &[Binding], named: &[Tree], tree: Tree) -> Checked<Vec<Tree>> {
        let value = |(name, _): &Binding| {
            let given =
                named.chunks(2).find(|pair| self.syntax.kind(pair[0]) == Kind::Name(name.symbol));
            given.map(|pair| pair[1]).ok_or_else(|| {
                self.fault(tree, format!("`{}` is not given", self.spelling(name.symbol)))
            })
        };
        parameters.iter().map(value).collect()
    }

    fn nested_pseudo(
        &mut self,
        id: DefinitionId,
        arguments: &[Tree],
        tree: Tree,
        instructions: &Instructions,
        steps: &mut Vec<PseudoStep>,
    ) -> Checked<()> {
        let Body::Pseudo { parameters, body, .. } = &self.definition(id).body else {
            return Err(self
                .fault(tree, "this is not a pseudo instruction")
                .help("an instruction is listed as `Name{field = value}`"));
        };
        self.invoke(id, parameters, arguments, tree, |this| {
            this.list_steps(*body, instructions, steps)
        })
    }

    fn step(&mut self, instruction: InstructionId, named: &[Tree]) -> Checked<PseudoStep> {
        let mut arguments = Vec::new();
        for pair in named.chunks(2) {
            let name = self.syntax.name(pair[0]).ok_or_else(Problem::reported)?;
            self.charge(name.span, self.isa[instruction].graph.nodes.len() / 4)?;
            let operand = self.operand(&self.isa[instruction], name)?;
            let ty = Type::bits(self.isa[instruction].graph[operand].width);
            let value = match self.evaluate(pair[1])? {
                // A sequence is only a hint, which is checked against what its instructions do.
                Value::Typed(value) if value.ty.width != ty.width => {
                    self.problems.warn(self.mismatch(
                        pair[1],
                        &ty.to_string(),
                        &Value::Typed(value),
                    ));
                    self.build.resize(value.id, ty.width, value.ty.is_signed())
                }
                value => self.convert(value, ty, pair[1])?,
            };
            let callee = &self.isa[instruction];
            let written = callee.effects.iter().filter_map(|effect| match effect.action {
                Action::Register { file, index, .. } => Some(Expr::Register(file, index)),
                _ => None,
            });
            for access in callee.graph.nodes.iter().map(|node| node.expr).chain(written) {
                if let Expr::Register(file, index) = access
                    && index == operand
                {
                    self.frame.indexed.push((file, value));
                }
            }
            arguments.push((operand, value));
        }
        Ok(PseudoStep { instruction, arguments })
    }

    /// An open field or an access function, in the instruction's own graph.
    fn operand(&self, instruction: &Instruction, name: Name) -> Checked<ExprId> {
        let text = self.spelling(name.symbol);
        let field =
            instruction.fields.iter().position(|field| field.name == text).and_then(|position| {
                let leaf = Expr::Field(FieldId::new(position));
                instruction.graph.nodes.iter().position(|node| node.expr == leaf).map(ExprId::new)
            });
        let functions = instruction.access_functions.iter();
        field
            .or(functions.clone().find(|function| function.0 == text).map(|function| function.1))
            .ok_or_else(|| {
                let known = instruction
                    .fields
                    .iter()
                    .map(|field| &field.name)
                    .chain(functions.map(|function| &function.0));
                Problem::new(
                    name.span,
                    format!("`{}` has no open field `{text}`", instruction.name),
                )
                .suggest(text, known)
            })
    }
}

/// What a template such as `%{}({})` puts around the symbol, which is its last hole. An earlier hole
/// is the relocation's name.
fn around_symbol(template: &str, name: &str) -> Option<(String, String)> {
    let (before, after) = template.rsplit_once("{}")?;
    Some((before.replace("{}", name), after.to_owned()))
}
