//! The machine IR as text, for `--dump` and the file tests.
//!
//! Before allocation an instruction is its ISLE constructor on virtual registers, and afterwards
//! its assembly. A pseudo instruction is in capitals.

use super::{
    Block, BlockKind, Constraint, Function, Inst, Operand, Place, Pseudo, Role, Subtarget,
};
use ccgen_ir::SymbolName;
use ccgen_tables::{Input, field_of};
use std::fmt::{self, Display, Formatter};

/// A function with all that is needed to print it.
pub(crate) struct Printed<'a> {
    function: &'a Function,
    subtarget: &'a Subtarget,
    is_allocated: bool,
}

impl Function {
    pub fn display<'a>(&'a self, subtarget: &'a Subtarget, is_allocated: bool) -> Printed<'a> {
        Printed { function: self, subtarget, is_allocated }
    }
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

impl Printed<'_> {
    fn place(&self, place: Place) -> String {
        let symbol = match place {
            Place::Label(label) => return format!("L{}", label.0),
            Place::Constant(k) => return format!("={k:#x}"),
            Place::Symbol(index) => &self.function.symbols[index as usize],
        };
        let name = match &symbol.name {
            SymbolName::User { namespace, index } => format!("u{namespace}:{index}"),
            SymbolName::Named(name) => name.escape_debug().to_string(),
            SymbolName::Helper(name) => (*name).into(),
        };
        if symbol.offset == 0 { name } else { format!("{name}{:+}", symbol.offset) }
    }

    fn operand(&self, operand: &Operand) -> String {
        let Subtarget { machine, registers, .. } = self.subtarget;
        let name = |preg| machine.isa.register_name(registers.register(preg));
        match operand.constraint {
            Constraint::Stack => format!("v{}@stack", operand.vreg.0),
            _ if self.is_allocated => name(operand.register).into(),
            Constraint::Fixed(preg) => format!("v{}@{}", operand.vreg.0, name(preg)),
            Constraint::Tied(_) => format!("v{}@tied", operand.vreg.0),
            Constraint::Class | Constraint::Apart => format!("v{}", operand.vreg.0),
        }
    }

    fn pseudo(&self, pseudo: Pseudo) -> (&'static str, Option<String>) {
        let callee = |call: super::CallId| {
            self.function.calls[call.index()].symbol.map(|index| self.place(Place::Symbol(index)))
        };
        let stack = |place| Some(format!("{place:?}").to_lowercase());
        match pseudo {
            Pseudo::Copy => ("COPY", None),
            Pseudo::CopyTo(to) => {
                ("COPY_TO", Some(self.subtarget.machine.isa.register_name(to).into()))
            }
            Pseudo::Constant(value) => ("CONSTANT", Some(value.to_string())),
            Pseudo::Address(place) => ("ADDRESS", Some(self.place(place))),
            Pseudo::ReturnAddress => ("RETURN_ADDRESS", None),
            Pseudo::StackAddress(place) => ("STACK_ADDRESS", stack(place)),
            Pseudo::Load(place) => ("LOAD", stack(place)),
            Pseudo::Store(place) => ("STORE", stack(place)),
            Pseudo::Call(call) => ("CALL", callee(call)),
            Pseudo::TailCall(call) => ("TAIL_CALL", callee(call)),
            Pseudo::Return => ("RETURN", None),
            Pseudo::Switch(table) => {
                let table = self.function.tables[table as usize].label;
                ("SWITCH", Some(self.place(Place::Label(table))))
            }
            Pseudo::CompareAndSwap(ty, _) => ("CAS", Some(format!("{ty:?}").to_lowercase())),
            Pseudo::Trap(code) => ("TRAP", Some(code.to_string())),
        }
    }

    pub fn inst(&self, inst: &Inst) -> String {
        let (machine, operands) = (&self.subtarget.machine, self.function.operands_of(inst));
        let uses = operands.iter().filter(|it| matches!(it.role, Role::Use | Role::Forwarded));
        let (name, args): (&str, Vec<String>) = match (inst.pseudo, inst.form) {
            (Some(pseudo), _) => {
                let (name, detail) = self.pseudo(pseudo);
                (name, detail.into_iter().chain(uses.map(|it| self.operand(it))).collect())
            }
            (None, Some(form)) if !self.is_allocated => {
                let form = &machine.forms[form.index()];
                (&form.name, form.inputs.iter().filter_map(|it| self.input(inst, it)).collect())
            }
            (None, None) if !self.is_allocated => {
                (&self.subtarget.instruction(inst).name, uses.map(|it| self.operand(it)).collect())
            }
            (None, _) => {
                let fields = self.subtarget.instruction(inst).fields_of(inst.word);
                return match inst.reference {
                    Some(it) => {
                        machine.isa.print_symbolic(it.fixup, &fields, &self.place(it.place))
                    }
                    None => machine.isa.print(inst.instruction, &fields, 0),
                };
            }
        };
        let defs = list(operands.iter().filter(|it| !it.reads()).map(|it| self.operand(it)));
        let text =
            format!("{defs}{}{name} {}", if defs.is_empty() { "" } else { " = " }, list(args));
        text.trim_end().into()
    }

    fn input(&self, inst: &Inst, input: &Input) -> Option<String> {
        match input {
            Input::Register(register) => {
                let mut uses = self.function.operands_of(inst).iter().filter(|it| it.reads());
                match uses.find(|it| (it.class, it.field) == (Some(register.class), register.field))
                {
                    Some(operand) => Some(self.operand(operand)),
                    None => {
                        let register = self.subtarget.named(inst, *register)?;
                        Some(self.subtarget.machine.isa.register_name(register).into())
                    }
                }
            }
            Input::Immediate(layout) => {
                let instruction = self.subtarget.instruction(inst);
                Some(list(layout.iter().map(|&(field, _)| {
                    let value = field_of(instruction, inst.word, field);
                    format!("{}={value}", instruction.fields[field.index()].name)
                })))
            }
            Input::Flags => None,
            Input::Target(_) => Some(self.place(inst.reference?.place)),
        }
    }

    fn block(&self, out: &mut Formatter<'_>, block: &Block) -> fmt::Result {
        let values = |values: &[super::VReg]| match values.is_empty() || self.is_allocated {
            true => String::new(),
            false => format!("({})", list(values.iter().map(|it| format!("v{}", it.0)))),
        };
        let kind = match block.kind {
            BlockKind::Edge => " edge",
            BlockKind::TrapStub => " stub",
            BlockKind::Plain | BlockKind::AfterCall => "",
        };
        let cold = if block.cold { " cold" } else { "" };
        writeln!(out, "L{}{}{kind}{cold}:", block.label.0, values(&block.parameters))?;
        let arrivals = &self.function.operands[block.arrivals.range()];
        if !arrivals.is_empty() && !self.is_allocated {
            writeln!(out, "    {} = ARRIVE", list(arrivals.iter().map(|it| self.operand(it))))?;
        }
        for inst in &block.insts {
            let glue = if inst.glued && !self.is_allocated { "  + " } else { "    " };
            writeln!(out, "{glue}{}", self.inst(inst))?;
        }
        match block.next {
            Some(next) => writeln!(out, "    -> L{}{}", next.0, values(&block.args)),
            None => Ok(()),
        }
    }
}

impl Display for Printed<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        self.function.blocks.iter().try_for_each(|block| self.block(out, block))?;
        for table in &self.function.tables {
            let entries = table.entries.iter().map(|&entry| self.place(Place::Label(entry)));
            writeln!(out, "L{}: table {}", table.label.0, list(entries))?;
        }
        Ok(())
    }
}
