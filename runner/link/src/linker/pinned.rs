//! Symbols whose address their object's code has built in.
//!
//! Such a symbol says so in its name, as `__ccgen_wasm_memory_at_0x1000` does. A name passes through
//! any `cranelift_module::Module` and through assembly text, and other linkers ignore it.

use super::layout::Layout;
use super::{Input, LinkError, LinkOptions};
use ccgen_object::{Binding, Place, SectionKind};

/// A place in an input that must be at `address`.
pub(super) struct Pin {
    input: usize,
    section: usize,
    offset: u64,
    address: u64,
}

pub(super) fn find(inputs: &[Input]) -> Vec<Pin> {
    let mut pins = Vec::new();
    for (input, Input { object, .. }) in inputs.iter().enumerate() {
        pins.extend(object.symbols.iter().filter_map(|symbol| {
            let (_, digits) = symbol.name.strip_prefix("__ccgen_")?.rsplit_once("_at_0x")?;
            let address = u64::from_str_radix(digits, 16).ok()?;
            let Place::Section(section, offset) = symbol.place else { return None };
            let is_memory = object.sections[section].kind == SectionKind::Zeros;
            (is_memory && symbol.binding == Binding::Local).then_some(Pin {
                input,
                section,
                offset,
                address,
            })
        }));
    }
    pins
}

/// `options`, with an address for each pinned section that they leave free.
pub(super) fn place(pins: &[Pin], inputs: &[Input], options: &LinkOptions) -> LinkOptions {
    let mut options = options.clone();
    for pin in pins {
        let name = &inputs[pin.input].object.sections[pin.section].name;
        if !options.section_addresses.iter().any(|fixed| fixed.0 == *name) {
            options.section_addresses.push((name.clone(), pin.address.wrapping_sub(pin.offset)));
        }
    }
    options
}

/// An error for each pin that the options, or another pin, have displaced.
pub(super) fn check(pins: &[Pin], inputs: &[Input], layout: &Layout, base: u64) -> Vec<LinkError> {
    let displaced = pins.iter().filter_map(|&Pin { input, section, offset, address }| {
        let found = layout.address(input, section).wrapping_add(offset).wrapping_sub(base);
        let Input { name, object } = &inputs[input];
        (found != address).then(|| LinkError::Displaced {
            input: name.clone(),
            section: object.sections[section].name.clone(),
            wanted: address,
            found,
        })
    });
    displaced.collect()
}
