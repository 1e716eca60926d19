//! The float and wide-integer operations of a target, against the host's.
//!
//! Each is reached through its CLIF opcode, so the legaliser and the back end are tested with it.

mod host;

pub use host::{Kind, cases, kinds};

use crate::targets::{Runner, model};
use ccgen_backend::helpers::Helper;
use std::io::{Seek, Write};
use std::path::Path;

/// The bytes of a case: the operation's number and three operands. The result replaces the number.
const RECORD: usize = 64;
/// The cases that the program reads at once.
const BATCH: usize = 64;
/// The helpers that one program has room for, on a machine with 16-bit addresses.
const FEW: usize = 12;

/// The helpers that compute a value from values.
pub fn arithmetic_helpers() -> Vec<Helper> {
    Helper::all().into_iter().filter(|&helper| kinds(helper).is_some()).collect()
}

fn type_name(kind: Kind) -> String {
    format!("{}{}", if matches!(kind, Kind::Float(_)) { 'f' } else { 'i' }, kind.bits())
}

fn opcode(helper: Helper) -> String {
    let name = format!("{helper:?}").to_lowercase();
    let stem = name.split('(').next().unwrap();
    let to = type_name(kinds(helper).unwrap().1);
    match stem {
        "feq" | "flt" | "fle" | "fone" | "ford" => format!("fcmp {}", &stem[1..]),
        "fpromote" | "fdemote" => format!("{stem}.{to}"),
        "fromsint" | "fromuint" => format!("fcvt_from_{}.{to}", &stem[4..]),
        "tosintsat" | "touintsat" => format!("fcvt_to_{}_sat.{to}", &stem[2..6]),
        _ => stem.to_owned(),
    }
}

/// A program that reads cases from standard input and writes them back with their results. A
/// pointer is a `word`, and crosses a call of the host as an `int`.
fn program(helpers: &[Helper], word: &str, int: &str) -> String {
    let flags = "little notrap aligned";
    let (mut table, mut blocks) = (Vec::new(), String::new());
    for (helper, block) in helpers.iter().copied().zip(10..) {
        table.push(format!("block{block}"));
        blocks += &format!("block{block}:\n");
        let mut operands = Vec::new();
        for (kind, at) in kinds(helper).unwrap().0.into_iter().zip(1..) {
            blocks += &format!("v{block}{at} = load.{} {flags} v10+{}\n", type_name(kind), 16 * at);
            operands.push(format!("v{block}{at}"));
        }
        blocks += &format!("v{block}0 = {} {}\n", opcode(helper), operands.join(", "));
        blocks += &format!("store {flags} v{block}0, v10\njump block3\n");
    }
    let [reduce, extend] = if int == word { ["bitcast"; 2] } else { ["ireduce", "uextend"] };
    let (size, table) = (RECORD * BATCH, table.join(", "));
    format!(
        "function %__ccgen_main() system_v {{
            ss0 = explicit_slot {size}, align = 16
            fn0 = %__ccgen_read({int}, {int}, {int}) -> {int} system_v
            fn1 = %__ccgen_write({int}, {int}, {int}) -> {int} system_v
            fn2 = %__ccgen_exit({int}) system_v
        block0:
            v0 = iconst.{int} 0
            v1 = iconst.{int} 1
            v2 = stack_addr.{word} ss0
            v3 = iconst.{int} {size}
            v4 = iconst.{word} {RECORD}
            jump block1
        block1:
            v7 = {reduce}.{int} v2
            v5 = call fn0(v0, v7, v3)
            v8 = {extend}.{word} v5
            v6 = iadd v2, v8
            brif v5, block2(v2), block5
        block2(v10: {word}):
            v11 = load.i32 {flags} v10
            br_table v11, block5, [{table}]
        {blocks}block3:
            v12 = iadd v10, v4
            v13 = icmp ult v12, v6
            brif v13, block2(v12), block4
        block4:
            v14 = call fn1(v1, v7, v5)
            jump block1
        block5:
            call fn2(v0)
            return
        }}\n"
    )
}

/// The programs for all helpers, compiled for one target.
pub struct Calculator {
    runner: Runner,
    /// Each with the helpers that it has.
    executables: Vec<(Vec<Helper>, tempfile::TempPath)>,
}

impl Calculator {
    /// Compiles the programs.
    pub fn new(runner: Runner) -> Self {
        let (bits, all) = (model(&runner.target).address_width, arithmetic_helpers());
        let (word, int) = (format!("i{}", bits.max(32)), format!("i{bits}"));
        let compile =
            |some: &[Helper]| (some.into(), runner.executable(&program(some, &word, &int)));
        let executables =
            all.chunks(if bits < 32 { FEW } else { all.len() }).map(compile).collect();
        Self { runner, executables }
    }

    /// Runs the edge cases and `count` random ones of each helper. Gives the number of cases, and a
    /// line for each whose result is not the host's.
    pub fn compare(&self, helpers: &[Helper], seed: u64, count: usize) -> (usize, Vec<String>) {
        let (mut compared, mut wrong) = (0, Vec::new());
        for (all, executable) in &self.executables {
            let own = Vec::from_iter(helpers.iter().copied().filter(|it| all.contains(it)));
            if own.is_empty() {
                continue;
            }
            let (count, lines) = self.run(all, executable, &own, seed, count);
            compared += count;
            wrong.extend(lines);
        }
        (compared, wrong)
    }

    /// The same for some `helpers` of the program that has `all`.
    fn run(
        &self,
        all: &[Helper],
        executable: &Path,
        helpers: &[Helper],
        seed: u64,
        count: usize,
    ) -> (usize, Vec<String>) {
        let of = |&helper: &Helper| cases(helper, seed, count).map(move |case| (helper, case));
        let cases: Vec<_> = helpers.iter().flat_map(of).collect();
        let mut input = std::io::BufWriter::new(tempfile::tempfile().unwrap());
        for &(helper, ([a, b, c], _)) in &cases {
            let number = all.iter().position(|&other| other == helper).unwrap() as u128;
            input.write_all([number, a, b, c].map(u128::to_le_bytes).as_flattened()).unwrap();
        }
        let mut input = input.into_inner().unwrap();
        input.rewind().unwrap();
        let output = crate::targets::output(self.runner.command(executable).stdin(input));
        assert_eq!(output.len(), RECORD * cases.len());
        let wrong = cases.iter().zip(output.chunks(RECORD)).filter_map(
            |(&(helper, (operands, host)), record)| {
                let (inputs, kind) = kinds(helper)?;
                let ours = u128::from_le_bytes(record[..16].try_into().unwrap()) & kind.mask();
                let operands = &operands[..inputs.len()];
                (!kind.agrees(ours, host)).then(|| {
                    format!("{helper:?} of {operands:x?}: ours {ours:x}, the host's {host:x}")
                })
            },
        );
        (cases.len(), wrong.collect())
    }
}
