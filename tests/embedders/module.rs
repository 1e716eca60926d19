//! Fills any Cranelift module with `module.clif`.

use cranelift_module::{DataDescription, FuncId, Linkage, Module};

const TEXT: &str = include_str!("module.clif");

/// Defines all but the host's part, and gives `entry`.
pub fn define(module: &mut dyn Module) -> FuncId {
    let functions = cranelift_reader::parse_functions(TEXT).unwrap();
    let [entry, local, probed] = &functions[..] else { panic!("there are three functions") };
    let scale = &entry.dfg.signatures[entry.dfg.ext_funcs.values().last().unwrap().signature];
    let ids = [
        ("entry", Linkage::Export, &entry.signature),
        ("local", Linkage::Local, &local.signature),
        ("host_triple", Linkage::Import, &local.signature),
        ("host_scale", Linkage::Import, scale),
        ("probed", Linkage::Export, &probed.signature),
    ]
    .map(|(name, linkage, signature)| module.declare_function(name, linkage, signature).unwrap());
    let table = module.declare_data("table", Linkage::Local, false, false).unwrap();
    module.declare_data("host_table", Linkage::Import, false, false).unwrap();

    let mut data = DataDescription::new();
    data.define((0..256u64).flat_map(|it| (it * 1000).to_le_bytes()).collect());
    data.set_align(8);
    module.define_data(table, &data).unwrap();
    for (id, function) in [ids[0], ids[1], ids[4]].into_iter().zip(functions) {
        let mut context = module.make_context();
        context.func = function;
        module.define_function(id, &mut context).unwrap();
    }
    ids[0]
}
