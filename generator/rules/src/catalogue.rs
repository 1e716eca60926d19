//! Every form of a machine, with its behaviour and its cost.

use crate::behaviour::{Behaviour, Draft, Operand, Unfit, drafts};
use crate::cases::Split;
use crate::inverses::Inverses;
use ccgen_model::{BinaryOp, Expr, Instruction, InstructionId, Register};
use ccgen_tables::{
    BankId, Class, ClassId, Form, FormId, Input, Machine, Output, RegisterOperand, Step, Yield,
};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

/// The cost of one plain instruction. Smaller amounts stand for copies that may be needed.
pub const INSTRUCTION: i32 = 8;

pub struct Catalogue {
    /// Its forms are all that there are; the unused ones are dropped at the end.
    pub machine: Machine,
    behaviours: Vec<Behaviour>,
    /// For each instruction, why a case of it gave no form.
    pub unfit: Vec<Option<Unfit>>,
    /// The instructions that gave a rule, whether or not it was kept.
    pub candidates: FxHashSet<InstructionId>,
    pub inverses: Inverses,
}

impl std::ops::Index<FormId> for Catalogue {
    type Output = Form;

    fn index(&self, id: FormId) -> &Form {
        &self.machine.forms[id.index()]
    }
}

impl Catalogue {
    pub fn new(machine: Machine, splits: &[Split]) -> Self {
        let inverses = Inverses::default();
        let of_split = |split: &Split| -> Vec<_> {
            split.cases.iter().map(|case| drafts(&machine, split, case, &inverses)).collect()
        };
        let all: Vec<_> = splits.par_iter().map(of_split).collect();
        let unfit = all.iter().map(|cases| cases.iter().find_map(|c| c.as_ref().err().copied()));
        let mut catalogue = Self {
            unfit: unfit.collect(),
            machine,
            behaviours: Vec::new(),
            candidates: FxHashSet::default(),
            inverses,
        };
        for draft in all.into_iter().flatten().flatten().flatten() {
            catalogue.number(draft);
        }
        catalogue
    }

    fn number(&mut self, Draft { mut form, registers, outputs, behaviour }: Draft) {
        let mut operand =
            |Operand { class, field }| RegisterOperand { class: self.class(class), field };
        form.inputs.splice(0..0, registers.into_iter().map(|r| Input::Register(operand(r))));
        for (register, tied, early) in outputs {
            form.outputs.push(Output { register: operand(register), tied, early });
        }
        self.add(form, behaviour);
    }

    pub fn add(&mut self, form: Form, behaviour: Behaviour) -> FormId {
        self.machine.forms.push(form);
        self.behaviours.push(behaviour);
        FormId::new(self.behaviours.len() - 1)
    }

    /// A changed copy of a form.
    pub fn vary(&mut self, id: FormId, change: impl FnOnce(&mut Form)) -> FormId {
        let mut form = self[id].clone();
        change(&mut form);
        if form == self[id] { id } else { self.add(form, self.behaviour(id).clone()) }
    }

    fn class(&mut self, class: Class) -> ClassId {
        let classes = &mut self.machine.classes;
        ClassId::new(classes.iter().position(|known| *known == class).unwrap_or_else(|| {
            classes.push(class);
            classes.len() - 1
        }))
    }

    /// An operand that can name only the registers that `keep` accepts.
    pub fn restrict(
        &mut self,
        operand: RegisterOperand,
        keep: impl Fn(Register) -> bool,
    ) -> RegisterOperand {
        let mut class = self.machine.classes[operand.class.index()].clone();
        let file = self.machine.banks[class.bank.index()].file;
        for (encoding, index) in class.encodings.iter_mut().zip(0..) {
            *encoding = encoding.filter(|_| keep(Register { file, index }));
        }
        RegisterOperand { class: self.class(class), ..operand }
    }

    pub fn ids(&self) -> impl Iterator<Item = FormId> + use<> {
        (0..self.behaviours.len()).map(FormId::new)
    }

    pub fn behaviour(&self, id: FormId) -> &Behaviour {
        &self.behaviours[id.index()]
    }

    pub fn instruction(&self, id: FormId) -> &Instruction {
        &self.machine.isa[self[id].instruction]
    }

    pub fn bank(&self, operand: RegisterOperand) -> BankId {
        self.machine.classes[operand.class.index()].bank
    }

