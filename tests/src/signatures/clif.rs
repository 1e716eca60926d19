//! ccgen's side: `callee_N` for C to call, and `caller_N`, which calls `c_callee_N`.

use super::random::{Case, Value};
use super::{CELL, Platform};
use cranelift_codegen::ir::{AbiParam, types};

/// A case's signature, as Cranelift IR writes it.
pub fn signature(platform: &Platform, case: &Case) -> String {
    let describe = |it: &Value| AbiParam { extension: it.extension, ..AbiParam::new(it.ty) };
    let list = |values: &[Value]| Vec::from_iter(values.iter().map(|it| describe(it).to_string()));
    let (mut parameters, mut results) = (list(&case.parameters), list(&case.results));
    if case.returns_in_memory {
        parameters.insert(0, format!("i{} sret", platform.pointer_bits()));
        results.clear();
    }
    let arrow = if results.is_empty() { "" } else { " -> " };
    format!("({}){arrow}{} system_v", parameters.join(", "), results.join(", "))
}

/// The instructions of a function's one block. `v0` is the address of `given`, and `v1` of `seen`.
struct Body {
    text: String,
    values: usize,
}

impl Body {
    fn new(platform: &Platform) -> Self {
        let mut body = Self { text: String::new(), values: 0 };
        for symbol in ["gv0", "gv1"] {
            body.define(&format!("symbol_value.i{} {symbol}", platform.pointer_bits()));
        }
        body
    }

    fn fresh(&mut self) -> String {
        self.values += 1;
        format!("v{}", self.values - 1)
    }

    fn line(&mut self, instruction: &str) {
        self.text += &format!("    {instruction}\n");
    }

    fn define(&mut self, operation: &str) -> String {
        let name = self.fresh();
        self.line(&format!("{name} = {operation}"));
        name
    }

    /// Reads value `number`. A narrow one is cut from 64 bits, which invites us to leave the rest.
    fn give(&mut self, number: usize, value: &Value) -> String {
        let (bits, offset) = (value.ty.bits(), number * CELL);
        let mut name = self.define(&format!("load.i{} aligned v0+{offset}", bits.max(64)));
        if bits < 64 {
            name = self.define(&format!("ireduce.i{bits} {name}"));
        }
        if value.ty.is_float() {
            name = self.define(&format!("bitcast.{} {name}", value.ty));
        }
        name
    }

    fn see(&mut self, number: usize, value: &Value, name: &str) {
        let (bits, offset) = (value.ty.bits(), number * CELL);
        if value.ty == types::I128 {
            return self.line(&format!("store aligned {name}, v1+{offset}"));
        }
        let name = match value.ty.is_float() {
            true => self.define(&format!("bitcast.i{bits} {name}")),
            false => name.to_owned(),
        };
        for (extend, offset) in [("sextend", offset), ("uextend", offset + 8)] {
            let wide =
                if bits < 64 { self.define(&format!("{extend}.i64 {name}")) } else { name.clone() };
            self.line(&format!("store aligned {wide}, v1+{offset}"));
        }
    }
}

fn callee(platform: &Platform, id: usize, case: &Case) -> String {
    let mut body = Body::new(platform);
    let structure = case.returns_in_memory.then(|| body.fresh());
    let mut parameters =
        Vec::from_iter(structure.iter().map(|it| format!("{it}: i{}", platform.pointer_bits())));
    for (number, value) in case.parameters.iter().enumerate() {
        let name = body.fresh();
        body.see(number, value, &name);
        parameters.push(format!("{name}: {}", value.ty));
    }
    let mut results = Vec::new();
    for (field, value) in case.results.iter().enumerate() {
        let name = body.give(case.parameters.len() + field, value);
        match &structure {
            Some(address) => body.line(&format!("store aligned {name}, {address}+{}", 8 * field)),
            None => results.push(name),
        }
    }
    body.line(&format!("return {}", results.join(", ")));
    format!(
        "function %callee_{id}{} {{\n{}block0({}):\n{}}}\n",
        signature(platform, case),
        symbols(id),
        parameters.join(", "),
        body.text
    )
}

fn caller(platform: &Platform, id: usize, case: &Case) -> String {
    let (mut body, word) = (Body::new(platform), platform.pointer_bits());
    let structure = case.returns_in_memory.then(|| body.define(&format!("stack_addr.i{word} ss0")));
    let mut arguments = Vec::from_iter(structure.clone());
    arguments.extend(case.parameters.iter().enumerate().map(|(n, value)| body.give(n, value)));
    let call = match case.is_indirect {
        true => format!("call_indirect sig0, {}", body.define(&format!("func_addr.i{word} fn0"))),
        false => "call fn0".into(),
    };
    let call = format!("{call}({})", arguments.join(", "));
    let results = Vec::from_iter(case.results.iter().map(|_| body.fresh()));
    if structure.is_none() && !results.is_empty() {
        body.line(&format!("{} = {call}", results.join(", ")));
    } else {
        body.line(&call);
    }
    for (field, (name, value)) in results.iter().zip(&case.results).enumerate() {
        if let Some(address) = &structure {
            body.line(&format!("{name} = load.i64 aligned {address}+{}", 8 * field));
        }
        body.see(case.parameters.len() + field, value, name);
    }
    let slot = structure.map(|_| format!("    ss0 = explicit_slot {}\n", 8 * results.len()));
    format!(
        "function %caller_{id}() system_v {{\n{}{}    sig0 = {}\n    fn0 = %c_callee_{id} sig0\n\
         block0:\n{}    return\n}}\n",
        slot.unwrap_or_default(),
        symbols(id),
        signature(platform, case),
        body.text
    )
}

fn symbols(id: usize) -> String {
    format!("    gv0 = symbol colocated %given_{id}\n    gv1 = symbol colocated %seen\n")
}

pub fn program(platform: &Platform, cases: &[Case]) -> String {
    let both = |(id, case)| callee(platform, id, case) + &caller(platform, id, case);
    cases.iter().enumerate().map(both).collect()
}
