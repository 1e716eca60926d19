//! Puts a linked function into Cranelift's buffer, with all that a runtime is told about it.

use super::link::{Destination, Linked};
use super::{constructors, unsupported};
use ccgen_backend::{CompiledFunction, ExceptionHandler};
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{self, Function, RelSourceLoc};
use cranelift_codegen::isa::outside::{self, CompiledCodeStencil, MachExceptionHandler};
use cranelift_codegen::{CodegenResult, ExceptionContextLoc, MachBufferFrameLayout};
use cranelift_codegen::{MachBuffer, MachLabel, VCodeInst};
use std::collections::BTreeMap;

/// What a buffer is told once it has reached an offset, in the order that it must be told.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Return(usize),
    LocationEnd,
    Label,
    LocationStart(usize),
    Trap(usize),
}

pub fn stencil(
    function: &Function,
    Linked { code, relocations }: &Linked,
    plane: &mut ControlPlane,
) -> CodegenResult<CompiledCodeStencil> {
    let (mut buffer, mut labels) = (outside::buffer(), BTreeMap::new());
    for it in relocations {
        match &it.target {
            Destination::Symbol(name) => {
                buffer.add_reloc_at_offset(it.offset, it.kind, name, it.addend);
            }
            &Destination::Label(offset) => {
                let label = *labels.entry(offset).or_insert_with(|| buffer.get_label());
                buffer.add_reloc_at_offset(it.offset, it.kind, &label, it.addend);
            }
            Destination::Helper(_) => unreachable!("the footer has taken these"),
        }
    }
    pour(&mut buffer, labels, function, code);
    // Where there is no frame pointer, Cranelift measures to where the frame starts.
    let span = code.frame_pointer_offset.unwrap_or(code.frame_size);
    buffer.set_frame_layout(frame_layout(function, code, span)?);
    let mut buffer = buffer.finish(&Default::default(), plane);
    buffer.alignment = code.alignment;
    let (value_labels_ranges, bb_starts, bb_edges) = Default::default();
    let mut stencil =
        CompiledCodeStencil { buffer, vcode: None, value_labels_ranges, bb_starts, bb_edges };
    for map in &code.stack_maps {
        constructors::stack_map(&mut stencil, map.return_offset, span, &map.references)
            .ok_or_else(|| {
                unsupported("stack maps, with this patch; run `ccgen patch-cranelift` again")
            })?;
    }
    Ok(stencil)
}

fn frame_layout(
    function: &Function,
    code: &CompiledFunction,
    frame_to_fp_offset: u32,
) -> CodegenResult<MachBufferFrameLayout> {
    let mut layout = MachBufferFrameLayout { frame_to_fp_offset, stackslots: SecondaryMap::new() };
    for ((slot, data), offset) in function.sized_stack_slots.iter().zip(&code.stack_slots) {
        // A key is how a runtime finds a slot again.
        if offset.is_none() && data.key.is_some() {
            return Err(unsupported(format!(
                "a key on `{slot}`, which is more aligned than the stack"
            )));
        }
        let described = &mut layout.stackslots[slot];
        (described.offset, described.key) = (offset.unwrap_or_default(), data.key);
    }
    Ok(layout)
}

/// Writes the bytes, with the labels, traps, locations and call sites at their offsets.
fn pour(
    buffer: &mut MachBuffer<impl VCodeInst>,
    mut labels: BTreeMap<u32, MachLabel>,
    function: &Function,
    compiled: &CompiledFunction,
) {
    let mut events = Vec::new();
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
