//! A function's operators to IR.

pub mod atomic;
mod call;
mod control;
pub mod exception;
pub mod fuel;
mod intrinsic;
mod memory;
pub mod numeric;
pub mod storage;
mod vector;

use crate::access::{Access, Accesses};
use crate::emitter::{Emitter, Values};
use crate::layout::Field;
use crate::plan::Plan;
use crate::value::Ty;
use crate::{Error, Goal, bounds, stack, trap};
use ccgen_narrow::Assumption;
use control::Frame;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Function, InstBuilder, SigRef, SourceLoc, Value};
use cranelift_frontend::Variable;
use fuel::{Account, Toll};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use wasmparser::{FunctionBody, Operator};

/// What can be settled only when the whole of a function is known.
pub struct Unsettled {
    accesses: Vec<Accesses>,
    tolls: Vec<Toll>,
}

impl Unsettled {
    /// Completes the function, and gives what may be assumed of its addresses.
    pub fn settle(mut self, plan: &Plan, function: &mut Function) -> Vec<Assumption> {
        let accesses = self.accesses.iter_mut().flat_map(|memory| &mut memory.all);
        for limit in accesses.filter_map(|access| access.safe_limit.as_mut()) {
            *limit = function.dfg.resolve_aliases(*limit);
        }
        function.dfg.resolve_all_aliases();
        fuel::prepay(function, &self.tolls);
        let assumptions =
            self.accesses.iter().flat_map(|it| it.assumptions(plan, function)).collect();
        self.accesses.into_iter().for_each(|accesses| accesses.resolve(plan, function));
        assumptions
    }
}

/// Builds a function that has a body.
pub fn function(mut emitter: Emitter, index: u32, body: &FunctionBody) -> Result<Unsettled, Error> {
    let plan = emitter.plan;
    emitter.set_srcloc(SourceLoc::new(body.range().start as u32));
    stack::limit(&mut emitter, !plan.survey.functions[&index].is_leaf());
    let bases =
        (0..plan.wasm.memories.len() as u32).map(|it| emitter.memory_base(it)).collect::<Vec<_>>();
    let has_limit =
        plan.is_checked() && plan.options.goal == Goal::Speed && bounds::has_safe_limit(plan);
    let mut translator = Translator {
        safe_limit: has_limit.then(|| emitter.declare_var(I32)),
        e: emitter,
        function: index,
        stack: Vec::new(),
        frames: Vec::new(),
        locals: FxHashMap::default(),
        inlined_frame: None,
        dead: None,
        fuel: None,
        account: Account::default(),
        accesses: BTreeMap::new(),
        tolls: Vec::new(),
        signatures: FxHashMap::default(),
        intrinsic_results: FxHashMap::default(),
    };
    translator.open_account();
    translator.reload_safe_limit();
    let parameters = translator.e.parameters.clone();
    translator.body(index, body, &parameters)?;
    if translator.dead.is_none() {
        translator.return_results();
    }
    let Translator { mut e, accesses, tolls, .. } = translator;
    let complete = |(memory, all)| {
        let size = e.field(Field::MemorySize(memory));
        Accesses { memory, all, base: bases[memory as usize], size }
    };
    let accesses = accesses.into_iter().map(complete).collect();
    e.finish();
    Ok(Unsettled { accesses, tolls })
}

/// Whether an operator on values or on a place in memory can trap.
pub fn may_trap(operator: &Operator) -> bool {
    memory::transfer(operator).is_some()
        || numeric::partial(operator).is_some()
        || vector::transfer(operator).is_some()
}

#[derive(Clone, Copy)]
enum Local {
    Lasting(Variable),
    /// Its last value. It is always set between a join and a use, so it needs no place in SSA form.
    Passing(Value),
}

struct Translator<'a> {
    e: Emitter<'a>,
    function: u32,
    stack: Vec<Value>,
    frames: Vec<Frame>,
    locals: FxHashMap<u32, Local>,
    /// The frame that `return` leaves, while another function's body is being inlined.
    inlined_frame: Option<usize>,
    /// In code that cannot be reached, the number of constructs that were opened in it.
    dead: Option<u32>,
    /// [`Field::SafeLimit`], if checks use it.
    safe_limit: Option<Variable>,
    /// [`Field::Fuel`], if the function is metered.
    fuel: Option<Variable>,
    account: Account,
    /// The accesses to each memory.
    accesses: BTreeMap<u32, Vec<Access>>,
    tolls: Vec<Toll>,
    signatures: FxHashMap<u32, SigRef>,
    /// What each intrinsic last gave, where its results are imported one by one.
    intrinsic_results: FxHashMap<String, Vec<Variable>>,
}

