//! ReISC against its only oracle: the listings of the vendor's toolchain in the thesis.

use ccgen_model::{Decoder, FileId, Isa, Register};
use ccgen_sim::{Simulator, Stop};
use ccgen_tests::targets::model;
use ccgen_tests::{Run, ccgen, repository, shared};
use object::{Object, ObjectSection, ObjectSymbol};

/// One printed instruction.
struct Row {
    address: usize,
    bytes: Vec<u8>,
    text: String,
}

/// The slips of the text: the case, the address, what is printed and what the bytes say.
const SLIPS: [(usize, usize, &str, &str); 3] =
    [(1, 0, "movv", "movw"), (6, 0x24, "4[", "-4["), (9, 0x16, "0xFFFFFFFF4", "0xFFFFFFF4")];

fn listings() -> Option<Vec<Vec<Row>>> {
    let path = shared("papers/gupta-2015-llvm-backend-for-reisc.txt")?;
    let thesis = std::fs::read_to_string(path).unwrap();
    let mut cases: Vec<Vec<Row>> = Vec::new();
    for line in thesis.lines() {
        if line.starts_with("Test Case ") {
            cases.push(Vec::new());
        }
        let mut words = line.split_whitespace().peekable();
        let address =
            words.next().and_then(|it| usize::from_str_radix(it.strip_suffix(':')?, 16).ok());
        let (Some(address), Some(rows)) = (address, cases.last_mut()) else { continue };
        let is_byte = |word: &&str| word.len() == 2 && u8::from_str_radix(word, 16).is_ok();
        let bytes = std::iter::from_fn(|| words.next_if(is_byte));
        let bytes: Vec<u8> = bytes.map(|it| u8::from_str_radix(it, 16).unwrap()).collect();
        match words.collect::<Vec<_>>().join(" ") {
            text if text.is_empty() => rows.last_mut().unwrap().bytes.extend(bytes),
            text => rows.push(Row { address, bytes, text }),
        }
    }
    for (case, address, printed, meant) in SLIPS {
        let row = cases[case - 1].iter_mut().find(|row| row.address == address).unwrap();
        assert!(row.text.contains(printed), "{}", row.text);
        row.text = row.text.replace(printed, meant);
    }
    assert_eq!((cases.len(), cases.iter().flatten().count()), (10, 147));
    Some(cases)
}

fn image(rows: &[Row]) -> Vec<u8> {
    rows.iter().flat_map(|row| row.bytes.clone()).collect()
}

/// The mnemonic and target of a jump, which is printed as `jpda 2e <foo+0x2e>`.
fn jump(row: &Row) -> Option<(&str, usize)> {
    let (mnemonic, target) = row.text.split_once('<')?.0.split_once(' ')?;
    Some((mnemonic, usize::from_str_radix(target.trim(), 16).unwrap()))
}

#[test]
fn the_vendors_text_assembles_to_its_bytes() {
    let Some(cases) = listings() else { return };
    let folder = tempfile::tempdir().unwrap();
    let (source, object) = (folder.path().join("case.s"), folder.path().join("case.o"));
    for rows in &cases {
        let line = |row: &Row| match jump(row) {
            Some((mnemonic, target)) => format!(".L{}: {mnemonic} .L{target}\n", row.address),
            None => format!(".L{}: {}\n", row.address, row.text),
        };
        std::fs::write(&source, rows.iter().map(line).collect::<String>()).unwrap();
        ccgen().args(["asm", "--isa", "reisc"]).arg(&source).arg("-o").arg(&object).succeeds();
        let bytes = std::fs::read(&object).unwrap();
        let file = object::File::parse(&bytes[..]).unwrap();
        assert_eq!(file.section_by_name(".text").unwrap().data().unwrap(), image(rows));
    }
}

#[test]
fn the_vendors_bytes_disassemble_to_its_text() {
    let Some(cases) = listings() else { return };
    let isa = model("reisc");
    let decoder = Decoder::new(&isa);
    for row in cases.iter().flatten() {
        let decoded = decoder.decode(&isa, &row.bytes).expect(&row.text);
        let instruction = &isa[decoded.instruction];
        assert_eq!(usize::from(instruction.bytes), row.bytes.len(), "{}", row.text);
        assert!(!instruction.traits.assigned_encoding, "{} is published", row.text);
        let expected = match jump(row) {
            Some((mnemonic, target)) => {
                format!("{mnemonic} {}", target as i64 - row.address as i64)
            }
            None => row.text.to_lowercase(),
        };
        assert_eq!(isa.print(decoded.instruction, &decoded.fields, 0).to_lowercase(), expected);
    }
}

