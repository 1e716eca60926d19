//! A [`Module`] that compiles with a ccgen back end and writes ELF.

mod build;
pub(crate) mod frames;
mod reach;
pub(crate) mod slots;

pub(crate) use build::partners;
pub use reach::Placement;

use crate::{Format, Object};
use anyhow::anyhow;
use ccgen_backend::helpers::Routine;
use ccgen_backend::{
    Backend, CompiledFunction, INTRINSIC_PREFIX, Options, RelocationTarget, SymbolName,
};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{ExternalName, Function, Signature};
use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::{Context, settings};
use cranelift_module::{
    DataDescription, DataId, FuncId, FuncOrDataId, Linkage, Module, ModuleDeclarations,
    ModuleError, ModuleReloc, ModuleResult,
};
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

/// Makes a function's IR again, should its calls turn out to be too short.
type Source<'a> = Arc<dyn Fn(FuncId) -> anyhow::Result<Function> + Send + Sync + 'a>;

/// Is shown a function's name, a phase's, and the function after that phase.
type Observer<'a> = Box<dyn Fn(&str, &'static str, &dyn Display) + Send + Sync + 'a>;

/// Something that code or data can refer to. Functions are laid out in this order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Item {
    Function(FuncId),
    Helper(Routine),
    Data(DataId),
    /// A name that was never declared.
    Foreign(String),
    /// The word that holds another item's address.
    Slot(Box<Item>),
}

/// How far the calls of a function reach.
#[derive(Clone)]
enum Calls {
    /// As the module's options say.
    Usual,
    /// The same, but for those of [`Options::near_callees`].
    Shortened(Vec<(SymbolName, u32)>),
    Far,
}

/// A function to compile.
type Job<'a> = (Item, Source<'a>, Calls);

enum Code<'a> {
    Compiled { function: Box<CompiledFunction>, source: Source<'a>, calls: Calls },
    Given { bytes: Vec<u8>, alignment: u64, relocations: Vec<ModuleReloc> },
}

impl Code<'_> {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Compiled { function, .. } => &function.bytes,
            Self::Given { bytes, .. } => bytes,
        }
    }

    fn alignment(&self) -> u64 {
        match self {
            Self::Compiled { function, .. } => u64::from(function.alignment).max(1),
            Self::Given { alignment, .. } => (*alignment).max(1),
        }
    }
}

/// Collects functions and data into one object, with the helpers that the functions call.
///
/// `'a` is for what the closures given to [`ElfModule::define_functions`] borrow.
pub struct ElfModule<'a> {
    backend: Backend,
    options: Options,
    placement: Placement,
    observer: Option<Observer<'a>>,
    stand_in: OwnedTargetIsa,
    declarations: ModuleDeclarations,
    code: BTreeMap<Item, Code<'a>>,
    data: BTreeMap<DataId, DataDescription>,
}

/// A finished [`ElfModule`].
pub struct Product {
    backend: Backend,
    object: ModuleResult<Object>,
}

impl Product {
    /// The bytes of a relocatable ELF file.
    pub fn emit(self) -> ModuleResult<Vec<u8>> {
        self.object?.to_elf(&Format::for_tables(self.backend.tables())).map_err(backend_error)
    }
}

pub(crate) fn backend_error(error: impl Into<anyhow::Error>) -> ModuleError {
    ModuleError::Backend(error.into())
}

/// One of Cranelift's own ISAs with the machine's pointer width and byte order.
pub(crate) fn stand_in(backend: &Backend) -> OwnedTargetIsa {
    let order = if backend.description().big_endian { "be" } else { "" };
    let name = format!("pulley{}{order}", backend.tables().word.bits().max(32));
    let builder = isa::lookup_by_name(&name).expect("the `pulley` feature is on");
    builder.finish(settings::Flags::new(settings::builder())).expect("default flags are valid")
}

impl<'a> ElfModule<'a> {
    /// An empty module.
    pub fn new(backend: Backend, options: Options) -> Self {
        Self {
            placement: Placement::within(backend.description().platform.code_memory),
            observer: None,
            stand_in: stand_in(&backend),
            backend,
            options,
            declarations: ModuleDeclarations::default(),
            code: BTreeMap::new(),
            data: BTreeMap::new(),
        }
    }

