//! Instructions, each from its behaviour, its encoding and its assembly.

use super::Elaborator;
use super::formats::{Format, Instance};
use super::text::text_roots;
use super::values::Value;
use crate::diagnostics::{Checked, Problem};
use crate::limits;
use crate::overlap::{Clash, clashes};
use crate::syntax::{Binding, Body, Definition, DefinitionId, Name, Tree};
use ccgen_model::{
    Action, BinaryOp, Expr, ExprId, FieldId, Instruction, InstructionId, Text, Traits,
};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// The instructions that were built, and the syntax of instructions and pseudo instructions.
#[derive(Default)]
pub struct Instructions {
    pub ids: FxHashMap<DefinitionId, InstructionId>,
    pub assemblies: FxHashMap<DefinitionId, DefinitionId>,
    encodings: FxHashMap<DefinitionId, DefinitionId>,
}

impl Elaborator<'_> {
    pub(super) fn instructions(&mut self) -> Instructions {
        let mut found = Instructions::default();
        for (id, definition) in self.members() {
            if matches!(definition.body, Body::Encoding(_) | Body::Assembly(_)) {
                self.attempt(id, |this| this.attach(id, &mut found));
            }
        }
        let (mut encodings, mut definitions) = (Vec::new(), Vec::new());
        for (id, definition) in self.members() {
            let Body::Instruction { format, behaviour, written } = definition.body else {
                continue;
            };
            if let Some(mut built) =
                self.attempt(id, |this| this.instruction(id, format, behaviour, &found))
            {
                built.definition = (written.expansion != 0).then(|| self.sources.place(written));
                found.ids.insert(id, InstructionId::new(self.isa.instructions.len()));
                self.isa.instructions.push(built);
                definitions.push(definition);
                encodings.push(self.definition(found.encodings[&id]).name);
            }
        }
        self.give_way(&definitions);
        self.check_overlaps(&encodings);
        for &id in &self.syntax.scopes[0].definitions {
            let Definition { name, body, .. } = self.definition(id);
            if matches!(
                body,
                Body::Instruction { .. }
                    | Body::Encoding(_)
                    | Body::Assembly(_)
                    | Body::Pseudo { .. }
            ) {
                self.problems
                    .error(Problem::new(name.span, "this belongs inside an instruction set"));
            }
        }
        found
    }

    /// Files an encoding or an assembly under its instruction.
    fn attach(&mut self, id: DefinitionId, found: &mut Instructions) -> Checked<()> {
        let Definition { name, body, .. } = self.definition(id);
        let (owner, text) = (self.find(*name, "instruction")?, self.spelling(name.symbol));
        let (table, what) = match (body, &self.definition(owner).body) {
            (Body::Encoding(_), Body::Instruction { .. }) => (&mut found.encodings, "encoding"),
            (Body::Assembly(_), Body::Instruction { .. } | Body::Pseudo { .. }) => {
                (&mut found.assemblies, "assembly")
            }
            _ => return Err(Problem::new(name.span, format!("`{text}` is not an instruction"))),
        };
        match table.insert(owner, id) {
            Some(first) => Err(Problem::new(name.span, format!("`{text}` has a second {what}"))
                .related(self.definition(first).name.span, "this is the first")),
            None => Ok(()),
        }
    }

    fn instruction(
        &mut self,
        id: DefinitionId,
        format: Name,
        behaviour: Tree,
        found: &Instructions,
    ) -> Checked<Instruction> {
        let definition = self.definition(id);
        let name = self.spelling(definition.name.symbol);
        if self.isa.instructions.len() >= limits::INSTRUCTIONS {
            self.steps = u64::MAX / 2;
            return Err(Problem::new(
                definition.name.span,
                format!("there are over {} instructions", limits::INSTRUCTIONS),
            ));
        }
        let lacks = |what: &str, example: &str| {
            Problem::new(definition.name.span, format!("`{name}` has no {what}"))
                .help(format!("add `{what} {name} = {example}`"))
        };
        let encoding = self.definition(
            *found.encodings.get(&id).ok_or_else(|| lacks("encoding", "{ field = value }"))?,
        );
        let assembly = self
            .definition(*found.assemblies.get(&id).ok_or_else(|| lacks("assembly", "(mnemonic)"))?);
        let layout = self.find(format, "format").and_then(|found| self.format(found, format))?;
        if !layout.ty.width.is_multiple_of(8) {
            let text = format!(
                "an instruction is whole bytes, but this format has {} bits",
                layout.ty.width
            );
            return Err(Problem::new(format.span, text));
        }
        let mut instruction = Instruction {
            name: name.to_owned(),
            origin: self.sources.origin(definition.name.span),
            format: self.spelling(format.symbol).to_owned(),
            bytes: layout.ty.width / 8,
            ..Instruction::default()
        };
        (self.frame.mnemonic, self.frame.bytes) = (Some(definition.name.symbol), instruction.bytes);
        let Body::Encoding(entries) = &encoding.body else { return Err(Problem::reported()) };
        self.env.scope = encoding.scope;
        let instance = self.encode(layout, entries, &mut instruction)?;
        self.env.instance = Some(instance.clone());
        let selected = self
            .annotation_value(encoding, "select when")
            .map(|tree| self.condition(tree))
            .transpose()?;
        instruction.selected_when =
            selected.filter(|&condition| self.build.value(condition) != Some(1));

        self.env.scope = definition.scope;
        self.perform(behaviour)?;
        instruction.effects = std::mem::take(&mut self.frame.effects);
        instruction.undefined_when = self.undefined_when(definition, &instance)?;
        instruction.timing = self.timing(definition)?;
        instruction.traits = self.traits(definition, encoding)?;
        instruction.assembly = self.assembly(assembly)?;
        for &(name, tree) in &instance.format.access_functions {
            if let Value::Typed(value) = self.format_member(instance.clone(), name.symbol, tree)? {
                instruction
                    .access_functions
                    .push((self.spelling(name.symbol).to_owned(), value.id));
            }
        }
        for &(name, tree) in &instance.format.encoders {
            let position = self.field_position(&instance.format, name)?;
            let (field, ty) = (instance.fields[position], instance.format.fields[position].ty);
            let value = self.in_format(instance.clone(), |this| this.evaluate_as(tree, ty))?;
            if let Expr::Field(id) = self.build.graph[field].expr
                && value != field
            {
                instruction.encoders.push((id, value));
            }
        }
        let mut fields = instance.fields.clone();
        fields.retain(|&field| self.build.value(field).is_none());
        instruction.graph =
            self.build.finish(roots(&mut instruction).into_iter().chain(&mut fields).collect());
        // The compiler must take an instruction that is only for assembly to be always undefined.
        // `1 | condition` is left unfolded, so that validation can still find the chip's own condition.
        let graph = &mut instruction.graph;
        if let Some(own) = instruction.undefined_when.filter(|_| instruction.traits.assembly_only)
            && graph[own].expr != Expr::Const(1)
        {
            let always = graph.push(Expr::Const(1), 1);
            instruction.undefined_when =
                Some(graph.push(Expr::Binary(BinaryOp::Or, always, own), 1));
        }
        Ok(instruction)
    }

    /// Fixes the fields that the encoding lists, and leaves the others open.
    fn encode(
        &mut self,
        format: Rc<Format>,
        entries: &[Binding],
        instruction: &mut Instruction,
    ) -> Checked<Rc<Instance>> {
        let mut values = vec![None; format.fields.len()];
        for &(name, tree) in entries {
            let position = self.field_position(&format, name)?;
            let field = &format.fields[position];
            let value = self.evaluate_as(tree, field.ty)?;
            let mut bits = self
                .build
                .value(value)
                .ok_or_else(|| self.fault(tree, "an encoding needs a constant"))?;
            if values[position].replace(value).is_some() {
                return Err(Problem::new(
                    name.span,
                    format!("`{}` is encoded twice", field.bits.name),
                ));
            }
            for &(low, length) in field.bits.pieces.iter().rev() {
                instruction.fixed_mask |= ccgen_model::mask(length) << low;
                instruction.fixed_bits |= (bits & ccgen_model::mask(length)) << low;
                bits = bits.unbounded_shr(length.into());
            }
        }
        let mut fields = Vec::new();
        for (field, value) in format.fields.iter().zip(values) {
            self.charge(field.name.span, 1)?;
            if value.is_none() && field.ty.width > 64 {
                return Err(Problem::new(
                    field.name.span,
                    "an operand's field has at most 64 bits",
                ));
            }
            fields.push(value.unwrap_or_else(|| {
                instruction.fields.push(field.bits.clone());
                self.build
                    .node(Expr::Field(FieldId::new(instruction.fields.len() - 1)), field.ty.width)
            }));
        }
        Ok(Rc::new(Instance { format, fields }))
    }

    pub(super) fn assembly(&mut self, assembly: &Definition) -> Checked<Text> {
        let Body::Assembly(tree) = assembly.body else { return Err(Problem::reported()) };
        self.env.scope = assembly.scope;
        Ok(self.evaluate_text(tree)?.to_text())
    }

    /// What the annotations exclude, and the predicates of the access functions in use.
    fn undefined_when(
        &mut self,
        definition: &Definition,
        instance: &Rc<Instance>,
    ) -> Checked<Option<ExprId>> {
        let mut predicates = instance.format.predicates.clone();
        predicates
            .retain(|predicate| self.frame.used_access_functions.contains(&predicate.0.symbol));
        let mut excluded = std::mem::take(&mut self.frame.undefined);
        for &tree in self.annotations(definition, "undefined when").flatten() {
            excluded.push(self.condition(tree)?);
        }
        for &tree in self.annotations(definition, "require").flatten() {
            let holds = self.condition(tree)?;
            excluded.push(self.build.not(holds));
        }
        for (_, tree) in predicates {
            let holds = self.in_format(instance.clone(), |this| this.condition(tree))?;
            excluded.push(self.build.not(holds));
        }
        let any = excluded.into_iter().reduce(|a, b| self.build.or(a, b));
        let any = any.filter(|&any| self.build.value(any) != Some(0));
        Ok(any.or_else(|| self.is_assembly_only(definition).then(|| self.build.truth(true))))
    }

    fn is_assembly_only(&self, definition: &Definition) -> bool {
        self.frame.reads_code || self.is_annotated(definition, "assembly only")
    }

    fn traits(&mut self, definition: &Definition, encoding: &Definition) -> Checked<Traits> {
        let clobbers = Vec::from_iter(self.annotations(definition, "clobbers").flatten().copied());
        Ok(Traits {
            clobbers: self.fixed_registers(&clobbers)?,
            trap: self.is_annotated(definition, "trap"),
            assembly_only: self.is_assembly_only(definition),
            replaceable: self.is_annotated(definition, "replaceable"),
            fence: self.is_annotated(definition, "fence"),
            atomic: self.is_annotated(definition, "atomic"),
            exclusive: self.is_annotated(definition, "exclusive"),
            cranelift_needs: self.annotated_string(definition, "cranelift needs")?,
            inexact_float: self.is_annotated(definition, "inexact float"),
            assigned_encoding: [definition, encoding]
                .iter()
                .any(|part| self.is_annotated(part, "assigned encoding")),
            alignment: self.annotated_alignment(definition)?,
            elf_relocation: self.annotated_number(definition, "elf relocation")?,
        })
    }

    /// Reports encodings between which a decoder cannot choose.
    fn check_overlaps(&mut self, encodings: &[Name]) {
        for Clash { first, second, identical } in clashes(&self.isa) {
            let (a, b) = (&self.isa.instructions[first], &self.isa.instructions[second]);
            let relation = if identical {
                "has the same encoding as"
            } else {
                "has an encoding that overlaps that of"
            };
            let problem = Problem::new(
                encodings[second].span,
                format!("`{}` {relation} `{}`", b.name, a.name),
            )
            .related(encodings[first].span, "this is the other")
            .help("fix one more field in either, or tell them apart with `[select when : ...]`");
            if identical { self.problems.error(problem) } else { self.problems.warn(problem) }
        }
    }
}

/// Every expression that an instruction refers to.
fn roots(instruction: &mut Instruction) -> Vec<&mut ExprId> {
    let mut roots: Vec<_> =
        instruction.access_functions.iter_mut().map(|function| &mut function.1).collect();
    roots.extend(instruction.encoders.iter_mut().map(|encoder| &mut encoder.1));
    roots.extend(&mut instruction.selected_when);
    roots.extend(&mut instruction.undefined_when);
    roots.extend(&mut instruction.timing.cycles);
    text_roots(&mut instruction.assembly, &mut roots);
    for effect in &mut instruction.effects {
        roots.extend(&mut effect.guard);
        match &mut effect.action {
            Action::Register { index: place, value, .. }
            | Action::Memory { address: place, value } => {
                roots.extend([place, value]);
            }
            Action::Jump { target } => roots.push(target),
            Action::Raise { .. } => {}
        }
    }
    roots
}
