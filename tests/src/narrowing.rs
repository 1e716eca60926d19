//! Random programs that Cranelift's interpreter runs before and after they are narrowed to 16 bits.
//!
//! Their constants lie about the ends of a word, and their loops take steps so large that a few turns
//! pass those ends. They have no memory; the campaigns on WebAssembly cover that.

use crate::campaign::Tally;
use ccgen::suite::Verdict;
use ccgen_narrow::{Interfaces, Unit};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I16, I32, I64};
use cranelift_codegen::ir::{
    AbiParam, ExtFuncData, ExternalName, Function, InstBuilder, Opcode, Signature, TrapCode, Type,
    UserExternalName, UserFuncName, Value,
};
use cranelift_codegen::isa::{self, CallConv, TargetIsa};
use cranelift_codegen::settings;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use cranelift_interpreter::environment::FunctionStore;
use cranelift_interpreter::interpreter::{Interpreter, InterpreterState};
use cranelift_interpreter::step::ControlFlow;
use fastrand::Rng;
use rayon::prelude::*;
use std::cmp::Ordering;
use std::ops::Range;

const FUNCTIONS: u32 = 3;
const VARIABLES: usize = 4;
/// The first so many variables are the parameters, and the results.
const PASSED: usize = 2;
const RUNS: usize = 6;
/// The instructions that a run may take before narrowing, which adds fewer than six for each.
const FUEL: u64 = 4000;

/// Compares the program of each seed. One whose every run is too long, or of which nothing is narrowed, is skipped.
pub fn run(seeds: Range<u64>) -> Tally {
    let isa = isa::lookup_by_name("pulley32")
        .map(|it| it.finish(settings::Flags::new(settings::builder())));
    let isa = isa.expect("Pulley is built in").expect("its default flags are valid");
    seeds.into_par_iter().map(|seed| Tally::of(&format!("seed {seed}"), judge(seed, &*isa))).sum()
}

fn judge(seed: u64, isa: &dyn TargetIsa) -> Verdict {
    let random = &mut Rng::with_seed(seed);
    let functions = Vec::from_iter((0..FUNCTIONS).map(|index| function(index, random, isa)));
    let unit =
        |(index, it): (usize, &Function)| Unit { is_private: index > 0, ..Unit::new(it.clone()) };
    let units = Vec::from_iter(functions.iter().enumerate().map(unit));
    let interfaces = Interfaces::infer(units.clone());
    // The back end narrows each function once more.
    let twice = |unit| Interfaces::default().narrow(Unit::new(interfaces.narrow(unit)));
    let narrowed = Vec::from_iter(units.into_iter().map(twice));
    let text = |all: &[Function]| String::from_iter(all.iter().map(Function::to_string));
    let failure = |what| {
        Verdict::Failed(format!("{what}\n{}\nbecame\n{}", text(&functions), text(&narrowed)))
    };
    if let Some(errors) =
        narrowed.iter().find_map(|it| cranelift_codegen::verify_function(it, isa).err())
    {
        return failure(errors.to_string());
    }
    let mut verdict = Verdict::Skipped("every run is too long".into());
    for _ in 0..RUNS {
        let arguments = [(); PASSED].map(|()| DataValue::I32(number(random)));
        let Some(wanted) = interpret(&functions, &arguments, FUEL) else { continue };
        let got = interpret(&narrowed, &arguments, 7 * FUEL);
        if got.as_ref() != Some(&wanted) {
            return failure(format!("{arguments:?} gives {got:?}, not {wanted}"));
        }
        verdict = Verdict::Passed;
    }
    let words = |all: &[Function]| {
        all.iter()
            .flat_map(|it| it.dfg.values().filter(|&value| it.dfg.value_type(value) == I16))
            .count()
    };
    if words(&narrowed) == words(&functions) {
        Verdict::Skipped("nothing is narrowed".into())
    } else {
        verdict
    }
}

