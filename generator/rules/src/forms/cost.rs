//! What forms cost.

use super::Forms;
use ccgen_model::{BinaryOp, Expr};
use ccgen_tables::{FormId, Step};

/// The cost of one plain instruction. Smaller amounts stand for copies that may be needed.
pub const INSTRUCTION: i32 = 8;

impl Forms<'_> {
    /// What a form costs in time, and in the copies that its operands' limits bring.
    pub fn cost(&self, id: FormId) -> i32 {
        self.costs.get_or_init(|| self.ids().map(|id| self.estimate(id)).collect())[id.index()]
    }

    fn estimate(&self, id: FormId) -> i32 {
        let (form, behaviour) = (&self[id], self.behaviour(id));
        let limits = self.operands(id).map(|operand| {
            let all = self.datapath.banks[self.bank(operand).index()].allocatable.len();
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
            Expr::Binary(op, ..) if op.divides() => 5 + i32::from(node.width / 32).min(2),
            _ => 0,
        });
        let timing = &self.instruction(id).timing;
        INSTRUCTION
            + limits.sum::<i32>().min(6)
            + (tied + spare + form.distinct.len()) as i32
            + slow.max().unwrap_or(0)
            + i32::from(timing.result_delay.min(2))
    }

    /// The cycles that code takes to issue, beyond one for each instruction.
    pub fn extra_cycles(&self, code: &[Step]) -> u8 {
        let each =
            code.iter().map(|it| self.instruction(it.form).cycles_at_reset(&self[it.form].fields));
        each.fold(0u8, |total, cycles| total.saturating_add((cycles - 1).min(255) as u8))
    }

    /// What code costs in cycles, beside its [`Forms::expense`]. Scheduling hides most of a latency.
    pub fn slowness(&self, code: &[Step]) -> i32 {
        let latencies = code.iter().filter_map(|it| self.instruction(it.form).timing.ready_after);
        INSTRUCTION * i32::from(self.extra_cycles(code))
            + latencies.map(|latency| i32::from(latency) - 1).sum::<i32>()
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
