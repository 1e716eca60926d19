//! RISC-V machines by their usual names, each a combination of the shipped extensions.

use crate::{Combination, File, Target};

/// The extensions, which any description can import.
pub(crate) const EXTENSIONS: &[File] = files!("riscv":
    "riscv_a.vadl", "riscv_abi.vadl", "riscv_bits.vadl", "riscv_c.vadl", "riscv_f.vadl",
    "riscv_parts.vadl"
);

/// How a name is formed.
pub(crate) const GRAMMAR: &str = "a RISC-V name is `rv32` or `rv64`; `i`, `e` or `g`; any of `m`, `a`, `f`, `d` and `c` in \
                       that order; and any of `_zba`, `_zbb`, `_zbs` and `_zicond`";

/// The architectures beside `riscv32` and `riscv64` that a target triple can name.
const IN_TRIPLES: [&str; 7] = ["32i", "32imc", "32imac", "32imafc", "32gc", "64imac", "64gc"];

/// The single letters of a name, with `g` spelt out.
fn letters(written: &str) -> Result<String, String> {
    let all = written.strip_prefix('g').map_or(written.to_owned(), |rest| format!("imafd{rest}"));
    let mut order = "mafdc".chars();
    let rest = all.strip_prefix(['i', 'e']).ok_or(GRAMMAR)?;
    rest.chars()
        .all(|letter| order.any(|next| next == letter))
        .then(|| all.clone())
        .ok_or(GRAMMAR.into())
}

/// The machine of a name in lower case, unless that is not RISC-V's.
pub(crate) fn combine(name: &str) -> Option<Result<Combination, String>> {
    let bits = ["32", "64"].into_iter().find(|bits| name.starts_with(&format!("rv{bits}")))?;
    let base = crate::find(&format!("rv{bits}im"))?;
    name.chars()
        .all(|it| it.is_ascii_alphanumeric() || it == '_')
        .then(|| describe(name, bits, base))
}

fn describe(name: &str, bits: &str, base: &'static Target) -> Result<Combination, String> {
    let mut words = name[4..].split('_');
    let written = words.next().unwrap_or_default();
    let (letters, is_64) = (letters(written)?, bits == "64");
    let has = |letter| letters.contains(letter);
    if is_64 && (has('e') || !has('m')) {
        return Err("a 64-bit machine needs `i` and `m`".into());
    }
    if has('d') && !has('f') {
        return Err("`d` needs `f`".into());
    }
    let sized = |narrow, wide| if is_64 { wide } else { narrow };
    let floats = if has('d') { sized("D", "D64") } else { sized("F", "F64") };
    let candidates = [
        (!has('m'), "abi", "WithoutM"),
        (has('a'), "a", sized("A", "A64")),
        (has('f'), "f", floats),
        (has('c'), "c", sized("C32", "C64")),
        (has('c') && has('f') && !is_64, "c", "CF32"),
        (has('c') && has('d'), "c", "CD"),
        (has('e'), "abi", "E"),
        (has('i') && floats == "F" && has('f'), "abi", "SingleArguments"),
        (has('i') && floats == "D", "abi", "DoubleArguments32"),
        (floats == "D64", "abi", "DoubleArguments"),
    ];
    let mut parts = Vec::from_iter(candidates.into_iter().filter(|it| it.0).map(|it| (it.1, it.2)));
    for word in words {
        let part = match word {
            "zba" => sized("Zba", "Zba64"),
            "zbb" => sized("Zbb", "Zbb64"),
            "zbs" => "Zbs",
            "zicond" => "Zicond",
            _ => return Err(GRAMMAR.into()),
        };
        parts.push(("bits", part));
    }

    let (root, own) = (base.name.to_uppercase(), name.to_uppercase());
    let mut text = format!("import {}::{{{root}}}\n", base.name);
    text.extend(parts.iter().map(|(file, part)| format!("import riscv_{file}::{{{part}}}\n")));
    let variant = if IN_TRIPLES.contains(&&*format!("{bits}{written}")) { written } else { "" };
    text += &format!("\n[triple : \"riscv{bits}{variant}-unknown-none-elf\"]\n");
    // Cranelift has flags only for the wider machines.
    let compressed = [(has('c'), "zca"), (has('c') && has('d'), "zcd")];
    let needs =
        letters[1..].chars().map(String::from).chain(name.split('_').skip(1).map(String::from));
    let needs = needs.chain(compressed.into_iter().filter(|it| it.0).map(|it| it.1.into()));
    text.extend(needs.filter(|_| is_64).map(|it| format!("[cranelift needs : \"has_{it}\"]\n")));
    text += &format!("instruction set architecture {own} extending {root}");
    text.extend(parts.iter().map(|part| format!(", {}", part.1)));
    text += " = { }\n";

    // With sixteen registers, Linux takes the number of a system call in another.
    let startup = base.startup().unwrap_or_default();
    let startup = if has('e') { startup.replace("li a7,", "li t0,") } else { startup.to_owned() };
    Ok(Combination { name: name.to_owned(), text, startup, emulator: base.emulator })
}
