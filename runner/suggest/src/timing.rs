//! The timing of a new instruction, from that of the instructions which it replaces.
//!
//! It issues once, and its result is late by the sum of what theirs were. So a load or a product does not
//! become faster by being part of it, and plain logic is taken to fit in the cycle.

use ccgen_model::{Action, InstructionId, Isa};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timing {
    cycles: u32,
    ready_after: Option<u8>,
    branch_penalty: Option<u8>,
    result_delay: u8,
    branch_delay: u8,
    slot: Option<u8>,
    busy: Option<u8>,
    alignment: Option<u8>,
}

impl Timing {
    /// `members` ends with the root. If they are `side_by_side`, none waits for another.
    pub fn of(isa: &Isa, members: &[InstructionId], side_by_side: bool) -> Self {
        let members = Vec::from_iter(members.iter().map(|&id| &isa[id]));
        let Some(root) = members.last() else { return Self::default() };
        let loads = |at: usize| {
            let value = |action: &Action| {
                if let Action::Register { value, .. } = *action { Some(value) } else { None }
            };
            members[at]
                .effects
                .iter()
                .filter_map(|it| value(&it.action))
                .any(|it| members[at].is_loaded(it))
        };
        let stores = |at: usize| {
            members[at].effects.iter().any(|it| matches!(it.action, Action::Memory { .. }))
        };
        let late =
            |at: usize| isa.pipeline.ready_after(&members[at].timing, loads(at)).saturating_sub(1);
        let join = |a: u8, b: u8| if side_by_side { a.max(b) } else { a.saturating_add(b) };
        let lateness = (0..members.len()).map(late).fold(0, join);
        let jumps = root.effects.iter().any(|it| matches!(it.action, Action::Jump { .. }));
        // The rarest unit decides where it issues.
        let unit = (0..members.len())
            .max_by_key(|&at| (loads(at) || stores(at), late(at), members[at].timing.result_delay));
        let unit = &members[unit.filter(|_| !jumps).unwrap_or(members.len() - 1)].timing;
        let penalty = isa.pipeline.penalty(&root.timing).saturating_add(lateness);
        Self {
            cycles: members
                .iter()
                .map(|it| it.cycles_at_reset(&vec![0; it.fields.len()]))
                .max()
                .unwrap_or(1),
            ready_after: Some(lateness.saturating_add(1))
                .filter(|&it| it > 1 && !jumps && !stores(members.len() - 1)),
            branch_penalty: Some(penalty)
                .filter(|&it| jumps && it != isa.pipeline.branch_penalty.unwrap_or(0)),
            result_delay: members
                .iter()
                .map(|it| it.timing.result_delay)
                .filter(|_| !jumps)
                .fold(0, join),
            branch_delay: root.timing.branch_delay,
            slot: unit.slot,
            busy: unit.busy,
            alignment: members.iter().filter_map(|it| it.traits.alignment).max(),
        }
    }

    /// Each is followed by a space.
    pub fn annotations(&self, isa: &Isa) -> String {
        let above = |value: u32, least| (value > least).then(|| value.to_string());
        let shown = |value: Option<u8>| value.map(|value| value.to_string());
        let all = [
            ("cycles", above(self.cycles, 1)),
            ("ready after", shown(self.ready_after)),
            ("branch penalty", shown(self.branch_penalty)),
            ("latency", above(u32::from(self.result_delay) + 1, 1)),
            ("delay cycles", above(self.branch_delay.into(), 0)),
            (
                "slot",
                self.slot.map(|slot| format!("{:?}", isa.pipeline.slots[usize::from(slot)].0)),
            ),
            ("busy", shown(self.busy)),
            ("alignment", shown(self.alignment)),
        ];
        all.into_iter()
            .filter_map(|(name, value)| Some(format!("[{name} : {}] ", value?)))
            .collect()
    }
}