    /// Says where the code will be linked, which decides how many calls can be short.
    pub fn set_placement(&mut self, placement: Placement) {
        self.placement = placement;
    }

    /// Shows `observer` each function after each of the [`Backend::phases`], on the thread that
    /// compiles it. It is given the function's name, the phase's, and the function.
    pub fn set_observer(
        &mut self,
        observer: impl Fn(&str, &'static str, &dyn Display) + Send + Sync + 'a,
    ) {
        self.observer = Some(Box::new(observer));
    }

    /// Builds and compiles functions on the current Rayon pool. The bytes do not depend on the
    /// number of threads, and each thread holds the IR of one function at a time.
    ///
    /// `build` is called again for a function whose calls turn out not to reach, or for size to be short.
    pub fn define_functions<E: Into<anyhow::Error>>(
        &mut self,
        ids: impl IntoIterator<Item = FuncId>,
        build: impl Fn(FuncId) -> Result<Function, E> + Send + Sync + 'a,
    ) -> ModuleResult<()> {
        let source: Source = Arc::new(move |id| build(id).map_err(Into::into));
        let mut ids: Vec<FuncId> = ids.into_iter().collect();
        ids.sort_unstable();
        if let Some(pair) = ids.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(ModuleError::DuplicateDefinition(self.name(&Item::Function(pair[0]))));
        }
        ids.iter().try_for_each(|&id| self.check_definable(&Item::Function(id)))?;
        let jobs = ids.into_iter().map(|id| (Item::Function(id), source.clone(), Calls::Usual));
        self.compile_all(jobs.collect())
    }

    /// The code of each function and helper so far, by name. Call [`ElfModule::settle`] first to
    /// see what the object will hold.
    pub fn compiled(&self) -> impl Iterator<Item = (String, &CompiledFunction)> {
        self.code.iter().filter_map(|(item, code)| match code {
            Code::Compiled { function, .. } => Some((self.name(item), &**function)),
            Code::Given { .. } => None,
        })
    }

    /// Compiles the helpers that are needed, and lengthens the calls that do not reach. For size,
    /// it shortens those that are near.
    pub fn settle(&mut self) -> ModuleResult<()> {
        loop {
            self.add_helpers()?;
            let mut jobs = self.out_of_reach()?;
            if jobs.is_empty() {
                jobs = self.within_short_reach()?;
            }
            if jobs.is_empty() {
                return Ok(());
            }
            self.compile_all(jobs)?;
        }
    }

    /// The sections and symbols, for ccgen's linker or disassembler.
    pub fn into_object(mut self) -> ModuleResult<Object> {
        self.settle()?;
        build::object(&self)
    }

    /// Ends the module. As with `cranelift-object`, `finish().emit()` gives the file.
    pub fn finish(self) -> Product {
        Product { backend: self.backend.clone(), object: self.into_object() }
    }

