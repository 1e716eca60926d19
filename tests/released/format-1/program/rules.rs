//! What generated crates are written against.

use crate::ccgen_backend::rules::{BankId, Entry, FormId, ImmediateId, Rules, Selector, Stored};
use crate::ccgen_backend::rules::{Cond, FloatCond, LoadKind, Op, Rmw, StoreKind, Ty};
use crate::ccgen_backend::{Backend, Options, RulePlace};
use std::sync::Arc;

const TABLES: &str = include_str!("../crate/src/machine.json");

#[test]
fn stored_tables_are_read_and_written_as_they_were() {
    let machine = Stored::read(TABLES).unwrap();
    assert_eq!(&machine, &**ccgen_isa_sample::backend().machine());
    let written = serde_json::to_value(Stored::new(machine)).unwrap();
    assert_eq!(written, serde_json::from_str::<serde_json::Value>(TABLES).unwrap());
    let _: Stored = serde_json::from_str(TABLES).unwrap();
    let other = TABLES.replace("\"format_version\":1", "\"format_version\":9");
    assert!(Stored::read(&other).unwrap_err().contains("format 9"));
}

/// Adds a constant with this form, and refuses all else.
struct AddsConstants(FormId);

impl Rules for AddsConstants {
    fn lower(&self, selector: &mut Selector<'_>, entry: Entry, value: u64) -> Option<u64> {
        let bank = match entry {
            Entry::Value(bank) => bank,
            Entry::Effect | Entry::Branch(_) => return None,
        };
        let (Op::Iadd, Ty::I32, _, left, right, _) = selector.node(value)? else {
            selector.refuse("not a sum");
            assert!(selector.has_failed());
            return None;
        };
        assert!(!selector.inexact_floats() && selector.typed(left) == (Ty::I32, left));
        let fields = selector.immediate(ImmediateId(0), &[selector.node(right)?.2])?;
        let left = selector.to_bank(selector.in_bank(left, BankId::GENERAL)?, bank);
        selector.fired(RulePlace { hand_written: true, line: 3 });
        Some(selector.emit(self.0, &[left, fields]))
    }
}

#[test]
fn rules_that_are_written_in_rust() {
    let machine = Arc::new(Stored::read(TABLES).unwrap());
    let addiu = FormId::new(machine.forms.iter().position(|it| it.name == "addiu").unwrap());
    let backend = Backend::new(machine.clone(), Arc::new(AddsConstants(addiu)));
    assert!(Arc::ptr_eq(backend.machine(), &machine));
    let compile = |operation| {
        let text = format!(
            "function %f(i32) -> i32 {{\nblock0(v0: i32):\nv1 = iconst.i32 5\n\
             v2 = {operation} v0, v1\nreturn v2\n}}"
        );
        let function = cranelift_reader::parse_functions(&text).unwrap().remove(0);
        backend.compile(&function, &Options { log_rules: true, ..Options::default() })
    };
    let sum = compile("iadd").unwrap();
    assert!(sum.bytes.chunks(4).any(|word| word == [0x24, 0x82, 0, 5]), "{:x?}", sum.bytes);
    assert!(sum.rules.contains(&RulePlace { hand_written: true, line: 3 }));
    assert!(compile("bxor").unwrap_err().to_string().contains("not a sum"));
}

#[test]
fn types_and_operations() {
    use {FloatCond as F, Op::*};
    let (Ty::I32 | Ty::I64) = Ty::default();
    let (Cond::Eq | Cond::Ne | Cond::Slt | Cond::Sge | Cond::Ult | Cond::Uge) = Cond::Eq;
    let (F::Eq | F::Ne | F::Lt | F::Uge | F::Le | F::Ugt | F::Ord | F::Uno | F::One | F::Ueq) =
        F::Eq;
    use LoadKind::{S8, S16, S32, U8, U16, U32};
    let (LoadKind::Full | U8 | S8 | U16 | S16 | U32 | S32) = U8;
    let (StoreKind::Full | StoreKind::Low8 | StoreKind::Low16 | StoreKind::Low32) = StoreKind::Full;
    match Rmw::Add {
        Rmw::Add | Rmw::Clear | Rmw::And | Rmw::Or | Rmw::Xor | Rmw::Swap => {}
        Rmw::Smin | Rmw::Smax | Rmw::Umin | Rmw::Umax => {}
    }
    match Iadd {
        Iconst | Param | Immediate | Symbol | TableAddress | BlockAddress | StackPointer => {}
        IncomingArguments | FramePointer | ReturnAddress | Iadd | Isub | Imul | Umulhi => {}
        Smulhi | Udiv | Sdiv | Urem | Srem | Band | Bor | Bxor | Ishl | Ushr | Sshr | Rotl => {}
        Rotr | Smin | Smax | Umin | Umax | Iabs | Clz | Ctz | Cls | Popcnt | Bswap | Bitrev => {}
        Uextend | Sextend | Ireduce | Retype | Icmp(_) | Fcmp(_) | Select | Fadd | Fsub => {}
        Fmul | Fdiv | Sqrt | Fma | Fneg | Fabs | Fmin | Fmax | Ceil | Floor | Trunc | Nearest => {}
        Fpromote | Fdemote | FcvtFromSint | FcvtFromUint | FcvtToSintSat | FcvtToUintSat => {}
        Load(_) | Store(_) | AtomicLoad(_) | AtomicStore(_) | AtomicRmw(_, _) | AtomicCas(_) => {}
        Fence | GetPinned | SetPinned | Call | CallResult | Brif => {}
    }

    assert_eq!((Ty::I32.bits(), Ty::I32.mask(), Ty::I32.signed(!0)), (32, 0xffff_ffff, -1));
    assert_eq!((Cond::Slt.inverse(), F::Lt.inverse()), (Cond::Sge, F::Uge));
    assert_eq!((LoadKind::of(2, true, Ty::I64), S16.bytes(Ty::I32)), (S16, 2));
    assert_eq!(StoreKind::of(4, Ty::I32).bytes(Ty::I64), 8);
    assert_eq!(Icmp(Cond::Eq).inverse(), Some(Icmp(Cond::Ne)));
    assert_eq!((&*FcvtFromSint.name(), Load(U8).address_operand()), ("fcvt_from_sint", Some(0)));
    assert!(Iadd.is_commutative() && Iadd.is_pure() && !Iadd.is_comparison() && S8.is_signed());
    assert!(Fcmp(F::Eq).reads_floats() && !Fcmp(F::Eq).gives_float());
    assert_eq!((BankId::new(1).index(), ImmediateId::new(2).index(), FormId(3).index()), (1, 2, 3));
}
