//! A real [`TargetIsa`], for a `cranelift-codegen` that `ccgen patch-cranelift` has made.

use super::text_section::TextSection;
use super::{Target, patch_of};
use crate::module::{partners, stand_in};
use crate::{Format, Patch};
use ccgen_backend::{
    CompiledFunction, ExceptionHandler, OptLevel, Options, RelocationTarget, SymbolName,
};
use ccgen_model::Site;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::ir::{self, ExternalName, Function, RelSourceLoc, Type};
use cranelift_codegen::isa::outside::{self, CompiledCodeStencil, MachExceptionHandler};
use cranelift_codegen::isa::unwind::{UnwindInfo, UnwindInfoKind};
use cranelift_codegen::isa::{self, FunctionAlignment, IsaFlagsHashKey, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, detail::Template};
use cranelift_codegen::{CodegenError, CodegenResult, CompiledCode, ExceptionContextLoc};
use cranelift_codegen::{MachBuffer, Reg, TextSectionBuilder, VCodeInst};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{PoisonError, RwLock};
use target_lexicon::Triple;

/// Stands for a call that Cranelift has no relocation for. Only our text section resolves it.
pub(super) const UNNAMED_BRANCH: Reloc = Reloc::PulleyPcRel;

/// An ISA builder takes a plain function, which finds its target here.
static REGISTERED: RwLock<Vec<Target>> = RwLock::new(Vec::new());

static NO_SETTINGS: Template = Template {
    name: "ccgen",
    descriptors: &[],
    enumerators: &[],
    hash_table: &[u16::MAX],
    defaults: &[],
    presets: &[],
};

fn registered(triple: &Triple) -> Option<Target> {
    let targets = REGISTERED.read().unwrap_or_else(PoisonError::into_inner);
    targets.iter().rfind(|target| target.serves(triple)).cloned()
}

fn lookup(triple: &Triple) -> Option<isa::Builder> {
    registered(triple)?;
    Some(isa::Builder::new(
        triple.clone(),
        settings::Builder::new(&NO_SETTINGS),
        |triple, flags, _| {
            let target = registered(&triple).ok_or_else(|| unsupported(&triple))?;
            Ok(target.adapter(Some(triple), flags))
        },
    ))
}

fn unsupported(why: impl fmt::Display) -> CodegenError {
    CodegenError::Unsupported(why.to_string())
}

impl Target {
    /// This target as Cranelift's own kind of ISA.
    pub fn target_isa(&self, flags: settings::Flags) -> OwnedTargetIsa {
        self.adapter(self.triple().filter(|triple| triple.pointer_width().is_ok()), flags)
    }

    /// Makes `cranelift_codegen::isa::lookup` give this target for every triple that it
    /// [serves](Target::serves), in the whole process.
    pub fn register(&self) {
        REGISTERED.write().unwrap_or_else(PoisonError::into_inner).push(self.clone());
        outside::register(lookup);
    }

    fn adapter(&self, triple: Option<Triple>, flags: settings::Flags) -> OwnedTargetIsa {
        let options = Options {
            opt_level: match flags.opt_level() {
                settings::OptLevel::None => OptLevel::None,
                settings::OptLevel::Speed => OptLevel::Speed,
                settings::OptLevel::SpeedAndSize => OptLevel::Size,
            },
            // A runtime chooses the code's address, and has no way to relocate a jump table.
            pic: true,
            preserve_frame_pointers: flags.preserve_frame_pointers(),
            pinned_register: flags.enable_pinned_reg(),
            check_allocation: flags.regalloc_checker(),
            verify: false,
            ..Options::default()
        };
        let stand_in = stand_in(&self.backend);
        let triple = triple.unwrap_or_else(|| stand_in.triple().clone());
        let options = self.expressible(&self.format(), &options);
        Adapter { target: self.clone(), triple, flags, options, stand_in }.wrapped()
    }
}

struct Adapter {
    target: Target,
    triple: Triple,
    flags: settings::Flags,
    options: Options,
    stand_in: OwnedTargetIsa,
}