/// The results or the trap, as text, unless the fuel runs out.
fn interpret(functions: &[Function], arguments: &[DataValue], fuel: u64) -> Option<String> {
    // The interpreter finds a callee only by a test's name.
    let named = |function: &Function| {
        let mut function = function.clone();
        ccgen::clif::name_by_symbol(&mut function, ccgen::clif::numbered_symbol);
        function
    };
    let (functions, mut store) =
        (Vec::from_iter(functions.iter().map(named)), FunctionStore::default());
    functions.iter().for_each(|function| store.add(function.name.to_string(), function));
    let mut interpreter = Interpreter::new(InterpreterState::default().with_function_store(store))
        .with_fuel(Some(fuel));
    match interpreter.call_by_name(&functions[0].name.to_string(), arguments).ok()? {
        ControlFlow::Return(values) => Some(format!("{values:?}")),
        other => Some(format!("{other:?}")),
    }
}

fn number(random: &mut Rng) -> i32 {
    const EDGES: [i32; 12] =
        [0, 0, 0, 0, 128, 256, 0x4000, 0x8000, 0x10000, -0x8000, -0x10000, i32::MIN];
    match random.u8(..8) {
        0 => random.i32(..) >> random.u8(..32),
        1 => random.i32(-40..40) << 12,
        2 => random.i32(0..40),
        _ => EDGES[random.usize(..EDGES.len())].wrapping_add(random.i32(-3..=3)),
    }
}

fn function(index: u32, random: &mut Rng, isa: &dyn TargetIsa) -> Function {
    let values = vec![AbiParam::new(I32); PASSED];
    let signature =
        Signature { params: values.clone(), returns: values, call_conv: CallConv::Fast };
    let mut function = Function::with_name_signature(UserFuncName::user(0, index), signature);
    let mut context = FunctionBuilderContext::new();
    let mut code = FunctionBuilder::new(&mut function, &mut context);
    let entry = code.create_block();
    code.append_block_params_for_function_params(entry);
    code.switch_to_block(entry);
    let variables = [(); VARIABLES].map(|()| code.declare_var(I32));
    let mut maker = Maker { code, random, variables, index };
    for (position, variable) in variables.into_iter().enumerate() {
        let value = match maker.code.block_params(entry).get(position).copied() {
            Some(parameter) if maker.random.bool() => maker.cut(parameter),
            Some(parameter) => parameter,
            None => maker.constant(),
        };
        maker.code.def_var(variable, value);
    }
    maker.statements(2);
    let [x, y, z, w] = variables.map(|it| maker.code.use_var(it));
    let results = match index {
        0 => [maker.code.ins().bxor(x, z), maker.code.ins().iadd(y, w)],
        _ => [z, w],
    };
    maker.code.ins().return_(&results);
    maker.code.seal_all_blocks();
    maker.code.finalize(isa.frontend_config());
    function
}

struct Maker<'a> {
    code: FunctionBuilder<'a>,
    random: &'a mut Rng,
    variables: [Variable; VARIABLES],
    index: u32,
}

