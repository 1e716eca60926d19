//! The helpers of compiled functions, such as software floats, which no runtime supplies.
//!
//! A function normally carries a copy of each that it calls, since its relocations can only name
//! what the runtime has declared. Wasmtime joins all its functions in our text section, which can
//! hold each helper once. So a function for Wasmtime lists its calls to helpers in a *footer*
//! after its code, and the text section resolves them.

use super::unsupported;
use ccgen_backend::{Backend, CompiledFunction, Options};
use cranelift_codegen::CodegenResult;
use cranelift_codegen::ir::{ArgumentPurpose, Signature};
use cranelift_codegen::isa::CallConv;
use cranelift_codegen::settings::{Flags, ProbestackStrategy};
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex, PoisonError};

/// Compiles each helper once, and the veneer.
pub struct Helpers {
    backend: Backend,
    options: Options,
    /// A far jump, if the machine has one that works at any address.
    pub veneer: Option<CompiledFunction>,
    compiled: Mutex<FxHashMap<String, Arc<CompiledFunction>>>,
}

impl Helpers {
    pub fn new(backend: Backend, options: &Options) -> Self {
        // Like the routines of a C compiler's library, they are in no chain of frames.
        let options =
            Options { preserve_frame_pointers: false, is_optimised: false, ..options.clone() };
        let veneer = backend.compile_veneer(&options).ok();
        Self { backend, options, veneer, compiled: Mutex::default() }
    }

    /// What a veneer takes, with its alignment.
    pub fn veneer_bytes(&self) -> u64 {
        self.veneer.as_ref().map_or(0, |it| it.bytes.len() as u64 + u64::from(it.alignment))
    }

    /// A helper. Those that it calls have been compiled too, so asking for them cannot fail.
    pub fn get(&self, name: &str) -> CodegenResult<Arc<CompiledFunction>> {
        let known = || self.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(helper) = known().get(name) {
            return Ok(helper.clone());
        }
        let helper = self.backend.compile_helper(name, &self.options).map_err(unsupported)?;
        helper.helpers().try_for_each(|name| self.get(name).map(drop))?;
        Ok(known().entry(name.into()).or_insert(helper.into()).clone())
    }
}

/// Whether a function has the convention of those that Wasmtime compiles from WebAssembly.
pub fn is_wasmtimes(signature: &Signature) -> bool {
    signature.call_conv == CallConv::Tail
        && signature.uses_special_param(ArgumentPurpose::VMContext)
}

/// Whether the settings are those that Wasmtime insists on.
pub fn are_wasmtimes(flags: &Flags) -> bool {
    flags.preserve_frame_pointers()
        && flags.enable_multi_ret_implicit_sret()
        && flags.enable_probestack()
        && flags.probestack_strategy() == ProbestackStrategy::Inline
}

/// Ends a footer. No function ends so by itself: read as a jump table, it has odd distances.
const MARK: &[u8; 8] = b"ccgen\xff\xff\xff";
const PREFIX: &str = "__ccgen_";

/// A relocation that refers to a helper.
pub struct HelperCall {
    pub offset: u32,
    /// Its position among the target's relocations, or past them if it is unnamed.
    pub kind: u8,
    pub helper: String,
}

/// The helpers without their prefix, and for each call its step in offset, its kind and its helper.
type Packed<'a> = (Vec<&'a str>, Vec<(i32, u8, u8)>);

/// Appends a footer. It starts with a word of zeros, to which the calls lead until they are resolved.
pub fn write_footer(calls: &[HelperCall], bytes: &mut Vec<u8>) {
    let (mut packed, mut last) = (Packed::default(), 0);
    for call in calls {
        let name = call.helper.trim_start_matches(PREFIX);
        let known = packed.0.iter().position(|&it| it == name).unwrap_or(packed.0.len());
        packed.0.extend((known == packed.0.len()).then_some(name));
        packed.1.push((call.offset as i32 - last, call.kind, known as u8));
        last = call.offset as i32;
    }
    let packed = postcard::to_stdvec(&packed).expect("a vector takes any bytes");
    bytes.extend([&[0; 4], &packed[..], &(packed.len() as u32).to_le_bytes(), MARK].concat());
}

pub fn read_footer(bytes: &[u8]) -> Option<Vec<HelperCall>> {
    let (rest, length) = bytes.strip_suffix(MARK)?.split_last_chunk()?;
    let start = rest.len().checked_sub(u32::from_le_bytes(*length) as usize)?;
    let ((names, calls), mut offset): (Packed, u32) =
        (postcard::from_bytes(&rest[start..]).ok()?, 0);
    let calls = calls.into_iter().map(|(step, kind, name)| {
        offset = offset.checked_add_signed(step).filter(|&it| (it as usize) < start)?;
        let helper = format!("{PREFIX}{}", names.get(usize::from(name))?);
        Some(HelperCall { offset, kind, helper })
    });
    calls.collect()
}
