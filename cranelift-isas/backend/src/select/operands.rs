//! From the steps of a rule to units, with the constraints on their registers.

use super::Selector;
use crate::Reason;
use crate::registers::Choice;
use crate::vcode::{Kind, Reg, Step};
use ccgen_tables::{ClassId, Input};
use regalloc2::{Operand, OperandConstraint, OperandKind, OperandPos, PRegSet};
use smallvec::SmallVec;
use std::num::NonZeroU8;

impl Selector<'_> {
    /// Turns the steps emitted so far into units. If `ends_block`, the last is a [`Kind::Branch`].
    pub(super) fn flush(&mut self, trap: Option<NonZeroU8>, ends_block: bool) {
        let mut body = std::mem::take(&mut self.body);
        // No spill code may follow a branch: the other path would miss it.
        let branches = |step: &Step| {
            let inputs = &self.machine.forms[step.form.index()].inputs;
            inputs.iter().any(|input| matches!(input, Input::Target(_)))
        };
        if let Some(first) = body.iter().position(branches) {
            body[first + 1..].iter_mut().for_each(|step| step.glued = true);
        }
        let mut start = self.code.steps.len() as u32;
        let last = start + body.len() as u32;
        for steps in body.chunk_by(|_, next| next.glued) {
            let first = self.code.operands.len();
            self.constrain(steps);
            let range = start..start + steps.len() as u32;
            start = range.end;
            let ends = ends_block && start == last;
            let kind = if ends { Kind::Branch(range, trap) } else { Kind::Steps(range, trap) };
            self.close(kind, first);
        }
        self.code.steps.append(&mut body);
        self.body = body;
    }

    fn constrain(&mut self, steps: &[Step]) {
        let machine = self.machine;
        let first_operand = self.code.operands.len();
        let mut picked = PRegSet::empty();
        let mut overwritten = false;
        for (position, step) in steps.iter().enumerate() {
            let form = &machine.forms[step.form.index()];
            let mut ties: SmallVec<[(u8, OperandConstraint); 2]> = SmallVec::new();
            for (index, (input, &arg)) in form.inputs.iter().zip(&step.args).enumerate() {
                let (Input::Register(operand), Reg::Virtual(number)) = (input, Reg::from(arg))
                else {
                    continue;
                };
                if (steps[0].outputs..step.outputs).contains(&number) {
                    continue;
                }
                let tied = form.outputs.iter().find(|output| output.tied == Some(index as u8));
                let mut when = if overwritten { OperandPos::Late } else { OperandPos::Early };
                let constraint = match tied {
                    None => self.constraint(operand.class, &mut picked),
                    Some(output) => {
                        when = OperandPos::Early;
                        let classes = [operand.class, output.register.class];
                        if classes.iter().all(|&id| self.registers.choice(id) == Choice::Any) {
                            let at = self.code.operands.len() - first_operand;
                            ties.push((index as u8, OperandConstraint::Reuse(at)));
                            OperandConstraint::Reg
                        } else {
                            let [a, b] = classes.map(|id| self.registers.allocatable(id));
                            let both = self.pick(a & b, &mut picked);
                            ties.push((index as u8, both));
                            both
                        }
                    }
                };
                let operand = Operand::new(self.vreg(number), constraint, OperandKind::Use, when);
                self.code.operands.push(operand);
            }
            let read_later = steps[position + 1..].iter().any(|later| {
                let inputs = &machine.forms[later.form.index()].inputs;
                inputs.iter().any(|input| matches!(input, Input::Register(_)))
            });
            let mut written = PRegSet::empty();
            for (number, output) in (step.outputs..).zip(&form.outputs) {
                let class = output.register.class;
                if self.registers.allocatable(class) == PRegSet::empty() {
                    continue;
                }
                let (constraint, when) = match output.tied {
                    Some(input) => {
                        overwritten = true;
                        let Some(tie) = ties.iter().find(|tie| tie.0 == input) else {
                            return self
                                .refuse("a rule overwrites a register between two branches");
                        };
                        (tie.1, OperandPos::Late)
                    }
                    None if output.early || read_later => {
                        (self.constraint(class, &mut picked), OperandPos::Early)
                    }
                    None => (self.constraint(class, &mut written), OperandPos::Late),
                };
                if let OperandConstraint::FixedReg(preg) = constraint {
                    written.add(preg);
                }
                let operand = Operand::new(self.vreg(number), constraint, OperandKind::Def, when);
                self.code.operands.push(operand);
            }
        }
    }

    /// How to hold an operand to `class`, apart from the registers already `picked` for its unit.
    pub(super) fn constraint(&mut self, class: ClassId, picked: &mut PRegSet) -> OperandConstraint {
        match self.registers.choice(class) {
            Choice::Any => OperandConstraint::Reg,
            Choice::Below(limit) => OperandConstraint::Limit(limit),
            Choice::Picked => self.pick(self.registers.allocatable(class), picked),
        }
    }

    pub(super) fn pick(&mut self, from: PRegSet, picked: &mut PRegSet) -> OperandConstraint {
        let free = from & (*picked | self.reserved).invert();
        let cheap = free & self.registers.preserved.invert();
        match cheap.into_iter().chain(free).next() {
            Some(preg) => {
                picked.add(preg);
                OperandConstraint::FixedReg(preg)
            }
            None => {
                self.fail(Reason::Unsupported("no register is left for an operand".into()));
                OperandConstraint::Reg
            }
        }
    }
}
