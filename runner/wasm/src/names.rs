//! The symbol of each function and data object.

use crate::RESULTS_SYMBOL;
use crate::module::{Code, Foreign};
use crate::plan::{Control, Datum, Plan, Routine};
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
pub const RUNTIME_PREFIX: &str = "__ccgen";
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
            taken: (RESERVED.into_iter().map(String::from))
                .chain(plan.embedding.instances.then(|| instance_type(plan)))
                .map(|name| (name, 1))
                .collect(),
            imports: FxHashMap::default(),
            export_names: (plan.wasm.usable_exports())
                .filter_map(|e| Some((plan.wasm.exported_function(e)?, e)))
                .collect(),
        };
        // The names that others link against are chosen first.
        let (local, shared): (Vec<_>, Vec<_>) = plan
            .routines()
            .into_iter()
            .partition(|r| matches!(r, Routine::Function(_) | Routine::Control(_)));
        let mut routines: BTreeMap<_, _> =
            shared.into_iter().map(|routine| (routine, namer.routine(routine))).collect();
        let data = plan.data().into_iter().map(|datum| (datum, namer.datum(datum))).collect();
        let (functions, controls): (Vec<_>, Vec<_>) =
            local.into_iter().partition(|r| matches!(r, Routine::Function(_)));
        routines.extend(
            controls.into_iter().chain(functions).map(|routine| (routine, namer.routine(routine))),
        );
        Self { routines, data }
    }
}

/// The C type of an instance that the caller supplies.
pub fn instance_type(plan: &Plan) -> String {
    identifier(&format!("{}_instance", plan.options.prefix))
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
            // Start-up code and firmware need not know of an optional call, so the image has a default.
            Routine::Host(host) if host.is_optional() => fixed(host.symbol(), Linkage::Preemptible),
            Routine::Host(host) => fixed(host.symbol(), Linkage::Import),
            Routine::Instantiate => internal("instantiate"),
            Routine::Copy => internal("copy"),
            Routine::Fill => internal("fill"),
            Routine::FillReferences => internal("fill_references"),
            Routine::FillExceptions => internal("fill_exceptions"),
            Routine::Grow(memory) => internal(&numbered("grow", memory)),
            Routine::Control(control) => {
                let name = match control {
                    Control::Memory(memory) => &format!("memory{memory}"),
                    Control::Trap => "trap",
                    Control::ExitStatus => "exit_status",
                    Control::SetFuel => "set_fuel",
                    Control::Fuel => "fuel",
                };
                self.unique(&format!("{prefix}_{name}"), Linkage::Export)
            }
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
            Datum::Memory(0) => match self.plan.options.memory_base {
                Some(base) if self.plan.options.memory_section => format!("memory_at_{base:#x}"),
                _ => "memory".into(),
            },
            Datum::Memory(index) => numbered("memory", index),
            Datum::State => "state".into(),
            Datum::Boxes => "boxes".into(),
            Datum::Current => "current".into(),
            Datum::Data(index) => format!("data{index}"),
            Datum::Elements(index) => format!("elements{index}"),
            Datum::Table(index) => format!("table{index}"),
            Datum::TableCode(index) => format!("table{index}_code"),
            Datum::ForeignGlobal(index) => format!("global{index}"),
            Datum::ReferenceCode => "reference_code".into(),
            Datum::ErrorNumbers => "error_numbers".into(),
            Datum::Script => "script".into(),
            Datum::TrapMessages => "trap_messages".into(),
        };
        fixed(format!("{RUNTIME_PREFIX}_wasm_{name}"), Linkage::Local)
    }

    fn import(&mut self, (module, name): Foreign) -> Symbol {
        let prefix = self.plan.embedding.import_prefix.as_deref().unwrap_or_default();
        match module {
            "env" => self.unique(&format!("{prefix}{name}"), Linkage::Import),
            _ => self.unique(&format!("{prefix}{module}_{name}"), Linkage::Import),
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
        Datum::Memory(memory) => plan.wasm.memories[memory as usize].foreign,
        Datum::Table(table) => plan.wasm.tables[table as usize].foreign,
        Datum::ForeignGlobal(global) => plan.wasm.globals[global as usize].foreign,
        _ => None,
    }
}

fn numbered(stem: &str, memory: u32) -> String {
    if memory == 0 { stem.into() } else { format!("{stem}{memory}") }
}

fn fixed(name: impl Into<String>, linkage: Linkage) -> Symbol {
    Symbol { name: name.into(), linkage }
}