    fn compile_all(&mut self, jobs: Vec<Job<'a>>) -> ModuleResult<()> {
        let compile = |(item, source, calls): Job<'a>| {
            let mut options = self.options.clone();
            match &calls {
                Calls::Usual => {}
                Calls::Shortened(near) => options.near_callees.clone_from(near),
                Calls::Far => options.far_calls = true,
            }
            let id = if let Item::Function(id) = item { id } else { FuncId::from_u32(0) };
            let mut function = source(id).map_err(backend_error)?;
            self.name_intrinsics(&mut function);
            if options.pic {
                slots::route_through_slots(
                    &mut function,
                    self.stand_in.pointer_type(),
                    |function, _, name| self.outside_name(function, name),
                );
            }
            let compiled = self.backend.compile_observed(&function, &options, &mut |phase, it| {
                if let Some(observer) = &self.observer {
                    observer(&self.name(&item), phase, it);
                }
            });
            let named = |error| ccgen_backend::Error { function: self.name(&item), ..error };
            let function = Box::new(compiled.map_err(|error| backend_error(named(error)))?);
            Ok((item, Code::Compiled { function, source, calls }))
        };
        // Collecting every result makes the error that is reported the first in order.
        let results: Vec<ModuleResult<_>> = match jobs.len() {
            0 | 1 => jobs.into_iter().map(compile).collect(),
            _ => jobs.into_par_iter().with_max_len(1).map(compile).collect(),
        };
        self.code.extend(results.into_iter().collect::<ModuleResult<Vec<_>>>()?);
        Ok(())
    }

    /// The back end knows an intrinsic by its name, which a declared function has only here.
    fn name_intrinsics(&self, function: &mut Function) {
        for callee in function.stencil.dfg.ext_funcs.values_mut() {
            if let ExternalName::User(reference) = callee.name
                && let Some(user) = function.params.user_named_funcs().get(reference)
                && let Ok(Item::Function(id)) = self.user_item(user.namespace, user.index)
                && let Some(name) = &self.declarations.get_function_decl(id).name
                && name.starts_with(INTRINSIC_PREFIX)
            {
                callee.name = ExternalName::testcase(name);
            }
        }
    }

    /// The name of a symbol, if its definition may be in another shared library.
    fn outside_name(&self, function: &Function, name: &ExternalName) -> Option<String> {
        let item = match name {
            &ExternalName::User(reference) => {
                let name = function.params.user_named_funcs().get(reference)?;
                self.user_item(name.namespace, name.index).ok()?
            }
            ExternalName::TestCase(name) => self.named_item(str::from_utf8(name.raw()).ok()?),
            ExternalName::LibCall(_) | ExternalName::KnownSymbol(_) => return None,
        };
        let name = (!self.linkage(&item).is_final()).then(|| self.name(&item));
        name.filter(|name| !name.starts_with(INTRINSIC_PREFIX))
    }

    fn add_helpers(&mut self) -> ModuleResult<()> {
        loop {
            let mut names: Vec<_> = self.compiled_functions().flat_map(|it| it.helpers()).collect();
            names.sort_unstable();
            names.dedup();
            let helpers = names.into_iter().filter_map(helper_named);
            let missing = helpers.filter(|&helper| !self.code.contains_key(&Item::Helper(helper)));
            let job = |it: Routine| {
                let body = it.build(self.backend.tables());
                (Item::Helper(it), Arc::new(move |_| Ok(body.clone())) as Source, Calls::Usual)
            };
            let jobs: Vec<_> = missing.map(job).collect();
            if jobs.is_empty() {
                return Ok(());
            }
            self.compile_all(jobs)?;
        }
    }

    fn compiled_functions(&self) -> impl Iterator<Item = &CompiledFunction> {
        self.code.values().filter_map(|code| match code {
            Code::Compiled { function, .. } => Some(&**function),
            Code::Given { .. } => None,
        })
    }

    /// What a relocation of the function `own` refers to, and how far into it.
    fn resolve(&self, own: &Item, target: &RelocationTarget) -> ModuleResult<(Item, i64)> {
        let symbol = match target {
            RelocationTarget::Local(offset) => return Ok((own.clone(), (*offset).into())),
            RelocationTarget::Symbol(symbol) => symbol,
        };
        let item = match &symbol.name {
            &SymbolName::User { namespace, index } => self.user_item(namespace, index)?,
            SymbolName::Named(name) => self.named_item(name),
            SymbolName::Helper(name) => {
                helper_named(name).map_or_else(|| self.named_item(name), Item::Helper)
            }
        };
        Ok((item, symbol.offset))
    }

    fn user_item(&self, namespace: u32, index: u32) -> ModuleResult<Item> {
        let is_among = |count: usize| (index as usize) < count;
        match namespace {
            0 if is_among(self.declarations.get_functions().size_hint().0) => {
                Ok(Item::Function(FuncId::from_u32(index)))
            }
            1 if is_among(self.declarations.get_data_objects().size_hint().0) => {
                Ok(Item::Data(DataId::from_u32(index)))
            }
            _ => Err(ModuleError::Undeclared(format!("u{namespace}:{index}"))),
        }
    }

    fn named_item(&self, name: &str) -> Item {
        match self.declarations.get_name(name) {
            Some(FuncOrDataId::Func(id)) => Item::Function(id),
            Some(FuncOrDataId::Data(id)) => Item::Data(id),
            None => match name.strip_prefix(slots::SLOT_PREFIX) {
                Some(name) => Item::Slot(Box::new(self.named_item(name))),
                None => Item::Foreign(name.to_owned()),
            },
        }
    }

    fn name(&self, item: &Item) -> String {
        match item {
            &Item::Function(id) => self.declarations.get_function_decl(id).linkage_name(id).into(),
            &Item::Data(id) => self.declarations.get_data_decl(id).linkage_name(id).into(),
            Item::Helper(helper) => helper.name().into(),
            Item::Foreign(name) => name.clone(),
            Item::Slot(item) => format!("{}.address", self.name(item)),
        }
    }

    fn linkage(&self, item: &Item) -> Linkage {
        match item {
            &Item::Function(id) => self.declarations.get_function_decl(id).linkage,
            &Item::Data(id) => self.declarations.get_data_decl(id).linkage,
            Item::Helper(_) | Item::Slot(_) => Linkage::Local,
            Item::Foreign(_) => Linkage::Import,
        }
    }

    fn check_definable(&self, item: &Item) -> ModuleResult<()> {
        let is_defined = match item {
            Item::Function(id) => self.code.contains_key(&self.user_item(0, id.as_u32())?),
            Item::Data(id) => self.user_item(1, id.as_u32()).map(|_| self.data.contains_key(id))?,
            Item::Helper(_) | Item::Foreign(_) | Item::Slot(_) => false,
        };
        if !self.linkage(item).is_definable() {
            return Err(ModuleError::InvalidImportDefinition(self.name(item)));
        }
        if is_defined { Err(ModuleError::DuplicateDefinition(self.name(item))) } else { Ok(()) }
    }
}

