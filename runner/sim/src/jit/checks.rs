//! The checks that keep compiled code inside the guest's memory.
//!
//! Each check remembers one [`Window`](crate::memory::Window) in three cells, and passes if all the
//! bytes that it covers lie in that. Otherwise the interpreter finishes the block, and raises any fault.
//! So one check may stand for several accesses near one base, such as those of a prologue.

use crate::Memory;
use crate::slots::{Slot, Slots, ZERO};
use crate::uop::{Code, Uop};

/// No check covers more bytes. The more it does, the likelier they are in two windows.
const MOST_BYTES: i64 = 1024;

/// A check's cells: the first address that passes, how many do, and what the host adds to them.
pub const FIRST: usize = 0;
pub const COUNT: usize = 1;
pub const ADDEND: usize = 2;
pub const CELLS: usize = 3;

/// Covers the bytes from `start` to `end`, counted from the sum of two slots.
#[derive(Clone, Copy)]
pub struct Check {
    /// The place of its first access, before which it is made.
    pub leader: usize,
    pub base: [Slot; 2],
    pub start: i64,
    pub end: i64,
    pub writes: bool,
}

/// An access, as a distance from the start of what its check covers.
#[derive(Clone, Copy, Default)]
pub struct Covered {
    pub check: usize,
    pub offset: i32,
}

/// The checks of a block, and the one that covers each load or store.
pub fn plan(uops: &[Uop], address_mask: u64) -> (Vec<Check>, Vec<Covered>) {
    let unused = address_mask.leading_zeros();
    let offset = |uop: &Uop| (uop.imm << unused) as i64 >> unused;
    let (mut checks, mut open) = (Vec::<Check>::new(), Vec::<usize>::new());
    let mut covered = vec![Covered::default(); uops.len()];
    for (at, uop) in uops.iter().enumerate() {
        if let Some(bytes) = uop.code.bytes() {
            let writes = uop.code.is_store();
            let base = [uop.a, if writes { ZERO } else { uop.b }];
            let (start, end) = (offset(uop), offset(uop).wrapping_add(bytes.into()));
            let is_guarded = at > 0 && uops[at - 1].code == Code::Guard;
            let may_share = !is_guarded && i32::try_from(start).is_ok();
            let fits = |check: &Check| {
                // Only the leader's alignment is tested, so this one's must follow from it.
                let leader = &uops[check.leader];
                let aligned = (!leader.extra | (start - offset(leader)) as u8) & uop.extra == 0;
                check.base == base
                    && aligned
                    && check.end.max(end) - check.start.min(start) <= MOST_BYTES
            };
            let shared = open.iter().copied().find(|&check| may_share && fits(&checks[check]));
            covered[at].check = shared.unwrap_or(checks.len());
            match shared.map(|check| &mut checks[check]) {
                Some(check) => {
                    (check.start, check.end) = (check.start.min(start), check.end.max(end));
                    check.writes |= writes;
                }
                None => {
                    open.extend(may_share.then_some(checks.len()));
                    checks.push(Check { leader: at, base, start, end, writes });
                }
            }
        }
        open.retain(|&check| !checks[check].base.contains(&uop.d));
    }
    for (uop, covered) in uops.iter().zip(&mut covered).filter(|it| it.0.code.bytes().is_some()) {
        covered.offset = offset(uop).wrapping_sub(checks[covered.check].start) as i32;
    }
    (checks, covered)
}

impl Check {
    /// After it has failed, points its cells at the window that the guest wants now, if there is one.
    pub fn refill(&self, cells: &mut [u64], slots: &Slots, memory: &mut Memory, address_mask: u64) {
        let [a, b] = self.base.map(|slot| slots[usize::from(slot)]);
        let address = a.wrapping_add(b).wrapping_add_signed(self.start) & address_mask;
        let Some(window) = memory.window(address, self.writes) else { return };
        // An access that wraps round the address space is the interpreter's too.
        let bytes = window.last.min(address_mask) - window.first + 1;
        cells[FIRST] = window.first;
        cells[COUNT] = (bytes + 1).saturating_sub(self.end.wrapping_sub(self.start) as u64);
        cells[ADDEND] = (window.host as u64).wrapping_sub(window.first);
    }
}
