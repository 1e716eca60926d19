//! Carry chains, as one glued group of the machine's links.
//!
//! Every result is tied to its link's first operand, even where the instruction could name another
//! register. All operands of a group are in registers at once, and a tied link needs two, not three.

use super::{Pending, Reg, Selector};
use crate::mir::VReg;
use ccgen_ir::{Cond, Node, Op, Role, Value};
use ccgen_tables::{BankId, FormId, Input, SecondValue};
use smallvec::SmallVec;

impl Selector<'_> {
    /// The register for a result, which its chain will define.
    pub(super) fn chain_result(&mut self, node: &Node) -> Reg {
        let key = (node.args[0], node.imm);
        self.want(key.0, BankId::GENERAL);
        if !self.chain_results.contains_key(&key) {
            let vreg = self.fresh(BankId::GENERAL);
            self.chain_results.insert(key, vreg);
        }
        Reg::Virtual(self.chain_results[&key])
    }

    /// Emits a `Chain`. Selection runs backwards, so the results that are needed have been asked for.
    pub(super) fn chain(&mut self, chain: Value) {
        for (number, output) in (0..).zip(self.emit_links(self.function[chain].args[0])) {
            if let Some(wanted) = self.chain_results.remove(&(chain, number)) {
                self.aliases[wanted.index()] = output;
            }
        }
    }

    /// If `test` is of a carry, emits its chain and a branch on it or, if `reverse`, on its complement.
    pub(super) fn branch_on_carry(&mut self, test: Value, reverse: bool) -> bool {
        let Node { op, args: [last, ..], .. } = self.function[test];
        let tested = self.function.nodes.get(last.index()).map(|it| it.op);
        let Some(branch) = tested.and_then(|it| self.machine.chains.branch(it)) else {
            return false;
        };
        self.emit_links(last);
        let form = branch.forms[usize::from((op == Op::Icmp(Cond::Ne)) != reverse)];
        self.body.push(Pending { outputs: self.code.banks.len() as u32, ..self.glued(form) });
        true
    }

    /// An instruction whose inputs are still to be filled in.
    fn glued(&self, form: FormId) -> Pending {
        let args = SmallVec::from_elem(0, self.machine.forms[form.index()].inputs.len());
        Pending { form, args, outputs: 0, glued: true, tie: None }
    }

    fn in_general_register(&mut self, value: Value) -> u64 {
        let reg = self.register(value, BankId::GENERAL);
        Reg::Virtual(self.virtual_in(reg, BankId::GENERAL, self.machine.word)).into()
    }

    /// Emits the links up to `last`, and gives the register that each writes.
    fn emit_links(&mut self, last: Value) -> SmallVec<[VReg; 8]> {
        let (machine, function) = (self.machine, &*self.function);
        let nodes = std::iter::successors(Some(function[last]), |it| {
            Some(function[it.carry()]).filter(|it| it.op.is_link())
        });
        // Whatever fetches the operands comes before the whole group.
        let mut group = SmallVec::<[_; 8]>::new();
        for node in SmallVec::<[Node; 8]>::from_iter(nodes).into_iter().rev() {
            let (x, y) = (node.args[0], node.args[node.op.arity() - 2]);
            let find =
                |second| machine.chains.link(node.op, node.imm.into(), !group.is_empty(), second);
            let constant = self
                .function
                .as_constant(y)
                .filter(|_| self.function.role(y) == Role::Part && node.op != Op::ShiftOut);
            let in_register = if x == y { SecondValue::Same } else { SecondValue::Register };
            let Some((link, packed)) =
                constant.and_then(|k| find(SecondValue::Constant(k))).or_else(|| find(in_register))
            else {
                self.refuse("a carry chain has no instruction for a link");
                return SmallVec::new();
            };
            let (form, mut pending) = (&machine.forms[link.form.index()], self.glued(link.form));
            for ((position, input), arg) in (0..).zip(&form.inputs).zip(&mut pending.args) {
                *arg = match input {
                    Input::Register(_) => {
                        self.in_general_register(if position == link.first { x } else { y })
                    }
                    _ => packed,
                };
            }
            pending.tie = form
                .outputs
                .first()
                .filter(|it| !it.early && form.distinct.is_empty())
                .map(|_| link.first);
            group.push((link.clear, pending));
        }
        let start = self.body.len();
        let outputs = group.into_iter().map(|(clear, pending)| {
            if let Some(form) = clear {
                self.append(self.glued(form));
            }
            self.append(pending)
        });
        let outputs = outputs.collect();
        self.body[start].glued = false;
        outputs
    }
}
