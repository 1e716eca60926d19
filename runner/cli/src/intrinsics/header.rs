//! The C header that declares a machine's intrinsics.
//!
//! A constant must reach the import as it was written, at any level of optimisation. So nothing here is
//! an inline function: an intrinsic is the import itself, or a macro around it.

use super::Catalogue;
use ccgen_analysis::{Intrinsic, Parameter, intrinsic_names};
use ccgen_model::InstructionId;
use ccgen_wasm::{INTRINSIC_MODULE, IntrinsicType, ValueType};
use rayon::prelude::*;
use std::collections::BTreeMap;

const VECTOR: &str = "__ccgen_v128";

/// A description's text as part of a comment.
fn commented(text: &str) -> String {
    text.replace(char::is_control, " ").replace("*/", "* /").replace("/*", "/ *")
}

fn c_type(ty: IntrinsicType, is_signed: bool) -> &'static str {
    match (ty, is_signed) {
        (IntrinsicType::Scalar(ValueType::I32), false) => "uint32_t",
        (IntrinsicType::Scalar(ValueType::I32), true) => "int32_t",
        (IntrinsicType::Scalar(ValueType::F32), _) => "float",
        (IntrinsicType::Scalar(ValueType::F64), _) => "double",
        (IntrinsicType::Scalar(_), false) => "uint64_t",
        (IntrinsicType::Scalar(_), true) => "int64_t",
        (IntrinsicType::Short, _) => "uint16_t",
        (IntrinsicType::Address, _) => "void *",
        _ => VECTOR,
    }
}

/// One intrinsic, in C's terms.
struct Entry<'a> {
    name: &'a str,
    intrinsic: Intrinsic,
    import: ccgen_wasm::Intrinsic,
}

impl Entry<'_> {
    fn comment(&self, instruction: &str) -> String {
        let mut constants = 0..;
        let parameters = self.intrinsic.parameters.iter().map(|parameter| match parameter {
            Parameter::Value(value) => value.name.clone(),
            Parameter::Constant { name, .. } => {
                format!(
                    "{name}: a constant {}",
                    self.intrinsic.range(constants.next().unwrap_or(0))
                )
            }
        });
        let mut text = format!("{instruction}({})", Vec::from_iter(parameters).join("; "));
        let results = Vec::from_iter(self.intrinsic.results.iter().map(|it| it.name.as_str()));
        if !results.is_empty() {
            text += &format!(" -> {}", results.join(", "));
        }
        if let Some(hazard) = &self.import.hazard {
            text += &format!(". Only with --memory flat: {hazard}.");
        }
        format!("/* {} */\n", commented(&text))
    }

    fn parameter_types(&self) -> Vec<&'static str> {
        let is_signed = |it: &Parameter| matches!(it, Parameter::Constant { is_signed: true, .. });
        let parameters = self.import.parameters.iter().zip(&self.intrinsic.parameters);
        parameters.map(|(&ty, parameter)| c_type(ty, is_signed(parameter))).collect()
    }

    fn declaration(
        &self,
        function: &str,
        import: &str,
        result: &str,
        parameters: &[&str],
    ) -> String {
        // Clang may drop, merge and hoist a call that depends on its operands alone.
        let is_pure = self.intrinsic.is_pure() && self.import.results.len() == 1;
        let pure = if is_pure { " __attribute__((__const__))" } else { "" };
        let parameters = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
        let space = if result.ends_with('*') { "" } else { " " };
        format!("__CCGEN_ISA(\"{import}\"){pure} {result}{space}{function}({parameters});\n")
    }

    fn code(&self) -> String {
        let (name, parameters) = (self.name, self.parameter_types());
        let results = Vec::from_iter(self.import.results.iter().map(|&ty| c_type(ty, false)));
        let first = results.first().copied().unwrap_or("void");
        let types = &self.import.parameters;
        if results.len() < 2
            && types.iter().all(|it| matches!(it, IntrinsicType::Scalar(_) | IntrinsicType::Short))
        {
            return self.declaration(&format!("isa_{name}"), name, first, &parameters);
        }
        // An address may be any pointer or an integer, and a vector may have any lanes.
        let argument = |(at, &ty): (usize, &IntrinsicType)| match ty {
            IntrinsicType::Scalar(_) | IntrinsicType::Short => format!("(_{at})"),
            IntrinsicType::Address => format!("(void *)(uintptr_t)(_{at})"),
            _ => format!("({VECTOR})(_{at})"),
        };
        let formals = Vec::from_iter((0..types.len()).map(|at| format!("_{at}"))).join(", ");
        let arguments = Vec::from_iter(types.iter().enumerate().map(argument)).join(", ");
        let function = |result: usize| format!("__ccgen_isa{result}_{name}");
        let call = format!("{}({arguments})", function(0));
        if results.len() < 2 {
            let declaration = self.declaration(&function(0), name, first, &parameters);
            return format!("{declaration}#define isa_{name}({formals}) {call}\n");
        }
        let (mut text, mut members, mut steps) = (String::new(), String::new(), String::new());
        for (at, ty) in results.into_iter().enumerate() {
            let parameters = if at == 0 { &parameters[..] } else { &[] };
            text += &self.declaration(&function(at), &format!("{name}.{at}"), ty, parameters);
            members += &format!(" {ty} r{at};");
            let value = if at == 0 { call.clone() } else { function(at) + "()" };
            steps += &format!(" \\\n    __results.r{at} = {value};");
        }
        text + &format!(
            "struct isa_{name}_results {{{members} }};\n#define isa_{name}({formals}) __extension__({{ \\\n    \
             struct isa_{name}_results __results;{steps} \\\n    __results; }})\n"
        )
    }

    fn text(&self, instruction: &str) -> String {
        let mut types = self.import.parameters.iter().chain(&self.import.results);
        match types.any(|&it| it == IntrinsicType::Vector) {
            true => format!(
                "{}#ifdef __wasm_simd128__\n{}#endif\n",
                self.comment(instruction),
                self.code()
            ),
            false => self.comment(instruction) + &self.code(),
        }
    }
}

