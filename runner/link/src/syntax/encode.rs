//! From the readings of a line to bytes and references.

use super::expression::Expression;
use super::pattern::Claim;
use super::solve::Equation;
use super::{Reading, Syntax};
use ccgen_model::{
    Action, Callable, Effect, Expr, ExprId, FieldValues, Fixup, Graph, Instruction, InstructionId,
    Leaves, Pseudo, RelocationId, RelocationKind, Site, mask,
};
use ccgen_object::{Patch, Reference};
use std::cell::Cell;

/// What an expression stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Value {
    Constant(i128),
    /// An address. It has an offset if it is in this section and no linker can move it.
    Address {
        symbol: usize,
        addend: i64,
        offset: Option<u64>,
    },
}

/// Where a line is, and what its expressions mean there.
pub(crate) struct Place<'a> {
    pub offset: u64,
    pub evaluate: &'a dyn Fn(&Expression) -> Option<Value>,
    /// The symbol whose address is zero.
    pub origin: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Encoded {
    pub bytes: Vec<u8>,
    /// What is left to the linker, at offsets in the section.
    pub references: Vec<Reference>,
}

/// Why a reading cannot be encoded. Where readings fail differently, the greatest is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Misfit {
    Operands,
    Symbolic,
    Number(i128),
    Reach { symbol: usize, distance: i64 },
    Unevaluated,
}

/// An operand that only a fixup can fill in.
#[derive(Clone, Copy)]
struct Symbolic {
    /// The fields or parameters that it occupies.
    fields: u128,
    /// The relocations written like this one.
    brackets: Option<usize>,
    symbol: usize,
    addend: i64,
    offset: Option<u64>,
}

/// The parameters of a pseudo instruction, whose relocations are applied to constants.
struct Parameters<'a>(&'a Syntax<'a>, &'a [u64]);

impl Leaves for Parameters<'_> {
    fn param(&mut self, index: u8) -> u128 {
        self.1[usize::from(index)].into()
    }

    fn relocated(&mut self, relocation: RelocationId, address: u128) -> u128 {
        self.0.format.description().relocations[relocation.index()]
            .value_at(Site::new(address as u64, 0))
    }
}

fn without_casts(graph: &Graph, mut id: ExprId) -> Expr {
    while let Expr::ZeroExtend(a) | Expr::SignExtend(a) | Expr::Slice(a, 0) = graph[id].expr {
        id = a;
    }
    graph[id].expr
}

impl Reading {
    /// Whether it has no symbols, so that its encoding is known at once.
    pub fn is_constant(&self) -> bool {
        self.claims.iter().all(|claim| match &claim.1 {
            Claim::Exactly(_) => true,
            Claim::Operand(operand) => operand.expression.constant().is_some(),
        })
    }
}

