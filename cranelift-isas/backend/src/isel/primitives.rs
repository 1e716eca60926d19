//! Intrinsics and accumulations, whose instructions translation has chosen already.

use super::Selector;
use crate::Reason;
use crate::mir::{Constraint, Direct, Inst, Operand, Role, Tag, VReg};
use ccgen_ir::Location;
use ccgen_model::Register;
use ccgen_tables::{Accumulation, Port, Primitive, SideEffects};
use smallvec::SmallVec;

fn ports(primitive: &Primitive) -> impl Iterator<Item = Port> {
    primitive.inputs.iter().map(|it| it.1).chain(primitive.outputs.iter().map(|it| it.register))
}

impl Selector<'_> {
    /// A fixed register of a primitive that this function has set aside.
    fn reserved_port(&self, primitive: &Primitive) -> Option<Register> {
        let is_usable =
            |it| self.registers.preg(it).is_some_and(|it| self.allocatable().contains(it));
        ports(primitive).find_map(|port| match port {
            Port::Fixed(register) if !is_usable(register) => Some(register),
            _ => None,
        })
    }

    /// Selects the call with this index, which stands for the instructions numbered `direct`.
    pub(super) fn direct(&mut self, call: u32, direct: u32) {
        let results = std::mem::take(&mut self.results);
        let mut arguments = SmallVec::<[VReg; 4]>::new();
        for (place, value) in std::mem::take(&mut self.function.calls[call as usize].args) {
            let Location::Register(register) = place else { continue };
            let bank = self.registers.bank(register).unwrap_or_default();
            let reg = self.register(value, bank);
            arguments.push(self.virtual_in(reg, bank, self.function.nodes[value.index()].ty));
        }
        match self.directs.get(direct as usize) {
            Some(Direct::Intrinsic(primitive)) => self.primitive(
                primitive,
                Tag::Intrinsic(primitive.side_effects),
                &arguments,
                &results,
            ),
            Some(&Direct::Accumulation { first, chain }) => {
                let all = &self.machine.accumulations[first..];
                let job = |it: &Accumulation| (it.is_signed, it.subtracts);
                let ways = all.iter().take_while(|it| job(it) == job(&all[0]));
                let usable = ways.filter(|it| self.reserved_port(&it.primitive).is_none());
                let usable = SmallVec::<[_; 4]>::from_iter(usable);
                let way = usable.get(chain % usable.len().max(1)).copied().unwrap_or(&all[0]);
                for primitive in way.moves_in.iter().chain([&way.primitive]).chain(&way.moves_out) {
                    self.primitive(primitive, Tag::Accumulation, &arguments, &results);
                }
            }
            None => self.refuse("an intrinsic has no instruction"),
        }
    }

    fn port(&self, role: Role, vreg: VReg, port: Port, constraint: Constraint) -> Operand {
        match port {
            Port::Any(of) => Operand {
                class: Some(of.class),
                field: of.field,
                ..Operand::new(role, vreg, constraint)
            },
            Port::Fixed(register) => {
                Operand::allocated(role, vreg, self.registers.preg(register).unwrap_or_default())
            }
        }
    }

    /// The register of each result that is used has the result's number for its index.
    fn primitive(
        &mut self,
        primitive: &Primitive,
        tag: Tag,
        arguments: &[VReg],
        results: &[(Register, VReg)],
    ) {
        let (machine, instruction) = (self.machine, primitive.instruction);
        if let Some(register) = self.reserved_port(primitive) {
            let (name, register) =
                (&machine.isa[instruction].name, machine.isa.register_name(register));
            self.fail(Reason::Unsupported(format!("`{name}` needs {register}, which is reserved")));
            return;
        }
        let mut operands = SmallVec::<[Operand; 8]>::new();
        for (position, &(number, port)) in (0..).zip(&primitive.inputs) {
            let constraint = match primitive.outputs.iter().position(|it| it.tied == Some(position))
            {
                Some(output) => {
                    Constraint::Tied((primitive.inputs.len() + output) as u8 - position)
                }
                None if primitive.is_apart => Constraint::Apart,
                None => Constraint::Class,
            };
            operands.push(self.port(Role::Use, arguments[usize::from(number)], port, constraint));
        }
        for output in &primitive.outputs {
            let bank = match output.register {
                Port::Any(of) => machine.classes[of.class.index()].bank,
                Port::Fixed(register) => self.registers.bank(register).unwrap_or_default(),
            };
            let used = results.iter().find(|it| Some(it.0.index) == output.result.map(u16::from));
            let vreg = used.map_or_else(|| self.fresh(bank), |it| it.1);
            let is_tied = output.tied.is_some() && matches!(output.register, Port::Any(_));
            let def = self.port(Role::Def, vreg, output.register, Constraint::Class);
            operands.push(Operand { overlaps: primitive.is_apart || is_tied, ..def });
        }
        let is_movable = primitive.side_effects == SideEffects::None
            && !primitive.is_apart
            && !primitive.outputs.is_empty()
            && ports(primitive).all(|it| matches!(it, Port::Any(_)));
        let (word, operands) =
            (machine.isa[instruction].word(&primitive.fields), self.operand_list(operands));
        let location = self.location;
        self.insts.push(Inst {
            word,
            instruction,
            operands,
            tag,
            is_movable,
            location,
            ..Inst::default()
        });
    }
}