#[test]
fn only_what_the_vendor_printed_counts_as_published() {
    let Some(cases) = listings() else { return };
    let isa = model("reisc");
    let decoder = Decoder::new(&isa);
    let decode = |row: &Row| &isa[decoder.decode(&isa, &row.bytes).unwrap().instruction].name;
    let seen: Vec<_> = cases.iter().flatten().map(decode).collect();
    let published = isa.instructions.iter().filter(|it| !it.traits.assigned_encoding);
    let unseen: Vec<_> = published.map(|it| &it.name).filter(|name| !seen.contains(name)).collect();
    assert_eq!(unseen, Vec::<&String>::new());
}

const CODE: u64 = 0x1000;
const STACK_TOP: u64 = 0x9000;
const RETURN: u64 = 0x1800;

fn register(index: u16) -> Register {
    Register { file: FileId(0), index }
}

fn start<'a>(isa: &'a Isa, rows: &[Row], arguments: &[u32]) -> Simulator<'a> {
    let mut simulator = Simulator::new(isa);
    simulator.memory_mut().map(CODE, 0x1000, false);
    simulator.memory_mut().map(STACK_TOP - 0x1000, 0x1000, true);
    simulator.memory_mut().write(CODE, &image(rows)).unwrap();
    let arguments = arguments.iter().zip(0..).map(|(&value, index)| (index, value.into()));
    for (index, value) in arguments.chain([(4, 0x4444), (14, RETURN), (15, STACK_TOP)]) {
        simulator.set_register(register(index), value.into()).unwrap();
    }
    simulator.set_breakpoints(vec![RETURN]);
    simulator.set_pc(CODE);
    simulator
}

#[test]
fn the_vendors_bytes_run() {
    let Some(cases) = listings() else { return };
    let isa = model("reisc");
    let expected: [(usize, &[u32], u128); 9] = [
        (1, &[], 4),
        (2, &[], 5),
        (3, &[], 42),
        (4, &[], 30),
        (5, &[], 144),
        (6, &[], 1),
        (7, &[], 8),
        (9, &[1, 20, 300], 281),
        (10, &[9, 37], 42),
    ];
    for (case, arguments, result) in expected {
        let mut simulator = start(&isa, &cases[case - 1], arguments);
        // The two variables that case 3 never writes lie below the saved frame pointer.
        simulator.memory_mut().write(STACK_TOP - 12, &[20, 0, 0, 0, 22, 0, 0, 0]).unwrap();
        assert_eq!(simulator.run(1000), Ok(Stop::Breakpoint), "case {case}");
        let after = [0, 4, 15].map(|index| simulator.register(register(index)));
        assert_eq!(after, [result, 0x4444, STACK_TOP.into()], "case {case}");
    }

    // Case 8 counts for ever: 11 instructions lead in, and each round takes 6.
    let mut simulator = start(&isa, &cases[7], &[]);
    (0..11 + 6 * 100).for_each(|_| simulator.step().unwrap());
    let mut count = [0; 4];
    simulator.memory_mut().read(STACK_TOP - 8, &mut count).unwrap();
    assert_eq!(u32::from_le_bytes(count), 100);
    assert_eq!(simulator.run(10_000), Ok(Stop::Limit));
}

#[test]
fn our_code_is_no_larger_than_the_vendors_and_the_docs_say_so() {
    let Some(cases) = listings() else { return };
    let source = repository().join("tests/papers/reisc_cases.clif");
    let report = ccgen().args(["test", "--isa", "reisc", "--opt", "none"]).arg(&source).succeeds();
    assert!(report.ends_with("8 passed, 0 failed, 0 skipped\n"), "{report}");
    let object = tempfile::NamedTempFile::new().unwrap();
    let options = ["lower", "--isa", "reisc", "--opt", "none", "--emit", "obj", "-o"];
    ccgen().args(options).arg(object.path()).arg(&source).succeeds();
    let bytes = std::fs::read(object.path()).unwrap();
    let file = object::File::parse(&bytes[..]).unwrap();
    let size = |case| file.symbol_by_name(&format!("case{case}")).unwrap().size() as usize;
    let ours: Vec<usize> = (1..=10).map(size).collect();
    let theirs: Vec<usize> = cases.iter().map(|rows| image(rows).len()).collect();
    assert!(ours.iter().zip(&theirs).all(|(ours, theirs)| ours <= theirs), "{ours:?} {theirs:?}");
    let page = std::fs::read_to_string(repository().join("docs/targets/reisc.md")).unwrap();
    for (name, sizes) in [("vendor", theirs), ("ccgen", ours)] {
        let row = sizes.iter().fold(format!("| {name} |"), |row, size| format!("{row} {size} |"));
        assert!(page.contains(&row), "docs/targets/reisc.md should have the row {row}");
    }
}
