//! Sequences that put a symbol's address in a register: the ABI's if it works, else one of ours.

use crate::catalogue::Catalogue;
use crate::inverses::pack;
use crate::rule::Rule;
use crate::terms::Terms;
use crate::world::World;
use ccgen_ir::Op;
use ccgen_ir::machine::{BankId, FormId, Input, Sequence, Source, Step, Yield};
use ccgen_model::{
    Arguments, BinaryOp, Callable, Expr, ExprId, FieldId, FieldValues, Fixup, Method, Patcher,
    Pseudo, PseudoStep, Register, Relocation, RelocationId, Site, Solver, mask,
};
use std::collections::VecDeque;

/// A rule that sets, or adds, the bits of one field at some position.
#[derive(Clone, Copy)]
struct Chunk<'a> {
    rule: &'a Rule,
    field: FieldId,
    /// The packed fields around it.
    base: u64,
    low: u8,
    width: u8,
    signed: bool,
}

#[derive(Clone)]
enum Move<'a> {
    /// With the value of its field.
    Chunk(Chunk<'a>, ExprId),
    Shift(Rule),
}

/// The last moves of a sequence, last first, and what the earlier ones must compute.
#[derive(Clone)]
struct Plan<'a> {
    moves: Vec<Move<'a>>,
    rest: ExprId,
    /// The bits of `rest` that may be set.
    bits: (u8, u8),
}

fn chunks(rule: &Rule) -> Vec<Chunk<'_>> {
    let [constants] = &rule.constants[..] else { return Vec::new() };
    let (encoder, Method::Linear(lines)) = (&constants.encoder, &constants.encoder.method) else {
        return Vec::new();
    };
    let chunk = |line: &ccgen_model::Linear| {
        let mut start = 0;
        let &(field, width) = encoder.fields.iter().find(|field| {
            start += field.1;
            line.flips.iter().copied().eq(start - field.1..start)
        })?;
        let (low, own) =
            (line.step.trailing_zeros() as u8, (mask(width) as u64) << (start - width));
        let least = (line.step << (width - 1)).wrapping_neg() & mask(encoder.widths[0]) as u64;
        let signed = line.base & own == 1 << (start - 1) && line.first == least;
        let plain = signed || (line.base & own == 0 && line.first == 0);
        (plain && line.step.is_power_of_two()).then_some(Chunk {
            rule,
            field,
            base: line.base & !own,
            low,
            width,
            signed,
        })
    };
    lines.iter().filter_map(chunk).collect()
}

/// The operation with which a rule joins a constant to a register, counting insertion as `Bor`.
fn joins(rule: &Rule) -> Option<Op> {
    let ops: Vec<Op> = rule.pattern.nodes.iter().map(|node| node.op).collect();
    match ops[..] {
        [Op::Param, Op::Immediate, op] => Some(op),
        [Op::Param, Op::Iconst, Op::Band, Op::Immediate, Op::Bor] => Some(Op::Bor),
        _ => None,
    }
}

impl Catalogue {
    /// The widest address that a symbol can have. Above 2 GiB only if the memory map says so.
    fn address_bits(&self) -> u8 {
        let platform = &self.machine.isa.platform;
        let ends = [platform.code_memory, platform.data_memory].into_iter().flatten();
        let needed = ends
            .map(|(start, size)| start.saturating_add(size).max(2) - 1)
            .max()
            .map_or(0, |end| end.ilog2() + 1);
        if self.machine.word.bits() == 32 { 32 } else { needed.max(31) as u8 }
    }

