//! Bounds checks: as few as are exact, and mostly one branch each.
//!
//! Accesses are grouped by the root of their address, `root + k + offset`. A memory is far smaller
//! than 2^31 bytes, so two accesses from one root are both in bounds exactly if the span from the
//! first to the last is. A memory never shrinks, so what a check proves holds wherever it dominates.

use crate::access::{Access, address_operand};
use crate::emitter::FieldAddress;
use crate::induction::Ranges;
use crate::layout::{Field, Memory};
use crate::plan::Plan;
use crate::range::{constant, split_address};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Block, Function, Inst, InstBuilder, Opcode, TrapCode, Value};
use rustc_hash::FxHashMap;

/// An address that is this far from the memory's end passes for every span up to this size, so one
/// register serves all checks. Any other address gets an exact check, out of line.
pub const GUARD: i64 = 1024;

/// How many earlier checks of a root are searched for one that dominates.
const MAX_SEARCHED: usize = 16;

/// Whether checks of the first memory should go by the limit that is [`GUARD`] short of its end.
pub fn has_safe_limit(plan: &Plan) -> bool {
    // In a small memory, too many addresses would be past it. A fixed size needs no exact check out
    // of line, and in firmware that flash is worth more than the registers that its constants take.
    let suits =
        |it: &Memory| it.capacity_bytes >= 16 * GUARD as u64 && (it.grows() || !plan.is_library());
    plan.has(Field::SafeLimit) && plan.layout.memories.first().is_some_and(suits)
}

/// The bytes from `root + start`, which wraps, up to `root + end`.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Span {
    start: i64,
    end: i64,
}

impl Span {
    fn join(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }
}

struct Check {
    before: Inst,
    block: Block,
    root: Value,
    span: Span,
    /// What is known to be in bounds after it.
    proved: Span,
    safe_limit: Option<Value>,
    /// Whether the root is known to go below zero. It decides only how quick the check is.
    may_be_negative: bool,
}

/// Checks the accesses to one memory, whose size is kept at `size`.
pub fn check(
    plan: &Plan,
    memory: &Memory,
    function: &mut Function,
    accesses: &[Access],
    size: FieldAddress,
) {
    // Splitting a block costs as much as its tail is long, so the last check goes in first.
    for check in choose(plan, memory, function, accesses).iter().rev() {
        let mut cursor = FuncCursor::new(function).at_inst(check.before);
        cursor.set_srcloc(cursor.func.srcloc(check.before));
        insert(plan, memory, &mut cursor, check, size);
    }
}

fn choose(plan: &Plan, memory: &Memory, function: &Function, accesses: &[Access]) -> Vec<Check> {
    let by_inst: FxHashMap<_, _> = accesses.iter().map(|access| (access.inst, access)).collect();
    let mut ranges = Ranges::new(function);
    let mut checks: Vec<Check> = Vec::new();
    let mut by_root: FxHashMap<Value, Vec<usize>> = FxHashMap::default();
    for block in Vec::from_iter(ranges.tree.cfg_rpo().copied()) {
        // The checks from here on can still take in later accesses: nothing between can be seen.
        let mut first_open = checks.len();
        for inst in function.layout.block_insts(block) {
            if let Some(access) = by_inst.get(&inst)
                && let Some((root, span)) = unproved_span(memory, &mut ranges, function, access)
            {
                let earlier = by_root.entry(root).or_default();
                let mut recent = earlier.iter().rev().take(MAX_SEARCHED).copied();
                let known =
                    recent.find(|&index| ranges.tree.block_dominates(checks[index].block, block));
                let proved = known.map_or(span, |index| checks[index].proved.join(span));
                match known {
                    Some(index) if checks[index].proved == proved => {}
                    Some(index) if index >= first_open => {
                        checks[index].span = checks[index].span.join(span);
                        checks[index].proved = proved;
                    }
                    _ => {
                        earlier.push(checks.len());
                        let safe_limit = access.safe_limit;
                        let may_be_negative = ranges.reaches_below_zero(root);
                        checks.push(Check {
                            before: inst,
                            block,
                            root,
                            span,
                            proved,
                            safe_limit,
                            may_be_negative,
                        });
                    }
                }
            }
            if is_visible(plan, function, inst) {
                first_open = checks.len();
            }
        }
    }
    checks
}

