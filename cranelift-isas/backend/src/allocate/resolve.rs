//! From coloured pieces to each operand's register, and to the moves between them.

use super::Assignment;
use super::colour::{Colouring, Role};
use super::lives::{Need, point};
use crate::vcode::Kind;
use regalloc2::{Allocation, Edit, Output, PReg, ProgPoint, RegClass, SpillSlot};
use smallvec::SmallVec;

/// The groups of moves at a unit, in order. Those of a group happen at once.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Arrive,
    StoreParameters,
    Inputs,
    Depart,
    Outputs,
    StoreOutputs,
}

#[derive(Clone, Copy)]
struct Move {
    when: (u32, Phase),
    from: Allocation,
    to: Allocation,
    class: RegClass,
}

/// The register that a web is in from each point on; none for the stack.
type Homes = SmallVec<[(u32, Option<PReg>); 1]>;

struct Resolver<'a> {
    colouring: Colouring<'a>,
    homes: Vec<Homes>,
    slots: Vec<u32>,
    slot_count: u32,
    /// Two slots for moves that find no free register.
    spare_slots: [Option<Allocation>; 2],
    /// The register of each operand, and whether the operand before left its value there.
    operands: Vec<(Option<PReg>, bool)>,
    /// Whether each virtual register is stored where it is defined, and so nowhere else.
    stored_at_birth: Vec<bool>,
    moves: Vec<Move>,
    edits: Vec<(ProgPoint, Edit)>,
}

/// Slots from this one on take no room: they stand for the virtual registers that are made afresh.
pub(super) const FIRST_REMADE: u32 = 1 << 23;

pub(super) fn resolve(colouring: Colouring<'_>) -> Option<Assignment> {
    let (code, lives) = (colouring.code, colouring.lives);
    let mut this = Resolver {
        homes: crate::lists::defaults(lives.webs.len()),
        slots: vec![u32::MAX; lives.webs.len()],
        slot_count: 0,
        spare_slots: [None; 2],
        operands: vec![(None, false); lives.mentions.len()],
        stored_at_birth: vec![false; lives.webs.len()],
        moves: Vec::new(),
        edits: Vec::new(),
        colouring,
    };
    this.settle();
    let idle = this.reuse_loads();
    this.cross_edges();
    let allocs = this.connect_operands()?;
    let mut moves = std::mem::take(&mut this.moves);
    moves.sort_by_key(|it| (it.when, it.class as u8));
    for group in moves.chunk_by(|a, b| (a.when, a.class) == (b.when, b.class)) {
        this.sequence(group)?;
    }
    let sizes = code.units.iter().map(|unit| unit.operands.len() as u32);
    let offsets = sizes.scan(0, |next, size| Some(std::mem::replace(next, *next + size)));
    let output = Output {
        num_spillslots: this.slot_count as usize,
        edits: this.edits,
        allocs,
        inst_alloc_offsets: offsets.collect(),
        ..Output::default()
    };
    let births = lives.births.iter().map(|&birth| point::unit(birth) as u32);
    Some(Assignment { output, defining_units: births.collect(), idle })
}

fn slot(index: u32) -> Allocation {
    Allocation::stack(SpillSlot::new(index as usize))
}

