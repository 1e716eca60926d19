//! The low bits of code addresses.

use crate::{Action, Expr, Instruction, Isa, Placed};

impl Isa {
    /// The largest power of two, up to 16, that divides the length of every instruction.
    pub fn code_alignment(&self) -> u64 {
        1 << self.instructions.iter().fold(16, |all, it| all | it.bytes).trailing_zeros()
    }

    /// The bits below the code alignment that are set in each code address that a program holds, as
    /// where bit 0 chooses the instruction set. They are those that a call sets in its return address.
    pub fn mode_bits(&self) -> u64 {
        let low = self.code_alignment() - 1;
        let is_jump = |it: &&Instruction| {
            it.effects.iter().any(|effect| matches!(effect.action, Action::Jump { .. }))
        };
        let of_link = |instruction: &Instruction| {
            let (graph, fields) = (&instruction.graph, vec![0; instruction.fields.len()]);
            let from_pc = graph.dependents(|leaf| leaf == Expr::Pc);
            let varies = graph.dependents(|leaf| {
                matches!(leaf, Expr::Register(..) | Expr::Memory(_) | Expr::Field(_))
            });
            let link = instruction.effects.iter().find_map(|effect| match effect.action {
                Action::Register { value, .. } | Action::Memory { value, .. } => {
                    (from_pc[value.index()] && !varies[value.index()]).then_some(value)
                }
                _ => None,
            })?;
            let at = |pc| graph.evaluate(link, &mut Placed { fields: &fields, pc }) as u64;
            // A machine that counts its return addresses in words has no bits to spare.
            (at(0x2000).wrapping_sub(at(0x1000)) == 0x1000).then(|| at(0x1000) & low)
        };
        self.instructions.iter().filter(is_jump).find_map(of_link).unwrap_or(0)
    }
}
