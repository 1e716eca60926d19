//! The `TargetIsa` adapter on the host: `adapter checks`, and `adapter object TRIPLE PIC FILE`.
//!
//! The tests build this beside examples/wasmtime, with which it shares its dependencies.

mod module;

use ccgen_isa_aarch64::cranelift_codegen::settings::{self, Configurable, SetError};
use ccgen_isa_aarch64::cranelift_codegen::{CompiledCode, Context, isa};
use cranelift_object::{ObjectBuilder, ObjectModule};

const ARM: &str = "aarch64-unknown-linux-gnu";
const RISCV: &str = "riscv64gc-unknown-linux-gnu";
const PROBES: [&str; 2] = ["enable_probestack=true", "probestack_strategy=inline"];

fn main() {
    ccgen_isa_aarch64::target().register();
    ccgen_isa_rv64gc::target().register();
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if let [_, triple, pic, path] = &arguments[..] {
        let pic = format!("is_pic={pic}");
        let isa = target(triple, &[&pic, "opt_level=speed", PROBES[0], PROBES[1]]).unwrap();
        let builder = ObjectBuilder::new(isa, "it", cranelift_module::default_libcall_names());
        let mut object = ObjectModule::new(builder.unwrap());
        module::define(&mut object);
        return std::fs::write(path, object.finish().emit().unwrap()).unwrap();
    }
    isa_flags_are_honoured_or_refused();
    other_requests_are_refused();
    the_frame_is_described();
    calls_have_cranelifts_own_relocations();
    // From here on, the machine without floats or atomics serves every 64-bit RISC-V triple.
    ccgen_isa_rv64im::target().register();
    what_the_platform_needs_and_the_machine_lacks_is_refused();
    wasmtime_gets_each_helper_once();
}

fn target(triple: &str, settings: &[&str]) -> Result<isa::OwnedTargetIsa, String> {
    let (mut builder, mut shared) = (isa::lookup_by_name(triple).unwrap(), settings::builder());
    for (name, value) in settings.iter().map(|it| it.split_once('=').unwrap()) {
        match shared.set(name, value) {
            Err(SetError::BadName(_)) => builder.set(name, value),
            outcome => outcome,
        }
        .map_err(|error| error.to_string())?;
    }
    builder.finish(settings::Flags::new(shared)).map_err(|error| error.to_string())
}

fn compile(triple: &str, settings: &[&str], text: &str) -> Result<CompiledCode, String> {
    let function = cranelift_reader::parse_functions(text).unwrap().remove(0);
    let mut context = Context::for_function(function);
    context.set_disasm(true);
    let code = context.compile(&*target(triple, settings)?, &mut Default::default());
    code.cloned().map_err(|error| error.inner.to_string())
}

#[track_caller]
fn refuses(triple: &str, settings: &[&str], text: &str, cause: &str) {
    let message = compile(triple, settings, text).expect_err("it compiles");
    assert!(message.contains(cause), "{message}");
}

fn addition(ty: &str) -> String {
    format!(
        "function %f(i64, {ty}) -> {ty} system_v {{
         block0(v0: i64, v1: {ty}):
             v2 = atomic_rmw.{ty} add v0, v1
             return v2
         }}"
    )
}

fn with_body(preamble: &str, body: &str) -> String {
    format!("function %f(i64) system_v {{\n{preamble}\nblock0(v0: i64):\n{body}\nreturn\n}}")
}

fn isa_flags_are_honoured_or_refused() {
    let listing = |settings: &[&str]| {
        compile(ARM, settings, &addition("i32")).unwrap().vcode.unwrap().to_lowercase()
    };
    assert!(listing(&["has_lse=true"]).contains("ldaddal"));
    assert!(listing(&[]).contains("ldxr") && !listing(&[]).contains("ldaddal"));
    let recorded = target(ARM, &["has_lse=true", "has_pauth=true"]).unwrap().isa_flags();
    let on = recorded.iter().filter(|it| it.as_bool() == Some(true)).map(|it| it.name);
    assert!(on.eq(["has_lse", "has_pauth"]));

    let nothing = &with_body("", "");
    refuses(ARM, &["use_bti=true"], nothing, "use_bti");
    refuses(ARM, &["has_nothing=true"], nothing, "has_nothing");
    refuses(RISCV, &["has_m=false"], nothing, "needs it");
    refuses(RISCV, &["machine_code_cfg_info=true"], nothing, "machine_code_cfg_info");
    let aligned = compile(RISCV, &["log2_min_function_alignment=7"], nothing).unwrap();
    assert_eq!(aligned.buffer.alignment, 128);
}

