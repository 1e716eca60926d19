//! Known bits, demanded bits and the sources of parameters, across blocks.
//!
//! All are optimistic dataflow analyses: they start from the best guess, and weaken it until
//! nothing changes. A value that keeps changing is soon given up on, so the work is linear. A node's
//! operands come before it, so one sweep settles everything but the parameters of loops.

use crate::lists::Lists;
use ccgen_ir::{Cfg, Function, Known, Node, Op, Ty, Value, low_bits};

/// After this many sweeps without settling, only what was certain from the start is kept.
const MOST_SWEEPS: u8 = 16;
/// The sweep from which a parameter that still changes loses all its facts.
const LAST_HOPEFUL_SWEEP: u8 = 5;
/// How often a value's demanded bits may grow before all of them count as demanded.
const MOST_GROWTHS: u8 = 4;

/// How a value is used.
#[derive(Clone, Copy, Default)]
pub(super) struct Demand {
    /// The bits on which the function's behaviour depends. A value with none is dead.
    pub bits: u64,
    /// The number of live uses, up to 255.
    pub uses: u8,
    growths: u8,
    /// Whether its own uses of other values have been counted.
    is_counted: bool,
}

pub(super) struct BitAnalysis {
    /// For each parameter, its arguments; none if no edge defines it.
    pub arguments: Lists<Value>,
    /// For each parameter, the one value that all paths bring it, or else itself.
    pub sources: Vec<Value>,
    pub known: Vec<Known>,
    pub demands: Vec<Demand>,
}

impl BitAnalysis {
    pub fn new(function: &Function, cfg: &Cfg) -> Self {
        let count = function.nodes.len();
        let (mut arguments, mut parameters) = (Lists::new(count), Vec::new());
        let mut demands = vec![Demand::default(); count];
        for &id in cfg.order() {
            let block = &function[id];
            for edge in block.exit.edges() {
                for (&parameter, &arg) in function[edge.block].parameters.iter().zip(&edge.args) {
                    if arguments.is_empty(parameter.index()) {
                        parameters.push(parameter);
                    }
                    arguments.push(parameter.index(), arg);
                }
            }
            let mut demand_all = |value: Value, uses: u8| {
                let demand = &mut demands[value.index()];
                demand.bits = function[value].ty.mask();
                demand.uses = demand.uses.saturating_add(uses);
            };
            block.exit.for_each_operand(&function.calls, |value| demand_all(value, 1));
            for &effect in &block.body {
                let node = &function[effect];
                if node.op == Op::Call {
                    function.for_each_operand(effect, |value| demand_all(value, 1));
                }
                if !node.is_plain_load() && node.op != Op::GetPinned {
                    demand_all(effect, 0);
                }
            }
        }
        parameters.sort_unstable();
        let known = known_bits(function, &arguments, &parameters);
        let sources = sources(function, &arguments, &parameters);
        let mut analysis = Self { arguments, sources, known, demands };
        analysis.spread_demand(function);
        analysis
    }

    /// What is known of a value's demanded bits. The others may change when it is rebuilt.
    pub fn lasting(&self, value: Value, ty: Ty) -> Known {
        let (known, demanded) = (self.known[value.index()], self.demands[value.index()].bits);
        let top = (demanded << (64 - ty.bits())).leading_ones() as u8;
        Known {
            zeros: known.zeros & demanded,
            ones: known.ones & demanded,
            signs: known.signs.min(top).max(1),
        }
    }

    /// Sweeps backwards. A value that the sweep has passed is visited again at once if it changes.
    fn spread_demand(&mut self, function: &Function) {
        let Self { arguments, known, demands, .. } = self;
        let mut passed = Vec::new();
        for cursor in (0..demands.len()).rev() {
            let mut next = Some(cursor).filter(|_| demands[cursor].bits != 0);
            while let Some(index) = next {
                let (node, demand) = (&function.nodes[index], &mut demands[index]);
                let (wanted, is_first) = (demand.bits, !demand.is_counted);
                demand.is_counted = true;
                let mut want = |value: Value, bits: u64| {
                    let (operand, demand) = (&function[value], &mut demands[value.index()]);
                    demand.uses = demand.uses.saturating_add(is_first.into());
                    // Every operand of a live node is live, so that the node can be rebuilt.
                    let new = (demand.bits | bits & operand.ty.mask()).max(1);
                    if new != demand.bits {
                        demand.bits = new;
                        if value.index() >= cursor {
                            demand.growths += 1;
                            if demand.growths > MOST_GROWTHS {
                                demand.bits = operand.ty.mask();
                            }
                            passed.push(value.index());
                        }
                    }
                };
                let [x, y, z] = node.args;
                if x != Value::NONE {
                    let [of_first, of_others] = operand_demands(function, known, node, wanted);
                    want(x, of_first);
                    if y != Value::NONE {
                        want(y, of_others);
                    }
                    if z != Value::NONE {
                        want(z, of_others);
                    }
                } else if node.op == Op::Param {
                    arguments.iter(index).for_each(|arg| want(arg, wanted));
                }
                next = passed.pop();
            }
        }
    }
}

