//! A real [`TargetIsa`], for a `cranelift-codegen` that `ccgen patch-cranelift` has made.
//!
//! Cranelift has verified and optimised a function by the time that it gets here. It is then
//! [prepared](prepare), compiled by the back end, [linked](link) as far as one function can be, and
//! put into Cranelift's own [records].

mod constructors;
mod flags;
mod helpers;
mod link;
mod offset_table;
mod prepare;
mod records;
mod stub;
mod text_section;
mod unwind;

use super::Target;
use crate::Format;
use crate::format::Conventions;
use crate::format1::Description;
use crate::module::{frames, stand_in};
use ccgen_backend::{Options, Reason};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::gimli::write::CommonInformationEntry;
use cranelift_codegen::ir::{self, Function, Type};
use cranelift_codegen::isa::outside::{self, CompiledCodeStencil};
use cranelift_codegen::isa::unwind::{UnwindInfo, UnwindInfoKind};
use cranelift_codegen::isa::{self, FunctionAlignment, IsaFlagsHashKey, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, ProbestackStrategy};
use cranelift_codegen::{CodegenError, CodegenResult, CompiledCode, Reg, TextSectionBuilder};
use flags::IsaFlags;
use helpers::Helpers;
use link::Linked;
use offset_table::OffsetTable;
use prepare::Prepared;
use std::fmt;
use std::sync::{Arc, PoisonError, RwLock};
use stub::Stub;
use target_lexicon::Triple;
use text_section::TextSection;

/// An ISA builder takes a plain function, which finds its target here. Each has its ISA flags.
static REGISTERED: RwLock<Vec<(Target, settings::Builder)>> = RwLock::new(Vec::new());

fn registered(triple: &Triple) -> Option<(Target, settings::Builder)> {
    let targets = REGISTERED.read().unwrap_or_else(PoisonError::into_inner);
    targets.iter().rfind(|(target, _)| target.serves(triple)).cloned()
}

fn lookup(triple: &Triple) -> Option<isa::Builder> {
    Some(isa::Builder::new(triple.clone(), registered(triple)?.1, |triple, flags, isa_flags| {
        let (target, _) = registered(&triple).ok_or_else(|| unsupported(&triple))?;
        let adapter = Adapter::new(target, Some(triple), flags, IsaFlags::read(isa_flags));
        adapter.check_settings()?;
        Ok(adapter.wrapped())
    }))
}

fn unsupported(why: impl fmt::Display) -> CodegenError {
    CodegenError::Unsupported(why.to_string())
}

impl Target {
    /// This target as Cranelift's own kind of ISA, with its ISA flags at their defaults.
    pub fn target_isa(&self, flags: settings::Flags) -> OwnedTargetIsa {
        let triple = self.triple().filter(|triple| triple.pointer_width().is_ok());
        let isa_flags = IsaFlags::defaults(self.backend.description());
        Adapter::new(self.clone(), triple, flags, isa_flags).wrapped()
    }

    /// Makes `cranelift_codegen::isa::lookup` give this target for every triple that it
    /// [serves](Target::serves), in the whole process.
    pub fn register(&self) {
        // `cranelift-native` enables the flags of the host's own back end, and expects them to exist.
        let replaced = self.serves(&Triple::host()).then(|| isa::lookup(Triple::host()).ok());
        let names = replaced.flatten().into_iter().flat_map(|it| it.iter()).map(|it| it.name);
        let isa_flags = IsaFlags::defaults(self.backend.description()).builder(names);
        REGISTERED.write().unwrap_or_else(PoisonError::into_inner).push((self.clone(), isa_flags));
        outside::register(lookup);
    }
}

struct Adapter {
    target: Target,
    triple: Triple,
    flags: settings::Flags,
    isa_flags: IsaFlags,
    /// All that decides the code beside `flags` and `triple`.
    cache_key: Vec<u8>,
    options: Options,
    format: Arc<Format<'static>>,
    helpers: Arc<Helpers>,
    offset_table: Option<OffsetTable>,
    /// Whether Cranelift has names for the machine's relocations, but not for that of its short call.
    lacks_short_call: bool,
    stub: Option<Stub>,
    stand_in: OwnedTargetIsa,
}

impl Adapter {
    fn new(
        target: Target,
        triple: Option<Triple>,
        flags: settings::Flags,
        isa_flags: IsaFlags,
    ) -> Self {
        let stand_in = stand_in(&target.backend);
        let triple = triple.unwrap_or_else(|| stand_in.triple().clone());
        let machine = target.backend.tables();
        let description = Description::Shared(machine.clone());
        let format = Arc::new(Format::with_conventions(description, Conventions::of(machine)));
        let options = flags::options(&target, &triple, &flags, &isa_flags);
        let lacks_short_call = target.expressible(&format, &options).far_calls;
        let helpers = Arc::new(Helpers::new(target.backend.clone(), &options));
        let offset_table = flags.is_pic().then(|| OffsetTable::of(&target, &format)).flatten();
        let stub = helpers
            .veneer
            .as_ref()
            .filter(|_| lacks_short_call)
            .and_then(|it| Stub::of(&target, &format, it));
        let cache_key = format!("{} {isa_flags:?}", target.backend.description().name).into_bytes();
        Self {
            target,
            triple,
            flags,
            isa_flags,
            cache_key,
            options,
            format,
            helpers,
            offset_table,
            lacks_short_call,
            stub,
            stand_in,
        }
    }

    fn is_for_wasmtime(&self, function: &Function) -> bool {
        helpers::is_wasmtimes(&function.signature)
            && helpers::are_wasmtimes(&self.flags)
            && !self.isa_flags.is_on(flags::APPEND_HELPERS)
    }

