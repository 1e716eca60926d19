//! The stack's limit.

use crate::emitter::Emitter;
use crate::layout::Field;
use crate::plan::{Datum, Plan};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, TrapCode};

/// The bytes of stack that are allowed for what is not measured.
struct Margins {
    /// Under the limit: for a small frame, helpers, imports and the report of the trap. It is also the
    /// most that a library keeps for its imports.
    reserve: i64,
    /// What the host calls of a program take.
    host: i64,
    /// What a library has above the limit, however little it is given.
    least_usable: i64,
    /// What an entry's frame takes besides the values that it passes on.
    entry: i64,
    /// What any frame may take besides its values.
    frame: i64,
}

impl Margins {
    fn of(plan: &Plan) -> Self {
        match plan.is_small() {
            true => Self { reserve: 512, host: 32, least_usable: 64, entry: 48, frame: 64 },
            false => Self { reserve: 4096, host: 4096, least_usable: 256, entry: 96, frame: 512 },
        }
    }
}

/// Twice the size of any scalar.
const BYTES_PER_VALUE: i64 = 16;

/// What the back end made of the functions that do not
/// [set the stack's limit](crate::Declared::sets_stack_limit).
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Frames {
    /// The bytes of the largest frame.
    pub largest: u32,
    /// The sum of the frames of the back end's helpers and of the image's own, which are the
    /// functions whose names start with `__ccgen`. None of them is recursive.
    pub helpers: u32,
    /// Whether any refers to `__ccgen_trap`, which the header then declares.
    pub call_trap_handler: bool,
}

/// What the stack's checks allow for, where a trap returns or the machine is small.
#[derive(Clone, Copy, Debug)]
pub struct StackBudget {
    /// The bytes that are kept for any one function's frame.
    pub largest_frame: i64,
    /// The bytes that an import may use.
    pub import_stack: i64,
    /// The bytes of its caller's stack that a call into a library may use.
    pub library_stack: i64,
    /// How far the limit is below an entry's stack pointer.
    pub usable: i64,
}

impl StackBudget {
    /// For functions that are not compiled yet.
    pub fn estimated(plan: &Plan) -> Self {
        let values =
            plan.survey.functions.keys().map(|&f| plan.wasm.functions[f as usize].most_values);
        let bytes = BYTES_PER_VALUE * if plan.wasm.has_vectors { 2 } else { 1 };
        Self::of_largest(
            plan,
            Margins::of(plan).frame + bytes * i64::from(values.max().unwrap_or(0)),
        )
    }

    /// For functions of whose frames the largest takes `bytes`, and helpers that are not measured.
    pub fn of_largest(plan: &Plan, bytes: i64) -> Self {
        let reserve = Margins::of(plan).reserve;
        Self::new(plan, bytes.max(passed_bytes(plan)), reserve, reserve / 2)
    }

    pub fn measured(plan: &Plan, frames: Frames) -> Self {
        let margins = Margins::of(plan);
        // An import may call back, and that entry makes its frame before it finds the stack full.
        let (entries, import_stack) = match plan.calls_out {
            true => (2, margins.reserve.min(i64::from(plan.options.library_stack) / 4)),
            false => (1, 0),
        };
        let entry = margins.entry + passed_bytes(plan);
        let reserve = entries * entry + import_stack + i64::from(frames.helpers);
        Self::new(plan, frames.largest.into(), reserve, import_stack)
    }

    fn new(plan: &Plan, largest_frame: i64, reserve: i64, import_stack: i64) -> Self {
        // One frame may lie below the limit, and there must be room to run in above it.
        let needed = reserve + largest_frame + largest_frame.max(Margins::of(plan).least_usable);
        let least = if plan.is_checked() { needed } else { 0 };
        let library_stack = least.max(plan.options.library_stack.into());
        let usable = library_stack - reserve - largest_frame;
        Self { largest_frame, import_stack, library_stack, usable }
    }

    /// Sets the limit of an image that has the whole stack, if it keeps one.
    pub fn set_for_program(self, e: &mut Emitter) {
        if !e.plan.has(Field::StackLimit) {
            return;
        }
        let above_end = Margins::of(e.plan).host + self.library_stack - self.usable;
        let limit = if e.plan.is_small() {
            // A limit that wrapped round would let everything pass.
            let (end, most) = (e.address_of(Datum::StackBottom, 0), e.word(u16::MAX.into()));
            let limit = e.ins().iadd_imm_u(end, above_end);
            e.ins().umin(limit, most)
        } else {
            e.address_of(Datum::StackBottom, above_end)
        };
        e.store_field(Field::StackLimit, limit);
    }
}

/// The entries are compiled after the budget is set. They only pass values on.
fn passed_bytes(plan: &Plan) -> i64 {
    let types = plan.used_exports.iter().map(|&export| plan.wasm.export_type(export));
    let values = types.map(|ty| ty.parameters.len() + ty.results.len()).max().unwrap_or(0);
    BYTES_PER_VALUE * values as i64
}

/// Makes a checked function trap rather than overrun the stack.
pub fn limit(e: &mut Emitter, makes_calls: bool) {
    let (plan, word) = (e.plan, e.word_type());
    if !plan.is_checked() {
        return;
    }
    if !plan.has(Field::StackLimit) {
        e.func.stack_limit = Some(e.symbol(Datum::StackBottom, Margins::of(plan).reserve));
    } else if makes_calls {
        // The back end's check could not return, and its fixed reserve is too much for a small machine.
        // This one follows the prologue, so the limit leaves room for the largest frame.
        let limit = e.load_field(word, Field::StackLimit);
        let pointer = e.ins().get_stack_pointer(word);
        let is_full = e.compare_words(IntCC::UnsignedLessThan, pointer, limit);
        e.ins().trapnz(is_full, TrapCode::STACK_OVERFLOW);
    }
}
