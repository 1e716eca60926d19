//! The first phase: from instructions to forms.
//!
//! A form is an instruction with its mode fields settled, and its other fields sorted into
//! registers, immediates and a target. Later phases see only forms, and never change them.

mod banks;
mod behaviour;
mod cases;
mod copy_only;
mod cost;
mod draft;
mod floats;
pub mod inverses;
mod parts;
mod pinning;
mod target;

pub use banks::{Datapath, Wanted, byte_file, choices};
pub use behaviour::Behaviour;
pub use cases::{Case, Split};
pub use cost::INSTRUCTION;
pub use draft::Unfit;
pub use target::{conditions_on, is_code_address, span};

use crate::Gap;
use ccgen_model::{
    Expr, FieldValues, FileId, Instruction, InstructionId, Isa, Node, Register, unpack,
};
use ccgen_tables::{
    BankId, CallingConvention, Class, ClassId, Form, FormId, Input, Link, Output, RegisterOperand,
    Target, Yield,
};
use draft::{Draft, Operand, Written, drafts};
use inverses::Inverses;
use rayon::prelude::*;
use std::sync::OnceLock;

/// Every form of a machine, with its behaviour.
pub struct Forms<'a> {
    pub isa: &'a Isa,
    pub datapath: Datapath,
    pub classes: Vec<Class>,
    forms: Vec<Form>,
    behaviours: Vec<Behaviour>,
    /// The cost of each form, once it is needed.
    costs: OnceLock<Vec<i32>>,
    /// For each instruction, why a case of it gave no form.
    pub unfit: Vec<Option<Unfit>>,
    /// The registers outside the banks that no rule may change: the link and the stack pointer.
    pub protected: Vec<Register>,
    /// See [`Isa::code_shift`].
    pub code_shift: u8,
    /// The general registers that hold values, although only a copy can name them.
    pub copy_only: Vec<Register>,
    /// See [`Isa::mode_bits`].
    pub mode_bits: u64,
    pub inverses: Inverses,
}

impl std::ops::Index<FormId> for Forms<'_> {
    type Output = Form;

    fn index(&self, id: FormId) -> &Form {
        &self.forms[id.index()]
    }
}

/// The cases of each instruction. The file `values` holds no conditions, however narrow it is.
pub fn split(isa: &Isa, values: Option<FileId>) -> Vec<Split> {
    (0..isa.instructions.len())
        .into_par_iter()
        .map(|n| cases::split(isa, InstructionId::new(n), values))
        .collect()
}

/// The number of a class, which is added if it is new.
pub fn number_class(classes: &mut Vec<Class>, class: Class) -> ClassId {
    ClassId::new(classes.iter().position(|known| *known == class).unwrap_or_else(|| {
        classes.push(class);
        classes.len() - 1
    }))
}

/// The forms of all cases.
pub fn specialise<'a>(isa: &'a Isa, splits: &[Split], wanted: Wanted) -> Result<Forms<'a>, Gap> {
    let datapath = banks::find_banks(isa, splits, wanted)?;
    let inverses = Inverses::default();
    let of_split = |split: &Split| -> Vec<_> {
        split.cases.iter().map(|case| drafts(isa, &datapath, split, case, &inverses)).collect()
    };
    let all: Vec<_> = splits.par_iter().map(of_split).collect();
    let unfit =
        all.iter().map(|cases| cases.iter().find_map(|c| c.as_ref().err().copied())).collect();
    let mut classes = Vec::new();
    let mut operand = |Operand { class, field }| RegisterOperand {
        class: number_class(&mut classes, class),
        field,
    };
    let number = |Draft { mut form, registers, outputs, behaviour }| {
        form.inputs.splice(0..0, registers.into_iter().map(|it| Input::Register(operand(it))));
        for Written { register, tied, early } in outputs {
            form.outputs.push(Output { register: operand(register), tied, early });
        }
        (form, behaviour)
    };
    let (forms, behaviours) = all.into_iter().flatten().flatten().flatten().map(number).unzip();
    let reserved = isa.abi.iter().flat_map(|abi| abi.reserved.iter().copied().chain(abi.zero));
    let datapath = reserved.fold(datapath, Datapath::reserving);
    let forms = Forms {
        isa,
        datapath,
        classes,
        forms,
        behaviours,
        costs: OnceLock::new(),
        unfit,
        protected: Vec::new(),
        code_shift: isa.code_shift(),
        copy_only: Vec::new(),
        mode_bits: isa.mode_bits(),
        inverses,
    };
    Ok(Forms { copy_only: copy_only::find(&forms), ..forms })
}

