//! Names every path, function and field that the first release promised, as its users could.
//!
//! Structs are taken apart and enums are matched without a wildcard wherever that release allowed
//! it, so a new field or variant there stops this from compiling, as it would a user's program.

mod backend;
mod description;
mod object;
mod rules;
mod wasm;

use ccgen_isa_rv32im::cranelift_codegen::ir::Function;
use ccgen_isa_rv32im::{ccgen_backend, ccgen_object};

/// Calls a function, divides as no instruction of most targets does, and may trap.
fn function() -> Function {
    let text = "function %f(i32, f64) -> f64 {
        fn0 = colocated %g(i32) -> i32
    block0(v0: i32, v1: f64):
        @0010 v2 = call fn0(v0)
        trapz v2, user7
        v3 = fdiv v1, v1
        return v3
    }";
    cranelift_reader::parse_functions(text).unwrap().remove(0)
}

/// Reads these fields of a value whose type has no public name.
#[macro_export]
macro_rules! read {
    ($value:expr => $($field:tt)+) => {{
        let value = &$value;
        $(assert!(!format!("{:?}", value.$field).is_empty());)+
    }};
}

macro_rules! target {
    ($test:ident: $krate:ident) => {
        #[test]
        fn $test() {
            use $krate::ccgen_object::cranelift_module::{Linkage, Module};
            use $krate::cranelift_codegen::Context;
            use $krate::{Backend, CompiledFunction, Error, NAME, Options, TRIPLE};

            let backend: Backend = $krate::backend();
            let compiled: Result<CompiledFunction, Error> =
                backend.compile(&function(), &Options::default());
            assert!(!compiled.unwrap().bytes.is_empty());
            assert_eq!(NAME, stringify!($test));
            assert_eq!(backend.isa().platform.triple.as_deref(), TRIPLE);
            let _: &$krate::ccgen_backend::Machine = $krate::target().backend().machine();

            let mut module = $krate::module(Options::default());
            let id = module.declare_function("f", Linkage::Export, &function().signature).unwrap();
            module.define_function(id, &mut Context::for_function(function())).unwrap();
            let file = module.finish().emit().unwrap();
            let format = ccgen_object::Format::for_machine(backend.machine());
            let object = ccgen_object::Object::from_elf(&format, &file).unwrap();
            assert!(object.symbols.iter().any(|symbol| symbol.name == "g"));
        }
    };
}

target!(rv32im: ccgen_isa_rv32im);
target!(rv64im: ccgen_isa_rv64im);
target!(aarch64: ccgen_isa_aarch64);
target!(tricore: ccgen_isa_tricore);
target!(reisc: ccgen_isa_reisc);
target!(ftmx: ccgen_isa_ftmx);
target!(sample: ccgen_isa_sample);

#[test]
fn the_index() {
    use ccgen_isas::{Backend, CompiledFunction, Error, Options, lookup, lookup_triple, names};

    for name in ["rv32im", "rv64im", "aarch64", "tricore", "reisc", "ftmx"] {
        assert!(names().any(|it| it == name));
        let backend: Backend = lookup(name).unwrap();
        let compiled: Result<CompiledFunction, Error> =
            backend.compile(&function(), &Options::default());
        assert!(compiled.is_ok());
    }
    let triple = "riscv32imac-unknown-none-elf".parse().unwrap();
    assert_eq!(lookup_triple(&triple).unwrap().isa().name, "RV32IM");
    assert!(ccgen_isas::ccgen_backend::runs_on("riscv32im-unknown-none-elf", &triple));
}

#[test]
fn handles_cross_threads() {
    fn shared<T: Send + Sync>() {}
    shared::<(ccgen_backend::Backend, ccgen_backend::Machine, ccgen_backend::CompiledFunction)>();
    shared::<(ccgen_object::Target, ccgen_object::Format, ccgen_object::Object)>();
    shared::<(ccgen_wasm::Program, ccgen_wasm::Declared)>();
}