    /// Whether `code`, at each of `places`, gives each of `symbols`.
    fn reaches(&self, code: &[Step], symbols: &[u64], places: &[u64]) -> bool {
        let isa = &self.machine.isa;
        let pick = |bank: BankId| {
            let mut operands = code
                .iter()
                .flat_map(|step| self.operands(step.form))
                .filter(|&o| self.bank(o) == bank);
            let mut members =
                self.members(operands.next()?).filter(|&register| self.is_allocatable(register));
            let others: Vec<_> = operands.collect();
            members.find(|&register| {
                others.iter().all(|&other| self.encoding(other, register).is_some())
            })
        };
        let prepare = |step: &Step| -> Option<(FieldValues, Option<Patcher>)> {
            let mut fields = self[step.form].fields.clone();
            let mut fixup = None;
            for (input, source) in self[step.form].inputs.iter().zip(&step.inputs) {
                match (input, source) {
                    (Input::Immediate(group), &Source::Fields(packed)) => {
                        ccgen_model::unpack(group, packed)
                            .for_each(|(field, value)| fields[field.index()] = value);
                    }
                    (Input::Target(target), _) => fixup = Some(target.fixup),
                    (_, &Source::Part(part)) => fixup = Some(part),
                    _ => {}
                }
            }
            for operand in self.operands(step.form) {
                let encoding = self.encoding(operand, pick(self.bank(operand))?)?;
                operand.field.into_iter().for_each(|field| fields[field.index()] = encoding.into());
            }
            Some((
                fields,
                match fixup {
                    Some(fixup) => Some(Patcher::new(isa, fixup)?),
                    None => None,
                },
            ))
        };
        let Some(steps) = code.iter().map(prepare).collect::<Option<Vec<_>>>() else {
            return false;
        };
        let Some(result) = code.last().and_then(|step| pick(self.result_bank(step.form)?)) else {
            return false;
        };
        let gives = |symbol: u64, pc: u64| {
            let mut world = World::new(isa, symbol, pc);
            let mut partner = pc;
            code.iter().zip(&steps).all(|(step, (fields, patcher))| {
                let (mut fields, site) = (fields.clone(), Site { symbol, pc: world.pc, partner });
                partner = world.pc;
                patcher.as_ref().is_none_or(|patcher| patcher.fill(isa, &mut fields, site))
                    && world.run(self.instruction(step.form), &fields)
            }) && world.get(result) == symbol.into()
        };
        places.iter().all(|&pc| symbols.iter().all(|&symbol| gives(symbol, pc)))
    }

    fn reaches_anywhere(&self, code: &[Step]) -> bool {
        let bits = self.address_bits();
        let top = mask(bits) as u64;
        let mut rng = fastrand::Rng::with_seed(4);
        let edges = (0..bits).flat_map(|bit| [1 << bit, (1 << bit) - 1]);
        // On a 64-bit machine the last bytes below the limit are beyond a rounded upper part.
        let last = if bits < self.machine.word.bits() { top - 0x1_0000 } else { top };
        let symbols: Vec<u64> =
            edges.chain((0..24).map(|_| rng.u64(..last))).chain([last]).collect();
        let home = self.machine.isa.platform.code_memory.map_or(0x1_0000, |memory| memory.0);
        self.reaches(code, &symbols, &[home + 0x20, home + 0x1ffc])
    }

    /// The fields that a pseudo instruction gives one of its instructions, and its use of the symbol.
    fn expand_step(
        &self,
        pseudo: &Pseudo,
        step: &PseudoStep,
        register: Register,
    ) -> Option<(FieldValues, Option<Fixup>)> {
        let instruction = &self.machine.isa[step.instruction];
        let symbol = (0..pseudo.parameters.len()).max_by_key(|&n| pseudo.parameters[n].width)?;
        let arguments = vec![register.index.into(); pseudo.parameters.len()];
        let mut fields: FieldValues = instruction.fields.iter().map(|_| 0).collect();
        let mut fixup = None;
        for &(operand, value) in &step.arguments {
            let cone = pseudo.graph.reachable([value]);
            if cone.iter().any(|&id| pseudo.graph[id].expr == Expr::Param(symbol as u8)) {
                let relocation = pseudo.graph.relocation_in(value).map(|found| found.0);
                fixup = Some(Fixup { instruction: step.instruction, operand, relocation });
            } else {
                let value = pseudo.graph.evaluate(value, &mut Arguments(&arguments));
                Solver::new(&instruction.graph, operand)?
                    .solve(value as u64, &mut fields, 0)
                    .then_some(())?;
            }
        }
        Some((fields, fixup))
    }

