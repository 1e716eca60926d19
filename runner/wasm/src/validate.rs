//! Which modules are accepted.

use crate::Error;
use rustc_hash::FxHashMap;
use wasmparser::{Parser, ValType, ValidPayload, Validator, WasmFeatures};

const FEATURES: WasmFeatures = WasmFeatures::WASM3
    .difference(WasmFeatures::GC)
    .union(WasmFeatures::CUSTOM_PAGE_SIZES)
    .union(WasmFeatures::WIDE_ARITHMETIC);

/// What validation finds out.
#[derive(Default)]
pub struct Validated {
    /// For each body, the most values that its locals and its operand stack hold at once.
    pub most_values: Vec<u32>,
    /// For each type, the first index of an equal one.
    pub canonical_types: Vec<u32>,
    /// Whether any function handles a `v128`.
    pub has_vectors: bool,
}

pub fn validate(wasm: &[u8]) -> Result<Validated, Error> {
    if Parser::is_component(wasm) {
        return Err(Error::Component);
    }
    validate_with(wasm, FEATURES).map_err(|error| {
        // Not every refusal says which feature it misses, so ask what would make the module valid.
        let is_valid_with = |feature| validate_with(wasm, FEATURES | feature).is_ok();
        let message = if is_valid_with(WasmFeatures::GC) {
            "the module uses garbage collection (GC), which a static image has no heap for; run it \
             in Wasmtime with ccgen as its back end (see docs/embedding.md)"
        } else if is_valid_with(WasmFeatures::LEGACY_EXCEPTIONS) {
            "the module uses the legacy form of exceptions; convert it with `wasm-opt \
             --translate-to-exnref`, or build it with `-mllvm -wasm-use-legacy-eh=false`"
        } else {
            return error.into();
        };
        Error::Unsupported { offset: error.offset(), message: message.into() }
    })
}

fn validate_with(wasm: &[u8], features: WasmFeatures) -> wasmparser::Result<Validated> {
    let (mut validator, mut parser) = (Validator::new_with_features(features), Parser::new(0));
    parser.set_features(features);
    let mut validated = Validated::default();
    for payload in parser.parse_all(wasm) {
        match validator.payload(&payload?)? {
            ValidPayload::Func(function, body) => {
                let (mut function, mut height) = (function.into_validator(Default::default()), 0);
                let mut reader = body.get_binary_reader();
                function.read_locals(&mut reader)?;
                while !reader.eof() {
                    let offset = reader.original_position();
                    reader.visit_operator(&mut function.visitor(offset))??;
                    validated.has_vectors |=
                        function.get_operand_type(0) == Some(Some(ValType::V128));
                    height = height.max(function.operand_stack_height());
                }
                reader.finish_expression(&function.visitor(reader.original_position()))?;
                validated.most_values.push(function.len_locals() + height);
            }
            ValidPayload::End(types) => {
                let (types, mut first) = (types.as_ref(), FxHashMap::default());
                let canonical =
                    |index| *first.entry(types.core_type_at_in_module(index)).or_insert(index);
                validated.canonical_types =
                    (0..types.core_type_count_in_module()).map(canonical).collect();
            }
            _ => {}
        }
    }
    Ok(validated)
}
