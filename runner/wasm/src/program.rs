//! A module that is ready to compile.

use crate::emitter::{Emitter, Symbols};
use crate::layout::{Field, Pinned};
use crate::module::Code;
use crate::names::{Names, foreign_datum};
use crate::plan::{Plan, Routine};
use crate::stack::StackBudget;
use crate::{Embedding, Entry, Error, Frames, Goal, Options, ValueType};
use crate::{data, header, narrowing, runtime, translate, unwind};
use ccgen_narrow::{Interfaces, Unit};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{Function, UserFuncName};
use cranelift_frontend::FunctionBuilderContext;
use cranelift_module::{FuncId, Linkage, Module};

/// A valid module, and the plan of its image.
pub struct Program<'a> {
    binary: &'a [u8],
    plan: Plan<'a>,
    names: Names,
}

/// An import that is an undefined symbol of the image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Import {
    /// The module that it comes from.
    pub module: String,
    /// Its name there.
    pub name: String,
    /// Its name in C.
    pub symbol: String,
}

impl<'a> Program<'a> {
    /// Validates a binary module, and finds what the entry needs of it.
    pub fn new(wasm: &'a [u8], options: Options) -> Result<Self, Error> {
        Self::embedded(wasm, options, Embedding::default())
    }

    /// The same, for a host that meters the module, confines its imports or has several instances.
    pub fn embedded(wasm: &'a [u8], options: Options, embedding: Embedding) -> Result<Self, Error> {
        let plan = Plan::new(wasm, options, embedding)?;
        Ok(Self { binary: wasm, names: Names::new(&plan), plan })
    }

    /// The module, in which the source locations of the functions are offsets.
    pub fn binary(&self) -> &'a [u8] {
        self.binary
    }

    /// Whether the code needs Cranelift's `enable_pinned_reg`.
    pub fn uses_pinned_register(&self) -> bool {
        self.plan.layout.pinned.is_some()
    }

    /// Whether the code may rely on every call to leave the pinned register as it was.
    pub fn keeps_pinned_register(&self) -> bool {
        matches!(self.plan.layout.pinned, Some(Pinned::Memory | Pinned::State))
    }

    /// Whether the code uses a 32-bit value as an address only if that is below 2^31. Memory ends below
    /// that, and only code for 64-bit pointers extends such values.
    pub fn has_small_addresses(&self) -> bool {
        self.plan.options.target.is_wide()
    }

    /// Whether the image is one for C to call, with no `__ccgen_main`.
    pub fn is_library(&self) -> bool {
        self.plan.is_library()
    }

    /// The largest stack frame that a checked library or script allows for, or with 16-bit addresses any
    /// checked image. It is an estimate: whoever compiles a function that takes more must refuse it, or use
    /// [`Declared::with_largest_frame`].
    pub fn most_frame_bytes(&self) -> Option<u64> {
        self.plan
            .has(Field::StackLimit)
            .then(|| StackBudget::estimated(&self.plan).largest_frame as u64)
    }

    /// The bytes that are set aside for wasm's memory: the export `memory`, or else the first.
    pub fn memory_bytes(&self) -> u64 {
        self.plan.memory_bytes()
    }

    /// The types of what [`Entry::Invoke`] leaves at [`RESULTS_SYMBOL`](crate::RESULTS_SYMBOL).
    pub fn results(&self) -> Vec<ValueType> {
        match self.plan.options.entry {
            Entry::Invoke(_) => self.plan.wasm.export_type(self.plan.used_exports[0]).results,
            _ => Vec::new(),
        }
    }

    /// The imports that the firmware has to supply. Functions that cannot run are not among them.
    pub fn imports(&self) -> Vec<Import> {
        let functions = self.names.routines.iter().filter_map(|(&routine, symbol)| {
            let Routine::Foreign(index) = routine else { return None };
            let Code::Foreign(origin) = self.plan.wasm.functions[index as usize].code else {
                return None;
            };
            Some((origin, symbol))
        });
        let data = (self.names.data.iter())
            .filter_map(|(&datum, symbol)| Some((foreign_datum(&self.plan, datum)?, symbol)));
        (functions.chain(data))
            .map(|((module, name), symbol)| Import {
                module: module.into(),
                name: name.into(),
                symbol: symbol.name.clone(),
            })
            .collect()
    }

    /// C declarations of the imports and, for a library, of the exports and the trap codes.
    pub fn c_header(&self) -> String {
        header::write(&self.plan, &self.names, StackBudget::estimated(&self.plan), true)
    }

    /// Declares every symbol in `module`, and defines the data. With 16-bit addresses, the definition of
    /// a local function may have `i16` where its declaration has `i32`.
    pub fn declare(&self, module: &mut dyn Module) -> Result<Declared<'_>, Error> {
        let mut symbols = Symbols::default();
        let (mut functions, mut routines) = (Vec::new(), Vec::new());
        for (&routine, symbol) in &self.names.routines {
            let signature = self.plan.signature(routine);
            let id = module.declare_function(&symbol.name, symbol.linkage, &signature)?;
            // Start-up code is linked into the same image.
            let is_near = symbol.linkage.is_final() || matches!(routine, Routine::Host(_));
            symbols.routines.insert(routine, (id, is_near));
            if symbol.linkage != Linkage::Import {
                functions.push(id);
                routines.push(routine);
            }
        }
        for (&datum, symbol) in &self.names.data {
            let writable = data::is_writable(&self.plan, datum);
            let id = module.declare_data(&symbol.name, symbol.linkage, writable, false)?;
            symbols.data.insert(datum, (id, symbol.linkage.is_final()));
            if symbol.linkage != Linkage::Import {
                module.define_data(id, &data::describe(&self.plan, &symbols, datum))?;
            }
        }
        let (plan, names, stack) = (&self.plan, &self.names, StackBudget::estimated(&self.plan));
        let (calls_trap_handler, interfaces) = (true, None);
        let mut declared = Declared {
            plan,
            names,
            symbols,
            functions,
            routines,
            stack,
            calls_trap_handler,
            interfaces,
        };
        if plan.is_small() && plan.options.goal != Goal::None {
            let units = (0..declared.functions.len()).map(|index| declared.unit(index));
            declared.interfaces = Some(Interfaces::infer(units.collect::<Result<_, _>>()?));
        }
        Ok(declared)
    }

    /// Declares and defines the whole image in `module`.
    pub fn define(&self, module: &mut dyn Module) -> Result<(), Error> {
        let declared = self.declare(module)?;
        for (index, &id) in declared.functions().iter().enumerate() {
            module.define_function(id, &mut Context::for_function(declared.translate(index)?))?;
        }
        Ok(())
    }
}

