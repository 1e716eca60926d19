//! Simplification across blocks.
//!
//! The live nodes are built again through the simplifier, which now knows the bits of parameters,
//! the bits that users need, and which values have one user. Dead code, parameters with one
//! argument and needless extensions go on the way. Branches that are thereby decided become jumps;
//! only that can expose more, so only then is there another round.

mod idioms;

use super::bits::BitAnalysis;
use crate::Reason;
use crate::context::Context;
use ccgen_expand::Legality;
use ccgen_ir::{BlockId, Builder, Cfg, Exit, Function, LoadKind, Node, Op, StoreKind, Ty, Value};
use idioms::Idioms;
use rustc_hash::FxHashMap;

const MOST_ROUNDS: usize = 3;

pub(crate) fn simplify(
    function: &mut Function,
    cfg: &mut Cfg,
    context: Context,
) -> Result<(), Reason> {
    let idioms = Idioms::of(context);
    for _ in 0..MOST_ROUNDS {
        cfg.find_dominators(function);
        rebuild(function, cfg, context.legality, idioms.as_ref());
        let is_folded = fold_branches(function, cfg);
        if is_folded {
            cfg.invalidate();
        }
        function.merge_blocks(cfg);
        if !is_folded {
            break;
        }
    }
    Ok(())
}

/// What becomes of an old node.
#[derive(Clone, Copy)]
struct Fate {
    new: Value,
    /// Whether it is still a parameter, or still in its block's body.
    stays: bool,
    /// Whether it is a term of an address.
    in_address: bool,
}

/// An extension that a load takes on, being its only user.
#[derive(Clone, Copy)]
struct ExtendingLoad {
    kind: LoadKind,
    extension: Value,
}

struct Rebuilder<'a> {
    old: &'a Function,
    new: Builder,
    analysis: &'a BitAnalysis,
    legality: &'a Legality,
    idioms: Option<&'a Idioms<'a>>,
    fates: Vec<Fate>,
    extending: FxHashMap<Value, ExtendingLoad>,
}

fn rebuild(function: &mut Function, cfg: &Cfg, legality: &Legality, idioms: Option<&Idioms>) {
    let (count, analysis) = (function.nodes.len(), BitAnalysis::new(function, cfg));
    let mut rebuilder = Rebuilder {
        old: function,
        new: Builder::for_program(count + count / 8),
        analysis: &analysis,
        legality,
        idioms,
        fates: vec![Fate { new: Value::NONE, stays: false, in_address: false }; count],
        extending: FxHashMap::default(),
    };
    for (index, demand) in analysis.demands.iter().enumerate().rev() {
        if demand.bits != 0 {
            rebuilder.survey(Value::new(index));
        }
    }
    for (index, demand) in analysis.demands.iter().enumerate() {
        if demand.bits != 0 && rebuilder.fates[index].new == Value::NONE {
            rebuilder.value(Value::new(index));
        }
    }
    let Rebuilder { mut new, fates, .. } = rebuilder;
    function.clear_unreachable(cfg);
    rename(function, cfg, &analysis, &fates, &mut new);
    new.finish(function);
}