    /// The step that runs the form `id` with these fields, if they are within its choices.
    fn as_step(
        &mut self,
        id: FormId,
        fields: &FieldValues,
        fixup: Option<Fixup>,
        at: usize,
        register: Register,
    ) -> Option<Step> {
        let form = &self[id];
        let named = |operand: ccgen_ir::machine::RegisterOperand| {
            let own = self.members(operand).find(|member| member.index == register.index)?;
            Some(
                operand.field.map(|field| fields[field.index()])
                    == self.encoding(operand, own).map(u64::from),
            )
        };
        let settled =
            self.behaviour(id).settled.iter().all(|&(field, value)| fields[field.index()] == value);
        let plain = form.yields == Yield::Register && form.outputs.len() == 1 && !form.loads;
        (plain && settled && self.operands(id).all(|operand| named(operand) == Some(true)))
            .then_some(())?;
        let graph = &self.instruction(id).graph;
        let filled = graph.reachable(fixup.map(|fixup| fixup.operand));
        let source = |input: &Input| match input {
            Input::Register(_) => Some(Source::Step(at.checked_sub(1)? as u8)),
            Input::Immediate(group) => {
                let holds = |&id: &ExprId| {
                    group.iter().any(|member| graph[id].expr == Expr::Field(member.0))
                };
                let values = group.iter().map(|member| (member.0, fields[member.0.index()]));
                Some(
                    fixup
                        .filter(|_| filled.iter().any(holds))
                        .map_or(Source::Fields(pack(group, values)), Source::Part),
                )
            }
            Input::Target(_) => Some(Source::Target),
            Input::Flags => None,
        };
        let inputs = form.inputs.iter().map(source).collect::<Option<_>>()?;
        let mut fields = fields.clone();
        for field in self.operands(id).filter_map(|operand| operand.field) {
            fields[field.index()] = form.fields[field.index()];
        }
        Some(Step { form: self.vary(id, |form| form.fields = fields), inputs })
    }

    /// The ABI's sequence, if it does give every address.
    pub fn described_address(&mut self, hint: Option<Callable>) -> Option<Sequence> {
        let Callable::Pseudo(id) = hint? else { return None };
        let pseudo = self.machine.isa.pseudos[id.index()].clone();
        let bank = &self.machine.banks[self.machine.address_bank.index()];
        let register =
            Register { file: bank.file, index: bank.allocatable[bank.allocatable.len() / 2] };
        let mut code = Vec::new();
        for (at, step) in pseudo.body.iter().enumerate() {
            let (fields, fixup) = self.expand_step(&pseudo, step, register)?;
            let ids: Vec<FormId> =
                self.ids().filter(|&id| self[id].instruction == step.instruction).collect();
            code.push(
                ids.into_iter().find_map(|id| self.as_step(id, &fields, fixup, at, register))?,
            );
        }
        (!code.is_empty() && self.reaches_anywhere(&code)).then_some(code)
    }

    /// One instruction that gives the address of a label nearby.
    pub fn label_address(&self) -> Option<Sequence> {
        let candidates = self.ids().filter(|&id| {
            self[id].yields == Yield::Register
                && matches!(&self[id].inputs[..], [Input::Target(target)] if target.relative)
        });
        let mut codes = candidates.map(|form| vec![Step { form, inputs: vec![Source::Target] }]);
        codes.find(|code| self.reaches(code, &[0x1_0000, 0x1_8004, 0x1_0044], &[0x1_0024]))
    }

    /// The code of a plan, with a relocation made up for each field.
    fn realise(&mut self, terms: &Terms, moves: &[Move]) -> Sequence {
        let mut code = Vec::new();
        for (at, next) in moves.iter().rev().enumerate() {
            let mut step = match next {
                Move::Chunk(chunk, _) => chunk.rule.code[0].clone(),
                Move::Shift(rule) => rule.code[0].clone(),
            };
            let mut part = Source::Fields(0);
            if let Move::Chunk(chunk, value) = *next {
                let encoder = &chunk.rule.constants[0].encoder;
                step.form =
                    self.vary(step.form, |form| encoder.store(chunk.base, &mut form.fields));
                let instruction = self[step.form].instruction;
                let isa = &mut self.machine.isa;
                let (graph, roots) = terms.graph.extract([value]);
                let mut name = format!("part{at}");
                while isa.relocations.iter().any(|relocation| relocation.name == name) {
                    name.push('_');
                }
                isa.relocations.push(Relocation {
                    name,
                    graph,
                    value: roots[0],
                    ..Relocation::default()
                });
                let graph = &mut isa.instructions[instruction.index()].graph;
                let known =
                    graph.nodes.iter().position(|node| node.expr == Expr::Field(chunk.field));
                let operand = known
                    .map_or_else(|| graph.push(Expr::Field(chunk.field), chunk.width), ExprId::new);
                let relocation = Some(RelocationId::new(isa.relocations.len() - 1));
                part = Source::Part(Fixup { instruction, operand, relocation });
            }
            for source in &mut step.inputs {
                match source {
                    Source::Operand(_) => *source = Source::Step(at as u8 - 1),
                    Source::Immediate(_) => *source = part,
                    _ => {}
                }
            }
            code.push(step);
        }
        code
    }

