//! Why a module cannot be compiled.

/// Why a module cannot be compiled. Names from the module are escaped in the messages.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The module is malformed or invalid.
    #[error("invalid WebAssembly at byte {offset:#x}: {message}")]
    Invalid {
        /// The place in the binary.
        offset: u64,
        /// What is wrong there.
        message: String,
    },
    /// The module uses a feature that is not compiled.
    #[error("unsupported WebAssembly at byte {offset:#x}: {message}")]
    Unsupported {
        /// The place in the binary.
        offset: u64,
        /// The feature.
        message: String,
    },
    /// The file is a component.
    #[error(
        "this is a WebAssembly component; build a core module, for example with the target \
         `wasm32-wasip1`, or run it in Wasmtime with ccgen as its back end (see \
         docs/embedding.md)"
    )]
    Component,
    /// The file is an object that a linker has yet to make into a module.
    #[error(
        "this is an unlinked WebAssembly object; link it with `wasm-ld`, or build without `-c`"
    )]
    Unlinked,
    /// An import does not match what the image supplies for it.
    #[error("the import {module:?} {name:?} has an incompatible type")]
    ImportType {
        /// The module that it comes from.
        module: String,
        /// Its name there.
        name: String,
    },
    /// An import of an intrinsic, or a call of it, is wrong.
    #[error("the intrinsic {name:?}: {reason}")]
    Intrinsic {
        /// Its name.
        name: String,
        /// What is wrong.
        reason: String,
    },
    /// The entry names an export that is missing, or does not fit its type.
    #[error("{0}")]
    Entry(String),
    /// The module or an option is past a limit.
    #[error("{0}")]
    Limit(String),
    /// The `Module` refused a declaration or a definition.
    #[error(transparent)]
    Module(Box<cranelift_module::ModuleError>),
}

impl From<wasmparser::Error> for Error {
    fn from(error: wasmparser::Error) -> Self {
        let offset = error.offset();
        let lines: Vec<_> = error.message().split_whitespace().collect();
        let message = lines.join(" ").replace(char::is_control, "?");
        match error.missing_wasm_feature() {
            Some(_) => Self::Unsupported { offset, message },
            None => Self::Invalid { offset, message },
        }
    }
}

impl From<cranelift_module::ModuleError> for Error {
    fn from(error: cranelift_module::ModuleError) -> Self {
        Self::Module(Box::new(error))
    }
}
