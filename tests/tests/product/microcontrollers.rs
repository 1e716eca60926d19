//! The descriptions of MSP430 and AVR, and the tools on 16-bit addresses, against LLVM, GNU's linker
//! and outside simulators.

use ccgen::simulate::{self, OnTrap};
use ccgen::target::Target;
use ccgen_isa_specs::Output;
use ccgen_link::{Input, LinkErrors};
use ccgen_object::{Executable, Format, Object};
use ccgen_sim::{Cause, Compiling, Ending, Host};
use ccgen_tests::programs::CLANG;
use ccgen_tests::targets::{Runner, model};
use ccgen_tests::validation::{LLVM_FLAGS, Oracles};
use ccgen_tests::{Folder, Run, repository, tool};

const CHIPS: [(&str, &str); 2] =
    [("msp430", "--target=msp430"), ("avr", "--target=avr -mmcu=atmega1284p")];

/// What `tour.c` leaves behind, as it does on the host.
fn tour_output() -> Output {
    Output { stdout: b"909b60d6\n".into(), stderr: b"done".into(), status: Some(7) }
}

/// A folder with clang's object and assembly of `tour.c`.
fn with_tour(flags: &str) -> Option<Folder> {
    let source = std::fs::read_to_string(repository().join("tests/programs/chips/tour.c")).unwrap();
    let (folder, clang) = (Folder::with(&[("tour.c", &source)]), tool(CLANG)?);
    let clang = format!("{} {flags} -nostdlibinc -Os", clang.display());
    folder.shell(&format!("{clang} -c tour.c && {clang} -S tour.c")).succeeds();
    Some(folder)
}

fn assemble(format: &Format, text: &[u8]) -> Object {
    ccgen_link::assemble(format, "a.s", str::from_utf8(text).unwrap()).unwrap()
}

fn startup(isa: &str) -> &'static [u8] {
    ccgen_isa_specs::find(isa).unwrap().startup().unwrap().as_bytes()
}

fn link(format: &Format, objects: Vec<Object>) -> Result<Executable, LinkErrors> {
    let inputs = objects.into_iter().map(|object| Input { name: "a.o".into(), object });
    ccgen_link::link(format, inputs.collect(), &Default::default())
}

/// What a program leaves behind or why it faults, and how many of its instructions the JIT ran.
fn simulated(
    target: &Target,
    executable: &Executable,
    compiling: Compiling,
) -> (Result<Output, Cause>, u64) {
    let (mut stdout, mut stderr, stdin) = (Vec::new(), Vec::new(), &mut std::io::empty());
    let (arguments, environment) = Default::default();
    let host = Host { arguments, environment, stdin, stdout: &mut stdout, stderr: &mut stderr };
    let mut process = simulate::load(target, executable, host, OnTrap::Stop).unwrap();
    process.simulator().set_compiling(compiling);
    let (ending, compiled) =
        (process.run(1 << 24, None), process.simulator().compiled_instructions());
    match ending {
        Ending::Exit(status) => (Ok(Output { stdout, stderr, status: Some(status) }), compiled),
        Ending::Fault(fault) => (Err(fault.cause), compiled),
        other => panic!("{other:?}"),
    }
}

/// The relocations of an object's code and data, each as its offset and its type.
fn relocations(folder: &Folder, object: &str) -> Vec<String> {
    let listing = folder.shell(&format!("llvm-objdump-19 -r {object}")).succeeds();
    let entries = listing.lines().filter(|line| line.contains(" R_"));
    let mut entries = Vec::from_iter(entries.map(|it| it.split_whitespace().take(2).collect()));
    // Some assemblers leave even a branch within a section to the linker.
    entries.retain(|it: &String| !it.contains("PCREL"));
    entries.sort();
    entries
}

#[test]
fn clang_s_code_runs_here_and_under_outside_simulators() {
    for (isa, flags) in CHIPS {
        let (Some(folder), Some(outside)) = (with_tour(flags), Runner::emulator(isa, isa)) else {
            return;
        };
        let target = Target::load(isa, None).unwrap();
        let format = &target.format();
        let theirs = Object::from_elf(format, &folder.read("tour.o")).unwrap();
        for object in [theirs, assemble(format, &folder.read("tour.s"))] {
            let linked = link(format, vec![assemble(format, startup(isa)), object]).unwrap();
            folder.write("tour", linked.to_elf(format).unwrap());
            assert_eq!(outside.finish(&folder.path("tour")), tour_output(), "{isa}");
        }
        let executable = Executable::from_elf(format, &folder.read("tour")).unwrap();
        assert_eq!(simulated(&target, &executable, Compiling::Never), (Ok(tour_output()), 0));
        let (output, compiled) = simulated(&target, &executable, Compiling::After(50));
        assert!(output == Ok(tour_output()) && compiled > 20_000, "{isa}: {output:?}, {compiled}");
        if isa == "msp430" {
            stores_into_code_fault_though_variables_share_its_page(&target);
        }
    }
}