/// What an access touches, unless it is certain to be within the initial memory.
fn unproved_span(
    memory: &Memory,
    ranges: &mut Ranges,
    function: &Function,
    access: &Access,
) -> Option<(Value, Span)> {
    let dfg = &function.dfg;
    let (address, reach) = (address_operand(dfg, access.inst), access.offset + access.bytes);
    if ranges.upper_bound(address) + reach <= memory.initial_bytes as i64 {
        return None;
    }
    let (root, start) = split_address(dfg, address);
    Some((root, Span { start, end: start + reach }))
}

/// Whether it could be told that a later trap had been moved to before this instruction.
fn is_visible(plan: &Plan, function: &Function, inst: Inst) -> bool {
    let opcode = function.dfg.insts[inst].opcode();
    match opcode {
        Opcode::Udiv | Opcode::Sdiv | Opcode::Urem | Opcode::Srem => {
            constant(&function.dfg, function.dfg.inst_args(inst)[1]).is_none_or(|y| y <= 0)
        }
        // When a trap ends the program, what was stored last is lost with it.
        _ if opcode.can_store() => plan.returns_traps(),
        _ => opcode.is_call() || opcode.can_trap(),
    }
}

fn insert(
    plan: &Plan,
    memory: &Memory,
    cursor: &mut FuncCursor,
    check: &Check,
    size: FieldAddress,
) {
    let Check { root, span, .. } = *check;
    let length = span.end - span.start;
    if length > memory.capacity_bytes as i64 {
        let always = cursor.ins().iconst(I32, 1);
        cursor.ins().trapnz(always, TrapCode::HEAP_OUT_OF_BOUNDS);
        return;
    }
    let Some(limit) = check.safe_limit else { return exact(plan, memory, cursor, check, size) };
    if length > GUARD {
        if !memory.grows() || length > memory.initial_bytes as i64 {
            return exact(plan, memory, cursor, check, size);
        }
        let last = cursor.ins().iadd_imm_s(limit, GUARD - length);
        return trap_past(cursor, check, last);
    }
    let is_near_root = span.start >= 0 && span.end <= GUARD;
    // An index into an array is small, so it passes a limit that is lower by the array's address. That
    // limit is the same in each round of a loop, and with rounding it is the same for several arrays.
    let lowering = ((span.end - GUARD).max(2 * GUARD) as u64).next_power_of_two();
    let (tested, limit) = if is_near_root {
        (root, limit)
    } else if span.start > 0 && !check.may_be_negative && 2 * lowering <= memory.initial_bytes {
        (root, cursor.ins().iadd_imm_s(limit, -(lowering as i64)))
    } else {
        (cursor.ins().iadd_imm_s(root, span.start), limit)
    };
    let is_safe = cursor.ins().icmp(IntCC::UnsignedLessThan, tested, limit);
    let (doubt, rest) = (cursor.func.dfg.make_block(), cursor.func.dfg.make_block());
    cursor.ins().brif(is_safe, rest, &[], doubt, &[]);
    cursor.func.layout.split_block(rest, check.before);
    cursor.func.layout.append_block(doubt);
    cursor.func.layout.set_cold(doubt);
    cursor.goto_bottom(doubt);
    exact(plan, memory, cursor, check, size);
    cursor.ins().jump(rest, &[]);
}

fn exact(plan: &Plan, memory: &Memory, cursor: &mut FuncCursor, check: &Check, size: FieldAddress) {
    let (length, initial) = (check.span.end - check.span.start, memory.initial_bytes as i64);
    // Out of line, a constant would be hoisted from loops and take a register there.
    let is_inline = check.safe_limit.is_none() || length > GUARD;
    if is_inline && !memory.grows() {
        let last = cursor.ins().iconst(I32, initial - length);
        return trap_past(cursor, check, last);
    }
    let state = size.anchor.value(cursor.ins(), plan.pointer());
    let size = size.load(cursor.ins(), I32, state);
    if length > initial {
        let is_too_long = cursor.ins().icmp_imm_u(IntCC::UnsignedLessThan, size, length);
        cursor.ins().trapnz(is_too_long, TrapCode::HEAP_OUT_OF_BOUNDS);
    }
    let last = cursor.ins().iadd_imm_s(size, -length);
    trap_past(cursor, check, last);
}

/// Traps if the span starts after `last`.
fn trap_past(cursor: &mut FuncCursor, check: &Check, last: Value) {
    let start = match check.span.start {
        0 => check.root,
        start => cursor.ins().iadd_imm_s(check.root, start),
    };
    let is_outside = cursor.ins().icmp(IntCC::UnsignedGreaterThan, start, last);
    cursor.ins().trapnz(is_outside, TrapCode::HEAP_OUT_OF_BOUNDS);
}