/// What a buffer is told once it has reached an offset, in the order that it must be told.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Return(usize),
    LocationEnd,
    Label,
    LocationStart(usize),
    Trap(usize),
}

impl Adapter {
    /// Appends the helpers to a function, as a runtime has none, and fills in what refers to them.
    fn with_helpers(
        &self,
        format: &Format,
        function: CompiledFunction,
    ) -> CodegenResult<CompiledFunction> {
        let mut whole = function.clone();
        whole.relocations.clear();
        let mut starts = BTreeMap::new();
        let mut pending = vec![(0, function)];
        while let Some((start, part)) = pending.pop() {
            let partners = partners(format, &part).map_err(unsupported)?;
            for (relocation, partner) in part.relocations.iter().zip(partners) {
                let target = match &relocation.target {
                    RelocationTarget::Local(offset) => start + offset,
                    RelocationTarget::Symbol(ccgen_backend::Symbol {
                        name: SymbolName::Helper(name),
                        ..
                    }) => {
                        if !starts.contains_key(name) {
                            let helper = self
                                .target
                                .backend
                                .compile_helper(name, &self.options)
                                .map_err(unsupported)?;
                            let at = whole
                                .bytes
                                .len()
                                .next_multiple_of(helper.alignment.max(1) as usize);
                            whole.bytes.resize(at, 0);
                            whole.bytes.extend(&helper.bytes);
                            whole.alignment = whole.alignment.max(helper.alignment);
                            starts.insert(*name, at as u32);
                            pending.push((at as u32, helper));
                        }
                        starts[name]
                    }
                    RelocationTarget::Symbol(_) => {
                        whole.relocations.push(ccgen_backend::Relocation {
                            offset: start + relocation.offset,
                            ..relocation.clone()
                        });
                        continue;
                    }
                };
                let (patch, pc) = (patch_of(relocation), u64::from(start + relocation.offset));
                let site = Site {
                    symbol: target.into(),
                    pc,
                    partner: partner.map_or(pc, |at| (start + at).into()),
                };
                if !format.is_movable(patch)
                    || !format.apply(patch, &mut whole.bytes[pc as usize..], site)
                {
                    return Err(CodegenError::CodeTooLarge);
                }
            }
        }
        Ok(whole)
    }

    fn add_relocations(
        &self,
        buffer: &mut MachBuffer<impl VCodeInst>,
        format: &Format,
        function: &Function,
        compiled: &CompiledFunction,
    ) -> CodegenResult<()> {
        for relocation in &compiled.relocations {
            let RelocationTarget::Symbol(symbol) = &relocation.target else { continue };
            let name = match &symbol.name {
                &SymbolName::User { namespace, index } => {
                    let mut names = function.params.user_named_funcs().iter();
                    let found = names.find(|it| *it.1 == ir::UserExternalName { namespace, index });
                    ExternalName::User(
                        found.ok_or_else(|| unsupported("an undeclared function"))?.0,
                    )
                }
                SymbolName::Named(name) => ExternalName::testcase(name),
                SymbolName::Helper(name) => ExternalName::testcase(name),
            };
            let patch = patch_of(relocation);
            let is_branch = matches!(patch, Patch::Instruction(_)) && format.is_distance(patch);
            let kind = self.target.reloc(format, patch).or(is_branch.then_some(UNNAMED_BRANCH));
            let kind = kind.ok_or_else(|| {
                unsupported("the address of a symbol, for which Cranelift has no relocation")
            })?;
            buffer.add_reloc_at_offset(relocation.offset, kind, &name, symbol.offset);
        }
        Ok(())
    }
}

