//! The handle through which functions are compiled, and the order of the phases.

use crate::allocate::{allocate, scratch};
use crate::code::Boundary;
use crate::finish::Finisher;
use crate::frame::Allocated;
use crate::helpers::Helper;
use crate::midend::Midend as Legaliser;
use crate::registers::Registers;
use crate::select::Selector;
use crate::selection::Rules;
use crate::snippets::Snippets;
use crate::writer::{Stop, Writer};
use crate::{CompiledFunction, Error, Options, Reason, RulePlace, guard};
use crate::{arrange::arrange, encode::encode, expand::expand, layout::lay_out};
use ccgen_ir::{Function, Op};
use ccgen_model::{Fixup, Isa, Register};
use ccgen_tables::{Input, Machine, Target};
use cranelift_codegen::ir;
use regalloc2::{OperandConstraint, OperandKind, PRegSet};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The most registers that a function sets aside for frame code and far jumps.
const MOST_SCRATCH: u32 = 7;

/// A code generator for one machine. Clones share their tables.
#[derive(Clone)]
pub struct Backend(Arc<Tables>, pub(crate) crate::format1::View);

/// What is worked out once for a machine.
pub(crate) struct Tables {
    pub machine: Arc<Machine>,
    pub rules: Arc<dyn Rules>,
    pub registers: Registers,
    pub legaliser: Legaliser,
    pub finisher: Finisher,
    pub snippets: Snippets,
    /// The operands that name a place in the code.
    pub targets: FxHashMap<Fixup, Target>,
    /// The largest power of two that divides the length of every instruction.
    pub alignment: u32,
}

impl std::fmt::Debug for Backend {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Backend").field(&self.description().name).finish()
    }
}

impl Backend {
    /// Joins a machine with the rules that were generated for it. Generated crates call this.
    #[doc(hidden)]
    pub fn from_tables(machine: Arc<Machine>, rules: Arc<dyn Rules>) -> Self {
        let inputs = machine.forms.iter().flat_map(|form| &form.inputs);
        let targets = inputs.filter_map(|input| match input {
            Input::Target(target) => Some((target.fixup, target.clone())),
            _ => None,
        });
        let lengths = machine.isa.instructions.iter().map(|instruction| instruction.bytes);
        let tables = Tables {
            rules,
            registers: Registers::new(&machine),
            legaliser: Legaliser::new(&machine),
            finisher: Finisher::new(&machine),
            snippets: Snippets::default(),
            targets: targets.collect(),
            alignment: 1 << lengths.fold(16, |all, bytes| all | bytes).trailing_zeros(),
            machine,
        };
        Self(Arc::new(tables), Default::default())
    }

    /// All that is known of the machine, for ccgen's own tools.
    #[doc(hidden)]
    pub fn tables(&self) -> &Arc<Machine> {
        &self.0.machine
    }

    /// The machine's description as ccgen's own tools read it.
    #[doc(hidden)]
    pub fn description(&self) -> &Isa {
        &self.0.machine.isa
    }

    /// The register that [`Options::pinned_register`] sets aside, if the machine can spare one.
    pub fn pinned_register(&self) -> Option<Register> {
        self.0.registers.pinned
    }

    /// Optimises and compiles a function.
    pub fn compile(
        &self,
        function: &ir::Function,
        options: &Options,
    ) -> Result<CompiledFunction, Error> {
        self.0
            .compile(function, options)
            .map_err(|reason| Error { function: function.name.to_string(), reason })
    }

    /// Compiles one of the [`CompiledFunction::helpers`], which may refer to others in turn.
    pub fn compile_helper(&self, name: &str, options: &Options) -> Result<CompiledFunction, Error> {
        let reason = || Reason::Unsupported("there is no such helper".into());
        let helper =
            Helper::named(name).ok_or_else(|| Error { function: name.into(), reason: reason() })?;
        self.compile(&helper.build(self.0.machine.word), options)
    }
}

impl Tables {
    fn compile(
        &self,
        source: &ir::Function,
        options: &Options,
    ) -> Result<CompiledFunction, Reason> {
        let legal = self.legaliser.legalise(source, &self.machine, options)?;
        let (compiled, rules) =
            self.allocated(legal, options, |allocated| self.emit(source, allocated, options))?;
        Ok(CompiledFunction { rules, ..compiled })
    }