    /// The value of the operand's field that names `register`.
    pub fn encoding(&self, operand: RegisterOperand, register: Register) -> Option<u16> {
        let class = &self.machine.classes[operand.class.index()];
        let same_file = self.machine.banks[class.bank.index()].file == register.file;
        class.encodings.get(usize::from(register.index)).copied().flatten().filter(|_| same_file)
    }

    /// The registers that an operand can name.
    pub fn members(&self, operand: RegisterOperand) -> impl DoubleEndedIterator<Item = Register> {
        let class = &self.machine.classes[operand.class.index()];
        let file = self.machine.banks[class.bank.index()].file;
        let named = class.encodings.iter().enumerate().filter(|entry| entry.1.is_some());
        named.map(move |(index, _)| Register { file, index: index as u16 })
    }

    pub fn is_allocatable(&self, register: Register) -> bool {
        let mut banks = self.machine.banks.iter();
        banks.any(|bank| bank.file == register.file && bank.allocatable.contains(&register.index))
    }

    /// The register inputs of a form. They are its first.
    pub fn registers(&self, id: FormId) -> impl Iterator<Item = RegisterOperand> {
        self[id].inputs.iter().map_while(|input| match input {
            Input::Register(operand) => Some(*operand),
            _ => None,
        })
    }

    /// The register inputs and outputs of a form.
    pub fn operands(&self, id: FormId) -> impl Iterator<Item = RegisterOperand> {
        self.registers(id).chain(self[id].outputs.iter().map(|output| output.register))
    }

    /// Whether the allocator has a register for each operand.
    pub fn is_allocatable_form(&self, id: FormId) -> bool {
        self.operands(id).all(|operand| self.members(operand).any(|r| self.is_allocatable(r)))
    }

    /// Whether a form computes flags. A move to a control register does not, and would change
    /// more than flags.
    pub fn computes_flags(&self, id: FormId) -> bool {
        let terms = &self.behaviour(id).terms;
        let computes = |node: &ccgen_model::Node| matches!(node.expr, Expr::Binary(_, a, _) | Expr::Float(_, [a, ..]) if !terms.is_static(a));
        self[id].yields == Yield::Flags && terms.graph.nodes.iter().any(computes)
    }

    pub fn result_bank(&self, id: FormId) -> Option<BankId> {
        self[id].outputs.first().map(|output| self.bank(output.register))
    }

    /// What a form costs in time, and in the copies that its operands' limits bring.
    pub fn cost(&self, id: FormId) -> i32 {
        let (form, behaviour) = (&self[id], self.behaviour(id));
        let limits = self.operands(id).map(|operand| {
            let all = self.machine.banks[self.bank(operand).index()].allocatable.len();
            match self.members(operand).filter(|&register| self.is_allocatable(register)).count() {
                0 | 1 => 4,
                count => i32::from(count + 2 < all) * 2,
            }
        });
        let tied = form.outputs.iter().filter(|output| output.tied.is_some()).count();
        let spare = form.outputs.len().saturating_sub(behaviour.result.iter().count());
        let terms = &behaviour.terms;
        let slow = terms.graph.nodes.iter().map(|node| match node.expr {
            Expr::Binary(_, a, _) if terms.is_static(a) => 0,
            Expr::Binary(BinaryOp::Mul, ..) => 3,
            Expr::Binary(BinaryOp::UDiv | BinaryOp::SDiv | BinaryOp::URem | BinaryOp::SRem, ..) => {
                5 + i32::from(node.width / 32).min(2)
            }
            _ => 0,
        });
        let timing = &self.instruction(id).timing;
        INSTRUCTION
            + limits.sum::<i32>().min(6)
            + (tied + spare) as i32
            + slow.max().unwrap_or(0)
            + i32::from(timing.result_delay.min(2))
    }

    /// Orders sequences by cost, then by size, then by how plain their forms are.
    pub fn expense(&self, code: &[Step]) -> (i32, u32) {
        let bytes = code.iter().map(|step| {
            let unusual =
                self.behaviour(step.form).settled.len() + usize::from(self[step.form].writes_flags);
            u32::from(self.instruction(step.form).bytes) << 8 | unusual as u32
        });
        (code.iter().map(|step| self.cost(step.form)).sum(), bytes.sum())
    }
}
