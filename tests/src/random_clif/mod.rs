//! Seeded random CLIF programs, for comparing ccgen with Cranelift's interpreter and back ends.

mod campaign;
mod expression;
mod program;
mod text;
mod upstream;
mod vector;

pub use campaign::{Failure, Subject, programs, small_programs, vector_programs};
pub use program::Program;
pub use upstream::Upstream;

use ccgen_model::mask;
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::{Type, types};
use cranelift_interpreter::environment::FunctionStore;
use cranelift_interpreter::interpreter::{Interpreter, InterpreterState};
use cranelift_interpreter::step::ControlFlow;
use fastrand::Rng;

/// The number of argument lists with which each program runs.
pub const RUNS: usize = 3;

/// A number of `width` bits that is often small, or near an end of its signed or unsigned range.
pub fn random_bits(rng: &mut Rng, width: u8) -> u64 {
    let near = rng.i64(-4..=4) as u64;
    let value = match rng.u8(..8) {
        0 | 1 => near,
        2 => (1u64 << (width - 1)).wrapping_add(near),
        3 => (1u64 << rng.u8(..width)).wrapping_add(near),
        4 => (rng.i64(..) >> rng.u8(..64)) as u64,
        _ => rng.u64(..),
    };
    value & mask(width) as u64
}

impl Program {
    /// The arguments of each run.
    pub fn arguments(&self) -> [[i64; 3]; RUNS] {
        let rng = &mut fastrand::Rng::with_seed(!self.seed);
        [(); RUNS].map(|()| [(); 3].map(|()| random_bits(rng, 64) as i64))
    }

    /// The result of each run, according to `cranelift-interpreter`.
    pub fn interpret(&self) -> [i64; RUNS] {
        let text = self.clif(types::I64);
        let functions = cranelift_reader::parse_functions(&text)
            .unwrap_or_else(|error| panic!("{error}\n{text}"));
        let mut store = FunctionStore::default();
        functions.iter().for_each(|function| store.add(function.name.to_string(), function));
        self.arguments().map(|arguments| {
            let state = InterpreterState::default().with_function_store(store.clone());
            match Interpreter::new(state)
                .call_by_name(&format!("%{}", self.entry()), &arguments.map(DataValue::I64))
            {
                Ok(ControlFlow::Return(values)) if let [DataValue::I64(sum)] = values[..] => sum,
                other => panic!("the interpreter gave {other:?} for\n{text}"),
            }
        })
    }

    /// The program as a run test that expects these results.
    pub fn run_test(&self, pointer: Type, results: [i64; RUNS]) -> String {
        let runs = self.arguments().into_iter().zip(results);
        let lines = runs
            .map(|([a, b, c], sum)| format!("; run: %{}({a}, {b}, {c}) == {sum}\n", self.entry()));
        self.clif(pointer) + &lines.collect::<String>()
    }
}