    /// Selects instructions, allocates registers, and gives the outcome to `finish`.
    fn allocated<T>(
        &self,
        mut function: Function,
        options: &Options,
        finish: impl Fn(Allocated<'_>) -> Result<T, Stop>,
    ) -> Result<(T, Vec<RulePlace>), Reason> {
        let (frame_pointer, reserved) = self.reserve(&function, options)?;
        let (code, rules) = Selector::new(self, options, reserved, &mut function).function()?;
        // Few functions need a scratch register, so one is set aside only once that shows.
        let mut spare = PRegSet::empty();
        loop {
            let mut assignment = allocate(self, options, &code, reserved | spare)?;
            if self.finisher.saves_ranges(self.machine.as_ref()) {
                crate::compact::compact_saves(
                    self,
                    &code,
                    reserved | spare,
                    &mut assignment.output,
                );
            }
            let (function, code, output) = (&function, &code, &assignment.output);
            let assignment = &assignment;
            let allocated = Allocated {
                function,
                code,
                output,
                assignment,
                scratch: spare,
                reserved,
                frame_pointer,
            };
            match finish(allocated) {
                Ok(finished) => return Ok((finished, rules)),
                Err(Stop::Failed(reason)) => return Err(reason),
                Err(Stop::Scratch(wanted)) => {
                    let more = scratch(&self.registers, code, wanted, reserved | spare);
                    spare.union_from(more.filter(|_| spare.len() < MOST_SCRATCH).ok_or_else(
                        || {
                            Reason::Unsupported(
                                "no register is left for its frame or a far jump".into(),
                            )
                        },
                    )?);
                }
            }
        }
    }

    /// The frame pointer, if the function keeps one, and all that the allocator may not use.
    fn reserve(
        &self,
        function: &Function,
        options: &Options,
    ) -> Result<(Option<Register>, PRegSet), Reason> {
        let uses = |wanted: fn(Op) -> bool| function.nodes.iter().any(|node| wanted(node.op));
        let mut frame_pointer = None;
        if options.preserve_frame_pointers || uses(|op| op == Op::FramePointer) {
            let missing = || Reason::Unsupported("the ABI names no frame pointer".into());
            frame_pointer = Some(self.machine.convention.frame_pointer.ok_or_else(missing)?);
        }
        let pins =
            options.pinned_register || uses(|op| matches!(op, Op::GetPinned | Op::SetPinned));
        let pinned = self.registers.pinned.filter(|_| pins);
        Ok((frame_pointer, self.registers.set(frame_pointer.iter().chain(&pinned))))
    }

    fn boundary(&self, allocated: Allocated<'_>) -> Boundary {
        let registers = &self.registers;
        let list = |set: PRegSet| set.into_iter().map(|preg| registers.register(preg)).collect();
        let fixed =
            allocated.code.operands.iter().filter_map(|it| match (it.constraint(), it.kind()) {
                (OperandConstraint::FixedReg(preg), OperandKind::Use) => Some(preg),
                _ => None,
            });
        let preserved = match allocated.function.convention {
            ccgen_ir::Convention::PreserveAll => registers.all,
            _ => registers.all & registers.clobbered.invert(),
        };
        // A trap passes its code without the allocator's knowledge.
        let arguments =
            registers.set(self.machine.convention.arguments.iter().filter_map(|it| it.first()));
        Boundary {
            passed: list(allocated.reserved | registers.link | arguments | fixed.collect()),
            preserved: list(preserved),
            reserved: list(allocated.reserved),
        }
    }

    fn emit(
        &self,
        source: &ir::Function,
        allocated: Allocated<'_>,
        options: &Options,
    ) -> Result<CompiledFunction, Stop> {
        let mut expanded = expand(self, options, allocated)?;
        let frame_size = expanded.records.frame_size;
        if source.stack_limit.is_some() && frame_size > guard::UNGUARDED_BYTES {
            let check = self.legaliser.guard(source, frame_size, &self.machine, options)?;
            let (check, _) = self.allocated(check, options, |it| expand(self, options, it))?;
            guard::prepend(check, &mut expanded);
        }
        let mut writer = Writer::new(self, options, allocated.scratch);
        let mut code = arrange(&mut writer, &mut expanded, allocated.code.tables.clone())?;
        if self.finisher.schedules() {
            code.boundary = self.boundary(allocated);
        }
        self.finisher.tidy(&self.machine, &mut code, options);
        let placed = lay_out(&mut writer, code)?;
        Ok(encode(self, options, &placed, &expanded.records))
    }
}