fn stores_into_code_fault_though_variables_share_its_page(target: &Target) {
    // The stores go down through the variables for long enough to be compiled, and then reach the code.
    let text = ".globl _start\n_start: mov #end, r4\n1: decd r4\nclr 0(r4)\njmp 1b\n\
                .balign 16\nlast:\n.data\n.zero 2000\nend:\n";
    let format = &target.format();
    let executable = link(format, vec![assemble(format, text.as_bytes())]).unwrap();
    let fault = Err(Cause::ReadOnly(executable.symbol("last").unwrap() - 2));
    assert_eq!(simulated(target, &executable, Compiling::Never), (fault.clone(), 0));
    let (ending, compiled) = simulated(target, &executable, Compiling::After(50));
    assert!(ending == fault && compiled > 0, "{ending:?}, {compiled}");
}

#[test]
fn objects_and_text_pass_both_ways_between_our_tools_and_llvm() {
    for (isa, flags) in CHIPS {
        let (Some(folder), Some(_)) = (with_tour(flags), tool("llvm-mc-19")) else { return };
        let llvm = LLVM_FLAGS.iter().find(|it| it.0 == isa).unwrap().1;
        folder.shell(&format!("llvm-mc-19 {llvm} -filetype=obj tour.s -o theirs.o")).succeeds();
        let theirs = relocations(&folder, "theirs.o");
        assert!(theirs.len() > 12, "{theirs:?}");
        let description = model(isa);
        let format = &Format::for_description(&description);
        folder.write("ours.o", assemble(format, &folder.read("tour.s")).to_elf(format).unwrap());
        assert_eq!(relocations(&folder, "ours.o"), theirs, "{isa}");

        let read = Object::from_elf(format, &folder.read("ours.o")).unwrap();
        let text = ccgen_link::disassemble(format, &read);
        folder.write("again.s", &text);
        folder.shell(&format!("llvm-mc-19 {llvm} -filetype=obj again.s -o again.o")).succeeds();
        assert_eq!(relocations(&folder, "again.o"), theirs, "{isa}: {text}");
    }
}

/// CLIF that calls one function through an address in its code, and returns what that does.
const THROUGH_A_POINTER: &str = "
function %seven() -> i16 {
block0:
    v0 = iconst.i16 7
    return v0
}
function %__ccgen_main(i16) -> i16 {
    sig0 = () -> i16
    fn0 = colocated %seven sig0
    gv0 = symbol colocated %pointer
block0(v9: i16):
    v0 = func_addr.i32 fn0
    v1 = symbol_value.i32 gv0
    istore16 notrap aligned v0, v1+2
    v2 = uload16.i32 notrap aligned v1
    v3 = call_indirect sig0, v2()
    v4 = uload16.i32 notrap aligned v1+2
    v5 = call_indirect sig0, v4()
    v6 = iadd v3, v5
    return v6
}";

#[test]
fn gnu_s_linker_takes_our_objects_with_their_word_addresses() {
    let (Some(_), Some(outside)) = (tool("avr-ld"), Runner::emulator("avr", "avr")) else { return };
    let (description, folder) = (model("avr"), Folder::with(&[("main.clif", THROUGH_A_POINTER)]));
    let format = &Format::for_description(&description);
    folder.ccgen("lower --isa avr main.clif --emit obj -o main.o").succeeds();
    let data = b".data\n.globl pointer\npointer: .word gs(seven), 0\n";
    for (name, text) in [("start.o", startup("avr")), ("data.o", data)] {
        folder.write(name, assemble(format, text).to_elf(format).unwrap());
    }
    let command = "avr-ld -mavr5 -Tdata 0x800100 --defsym __stack_top=0x804100 \
                --defsym __data_load=__data_load_start start.o data.o main.o -o theirs";
    folder.shell(command).succeeds();
    let read = |name| Object::from_elf(format, &folder.read(name)).unwrap();
    let ours = link(format, ["start.o", "data.o", "main.o"].map(read).into()).unwrap();
    folder.write("ours", ours.to_elf(format).unwrap());
    for program in ["ours", "theirs"] {
        assert_eq!(outside.finish(&folder.path(program)).status, Some(14), "{program}");
    }
}

