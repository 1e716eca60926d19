//! Choosing the lanes of vectors.
//!
//! A `v128` has no lanes of its own, and a vector of CLIF has. Translation gives one type to every
//! vector that is only moved: in locals, memory, constants and bitwise operations. It casts at each
//! instruction that cares. Here the values that flow into one another are grouped, and each group
//! takes the lanes that most of its casts ask for, so that those casts fall away. On a machine that
//! splits vectors into lanes, each cast that remains costs shifts and masks.

use crate::value::VECTOR;
use cranelift_codegen::ir::function::FunctionStencil;
use cranelift_codegen::ir::{Function, Inst, Opcode, Type, Value, ValueDef};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// A `bitcast` between a value of a group and an instruction that fixes the lanes.
pub struct Cast {
    pub inst: Inst,
    /// Whether its result is in the group, and not its operand.
    pub enters: bool,
    /// How much it would be worth to lose it.
    pub weight: u32,
}

/// The weight for each type, by its lanes' width and whether they are floats. Wider lanes win a tie.
type Votes = BTreeMap<(u32, bool), (u64, Type)>;

/// A union-find forest.
#[derive(Default)]
struct Groups(FxHashMap<Value, Value>);

impl Groups {
    fn find(&mut self, value: Value) -> Value {
        let mut root = value;
        while let Some(&parent) = self.0.get(&root) {
            root = parent;
        }
        let mut at = value;
        while at != root {
            at = self.0.insert(at, root).expect("only a root has no parent");
        }
        root
    }

    fn join(&mut self, x: Value, y: Value) {
        let (x, y) = (self.find(x), self.find(y));
        if x != y {
            self.0.insert(x, y);
        }
    }
}

/// The function must have no aliases.
pub fn choose(function: &mut Function, casts: &[Cast]) {
    if casts.is_empty() {
        return;
    }
    let insts: Vec<Inst> =
        function.layout.blocks().flat_map(|block| function.layout.block_insts(block)).collect();
    let (mut groups, bitwise) = group(function, &insts);
    let Function { stencil: FunctionStencil { dfg, layout, .. }, .. } = function;
    let mut votes: FxHashMap<Value, Votes> = FxHashMap::default();
    for cast in casts {
        let (operand, result) = (dfg.inst_args(cast.inst)[0], dfg.first_result(cast.inst));
        let (member, fixed) = if cast.enters { (result, operand) } else { (operand, result) };
        let ty = dfg.value_type(fixed);
        let key = (ty.lane_bits(), ty.lane_type().is_float());
        let tally = votes.entry(groups.find(member)).or_default().entry(key).or_insert((0, ty));
        tally.0 += u64::from(cast.weight);
    }
    let winner = |(root, votes): (Value, Votes)| {
        (root, votes.into_values().max_by_key(|vote| vote.0).map_or(VECTOR, |vote| vote.1))
    };
    let mut chosen: FxHashMap<Value, Type> = votes.into_iter().map(winner).collect();
    for value in bitwise {
        chosen.entry(groups.find(value)).and_modify(|ty| *ty = ty.as_int());
    }

    let mut replacements = FxHashMap::default();
    let members = Vec::from_iter(dfg.values().filter(|&value| dfg.value_type(value) == VECTOR));
    for value in
        members.into_iter().filter(|&value| dfg.value_is_attached(value)).collect::<Vec<_>>()
    {
        let Some(&ty) = chosen.get(&groups.find(value)).filter(|&&ty| ty != VECTOR) else {
            continue;
        };
        let new = match dfg.value_def(value) {
            ValueDef::Param(..) => dfg.replace_block_param(value, ty),
            _ => dfg.replace_result(value, ty),
        };
        replacements.insert(value, new);
    }
    let latest = |replacements: &FxHashMap<Value, Value>, mut value| {
        while let Some(&next) = replacements.get(&value) {
            value = next;
        }
        value
    };
    for cast in casts {
        let operand = latest(&replacements, dfg.inst_args(cast.inst)[0]);
        let result = dfg.first_result(cast.inst);
        if dfg.value_type(operand) == dfg.value_type(result) {
            replacements.insert(result, operand);
            layout.remove_inst(cast.inst);
        }
    }
    for inst in insts {
        dfg.map_inst_values(inst, |value| latest(&replacements, value));
    }
}

/// The groups of vectors that must have one type, and the results of bitwise operations.
fn group(function: &Function, insts: &[Inst]) -> (Groups, Vec<Value>) {
    let (dfg, mut groups, mut bitwise) = (&function.dfg, Groups::default(), Vec::new());
    let is_vector = |value: &Value| dfg.value_type(*value) == VECTOR;
    for &inst in insts {
        use Opcode::{Band, Bitselect, Bnot, Bor, Bxor, Select};
        let data = &dfg.insts[inst];
        if matches!(data.opcode(), Band | Bor | Bxor | Bnot | Bitselect | Select) {
            let result = dfg.first_result(inst);
            for operand in dfg.inst_args(inst).iter().copied().filter(is_vector) {
                groups.join(operand, result);
            }
            bitwise.extend((is_vector(&result) && data.opcode() != Select).then_some(result));
        }
        for call in data.branch_destination(&dfg.jump_tables, &dfg.exception_tables) {
            let parameters = dfg.block_params(call.block(&dfg.value_lists));
            for (argument, &parameter) in call.args(&dfg.value_lists).zip(parameters) {
                if let Some(argument) = argument.as_value().filter(is_vector) {
                    groups.join(argument, parameter);
                }
            }
        }
    }
    (groups, bitwise)
}
