//! Translates WebAssembly to Cranelift IR for a static image.
