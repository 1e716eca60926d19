//! From coloured intervals to each operand's register, and to the moves between them.
//!
//! A value has a *home* at each point where it is live. Moves join an operand to the home of its
//! value, and the two homes on either side of an edge. The moves at one place happen at once, and
//! [`parallel`] puts them in order.

mod parallel;
mod reloads;

use super::colour::{Colouring, Kind};
use super::numbering::point;
use super::ranges::Need;
use super::slots::Slots;
use super::{Assignment, Home, copy_only};
use crate::mir::{Function, PReg, RegSet, Registers, Subtarget, VReg};
use ccgen_ir::BankId;
use smallvec::SmallVec;

/// The sets of moves at a group, in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Arrive,
    StoreParameters,
    Inputs,
    Depart,
    Outputs,
    StoreOutputs,
}

/// A move that happens together with the others of its group and phase.
#[derive(Clone, Copy)]
struct ParallelMove {
    when: (u32, Phase),
    bank: BankId,
    from: Home,
    to: Home,
}

/// The register that a web is in from each point on; none for the stack.
type Homes = SmallVec<[(u32, Option<PReg>); 1]>;

/// What is settled of an occurrence.
#[derive(Clone, Copy, Default)]
struct Placement {
    register: Option<PReg>,
    /// It needs no move: a use finds its value there, and a definition's is used only there.
    is_kept: bool,
}

struct Resolver<'a> {
    colouring: Colouring<'a>,
    function: &'a Function,
    /// The bytes of a spill slot, for each bank.
    slot_bytes: SmallVec<[u32; 4]>,
    homes: Vec<Homes>,
    /// The slot of each spilled web.
    spill_homes: Vec<Home>,
    slots: Slots,
    copy_only: RegSet,
    /// For each bank, two slots for moves that find no free register.
    spare_slots: SmallVec<[[Option<Home>; 2]; 4]>,
    placements: Vec<Placement>,
    /// Whether each virtual register is stored where it is defined, and so nowhere else.
    is_stored_at_birth: Vec<bool>,
    parallel: Vec<ParallelMove>,
    out: Assignment,
}

pub(super) fn resolve(
    subtarget: &Subtarget,
    function: &mut Function,
    colouring: Colouring<'_>,
    copy_only: RegSet,
) -> Assignment {
    let (ranges, banks) = (colouring.ranges, &subtarget.machine.banks);
    let mut this = Resolver {
        slot_bytes: function.frame.bank_types.iter().map(|ty| ty.bytes().into()).collect(),
        function,
        homes: std::iter::repeat_with(Homes::new).take(ranges.webs.len()).collect(),
        spill_homes: Vec::new(),
        slots: Slots::default(),
        copy_only,
        spare_slots: banks.iter().map(|_| [None; 2]).collect(),
        placements: vec![Placement::default(); ranges.occurrences.len()],
        is_stored_at_birth: vec![false; ranges.webs.len()],
        parallel: Vec::new(),
        out: Assignment::default(),
        colouring,
    };
    this.collect_homes(&subtarget.registers);
    this.reuse_reloads();
    this.cross_edges();
    this.pass_arguments();
    this.connect_operands();
    let mut parallel = std::mem::take(&mut this.parallel);
    parallel.sort_by_key(|it| (it.when, it.bank));
    parallel
        .chunk_by(|a, b| (a.when, a.bank) == (b.when, b.bank))
        .for_each(|set| this.sequence(set));
    let Resolver { placements, out, slots, .. } = this;
    for (it, placement) in ranges.occurrences.iter().zip(placements) {
        function.operands[it.operand as usize].register = placement.register.unwrap_or_default();
    }
    Assignment { spill_bytes: slots.bytes, ..out }
}