/// A program whose functions remain to be defined. It can be shared between threads.
#[derive(Clone)]
pub struct Declared<'a> {
    plan: &'a Plan<'a>,
    names: &'a Names,
    stack: StackBudget,
    calls_trap_handler: bool,
    symbols: Symbols,
    functions: Vec<FuncId>,
    routines: Vec<Routine>,
    /// What passes between the functions, if their values are narrowed.
    interfaces: Option<Interfaces>,
}

impl Declared<'_> {
    /// The functions to define.
    pub fn functions(&self) -> &[FuncId] {
        &self.functions
    }

    /// Whether `self.functions()[index]` sets the stack's limit, and so depends on the frames of the rest.
    pub fn sets_stack_limit(&self, index: usize) -> bool {
        let is_entry = matches!(
            self.routines[index],
            Routine::Main | Routine::LibraryInit | Routine::Export(_)
        );
        is_entry && self.plan.has(Field::StackLimit)
    }

    /// The same program, with a limit that leaves room for a frame of `bytes`. Compile the functions that
    /// do not [set the limit](Self::sets_stack_limit), pass the largest of their frames, and take the
    /// other functions and the header from the result.
    pub fn with_largest_frame(&self, bytes: u32) -> Self {
        Self { stack: StackBudget::of_largest(self.plan, bytes.into()), ..self.clone() }
    }

    /// As [`Self::with_largest_frame`], which keeps 4 KiB for the helpers and imports. This keeps what
    /// the helpers need, and for imports a quarter of [`Options::library_stack`], up to 4 KiB.
    pub fn with_frames(&self, frames: Frames) -> Self {
        let stack = StackBudget::measured(self.plan, frames);
        Self { stack, calls_trap_handler: frames.call_trap_handler, ..self.clone() }
    }

    /// As [`Program::c_header`], for the frames that this allows.
    pub fn c_header(&self) -> String {
        header::write(self.plan, self.names, self.stack, self.calls_trap_handler)
    }

    /// The IR of `self.functions()[index]`. Its source locations are offsets in the binary.
    pub fn translate(&self, index: usize) -> Result<Function, Error> {
        let unit = self.unit(index)?;
        Ok(match &self.interfaces {
            Some(interfaces) => interfaces.narrow(unit),
            None => unit.function,
        })
    }

    /// The same before it is narrowed, with what narrowing may assume of it.
    fn unit(&self, index: usize) -> Result<Unit, Error> {
        let routine = self.routines[index];
        let name = UserFuncName::user(0, self.functions[index].as_u32());
        let mut function = Function::with_name_signature(name, self.plan.signature(routine));
        let (mut context, mut variables) = (FunctionBuilderContext::new(), Vec::new());
        let mut emitter =
            Emitter::new(self.plan, &self.symbols, &mut function, &mut context, &mut variables);
        let unwinds = self.plan.has(Field::Trap)
            && matches!(routine, Routine::Function(_) | Routine::Instantiate);
        let is_internal = matches!(routine, Routine::Function(_) | Routine::Grow(_));
        if is_internal || routine == Routine::Instantiate && self.plan.is_library() {
            emitter.find_instance();
        }
        let trap_field = unwinds.then(|| emitter.field(Field::Trap));
        let assumptions = if let Routine::Function(index) = routine
            && let Code::Body(body) = &self.plan.wasm.functions[index as usize].code
        {
            translate::function(emitter, index, body)?.settle(self.plan, &mut function)
        } else {
            runtime::build(emitter, routine, self.stack);
            Vec::new()
        };
        if let Some(field) = trap_field {
            unwind::return_traps(self.plan, &mut function, field);
        }
        Ok(narrowing::complete(
            self.plan,
            routine,
            Unit { assumptions, variables, ..Unit::new(function) },
        ))
    }
}
