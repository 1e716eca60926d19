//! The symbol of each function and data object.

use crate::RESULTS_SYMBOL;
use crate::module::{Code, Foreign};
use crate::plan::{Datum, Plan, Routine};
use cranelift_module::Linkage;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// Symbols of the start-up code and the linker, which a function of the module must not take.
const RESERVED: [&str; 8] = [
    "_start",
    "__stack_top",
    "__stack_bottom",
    "__bss_start",
    "__bss_end",
    "__data_start",
    "__data_end",
    "__data_load",
];
const RUNTIME_PREFIX: &str = "__ccgen";
const MAX_NAME_BYTES: usize = 200;

pub struct Symbol {
    pub name: String,
    pub linkage: Linkage,
}

pub struct Names {
    pub routines: BTreeMap<Routine, Symbol>,
    pub data: BTreeMap<Datum, Symbol>,
}

impl Names {
    pub fn new(plan: &Plan) -> Self {
        let mut namer = Namer {
            plan,
            taken: RESERVED.into_iter().map(|name| (name.into(), 1)).collect(),
            imports: FxHashMap::default(),
            export_names: (plan.wasm.usable_exports())
                .filter_map(|e| Some((plan.wasm.exported_function(e)?, e)))
                .collect(),
        };
        // The names that others link against are chosen first.
        let (local, shared): (Vec<_>, Vec<_>) =
            plan.routines().into_iter().partition(|r| matches!(r, Routine::Function(_)));
        let mut routines: BTreeMap<_, _> =
            shared.into_iter().map(|routine| (routine, namer.routine(routine))).collect();
        let data = plan.data().into_iter().map(|datum| (datum, namer.datum(datum))).collect();
        routines.extend(local.into_iter().map(|routine| (routine, namer.routine(routine))));
        Self { routines, data }
    }
}

/// The text with `_` for each character that cannot be in a C identifier.
pub fn identifier(text: &str) -> String {
    let kept = text.chars().take(MAX_NAME_BYTES);
    let name: String = kept.map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    if name.starts_with(|c: char| !c.is_ascii_digit()) { name } else { format!("_{name}") }
}

struct Namer<'a> {
    plan: &'a Plan<'a>,
    /// Each name in use, with the last number that was tried after it.
    taken: FxHashMap<String, u32>,
    /// The symbols of imported functions, by their origin and type.
    imports: FxHashMap<(Foreign<'a>, u32), String>,
    export_names: FxHashMap<u32, u32>,
}

impl Namer<'_> {
    fn routine(&mut self, routine: Routine) -> Symbol {
        let (wasm, prefix) = (&self.plan.wasm, &self.plan.options.prefix);
        let internal = |name: &str| fixed(format!("{RUNTIME_PREFIX}_wasm_{name}"), Linkage::Local);
        match routine {
            Routine::Main => fixed("__ccgen_main", Linkage::Export),
            Routine::TrapHandler => fixed("__ccgen_trap", Linkage::Export),
            Routine::Host(host) => fixed(host.symbol(), Linkage::Import),
            Routine::Instantiate => internal("instantiate"),
            Routine::Copy => internal("copy"),
            Routine::Fill => internal("fill"),
            Routine::FillReferences => internal("fill_references"),
            Routine::Grow => internal("grow"),
            Routine::Step(export) => internal(&format!("step{export}")),
            Routine::LibraryInit => self.unique(&format!("{prefix}_init"), Linkage::Export),
            Routine::LibraryMemory => self.unique(&format!("{prefix}_memory"), Linkage::Export),
            Routine::Export(export) => {
                let name = wasm.exports[export as usize].name;
                self.unique(&format!("{prefix}_{name}"), Linkage::Export)
            }
            Routine::Foreign(function) => self.imported_function(function),
            Routine::Function(function) => {
                let exported = self.export_names.get(&function);
                let name = match wasm.functions[function as usize].code {
                    Code::Wasi(call) => format!("wasi_{}", call.name()),
                    Code::Foreign((_, name)) => format!("import_{name}"),
                    _ => (wasm.function_names.get(&function).copied())
                        .or(exported.map(|&export| wasm.exports[export as usize].name))
                        .map_or_else(|| format!("function{function}"), String::from),
                };
                self.unique(&name, Linkage::Local)
            }
        }
    }

    fn imported_function(&mut self, function: u32) -> Symbol {
        let function = &self.plan.wasm.functions[function as usize];
        let Code::Foreign(origin) = function.code else { unreachable!("only imports are foreign") };
        if let Some(name) = self.imports.get(&(origin, function.ty)) {
            return fixed(name, Linkage::Import);
        }
        let symbol = self.import(origin);
        self.imports.insert((origin, function.ty), symbol.name.clone());
        symbol
    }

    fn datum(&mut self, datum: Datum) -> Symbol {
        if let Some(origin) = foreign_datum(self.plan, datum) {
            return self.import(origin);
        }
        let name = match datum {
            Datum::StackBottom => return fixed("__stack_bottom", Linkage::Import),
            Datum::Results => return fixed(RESULTS_SYMBOL, Linkage::Export),
            // ccgen's linker reads the address in this name, and holds the memory to it.
            Datum::Memory => match self.plan.options.memory_base {
                Some(base) if self.plan.options.memory_section => format!("memory_at_{base:#x}"),
                _ => "memory".into(),
            },
            Datum::State => "state".into(),
            Datum::Data(index) => format!("data{index}"),
            Datum::Elements(index) => format!("elements{index}"),
            Datum::Table(index) => format!("table{index}"),
            Datum::TableCode(index) => format!("table{index}_code"),
            Datum::ForeignGlobal(index) => format!("global{index}"),
            Datum::ReferenceCode => "reference_code".into(),
            Datum::Script => "script".into(),
            Datum::TrapMessages => "trap_messages".into(),
        };
        fixed(format!("{RUNTIME_PREFIX}_wasm_{name}"), Linkage::Local)
    }

    fn import(&mut self, (module, name): Foreign) -> Symbol {
        match module {
            "env" => self.unique(name, Linkage::Import),
            _ => self.unique(&format!("{module}_{name}"), Linkage::Import),
        }
    }

    /// An import of a host call by its own name would escape the checks, so it is renamed too.
    fn unique(&mut self, wanted: &str, linkage: Linkage) -> Symbol {
        let mut stem = identifier(wanted);
        if stem.starts_with(RUNTIME_PREFIX) {
            stem.insert_str(0, "wasm");
        }
        let mut name = stem.clone();
        while self.taken.contains_key(&name) {
            let number = self.taken.entry(stem.clone()).or_default();
            *number += 1;
            name = format!("{stem}_{number}");
        }
        self.taken.insert(name.clone(), 1);
        Symbol { name, linkage }
    }
}

/// The import that a data object stands for.
pub fn foreign_datum<'a>(plan: &Plan<'a>, datum: Datum) -> Option<Foreign<'a>> {
    match datum {
        Datum::Memory => plan.wasm.memory.as_ref()?.foreign,
        Datum::Table(table) => plan.wasm.tables[table as usize].foreign,
        Datum::ForeignGlobal(global) => plan.wasm.globals[global as usize].foreign,
        _ => None,
    }
}

fn fixed(name: impl Into<String>, linkage: Linkage) -> Symbol {
    Symbol { name: name.into(), linkage }
}
