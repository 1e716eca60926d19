//! From coloured intervals to each operand's register, and to the moves between them.
//!
//! A value has a *home* at each point where it is live. Moves join an operand to the home of its
//! value, and the two homes on either side of an edge. The moves at one place happen at once, and
//! are put in an order in which none overwrites what a later one reads.

use super::colour::{Colouring, Kind};
use super::numbering::point;
use super::ranges::Need;
use super::slots::Slots;
use super::{Assignment, Home, Move, copy_only};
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

    /// Keeps a spilled value in its register from one operand to the next in a block, where that
    /// register is free between. Drops the definitions of constants that nothing then reads.
    fn reuse_reloads(&mut self) {
        let Colouring { numbering, ranges, ref remat_costs, ref intervals, ref mut taken, .. } =
            self.colouring;
        let mut unread = Vec::new();
        for interval in intervals.iter().filter(|it| it.kind != Kind::Gone && it.register.is_none())
        {
            for pair in interval.occurrences.windows(2) {
                let [first, second] = [pair[0], pair[1]].map(|index| index as usize);
                let (before, now) = (ranges.occurrences[first], ranges.occurrences[second]);
                let (Some(kept), Some(own)) =
                    (self.placements[first].register, self.placements[second].register)
                else {
                    continue;
                };
                let is_same_block =
                    numbering.block_at(before.segment.0) == numbering.block_at(now.segment.0);
                let fits = now.allowed & kept.bit() != 0 && before.group < now.group;
                let gap =
                    [(before.segment.1, if kept == own { now.segment.0 } else { now.segment.1 })];
                if before.vreg == now.vreg && is_same_block && fits && taken.is_free(kept, &gap) {
                    taken.mark(own, &[now.segment], kept == own);
                    taken.mark(kept, &gap, true);
                    self.placements[second] = Placement { register: Some(kept), is_kept: true };
                }
            }
            for (position, &index) in interval.occurrences.iter().enumerate() {
                let def = ranges.occurrences[index as usize];
                if !def.is_def {
                    continue;
                }
                let later = &interval.occurrences[position + 1..];
                let kept = later
                    .iter()
                    .take_while(|&&next| self.placements[next as usize].is_kept)
                    .count();
                let last = kept.checked_sub(1).map(|n| ranges.occurrences[later[n] as usize]);
                let next = later.get(kept).map(|&next| ranges.occurrences[next as usize].vreg);
                // A value that dies in the register it was born in is never stored.
                let segments = &ranges.segments[def.vreg as usize][..];
                self.placements[index as usize].is_kept = next != Some(def.vreg)
                    && matches!(segments, [(_, end)] if *end <= last.unwrap_or(def).segment.1);
                if remat_costs[interval.web as usize] != 0 && last.is_none() {
                    unread.push(VReg(def.vreg));
                }
            }
        }
        self.drop_definitions(unread);
    }

    /// Drops the definitions of these values, and of the links of their chains that serve nothing else.
    fn drop_definitions(&mut self, mut unread: Vec<VReg>) {
        let Colouring { ranges, recipes, .. } = self.colouring;
        let mut uses = vec![0u32; if unread.is_empty() { 0 } else { ranges.webs.len() }];
        if !unread.is_empty() {
            let passed = self.function.blocks.iter().flat_map(|block| &block.args).map(|arg| arg.0);
            let read = ranges.occurrences.iter().filter(|it| !it.is_def).map(|it| it.vreg);
            passed.chain(read).for_each(|vreg| uses[vreg as usize] += 1);
        }
        while let Some(recipe) = unread.pop().and_then(|vreg| recipes.of(vreg)) {
            self.out.dropped.push(recipe.group);
            if let Some(input) = recipe.input.filter(|input| uses[input.index()] == 1) {
                unread.push(input);
                let first = ranges.occurrences.partition_point(|it| it.group < recipe.group);
                self.placements[first].is_kept = true;
            }
        }
        self.out.dropped.sort_unstable();
        self.out.dropped.dedup();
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

    fn spare_slot(&mut self, bank: BankId, which: usize) -> Home {
        let bytes = self.slot_bytes[bank.index()];
        *self.spare_slots[bank.index()][which]
            .get_or_insert_with(|| Home::Slot(self.slots.private(bytes)))
    }

    /// Whether a move needs no register on its way.
    fn is_direct(&self, from: Home, to: Home) -> bool {
        let is_copied = |home| matches!(home, Home::Register(_) | Home::Aside(_));
        let is_ordinary = |home| matches!(home, Home::Register(it) if !self.copy_only.contains(it));
        is_ordinary(from) || is_ordinary(to) || is_copied(from) && is_copied(to)
    }

    /// Writes moves that happen at once as moves that happen in turn.
    fn sequence(&mut self, set: &[ParallelMove]) {
        let ParallelMove { when: (group, phase), bank, .. } = set[0];
        let is_after = phase >= Phase::Outputs;
        if let [ParallelMove { from, to, .. }] = *set
            && self.is_direct(from, to)
        {
            return self.out.moves.push(Move { group, is_after, from, to });
        }
        let mut pending: SmallVec<[(Home, Home); 8]> =
            set.iter().map(|it| (it.from, it.to)).collect();
        // An instruction may read one value twice from one register.
        if phase == Phase::Inputs {
            pending.sort_by_key(|it| it.1);
            pending.dedup();
        }
        let free = self.free_registers(set, is_after);
        let has_memory_moves = set.iter().any(|it| !self.is_direct(it.from, it.to));
        let (between, for_cycles) = match free[..] {
            [only] if has_memory_moves => (Some(only), None),
            _ => (free.first().copied(), free.last().copied()),
        };
        let victim = Home::Register(self.colouring.order[bank.index()][0]);
        for (from, to) in order_moves(pending) {
            let [from, to] =
                [from, to].map(|it| it.or(for_cycles).unwrap_or_else(|| self.spare_slot(bank, 0)));
            let steps: SmallVec<[_; 4]> = match between.filter(|&it| Some(it) != for_cycles) {
                _ if self.is_direct(from, to) => [(from, to)].into_iter().collect(),
                Some(between) => [(from, between), (between, to)].into_iter().collect(),
                None => {
                    let saved = self.spare_slot(bank, 1);
                    [(victim, saved), (from, victim), (victim, to), (saved, victim)].into()
                }
            };
            self.out.moves.extend(steps.into_iter().map(|(from, to)| Move {
                group,
                is_after,
                from,
                to,
            }));
        }
    }

    /// Up to two registers that hold nothing while these moves are made.
    fn free_registers(&self, set: &[ParallelMove], is_after: bool) -> SmallVec<[Home; 2]> {
        let (ParallelMove { when: (group, _), bank, .. }, colouring) = (set[0], &self.colouring);
        let meanwhile = [match is_after {
            true => (point::after(group), point::before(group + 1)),
            false => (point::before(group), point::late(group)),
        }];
        let ends = set.iter().flat_map(|it| [it.from, it.to]);
        let moved =
            ends.filter_map(|it| if let Home::Register(preg) = it { Some(preg) } else { None });
        let candidates = colouring.cheap - moved.collect();
        let registers = colouring.order[bank.index()].iter().copied();
        let free = registers
            .filter(|&it| candidates.contains(it) && colouring.taken.is_free(it, &meanwhile));
        free.take(2).map(Home::Register).collect()
    }
}