impl Maker<'_> {
    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.random.usize(..items.len())]
    }

    fn int(&mut self, number: i32) -> Value {
        self.code.ins().iconst(I32, i64::from(number as u32))
    }

    fn constant(&mut self) -> Value {
        let number = number(self.random);
        self.int(number)
    }

    fn binary(&mut self, opcode: Opcode, x: Value, y: Value) -> Value {
        let (inst, dfg) = self.code.ins().Binary(opcode, I32, x, y);
        dfg.first_result(inst)
    }

    /// A part of a value, as a cast in C gives.
    fn cut(&mut self, value: Value) -> Value {
        if self.random.u8(..3) > 0 {
            let mask = self.pick(&[7, 15, 31, 0xff, 0x7fff, 0xffff, 0xffff, 0x1ffff, 0xf000, -2]);
            let mask = self.int(mask);
            return self.code.ins().band(value, mask);
        }
        let ty = self.pick(&[I8, I16]);
        let low = self.code.ins().ireduce(ty, value);
        self.code.ins().sextend(I32, low)
    }

    fn expression(&mut self, depth: u32) -> Value {
        use Opcode::*;
        let choice = self.random.u8(..if depth == 0 { 4 } else { 13 });
        if choice < 3 {
            let variable = self.pick(&self.variables.clone());
            return self.code.use_var(variable);
        }
        if choice == 3 {
            return self.constant();
        }
        let x = self.expression(depth - 1);
        match choice {
            4 | 5 => self.cut(x),
            6 => {
                let y = self.expression(depth - 1);
                let test = if self.random.bool() { self.compare(x, y) } else { self.condition() };
                self.code.ins().select(test, x, y)
            }
            7 => {
                let count =
                    if self.random.bool() { self.expression(depth - 1) } else { self.small(18) };
                let opcode = self.pick(&[Ishl, Ushr, Sshr]);
                self.binary(opcode, x, count)
            }
            8 if self.random.bool() => {
                let (y, opcode) =
                    (self.expression(depth - 1), self.pick(&[Udiv, Sdiv, Urem, Srem]));
                // The interpreter wrongly traps on the least number's remainder by -1.
                let y = if opcode == Srem { self.code.ins().band_imm_s(y, -2) } else { y };
                let is_zero = self.code.ins().icmp_imm_u(IntCC::Equal, y, 0);
                let other = self.int(3);
                let y = self.code.ins().select(is_zero, other, y);
                self.binary(opcode, x, y)
            }
            12 => self.overflowing(x),
            _ => {
                let y = self.expression(depth - 1);
                let opcode =
                    self.pick(&[Iadd, Iadd, Isub, Isub, Imul, Band, Bor, Bxor, Umin, Smax]);
                self.binary(opcode, x, y)
            }
        }
    }

    /// The result or the flag of an operation that can overflow, on any type. An `i64` has no range.
    fn overflowing(&mut self, x: Value) -> Value {
        use Opcode::*;
        let ty = self.pick(&[I8, I16, I32, I64, I64]);
        let (x, y) = (self.resize(x, ty), self.expression(0));
        let y = match self.random.bool() {
            true => self.resize(y, ty),
            false => {
                let bits = i64::from(number(self.random)) as u64 & u64::MAX >> (64 - ty.bits());
                self.code.ins().iconst(ty, bits as i64)
            }
        };
        let opcode = self.pick(&[
            UaddOverflow,
            SaddOverflow,
            UsubOverflow,
            SsubOverflow,
            UmulOverflow,
            SmulOverflow,
        ]);
        let (inst, dfg) = self.code.ins().Binary(opcode, ty, x, y);
        let result = dfg.inst_results(inst)[self.random.usize(..2)];
        self.resize(result, I32)
    }

    fn resize(&mut self, value: Value, to: Type) -> Value {
        match self.code.func.dfg.value_type(value).bits().cmp(&to.bits()) {
            Ordering::Less => self.code.ins().sextend(to, value),
            Ordering::Equal => value,
            Ordering::Greater => self.code.ins().ireduce(to, value),
        }
    }

    fn small(&mut self, end: i32) -> Value {
        let number = self.random.i32(0..end);
        self.int(number)
    }

    fn compare(&mut self, x: Value, y: Value) -> Value {
        let condition = self.pick(IntCC::all());
        self.code.ins().icmp(condition, x, y)
    }

    fn condition(&mut self) -> Value {
        let (x, y) = (self.expression(1), self.expression(0));
        match self.random.u8(..6) {
            0 => x,
            1 => {
                let (z, opcode) = (self.expression(0), self.pick(&[Opcode::Band, Opcode::Bor]));
                let [first, second] = [x, z].map(|it| {
                    let test = self.compare(it, y);
                    self.code.ins().uextend(I32, test)
                });
                self.binary(opcode, first, second)
            }
            _ => self.compare(x, y),
        }
    }

    fn statements(&mut self, depth: u32) {
        for _ in 0..self.random.usize(1..4) {
            let variable = self.pick(&self.variables.clone());
            let value = match self.random.u8(..if depth == 0 { 5 } else { 10 }) {
                0 | 1 => self.expression(2),
                2 | 3 => {
                    let (old, term) = (self.code.use_var(variable), self.expression(1));
                    let opcode = self.pick(&[Opcode::Iadd, Opcode::Isub]);
                    self.binary(opcode, old, term)
                }
                4 => self.call(),
                5 | 6 => {
                    let test = self.condition();
                    self.when(test, |maker| maker.statements(depth - 1));
                    continue;
                }
                _ => {
                    self.repeat(variable, depth - 1);
                    continue;
                }
            };
            self.code.def_var(variable, value);
        }
    }

    fn when(&mut self, test: Value, body: impl FnOnce(&mut Self)) {
        let [then, end] = [(); 2].map(|()| self.code.create_block());
        self.code.ins().brif(test, then, &[], end, &[]);
        self.code.switch_to_block(then);
        body(self);
        self.code.ins().jump(end, &[]);
        self.code.switch_to_block(end);
    }

    /// The last function has none to call, and may trap instead.
    fn call(&mut self) -> Value {
        if self.index + 1 == FUNCTIONS {
            if self.random.u8(..4) == 0 {
                let test = self.condition();
                self.code.ins().trapnz(test, TrapCode::HEAP_OUT_OF_BOUNDS);
            }
            return self.expression(1);
        }
        let callee = UserExternalName::new(0, self.random.u32(self.index + 1..FUNCTIONS));
        let name = ExternalName::user(self.code.func.declare_imported_user_function(callee));
        let signature = self.code.func.signature.clone();
        let signature = self.code.import_signature(signature);
        let callee = self.code.import_function(ExtFuncData {
            name,
            signature,
            colocated: true,
            patchable: false,
        });
        let arguments = [(); PASSED].map(|()| self.expression(1));
        let call = self.code.ins().call(callee, &arguments);
        self.code.inst_results(call)[self.random.usize(..PASSED)]
    }

    /// A loop whose counter goes to a bound that is mostly a few steps away. The body sees it in `variable`.
    fn repeat(&mut self, variable: Variable, depth: u32) {
        let step = self.pick(&[1, 1, 2, 3, 0x1000, 0x4000, 0x4000, 30_000, 0x10000, 1 << 30])
            * self.pick(&[1, -1]);
        let (start, step) = (self.expression(1), self.int(step));
        let (any, most) = (self.expression(0), self.small(8));
        let turns = if self.random.bool() { self.code.ins().band(any, most) } else { most };
        let turns = self.code.ins().iadd_imm_u(turns, 1);
        let distance = self.code.ins().imul(turns, step);
        let bound =
            if self.random.u8(..4) > 0 { self.code.ins().iadd(start, distance) } else { any };
        let guard = if self.random.bool() { self.compare(start, bound) } else { self.int(1) };
        self.when(guard, |maker| {
            let counter = maker.code.declare_var(I32);
            let [head, end] = [(); 2].map(|()| maker.code.create_block());
            maker.code.def_var(counter, start);
            maker.code.ins().jump(head, &[]);
            maker.code.switch_to_block(head);
            let old = maker.code.use_var(counter);
            maker.code.def_var(variable, old);
            maker.statements(depth);
            let next = maker.code.ins().iadd(old, step);
            maker.code.def_var(counter, next);
            if maker.random.u8(..4) == 0 {
                let (test, rest, to) =
                    (maker.condition(), maker.code.create_block(), maker.pick(&[head, end, end]));
                maker.code.ins().brif(test, to, &[], rest, &[]);
                maker.code.switch_to_block(rest);
            }
            let mut sides = [maker.pick(&[next, next, old]), bound];
            if maker.random.u8(..5) == 0 {
                let mask = maker.pick(&[0xff, 0xffff]);
                sides = sides.map(|it| maker.code.ins().band_imm_u(it, mask));
            }
            let test = match maker.random.bool() {
                true => maker.code.ins().icmp(IntCC::NotEqual, sides[0], sides[1]),
                false => maker.compare(sides[0], sides[1]),
            };
            maker.code.ins().brif(test, head, &[], end, &[]);
            maker.code.switch_to_block(end);
        });
    }
}
