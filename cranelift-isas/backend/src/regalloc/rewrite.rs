//! Puts an allocation into the function: registers into instruction words, and moves between them.

use super::numbering::Numbering;
use super::remat::Recipes;
use super::{Assignment, Home, Move};
use crate::mir::{
    Constraint, Function, Handler, Inst, Operand, PReg, Pseudo, RegSet, Role, Span, StackPlace,
    Subtarget, VReg,
};
use ccgen_tables::RegisterOperand;
use smallvec::SmallVec;

/// The most pairs of equal homes that are remembered.
const MOST_PAIRS: usize = 16;

/// The homes that are known to hold the same value, within a block.
#[derive(Default)]
struct Copies(SmallVec<[(Home, Home); MOST_PAIRS]>);

impl Copies {
    /// Notes a move, and tells whether it changes anything.
    fn note(&mut self, from: Home, to: Home) -> bool {
        if self.0.iter().any(|&pair| pair == (from, to) || pair == (to, from)) {
            return false;
        }
        self.0.retain(|pair| pair.0 != to && pair.1 != to);
        if self.0.len() == MOST_PAIRS {
            self.0.remove(0);
        }
        self.0.push((from, to));
        true
    }

    fn forget(&mut self, written: RegSet) {
        let survives = |home: Home| !matches!(home, Home::Register(preg) | Home::Aside(preg) if written.contains(preg));
        self.0.retain(|pair| survives(pair.0) && survives(pair.1));
    }
}

pub(super) fn rewrite(
    subtarget: &Subtarget,
    function: &mut Function,
    numbering: &Numbering,
    recipes: &Recipes,
    assignment: Assignment,
) {
    function.frame.spill_bytes = assignment.spill_bytes;
    // The code of the moves is made first, while the words that it repeats are still blank.
    let mut code = Vec::with_capacity(assignment.moves.len());
    let mut moves = Vec::with_capacity(assignment.moves.len());
    for it in assignment.moves {
        let start = code.len();
        write_move(function, numbering, recipes, it, &mut code);
        moves.push((it, Span::new(start, code.len())));
    }
    let insts = function.blocks.iter_mut().flat_map(|block| &mut block.insts);
    for inst in insts.chain(&mut code).filter(|inst| inst.pseudo.is_none()) {
        for operand in &function.operands[inst.operands.range()] {
            if let (Some(class), field) = (operand.class, operand.field) {
                let register = subtarget.registers.register(operand.register);
                subtarget.name(inst, RegisterOperand { class, field }, register);
            }
        }
    }
    let mut slots = assignment.stack_operands.into_iter();
    for &(_, call) in &numbering.calls {
        for handler in &mut function.calls[call.index()].handlers {
            if let Handler::Context(offset) = handler {
                *offset = slots.next().unwrap_or_default();
            }
        }
    }

    let (mut moves, mut dropped) = (&moves[..], &assignment.dropped[..]);
    for (position, flow) in numbering.blocks.iter().enumerate() {
        let (own, rest) =
            moves.split_at(moves.iter().take_while(|it| it.0.group < flow.groups.end).count());
        let (gone, kept) =
            dropped.split_at(dropped.iter().take_while(|&&it| it < flow.groups.end).count());
        (moves, dropped) = (rest, kept);
        if !own.is_empty() || !gone.is_empty() {
            function.blocks[position].insts =
                splice(function, numbering, position, own, gone, &code);
        }
    }
}

/// A block's instructions with its moves among them, and without the `dropped` groups.
fn splice(
    function: &Function,
    numbering: &Numbering,
    position: usize,
    moves: &[(Move, Span)],
    dropped: &[u32],
    code: &[Inst],
) -> Vec<Inst> {
    let block = &function.blocks[position];
    let mut insts = Vec::with_capacity(block.insts.len() + moves.len());
    let (mut moves, mut dropped) = (moves.iter().peekable(), dropped.iter().peekable());
    let (mut copies, groups) = (Copies::default(), numbering.blocks[position].groups);
    for index in groups.start..groups.end {
        let group = numbering.groups[index as usize];
        let own = &block.insts[group.insts.range()];
        let location =
            block.insts.get(group.insts.start as usize).map_or(block.location, |it| it.location);
        let mut write_moves = |insts: &mut Vec<Inst>, copies: &mut Copies, is_after: bool| {
            while let Some((it, span)) =
                moves.next_if(|it| (it.0.group, it.0.is_after) == (index, is_after))
            {
                if copies.note(it.from, it.to) {
                    insts.extend(code[span.range()].iter().map(|&inst| Inst { location, ..inst }));
                }
            }
        };
        write_moves(&mut insts, &mut copies, false);
        if dropped.next_if_eq(&&index).is_none() {
            insts.extend_from_slice(own);
            if !copies.0.is_empty() {
                let defs =
                    function.operands[group.operands.range()].iter().filter(|it| !it.reads());
                copies.forget(defs.map(|operand| operand.register).collect());
                if let [Inst { pseudo: Some(Pseudo::Call(call)), .. }] = own {
                    copies.forget(function.calls[call.index()].clobbers);
                }
            }
        }
        write_moves(&mut insts, &mut copies, true);
    }
    insts
}

fn write_move(
    function: &mut Function,
    numbering: &Numbering,
    recipes: &Recipes,
    it: Move,
    code: &mut Vec<Inst>,
) {
    let (read, write) = (
        |preg| Operand::allocated(Role::Use, VReg::NONE, preg),
        |preg| Operand::allocated(Role::Def, VReg::NONE, preg),
    );
    let first = function.operands.len();
    let pseudo = match (it.from, it.to) {
        (Home::Register(from) | Home::Aside(from), Home::Register(to) | Home::Aside(to)) => {
            function.operands.extend([read(from), write(to)]);
            Pseudo::Copy
        }
        (Home::Register(from), Home::Slot(offset)) => {
            function.operands.push(read(from));
            Pseudo::Store(StackPlace::Spill(offset))
        }
        (Home::Slot(offset), Home::Register(to)) => {
            function.operands.push(write(to));
            Pseudo::Load(StackPlace::Spill(offset))
        }
        (Home::Remat(vreg), Home::Register(to)) => {
            return repeat(function, numbering, recipes, vreg, to, code);
        }
        _ => return,
    };
    code.push(Inst::pseudo(pseudo, Span::new(first, function.operands.len()), 0));
}

/// Repeats the chain that makes `vreg`, all in one register.
fn repeat(
    function: &mut Function,
    numbering: &Numbering,
    recipes: &Recipes,
    vreg: VReg,
    to: PReg,
    code: &mut Vec<Inst>,
) {
    let Some(recipe) = recipes.of(vreg) else { return };
    if let Some(input) = recipe.input {
        repeat(function, numbering, recipes, input, to, code);
    }
    let group = numbering.groups[recipe.group as usize];
    let inst = function.blocks[group.block as usize].insts[group.insts.start as usize];
    let first = function.operands.len();
    function.operands.extend_from_within(inst.operands.range());
    for operand in &mut function.operands[first..] {
        let role = if operand.reads() { Role::Use } else { Role::Remat };
        *operand = Operand { role, register: to, constraint: Constraint::Class, ..*operand };
    }
    code.push(Inst { operands: Span::new(first, function.operands.len()), ..inst });
}
