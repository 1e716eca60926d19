//! Answers, by table look-up, what a machine's rules cover and how it gets everything else.

use ccgen_ir::{LoadKind, Op, Ty, low_bits};
use ccgen_model::Inverse;
use ccgen_tables::{
    BankId, Chains, Choice, Extension, ImmediateId, LowPart, Machine, Operation, Plan, Right, Tile,
    Tree,
};

/// The cost of an instruction. An expansion adds one to the sum of its parts.
pub(crate) const INSTRUCTION: u32 = 16;
pub(crate) const IMPOSSIBLE: u32 = u32::MAX;

/// What legalisation does with an operation on registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Nothing, as a rule covers it.
    Rule,
    /// It is built from other operations.
    Expansion,
    /// The expander leaves the node as it is, and it must become a call.
    Helper,
}

/// A machine's coverage and its [`Plan`], indexed by operation.
pub struct Legality {
    pub(crate) word: Ty,
    pub(crate) narrow: Extension,
    pub(crate) big_endian: bool,
    pub(crate) alignment: u8,
    pub(crate) inserts: Vec<(Ty, u64)>,
    pub(crate) low_parts: Vec<LowPart>,
    pub(crate) chains: Chains,
    pub(crate) masked_rotations: Vec<(Ty, [ImmediateId; 2])>,
    pub(crate) shifted_operands: Vec<(Op, Ty, Right)>,
    pub(crate) scaled_indices: Vec<Right>,
    /// What a selection by a branch costs, beside its test.
    pub(crate) branching_cost: u32,
    has_select: bool,
    absolute: Vec<(Op, Ty, ImmediateId)>,
    immediates: Vec<Inverse>,
    /// For each [`slot`], its position in `rows`. The first row is empty.
    positions: Vec<u16>,
    rows: Vec<Row>,
    /// By the index of the operation at their top, unless there are none at all.
    tiles: Vec<Vec<Tile>>,
}

/// All that is known of one operation.
#[derive(Default)]
struct Row {
    /// The cost of the cheapest rule that takes any second operand.
    register_cost: Option<u32>,
    /// The rules that hold a constant, with their costs, the cheapest first.
    constants: Vec<(Right, u32)>,
    choice: Option<Choice>,
    /// The choices for particular constants.
    special_choices: Vec<Choice>,
}

const TYPE_PAIRS: usize = Ty::COUNT * Ty::COUNT;
/// `Brif` and `Select` have slots for each comparison, after those of the plain operations.
const SLOTS: usize = (Op::COUNT + 2 * Op::COMPARISONS) * TYPE_PAIRS;

#[inline(always)]
fn slot(Operation { op, ty, operand_ty, on }: Operation) -> usize {
    let number = match on {
        None => op.index(),
        Some(on) => Op::COUNT + 2 * on.index() + usize::from(op == Op::Select),
    };
    number * TYPE_PAIRS + ty.index() * Ty::COUNT + operand_ty.index()
}

impl Legality {
    /// For a machine, with or without its float instructions that depart from IEEE 754.
    pub fn new(machine: &Machine, inexact_floats: bool) -> Self {
        Self::with_plan(machine, &crate::plan(machine, inexact_floats))
    }

    /// For a machine and a plan that was made for it.
    pub fn with_plan(machine: &Machine, plan: &Plan) -> Self {
        Self::weighing(machine, plan, false)
    }

    /// The same with costs in cycles, if those differ from counts of instructions. They choose among
    /// the ways to apply a constant and to select. The plan's choices stand.
    pub fn for_speed(machine: &Machine, plan: &Plan) -> Option<Self> {
        let is_slow = machine.coverage.shapes.iter().any(|it| it.extra_cycles > 0);
        (is_slow || machine.branch_penalty() > 0).then(|| Self::weighing(machine, plan, true))
    }