#[test]
fn a_program_that_does_not_fit_is_refused_with_its_sizes() {
    let description = model("avr");
    let format = &Format::for_description(&description);
    let linked = |code, constants, zeros| {
        let text = format!(
            ".globl _start\n_start: .zero {code}\n.section .rodata\n.zero {constants}\n.bss\n.zero {zeros}\n"
        );
        link(format, vec![assemble(format, text.as_bytes())]).map_err(|error| error.to_string())
    };
    let full = linked(61_536, 4000, 12_128).unwrap();
    let symbols = ["__data_load", "__data_start", "__stack_bottom", "__stack_top"];
    assert_eq!(
        symbols.map(|it| full.symbol(it).unwrap()),
        [61_536, 0x80_0100, 0x80_4000, 0x80_4100]
    );
    for (code, zeros, expected) in [
        (61_538, 16, "`.data` of 4000 bytes does not fit in the memory for code"),
        (100, 12_144, "`.stack` of 256 bytes does not fit in the memory for data"),
    ] {
        let error = linked(code, 4000, zeros).unwrap_err();
        let note =
            format!("{code} bytes of code, 4000 of constants and initial values, and {zeros} of");
        assert!(error.contains(expected) && error.contains(&note), "{error}");
    }
}

#[test]
fn avr_s_operands_mean_what_they_do_to_gnu_as() {
    let Some(_) = tool("avr-as") else { return };
    let text = "f: rjmp .-2\nrcall .\nbrne .+2\nldi r16, -1\nsubi r17, lo8(-(300))\nldi r18, hi8(0x1234)\n\
                ld r2, Y\nst Z, r3\ncbr r19, 3\nser r20\n.word 1, 2\n";
    let (description, folder) = (model("avr"), Folder::with(&[("a.s", text)]));
    folder.shell("avr-as -mmcu=avr5 a.s -o a.o && avr-ld -mavr5 a.o -o a").succeeds();
    let format = &Format::for_description(&description);
    let theirs = Executable::from_elf(format, &folder.read("a")).unwrap().object;
    let ours = assemble(format, text.as_bytes());
    assert_eq!(ours.sections[0].bytes, theirs.section(".text").unwrap().bytes);
}

#[test]
fn avr_agrees_with_llvm_and_simavr() {
    let Some(oracles) = Oracles::of("avr") else { return };
    let validation = oracles.validate("avr", &["--cases", "11"]);
    assert_eq!((validation.differing(), validation.status), (vec![], Some(0)));
    // Ports are not the harness's to write, and the last two stop the program.
    let unrun = ["IN", "OUT", "CBI", "SBI", "SBIC", "SBIS", "SLEEP", "BREAK"];
    assert_eq!(validation.names(&["emulator"], "skipped"), unrun);
    assert_eq!(validation.names(&["assembler"], "skipped"), [""; 0]);
}

#[test]
fn msp430_agrees_with_llvm_and_mspdebug() {
    let Some(oracles) = Oracles::of("msp430") else { return };
    let validation = oracles.validate("msp430", &["--cases", "3"]);
    for (name, case) in validation.differences() {
        let (text, result) = (case["text"].as_str().unwrap(), &case["results"][0]);
        let found = result["found"].as_str().unwrap();
        let is_refused = found.starts_with("refuses it");
        let llvm_lacks =
            ["PUSH_", "BR_P", "MOV_PI_", "MOV_B_PI_"].iter().any(|it| name.starts_with(it));
        // mspdebug steps the stack pointer by one for a byte, and pushes a byte as a word.
        let is_byte = name.contains("_B_") && (text.contains("@r1+") || name.starts_with("PUSH"));
        // With the constant generator the text is shorter, and its distance counts from elsewhere.
        let is_shortened =
            name.ends_with("_I_S") && result["place"] == "bytes" && found.contains(text);
        assert!(if is_refused { llvm_lacks } else { is_byte || is_shortened }, "{name}: {case}");
    }
    assert_eq!(validation.names(&["emulator"], "skipped"), ["ILLEGAL"], "{}", validation.errors);
    assert!(validation.names(&["emulator"], "agrees").len() > 850);
}
