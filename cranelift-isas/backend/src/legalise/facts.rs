//! Which bits of each value are known, and which are needed, across blocks.
//!
//! Both start from the most hopeful guess and correct it until nothing changes. A value that keeps
//! changing is soon given up on, so the work is linear.

use super::cfg::Cfg;
use super::program::{Program, call_operands, edges, exit_operands, is_plain_load};
use crate::lists::Lists;
use ccgen_ir::{Builder, Known, Node, Op, Ty, Value, low_bits};

const MOST_SWEEPS: usize = 16;

pub(super) struct Facts {
    /// For each parameter, its arguments; none if it is defined from outside.
    pub arguments: Lists<Value>,
    pub known: Vec<Known>,
    /// The bits on which the function's behaviour depends. A value with none is dead.
    pub demanded: Vec<u64>,
    /// The number of live users, up to 255.
    pub uses: Vec<u8>,
}

impl Facts {
    pub fn new(program: &mut Program, cfg: &Cfg) -> Self {
        let Program { graph, function } = program;
        let count = graph.nodes().len();
        let (mut arguments, mut roots) = (Lists::new(count), Vec::new());
        let mut demanded = vec![0; count];
        for &id in &cfg.order {
            for edge in edges(&function.blocks[id.index()].exit) {
                for (parameter, &arg) in
                    function.blocks[edge.block.index()].parameters.iter().zip(&edge.args)
                {
                    arguments.push(parameter.index(), arg);
                }
            }
            let block = &mut function.blocks[id.index()];
            exit_operands(&mut block.exit, &mut function.calls, |value| roots.push(*value));
            for &effect in &block.body {
                let node = &graph[effect];
                if node.op == Op::Call {
                    call_operands(&mut function.calls[node.imm as usize], |value| {
                        roots.push(*value)
                    });
                }
                if !is_plain_load(node) && node.op != Op::GetPinned {
                    demanded[effect.index()] = node.ty.mask();
                }
            }
        }
        let mut uses = vec![0u8; count];
        for root in roots {
            demanded[root.index()] = graph[root].ty.mask();
            uses[root.index()] = uses[root.index()].saturating_add(1);
        }
        let known = known_bits(graph, &arguments);
        spread_demand(graph, &arguments, &known, &mut demanded);
        for (index, node) in graph.nodes().iter().enumerate().filter(|it| demanded[it.0] != 0) {
            for operand in node.operands().chain(arguments.iter(index)) {
                uses[operand.index()] = uses[operand.index()].saturating_add(1);
            }
        }
        Self { known, arguments, demanded, uses }
    }

    /// What is known of a value's demanded bits. The others may change when it is rebuilt.
    pub fn lasting(&self, value: Value, ty: Ty) -> Known {
        let (known, demanded) = (self.known[value.index()], self.demanded[value.index()]);
        let top = (demanded << (64 - ty.bits())).leading_ones() as u8;
        Known {
            zeros: known.zeros & demanded,
            ones: known.ones & demanded,
            signs: known.signs.min(top).max(1),
        }
    }
}

/// The bits of operand `position` on which the bits `wanted` of a node depend.
fn operand_demand(
    graph: &Builder,
    known: &[Known],
    node: &Node,
    position: usize,
    wanted: u64,
) -> u64 {
    let up_to_highest = low_bits(64 - wanted.leading_zeros());
    let constant = graph.as_constant(node.args[1]).filter(|_| position == 0);
    let count = constant.filter(|&n| n < node.ty.bits().into());
    let first = known[node.args[0].index()];
    match (node.op, position) {
        // An extension that changes nothing will go, so the bits that make it needless must stay.
        (Op::Band, 0) if constant.is_some_and(|k| first.most(node.ty) & !k == 0) => wanted,
        (Op::Ishl, 0) if count.is_some_and(|n| n >= 16 && u64::from(first.signs) > n) => !0,
        (Op::Iadd | Op::Isub | Op::Imul, _) => up_to_highest,
        (Op::Band, _) => wanted & constant.unwrap_or(!0),
        (Op::Bor, _) => wanted & !constant.unwrap_or(0),
        (Op::Bxor | Op::Uextend | Op::Ireduce, _) | (Op::Select, 1..) => wanted,
        (Op::Sextend, _) => wanted | u64::from(wanted >> 32 != 0) << 31,
        (Op::Ishl, 0) => count.map_or(up_to_highest, |n| wanted >> n),
        (Op::Ushr | Op::Sshr, 0) if let Some(n) = count => {
            let reads_sign = node.op == Op::Sshr && wanted & !(node.ty.mask() >> n) != 0;
            wanted << n | u64::from(reads_sign) << (node.ty.bits() - 1)
        }
        (Op::Store(kind), 0) => low_bits(u32::from(kind.bytes(node.ty)) * 8),
        _ => !0,
    }
}