impl Rebuilder<'_> {
    fn is_single(&self, value: Value) -> bool {
        self.analysis.demands[value.index()].uses == 1
    }

    /// Notes what a node's operands should know of their use.
    #[inline]
    fn survey(&mut self, value: Value) {
        let (old, node) = (self.old, &self.old[value]);
        match node.op {
            Op::Iadd | Op::Ishl if self.fates[value.index()].in_address => {
                node.for_each_operand(|operand| self.fates[operand.index()].in_address = true)
            }
            Op::Uextend | Op::Sextend => {
                self.offer_extension(node.args[0], value, node.op == Op::Sextend, 32)
            }
            Op::Sshr
                if let Some((raised, count)) = old.as_with_constant(Op::Sshr, value)
                    && let Some((load, up)) = old.as_with_constant(Op::Ishl, raised)
                    && up == count
                    && matches!((node.ty, count), (Ty::I32, 16 | 24) | (Ty::I16, 8))
                    && self.is_single(raised) =>
            {
                self.offer_extension(load, value, true, node.ty.bits() - count as u8)
            }
            op if let Some(position) = op.address_operand() => {
                self.fates[node.args[position].index()].in_address = true
            }
            _ => {}
        }
    }

    /// Lets `load`, if it is one, take on the `extension` of its low `bits`.
    fn offer_extension(&mut self, load: Value, extension: Value, signed: bool, bits: u8) {
        let Node { op: Op::Load(old_kind), ty: old_ty, .. } = self.old[load] else { return };
        let (bytes, ty) = (old_kind.bytes(old_ty), self.old[extension].ty);
        let kind = LoadKind::of(bytes, signed, ty);
        let is_same = bytes * 8 == bits || bits == 32 && old_kind.is_signed() == signed;
        let is_same = is_same && !old_kind.is_reversed();
        if is_same && self.is_single(load) && self.legality.covers(Op::Load(kind), ty) {
            self.extending.insert(load, ExtendingLoad { kind, extension });
        }
    }

    #[inline]
    fn value(&mut self, value: Value) {
        let (index, mut node) = (value.index(), self.old[value]);
        if node.op == Op::Iconst {
            self.fates[index].new = self.new.constant(node.ty, node.imm);
            return;
        }
        for arg in &mut node.args {
            *arg = self.fates.get(arg.index()).map_or(Value::NONE, |fate| fate.new);
        }
        let first_new = self.new.nodes().len();
        self.fates[index].stays = !node.op.is_pure();
        let new = match node.op {
            Op::Param => self.parameter(value),
            Op::Load(_)
                if let Some(&ExtendingLoad { kind, extension }) = self.extending.get(&value) =>
            {
                let ty = self.old[extension].ty;
                let load = self.new.unique(Node { op: Op::Load(kind), ty, ..node });
                self.fates[extension.index()].new = load;
                load
            }
            op if !op.is_pure() => {
                self.narrow_store(&mut node);
                self.new.unique_knowing(node, self.old.known[index])
            }
            _ if node.args[0] == Value::NONE => self.new.exact_knowing(node, self.old.known[index]),
            _ => match self.without_needless_bits(&node, self.analysis.demands[index].bits) {
                Some(simpler) => simpler,
                None => {
                    let plain = self.new.simplified(node);
                    self.idioms.and_then(|it| it.recognise(&mut self.new, plain)).unwrap_or(plain)
                }
            },
        };
        let is_own = new.index() >= first_new && self.is_single(value) && self.may_dissolve(value);
        self.new.set_shared(new, !is_own);
        self.fates[index].new = new;
    }

    /// A store cuts its value down by itself.
    fn narrow_store(&self, node: &mut Node) {
        let Op::Store(kind) = node.op else { return };
        if let Node { op: Op::Ireduce, args: [whole, ..], .. } = self.new[node.args[0]]
            && !kind.is_reversed()
            && let op = Op::Store(StoreKind::of(kind.bytes(node.ty), Ty::I64))
            && self.legality.covers(op, Ty::I64)
        {
            (node.op, node.ty, node.args[0]) = (op, Ty::I64, whole);
        }
    }

    /// A constant moves outwards in a sum only where an access can then hold it.
    fn may_dissolve(&self, value: Value) -> bool {
        let Some((_, k)) = self.old.as_with_constant(Op::Iadd, value) else { return true };
        let offset = self.old[value].ty.signed(k);
        self.fates[value.index()].in_address && self.legality.prefers_offset(offset)
    }

    fn parameter(&mut self, value: Value) -> Value {
        let (node, analysis) = (self.old[value], self.analysis);
        let has_arguments = !analysis.arguments.is_empty(value.index());
        if let Some(k) = analysis.known[value.index()].value(node.ty).filter(|_| has_arguments) {
            return self.new.constant(node.ty, k);
        }
        if let Some(source) = Some(analysis.sources[value.index()]).filter(|&it| it < value) {
            return self.fates[source.index()].new;
        }
        self.fates[value.index()].stays = true;
        self.new.unique_knowing(node, analysis.lasting(value, node.ty))
    }

    /// A simpler value that has the same `demanded` bits as `node`.
    #[inline]
    fn without_needless_bits(&mut self, node: &Node, demanded: u64) -> Option<Value> {
        let [x, y, _] = node.args;
        match node.op {
            Op::Band => {
                let cleared = !self.new.as_constant(y)? & self.new.known(x).most(node.ty);
                (demanded & cleared == 0).then_some(x)
            }
            Op::Bor | Op::Bxor => (demanded & self.new.as_constant(y)? == 0).then_some(x),
            Op::Sshr => {
                let count = self.new.as_constant(y)?;
                let (unshifted, up) = self.new.as_with_constant(Op::Ishl, x)?;
                let copies = !node.ty.mask().unbounded_shr(count as u32);
                (up == count && demanded & copies == 0).then_some(unshifted)
            }
            Op::Uextend | Op::Sextend if demanded >> 32 == 0 => Some(match self.new[x] {
                Node { op: Op::Ireduce, args: [wide, ..], .. } => wide,
                _ => self.new.node(self.legality.free_extension(), node.ty, &[x], 0),
            }),
            _ => None,
        }
    }
}

