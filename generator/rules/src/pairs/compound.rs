//! Writes a run as an instruction on pairs, with the table that turns it back into its steps.

use super::bytes::Bytes;
use super::run::{Operand, Run, Step};
use ccgen_model::{
    Action, BinaryOp, Effect, Expr, ExprId, Field, FieldId, FileId, Instruction, Node, Register,
    Terms, Text,
};
use ccgen_tables::{Part, PartField, Variant};

/// The width of a field that names a pair.
pub const OPERAND_BITS: u8 = 6;

/// A compound without a name or an encoding, and what it consists of.
pub struct Draft {
    pub instruction: Instruction,
    pub variant: Variant,
}

/// Turns the leaves of a run into a compound's registers and fields.
struct Writer<'a> {
    bytes: &'a Bytes<'a>,
    run: &'a Run<'a>,
    /// The operands, in the order of their fields. One field for all constants follows.
    operands: Vec<Operand>,
    terms: Terms,
}

impl Writer<'_> {
    fn file(&self, operand: Operand) -> FileId {
        self.run.wide_file.filter(|_| operand == Operand::Wide).unwrap_or(self.bytes.pairs)
    }

    fn field(&self, operand: Operand) -> Option<FieldId> {
        self.operands.iter().position(|&it| it == operand).map(FieldId::new)
    }

    fn index(&mut self, operand: Operand) -> ExprId {
        let field = self.field(operand).unwrap_or_default();
        self.terms.node(Expr::Field(field), OPERAND_BITS)
    }

    /// A value of which nothing is known, for what a temporary or the scratch register holds.
    fn unknown(&mut self) -> ExprId {
        self.terms.register(Register { file: self.bytes.unknown, index: 0 }, 16)
    }

    fn constants(&mut self) -> ExprId {
        let field = FieldId::new(self.operands.len());
        self.terms.node(Expr::Field(field), self.run.constants.iter().sum())
    }

    /// Copies a term of the run, in terms of the compound's registers and fields.
    fn import(&mut self, root: ExprId) -> ExprId {
        // `leaf` adds to `self.terms`, which the import has borrowed, so they are lent back for each call.
        let (run, mut terms) = (self.run, std::mem::take(&mut self.terms));
        let copy = terms.import(&run.terms.graph, &[root], |terms, node| {
            std::mem::swap(terms, &mut self.terms);
            let leaf = self.leaf(node);
            std::mem::swap(terms, &mut self.terms);
            leaf
        });
        self.terms = terms;
        copy[0]
    }

    fn leaf(&mut self, Node { expr, width }: Node) -> Option<ExprId> {
        Some(match expr {
            Expr::Param(number) if number == Operand::Reserved as u8 => self.unknown(),
            Expr::Param(number) => {
                let operand = Operand::ALL[usize::from(number)];
                // A goal may name an operand that no step reads. Its value then cannot matter.
                if self.field(operand).is_none() {
                    return Some(self.terms.constant(0, width));
                }
                let index = self.index(operand);
                self.terms.node(Expr::Register(self.file(operand), index), width)
            }
            Expr::Field(number) => {
                let (all, low) =
                    (self.constants(), self.run.constants[..number.index()].iter().sum());
                self.terms.slice(all, low, width)
            }
            _ => return None,
        })
    }

    fn effects(&mut self, results: &[Operand]) -> Vec<Effect> {
        let (run, mut actions) = (self.run, Vec::new());
        for operand in self.operands.clone() {
            let value = run.values[operand as usize];
            if run.terms[value].expr != Expr::Param(operand as u8) {
                // No rule may take what is left in a temporary for a result.
                let value =
                    if results.contains(&operand) { self.import(value) } else { self.unknown() };
                let (file, index) = (self.file(operand), self.index(operand));
                actions.push((None, Action::Register { file, index, low: 0, value }));
            }
        }
        for &(Register { file, index }, value) in &run.state {
            let (index, value) = (self.terms.constant(index.into(), 16), self.import(value));
            actions.push((None, Action::Register { file, index, low: 0, value }));
        }
        for store in &run.stores {
            let [address, value] = [store.address, store.value].map(|it| self.import(it));
            actions.push((None, Action::Memory { address, value }));
        }
        for &(guard, target) in &run.jumps {
            actions.push((
                guard.map(|it| self.import(it)),
                Action::Jump { target: self.import(target) },
            ));
        }
        actions.into_iter().map(|(guard, action)| Effect { guard, action }).collect()
    }

    /// The condition on the fields under which the steps do not do what the run says.
    fn undefined_when(&mut self) -> ExprId {
        let run = self.run;
        let mut conditions = Vec::from_iter(run.conditions.iter().map(|&it| self.import(it)));
        for pair in &run.apart {
            let [a, b] = pair.map(|it| self.index(it));
            let same = self.terms.binary(BinaryOp::Eq, a, b);
            conditions.push(self.terms.not(same));
        }
        let holds = self.terms.all(conditions).unwrap_or_else(|| self.terms.truth(true));
        self.terms.not(holds)
    }

    /// A step as a part of the compound: what fills each field of its instruction.
    fn part(&mut self, step: &Step) -> Part {
        let (bytes, primitive) = (self.bytes, step.primitive);
        let count = bytes.isa[primitive.instruction].fields.len();
        let value = |field: FieldId| {
            let port = primitive.ports.iter().position(|it| it.field == Some(field));
            let constant = primitive.constants.iter().position(|&it| it == field);
            match (port, constant) {
                (Some(port), _) => {
                    let operand = step.halves[port].operand;
                    let encoding = |pair| step.encoding(bytes, port, pair).unwrap_or(0);
                    let class = self.run.classes[operand as usize];
                    let end = (u64::BITS - class.leading_zeros()) as u16;
                    match self.field(operand) {
                        Some(operand) => PartField::Register {
                            operand,
                            encodings: (0..end).map(encoding).collect(),
                        },
                        None => PartField::Fixed(encoding(end - 1).into()),
                    }
                }
                (None, Some(at)) => match self.run.terms.value(step.constants[at]) {
                    Some(value) => PartField::Fixed(value as u64),
                    None => PartField::Computed(self.import(step.constants[at])),
                },
                (None, None) => {
                    let domain = primitive.case.domains[field.index()].as_ref();
                    PartField::Fixed(domain.map_or(0, |values| values[0].into()))
                }
            }
        };
        let fields = (0..count).map(FieldId::new).map(value).collect();
        Part { instruction: primitive.instruction, fields, fixups: Vec::new() }
    }

    fn assembly(&mut self) -> Vec<Text> {
        let mut texts = Vec::new();
        for operand in self.operands.clone() {
            texts.push(Text::Register { file: self.file(operand), index: self.index(operand) });
        }
        if !self.run.constants.is_empty() {
            texts.push(Text::Number { value: self.constants(), signed: false, radix: 10 });
        }
        texts
    }
}

