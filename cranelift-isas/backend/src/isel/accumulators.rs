//! Leaves a sum in the special registers from one accumulation to the next.
//!
//! Each accumulation is selected with its moves to those registers and back. The moves between two
//! steps of one sum cancel, and so do those around a loop of one block, if nothing else writes the
//! registers meanwhile.

use crate::mir::{
    Block, BlockKind, Function, Inst, Label, Operand, Pseudo, Span, Subtarget, Tag, VReg,
};
use ccgen_model::FileId;
use ccgen_tables::{Accumulation, Primitive};

struct Keeper<'a> {
    subtarget: &'a Subtarget,
    way: &'a Accumulation,
    files: Vec<FileId>,
    operands: &'a mut Vec<Operand>,
    /// How often each virtual register is read.
    reads: Vec<u32>,
}

pub(super) fn keep_sums(subtarget: &Subtarget, function: &mut Function) {
    let machine = &subtarget.machine;
    let Some(way) = machine.accumulations.iter().find(|it| !it.moves_in.is_empty()) else { return };
    if !function.blocks.iter().flat_map(|it| &it.insts).any(|it| it.tag == Tag::Accumulation) {
        return;
    }
    let mut reads = vec![0; function.banks.len()];
    let read = function.operands.iter().filter(|it| it.reads()).map(|it| it.vreg);
    let passed = function.blocks.iter().flat_map(|block| block.args.iter().copied());
    read.chain(passed).for_each(|vreg| reads[vreg.index()] += 1);
    let defs = way.moves_in.iter().flat_map(|it| &machine.use_defs[it.instruction.index()].defs);
    let (files, positions) = (defs.map(|it| it.register.0).collect(), function.positions());
    let mut keeper = Keeper { subtarget, way, files, operands: &mut function.operands, reads };

    function.blocks.iter_mut().for_each(|block| keeper.within(block));
    let mut sources = vec![Vec::new(); function.blocks.len()];
    for (position, block) in function.blocks.iter().enumerate() {
        block
            .next
            .into_iter()
            .for_each(|it| sources[positions[it.index()] as usize].push(position));
    }
    for (position, sources) in sources.iter().enumerate() {
        keeper.around(&mut function.blocks, position, sources, &positions);
    }
    for block in &mut function.blocks {
        block.insts.retain(|it| !keeper.moves_out(it) || keeper.reads[keeper.vreg(it).index()] > 0);
    }
}