/// Puts a parallel move in order, in time linear in its size. `None` stands for a place that holds
/// one value while a cycle is broken.
///
/// A move is ready once nothing is left to read its destination, and making it may ready the one
/// that writes its source. When none is ready, only cycles are left.
fn order_moves(moves: SmallVec<[(Home, Home); 8]>) -> SmallVec<[(Option<Home>, Option<Home>); 8]> {
    let mut by_destination: SmallVec<[(Home, usize); 8]> =
        moves.iter().map(|it| it.1).zip(0..).collect();
    by_destination.sort_unstable();
    let writer_of = |home: Home| {
        by_destination.binary_search_by_key(&home, |it| it.0).ok().map(|at| by_destination[at].1)
    };
    let mut readers: SmallVec<[u32; 8]> = smallvec::smallvec![0; moves.len()];
    moves.iter().filter_map(|it| writer_of(it.0)).for_each(|writer| readers[writer] += 1);
    let mut is_done: SmallVec<[bool; 8]> = smallvec::smallvec![false; moves.len()];
    let mut ordered = SmallVec::new();
    for first in 0..moves.len() {
        let mut next = Some(first);
        while let Some(at) = next.filter(|&at| !is_done[at] && readers[at] == 0) {
            is_done[at] = true;
            ordered.push((Some(moves[at].0), Some(moves[at].1)));
            next = writer_of(moves[at].0);
            next.into_iter().for_each(|writer| readers[writer] -= 1);
        }
    }
    // A cycle is best broken at a register, whose value can go to a slot in one step.
    let starts = (0..moves.len()).filter(|&at| moves[at].0.is_register()).chain(0..moves.len());
    for first in starts {
        if std::mem::replace(&mut is_done[first], true) {
            continue;
        }
        ordered.push((Some(moves[first].0), None));
        let mut next = writer_of(moves[first].0);
        while let Some(at) = next.filter(|&at| at != first) {
            is_done[at] = true;
            ordered.push((Some(moves[at].0), Some(moves[at].1)));
            next = writer_of(moves[at].0);
        }
        ordered.push((None, Some(moves[first].1)));
    }
    ordered
}