    /// Compiles and links a function, and fills in its `listing` if there is one.
    fn compile(
        &self,
        source: &Function,
        prepared: &Prepared,
        far_calls: bool,
        listing: &mut Option<String>,
    ) -> CodegenResult<Linked> {
        let options = Options { far_calls, ..self.options.clone() };
        let compiled = self.target.backend.compile_observed(
            &prepared.function,
            &options,
            &mut |phase, text| {
                listing
                    .iter_mut()
                    .filter(|_| phase == "relax")
                    .for_each(|it| *it = text.to_string());
            },
        );
        let compiled = compiled.map_err(|error| match error.reason {
            Reason::TooLarge(_) => CodegenError::ImplLimitExceeded,
            _ => unsupported(error),
        })?;
        let is_probed = options.stack_probes.is_some_and(|it| compiled.frame_size >= it);
        if is_probed && self.flags.probestack_strategy() != ProbestackStrategy::Inline {
            return Err(unsupported(
                "stack probes by a call; set `probestack_strategy` to `inline`",
            ));
        }
        self.link(source, &prepared.slots, compiled)
    }

    fn check_settings(&self) -> CodegenResult<()> {
        let description = self.target.backend.description();
        flags::check(&self.flags).and(self.isa_flags.check(description)).map_err(unsupported)
    }
}

impl fmt::Display for Adapter {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "ccgen {} ({})", self.target.backend.description().name, self.triple)
    }
}

impl TargetIsa for Adapter {
    fn name(&self) -> &'static str {
        "ccgen"
    }

    fn triple(&self) -> &Triple {
        &self.triple
    }

    fn flags(&self) -> &settings::Flags {
        &self.flags
    }

    fn isa_flags(&self) -> Vec<settings::Value> {
        self.isa_flags.values()
    }

    fn isa_flags_hash_key(&self) -> IsaFlagsHashKey<'_> {
        constructors::hash_key(&self.cache_key)
            .unwrap_or_else(|| self.stand_in.isa_flags_hash_key())
    }

    fn dynamic_vector_bytes(&self, _: Type) -> u32 {
        0
    }

    fn compile_function(
        &self,
        function: &Function,
        _: &DominatorTree,
        _: &mut regalloc2::Ctx,
        wants_listing: bool,
        plane: &mut ControlPlane,
    ) -> CodegenResult<CompiledCodeStencil> {
        // `target_isa` has no way to refuse a setting.
        self.check_settings()?;
        let prepared = self.prepare(function)?;
        let is_short =
            !self.lacks_short_call || self.stub.is_some() || self.is_for_wasmtime(function);
        let mut listing = wants_listing.then(String::new);
        let linked = match self.compile(function, &prepared, !is_short, &mut listing) {
            // A short call in a huge function may not even reach its end.
            Err(CodegenError::CodeTooLarge) if is_short => {
                self.compile(function, &prepared, true, &mut listing)
            }
            outcome => outcome,
        }?;
        let mut code = records::stencil(function, &linked, plane)?;
        code.buffer.alignment = code.buffer.alignment.max(self.function_alignment().minimum);
        code.buffer.unwind_info =
            unwind::stow(self.target.backend.tables(), &linked.code).collect();
        Ok(CompiledCodeStencil { vcode: listing, ..code })
    }

    fn emit_unwind_info(
        &self,
        code: &CompiledCode,
        kind: UnwindInfoKind,
    ) -> CodegenResult<Option<UnwindInfo>> {
        match kind {
            UnwindInfoKind::None => Ok(None),
            UnwindInfoKind::SystemV if self.create_systemv_cie().is_some() => {
                Ok(unwind::retrieve(code).map(UnwindInfo::SystemV))
            }
            _ => Err(unsupported(format!("{kind:?} unwind information for {self}"))),
        }
    }

    fn create_systemv_cie(&self) -> Option<CommonInformationEntry> {
        frames::common_entry(&self.format, self.target.backend.tables(), true)
    }

    fn text_section_builder(&self, _: usize) -> Box<dyn TextSectionBuilder> {
        Box::new(TextSection::new(self.target.clone(), self.format.clone(), self.helpers.clone()))
    }

    fn function_alignment(&self) -> FunctionAlignment {
        let asked = 1 << self.flags.log2_min_function_alignment().min(flags::MOST_ALIGNMENT_LOG2);
        let minimum = (self.format.code_alignment() as u32).max(asked);
        FunctionAlignment { minimum, preferred: minimum }
    }

    /// The largest page that common systems use.
    fn page_size_align_log2(&self) -> u8 {
        16
    }

    fn pretty_print_reg(&self, reg: Reg, _: u8) -> String {
        format!("{reg:?}")
    }

    // The back end supplies these operations on every machine, so a runtime need not.
    fn has_native_fma(&self) -> bool {
        true
    }

    fn has_round(&self) -> bool {
        true
    }

    fn has_blendv_lowering(&self, _: Type) -> bool {
        false
    }

    fn has_x86_pshufb_lowering(&self) -> bool {
        false
    }

    fn has_x86_pmulhrsw_lowering(&self) -> bool {
        false
    }

    fn has_x86_pmaddubsw_lowering(&self) -> bool {
        false
    }

    fn default_argument_extension(&self) -> ir::ArgumentExtension {
        match self.target.backend.tables().narrow {
            ccgen_tables::Extension::Sign => ir::ArgumentExtension::Sext,
            ccgen_tables::Extension::Zero => ir::ArgumentExtension::None,
        }
    }
}
