//! The suite that is built into the binary: the files of `conformance/`, and tables of every
//! operation on edge values, whose expected results the host computes.

mod floats;
mod integers;
mod memory;

use crate::clif::values;
use crate::input::Input;
use cranelift_codegen::data_value::DisplayDataValues;
use cranelift_codegen::ir::{Type, types};

static WRITTEN: include_dir::Dir = include_dir::include_dir!("$CARGO_MANIFEST_DIR/conformance");

/// What the written files call the type of an address.
const POINTER: &str = "iPTR";

/// What they call an offset in a frame that is past the reach of most instructions, and the size of a slot
/// that ends 8 bytes after it.
const FAR_OFFSET: &str = "FAR_OFFSET";
const FAR_SIZE: &str = "FAR_SIZE";

/// The suite for a machine whose addresses take a `word` in memory.
pub fn files(word: Type) -> Vec<Input> {
    let (pointer, far) = if word == types::I16 { (types::I32, 592) } else { (word, 69992) };
    let written = WRITTEN.files().map(|file| Sheet {
        name: file.path().display().to_string(),
        text: String::from_utf8_lossy(file.contents()).into_owned(),
    });
    let sheets = integers::sheets().into_iter().chain(floats::sheets()).chain(memory::sheets());
    let input = |Sheet { name, text }| Input {
        name: format!("conformance/{name}"),
        bytes: (text.replace(POINTER, &pointer.to_string()))
            .replace(FAR_OFFSET, &far.to_string())
            .replace(FAR_SIZE, &(far + 8).to_string())
            .into(),
    };
    sheets.chain(written).map(input).collect()
}

/// A file of the suite.
struct Sheet {
    name: String,
    text: String,
}

impl Sheet {
    fn new(name: String) -> Self {
        Self { name: name + ".clif", text: String::new() }
    }

    /// Adds a function of `v0`, `v1`, ..., and a run line for each list of arguments. `expected`
    /// gives the bits of the result, or nothing where it is not defined.
    fn add<const N: usize>(
        &mut self,
        name: &str,
        (parameters, result): ([Type; N], Type),
        body: &str,
        arguments: impl IntoIterator<Item = [u128; N]>,
        expected: impl Fn([u128; N]) -> Option<u128>,
    ) {
        let types = parameters.map(|ty| ty.to_string()).join(", ");
        let named: [String; N] = std::array::from_fn(|at| format!("v{at}: {}", parameters[at]));
        let (slots, body) = body.split_once("\n\n").unwrap_or(("", body));
        let named = named.join(", ");
        self.text += &format!("function %{name}({types}) -> {result} {{\n{slots}\n");
        self.text += &format!("block0({named}):\n{body}\n}}\n");
        for bits in arguments {
            let Some(answer) = expected(bits).map(|it| values::from_bits(it, result)) else {
                continue;
            };
            let given: [_; N] =
                std::array::from_fn(|at| values::from_bits(bits[at], parameters[at]));
            let given =
                given.iter().map(|it| DisplayDataValues(std::slice::from_ref(it)).to_string());
            let given = Vec::from_iter(given).join(", ");
            self.text += &format!("; run: %{name}({given}) == {answer}\n");
        }
    }
}

fn each(values: &[u128]) -> impl Iterator<Item = [u128; 1]> {
    values.iter().map(|&value| [value])
}

fn pairs<'a>(left: &'a [u128], right: &'a [u128]) -> impl Iterator<Item = [u128; 2]> + 'a {
    left.iter().flat_map(|&a| right.iter().map(move |&b| [a, b]))
}

/// Three ends for a function that has computed the condition `v5`. Each returns it as an `i8`.
const USES_OF_A_CONDITION: [(&str, &str); 3] = [
    ("value", "return v5"),
    ("select", "v6 = iconst.i8 7\nv7 = iconst.i8 -3\nv8 = select v5, v6, v7\nreturn v8"),
    (
        "branch",
        "brif v5, block1, block2\nblock1:\nv6 = iconst.i8 7\nreturn v6\n\
         block2:\nv7 = iconst.i8 -3\nreturn v7",
    ),
];

/// What one of [`USES_OF_A_CONDITION`] returns.
fn condition_result(usage: &str, holds: bool) -> Option<u128> {
    Some(match (usage, holds) {
        ("value", _) => holds.into(),
        (_, true) => 7,
        (_, false) => -3i128 as u128,
    })
}
