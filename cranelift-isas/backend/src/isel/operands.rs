//! From the constructors that a rule called to instructions, with the constraints on their operands.

use super::{Pending, Reg, Selector};
use crate::mir::{Constraint, Flow, Inst, Label, Operand, Place, Reference, Role, Span, VReg};
use ccgen_tables::{Form, Input, RegisterOperand};
use smallvec::SmallVec;
use std::num::NonZeroU8;

fn operand(role: Role, vreg: VReg, constraint: Constraint, of: RegisterOperand) -> Operand {
    Operand { class: Some(of.class), field: of.field, ..Operand::new(role, vreg, constraint) }
}

impl Selector<'_> {
    pub(super) fn target_input(&self, pending: &Pending) -> Option<usize> {
        let inputs = &self.machine.forms[pending.form.index()].inputs;
        inputs.iter().position(|input| matches!(input, Input::Target(_)))
    }

    /// Turns the rule's constructors so far into instructions. Their access traps with `trap`.
    #[inline]
    pub(super) fn flush(&mut self, trap: Option<NonZeroU8>) {
        if !self.body.is_empty() {
            self.flush_body(trap);
        }
    }

    fn flush_body(&mut self, trap: Option<NonZeroU8>) {
        let mut body = std::mem::take(&mut self.body);
        // No spill code may follow a branch: the other path would miss it.
        let last = body.len() - 1;
        if let Some(first) = body[..last].iter().position(|it| self.target_input(it).is_some()) {
            body[first + 1..].iter_mut().for_each(|pending| pending.glued = true);
        }
        for group in body.chunk_by(|_, next| next.glued) {
            let mut is_overwritten = false;
            for position in 0..group.len() {
                let mut inst = self.constrain(group, position, &mut is_overwritten);
                let form = &self.machine.forms[group[position].form.index()];
                inst.trap = trap.filter(|_| form.loads || form.stores);
                self.insts.push(inst);
            }
        }
        body.clear();
        self.body = body;
    }

    /// The instruction for one member of a glued group. The allocator sees the group as a whole,
    /// so what one member writes must stay clear of what a later one reads.
    fn constrain(&mut self, group: &[Pending], position: usize, is_overwritten: &mut bool) -> Inst {
        let (machine, subtarget, pending) = (self.machine, self.subtarget, &group[position]);
        let form = &machine.forms[pending.form.index()];
        let mut inst = subtarget.blank(pending.form);
        (inst.glued, inst.location) = (position > 0, self.location);
        inst.is_movable = group.len() == 1 && is_plain_computation(form);
        let first = self.code.operands.len();
        // The operand of each input that an output is tied to.
        let mut ties: SmallVec<[(u8, usize); 2]> = SmallVec::new();
        for (index, (input, &arg)) in (0..).zip(form.inputs.iter().zip(&pending.args)) {
            match (input, Reg::from(arg)) {
                (&Input::Register(of), Reg::Fixed(register)) => {
                    subtarget.name(&mut inst, of, register);
                    inst.is_movable &= register == machine.convention.stack_pointer;
                }
                (&Input::Register(of), Reg::Virtual(vreg)) => {
                    let is_inner = (group[0].outputs..pending.outputs).contains(&vreg.0);
                    let role = if is_inner { Role::Forwarded } else { Role::Use };
                    let is_apart = form.distinct.iter().any(|pair| pair.contains(&index));
                    let constraint = if is_apart { Constraint::Apart } else { Constraint::Class };
                    if !is_inner
                        && form
                            .outputs
                            .iter()
                            .any(|output| output.tied.or(pending.tie) == Some(index))
                    {
                        ties.push((index, self.code.operands.len()));
                    }
                    let overlaps = *is_overwritten;
                    self.code
                        .operands
                        .push(Operand { overlaps, ..operand(role, vreg, constraint, of) });
                }
                (Input::Immediate(layout), _) => subtarget.set_immediate(&mut inst, layout, arg),
                (Input::Target(target), _) => {
                    let place = Place::Label(Label(arg as u32));
                    inst.reference = Some(Reference { fixup: target.fixup, place });
                    inst.flow = Flow::Branch;
                }
                (Input::Flags, _) => {}
            }
        }
        let reads_register = |later: &Pending| {
            machine.forms[later.form.index()]
                .inputs
                .iter()
                .any(|it| matches!(it, Input::Register(_)))
        };
        let is_read_later = group[position + 1..].iter().any(reads_register);
        for (vreg, output) in (pending.outputs..).map(VReg).zip(&form.outputs) {
            let of = output.register;
            if self.registers.class(of.class).is_empty() {
                machine.members(of.class).take(1).for_each(|it| subtarget.name(&mut inst, of, it));
                inst.is_movable = false;
                continue;
            }
            let tie = output.tied.or(pending.tie);
            if let Some(input) = tie {
                let Some(&(_, at)) = ties.iter().find(|tie| tie.0 == input) else {
                    self.refuse("a rule overwrites a register between two branches");
                    continue;
                };
                // Another input with the same value reads it there too, as in `add r, r`.
                let (end, shared) = (self.code.operands.len(), self.code.operands[at].vreg);
                for (other, it) in (first..).zip(&mut self.code.operands[first..]) {
                    let is_plain = it.role == Role::Use && it.constraint == Constraint::Class;
                    if other == at || is_plain && it.vreg == shared && form.outputs.len() == 1 {
                        (it.constraint, it.overlaps) =
                            (Constraint::Tied((end - other) as u8), false);
                    }
                }
                *is_overwritten = true;
            }
            let overlaps = output.early || tie.is_some() || is_read_later;
            let def = operand(Role::Def, vreg, Constraint::Class, of);
            self.code.operands.push(Operand { overlaps, ..def });
        }
        inst.operands = Span::new(first, self.code.operands.len());
        inst
    }
}

/// Whether a form gives one result from its operands alone, and may give it in an operand's register.
fn is_plain_computation(form: &Form) -> bool {
    let is_data = |input: &Input| matches!(input, Input::Register(_) | Input::Immediate(_));
    matches!(form.outputs[..], [output] if !output.early)
        && !(form.loads || form.stores)
        && form.distinct.is_empty()
        && form.inputs.iter().all(is_data)
}