impl Translator<'_> {
    /// Translates a body at the present place, and leaves its results on the stack.
    fn body(&mut self, index: u32, body: &FunctionBody, arguments: &[Value]) -> Result<(), Error> {
        let outer_locals = std::mem::take(&mut self.locals);
        self.declare_locals(index, body, arguments)?;
        self.open_body(index);
        for item in body.get_operators_reader()?.into_iter_with_offsets() {
            let (operator, offset) = item?;
            self.e.set_srcloc(SourceLoc::new(offset as u32));
            if self.dead.is_some() {
                self.skip(&operator);
            } else {
                let is_structure = matches!(
                    operator,
                    Operator::Block { .. } | Operator::Loop { .. } | Operator::End | Operator::Nop
                );
                self.account.owed += i64::from(!is_structure);
                self.operator(operator, offset)?;
            }
        }
        self.locals = outer_locals;
        Ok(())
    }

    fn declare_locals(
        &mut self,
        index: u32,
        body: &FunctionBody,
        arguments: &[Value],
    ) -> Result<(), Error> {
        let mut declarations = body.get_locals_reader()?;
        let (mut declared, mut zero) = (arguments.len() as u32, None);
        for &local in &self.e.plan.survey.functions[&index].lasting_locals {
            while local >= declared {
                let (count, ty) = declarations.read()?;
                declared += count;
                zero = (local < declared).then(|| self.e.constant(Ty::of(ty).clif(), 0));
            }
            let value = match zero {
                // One zero for several vectors would give them all the same lanes.
                Some(zero) if self.e.type_of(zero).is_vector() => self.e.vector([0; 16]),
                Some(zero) => zero,
                None => arguments[local as usize],
            };
            let ty = self.e.func.dfg.value_type(value);
            let variable = self.e.declare_var(ty);
            self.e.def_var(variable, value);
            self.locals.insert(local, Local::Lasting(variable));
        }
        Ok(())
    }

    fn operator(&mut self, operator: Operator, offset: u64) -> Result<(), Error> {
        use Operator::*;
        match operator {
            Nop => {}
            Drop => drop(self.pop()),
            LocalGet { local_index } => {
                let value = match self.locals[&local_index] {
                    Local::Lasting(variable) => self.e.use_var(variable),
                    Local::Passing(value) => value,
                };
                self.stack.push(value);
            }
            LocalSet { local_index } | LocalTee { local_index } => {
                let value = self.pop();
                match self.locals.entry(local_index).or_insert(Local::Passing(value)) {
                    Local::Lasting(variable) => self.e.def_var(*variable, value),
                    Local::Passing(last) => *last = value,
                }
                self.stack.extend(matches!(operator, LocalTee { .. }).then_some(value));
            }
            Select | TypedSelect { .. } => {
                let (condition, holds) = self.pop_condition();
                let [x, y] = self.pop_array();
                let (x, y) = if holds { (x, y) } else { (y, x) };
                self.stack.push(self.e.ins().select(condition, x, y));
            }
            Call { function_index } => self.call(function_index)?,
            ReturnCall { function_index } => self.tail_call(function_index)?,
            CallIndirect { type_index, table_index } => {
                self.call_indirect(type_index, Some(table_index));
            }
            ReturnCallIndirect { type_index, table_index } => {
                self.tail_call_indirect(type_index, Some(table_index));
            }
            CallRef { type_index } => self.call_indirect(type_index, None),
            ReturnCallRef { type_index } => self.tail_call_indirect(type_index, None),
            RefAsNonNull => {
                let reference = self.pop();
                self.e.ins().trapz(reference, trap::NULL_REFERENCE);
                self.stack.push(reference);
            }
            Throw { tag_index } => self.throw(tag_index),
            ThrowRef => self.throw_reference(),
            _ if self.numeric(&operator) || self.transfer(&operator) => {}
            _ if self.control(&operator)? || self.storage(&operator) => {}
            _ if self.vector(&operator) || self.atomic(&operator) || self.wide(&operator) => {}
            _ => return Err(Error::Unsupported { offset, message: format!("{operator:?}") }),
        }
        Ok(())
    }

    fn return_results(&mut self) {
        let results = self.pop_many(self.e.func.signature.returns.len());
        self.close_account();
        self.e.ins().return_(&results);
        self.dead = Some(0);
    }

    fn pop(&mut self) -> Value {
        self.stack.pop().expect("the function is valid")
    }

    fn pop_array<const N: usize>(&mut self) -> [Value; N] {
        let values = self.pop_many(N);
        std::array::from_fn(|index| values[index])
    }

    fn pop_many(&mut self, count: usize) -> Values {
        self.stack.drain(self.stack.len() - count..).collect()
    }

    /// Loading anew after each call keeps the value current, and out of callee-saved registers.
    fn reload_safe_limit(&mut self) {
        if let Some(variable) = self.safe_limit {
            let limit = self.e.load_field(I32, Field::SafeLimit);
            self.e.def_var(variable, limit);
        }
    }
}