/// The bits of a node's first operand, and of its others, on which its bits `wanted` depend.
#[inline]
fn operand_demands(function: &Function, known: &[Known], node: &Node, wanted: u64) -> [u64; 2] {
    let up_to_highest = low_bits(64 - wanted.leading_zeros());
    let constant = || function.as_constant(node.args[1]);
    let count = || constant().filter(|&n| n < node.ty.bits().into());
    let first = &known[node.args[0].index()];
    match node.op {
        Op::Iadd | Op::Isub | Op::Imul => [up_to_highest; 2],
        // An extension that changes nothing will go, so the bits that make it needless must stay.
        Op::Band => match constant() {
            Some(k) if first.most(node.ty) & !k != 0 => [wanted & k, wanted],
            _ => [wanted; 2],
        },
        Op::Ishl => match count() {
            Some(n) if 2 * n >= node.ty.narrowest().bits().into() && u64::from(first.signs) > n => {
                [!0; 2]
            }
            Some(n) => [wanted >> n, !0],
            None => [up_to_highest, !0],
        },
        Op::Bor => [wanted & !constant().unwrap_or(0), wanted],
        Op::Bxor | Op::Uextend | Op::Ireduce => [wanted; 2],
        Op::Select => [!0, wanted],
        Op::Bswap => [wanted.swap_bytes() >> (64 - node.ty.bits()); 2],
        Op::Rotr if let Some(n @ 1..) = count() => {
            [wanted << n | wanted >> (u64::from(node.ty.bits()) - n), !0]
        }
        Op::Sextend => [wanted | u64::from(wanted >> 32 != 0) << 31; 2],
        Op::Ushr | Op::Sshr if let Some(n) = count() => {
            let reads_sign = node.op == Op::Sshr && wanted & !(node.ty.mask() >> n) != 0;
            [wanted << n | u64::from(reads_sign) << (node.ty.bits() - 1), !0]
        }
        Op::Store(kind) => [low_bits(u32::from(kind.bytes(node.ty)) * 8), !0],
        _ => [!0; 2],
    }
}

/// Finds the parameters that only pass one value on, also round loops and through one another.
fn sources(function: &Function, arguments: &Lists<Value>, parameters: &[Value]) -> Vec<Value> {
    let each_itself = || Vec::from_iter((0..function.nodes.len()).map(Value::new));
    let mut sources = each_itself();
    // Nothing has reached these yet.
    let open = parameters.iter().filter(|&&it| function[it].imm != Node::CHECKED);
    open.for_each(|it| sources[it.index()] = Value::NONE);
    for _ in 0..MOST_SWEEPS {
        let mut is_settled = true;
        for &parameter in parameters {
            let old = sources[parameter.index()];
            if old != parameter {
                let brought = arguments.iter(parameter.index()).map(|arg| sources[arg.index()]);
                let mut brought = brought.filter(|&it| it != Value::NONE && it != parameter);
                let first = brought.next().unwrap_or(Value::NONE);
                let new = if brought.all(|it| it == first) { first } else { parameter };
                is_settled &= new == old;
                sources[parameter.index()] = new;
            }
        }
        if is_settled {
            return sources;
        }
    }
    each_itself()
}

/// Widening: keeps only the facts that programs mean to hold, alignment and fitting a narrower type.
fn widened(known: Known, ty: Ty) -> Known {
    let fits = |needed: u32| [8, 16, 31, 32].into_iter().find(|&bits| u32::from(bits) >= needed);
    let unsigned =
        fits(64 - known.most(ty).leading_zeros()).map(|bits| Known::fitting(ty, bits, false));
    let signed =
        fits((ty.bits() - known.signs + 1).into()).map(|bits| Known::fitting(ty, bits, true));
    let high = unsigned.unwrap_or(Known::NOTHING);
    let signs = high.signs.max(signed.map_or(1, |it| it.signs)).min(known.signs);
    Known { zeros: high.zeros | low_bits(known.zeros.trailing_ones()), ones: 0, signs }
}

/// `parameters` are those that have arguments, in ascending order.
fn known_bits(function: &Function, arguments: &Lists<Value>, parameters: &[Value]) -> Vec<Known> {
    // The first sweep assumes that back edges bring nothing new, and the later ones test that.
    let merged = |known: &[Known], parameter: Value, sweep: u8| {
        let (index, old) = (parameter.index(), known[parameter.index()]);
        let seen = arguments.iter(index).filter(|&arg| sweep > 1 || arg < parameter);
        let Some(merged) = seen.map(|arg| known[arg.index()]).reduce(Known::either) else {
            return old;
        };
        match merged.either(old) {
            _ if sweep == 1 => merged,
            same if same == old => old,
            _ if sweep > LAST_HOPEFUL_SWEEP => Known::NOTHING,
            // A sum that has grown once will go on growing, but keeps its alignment.
            less if arguments.iter(index).any(|arg| function[arg].op == Op::Iadd) => {
                Known { zeros: low_bits(less.zeros.trailing_ones()), ..Known::NOTHING }
            }
            less => widened(less, function[parameter].ty),
        }
    };
    let mut known = function.known.clone();
    // The last sweep in which each value changed.
    let mut changed = Vec::new();
    for sweep in 1..=MOST_SWEEPS {
        let changes = |&&it: &&Value| merged(&known, it, sweep) != known[it.index()];
        let Some(first) = parameters.iter().find(changes) else {
            if sweep == 1 {
                continue;
            }
            return known;
        };
        changed.resize(known.len(), 0);
        for (index, node) in function.nodes.iter().enumerate().skip(first.index()) {
            let mut is_stale = false;
            node.for_each_operand(|operand| is_stale |= changed[operand.index()] == sweep);
            let new = match node.op {
                Op::Param => merged(&known, Value::new(index), sweep),
                op if is_stale && op.is_pure() => Known::infer(node, &known),
                _ => continue,
            };
            if new != known[index] {
                (known[index], changed[index]) = (new, sweep);
            }
        }
    }
    function.known.clone()
}
