//! The handle through which functions are compiled, and the order of the phases.

use crate::helpers::Routine;
use crate::midend::{self, Midend};
use crate::mir::{self, RegSet, Subtarget};
use crate::regalloc::Allocator;
use crate::reorder::{self, Interlocks};
use crate::selection::Rules;
use crate::{CompiledFunction, Error, OptLevel, Options, Reason};
use crate::{emit, frame, isel, layout, peephole, regalloc, schedule, unpair};
use ccgen_model::{Isa, Register};
use ccgen_tables::Machine;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{self, InstBuilder};
use cranelift_codegen::isa::CallConv;
use std::fmt::Display;
use std::sync::Arc;

/// The phases that leave the machine IR, in order.
const MACHINE_PHASES: [&str; 10] = [
    "isel",
    "reorder",
    "regalloc",
    "frame",
    "peephole",
    "rename",
    "unpair",
    "block-layout",
    "schedule",
    "relax",
];

/// A code generator for one machine. Clones share their tables.
#[derive(Clone)]
pub struct Backend(Arc<Shared>, pub(crate) crate::format1::View, Allocator);

/// A machine's tables and rules. Compiling only reads them.
struct Shared {
    midend: Midend,
    rules: Arc<dyn Rules>,
    subtarget: Subtarget,
    interlocks: Option<Interlocks>,
    /// The registers that every function keeps for the scavenger.
    scratch: RegSet,
    executes_conditionally: bool,
    /// Whether a narrow load keeps the rest of its register.
    merges_loads: bool,
}

impl std::fmt::Debug for Backend {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Backend").field(&self.description().name).finish()
    }
}

impl Backend {
    /// Joins a machine's complete tables with the rules that were generated for it. Generated crates
    /// call this.
    #[doc(hidden)]
    pub fn from_tables(machine: Arc<Machine>, rules: Arc<dyn Rules>) -> Self {
        let (midend, subtarget) = (Midend::new(&machine), Subtarget::new(machine));
        let (scratch, interlocks) =
            (frame::parking_scratch(&subtarget), Interlocks::of(&subtarget));
        let merges_loads = subtarget.machine.isa.instructions.iter().any(peephole::merges_load);
        let executes_conditionally = schedule::executes_conditionally(&subtarget);
        Self(
            Arc::new(Shared {
                midend,
                rules,
                subtarget,
                interlocks,
                scratch,
                executes_conditionally,
                merges_loads,
            }),
            Default::default(),
            Allocator::Own,
        )
    }

    /// The same back end for the benchmark that compares allocators: with regalloc2, or else with our
    /// own held to what regalloc2 can do, which is to spill a constant and not rematerialise it.
    #[doc(hidden)]
    pub fn for_comparison(self, uses_regalloc2: bool) -> Self {
        Self(
            self.0,
            self.1,
            if uses_regalloc2 { Allocator::Regalloc2 } else { Allocator::Spilling },
        )
    }

    /// All that is known of the machine, for ccgen's own tools.
    #[doc(hidden)]
    pub fn tables(&self) -> &Arc<Machine> {
        &self.0.subtarget.machine
    }

    /// The machine's description as ccgen's own tools read it.
    #[doc(hidden)]
    pub fn description(&self) -> &Isa {
        self.tables().description()
    }

    /// The greatest distance at which it is worth being among [`Options::near_callees`]; 0 if none is.
    pub fn near_distance(&self) -> u32 {
        self.0.subtarget.short_call_distance()
    }

    /// The register that [`Options::pinned_register`] sets aside, if the machine can spare one.
    pub fn pinned_register(&self) -> Option<Register> {
        self.0.subtarget.registers.pinned
    }

    /// The names of the phases that [`Backend::compile_observed`] reports, in order. They and the text
    /// of a function are for people, and may change from one release to the next.
    pub fn phases() -> impl Iterator<Item = &'static str> {
        midend::PASSES.into_iter().chain(MACHINE_PHASES)
    }

    /// Optimises and compiles a function.
    pub fn compile(
        &self,
        function: &ir::Function,
        options: &Options,
    ) -> Result<CompiledFunction, Error> {
        self.compile_observed(function, options, &mut |_, _| {})
    }

    /// As [`Backend::compile`], showing `observer` the function after each phase that runs.
    pub fn compile_observed(
        &self,
        function: &ir::Function,
        options: &Options,
        observer: &mut dyn FnMut(&'static str, &dyn Display),
    ) -> Result<CompiledFunction, Error> {
        self.0
            .compile(function, options, self.2, RegSet::EMPTY, observer)
            .map_err(|reason| Error { function: function.name.to_string(), reason })
    }

    /// Compiles one of the [`CompiledFunction::helpers`], which may refer to others in turn.
    pub fn compile_helper(&self, name: &str, options: &Options) -> Result<CompiledFunction, Error> {
        let reason = || Reason::Unsupported("there is no such helper".into());
        let helper = Routine::named(name)
            .ok_or_else(|| Error { function: name.into(), reason: reason() })?;
        self.compile(&helper.build(self.tables()), options)
    }

    /// A jump to a symbol anywhere, which can stand between any call and its callee: it changes only
    /// the spare registers, in which no convention passes anything.
    #[doc(hidden)]
    pub fn compile_veneer(&self, options: &Options) -> Result<CompiledFunction, Error> {
        let mut function = ir::Function::new();
        function.signature.call_conv = CallConv::Tail;
        let signature = function.import_signature(ir::Signature::new(CallConv::Tail));
        let name = ir::ExternalName::testcase("callee");
        let callee = ir::ExtFuncData { name, signature, colocated: true, patchable: false };
        let (callee, block) = (function.import_function(callee), function.dfg.make_block());
        let mut cursor = FuncCursor::new(&mut function);
        cursor.insert_block(block);
        cursor.ins().return_call(callee, &[]);
        let options =
            Options { far_calls: true, preserve_frame_pointers: false, ..options.clone() };
        let registers = &self.0.subtarget.registers;
        let arguments = registers.set(crate::translate::abi::argument_registers(self.tables()));
        let untouched = (registers.all - registers.spare) | arguments;
        let compiled = self.0.compile(&function, &options, self.2, untouched, &mut |_, _| {});
        compiled.map_err(|reason| Error { function: "a veneer".into(), reason })
    }
}