/// Writes the bytes, with the traps, locations and call sites at their offsets.
fn pour(buffer: &mut MachBuffer<impl VCodeInst>, function: &Function, compiled: &CompiledFunction) {
    let mut events = Vec::new();
    let mut labels = BTreeMap::new();
    for (index, site) in compiled.call_sites.iter().enumerate() {
        events.push((site.return_offset, Event::Return(index)));
        for handler in &site.handlers {
            if let &ExceptionHandler::Catch { offset, .. } = handler {
                labels.entry(offset).or_insert_with(|| buffer.get_label());
            }
        }
    }
    events.extend(labels.keys().map(|&offset| (offset, Event::Label)));
    events.extend(
        compiled.traps.iter().enumerate().map(|(index, trap)| (trap.offset, Event::Trap(index))),
    );
    for (index, (range, _)) in compiled.locations.iter().enumerate().filter(|it| !it.1.0.is_empty())
    {
        events
            .extend([(range.start, Event::LocationStart(index)), (range.end, Event::LocationEnd)]);
    }
    events.sort_unstable();
    for (offset, event) in events {
        buffer.put_data(&compiled.bytes[buffer.cur_offset() as usize..offset as usize]);
        match event {
            Event::Return(index) => {
                let site = &compiled.call_sites[index];
                let handlers = site.handlers.iter().map(|handler| match *handler {
                    ExceptionHandler::Catch { tag: Some(tag), offset } => {
                        MachExceptionHandler::Tag(ir::ExceptionTag::from_u32(tag), labels[&offset])
                    }
                    ExceptionHandler::Catch { tag: None, offset } => {
                        MachExceptionHandler::Default(labels[&offset])
                    }
                    ExceptionHandler::Context(above) => {
                        MachExceptionHandler::Context(ExceptionContextLoc::SPOffset(above))
                    }
                });
                buffer.add_try_call_site(site.frame_offset, handlers);
            }
            Event::LocationEnd => buffer.end_srcloc(),
            Event::Label => buffer.bind_label(labels[&offset], &mut ControlPlane::default()),
            Event::LocationStart(index) => {
                buffer.start_srcloc(RelSourceLoc::from_base_offset(
                    function.params.base_srcloc(),
                    compiled.locations[index].1,
                ));
            }
            Event::Trap(index) => buffer.add_trap(compiled.traps[index].code),
        }
    }
    buffer.put_data(&compiled.bytes[buffer.cur_offset() as usize..]);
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
        Vec::new()
    }

    fn isa_flags_hash_key(&self) -> IsaFlagsHashKey<'_> {
        self.stand_in.isa_flags_hash_key()
    }

    fn dynamic_vector_bytes(&self, _: Type) -> u32 {
        0
    }

    fn compile_function(
        &self,
        function: &Function,
        _: &DominatorTree,
        _: &mut regalloc2::Ctx,
        _: bool,
        plane: &mut ControlPlane,
    ) -> CodegenResult<CompiledCodeStencil> {
        let mut instructions =
            function.layout.blocks().flat_map(|block| function.layout.block_insts(block));
        if instructions.any(|it| function.dfg.user_stack_map_entries(it).is_some()) {
            return Err(unsupported("stack maps for a garbage collector"));
        }
        let format = self.target.format();
        let compiled = self.target.backend.compile(function, &self.options).map_err(unsupported)?;
        let compiled = self.with_helpers(&format, compiled)?;
        let mut buffer = outside::buffer();
        self.add_relocations(&mut buffer, &format, function, &compiled)?;
        pour(&mut buffer, function, &compiled);
        let mut buffer = buffer.finish(&Default::default(), plane);
        buffer.alignment = compiled.alignment;
        let (value_labels_ranges, bb_starts, bb_edges) = Default::default();
        Ok(CompiledCodeStencil { buffer, vcode: None, value_labels_ranges, bb_starts, bb_edges })
    }

    fn emit_unwind_info(
        &self,
        _: &CompiledCode,
        _: UnwindInfoKind,
    ) -> CodegenResult<Option<UnwindInfo>> {
        Ok(None)
    }

    fn text_section_builder(&self, _: usize) -> Box<dyn TextSectionBuilder> {
        Box::new(TextSection::new(self.target.clone()))
    }

    fn function_alignment(&self) -> FunctionAlignment {
        let minimum = self.target.format().code_alignment() as u32;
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
