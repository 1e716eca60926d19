//! The ISAs as libraries: Cranelift's modules, and the firmware example.

use crate::toolchain::Bench;
use ccgen_backend::Options;
use ccgen_link::{Input, LinkOptions};
use ccgen_object::{ElfModule, Format, Target};
use ccgen_tests::{Run, repository, tool};
use cranelift_codegen::ir::{
    AbiParam, ExternalName, Function, GlobalValueData, InstBuilder, UserExternalName, types,
};
use cranelift_codegen::{isa, settings};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_module::{FuncId, FuncOrDataId, Linkage, Module};
use cranelift_object::{ObjectBuilder, ObjectModule};

fn target(name: &str) -> Target {
    use cranelift_codegen::binemit::Reloc::*;
    let relocations = &[
        (19, RiscvCallPlt),
        (20, RiscvGotHi20),
        (23, RiscvPCRelHi20),
        (24, RiscvPCRelLo12I),
        (282, Arm64Call),
        (283, Arm64Call),
        (275, Aarch64AdrPrelPgHi21),
        (277, Aarch64AddAbsLo12Nc),
        (311, Aarch64AdrGotPage21),
        (312, Aarch64Ld64GotLo12Nc),
    ];
    let backend = ccgen::target::Target::load(name, None).unwrap().backend;
    // A generated crate makes its own table from these annotations.
    for (number, name) in &backend.description().platform.cranelift_relocations {
        assert!(relocations.iter().any(|it| it.0 == *number && format!("{:?}", it.1) == *name));
    }
    Target::new(backend, relocations)
}

/// Declares the functions of a CLIF text and what they use, and renames those as a module does.
fn declare(module: &mut dyn Module, text: &str) -> Vec<(FuncId, Function)> {
    let bare = |name: String| name.trim_start_matches('%').to_owned();
    let parsed = cranelift_reader::parse_functions(text).unwrap().into_iter();
    let exported = parsed.map(|it| {
        (
            module
                .declare_function(&bare(it.name.to_string()), Linkage::Export, &it.signature)
                .unwrap(),
            it,
        )
    });
    let mut functions = Vec::from_iter(exported);
    for (_, function) in &mut functions {
        for callee in function.dfg.ext_funcs.keys() {
            let data = &function.dfg.ext_funcs[callee];
            let (name, signature) = (
                bare(data.name.display(None).to_string()),
                &function.dfg.signatures[data.signature],
            );
            let id = module.declare_function(&name, Linkage::Import, signature).unwrap();
            let name =
                function.declare_imported_user_function(UserExternalName::new(0, id.as_u32()));
            function.dfg.ext_funcs[callee].name = ExternalName::User(name);
        }
        for value in function.global_values.values() {
            let GlobalValueData::Symbol { name, .. } = value else { continue };
            module
                .declare_data(&bare(name.display(None).to_string()), Linkage::Import, true, false)
                .unwrap();
        }
    }
    functions
}

fn run_with_c(bench: &Bench, object: Vec<u8>) -> Option<()> {
    std::fs::write(bench.path("ours.o"), object).unwrap();
    bench.compile_c("calls.c")?;
    bench.gnu("gcc", "-nostdlib -static start.o c.o ours.o -lgcc -o program")?.succeeds();
    bench.expect_42("program")
}

#[test]
fn cranelift_object_takes_our_functions() {
    for (name, triple) in
        [("rv64im", "riscv64-unknown-linux-gnu"), ("aarch64", "aarch64-unknown-linux-gnu")]
    {
        let (bench, target) = (Bench::new(name), target(name));
        assert!(target.serves(&triple.parse().unwrap()));
        let stock = isa::lookup_by_name(triple)
            .unwrap()
            .finish(settings::Flags::new(settings::builder()))
            .unwrap();
        let builder = ObjectBuilder::new(stock, "calls", cranelift_module::default_libcall_names());
        let mut module = ObjectModule::new(builder.unwrap());
        for (id, function) in declare(&mut module, &bench.clif("calls.clif")) {
            target.define_in(&mut module, id, &function, &Options::default()).unwrap();
        }
        let mut product = module.finish();
        let e_flags = target.backend().isa().platform.elf_flags;
        product.object.flags = object::FileFlags::Elf { os_abi: 0, abi_version: 0, e_flags };
        run_with_c(&bench, product.emit().unwrap());
    }
}

#[test]
fn our_module_takes_the_place_of_cranelift_object() {
    let bench = Bench::new("rv32im");
    let mut module = target("rv32im").module(Options::default());
    let mut context = module.make_context();
    for (id, function) in declare(&mut module, &bench.clif("calls.clif")) {
        context.func = function;
        module.define_function(id, &mut context).unwrap();
        assert!(
            module.define_function(id, &mut context).unwrap_err().to_string().contains("Duplicate")
        );
    }
    assert!(module.define_function(FuncId::from_u32(99), &mut context).is_err());
    run_with_c(&bench, module.finish().emit().unwrap());
}

