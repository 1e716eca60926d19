//! The linker gives each reference its address, or refuses the link.

use ccgen::build::{Build, Purpose};
use ccgen::clif::ClifFile;
use ccgen::simulate::OnTrap;
use ccgen::target::Target;
use ccgen_link::{LinkError, LinkErrors};
use ccgen_object::{Place, Section, SectionKind};
use ccgen_tests::{Folder, Run, TARGETS, repository, tool};
use object::{Object, ObjectSection};
use rayon::prelude::*;

/// Loads the second word of a pair that lies `distance` bytes past the start of a page of code.
fn second_word(high: &str, low: &str, distance: u32) -> String {
    format!(
        ".globl __ccgen_main\n__ccgen_main: j .LA0\n.balign 4096\n.LA0: {high}\nlw a0, {low}(t0)\n\
         j __ccgen_exit\n.org 4096+{distance}\npair: .word 2, 40\n"
    )
}

const RELATIVE: (&str, &str) = ("auipc t0, %pcrel_hi(pair)", "%pcrel_lo(.LA0+4)");
const ABSOLUTE: (&str, &str) = ("lui t0, %hi(pair)", "%lo(pair+4)");

#[track_caller]
fn exits_with(folder: &Folder, isa: &str, inputs: &str) -> Option<i32> {
    folder.ccgen(&format!("link --isa {isa} {inputs} -o program")).succeeds();
    folder.ccgen(&format!("run --isa {isa} program")).finish().status
}

#[test]
fn an_addend_on_a_low_part_is_kept_or_refused() {
    for ((high, low), distance) in [RELATIVE, ABSOLUTE].into_iter().flat_map(|parts| {
        // The low part is signed, so the high part changes at 2048.
        [2040, 2044, 2048, 4092].map(|distance| (parts, distance))
    }) {
        let folder = Folder::with(&[("text.s", &second_word(high, low, distance))]);
        folder.ccgen("asm --isa rv32im text.s -o ours.o").succeeds();
        folder.write("again.s", folder.ccgen("disasm --isa rv32im ours.o").succeeds());
        let mut inputs = vec!["text.s", "ours.o", "again.s"];
        if let Some(gnu) = tool("riscv64-unknown-elf-as") {
            let mut gnu = std::process::Command::new(gnu);
            gnu.args(["-march=rv32im", "-mno-relax", "text.s", "-o", "gnu.o"]);
            gnu.current_dir(folder.path("")).succeeds();
            inputs.push("gnu.o");
        }
        for input in inputs {
            if distance == 2044 {
                let message =
                    folder.ccgen(&format!("link --isa rv32im {input} -o program")).fails(1);
                assert!(message.contains("no high part"), "{low} in {input}: {message}");
            } else {
                assert_eq!(exits_with(&folder, "rv32im", input), Some(40), "{low} in {input}");
            }
        }
    }
}

#[test]
fn a_low_part_on_another_page_is_refused() {
    for (addend, fits) in [(7, true), (8, false)] {
        let text = format!(
            ".globl _start\n_start: adrp x0, item\nadd x0, x0, :lo12:item+{addend}\n\
             .data\n.balign 4096\n.zero 4088\nitem: .zero 16\n"
        );
        let folder = Folder::with(&[("text.s", &text)]);
        let link = folder.ccgen("link --isa aarch64 text.s -o program").finish();
        assert_eq!(link.stderr.contains("no high part"), !fits, "{link:?}");
        assert_eq!(link.status == Some(0), fits);
    }
}

#[test]
fn a_low_part_must_name_a_high_part() {
    let text = ".globl _start\n_start: lui t0, %hi(_start)\nlw a0, %pcrel_lo(_start)(t0)\n";
    let folder = Folder::with(&[("text.s", text)]);
    assert!(folder.ccgen("link --isa rv32im text.s -o program").fails(1).contains("other part"));
    // The same in ELF: relocation 26 is `%hi` and 24 is `%pcrel_lo`, which was made to name 23.
    folder.write("text.s", text.replace("lui t0, %hi", "auipc t0, %pcrel_hi"));
    folder.ccgen("asm --isa rv32im text.s -o text.o").succeeds();
    let mut file = folder.read("text.o");
    let elf = object::File::parse(&*file).unwrap();
    let number = elf.section_by_name(".rela.text").unwrap().file_range().unwrap().0 as usize + 4;
    assert_eq!(std::mem::replace(&mut file[number], 26), 23);
    folder.write("text.o", file);
    assert!(folder.ccgen("link --isa rv32im text.o -o program").fails(1).contains("its pair"));
}

/// Every power of two, and its neighbours at the distances at which a low part carries.
fn edges(bits: u32) -> impl Iterator<Item = u64> {
    let near = |power: u64| [0, 1, 0x800, 0x801, 0x8000, 0x8001].map(|it| power.wrapping_sub(it));
    let powers = (1..=bits).map(|bit| 1u64.unbounded_shl(bit));
    powers.flat_map(near).map(move |address| address & u64::MAX >> (64 - bits))
}