impl Resolver<'_> {
    /// Collects each web's homes, and gives slots to those that need one.
    fn collect_homes(&mut self, registers: &Registers) {
        let copy_only = self.copy_only;
        let Colouring { numbering, ranges, ref remat_costs, ref intervals, ref has_own, .. } =
            self.colouring;
        let (mut spilled, mut scattered) = (Vec::new(), Vec::new());
        for interval in intervals.iter().filter(|interval| interval.kind != Kind::Gone) {
            let (web, is_operand) = (interval.web as usize, interval.kind == Kind::Operand);
            for index in interval.occurrences.iter().map(|&index| index as usize) {
                if has_own[index] == is_operand && interval.register.is_some() {
                    self.placements[index].register = interval.register;
                }
            }
            if is_operand {
                continue;
            }
            let is_all = interval.segments == ranges.webs[web].segments;
            let segments = &interval.segments[..if is_all { 1 } else { interval.segments.len() }];
            scattered.extend((!is_all && self.homes[web].is_empty()).then_some(web));
            self.homes[web].extend(segments.iter().map(|segment| (segment.0, interval.register)));
            if interval.register.is_none() && remat_costs[web] == 0 {
                spilled.push((ranges.webs[web].segments[0].0, web));
            }
        }
        for web in scattered {
            self.homes[web].sort_unstable_by_key(|home| home.0);
            self.homes[web].dedup_by_key(|home| home.1);
        }
        spilled.sort_unstable();
        spilled.dedup();
        self.spill_homes
            .resize(if spilled.is_empty() { 0 } else { ranges.webs.len() }, Home::Slot(0));
        if !copy_only.is_empty() && !spilled.is_empty() {
            let (banks, webs) = (&self.function.banks, spilled.iter().map(|it| it.1));
            for (web, preg) in
                copy_only::assign(registers, banks, &mut self.colouring, copy_only, webs)
            {
                self.spill_homes[web] = Home::Aside(preg);
            }
            spilled.retain(|it| self.spill_homes[it.1] == Home::Slot(0));
        }
        for (_, web) in spilled {
            let bytes = self.slot_bytes[self.function.banks[web].index()];
            self.spill_homes[web] = Home::Slot(match ranges.webs[web].is_untraced {
                true => self.slots.private(bytes),
                false => self.slots.shared(numbering, bytes, &ranges.webs[web].segments),
            });
        }
    }

    fn web_of(&self, vreg: u32) -> usize {
        self.colouring.ranges.web_of[vreg as usize] as usize
    }

    /// Where a virtual register is when it is in no register.
    fn spilled(&self, vreg: u32) -> Home {
        match self.colouring.remat_costs[self.web_of(vreg)] {
            0 => self.spill_homes[self.web_of(vreg)],
            _ => Home::Remat(VReg(vreg)),
        }
    }

    /// Where a virtual register lives at a point.
    fn home(&self, vreg: u32, at: u32) -> Home {
        let home = match &self.homes[self.web_of(vreg)][..] {
            [only] => only.1,
            homes => homes[homes.partition_point(|home| home.0 <= at) - 1].1,
        };
        home.map_or_else(|| self.spilled(vreg), Home::Register)
    }

    fn push(&mut self, when: (u32, Phase), vreg: u32, from: Home, to: Home) {
        if from != to && !matches!(to, Home::Remat(_)) {
            self.parallel.push(ParallelMove {
                when,
                bank: self.function.banks[vreg as usize],
                from,
                to,
            });
        }
    }

    /// The group at which the moves of an edge are made.
    fn on_edge(&self, from: usize, to: usize) -> (u32, Phase) {
        let blocks = &self.colouring.numbering.blocks;
        match blocks[from].ends_in_jump {
            true => (blocks[from].groups.end - 1, Phase::Depart),
            false => (blocks[to].groups.start, Phase::Arrive),
        }
    }

    /// Moves the values whose homes differ across an edge. One that would be stored more often that
    /// way than it is defined is stored once, at its definition.
    fn cross_edges(&mut self) {
        let Colouring { numbering, ranges, .. } = self.colouring;
        let mut changes = Vec::new();
        for (vreg, segments) in (0..).zip(&ranges.segments).filter(|it| !it.1.is_empty()) {
            let birth = ranges.births[vreg as usize];
            if let [only] = self.homes[self.web_of(vreg)][..] {
                self.is_stored_at_birth[vreg as usize] = only.1.is_none();
                continue;
            }
            let (homes, born) = (&self.homes[self.web_of(vreg)][..], numbering.block_at(birth));
            let mut next = 0;
            for block in segments.iter().flat_map(|&segment| numbering.blocks_entered(segment)) {
                let start = numbering.extent(block).0;
                next += homes[next..].iter().take_while(|home| home.0 <= start).count();
                // Nearly every edge stays within the stretch of one home.
                let stretch = homes[next - 1].0..homes.get(next).map_or(u32::MAX, |home| home.0);
                for &before in numbering.predecessors(block).iter().filter(|_| block != born) {
                    let end = numbering.extent(before as usize).1 - 1;
                    if !stretch.contains(&end) {
                        let (from, to) = (self.home(vreg, end), self.home(vreg, start));
                        let when = self.on_edge(before as usize, block);
                        changes.extend((from != to).then_some((when, from, to)));
                    }
                }
            }
            let (born_in, group) = (self.home(vreg, birth), point::group(birth));
            let stores = changes.iter().filter(|change| !change.2.is_register());
            let stores: f32 = stores.map(|change| numbering.frequency(change.0.0)).sum();
            let at_birth = !born_in.is_register() || stores >= numbering.frequency(group);
            self.is_stored_at_birth[vreg as usize] = at_birth;
            if at_birth {
                let is_parameter = birth == point::before(group);
                let phase = if is_parameter { Phase::StoreParameters } else { Phase::StoreOutputs };
                self.push((group, phase), vreg, born_in, self.spilled(vreg));
            }
            for (when, from, to) in changes.drain(..).filter(|it| !at_birth || it.2.is_register()) {
                self.push(when, vreg, from, to);
            }
        }
    }

    /// Moves the arguments of each jump to the homes of its target's parameters.
    fn pass_arguments(&mut self) {
        let (function, numbering) = (self.function, self.colouring.numbering);
        for (index, block) in function.blocks.iter().enumerate().filter(|it| !it.1.args.is_empty())
        {
            let next = numbering.successors(index)[0] as usize;
            for (&VReg(arg), parameter) in block.args.iter().zip(&function.blocks[next].parameters)
            {
                let to = self.home(parameter.0, numbering.extent(next).0);
                if !(self.is_stored_at_birth[arg as usize] && self.spilled(arg) == to) {
                    let from = self.home(arg, numbering.extent(index).1 - 1);
                    self.push(self.on_edge(index, next), arg, from, to);
                }
            }
        }
    }

    /// Settles the register of each operand, and moves its value between that and its home.
    fn connect_operands(&mut self) {
        let ranges = self.colouring.ranges;
        for (index, it) in ranges.occurrences.iter().enumerate() {
            let own = match it.need {
                Need::Tied(def) | Need::Forwarded(def) => def as usize,
                _ => index,
            };
            let register = match ranges.occurrences[own].need {
                Need::Fixed(preg) => Some(preg),
                Need::Stack => None,
                _ => self.placements[own].register,
            };
            self.placements[index].register = register;
            let Some(register) = register.map(Home::Register) else {
                if let Home::Slot(offset) = self.spilled(it.vreg) {
                    self.out.stack_operands.push(offset);
                }
                continue;
            };
            let is_there = self.placements[index].is_kept || matches!(it.need, Need::Forwarded(_));
            if is_there || ranges.segments[it.vreg as usize].is_empty() {
                continue;
            }
            if it.is_def {
                let home = self.home(it.vreg, ranges.births[it.vreg as usize]);
                self.push((it.group, Phase::Outputs), it.vreg, register, home);
            } else {
                let home = self.home(it.vreg, point::before(it.group));
                self.push((it.group, Phase::Inputs), it.vreg, home, register);
            }
        }
    }
}