fn spread_demand(graph: &Builder, arguments: &Lists<Value>, known: &[Known], demanded: &mut [u64]) {
    let mut work: Vec<_> = (0..demanded.len()).filter(|&index| demanded[index] != 0).collect();
    let mut changes = vec![0u8; demanded.len()];
    while let Some(index) = work.pop() {
        let (node, wanted) = (&graph.nodes()[index], demanded[index]);
        let operands = node.operands().enumerate();
        let operands =
            operands.map(|(n, value)| (value, operand_demand(graph, known, node, n, wanted)));
        for (value, bits) in operands.chain(arguments.iter(index).map(|value| (value, wanted))) {
            // Every operand of a live node is live, so that it can be rebuilt.
            let (mask, old) = (graph[value].ty.mask(), demanded[value.index()]);
            let mut new = (old | bits & mask).max(1);
            if new != old {
                changes[value.index()] += 1;
                if changes[value.index()] > 4 || graph[value].op == Op::Iconst {
                    new = mask;
                }
                demanded[value.index()] = new;
                work.push(value.index());
            }
        }
    }
}

/// Keeps only facts of the kind that programs mean to hold: alignment, and fitting a narrower type.
fn coarsened(known: Known, ty: Ty) -> Known {
    let fits = |needed: u32| [8, 16, 31, 32].into_iter().find(|&bits| u32::from(bits) >= needed);
    let unsigned =
        fits(64 - known.most(ty).leading_zeros()).map(|bits| Known::fitting(ty, bits, false));
    let signed =
        fits((ty.bits() - known.signs + 1).into()).map(|bits| Known::fitting(ty, bits, true));
    let high = unsigned.unwrap_or(Known::NOTHING);
    let signs = high.signs.max(signed.map_or(1, |it| it.signs)).min(known.signs);
    Known { zeros: high.zeros | low_bits(known.zeros.trailing_ones()), ones: 0, signs }
}

fn known_bits(graph: &Builder, arguments: &Lists<Value>) -> Vec<Known> {
    let nodes = graph.nodes();
    let certain =
        || (0..nodes.len()).map(|index| graph.known(Value::new(index))).collect::<Vec<_>>();
    let mut known = certain();
    // The last sweep in which each value changed, from 1.
    let mut changed = vec![0u8; nodes.len()];
    for sweep in 1..=MOST_SWEEPS as u8 {
        let mut is_settled = sweep > 1;
        for (index, node) in nodes.iter().enumerate() {
            let new = if node.op == Op::Param {
                let seen = arguments.iter(index).filter(|arg| sweep > 1 || arg.index() < index);
                let Some(merged) = seen.map(|arg| known[arg.index()]).reduce(Known::either) else {
                    continue;
                };
                match merged.either(known[index]) {
                    _ if sweep == 1 => merged,
                    same if same == known[index] => continue,
                    // A sum that has grown once will go on growing, but keeps its alignment.
                    less if sweep < 6
                        && arguments.iter(index).any(|it| graph[it].op == Op::Iadd) =>
                    {
                        Known { zeros: low_bits(less.zeros.trailing_ones()), ..Known::NOTHING }
                    }
                    less if sweep < 6 => coarsened(less, node.ty),
                    _ => Known::NOTHING,
                }
            } else if node.op.is_pure() && node.operands().any(|it| changed[it.index()] == sweep) {
                let of = |value: Value| known.get(value.index()).copied().unwrap_or(Known::NOTHING);
                Known::of(node, node.args.map(of))
            } else {
                continue;
            };
            if new != known[index] {
                (known[index], changed[index], is_settled) = (new, sweep, false);
            }
        }
        if is_settled {
            return known;
        }
    }
    certain()
}