/// The compound for a run. Of the operands that it changes, any but `results` is a temporary.
pub fn draft(bytes: &Bytes, run: &Run, results: &[Operand]) -> Draft {
    let mut operands = Operand::ALL.to_vec();
    operands.retain(|&it| it != Operand::Reserved && run.names(it));
    draft_on(bytes, run, operands, results)
}

/// The same, with a field for each of `operands`.
pub fn draft_on(bytes: &Bytes, run: &Run, operands: Vec<Operand>, results: &[Operand]) -> Draft {
    let mut writer = Writer { bytes, run, operands, terms: Terms::default() };
    let (effects, undefined) = (writer.effects(results), writer.undefined_when());
    let steps = || run.steps.iter().map(|step| &bytes.isa[step.primitive.instruction]);

    let field = |name: String, at: usize, width| Field {
        name,
        pieces: vec![(OPERAND_BITS * at as u8, width)],
    };
    let named = writer.operands.iter().enumerate();
    let mut fields = Vec::from_iter(
        named.map(|(at, it)| field(format!("{it:?}").to_lowercase(), at, OPERAND_BITS)),
    );
    if !run.constants.is_empty() {
        fields.push(field("constant".into(), fields.len(), run.constants.iter().sum()));
    }
    let mut assembly = Vec::new();
    for text in writer.assembly() {
        assembly.extend([Text::Literal(if assembly.is_empty() { " " } else { ", " }.into()), text]);
    }
    let cycles = steps().map(|it| it.cycles_at_reset(&vec![0; it.fields.len()])).sum::<u32>();
    let cycles = (cycles > 1).then(|| writer.terms.constant(cycles.into(), 32));
    let classes = writer.operands.iter().map(|&it| run.classes[it as usize]).collect();
    let mut instruction = Instruction {
        origin: steps().next().map(|it| it.origin.clone()).unwrap_or_default(),
        format: "Compound".into(),
        bytes: run.length,
        fields,
        effects,
        undefined_when: writer.terms.value(undefined).is_none().then_some(undefined),
        assembly: Text::Sequence(assembly),
        ..Instruction::default()
    };
    instruction.timing.cycles = cycles;
    instruction.traits.clobbers.extend(steps().flat_map(|it| &it.traits.clobbers));
    let parts = run.steps.iter().map(|step| writer.part(step)).collect();
    instruction.graph = writer.terms.graph;
    Draft { instruction, variant: Variant { classes, parts } }
}