    fn weighing(machine: &Machine, plan: &Plan, in_cycles: bool) -> Self {
        let extra = |cycles: u8| if in_cycles { u32::from(cycles) * INSTRUCTION } else { 0 };
        let mut this = Self {
            // The branch is taken half of the time, and the move is made otherwise.
            branching_cost: (3 * INSTRUCTION + extra(machine.branch_penalty())) / 2,
            word: machine.word,
            narrow: machine.narrow,
            big_endian: machine.isa.big_endian,
            alignment: machine.isa.platform.access_alignment.unwrap_or(1).max(1),
            inserts: machine.coverage.inserts.clone(),
            low_parts: plan.low_parts.clone(),
            chains: machine.chains.clone(),
            masked_rotations: machine.coverage.masked_rotations.clone(),
            shifted_operands: machine.coverage.shifted_operands.clone(),
            scaled_indices: machine.coverage.scaled_indices.clone(),
            has_select: false,
            absolute: machine.coverage.absolute.clone(),
            immediates: machine.immediates.iter().map(|it| it.encoder.clone()).collect(),
            positions: vec![0; SLOTS],
            rows: vec![Row::default()],
            tiles: Vec::new(),
        };
        let floats = |op: Op| op.reads_floats() || op.gives_float();
        for shape in &machine.coverage.shapes {
            let (op, ty, on) = (shape.op, shape.ty, shape.on);
            let on_floats = floats(op) || op == Op::Brif && on.is_some_and(floats);
            if !on_floats && ty <= machine.word && shape.bank != BankId::GENERAL
                || shape.inexact_float && !plan.inexact_floats
                || on.is_some_and(|on| !on.is_comparison())
            {
                continue;
            }
            this.has_select |= op == Op::Select;
            let operand_ty = if op.address_operand().is_some() { ty } else { shape.operand_ty };
            let row = this.row_mut(Operation { op, ty, operand_ty, on });
            let cost = u32::from(shape.cost) * INSTRUCTION + extra(shape.extra_cycles);
            if shape.right == Right::Any {
                row.register_cost = Some(row.register_cost.map_or(cost, |old| old.min(cost)));
            }
            if shape.right != Right::Any || op == Op::Iconst {
                row.constants.push((shape.right, cost));
            }
        }
        // Selection leaves a constant that no rule loads to the literal pool.
        if machine.frame.literals.is_some() {
            let row = this.row_mut(Operation::plain(Op::Iconst, machine.word));
            row.constants.push((Right::Any, INSTRUCTION));
        }
        this.rows.iter_mut().for_each(|row| row.constants.sort_by_key(|rule| rule.1));
        let free =
            Operation { op: this.free_extension(), ty: Ty::I64, operand_ty: Ty::I32, on: None };
        *this.row_mut(free) = Row { register_cost: Some(0), ..Row::default() };
        if machine.has_wide_floats() {
            // Selection makes these of stores and loads.
            for (op, ty, operand_ty, length) in [
                (Op::Iconcat, Ty::I64, Ty::I32, 3),
                (Op::LowHalf, Ty::I32, Ty::I64, 2),
                (Op::HighHalf, Ty::I32, Ty::I64, 2),
            ] {
                let row = this.row_mut(Operation { op, ty, operand_ty, on: None });
                row.register_cost = Some(length * INSTRUCTION);
            }
        }
        for tile in machine.tiles.iter().filter(|it| plan.inexact_floats || !it.inexact_float) {
            // Selection runs no rule for a change of type that needs no instruction.
            if let Tree::Operation(op, ..) = tile.tree
                && ![free.op, Op::Retype].contains(&op)
            {
                this.tiles.resize_with(Op::COUNT, Vec::new);
                this.tiles[op.index()].push(tile.clone());
            }
        }
        plan.choices.iter().for_each(|&choice| this.choose(choice));
        this
    }

    #[inline(always)]
    fn row(&self, operation: Operation) -> &Row {
        &self.rows[usize::from(self.positions[slot(operation)])]
    }

    fn row_mut(&mut self, operation: Operation) -> &mut Row {
        let position = &mut self.positions[slot(operation)];
        if *position == 0 {
            *position = self.rows.len() as u16;
            self.rows.push(Row::default());
        }
        &mut self.rows[usize::from(*position)]
    }

    /// Records a choice, in place of any earlier one for the same operation and constant.
    pub(crate) fn choose(&mut self, choice: Choice) {
        let row = self.row_mut(choice.operation);
        if choice.constant.is_none() {
            row.choice = Some(choice);
        } else {
            row.special_choices.retain(|old| old.constant != choice.constant);
            row.special_choices.push(choice);
        }
    }