impl Forms<'_> {
    /// The same forms, without the registers that a convention keeps for itself.
    pub fn under(mut self, convention: &CallingConvention) -> Self {
        let special_link =
            if let Link::Special(link) = convention.link { Some(link) } else { None };
        // One that the ABI gives no role may be anybody's.
        let volatile = self.isa.abi.as_ref().map_or(&[][..], |abi| &abi.caller_saved);
        self.copy_only.retain(|it| {
            let has_role = convention.link == Link::Register(*it)
                || convention.callee_saved.contains(it)
                || volatile.contains(it);
            has_role && *it != convention.stack_pointer
        });
        Self {
            datapath: self.datapath.reserving(convention.stack_pointer),
            protected: special_link.into_iter().chain(convention.own_stack_pointer).collect(),
            costs: OnceLock::new(),
            ..self
        }
    }

    pub fn ids(&self) -> impl ExactSizeIterator<Item = FormId> + use<> {
        (0..self.behaviours.len()).map(FormId::new)
    }

    pub fn behaviour(&self, id: FormId) -> &Behaviour {
        &self.behaviours[id.index()]
    }

    pub fn instruction(&self, id: FormId) -> &Instruction {
        &self.isa[self[id].instruction]
    }

    pub fn bank(&self, operand: RegisterOperand) -> BankId {
        self.classes[operand.class.index()].bank
    }

    /// The value of the operand's field that names `register`.
    pub fn encoding(&self, operand: RegisterOperand, register: Register) -> Option<u16> {
        let class = &self.classes[operand.class.index()];
        let same_file = self.datapath.banks[class.bank.index()].file == register.file;
        class.encodings.get(usize::from(register.index)).copied().flatten().filter(|_| same_file)
    }

    /// The registers that an operand can name.
    pub fn members(&self, operand: RegisterOperand) -> impl DoubleEndedIterator<Item = Register> {
        let class = &self.classes[operand.class.index()];
        let file = self.datapath.banks[class.bank.index()].file;
        let named = class.encodings.iter().enumerate().filter(|entry| entry.1.is_some());
        named.map(move |(index, _)| Register { file, index: index as u16 })
    }

    pub fn is_allocatable(&self, register: Register) -> bool {
        self.datapath.is_allocatable(register)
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
    pub fn has_registers(&self, id: FormId) -> bool {
        self.operands(id).all(|operand| self.members(operand).any(|r| self.is_allocatable(r)))
    }

    /// Whether rules for scalars may use it.
    pub fn is_usable(&self, id: FormId) -> bool {
        self.has_registers(id) && !self.behaviour(id).is_for_vectors
    }

    /// Whether a form computes flags. A move to a control register does not, and would change
    /// more than flags.
    pub fn computes_flags(&self, id: FormId) -> bool {
        let terms = &self.behaviour(id).terms;
        let computes = |node: &Node| match node.expr {
            Expr::Binary(_, a, _) | Expr::Float(_, [a, ..]) => !terms.is_static(a),
            _ => false,
        };
        self[id].yields == Yield::Flags && terms.graph.nodes.iter().any(computes)
    }

    /// Whether a form changes one of the [`Forms::protected`] registers.
    pub fn changes_protected(&self, id: FormId) -> bool {
        self.behaviour(id).clobbers.iter().any(|it| self.protected.contains(it))
    }

    /// Whether a register input of a call or a return is the stack pointer, which that moves.
    pub fn is_stack_operand(&self, id: FormId, operand: RegisterOperand) -> bool {
        let form = &self[id];
        (form.loads || form.stores)
            && operand.field.is_none()
            && form.outputs.iter().any(|it| it.register == operand && it.tied.is_some())
    }

    pub fn reads_flags(&self, id: FormId) -> bool {
        self[id].inputs.contains(&Input::Flags)
    }

    /// The place that a form names. It is its last input.
    pub fn target(&self, id: FormId) -> Option<&Target> {
        if let Some(Input::Target(target)) = self[id].inputs.last() { Some(target) } else { None }
    }

    /// The fields of a form whose immediates are `packed`, given in order. Any others are zero.
    pub fn fields(&self, id: FormId, packed: impl IntoIterator<Item = u64>) -> FieldValues {
        let (mut fields, mut packed) = (self[id].fields.clone(), packed.into_iter());
        for input in &self[id].inputs {
            if let Input::Immediate(group) = input {
                for (field, value) in unpack(group, packed.next().unwrap_or(0)) {
                    fields[field.index()] = value;
                }
            }
        }
        fields
    }

    pub fn result_bank(&self, id: FormId) -> Option<BankId> {
        self[id].outputs.first().map(|output| self.bank(output.register))
    }
}