impl Resolver<'_> {
    /// Collects each web's homes, and gives slots to those that need one. Webs whose lives lie
    /// apart share a slot.
    fn settle(&mut self) {
        let Colouring { lives, remade, ref pieces, .. } = self.colouring;
        let mut spilled = Vec::new();
        for piece in pieces.iter().filter(|piece| piece.role != Role::Gone) {
            for &index in piece.mentions.iter().filter(|_| piece.register.is_some()) {
                self.operands[index as usize].0 = piece.register;
            }
            if piece.role != Role::Operand {
                let is_all = piece.spans == lives.webs[piece.web as usize].spans;
                for span in &piece.spans[..if is_all { 1 } else { piece.spans.len() }] {
                    self.homes[piece.web as usize].push((span.0, piece.register));
                }
            }
        }
        for (web, homes) in self.homes.iter_mut().enumerate().filter(|web| !web.1.is_empty()) {
            homes.sort_unstable_by_key(|home| home.0);
            homes.dedup_by_key(|home| home.1);
            let spans = &lives.webs[web].spans;
            if remade[web] {
                self.slots[web] = FIRST_REMADE + web as u32;
            } else if homes.iter().any(|home| home.1.is_none()) {
                spilled.push((spans[0].0, spans[spans.len() - 1].1, web));
            }
        }
        spilled.sort_unstable();
        let mut in_use = std::collections::BinaryHeap::new();
        for (start, end, web) in spilled {
            self.slots[web] = match in_use.peek() {
                Some(&std::cmp::Reverse((free_from, index))) if free_from < start => {
                    in_use.pop();
                    index
                }
                _ => self.new_slot(),
            };
            in_use.push(std::cmp::Reverse((end, self.slots[web])));
        }
    }

    fn new_slot(&mut self) -> u32 {
        self.slot_count += 1;
        self.slot_count - 1
    }

    fn slot_of(&self, vreg: u32) -> Allocation {
        slot(self.slots[self.colouring.lives.web_of[vreg as usize] as usize])
    }

    /// Where a virtual register lives at a point.
    fn home(&self, vreg: u32, at: u32) -> Allocation {
        let home = match &self.homes[self.colouring.lives.web_of[vreg as usize] as usize][..] {
            [only] => only.1,
            homes => homes[homes.partition_point(|home| home.0 <= at) - 1].1,
        };
        home.map_or_else(|| self.slot_of(vreg), Allocation::reg)
    }

    fn push(&mut self, when: (u32, Phase), vreg: u32, from: Allocation, to: Allocation) {
        if from != to {
            let class = crate::registers::class_of(self.colouring.code.banks[vreg as usize]);
            self.moves.push(Move { when, from, to, class });
        }
    }

    /// Keeps a value of the stack in its register from one operand to the next in a block, where
    /// that register is free between. Gives the units whose constants nothing then reads.
    fn reuse_loads(&mut self) -> Vec<u32> {
        let Colouring { lives, shape, remade, ref pieces, ref mut taken, .. } = self.colouring;
        let mut idle = Vec::new();
        for piece in
            pieces.iter().filter(|piece| piece.role != Role::Gone && piece.register.is_none())
        {
            for pair in piece.mentions.windows(2) {
                let [first, second] = [pair[0], pair[1]].map(|index| index as usize);
                let (before, now) = (lives.mentions[first], lives.mentions[second]);
                let (Some(kept), Some(own)) = (self.operands[first].0, self.operands[second].0)
                else {
                    continue;
                };
                let same_block = shape.block_at(before.span.0) == shape.block_at(now.span.0);
                let fits = kept.hw_enc() < usize::from(now.limit) && before.unit < now.unit;
                let gap = [(before.span.1, if kept == own { now.span.0 } else { now.span.1 })];
                if before.vreg == now.vreg && same_block && fits && taken.is_free(kept, &gap) {
                    taken.mark(own, &[now.span], kept == own);
                    taken.mark(kept, &gap, true);
                    self.operands[second] = (Some(kept), true);
                }
            }
            for (position, &index) in piece.mentions.iter().enumerate() {
                let mention = lives.mentions[index as usize];
                if !mention.is_def {
                    continue;
                }
                let later = &piece.mentions[position + 1..];
                let kept = later.iter().take_while(|&&next| self.operands[next as usize].1).count();
                let last = kept.checked_sub(1).map(|n| lives.mentions[later[n] as usize]);
                let next = later.get(kept).map(|&next| lives.mentions[next as usize].vreg);
                // A value that dies in the register it was born in is never stored.
                let spans = &lives.spans[mention.vreg as usize][..];
                self.operands[index as usize].1 = next != Some(mention.vreg)
                    && matches!(spans, [(_, end)] if *end <= last.unwrap_or(mention).span.1);
                idle.extend((remade[piece.web as usize] && last.is_none()).then_some(mention.unit));
            }
        }
        idle.sort_unstable();
        idle
    }

    /// The unit at which the moves of an edge are made.
    fn on_edge(&self, from: usize, to: usize) -> (u32, Phase) {
        let code = self.colouring.code;
        let last = code.blocks[from].units.end - 1;
        match code.units[last as usize].kind {
            Kind::Jump => (last, Phase::Depart),
            _ => (code.blocks[to].units.start, Phase::Arrive),
        }
    }

    fn cross_edges(&mut self) {
        let Colouring { code, lives, shape, remade, .. } = self.colouring;
        let mut changes = Vec::new();
        for (vreg, spans) in (0..).zip(&lives.spans).filter(|vreg| !vreg.1.is_empty()) {
            let (web, birth) = (lives.web_of[vreg as usize] as usize, lives.births[vreg as usize]);
            if self.homes[web].len() > 1 {
                let blocks = spans
                    .iter()
                    .flat_map(|span| shape.block_at(span.0)..=shape.block_at(span.1 - 1));
                for block in blocks.filter(|&block| block != shape.block_at(birth)) {
                    let to = self.home(vreg, shape.spans[block].0);
                    for before in
                        code.blocks[block].predecessors.iter().map(|before| before.index())
                    {
                        let from = self.home(vreg, shape.spans[before].1 - 1);
                        changes
                            .extend((from != to).then(|| (self.on_edge(before, block), from, to)));
                    }
                }
            }
            let (born_in, unit) = (self.home(vreg, birth), point::unit(birth) as u32);
            let stores = changes.iter().filter(|change| change.2.is_stack());
            let stores: f32 = stores.map(|change| shape.frequency(change.0.0)).sum();
            let at_birth = born_in.is_stack()
                || stores >= shape.frequency(unit)
                || remade[web] && stores > 0.0;
            self.stored_at_birth[vreg as usize] = at_birth;
            if at_birth {
                let is_parameter = birth == point::before(unit);
                let phase = if is_parameter { Phase::StoreParameters } else { Phase::StoreOutputs };
                self.push((unit, phase), vreg, born_in, self.slot_of(vreg));
            }
            for (when, from, to) in
                changes.drain(..).filter(|change| !(at_birth && change.2.is_stack()))
            {
                self.push(when, vreg, from, to);
            }
        }
        for (index, block) in
            code.blocks.iter().enumerate().filter(|block| !block.1.args.is_empty())
        {
            let next = block.successors[0].index();
            for (arg, parameter) in block.args.iter().zip(&code.blocks[next].parameters) {
                let (arg, parameter) = (arg.vreg() as u32, parameter.vreg() as u32);
                let to = self.home(parameter, shape.spans[next].0);
                if !(self.stored_at_birth[arg as usize] && self.slot_of(arg) == to) {
                    let from = self.home(arg, shape.spans[index].1 - 1);
                    self.push(self.on_edge(index, next), arg, from, to);
                }
            }
        }
    }

    fn connect_operands(&mut self) -> Option<Vec<Allocation>> {
        let lives = self.colouring.lives;
        let mut allocations = Vec::with_capacity(lives.mentions.len());
        for (index, mention) in lives.mentions.iter().enumerate() {
            let (own, is_kept) = self.operands[index];
            let register = Allocation::reg(match mention.need {
                Need::Register => own?,
                Need::Fixed(preg) => preg,
                Need::Tied(output) => self.operands[output as usize].0?,
            });
            allocations.push(register);
            let (vreg, unit) = (mention.vreg, mention.unit);
            if is_kept || lives.spans[vreg as usize].is_empty() {
                continue;
            }
            if mention.is_def {
                let home = self.home(vreg, lives.births[vreg as usize]);
                self.push((unit, Phase::Outputs), vreg, register, home);
            } else {
                self.push(
                    (unit, Phase::Inputs),
                    vreg,
                    self.home(vreg, point::before(unit)),
                    register,
                );
            }
        }
        Some(allocations)
    }

    fn spare_slot(&mut self, which: usize) -> Allocation {
        let spare = self.spare_slots[which].unwrap_or_else(|| slot(self.new_slot()));
        *self.spare_slots[which].insert(spare)
    }

    /// Writes moves that happen at once as moves that happen in turn.
    fn sequence(&mut self, group: &[Move]) -> Option<()> {
        let Move { when: (unit, phase), class, .. } = group[0];
        let inst = regalloc2::Inst(unit);
        let at =
            if phase >= Phase::Outputs { ProgPoint::after(inst) } else { ProgPoint::before(inst) };
        if let [Move { from, to, .. }] = *group
            && (from.is_reg() || to.is_reg())
        {
            self.edits.push((at, Edit::Move { from, to }));
            return Some(());
        }
        let is_moved =
            |it: Allocation| group.iter().any(|other| other.from == it || other.to == it);
        let colouring = &self.colouring;
        let registers = colouring.order[class as usize].iter().copied();
        let meanwhile = [match phase >= Phase::Outputs {
            true => (point::after(unit), point::before(unit + 1)),
            false => (point::before(unit), point::late(unit)),
        }];
        let free = registers.clone().filter(|&preg| {
            colouring.cheap.contains(preg)
                && colouring.taken.is_free(preg, &meanwhile)
                && !is_moved(Allocation::reg(preg))
        });
        let mut free: SmallVec<[_; 2]> = free.take(2).map(Allocation::reg).collect();
        let victim = Allocation::reg({ registers }.next()?);
        let (for_stack, for_cycles) = (free.first().copied(), free.pop());
        let has_stack_moves = group.iter().any(|it| it.from.is_stack() && it.to.is_stack());
        let for_cycles = for_cycles.filter(|_| !has_stack_moves || for_stack != for_cycles);

        let mut pending: SmallVec<[(Allocation, Allocation); 8]> = SmallVec::new();
        for it in group {
            // An instruction may read one value twice from one register.
            if !pending.contains(&(it.from, it.to)) {
                pending.push((it.from, it.to));
            }
        }
        while !pending.is_empty() {
            let is_read = |place: Allocation| pending.iter().any(|other| other.0 == place);
            let (from, to) = match pending.iter().position(|it| !is_read(it.1)) {
                Some(ready) => pending.remove(ready),
                None => {
                    let source = pending
                        .iter()
                        .map(|it| it.0)
                        .find(|it| it.is_reg())
                        .unwrap_or(pending[0].0);
                    let holder = for_cycles.unwrap_or_else(|| self.spare_slot(0));
                    pending.iter_mut().filter(|it| it.0 == source).for_each(|it| it.0 = holder);
                    (source, holder)
                }
            };
            let steps: SmallVec<[_; 4]> = match for_stack.filter(|&it| Some(it) != for_cycles) {
                _ if from.is_reg() || to.is_reg() => [(from, to)].into_iter().collect(),
                Some(between) => [(from, between), (between, to)].into_iter().collect(),
                None => {
                    let saved = self.spare_slot(1);
                    [(victim, saved), (from, victim), (victim, to), (saved, victim)].into()
                }
            };
            self.edits.extend(steps.into_iter().map(|(from, to)| (at, Edit::Move { from, to })));
        }
        Some(())
    }
}