/// The header for every instruction that a module can call.
pub(crate) fn header(catalogue: &Catalogue) -> String {
    let (isa, names) = (&catalogue.machine.isa, intrinsic_names(&catalogue.machine.isa));
    // An 8-bit machine's compounds come after its own instructions.
    let own = catalogue.machine.description().instructions.len();
    let entries = names[..own].par_iter().enumerate().map(|(at, name)| {
        let (intrinsic, import) = catalogue.import(InstructionId::new(at), name)?;
        Ok(Entry { name, intrinsic, import }.text(&isa.instructions[at].name))
    });
    let entries: Vec<Result<String, &str>> = entries.collect();
    let mut text = format!(
        r#"/* Generated by ccgen: the instructions of {}, for C that is compiled to WebAssembly. */
#ifndef CCGEN_INTRINSICS_H
#define CCGEN_INTRINSICS_H

#include <stdint.h>

#ifndef __wasm__
#error "these intrinsics are imports that ccgen compiles: build with --target=wasm32"
#endif

/* Two calls that were merged into one would no longer have constants. */
#define __CCGEN_ISA(name) \
    __attribute__((__import_module__("{INTRINSIC_MODULE}"), __import_name__(name), __nomerge__))

#ifdef __wasm_simd128__
typedef int32_t {VECTOR} __attribute__((__vector_size__(16), __aligned__(16)));
#endif

#ifdef __cplusplus
extern "C" {{
#endif
"#,
        commented(&isa.name)
    );
    let mut missing = BTreeMap::<&str, Vec<String>>::new();
    for (instruction, entry) in isa.instructions.iter().zip(entries) {
        match entry {
            Ok(entry) => text += &format!("\n{entry}"),
            Err(why) => missing.entry(why).or_default().push(commented(&instruction.name)),
        }
    }
    for (why, names) in missing {
        let names = crate::messages::wrapped(&names, "   ");
        text += &format!("\n/* None of these has an intrinsic, as {why}:\n{names} */\n");
    }
    text + "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n"
}