impl Syntax<'_> {
    /// Encodes the first reading of at least `least_bytes` that needs no linker. Failing that,
    /// takes the one that gives the linker the most room.
    pub fn choose(
        &self,
        readings: &[Reading],
        least_bytes: usize,
        place: &Place,
    ) -> Result<Encoded, Misfit> {
        let mut best: Option<Encoded> = None;
        let mut misfit = Misfit::Operands;
        for reading in readings.iter().filter(|it| self.templates[it.template].bytes >= least_bytes)
        {
            match self.encode(reading, place) {
                Ok(encoded) if encoded.references.is_empty() => return Ok(encoded),
                Ok(encoded)
                    if best.as_ref().is_none_or(|best| self.room(best) < self.room(&encoded)) =>
                {
                    best = Some(encoded)
                }
                Ok(_) => {}
                Err(why) => misfit = misfit.max(why),
            }
        }
        let is_too_far = matches!(misfit, Misfit::Reach { .. } | Misfit::Operands);
        let detours =
            || readings.iter().filter(|_| is_too_far).find_map(|it| self.detour(it, place));
        best.or_else(detours).ok_or(misfit)
    }

    /// A conditional branch that does not reach its label, by way of a jump:
    /// `branch near; jump past; near: jump label; past:`. It needs no inverse of the condition.
    fn detour(&self, reading: &Reading, place: &Place) -> Option<Encoded> {
        let (isa, template) = (self.format.description(), &self.templates[reading.template]);
        let branch = match template.callable {
            Callable::Instruction(id) => &isa[id],
            Callable::Pseudo(id) => &isa[isa.pseudos[id.index()].body.last()?.instruction],
        };
        let is_branch =
            |it: &Effect| it.guard.is_some() && matches!(it.action, Action::Jump { .. });
        // Where code is scheduled by hand, nothing may be added to it.
        let is_exposed =
            |it: &Instruction| it.timing.branch_delay > 0 || it.timing.result_delay > 0;
        if !branch.effects.iter().any(is_branch) || isa.instructions.iter().any(is_exposed) {
            return None;
        }
        let (fixup, fields) = self
            .format
            .jumps()
            .iter()
            .rfind(|it| self.format.is_distance(Patch::Instruction(it.0)))?;
        let length = u64::from(isa[fixup.instruction].bytes);
        let (near, far) = (place.offset + template.bytes as u64 + length, Cell::new(None));
        let evaluate = |expression: &Expression| match (place.evaluate)(expression)? {
            Value::Address { symbol, addend, offset: offset @ Some(_) } => {
                far.set(Some(Symbolic { fields: 0, brackets: None, symbol, addend, offset }));
                Some(Value::Address { symbol, addend: 0, offset: Some(near) })
            }
            other => Some(other),
        };
        let mut encoded = self.encode(reading, &Place { evaluate: &evaluate, ..*place }).ok()?;
        let far = far.get()?;
        for to in [Symbolic { addend: 0, offset: Some(near + length), ..far }, far] {
            self.emit(fixup.instruction, fields.clone(), &[(*fixup, to)], place, &mut encoded)
                .ok()?;
        }
        Some(encoded)
    }

    fn room(&self, encoded: &Encoded) -> (bool, u32) {
        let fixups = encoded.references.iter().filter_map(|reference| match reference.patch {
            Patch::Instruction(fixup) => Some(fixup),
            _ => None,
        });
        fixups.fold((true, 0), |(customary, bits), fixup| {
            let occupied = self.format.description()[fixup.instruction].bits_read(fixup.operand);
            (
                customary && (fixup.relocation.is_none() || self.is_customary(fixup)),
                bits + occupied.count_ones(),
            )
        })
    }

    /// Whether the compiler, a pseudo instruction or an annotation pairs this relocation with
    /// this instruction.
    fn is_customary(&self, fixup: Fixup) -> bool {
        let isa = self.format.description();
        let numbers = fixup.relocation.map_or(&[][..], |id| &isa.relocations[id.index()].elf);
        let names = [&isa[fixup.instruction].name, &isa[fixup.instruction].format].map(Some);
        self.format.is_known(fixup.instruction, fixup.relocation)
            || numbers.iter().any(|it| names.contains(&it.0.as_ref()))
    }

    fn encode(&self, reading: &Reading, place: &Place) -> Result<Encoded, Misfit> {
        let template = &self.templates[reading.template];
        let graph = &*template.graph;
        let mut equations: Vec<Equation> = Vec::new();
        let mut numbers = Vec::new();
        let mut symbols = Vec::new();
        for (id, claim) in &reading.claims {
            let operand = match claim {
                Claim::Exactly(value) => {
                    equations.push((*id, *value));
                    continue;
                }
                Claim::Operand(operand) => operand,
            };
            let (symbol, addend, offset) = match (place.evaluate)(&operand.expression)
                .ok_or(Misfit::Unevaluated)?
            {
                Value::Address { symbol, addend, offset } => (symbol, addend, offset),
                Value::Constant(number)
                    if operand.brackets.is_some() || self.needs_address(reading.template, *id) =>
                {
                    let address =
                        i64::try_from(number).or(u64::try_from(number).map(|it| it as i64));
                    (place.origin, address.map_err(|_| Misfit::Number(number))?, None)
                }
                Value::Constant(number) => {
                    let bits = self
                        .bits_of(graph, *id, operand.signed, number)
                        .ok_or(Misfit::Number(number))?;
                    equations.push((*id, bits));
                    numbers.push((*id, bits, number));
                    continue;
                }
            };
            symbols.push(Symbolic {
                fields: graph.fields_read(*id),
                brackets: operand.brackets,
                symbol,
                addend,
                offset,
            });
        }
        if let Callable::Instruction(id) = template.callable {
            equations.extend(
                self.format.description()[id].selected_when.map(|condition| (condition, 1)),
            );
        }
        let symbolic = symbols.iter().fold(0, |all, symbol| all | symbol.fields);
        equations.retain(|equation| symbolic == 0 || graph.fields_read(equation.0) & symbolic == 0);
        let fields = self.solve(reading.template, &equations).ok_or_else(|| {
            let alone =
                numbers.iter().find(|it| self.solve(reading.template, &[(it.0, it.1)]).is_none());
            alone.map_or(Misfit::Operands, |number| Misfit::Number(number.2))
        })?;
        let mut encoded = Encoded::default();
        match template.callable {
            Callable::Instruction(id) => {
                let uses = symbols
                    .iter()
                    .map(|it| Some((self.fixup_for(id, it.fields, it.brackets)?, *it)));
                let uses: Vec<_> = uses.collect::<Option<_>>().ok_or(Misfit::Symbolic)?;
                let fields =
                    if uses.is_empty() { self.preferred(id, &equations, fields) } else { fields };
                self.emit(id, fields, &uses, place, &mut encoded)?;
            }
            Callable::Pseudo(id) => {
                let pseudo = &self.format.description().pseudos[id.index()];
                let blame = |why| match (why, numbers.last()) {
                    (Misfit::Operands, Some(number)) => Misfit::Number(number.2),
                    _ => why,
                };
                self.expand(pseudo, graph, &fields, &symbols, place, &mut encoded)
                    .map_err(blame)?;
            }
        }
        Ok(encoded)
    }

    /// Whether a number is an address whose encoding depends on where the instruction ends up.
    fn needs_address(&self, template: usize, id: ExprId) -> bool {
        let graph = &*self.templates[template].graph;
        match self.templates[template].callable {
            Callable::Instruction(_) => {
                !matches!(graph[id].expr, Expr::Field(_)) && graph.reads(id, Expr::Pc)
            }
            Callable::Pseudo(_) => graph.nodes.iter().any(|node| match node.expr {
                Expr::Relocated(relocation, argument) => {
                    self.depends_on_place(relocation)
                        && graph.fields_read(argument) & graph.fields_read(id) != 0
                }
                _ => false,
            }),
        }
    }

    fn depends_on_place(&self, id: RelocationId) -> bool {
        let relocation = &self.format.description().relocations[id.index()];
        relocation.kind != RelocationKind::Absolute
            || relocation.graph.reads(relocation.value, Expr::Param(1))
    }

    /// The bits of a written number, if the expression `id` is wide enough for it.
    fn bits_of(&self, graph: &Graph, id: ExprId, signed: bool, number: i128) -> Option<u64> {
        let (width, word) = (graph[id].width.min(64), self.format.description().address_width);
        let half = 1i128 << (width - 1);
        // A raw field is printed unsigned even if the instruction extends its sign.
        let may_be_negative = || {
            signed
                || width >= self.word_bits
                || graph.nodes.iter().any(|it| it.expr == Expr::SignExtend(id))
        };
        let fits = |number: i128| match number {
            0.. => number < if signed { half } else { 2 * half },
            _ => number >= -half && may_be_negative(),
        };
        let wrapped = || (number >> (word - 1) == 1).then(|| number - (1 << word));
        let number = Some(number).filter(|&it| fits(it) || width >= word && it >> width == 0);
        number
            .or_else(|| wrapped().filter(|&it| fits(it)))
            .map(|it| (it as u128 & mask(width)) as u64)
    }

    /// The fixup that puts a symbol, written with these brackets, into these fields.
    fn fixup_for(&self, id: InstructionId, fields: u128, brackets: Option<usize>) -> Option<Fixup> {
        let bare = Default::default();
        let written = brackets.map_or(&bare, |index| &self.brackets[index]);
        let alike = (0..self.brackets.len()).filter(|&index| self.brackets[index] == *written);
        let relocations = alike
            .map(|index| Some(RelocationId::new(index)))
            .chain(brackets.is_none().then_some(None));
        let graph = &self.format.description()[id].graph;
        let fitting = relocations.filter_map(|relocation| {
            let fixups = self.format.fixups(id, relocation);
            fixups.iter().copied().find(|fixup| graph.fields_read(fixup.operand) & fields != 0)
        });
        fitting.min_by_key(|&fixup| match fixup.relocation {
            Some(_) if self.is_customary(fixup) => 0,
            None => 1,
            Some(_) => {
                2 + u8::from(self.format.annotated_number(Patch::Instruction(fixup)).is_none())
            }
        })
    }

    fn expand(
        &self,
        pseudo: &Pseudo,
        graph: &Graph,
        parameters: &[u64],
        symbols: &[Symbolic],
        place: &Place,
        encoded: &mut Encoded,
    ) -> Result<(), Misfit> {
        let mut values = Vec::new();
        pseudo.graph.evaluate_all(&mut Parameters(self, parameters), &mut values);
        for step in &pseudo.body {
            let (id, instruction) =
                (step.instruction, &self.format.description()[step.instruction]);
            let mut fields = FieldValues::from_elem(0, instruction.fields.len());
            let mut uses = Vec::new();
            for &(operand, value) in &step.arguments {
                let Some(&symbol) =
                    symbols.iter().find(|it| it.fields & graph.fields_read(value) != 0)
                else {
                    let solver =
                        self.solver(id.index(), operand).filter(|_| !graph.reads(value, Expr::Pc));
                    let (bits, width) = (values[value.index()], graph[value].width);
                    if !solver.is_some_and(|solver| solver.solve_sized(bits, width, &mut fields, 0))
                    {
                        return Err(Misfit::Operands);
                    }
                    continue;
                };
                let is_parameter = |id| matches!(without_casts(graph, id), Expr::Field(_));
                let fixup = match graph.relocation_in(value) {
                    Some((relocation, argument))
                        if is_parameter(argument) && symbol.brackets.is_none() =>
                    {
                        Some(Fixup { instruction: id, operand, relocation: Some(relocation) })
                    }
                    None if is_parameter(value) => {
                        self.fixup_for(id, instruction.graph.fields_read(operand), symbol.brackets)
                    }
                    _ => None,
                };
                uses.push((fixup.ok_or(Misfit::Symbolic)?, symbol));
            }
            if uses.is_empty() && !instruction.is_selected(&fields) {
                return Err(Misfit::Operands);
            }
            self.emit(id, fields, &uses, place, encoded)?;
        }
        Ok(())
    }

    fn emit(
        &self,
        id: InstructionId,
        mut fields: FieldValues,
        uses: &[(Fixup, Symbolic)],
        place: &Place,
        encoded: &mut Encoded,
    ) -> Result<(), Misfit> {
        let isa = self.format.description();
        let pc = place.offset + encoded.bytes.len() as u64;
        for &(fixup, Symbolic { symbol, addend, offset, .. }) in uses {
            let patcher = self.format.patcher_for(fixup).ok_or(Misfit::Symbolic)?;
            let is_fixed = fixup.relocation.is_some_and(|it| !self.depends_on_place(it));
            let target = match offset.filter(|_| patcher.is_distance(isa)) {
                Some(offset) => offset.wrapping_add_signed(addend),
                None if symbol == place.origin && is_fixed => addend as u64,
                None => {
                    // In a pseudo instruction, the other part is that of an earlier step.
                    let first = encoded
                        .references
                        .iter()
                        .rfind(|it| it.symbol == symbol && it.partner.is_none());
                    let patch = Patch::Instruction(fixup);
                    let is_paired =
                        self.format.function_kind(patch) == Some(RelocationKind::Paired);
                    let partner = first.filter(|_| is_paired).map(|first| first.offset);
                    encoded.references.push(Reference {
                        offset: pc,
                        patch,
                        symbol,
                        addend,
                        partner,
                    });
                    continue;
                }
            };
            if !patcher.fill(
                isa,
                &mut fields,
                Site::new(target & mask(isa.address_width) as u64, pc),
            ) {
                let distance = target.wrapping_sub(pc) as i64;
                return Err(if is_fixed {
                    Misfit::Number(addend.into())
                } else {
                    Misfit::Reach { symbol, distance }
                });
            }
        }
        isa[id].encode(&fields, isa.big_endian, &mut encoded.bytes);
        Ok(())
    }
}
