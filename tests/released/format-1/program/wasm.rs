//! Translating WebAssembly.

use crate::ccgen_backend::cranelift_codegen::ir::{Endianness, types};
use ccgen_wasm::{Declared, Entry, Error, ExportType, Goal, Import, Invocation, MemoryMode};
use ccgen_wasm::{MAX_MEMORY_BYTES, MAX_TABLE_ELEMENTS, MEMORY_SECTION, RESULTS_SYMBOL};
use ccgen_wasm::{Options, Program, Provided, Size, Target, ValueType};
use ccgen_wasm::{export_type, export_types, import_names, trap_name};

fn module() -> Vec<u8> {
    let text = r#"(module
        (import "env" "tick" (func $tick))
        (import "env" "step" (global $step i32))
        (memory 1)
        (func (export "next") (param i32) (result i32)
          (call $tick)
          (i32.add (i32.load (local.get 0)) (global.get $step))))"#;
    let buffer = wast::parser::ParseBuffer::new(text).unwrap();
    wast::parser::parse::<wast::Wat>(&buffer).unwrap().encode().unwrap()
}

#[test]
#[allow(clippy::needless_update, reason = "options may gain fields")]
fn a_library() {
    let target = Target {
        pointer: types::I32,
        endianness: Endianness::Little,
        sign_extends: false,
        unaligned_access: true,
        pinned_register: false,
        ..Target::new(types::I32)
    };
    let options = Options {
        target,
        memory: MemoryMode::Checked,
        memory_base: None,
        memory_limit: Some(1 << 16),
        memory_section: true,
        zeroed_by_loader: false,
        library_stack: 8 << 10,
        goal: Goal::Size,
        entry: Entry::Detect,
        prefix: "my".into(),
        provided: [(("env".into(), "step".into()), Provided::Global(ValueType::I32, 2))].into(),
        ..Options::new(target)
    };
    let (MemoryMode::Checked | MemoryMode::Flat) = options.memory;
    let (Goal::None | Goal::Speed | Goal::Size) = options.goal;
    let (Entry::Detect | Entry::Command | Entry::Invoke(_) | Entry::Script(_) | Entry::Library) =
        &options.entry;
    let (Provided::Function(_) | Provided::Global(_, _) | Provided::Memory(_) | Provided::Table(_)) =
        Provided::Memory(Size { initial: 1, maximum: None });

    let wasm = module();
    let program = Program::new(&wasm, options).unwrap();
    assert!(program.is_library() && !program.uses_pinned_register());
    assert!(program.most_frame_bytes().is_none_or(|bytes| bytes > 0));
    assert_eq!(program.memory_bytes(), 1 << 16);
    assert!(program.c_header().contains("int32_t my_next(int32_t, int32_t *);"));
    let tick = Import { module: "env".into(), name: "tick".into(), symbol: "tick".into() };
    assert_eq!(program.imports(), [tick]);

    let mut module = ccgen_isa_rv32im::module(Default::default());
    program.define(&mut module).unwrap();
    assert!(module.into_object().unwrap().section(MEMORY_SECTION).is_some());
    let declared: Declared =
        program.declare(&mut ccgen_isa_rv32im::module(Default::default())).unwrap();
    assert!((0..declared.functions().len()).all(|index| declared.translate(index).is_ok()));
}

#[test]
fn questions_and_errors() {
    let wasm = module();
    let ty = ExportType { parameters: vec![ValueType::I32], results: vec![ValueType::I32] };
    assert_eq!(export_type(&wasm, "next").unwrap(), ty);
    assert_eq!(export_types(&wasm).unwrap(), [("next".into(), ty.clone())]);
    assert_eq!(import_names(&wasm).unwrap(), [("env", "tick"), ("env", "step")]);
    assert_eq!((trap_name(1), RESULTS_SYMBOL), (Some("unreachable"), "__ccgen_results"));
    const { assert!(MAX_MEMORY_BYTES >= 1 << 30 && MAX_TABLE_ELEMENTS >= 10_000_000) };
    {
        use ValueType::*;
        let (I32 | I64 | F32 | F64 | FuncRef | ExternRef) = ty.results[0];
    }

    let invoke = |wasm, export: &str| {
        let mut options = Options::new(Target::new(types::I32));
        options.entry = Entry::Invoke(Invocation { export: export.into(), arguments: vec![0] });
        Program::new(wasm, options).map(|it| it.results()).map_err(|error| match error {
            Error::Invalid { offset: _, message: _ } => "invalid",
            Error::Entry(_) => "entry",
            Error::Unsupported { offset: _, message: _ } | Error::Limit(_) => "too much",
            Error::Component | Error::Unlinked => "no module",
            Error::ImportType { module: _, name: _ } | Error::Module(_) => "linking",
            _ => "something new",
        })
    };
    assert_eq!(invoke(&wasm, "next"), Ok(ty.results));
    assert_eq!((invoke(&wasm, "none"), invoke(b"text", "next")), (Err("entry"), Err("invalid")));
}

#[test]
fn a_program_may_cross_catch_unwind() {
    fn is_unwind_safe<T: std::panic::UnwindSafe + std::panic::RefUnwindSafe>(_: &T) {}
    let program = Program::new(b"\0asm\x01\0\0\0", Options::new(Target::new(types::I32))).unwrap();
    is_unwind_safe(&program);
    assert!(std::panic::catch_unwind(|| program.imports().is_empty()).unwrap());
}
