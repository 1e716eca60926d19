//! Fuel: a bound on the operations that a run may carry out.
//!
//! Operators are counted during translation, and the count is taken from the fuel only now and then.
//! Paths that meet go on with the larger count, and a count is taken before it can differ much
//! between paths. The fuel is tested where control can repeat: on each branch back to a loop, and on
//! entry to a function that makes calls. Within a function it is a variable, which is stored before
//! calls and returns if it has changed. A short function without loops does none of this, and its
//! callers count it. A loop that always runs equally often pays for all its turns when it is entered.

use super::Translator;
use crate::Target;
use crate::emitter::Emitter;
use crate::induction::Ranges;
use crate::layout::Field;
use crate::module::Code;
use crate::plan::Plan;
use crate::range::constant;
use crate::trap::OUT_OF_FUEL;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Block, Function, InstBuilder, InstructionData, Value};
use cranelift_frontend::Variable;

/// A count that has reached this is taken before control flow divides.
const MOST_OWED: i64 = 96;
/// A function pays for at most this many operators when it is entered.
const MOST_PREPAID: i64 = 48;
/// A count of up to this is forgotten on return, where the entry has paid more.
const MOST_FORGIVEN: i64 = 24;
/// The most operators of a function that its callers count.
const MOST_COUNTED: u32 = 200;
/// What a call of WASI and the way to a handler count as.
const SERVICE: u32 = 20;
/// Eight bytes or elements of a range count as one operator.
const RANGE_SHIFT: i64 = 3;
const REFILL: u64 = 1 << 30;

/// An amount of fuel, as a word and the refills that make up the rest.
#[derive(Clone, Copy)]
pub struct Tank {
    pub first: u64,
    pub refills: u32,
}

impl Tank {
    pub fn new(fuel: u64, target: &Target) -> Self {
        let fits = target.is_wide() || fuel <= i32::MAX as u64;
        let refills = if fits { 0 } else { fuel / REFILL };
        Self { first: fuel - refills * REFILL, refills: refills as u32 }
    }

    /// The most fuel that can be given. A library's is one signed word.
    pub fn most(target: &Target, is_library: bool) -> u64 {
        match (target.is_wide(), is_library) {
            (true, _) => i64::MAX as u64,
            (false, true) => i32::MAX as u64,
            (false, false) => u64::from(u32::MAX) * REFILL,
        }
    }
}

impl Emitter<'_> {
    /// Gives a program, or a call of a script, its fuel.
    pub fn fill_tank(&mut self) {
        let Some(Tank { first, refills }) = self.plan.tank() else { return };
        let first = self.word(first as i64);
        self.store_field(Field::Fuel, first);
        if refills > 0 {
            self.set_field(Field::Refills, refills);
        }
    }
}

/// What is known of the fuel at a place in a function.
#[derive(Clone, Copy, Default)]
pub struct Account {
    /// The operators that have not been paid for. Inside a loop, this includes what was owed when
    /// the loop was entered, which no turn of the loop pays.
    pub owed: i64,
    /// Whether the variable may differ from the field.
    pub is_changed: bool,
}

impl Account {
    pub fn join(self, other: Self) -> Self {
        Self { owed: self.owed.max(other.owed), is_changed: self.is_changed || other.is_changed }
    }
}

/// An amount that is taken from the fuel, and the test that follows.
#[derive(Clone, Copy)]
pub struct Payment {
    amount: Value,
    is_empty: Value,
}

/// The two places at which a loop can pay: on entry, where it so far pays nothing, and in each turn.
pub struct Toll {
    pub header: Block,
    pub entry: Payment,
    /// That of its last branch back.
    pub turn: Option<Payment>,
}

/// Moves the payment of each loop that always runs equally often to its entry, and drops the test
/// that is left over. The function must have no aliases.
pub fn prepay(function: &mut Function, tolls: &[Toll]) {
    if tolls.is_empty() {
        return;
    }
    let mut ranges = Ranges::new(function);
    let mut total = |toll: &Toll| {
        let turn = toll.turn?;
        let test = function.dfg.value_def(turn.is_empty).inst()?;
        let mut latch = function.layout.inst_block(test)?;
        // A refill lies between the test and the branch back.
        if let InstructionData::Brif { arg, blocks: [_, rest], .. } =
            function.dfg.insts[function.layout.last_inst(latch)?]
            && arg == turn.is_empty
        {
            latch = rest.block(&function.dfg.value_lists);
        }
        let total = ranges
            .exact_runs(toll.header, latch)?
            .checked_mul(constant(&function.dfg, turn.amount)? as u64)?;
        (total < REFILL).then_some(total as i64)
    };
    let totals = Vec::from_iter(tolls.iter().map(&mut total));
    let mut set = |value: Value, number: i64| {
        let (inst, ty) =
            (function.dfg.value_def(value).unwrap_inst(), function.dfg.value_type(value));
        function.replace(inst).iconst(ty, number);
    };
    for (toll, total) in tolls.iter().zip(totals) {
        let unpaid = total.and(toll.turn).unwrap_or(toll.entry);
        set(toll.entry.amount, total.unwrap_or(0));
        set(unpaid.amount, 0);
        set(unpaid.is_empty, 0);
    }
}