    /// The shortest chain of constant rules that builds any address, a field at a time.
    pub fn synthesised_address(&mut self, rules: &[Rule]) -> Option<Sequence> {
        let word = self.machine.word;
        let general = |rule: &&Rule| {
            rule.code.len() == 1
                && rule.bank == BankId::GENERAL
                && rule.pattern.top().ty == word
                && rule.operands.iter().all(|operand| operand.bank == BankId::GENERAL)
                && self[rule.code[0].form].outputs.len() == 1
                && self.operands(rule.code[0].form).all(|operand| operand.field.is_some())
        };
        let rules: Vec<&Rule> = rules.iter().filter(general).collect();
        let of = |wanted: &dyn Fn(&Rule) -> bool| -> Vec<Chunk> {
            rules.iter().filter(|rule| wanted(rule)).flat_map(|rule| chunks(rule)).collect()
        };
        let starts = of(&|rule| rule.pattern.top().op == Op::Immediate);
        let mut steps = of(&|rule| matches!(joins(rule), Some(Op::Iadd | Op::Bor | Op::Bxor)));
        steps.retain(|chunk| !chunk.signed || joins(chunk.rule) == Some(Op::Iadd));
        let shifts: Vec<_> = rules.iter().filter(|rule| joins(rule) == Some(Op::Ishl)).collect();

        let mut terms = Terms::default();
        let symbol = terms.make(Expr::Param(0), word.bits());
        let mut seen = vec![(0, self.address_bits())];
        let mut queue = VecDeque::from([Plan { moves: Vec::new(), rest: symbol, bits: seen[0] }]);
        while let Some(Plan { moves, rest, bits: (low, high) }) = queue.pop_front() {
            let field = |terms: &mut Terms, chunk: &Chunk| {
                let shifted = terms.with_constant(BinaryOp::LShr, rest, chunk.low.into());
                terms.resize(shifted, chunk.width, false)
            };
            let with = |next| [&moves[..], &[next]].concat();
            for start in
                starts.iter().filter(|start| start.low <= low && start.low + start.width >= high)
            {
                let moves = with(Move::Chunk(*start, field(&mut terms, start)));
                let relocations = self.machine.isa.relocations.len();
                let code = self.realise(&terms, &moves);
                if self.reaches_anywhere(&code) {
                    return Some(code);
                }
                self.machine.isa.relocations.truncate(relocations);
            }
            let mut next = Vec::new();
            for chunk in &steps {
                let end = chunk.low + chunk.width;
                let bits = match (
                    chunk.low <= low && low < end && end < high,
                    chunk.low < high && end >= high,
                ) {
                    (true, _) => (end, high),
                    (_, true) if chunk.low > low && !chunk.signed => (low, chunk.low),
                    _ => continue,
                };
                let value = field(&mut terms, chunk);
                let part = terms.resize(value, word.bits(), chunk.signed);
                let part = terms.with_constant(BinaryOp::Shl, part, chunk.low.into());
                let rest = terms.binary(BinaryOp::Sub, rest, part);
                next.push(Plan { moves: with(Move::Chunk(*chunk, value)), rest, bits });
            }
            for count in (1..=low).rev() {
                if let Some(shift) = shifts.iter().find_map(|rule| rule.pinned(0, count.into())) {
                    let rest = terms.with_constant(BinaryOp::LShr, rest, count.into());
                    next.push(Plan {
                        moves: with(Move::Shift(shift)),
                        rest,
                        bits: (low - count, high - count),
                    });
                }
            }
            for plan in next {
                if !seen.contains(&plan.bits) {
                    seen.push(plan.bits);
                    queue.push_back(plan);
                }
            }
        }
        None
    }
}
