//! The C side: `c_callee_N` for ccgen's code to call, and `c_caller_N`, which calls `callee_N`.

use super::Platform;
use super::random::{Case, Value};
use cranelift_codegen::ir::{ArgumentExtension, types};

const PRELUDE: &str = r#"
#include <stdint.h>
#ifdef __SIZEOF_INT128__
typedef __int128 wide;
#else
typedef long double wide; /* GCC's one scalar of four words on a 32-bit machine */
#endif
typedef struct { _Alignas(16) uint64_t low; uint64_t high; } cell;
cell seen[64];
intptr_t __ccgen_write(intptr_t, const void *, intptr_t);
void __ccgen_exit(intptr_t);

/* The address of the `size` least significant bytes of `object`, which has `whole`. */
#define LOW(object, whole, size) ((char *)&object + (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? whole - size : 0))
#define GIVE(type, from) ({ type v; __builtin_memcpy(&v, LOW(from, 8, sizeof v), sizeof v); v; })
#define SEE(n, bits, from) { uint##bits##_t v; __builtin_memcpy(&v, LOW(from, sizeof from, sizeof v), sizeof v); \
  seen[n].low = (int##bits##_t)v; seen[n].high = v; }
#define SEE_WIDE(n, from) __builtin_memcpy(&seen[n], &from, 16);

void *memcpy(void *to, const void *from, __SIZE_TYPE__ count) {
  for (volatile char *at = to; count--;) at[count] = ((const char *)from)[count];
  return to;
}

/* Fills the stack and `seen` with noise first, so that what a call leaves unwritten shows. */
__attribute__((noinline)) static void smear(void) {
  volatile uint32_t below[256];
  for (int i = 0; i < 256; i++) below[i] = 0xa5c3965a;
  for (int i = 0; i < 64; i++) seen[i].low = seen[i].high = below[i];
}
__attribute__((noinline)) static void run(void (*caller)(void), intptr_t values) {
  smear();
  caller();
  __ccgen_write(1, seen, values * sizeof(cell));
}
"#;

/// Which end of a value C is at.
#[derive(Clone, Copy, PartialEq)]
enum End {
    Sender,
    Receiver,
}

/// The C type that travels as `value` does. Where upper bits are unspecified, it is a type that
/// fills the register: a sender then dirties them, and a receiver ignores them.
fn c_type(platform: &Platform, value: &Value, end: End) -> String {
    let bits = value.ty.bits();
    let may_be_dirty = end == End::Sender && bits < platform.word_bits;
    match (value.ty, value.extension) {
        (types::I128, _) => "wide".into(),
        (types::F32, _) if may_be_dirty && !platform.hard_float => "uintptr_t".into(),
        (types::F32, _) if !may_be_dirty => "float".into(),
        (types::F32 | types::F64, _) => "double".into(),
        (types::I64, _) => "uint64_t".into(),
        (_, ArgumentExtension::None) if bits > platform.word_bits || platform.byte_stack => {
            format!("uint{bits}_t")
        }
        (_, ArgumentExtension::None) => "uintptr_t".into(),
        _ if may_be_dirty && !platform.sender_extends => "uintptr_t".into(),
        (_, ArgumentExtension::Sext) => format!("int{bits}_t"),
        (_, ArgumentExtension::Uext) => format!("uint{bits}_t"),
    }
}

/// The types of a case's results, as fields of a structure if there are several.
fn result_types(platform: &Platform, case: &Case, end: End) -> Vec<String> {
    let is_packed = |value: &Value| value.ty == types::F32 && !platform.hard_float;
    let field = |value| match case.results.len() > 1 && is_packed(value) {
        // A `float` field would share its register with the next one.
        true => "uintptr_t".into(),
        false => c_type(platform, value, end),
    };
    case.results.iter().map(field).collect()
}

/// Defines the type `name` of a function's result, and says how to reach each value in an `r`.
fn define_result(name: &str, types: &[String]) -> (String, Vec<String>) {
    match types {
        [] => (format!("typedef void {name};"), Vec::new()),
        [only] => (format!("typedef {only} {name};"), vec!["r".into()]),
        _ => {
            let fields = types.iter().enumerate().map(|(n, ty)| format!("{ty} f{n}; "));
            let paths = (0..types.len()).map(|n| format!("r.f{n}")).collect();
            (format!("typedef struct {{ {}}} {name};", String::from_iter(fields)), paths)
        }
    }
}

fn see(number: usize, value: &Value, from: &str) -> String {
    match value.ty.bits() {
        128 => format!("  SEE_WIDE({number}, {from})\n"),
        bits => format!("  SEE({number}, {bits}, {from})\n"),
    }
}

fn list(items: impl Iterator<Item = String>, empty: &str) -> String {
    Some(Vec::from_iter(items).join(", ")).filter(|it| !it.is_empty()).unwrap_or(empty.into())
}

fn callee(platform: &Platform, id: usize, case: &Case) -> String {
    let types = result_types(platform, case, End::Sender);
    let (definition, paths) = define_result(&format!("sent_{id}"), &types);
    let numbered = || case.parameters.iter().enumerate();
    let declare = |(n, value)| format!("{} p{n}", c_type(platform, value, End::Receiver));
    let parameters = list(numbered().map(declare), "void");
    let mut body = String::from_iter(numbered().map(|(n, value)| see(n, value, &format!("p{n}"))));
    if !paths.is_empty() {
        body += &format!("  sent_{id} r;\n");
        for ((path, ty), n) in paths.iter().zip(&types).zip(case.parameters.len()..) {
            body += &format!("  {path} = GIVE({ty}, given_{id}[{n}]);\n");
        }
        body += "  return r;\n";
    }
    format!("{definition}\nsent_{id} c_callee_{id}({parameters}) {{\n{body}}}\n")
}

fn caller(platform: &Platform, id: usize, case: &Case) -> String {
    let result = format!("received_{id}");
    let (definition, paths) = define_result(&result, &result_types(platform, case, End::Receiver));
    let types = || case.parameters.iter().map(|value| c_type(platform, value, End::Sender));
    let arguments = types().enumerate().map(|(n, ty)| format!("GIVE({ty}, given_{id}[{n}])"));
    let target = if paths.is_empty() { String::new() } else { format!("{result} r = ") };
    // In a function without a frame, clang 19 for AVR may overwrite an argument with the stack pointer.
    let frame = if platform.byte_stack { "  volatile char frame = 0;\n" } else { "" };
    let mut body = format!("{frame}  {target}callee_{id}({});\n", list(arguments, ""));
    for ((path, value), n) in paths.iter().zip(&case.results).zip(case.parameters.len()..) {
        body += &see(n, value, path);
    }
    let prototype = format!("{result} callee_{id}({});", list(types(), "void"));
    format!("{definition}\n{prototype}\nstatic void c_caller_{id}(void) {{\n{body}}}\n")
}

pub fn program(platform: &Platform, cases: &[Case]) -> String {
    let (mut text, mut main) = (String::from(PRELUDE), String::new());
    for (id, case) in cases.iter().enumerate() {
        let cell = |it: &Value| format!("{{{:#x}, {:#x}}}", it.bits as u64, it.bits >> 64);
        text += &format!("\ncell given_{id}[] = {{{}}};\n", list(case.values().map(cell), "{0}"));
        text += &(callee(platform, id, case) + &caller(platform, id, case));
        text += &format!("void caller_{id}(void);\n");
        let count = case.values().count();
        main += &format!("  run(c_caller_{id}, {count});\n  run(caller_{id}, {count});\n");
    }
    format!("{text}\nvoid __ccgen_main(void) {{\n{main}  __ccgen_exit(0);\n}}\n")
}
