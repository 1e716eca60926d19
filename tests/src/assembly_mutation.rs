//! Feeds damaged assembly and damaged ELF files to the assembler, disassembler and linker.

use ccgen_link::{Input, LinkOptions};
use ccgen_object::{Executable, Format, Object};
use fastrand::Rng;

const DIRECTIVES: &str = include_str!("../programs/embedding/directives.s");

const SPLICES: [&str; 30] = [
    "\"",
    "'",
    "\\",
    "(",
    ")",
    ",",
    ":",
    "\n",
    ".",
    "-",
    "é",
    "/*",
    "1f",
    "0x",
    "<<",
    "127",
    "0xffffffffffffffff",
    "-0x8000000000000000",
    "99999999999999999999999999999999999999",
    "\n.reloc ., 255, .\n",
    "\n.reloc 1, 24, _start\n",
    "\n.org 9\n",
    "\n.balign 64\n",
    "\n.bss\n",
    "\n.comm c, 8\n",
    "\n.size _start, -1\n",
    "\n.set z, _start - 9\n.word z\n",
    "\n.endr\n",
    "\n.section .at.0x10000, \"ax\"\n",
    "\n.weak _start\n",
];

fn mutate(text: &str, rng: &mut Rng) -> String {
    let mut text = text.to_owned();
    for _ in 0..rng.usize(1..4) {
        let [start, from] = [(); 2].map(|()| text.floor_char_boundary(rng.usize(..=text.len())));
        let end = text.floor_char_boundary(start + rng.usize(..6));
        let copied = text[from..text.floor_char_boundary(from + rng.usize(..30))].to_owned();
        text.replace_range(
            start..end,
            [SPLICES[rng.usize(..SPLICES.len())], &copied, ""][rng.usize(..3)],
        );
    }
    text
}

/// Does everything that a user can do with an object, and returns the executable, if it links.
fn exercise(format: &Format, object: Object) -> Option<Vec<u8>> {
    ccgen_link::disassemble(format, &object);
    let options = LinkOptions { host_stubs: vec!["__ccgen_main".into()], ..LinkOptions::default() };
    ccgen_link::link(format, vec![Input { name: "mutant".into(), object }], &options)
        .ok()?
        .to_elf(format)
        .ok()
}

fn damage(mut file: Vec<u8>, rng: &mut Rng) -> Vec<u8> {
    for _ in 0..rng.usize(1..4) {
        // The header is at the start, and the tables are at the end.
        let (length, reach) = (file.len(), rng.usize(..file.len().min(1500)));
        let at = if rng.u8(..4) == 0 { reach % 200 } else { length - 1 - reach };
        file[at] = [0, 0xff, 0x80, rng.u8(..)][rng.usize(..4)];
    }
    file
}

/// Tries `rounds` mutants of a built-in target's start-up code and of a file of directives.
/// Returns how many of them assembled, and how many did not.
pub fn run(format: &Format, target: &str, seed: u64, rounds: usize) -> (usize, usize) {
    let mut rng = Rng::with_seed(seed);
    let startup =
        ccgen_isa_specs::find(target).and_then(|it| it.startup()).expect("a built-in target");
    let data = &DIRECTIVES[DIRECTIVES.find(".section").expect("the file has data")..];
    let whole = ccgen_link::assemble(format, "", DIRECTIVES).is_ok();
    let sources = [startup, if whole { DIRECTIVES } else { data }];
    let mut accepted = 0;
    for round in 0..rounds {
        let text = mutate(sources[round % 2], &mut rng);
        let Ok(object) = ccgen_link::assemble(format, "mutant", &text) else { continue };
        accepted += 1;
        if object.sections.iter().any(|section| section.bytes.len() > 1 << 16) {
            continue;
        }
        for file in object.to_elf(format).into_iter().flat_map(|file| vec![file; 3]) {
            Object::from_elf(format, &damage(file, &mut rng))
                .ok()
                .and_then(|it| exercise(format, it));
        }
        let program = exercise(format, object)
            .map(|file| Executable::from_elf(format, &damage(file, &mut rng)));
        if let Some(Ok(program)) = program {
            ccgen_link::disassemble_executable(format, &program);
            drop((program.functions(), program.segments()));
        }
    }
    (accepted, rounds - accepted)
}