impl Shared {
    fn compile(
        &self,
        source: &ir::Function,
        options: &Options,
        allocator: Allocator,
        untouched: RegSet,
        observer: &mut dyn FnMut(&'static str, &dyn Display),
    ) -> Result<CompiledFunction, Reason> {
        let subtarget = &self.subtarget;
        let (legal, cfg, slots) =
            self.midend.run_recording(source, &subtarget.machine, options, &mut |pass, it| {
                observer(pass, it)
            })?;
        let mut done = |phase, it: &mir::Function| {
            observer(phase, &it.display(subtarget, !matches!(phase, "isel" | "reorder")));
        };

        let (mut function, rules) =
            isel::select(subtarget, &*self.rules, options, legal, &cfg, &slots.directs)?;
        done("isel", &function);
        function.reserved |= untouched;
        slots
            .stack_maps
            .keys()
            .for_each(|&call| function.calls[call as usize].has_stack_map = true);
        frame::reserve_scratch(subtarget, options, self.scratch, &mut function);
        if let Some(interlocks) = &self.interlocks
            && options.schedule
            && options.opt_level == OptLevel::Speed
        {
            reorder::reorder(subtarget, interlocks, &mut function);
            done("reorder", &function);
        }
        regalloc::allocate(subtarget, options, allocator, &mut function)?;
        done("regalloc", &function);
        frame::make_frame(subtarget, options, &mut function)?;
        done("frame", &function);
        peephole::run(subtarget, options, &mut function);
        done("peephole", &function);
        if subtarget.is_exposed && options.schedule {
            schedule::rename(subtarget, &mut function);
            done("rename", &function);
        }
        // No later phase changes which register holds a value.
        if options.checks_itself() {
            regalloc::check(subtarget, &function)?;
        }
        if subtarget.machine.pairing.is_some() && options.opt_level != OptLevel::None {
            unpair::run(subtarget, &mut function);
            done("unpair", &function);
        }
        layout::lay_out(subtarget, options, &mut function)?;
        regalloc::check_state(subtarget, &function)?;
        if options.opt_level != OptLevel::None {
            layout::hoist_comparisons(subtarget, &mut function);
        }
        // A zero-overhead loop goes round with no branch, so afterwards not every edge shows.
        let shows_edges = function.counted.is_empty();
        layout::count_loops(subtarget, options, &mut function);
        done("block-layout", &function);
        if subtarget.is_exposed {
            schedule::schedule(subtarget, options, &mut function)?;
            done("schedule", &function);
        } else if self.executes_conditionally && options.opt_level != OptLevel::None {
            schedule::predicate_branches(subtarget, &mut function);
            done("schedule", &function);
        }
        if shows_edges && !subtarget.is_exposed && options.opt_level != OptLevel::None {
            peephole::drop_repeated_comparisons(subtarget, &mut function);
            if self.merges_loads {
                peephole::drop_needless_clears(subtarget, &mut function);
            }
        }
        let offsets = emit::relax(subtarget, options, &mut function)?;
        done("relax", &function);
        check_flags(subtarget, options, &function)?;
        Ok(CompiledFunction {
            rules,
            ..emit::encode(subtarget, options, &function, &offsets, &slots)
        })
    }
}

/// Refuses code with an instruction whose ISA flag is off. Only for atomics is there another way.
fn check_flags(
    subtarget: &Subtarget,
    options: &Options,
    function: &mir::Function,
) -> Result<(), Reason> {
    let blocks = function.blocks.iter().filter(|_| !options.absent_flags.is_empty());
    blocks.flat_map(|block| &block.insts).try_for_each(|inst| {
        let instruction = subtarget.instruction(inst);
        options.absent_flag(instruction).map_or(Ok(()), |flag| {
            Err(Reason::Unsupported(format!(
                "it takes `{}`, which needs the flag `{flag}`",
                instruction.name
            )))
        })
    })
}