#[test]
fn every_address_is_exact_or_out_of_range() {
    let machines = repository().join("tests/machines");
    let machines = ccgen_tests::programs::files_in(&machines, "vadl").unwrap();
    let machines = machines.iter().map(|path| path.to_str().unwrap());
    Vec::from_iter(TARGETS.into_iter().chain(machines)).par_iter().for_each(|name| {
        let (target, settings) = (&Target::load(name, None).unwrap(), &Default::default());
        let (pointer, format) = (target.pointer(), target.format());
        let text = format!(
            "function %__ccgen_main() system_v {{
                gv0 = symbol colocated %subject
                gv1 = symbol colocated %expected
                fn0 = colocated %__ccgen_exit(i32) system_v
            block0:
                v0 = symbol_value.{pointer} gv0
                v1 = symbol_value.{pointer} gv1
                v2 = load.{pointer} notrap aligned v1
                v3 = icmp ne v0, v2
                v4 = uextend.i32 v3
                call fn0(v4)
                return
            }}"
        );
        let build = Build { target, settings, purpose: Purpose::Simulation };
        let compiled = build.clif_object(&ClifFile::parse("main.clif", &text).unwrap()).unwrap();
        let mut exact = 0;
        for address in edges(pointer.bits()) {
            let mut object = compiled.clone();
            let mut data = Section { alignment: 8, ..Section::new(".data", SectionKind::Data) };
            data.grow_to(pointer.bytes().into());
            format.store(address, &mut data.bytes);
            for symbol in &mut object.symbols {
                match &*symbol.name {
                    "subject" => symbol.place = Place::Absolute(address),
                    "expected" => symbol.place = Place::Section(object.sections.len(), 0),
                    _ => {}
                }
            }
            object.sections.push(data);
            match build.link("main.o", object) {
                Ok(program) => {
                    let ran =
                        ccgen::execute::simulate(target, &program, &[], 1 << 20, OnTrap::Stop);
                    assert_eq!(ran.unwrap().status, Some(0), "{address:#x} on {name}");
                    exact += 1;
                }
                Err(error) => {
                    let errors = &error.downcast_ref::<LinkErrors>().unwrap().0;
                    let is_range = matches!(errors[0], LinkError::OutOfRange { .. });
                    assert!(is_range, "{address:#x} on {name}: {error}");
                }
            }
        }
        assert!(exact > 100, "{name} reaches only {exact} addresses");
    });
}

#[test]
fn an_object_remembers_its_memory_base() {
    let folder = Folder::default();
    folder.copy("examples/hello.wat");
    for (emit, file) in [("obj", "hello.o"), ("asm", "hello.s")] {
        let lower = "lower --isa rv32im examples/hello.wat --memory-base 0x20000000";
        folder.ccgen(&format!("{lower} --emit {emit} -o {file}")).succeeds();
        for agreeing in ["", "--memory-base 512M", "--section-start .noinit.wasm=0x20000000"] {
            folder.ccgen(&format!("link --isa rv32im {file} {agreeing} -o program")).succeeds();
            assert_eq!(folder.ccgen("run --isa rv32im program").succeeds(), "Hello, world!\n");
        }
        for other in ["--memory-base 0", "--section-start .noinit.wasm=0x30000000"] {
            let message = folder.ccgen(&format!("link --isa rv32im {file} {other} -o p")).fails(1);
            assert!(message.contains("compiled for `.noinit.wasm` at 0x20000000"), "{message}");
        }
    }
    // A second module's memory would share the section, and push the first one's along.
    folder.write("other.wat", r#"(module (memory 1) (func (export "f")))"#);
    folder.ccgen("lower --isa rv32im other.wat --emit obj -o other.o").succeeds();
    let message = folder.ccgen("link --isa rv32im other.o hello.o -o p").fails(1);
    assert!(message.contains("hello.o was compiled for"), "{message}");
}

#[test]
fn the_largest_common_symbol_is_taken() {
    let small = ".comm shared, 4\n.comm after, 4\n";
    let large = ".comm shared, 64\n.globl __ccgen_main\n__ccgen_main: la t0, shared\nli t1, 9\n\
        sw t1, 4(t0)\nsw t1, 8(t0)\nsw t1, 16(t0)\nla t0, after\nlw a0, 0(t0)\nj __ccgen_exit\n";
    let folder = Folder::with(&[("small.s", small), ("large.s", large)]);
    assert_eq!(exits_with(&folder, "rv32im", "small.s large.s"), Some(0));
}

#[test]
fn constructors_get_a_warning() {
    let text = ".globl _start\n_start: nop\n.section .init_array, \"aw\"\n.word _start\n";
    let folder = Folder::with(&[("a.s", text)]);
    let link = folder.ccgen("link --isa rv32im a.s -o program").finish();
    assert!(link.status == Some(0) && link.stderr.contains("`.init_array`"), "{link:?}");
}
