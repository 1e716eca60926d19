//! Checks the ABI's sequences that put a symbol's address in a register.

use crate::catalogue::Catalogue;
use crate::inverses::pack;
use crate::world::World;
use ccgen_model::{
    Arguments, Callable, Expr, ExprId, FieldValues, Fixup, Patcher, Pseudo, PseudoStep, Register,
    Site, Solver, mask,
};
use ccgen_tables::{BankId, FormId, Input, Sequence, Source, Step, Yield};

impl Catalogue {
    /// The widest address that a symbol can have. Above 2 GiB only if the memory map says so.
    pub fn address_bits(&self) -> u8 {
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

    pub fn reaches_anywhere(&self, code: &[Step]) -> bool {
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
        let named = |operand: ccgen_tables::RegisterOperand| {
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
            Register { file: bank.file, index: *bank.allocatable.get(bank.allocatable.len() / 2)? };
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

    /// Whether a sequence works wherever the code is loaded.
    pub fn starts_from_pc(&self, code: &[Step]) -> bool {
        let first = self.behaviour(code[0].form);
        first.result.is_some_and(|result| first.terms.reads(result).pc)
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
}