#[test]
fn the_bytes_do_not_depend_on_the_number_of_threads() {
    let text = Bench::new("rv32im").clif("calls.clif");
    let [one, four] = [1, 4].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .stack_size(16 << 20)
            .build()
            .unwrap();
        pool.install(|| {
            let mut module = target("rv32im").module(Options::default());
            let functions = declare(&mut module, &text);
            let ids = Vec::from_iter(functions.iter().map(|it| it.0));
            module
                .define_functions(ids, move |id| {
                    anyhow::Ok(functions[id.as_u32() as usize].1.clone())
                })
                .unwrap();
            module.finish().emit().unwrap()
        })
    });
    assert!(one == four);
}

/// Defines a function that calls `callee`, if there is one, and returns 1.
fn define_caller(module: &mut ElfModule, id: FuncId, callee: Option<FuncId>) {
    let mut context = module.make_context();
    context.func.signature = module.declarations().get_function_decl(id).signature.clone();
    let callee = callee.map(|callee| module.declare_func_in_func(callee, &mut context.func));
    let mut state = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut context.func, &mut state);
    let block = builder.create_block();
    builder.switch_to_block(block);
    builder.seal_block(block);
    callee.map(|callee| builder.ins().call(callee, &[]));
    let one = builder.ins().iconst(types::I32, 1);
    builder.ins().return_(&[one]);
    module.define_function(id, &mut context).unwrap();
}

#[test]
fn only_the_calls_that_do_not_reach_are_long() {
    let target = target("rv32im");
    let mut module = target.module(Options::default());
    let mut signature = module.make_signature();
    signature.returns.push(AbiParam::new(types::I32));
    let [far, filler, near, callee] = ["_start", "filler", "near", "callee"]
        .map(|name| module.declare_function(name, Linkage::Export, &signature).unwrap());
    define_caller(&mut module, far, Some(callee));
    define_caller(&mut module, near, Some(callee));
    define_caller(&mut module, callee, None);
    module.define_function_bytes(filler, 4, &vec![0; 1 << 20], &[]).unwrap();
    assert_eq!(module.get_name("near"), Some(FuncOrDataId::Func(near)));
    let object = module.into_object().unwrap();
    let size = |name: &str| object.symbols.iter().find(|symbol| symbol.name == name).unwrap().size;
    assert!(size("_start") > size("near"));
    let format = Format::for_tables(target.backend().tables());
    ccgen_link::link(
        &format,
        vec![Input { name: "module".into(), object }],
        &LinkOptions::default(),
    )
    .unwrap();
}

#[test]
fn a_declared_intrinsic_is_its_instruction_and_needs_no_symbol() {
    let target = target("rv32im");
    for pic in [false, true] {
        let mut module = target.module(Options { pic, ..Options::default() });
        let mut signature = module.make_signature();
        let stop =
            module.declare_function("__ccgen_isa_ebreak", Linkage::Import, &signature).unwrap();
        signature.returns.push(AbiParam::new(types::I32));
        let start = module.declare_function("_start", Linkage::Export, &signature).unwrap();
        define_caller(&mut module, start, Some(stop));
        module.settle().unwrap();
        let (_, code) = module.compiled().next().unwrap();
        assert_eq!(code.bytes[..4], 0x0010_0073u32.to_le_bytes());
        let inputs = vec![Input { name: "module".into(), object: module.into_object().unwrap() }];
        let format = Format::for_tables(target.backend().tables());
        ccgen_link::link(&format, inputs, &LinkOptions::default()).unwrap();
    }
}

#[test]
fn the_firmware_example_runs_from_rom_and_survives_traps() {
    let tools = ["qemu-system-riscv32", "riscv64-unknown-elf-gcc", "clang-19"];
    if tools.iter().any(|name| tool(name).is_none()) {
        return;
    }
    let bench = Bench::new("rv32im");
    let mut script = bench.command(&repository().join("examples/firmware/run"), ".");
    let output = script.env("CCGEN", ccgen_tests::ccgen().get_program()).succeeds();
    let expected =
        std::fs::read_to_string(repository().join("examples/firmware/expected.txt")).unwrap();
    assert_eq!(output, expected);
}

#[test]
fn a_linker_keeps_the_data_that_is_marked_as_used() {
    for linker in ["aarch64-linux-gnu-ld", "ld.lld-19"].into_iter().filter_map(tool) {
        let mut module = target("aarch64").module(Default::default());
        for (name, used) in [("kept", true), ("dropped", false)] {
            let mut data = cranelift_module::DataDescription::new();
            data.define(Box::new([1; 8]));
            (data.custom_section, data.used) = (Some(format!(".data.{name}")), used);
            let id = module.declare_data(name, Linkage::Local, true, false).unwrap();
            module.define_data(id, &data).unwrap();
        }
        let (entry, function) =
            declare(&mut module, "function %_start() system_v {\nblock0:\nreturn\n}").remove(0);
        module
            .define_function(entry, &mut cranelift_codegen::Context::for_function(function))
            .unwrap();
        let folder = ccgen_tests::Folder::default();
        folder.write("it.o", module.finish().emit().unwrap());
        let mut link = std::process::Command::new(linker);
        link.args(["--gc-sections", "it.o", "-o", "it"]).current_dir(folder.path("")).succeeds();
        let linked = folder.read("it");
        let linked = object::File::parse(&*linked).unwrap();
        let has = |name| object::Object::symbol_by_name(&linked, name).is_some();
        assert_eq!((has("kept"), has("dropped")), (true, false));
    }
}