    /// The extension from `I32` to `I64` that needs no instruction.
    #[inline]
    pub fn free_extension(&self) -> Op {
        match self.narrow {
            Extension::Sign => Op::Sextend,
            Extension::Zero => Op::Uextend,
        }
    }

    /// What becomes of `op` of type `ty` on registers of type `operand_ty`, if it can be had at all.
    pub fn action(&self, op: Op, ty: Ty, operand_ty: Ty) -> Option<Action> {
        let row = self.row(Operation { op, ty, operand_ty, on: None });
        if row.register_cost.is_some() {
            return Some(Action::Rule);
        }
        row.choice.map(|choice| match choice.expansion {
            ccgen_tables::Expansion::HelperCall => Action::Helper,
            _ => Action::Expansion,
        })
    }

    /// The instructions or the cycles that `op` takes on registers, unless it needs a helper.
    pub fn cost(&self, op: Op, ty: Ty) -> Option<u32> {
        let row = self.row(Operation::plain(op, ty));
        let expanded = row.choice.filter(|it| it.expansion != ccgen_tables::Expansion::HelperCall);
        Some(row.register_cost.or(expanded.map(|it| it.cost))? / INSTRUCTION)
    }

    /// The same with the constant second operand `k`, in sixteenths.
    pub fn cost_with(&self, op: Op, ty: Ty, k: u64) -> Option<u32> {
        let operation = Operation::plain(op, ty);
        self.native_cost(operation, Some(k)).or_else(|| Some(self.choice(operation, Some(k))?.cost))
    }

    /// Whether a long shift by a constant is made of short ones.
    pub fn shifts_by_one(&self) -> bool {
        self.native_cost(Operation::plain(Op::Ishl, self.word), Some(3)).is_none()
    }

    /// Whether some rule covers `op` of type `ty`, whatever its operands must be.
    #[inline]
    pub fn covers(&self, op: Op, ty: Ty) -> bool {
        let row = self.row(Operation::plain(op, ty));
        row.register_cost.is_some() || !row.constants.is_empty()
    }

    /// Whether any rule selects between two integers without a branch.
    pub fn has_select(&self) -> bool {
        self.has_select
    }

    /// Whether a rule for the access `op` adds this offset to a register.
    #[inline]
    pub fn holds_offset(&self, op: Op, ty: Ty, offset: u64) -> bool {
        self.immediate_cost(Operation::plain(op, ty), offset & self.word.mask()).is_some()
    }

    /// The low bits of an offset that a rule for the access `op` holds. The rest is round, so that its
    /// neighbours share it.
    pub fn held_offset(&self, op: Op, ty: Ty, offset: u64) -> Option<u64> {
        let lows = (1..=16).rev().flat_map(|bits| {
            let signed = ((offset << (64 - bits)) as i64 >> (64 - bits)) as u64 & self.word.mask();
            [signed, offset & low_bits(bits)]
        });
        [offset].into_iter().chain(lows).find(|&low| self.holds_offset(op, ty, low))
    }

    /// Whether a rule for the access `op` holds the whole of this address.
    pub(crate) fn holds_address(&self, op: Op, ty: Ty, address: u64) -> bool {
        let mut kinds = self.absolute.iter().filter(|it| (it.0, it.1) == (op, ty));
        kinds.any(|it| self.holds(Right::Immediate(it.2), address))
    }

    /// Whether a load can add two registers.
    #[inline]
    pub fn has_indexed_loads(&self) -> bool {
        self.register_cost(Operation::plain(Op::Load(LoadKind::Full), self.word)).is_some()
    }

    /// Whether a load is better off adding this offset than a second register.
    pub fn prefers_offset(&self, offset: i64) -> bool {
        !self.has_indexed_loads()
            && self.holds_offset(Op::Load(LoadKind::Full), self.word, offset as u64)
    }

