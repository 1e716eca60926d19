//! The copies, and the instructions that trap and that do nothing.

use crate::Gap;
use crate::behaviour::Behaviour;
use crate::cases::Split;
use crate::catalogue::Catalogue;
use crate::rule::Rule;
use ccgen_ir::Ty;
use ccgen_model::Terms;
use ccgen_tables::{BankId, Form, Sequence, Source, Step, Transfer, Yield};

impl Catalogue {
    /// Fills in the copies from the rules whose pattern is a bare operand.
    pub fn find_copies(&mut self, mut rules: Vec<Rule>) {
        rules.sort_by_cached_key(|rule| self.expense(&rule.code));
        let mut seen = Vec::new();
        for Rule { pattern, operands, bank: to, code, .. } in rules {
            let (from, ty) = (operands[0].bank, pattern.top().ty);
            let (first, last) = (&code[0], &self[code[code.len() - 1].form]);
            let chained = code[1..]
                .iter()
                .flat_map(|step| &step.inputs)
                .all(|source| !matches!(source, Source::Operand(_)));
            let moves =
                self[first.form].outputs.len() == 1 && self[first.form].outputs[0].tied.is_none();
            let key = (
                from,
                to,
                ty,
                self.registers(first.form).map(|r| r.class).collect::<Vec<_>>(),
                last.outputs[0].register.class,
            );
            if chained
                && moves
                && (from != to || ty == self.machine.banks[to.index()].ty)
                && !seen.contains(&key)
            {
                seen.push(key);
                self.machine.glue.copies.push(Transfer { from, to, ty, code });
            }
        }
    }

    /// The first bank whose values cannot be moved to and from the general one.
    pub fn stranded_bank(&self) -> Option<BankId> {
        let copies = &self.machine.glue.copies;
        let has = |from, to, ty| {
            copies.iter().any(|copy| (copy.from, copy.to, copy.ty) == (from, to, ty))
        };
        (0..self.machine.banks.len()).map(BankId::new).find(|&bank| {
            let widest = self.machine.banks[bank.index()].ty;
            let computes = bank != BankId::GENERAL && bank == self.machine.float_bank;
            let mut types = [widest].into_iter().chain(computes.then_some(Ty::I32));
            !types.all(|ty| has(bank, BankId::GENERAL, ty) && has(BankId::GENERAL, bank, ty))
        })
    }

    pub fn cannot_copy(&self, bank: BankId) -> Gap {
        let isa = &self.machine.isa;
        let [file, general] =
            [bank, BankId::GENERAL].map(|bank| &isa[self.machine.banks[bank.index()].file].name);
        Gap::cannot(isa, "copy")
            .note(format!("no instruction, and no pair of them, copies between `{file}` and `{general}` registers"))
            .help("a move would do; so would adding zero, or a logic operation of a register with itself")
    }

    fn bare(&mut self, split: &Split, case: usize) -> Sequence {
        let domains = split.cases[case].domains.iter();
        let fields = domains.map(|values| values.as_ref().map_or(0, |values| values[0].into()));
        let form = Form {
            instruction: split.instruction,
            fields: fields.collect(),
            yields: Yield::Effect,
            ..Form::default()
        };
        let mut terms = Terms::normalising();
        let undefined = terms.constant(0, 1);
        let behaviour = Behaviour { terms, undefined, ..Behaviour::default() };
        vec![Step { form: self.add(form, behaviour), inputs: Vec::new() }]
    }

    pub fn find_trap_and_nop(&mut self, splits: &[Split]) {
        let isa = &self.machine.isa;
        let trap = splits
            .iter()
            .find(|split| isa[split.instruction].traits.trap && !split.cases.is_empty());
        // An empty body proves nothing: system calls are described that way too.
        let idle = splits.iter().filter_map(|split| {
            let instruction = &isa[split.instruction];
            let known = !instruction.effects.is_empty() || instruction.timing.cycles.is_some();
            let touches_memory = instruction
                .graph
                .nodes
                .iter()
                .any(|node| matches!(node.expr, ccgen_model::Expr::Memory(_)));
            let case = split
                .cases
                .iter()
                .position(|case| case.effects.is_empty() && case.constraints.is_empty())?;
            let rank = (
                instruction.timing.cycles.is_none(),
                instruction.bytes,
                instruction.timing.result_delay,
                instruction.fields.len() < 2,
            );
            (known && !touches_memory && instruction.timing.branch_delay == 0)
                .then_some((rank, split, case))
        });
        let nop = idle.min_by_key(|found| found.0);
        self.machine.glue.trap = trap.map(|split| self.bare(split, 0));
        self.machine.glue.nop = nop.map(|(_, split, case)| self.bare(split, case));
    }
}