impl Keeper<'_> {
    fn is_one_of(&self, inst: &Inst, moves: &[Primitive]) -> bool {
        let isa = &self.subtarget.machine.isa;
        let is_it = |it: &Primitive| {
            (it.instruction, isa[it.instruction].word(&it.fields)) == (inst.instruction, inst.word)
        };
        inst.tag == Tag::Accumulation && moves.iter().any(is_it)
    }

    fn moves_in(&self, inst: &Inst) -> bool {
        self.is_one_of(inst, &self.way.moves_in)
    }

    fn moves_out(&self, inst: &Inst) -> bool {
        self.is_one_of(inst, &self.way.moves_out)
    }

    /// The one operand of a move.
    fn vreg(&self, inst: &Inst) -> VReg {
        self.operands[inst.operands.start as usize].vreg
    }

    /// The operands of the two moves with which `insts` start, if they are such.
    fn pair(&self, insts: &[Inst], is_move: fn(&Self, &Inst) -> bool) -> Option<[VReg; 2]> {
        let [low, high, ..] = insts else { return None };
        (is_move(self, low) && is_move(self, high)).then(|| [low, high].map(|it| self.vreg(it)))
    }

    /// Whether an instruction may write the special registers, or is an intrinsic that may read them.
    fn disturbs(&self, inst: &Inst) -> bool {
        match (inst.pseudo, inst.tag) {
            (Some(pseudo), _) => matches!(pseudo, Pseudo::Call(_) | Pseudo::CompareAndSwap(..)),
            (None, Tag::Intrinsic(_)) => !inst.is_movable,
            (None, _) => self
                .subtarget
                .use_def(inst)
                .defs
                .iter()
                .any(|it| self.files.contains(&it.register.0)),
        }
    }

    /// Drops the moves of a sum that the registers hold already.
    fn within(&mut self, block: &mut Block) {
        let (old, mut held, mut at) = (std::mem::take(&mut block.insts), None, 0);
        while let Some(inst) = old.get(at) {
            if let Some(sum) = self.pair(&old[at..], Self::moves_in).filter(|&it| Some(it) == held)
            {
                sum.iter().for_each(|vreg| self.reads[vreg.index()] -= 1);
                at += 2;
                continue;
            }
            held = self.pair(&old[at..], Self::moves_out).or(held.filter(|_| !self.disturbs(inst)));
            block.insts.push(*inst);
            at += 1;
        }
    }

    /// If the block at `position` is a loop around one sum, moves that in before it and out after it.
    fn around(
        &mut self,
        blocks: &mut [Block],
        position: usize,
        sources: &[usize],
        positions: &[u32],
    ) -> Option<()> {
        let (block, at) = (&blocks[position], |label: Label| positions[label.index()] as usize);
        let mut ways = [at(block.branch()?), at(block.next?)];
        let goes_back = |it: usize| {
            let Block { kind, next, ref insts, .. } = blocks[it];
            kind == BlockKind::Edge
                && next == Some(block.label)
                && insts.iter().all(|it| !self.disturbs(it))
        };
        ways.sort_by_key(|&it| !goes_back(it));
        let [back, exit] = ways;
        (goes_back(back) && !goes_back(exit) && blocks[exit].kind != BlockKind::TrapStub)
            .then_some(())?;

        let insts = &block.insts;
        let first = insts.iter().position(|it| self.moves_in(it))?;
        let last = insts.iter().rposition(|it| self.moves_out(it))?.checked_sub(1)?;
        let (old, new) = (
            self.pair(&insts[first..], Self::moves_in)?,
            self.pair(&insts[last..], Self::moves_out)?,
        );
        let is_alone = insts.iter().filter(|it| self.moves_in(it)).count() == 2
            && insts.iter().all(|it| it.tag == Tag::Accumulation || !self.disturbs(it));
        let place = |half: usize| {
            let place = block.parameters.iter().position(|&it| it == old[half])?;
            (blocks[back].args[place] == new[half] && self.reads[old[half].index()] == 1)
                .then_some(place)
        };
        let places = [place(0).filter(|_| is_alone)?, place(1)?];

        let moves = [insts[first], insts[first + 1]];
        let inside = insts
            .iter()
            .chain(&blocks[back].insts)
            .flat_map(|it| &self.operands[it.operands.range()]);
        let is_read_inside = inside.filter(|it| it.reads()).any(|it| new.contains(&it.vreg))
            || blocks[back].args.iter().filter(|it| new.contains(it)).count() > 2;
        if !is_read_inside {
            let moves = Vec::from_iter(blocks[position].insts.drain(last..last + 2));
            blocks[exit].insts.splice(..0, moves);
        }
        blocks[position].insts.drain(first..first + 2);
        new.iter().for_each(|vreg| self.reads[vreg.index()] -= 1);
        for &source in sources.iter().filter(|&&it| it != back) {
            for (inst, place) in moves.into_iter().zip(places) {
                let start = self.operands.len();
                let vreg = blocks[source].args[place];
                self.operands.push(Operand { vreg, ..self.operands[inst.operands.start as usize] });
                blocks[source].insts.push(Inst { operands: Span::new(start, start + 1), ..inst });
            }
        }
        for place in [places[0].max(places[1]), places[0].min(places[1])] {
            blocks[position].parameters.remove(place);
            sources.iter().for_each(|&source| _ = blocks[source].args.remove(place));
        }
        Some(())
    }
}
