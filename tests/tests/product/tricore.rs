//! Every TriCore instruction, against Ghidra's disassembler and QEMU.

use ccgen_model::{Action, InstructionId};
use ccgen_tests::targets::model;
use ccgen_tests::validation::Oracles;
use ccgen_tests::{Run, tool};
use std::process::Command;

/// The mnemonic, then the registers, punctuation and numbers, with the numbers in decimal.
fn tokens(text: &str) -> Vec<String> {
    let spaced = text.replace([',', '#'], " ").replace('[', " [").replace(']', "] ");
    let token = |word: &str| {
        // Ghidra writes some pairs as `d2/d3`.
        if let Some((low, _)) = word.split_once('/') {
            return low.replace('d', "e");
        }
        let (sign, digits) = word.strip_prefix('-').map_or((1, word), |digits| (-1, digits));
        let number = match digits.strip_prefix("0x") {
            Some(hex) => i64::from_str_radix(hex, 16),
            None => digits.parse(),
        };
        number.map_or(word.to_owned(), |number| ((sign * number) as i32).to_string())
    };
    spaced.split_whitespace().map(token).collect()
}

#[test]
fn encodes_as_pypcode_decodes() {
    const CASES: usize = 40;
    let Some(pypcode) = tool("pypcode") else { return };
    let isa = model("tricore");
    let ids = (0..isa.instructions.len()).map(InstructionId::new);
    let cases = Vec::from_iter(ids.flat_map(|id| ccgen::samples(&isa, id, CASES, 1)));
    let image = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&image, cases.iter().flat_map(|case| case.1.clone()).collect::<Vec<_>>())
        .unwrap();
    let listing = Command::new(pypcode).arg("tricore:LE:32:default").arg(image.path()).succeeds();
    let lines = listing.lines().filter_map(|line| line.strip_prefix("0x")?.split_once(": "));
    let theirs: Vec<_> = lines.collect();
    assert_eq!(theirs.len(), CASES * isa.instructions.len());

    let mut differences = Vec::new();
    let mut address = 0;
    for (index, ((text, bytes), (place, their_text))) in cases.iter().zip(theirs).enumerate() {
        assert_eq!(place, format!("{address:x}/{}", bytes.len()), "{text} is {their_text}");
        let mut ours = tokens(text);
        // Ghidra prints a target's address, and we its distance.
        let effects = &isa.instructions[index / CASES].effects;
        let jumps = effects.iter().any(|effect| matches!(effect.action, Action::Jump { .. }));
        if let Some(last) = ours.last_mut().filter(|_| jumps)
            && let Ok(distance) = last.parse::<i32>()
        {
            *last = (address + distance).to_string();
        }
        if ours != tokens(their_text) {
            differences.push(format!("{bytes:02x?}: ours {text}, pypcode {their_text}"));
        }
        address += bytes.len() as i32;
    }
    let shown = differences.iter().step_by(differences.len() / 40 + 1).cloned().collect::<Vec<_>>();
    assert!(shown.is_empty(), "{} differences:\n{}", differences.len(), shown.join("\n"));
}

#[test]
fn behaves_as_in_qemu() {
    let Some(oracles) = Oracles::of("tricore") else { return };
    // The start-up code does not survive random values in these two.
    let validation = oracles.validate("tricore", &["--cases", "8", "--skip", "MTCR_PSW,MTCR_FCX"]);
    let is_known = |(name, case): &(&str, &serde_json::Value)| {
        let (text, inputs) = (case["text"].as_str().unwrap(), case["inputs"].as_array().unwrap());
        let is_zero = |input: &serde_json::Value| {
            u64::from_str_radix(&input[1].as_str().unwrap()[2..], 16).unwrap().is_multiple_of(32)
        };
        let results = case["results"].as_array().unwrap();
        let is_status = results.iter().all(|it| it["place"].as_str().unwrap().starts_with("PSW"));
        match text.split(' ').next().unwrap() {
            // QEMU 7.2 is wrong for `dextr` by 0, for calls through the link register, and for two loads.
            "dextr" => text.ends_with(", 0") || inputs.iter().any(is_zero),
            "jli" | "fcalli" => text.ends_with("a11"),
            // The description leaves out the status that float instructions leave in the carry bit.
            "ftoiz" | "ftouz" | "itof" | "utof" => is_status,
            mnemonic => {
                mnemonic.ends_with(".f") && is_status || ["LD_BU_PRE", "LD_H_S_15"].contains(name)
            }
        }
    };
    let unknown = validation.differences().filter(|it| !is_known(it));
    let shown = Vec::from_iter(unknown.take(20).map(|(name, case)| format!("{name}: {case}")));
    assert!(shown.is_empty(), "{}", shown.join("\n"));
    // These read the list of free contexts, or bits of the status that nothing else sets.
    let unrun =
        ["MFCR_PSW", "MTCR_PSW", "MFCR_FCX", "MTCR_FCX", "CALL", "CALLI", "RET", "CALL_S", "RET_S"];
    assert_eq!(validation.names(&["emulator"], "skipped"), unrun, "{}", validation.errors);
}

/// The recursion needs no stack of its own, so only the context save areas would run out.
#[test]
fn endless_recursion_is_a_stack_overflow() {
    let module = r#"(module (func $deep (result i32) (i32.add (call $deep) (call $deep)))
        (func (export "_start") (drop (call $deep))))"#;
    let folder = ccgen_tests::Folder::with(&[("deep.wat", module)]);
    let message = folder.ccgen("run --isa tricore deep.wat").fails(134);
    assert!(message.contains("stk_ovf"), "{message}");
}

/// The product becomes a move of zero, which no longer reads the factor that it overwrites.
#[test]
fn the_checker_lets_a_product_with_zero_overwrite_its_factor() {
    let text = "function %f(i32, i32) -> i32 {
        block0(v0: i32, v1: i32):
            v2 = urem v0, v1
            v3 = iconst.i32 0
            v4 = smulhi v2, v3
            v5 = iadd v4, v1
            return v5
        }
        ; run: %f(7, 4) == 4";
    let folder = ccgen_tests::Folder::with(&[("a.clif", text)]);
    let test = "test --isa tricore a.clif --opt none --check-allocation";
    assert!(folder.ccgen(test).succeeds().starts_with("1 passed"));
}