    /// Whether one instruction rotates right by `count`, and keeps the bits of `mask`.
    pub(crate) fn rotates_under(&self, ty: Ty, count: u64, mask: u64) -> bool {
        let mut kinds = self.masked_rotations.iter().filter(|it| it.0 == ty).map(|it| it.1);
        kinds.any(|[a, b]| {
            self.holds(Right::Immediate(a), count) && self.holds(Right::Immediate(b), mask)
        })
    }

    /// Whether one instruction does `op`, with an operand shifted left by `count`.
    pub(crate) fn shifts_operand(&self, op: Op, ty: Ty, count: u64) -> bool {
        self.shifted_operands.iter().any(|it| (it.0, it.1) == (op, ty) && self.holds(it.2, count))
    }

    /// Whether the sum that makes an address can shift its index.
    #[inline]
    pub fn has_scaled_indices(&self) -> bool {
        !self.scaled_indices.is_empty()
    }

    /// Whether it can shift it left by `count`.
    pub(crate) fn scales_index(&self, count: u64) -> bool {
        self.scaled_indices.iter().any(|&it| self.holds(it, count))
    }

    /// Whether one rule loads this constant.
    pub fn covers_constant(&self, ty: Ty, k: u64) -> bool {
        self.immediate_cost(Operation::plain(Op::Iconst, ty), k).is_some()
    }

    /// Whether the machine branches on this comparison, and not only on its inverse.
    pub fn branches_on(&self, on: Op, operand_ty: Ty, constant: Option<u64>) -> bool {
        self.native_cost(Operation::branch(on, operand_ty), constant).is_some()
    }

    /// The cost of the cheapest rule that takes its operands in registers.
    #[inline(always)]
    pub(crate) fn register_cost(&self, operation: Operation) -> Option<u32> {
        self.row(operation).register_cost
    }

    /// The cost of the cheapest rule that holds `k` as its second operand.
    #[inline(always)]
    pub(crate) fn immediate_cost(&self, operation: Operation, k: u64) -> Option<u32> {
        self.cheapest_holding(self.row(operation), k)
    }

    fn cheapest_holding(&self, row: &Row, k: u64) -> Option<u32> {
        row.constants.iter().find(|rule| self.holds(rule.0, k)).map(|rule| rule.1)
    }

    #[inline]
    fn holds(&self, right: Right, k: u64) -> bool {
        match right {
            Right::Any => true,
            Right::Constant(only) => only == k,
            Right::Immediate(id) => self.immediates[id.index()].admits(k),
        }
    }

    /// Whether a rule for an access takes a register alone as its address.
    #[inline]
    pub(crate) fn takes_bare_address(&self, access: Operation) -> bool {
        self.row(access).constants.iter().any(|rule| rule.0 == Right::Constant(0))
    }

    /// The cost of a rule that takes the second operand as it is: a constant as an immediate, and
    /// anything else in a register.
    #[inline(always)]
    pub(crate) fn exact_cost(&self, operation: Operation, constant: Option<u64>) -> Option<u32> {
        let row = self.row(operation);
        constant.map_or(row.register_cost, |k| self.cheapest_holding(row, k))
    }

    /// The tiles whose top is `op`, the best first.
    #[inline]
    pub fn tiles(&self, op: Op) -> &[Tile] {
        if self.tiles.is_empty() { &[] } else { &self.tiles[op.index()] }
    }

    /// Whether an immediate of this kind holds these constants.
    pub fn holds_immediate(&self, kind: ImmediateId, constants: &[u64]) -> bool {
        self.immediates[kind.index()].solve(constants).is_some()
    }

    /// The cost of a rule, with the constant as an immediate or else in a register.
    pub(crate) fn native_cost(&self, operation: Operation, constant: Option<u64>) -> Option<u32> {
        let row = self.row(operation);
        constant.and_then(|k| self.cheapest_holding(row, k)).or(row.register_cost)
    }

    /// The plan's choice for an operation whose second operand may be a constant.
    pub(crate) fn choice(&self, operation: Operation, constant: Option<u64>) -> Option<&Choice> {
        let row = self.row(operation);
        let special =
            constant.and_then(|_| row.special_choices.iter().find(|it| it.constant == constant));
        special.into_iter().chain(&row.choice).min_by_key(|choice| choice.cost)
    }
}