/// Puts the new values in the blocks, and drops the parameters and the loads that have gone.
fn rename(
    function: &mut Function,
    cfg: &Cfg,
    analysis: &BitAnalysis,
    fates: &[Fate],
    new: &mut Builder,
) {
    let Function { blocks, calls, nodes: old, locations, .. } = function;
    let rename = |value: &mut Value| *value = fates[value.index()].new;
    let keep = |value: &mut Value| {
        let fate = fates[value.index()];
        *value = fate.new;
        fate.stays
    };
    for &id in cfg.order() {
        let mut exit = std::mem::take(&mut blocks[id.index()].exit);
        for edge in exit.edges_mut() {
            let mut parameters = blocks[edge.block.index()].parameters.iter();
            edge.args.retain_mut(|arg| {
                rename(arg);
                parameters.next().is_some_and(|parameter| fates[parameter.index()].stays)
            });
        }
        exit.for_each_operand_mut(calls, rename);
        blocks[id.index()].exit = exit;
    }
    let old_locations = std::mem::replace(locations, vec![0; new.nodes().len()]);
    for &id in cfg.order() {
        let block = &mut blocks[id.index()];
        block.body.retain_mut(|effect| {
            let (index, stays) = (effect.index(), keep(effect));
            if stays {
                locations[effect.index()] = old_locations[index];
            }
            if old[index].op == Op::Call {
                calls[old[index].imm as usize].for_each_operand_mut(rename);
            }
            stays
        });
        block.parameters.retain_mut(|parameter| {
            let index = parameter.index();
            let stays = keep(parameter);
            // What no edge defines has a fixed place among the parameters, used or not.
            let is_fixed = analysis.arguments.is_empty(index);
            if is_fixed && !stays {
                *parameter = new.unique(old[index]);
            }
            stays || is_fixed
        });
    }
}

/// Removes the branches whose condition is constant or was tested on the way. Says if there were any.
fn fold_branches(function: &mut Function, cfg: &Cfg) -> bool {
    // For a comparison and its operands, the latest block that only its holding leads to. In the
    // dominator tree's order, that is the only one that can dominate the current block.
    let mut holds_in: FxHashMap<(usize, Value, Value), BlockId> = FxHashMap::default();
    // Only an operand that two branches compare is worth an entry.
    let mut tests = vec![0u8; function.nodes.len()];
    for &id in cfg.order() {
        if let Exit::Branch { condition, .. } = function[id].exit
            && let Some(count) = tests.get_mut(function[condition].args[0].index())
        {
            *count = count.saturating_add(1);
        }
    }
    let is_retested = |x: Value| tests.get(x.index()).is_some_and(|&count| count > 1);
    let mut is_folded = false;
    for id in cfg.dominator_order() {
        if let [from] = *cfg.predecessors(id)
            && let Exit::Branch { condition, taken, .. } = &function[from].exit
            && let Node { op, args: [x, y, _], .. } = function[*condition]
            && is_retested(x)
            && let Some(op) = if taken.block == id { Some(op) } else { op.inverse() }
        {
            holds_in.insert((op.index(), x, y), id);
        }
        let exit = &mut function.blocks[id.index()].exit;
        let Exit::Branch { condition, taken, otherwise } = exit else { continue };
        let Node { op, args: [x, y, _], imm, .. } = function.nodes[condition.index()];
        let holds = |op: Op| {
            is_retested(x)
                && holds_in.get(&(op.index(), x, y)).is_some_and(|&it| cfg.dominates(it, id))
        };
        let is_constant = op == Op::Iconst;
        let is_moot = taken.block == otherwise.block && taken.args == otherwise.args;
        let edge = if is_moot || is_constant && imm != 0 || holds(op) {
            taken
        } else if is_constant || op.inverse().is_some_and(holds) {
            otherwise
        } else {
            continue;
        };
        (*exit, is_folded) = (Exit::Jump(std::mem::take(edge)), true);
    }
    is_folded
}