fn other_requests_are_refused() {
    let patchable = with_body("fn0 = colocated patchable %g(i64) preserve_all", "call fn0(v0)");
    refuses(ARM, &[], &patchable, "patchable");
    refuses(ARM, &[], &with_body("", "<1> sequence_point"), "debug tags");
    let local = with_body("gv0 = symbol tls %x", "v1 = tls_value.i64 gv0\nstore v0, v1");
    refuses(ARM, &["tls_model=elf_gd"], &local, "tls_value");
    let switch = with_body("", "v1 = stack_switch v0, v0, v0");
    refuses(RISCV, &["stack_switch_model=basic"], &switch, "stack_switch");
    let large = with_body("ss0 = explicit_slot 9000", "v1 = stack_addr.i64 ss0\nstore v1, v0");
    refuses(ARM, &PROBES[..1], &large, "probestack_strategy");
    refuses(ARM, &[], &addition("i128"), "atomic");
    compile("aarch64-unknown-none-elf", &[], &addition("i128")).unwrap();
}

fn the_frame_is_described() {
    let text = with_body(
        "ss0 = explicit_slot 64, key = 7\nss1 = explicit_slot 8\nfn0 = colocated %g(i64) system_v",
        "v1 = stack_addr.i64 ss0\ncall fn0(v1), stack_map=[i64 @ ss1+0, i32 @ ss0+12]",
    );
    let code = compile(RISCV, &["preserve_frame_pointers=true"], &text).unwrap();
    let layout = code.buffer.frame_layout().unwrap();
    let [large, small] = [0, 1].map(|it| &layout.stackslots.values().as_slice()[it]);
    assert_eq!((large.key.map(|it| it.bits()), small.key), (Some(7), None));
    assert!(small.offset + 8 <= large.offset && large.offset + 64 <= layout.frame_to_fp_offset);
    let [(address, span, map)] = code.buffer.user_stack_maps() else { panic!("not one map") };
    assert_eq!(*address, code.buffer.call_sites().next().unwrap().ret_addr);
    assert_eq!(*span, layout.frame_to_fp_offset);
    assert!(map.entries().map(|it| it.1).eq([small.offset, large.offset + 12]));
}

fn calls_have_cranelifts_own_relocations() {
    let text = with_body("fn0 = colocated %g(i64) system_v", "call fn0(v0)\ncall fn0(v0)");
    // On RISC-V the two calls share a stub.
    for (triple, kind, count) in [(ARM, "Arm64Call", 2), (RISCV, "RiscvCallPlt", 1)] {
        let code = compile(triple, &[], &text).unwrap();
        assert!(
            code.buffer.relocs().iter().map(|it| format!("{:?}", it.kind)).eq(vec![kind; count])
        );
    }
}

fn what_the_platform_needs_and_the_machine_lacks_is_refused() {
    let text = with_body("sig0 = (f64) system_v", "v1 = f64const 0.0\ncall_indirect sig0, v0(v1)");
    refuses(RISCV, &[], &text, "float registers");
    refuses(RISCV, &[], &addition("i32"), "atomic");
    for text in [text, addition("i32")] {
        compile("riscv64imac-unknown-none-elf", &[], &text).unwrap();
    }
}

fn wasmtime_gets_each_helper_once() {
    let size = |functions: usize, appends: &str| {
        let text = "(func (param f64 f64) (result f64) (f64.div (local.get 0) (local.get 1)))";
        let wasm = wat::parse_str(format!("(module {})", text.repeat(functions))).unwrap();
        let mut config = wasmtime::Config::new();
        config.target("riscv64imac-unknown-none-elf").unwrap();
        // SAFETY: the code is never run.
        unsafe { config.cranelift_flag_set("append_helpers", appends) };
        wasmtime::Engine::new(&config).unwrap().precompile_module(&wasm).unwrap().len()
    };
    let [shared, appended] = ["false", "true"].map(|it| (size(201, it) - size(1, it)) / 200);
    assert!(shared + 300 < appended, "a function takes {shared} bytes, or {appended} with copies");
}
