//! Compiling one function.

use crate::ccgen_backend::cranelift_codegen::ir::{Function, TrapCode, types};
use crate::ccgen_backend::helpers::{Float, Helper, Int, Library};
use crate::ccgen_backend::rules::Ty;
use crate::ccgen_backend::{CallSite, CompiledFunction, ExceptionHandler, FrameState, Line, Trap};
use crate::ccgen_backend::{Error, OptLevel, Options, Reason, RulePlace, TRAP_SYMBOL, Traps};
use crate::ccgen_backend::{Relocation, RelocationKind, RelocationTarget, Symbol, SymbolName};
use crate::function;

#[test]
#[allow(clippy::needless_update, reason = "options may gain fields")]
fn options_and_all_that_comes_of_them() {
    let options = Options {
        opt_level: OptLevel::Size,
        pic: false,
        far_calls: false,
        traps: Traps::Instruction,
        preserve_frame_pointers: true,
        pinned_register: true,
        inexact_floats: false,
        schedule: true,
        verify: true,
        check_allocation: true,
        listing: true,
        log_rules: false,
        ..Options::default()
    };
    let (OptLevel::None | OptLevel::Speed | OptLevel::Size) = options.opt_level;
    let (Traps::Instruction | Traps::Call) = options.traps;
    assert_eq!(TRAP_SYMBOL, "__ccgen_trap");

    let backend = ccgen_isa_rv32im::backend();
    let isa = backend.isa();
    let compiled = backend.compile(&function(), &options).unwrap();
    let helper = compiled.helpers().next().unwrap();
    assert!(!backend.compile_helper(helper, &options).unwrap().bytes.is_empty());
    assert!(isa.register_name(backend.pinned_register().unwrap()).starts_with('s'));

    let CompiledFunction { bytes, code_size, alignment, frame_size, .. } = &compiled;
    assert!(*code_size as usize <= bytes.len() && *alignment >= 4 && frame_size % 16 == 0);
    assert!(compiled.locations.iter().any(|(range, place)| place.bits() == 16 && range.end > 0));
    assert!(
        compiled.rules.iter().all(|&RulePlace { hand_written, line }| hand_written && line > 0)
    );
    let Trap { offset, code } = compiled.traps[0];
    assert!(offset < *code_size && code == TrapCode::unwrap_user(7));

    let CallSite { return_offset, frame_offset, handlers } = &compiled.call_sites[0];
    assert!(*return_offset > 0 && frame_offset.is_some());
    assert!(!handlers.iter().any(|handler| {
        let (ExceptionHandler::Catch { tag: _, offset } | ExceptionHandler::Context(offset)) =
            handler;
        *offset > 0
    }));
    let mut saved = compiled.frames.iter().flat_map(|(_, FrameState { depth: _, saved })| saved);
    assert!(saved.any(|(it, _)| isa[it.file].names[usize::from(it.index)][0] == "ra"));

    let mut names = Vec::new();
    for Relocation { offset, kind, target } in &compiled.relocations {
        match kind {
            RelocationKind::Instruction(fixup) => assert_eq!(isa[fixup.instruction].bytes, 4),
            RelocationKind::Address32 => assert!(offset >= code_size),
        }
        names.push(match target {
            RelocationTarget::Local(offset) => offset.to_string(),
            RelocationTarget::Symbol(Symbol { name, offset: _, colocated: _ }) => match name {
                SymbolName::User { namespace, index } => format!("u{namespace}:{index}"),
                SymbolName::Named(name) => name.clone(),
                SymbolName::Helper(name) => name.to_string(),
            },
        });
    }
    assert!(names.contains(&"g".into()) && names.contains(&helper.into()));

    let lines = compiled.listing.iter().map(|line| match line {
        Line::Instruction { offset, instruction, fields, reference } => match reference {
            Some((fixup, _)) => isa.print_symbolic(*fixup, fields, "there"),
            None => isa.print(*instruction, fields, (*offset).into()),
        },
        Line::Label(number) | Line::Align(number) | Line::Entry { target: number, base: _ } => {
            number.to_string()
        }
    });
    let listing = lines.collect::<Vec<_>>().join("\n");
    assert!(listing.starts_with("addi sp, sp, -") && listing.contains("there"), "{listing}");
}

#[test]
fn errors() {
    let backend = ccgen_isa_rv32im::backend();
    let error = backend.compile(&Function::new(), &Options::default()).unwrap_err();
    assert!((&error as &dyn std::error::Error).to_string().starts_with("cannot compile"));
    let Error { function: _, reason } = error;
    assert!(matches!(reason, Reason::Invalid(_)));
    assert!(!matches!(reason, Reason::Unsupported(_) | Reason::TooLarge(_) | Reason::Internal(_)));
}

#[test]
fn helpers() {
    use Helper::*;
    let word = ccgen_isa_rv32im::backend().machine().word;
    for helper in Helper::all() {
        let ty = match helper {
            Fadd(float)
            | Fsub(float)
            | Fmul(float)
            | Fdiv(float)
            | Sqrt(float)
            | Fma(float)
            | Fmin(float)
            | Fmax(float)
            | Ceil(float)
            | Floor(float)
            | Trunc(float)
            | Nearest(float)
            | FromSint(_, float)
            | FromUint(_, float) => float.bits_type(),
            ToSintSat(_, int)
            | ToUintSat(_, int)
            | Imul(int)
            | Udiv(int)
            | Sdiv(int)
            | Urem(int)
            | Srem(int) => int.clif_type(),
            Feq(_) | Flt(_) | Fle(_) | Fone(_) | Ford(_) | Fdemote => types::I32,
            Memcpy | Memmove | Memset | Memcmp => types::I32,
            Fpromote => types::I64,
            Helper::Library(_, Float::F32) => types::F32,
            Helper::Library(_, Float::F64) => types::F64,
        };
        assert_eq!(helper.signature(word).returns[0].value_type, ty);
    }
    let (Int::I32 | Int::I64 | Int::I128) = Int::I32;
    use self::Library as L;
    let (L::Ceil | L::Floor | L::Trunc | L::Nearest | L::Fma) = L::Fma;
    assert_eq!(Helper::named(&Memcpy.name()), Some(Memcpy));
    assert_eq!(Memcpy.build(Ty::I64).signature, Memcpy.signature(Ty::I64));
}