/// The operators of a function that leaves the fuel to its callers.
fn counted(plan: &Plan, function: u32, may_call: bool) -> Option<u32> {
    let summary = &plan.survey.functions[&function];
    match plan.wasm.functions[function as usize].code {
        Code::Foreign(_) => return None,
        Code::Wasi(_) | Code::Nothing => return (!plan.calls_out).then_some(SERVICE),
        Code::Intrinsic(_) => return Some(1),
        Code::Body(_) => {}
    }
    let is_plain = !(summary.has_loop || summary.is_bulky || summary.throws);
    let is_direct = !summary.calls_indirectly && summary.tail_calls.is_empty();
    if !is_plain || !is_direct || summary.operators > MOST_COUNTED {
        return None;
    }
    let callee = |call: &(u32, bool)| may_call.then(|| counted(plan, call.0, false))?;
    let total = summary.operators + summary.calls.iter().map(callee).sum::<Option<u32>>()?;
    (total <= MOST_COUNTED).then_some(total)
}

impl Translator<'_> {
    /// Starts to meter a function, if it has to be.
    pub(super) fn open_account(&mut self) {
        let plan = self.e.plan;
        if plan.embedding.fuel.is_none() || counted(plan, self.function, true).is_some() {
            return;
        }
        let word = self.e.word_type();
        self.fuel = Some(self.e.declare_var(word));
        self.reload_fuel();
        let summary = &plan.survey.functions[&self.function];
        if !summary.is_leaf() {
            self.pay_and_test(i64::from(summary.outer_operators).min(MOST_PREPAID));
        }
    }

    pub(super) fn close_account(&mut self) {
        let has_prepaid = !self.e.plan.survey.functions[&self.function].is_leaf();
        if self.account.owed > if has_prepaid { MOST_FORGIVEN } else { 0 } {
            self.pay(self.account.owed);
        }
        self.store_fuel();
    }

    /// Comes before a call of this function, or of an unknown one. Says whether it may use fuel.
    pub(super) fn lend_fuel(&mut self, callee: Option<u32>) -> bool {
        if self.fuel.is_none() {
            return false;
        }
        if let Some(operators) = callee.and_then(|callee| counted(self.e.plan, callee, true)) {
            self.account.owed += i64::from(operators);
            return false;
        }
        self.settle_if_large();
        self.store_fuel();
        true
    }

    pub(super) fn reload_fuel(&mut self) {
        let Some(variable) = self.fuel else { return };
        let word = self.e.word_type();
        let fuel = self.e.load_field(word, Field::Fuel);
        self.e.def_var(variable, fuel);
        self.account.is_changed = false;
    }

    /// The account at the start of a handler, to which every path has stored the fuel.
    pub(super) fn handler_account(&self) -> Account {
        Account { owed: self.owed_outside_loop() + i64::from(SERVICE), is_changed: false }
    }

    /// Comes before control flow divides or meets.
    pub(super) fn settle_if_large(&mut self) {
        let owed = self.account.owed - self.owed_outside_loop();
        if owed >= MOST_OWED {
            self.pay(owed);
        }
    }

    /// Comes before a branch back to a loop, on entry to which so much was `owed`.
    pub(super) fn pay_for_turn(&mut self, owed: i64) -> Option<Payment> {
        let payment = self.pay_and_test((self.account.owed - owed).max(1));
        self.account.owed = self.owed_outside_loop();
        payment
    }

    pub(super) fn pay_and_test(&mut self, operators: i64) -> Option<Payment> {
        Some(Payment { amount: self.pay(operators)?, is_empty: self.test_fuel()? })
    }

    /// Pays for an operation on so many bytes or elements.
    pub(super) fn pay_for_range(&mut self, count: Value) {
        let Some(variable) = self.fuel else { return };
        let operators = self.e.ins().ushr_imm_u(count, RANGE_SHIFT);
        let operators = self.e.widen_small(operators);
        self.subtract(variable, operators);
        self.test_fuel();
    }

    fn pay(&mut self, operators: i64) -> Option<Value> {
        let variable = self.fuel?;
        self.account.owed -= operators;
        let operators = self.e.word(operators);
        self.subtract(variable, operators);
        Some(operators)
    }

    fn subtract(&mut self, variable: Variable, operators: Value) {
        let fuel = self.e.use_var(variable);
        let left = self.e.ins().isub(fuel, operators);
        self.e.def_var(variable, left);
        self.account.is_changed = true;
    }

    pub(super) fn store_fuel(&mut self) {
        if let Some(variable) = self.fuel
            && std::mem::take(&mut self.account.is_changed)
        {
            let fuel = self.e.use_var(variable);
            self.e.store_field(Field::Fuel, fuel);
        }
    }

    fn test_fuel(&mut self) -> Option<Value> {
        let variable = self.fuel?;
        let fuel = self.e.use_var(variable);
        let is_empty = self.e.ins().icmp_imm_s(IntCC::SignedLessThan, fuel, 0);
        if !self.e.plan.has(Field::Refills) {
            self.e.ins().trapnz(is_empty, OUT_OF_FUEL);
            return Some(is_empty);
        }
        self.e.when(is_empty, |e| {
            let block = e.current_block().expect("it has just been entered");
            e.set_cold_block(block);
            let refills = e.load_field(I32, Field::Refills);
            e.ins().trapz(refills, OUT_OF_FUEL);
            let refills = e.ins().iadd_imm_s(refills, -1);
            e.store_field(Field::Refills, refills);
            let fuel = e.ins().iadd_imm_u(fuel, REFILL as i64);
            e.def_var(variable, fuel);
        });
        Some(is_empty)
    }
}