/// As [`Routine::named`], but quick enough for every relocation.
fn helper_named(name: &str) -> Option<Routine> {
    use std::sync::LazyLock;
    static BY_NAME: LazyLock<BTreeMap<&str, Routine>> =
        LazyLock::new(|| Routine::all().map(|it| (it.name(), it)).collect());
    BY_NAME.get(name).copied()
}

fn refuse_thread_local(tls: bool) -> ModuleResult<()> {
    if tls { Err(backend_error(anyhow!("thread-local data is not supported"))) } else { Ok(()) }
}

impl Module for ElfModule<'_> {
    /// A stand-in that has the machine's pointer width and byte order. It does not compile for it.
    fn isa(&self) -> &dyn TargetIsa {
        &*self.stand_in
    }

    fn declarations(&self) -> &ModuleDeclarations {
        &self.declarations
    }

    fn declare_function(
        &mut self,
        name: &str,
        linkage: Linkage,
        signature: &Signature,
    ) -> ModuleResult<FuncId> {
        Ok(self.declarations.declare_function(name, linkage, signature)?.0)
    }

    fn declare_anonymous_function(&mut self, signature: &Signature) -> ModuleResult<FuncId> {
        self.declarations.declare_anonymous_function(signature)
    }

    fn declare_data(
        &mut self,
        name: &str,
        linkage: Linkage,
        writable: bool,
        tls: bool,
    ) -> ModuleResult<DataId> {
        refuse_thread_local(tls)?;
        Ok(self.declarations.declare_data(name, linkage, writable, tls)?.0)
    }

    fn declare_anonymous_data(&mut self, writable: bool, tls: bool) -> ModuleResult<DataId> {
        refuse_thread_local(tls)?;
        self.declarations.declare_anonymous_data(writable, tls)
    }

    fn define_function_with_control_plane(
        &mut self,
        id: FuncId,
        context: &mut Context,
        _: &mut ControlPlane,
    ) -> ModuleResult<()> {
        let function = context.func.clone();
        self.define_functions([id], move |_| anyhow::Ok(function.clone()))
    }

    fn define_function_bytes(
        &mut self,
        id: FuncId,
        alignment: u64,
        bytes: &[u8],
        relocations: &[ModuleReloc],
    ) -> ModuleResult<()> {
        self.check_definable(&Item::Function(id))?;
        let code =
            Code::Given { bytes: bytes.to_vec(), alignment, relocations: relocations.to_vec() };
        self.code.insert(Item::Function(id), code);
        Ok(())
    }

    fn define_data(&mut self, id: DataId, data: &DataDescription) -> ModuleResult<()> {
        self.check_definable(&Item::Data(id))?;
        self.data.insert(id, data.clone());
        Ok(())
    }
}
