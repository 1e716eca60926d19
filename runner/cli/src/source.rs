//! Telling the kinds of input apart, by content.

use crate::clif::ClifFile;
use crate::input::Input;
use crate::messages::at_line;
use anyhow::{Result, bail};

const MAKE_WASM: &str = "clang --target=wasm32-wasi -O3 program.c -o program.wasm";

/// A program as a command is given it.
pub enum Source {
    /// Cranelift IR.
    Clif(ClifFile),
    /// A WebAssembly module in binary form, whichever form it came in.
    Wasm(Vec<u8>),
    /// An ELF file.
    Elf(Vec<u8>),
}

impl Source {
    /// Recognises and parses an input.
    pub fn parse(input: Input) -> Result<Self> {
        let name = &input.name;
        match input.bytes.as_slice() {
            [0, b'a', b's', b'm', ..] => return Ok(Self::Wasm(input.bytes)),
            [0x7f, b'E', b'L', b'F', ..] => return Ok(Self::Elf(input.bytes)),
            [b'B', b'C', 0xc0, 0xde, ..] => {
                bail!("`{name}` is LLVM bitcode\n  = help: make WebAssembly instead: {MAKE_WASM}")
            }
            bytes if bytes.starts_with(b"!<arch>\n") => {
                bail!("`{name}` is a library archive\n  = help: link it into a module: {MAKE_WASM}")
            }
            _ => {}
        }
        let text = input.text()?;
        if is_wat(&text) {
            return wat_to_binary(name, &text).map(Self::Wasm);
        }
        ClifFile::parse(name, &text).map(Self::Clif).map_err(|error| match other_language(&text) {
            Some((what, help)) => {
                anyhow::anyhow!(
                    "`{name}` looks like {what}, not CLIF or WebAssembly\n  = help: {help}"
                )
            }
            None => error,
        })
    }
}

/// Whether the first thing after any line comments is a parenthesis.
pub fn is_wat(text: &str) -> bool {
    let mut lines = text.lines().map(str::trim_start);
    let first = lines.find(|line| !line.is_empty() && !line.starts_with(';'));
    first.is_some_and(|line| line.starts_with('('))
}

fn wat_to_binary(name: &str, text: &str) -> Result<Vec<u8>> {
    let encode =
        || wast::parser::parse::<wast::Wat>(&wast::parser::ParseBuffer::new(text)?)?.encode();
    encode().map_err(|error: wast::Error| {
        let (line, _) = error.span().linecol_in(text);
        at_line(name, text, line + 1, &error.message())
    })
}

/// What a text that is not CLIF may be, and what to do with it.
fn other_language(text: &str) -> Option<(&'static str, String)> {
    let starts = |words: &[&str]| {
        text.lines().any(|line| words.iter().any(|word| line.trim_start().starts_with(word)))
    };
    if starts(&["function %", "function u"]) {
        None
    } else if starts(&["instruction set architecture", "application binary interface"]) {
        Some(("a processor description", "give it to `--isa`".into()))
    } else if starts(&["define ", "target triple"]) {
        Some(("LLVM IR", format!("compile it to WebAssembly first: {MAKE_WASM}")))
    } else if starts(&[".text", ".globl", ".global", ".section"]) {
        Some(("assembly", "use `ccgen asm` and `ccgen link`".into()))
    } else if starts(&["#include", "#define", "int ", "void ", "static ", "unsigned ", "typedef "])
    {
        Some(("C source", format!("compile it to WebAssembly first: {MAKE_WASM}")))
    } else if starts(&["fn ", "pub fn "]) {
        Some(("Rust source", "compile it first: rustc --target wasm32-wasip1 -O program.rs".into()))
    } else {
        None
    }
}
