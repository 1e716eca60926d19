//! Lets hand-written rules see operations before they are expanded.
//!
//! Legalisation replaces an operation that no derived rule covers, so a hand-written rule for it
//! would never fire. Such a rule's pattern therefore becomes a tile. Selection must then succeed
//! wherever the tile matches, so this is done only if every condition of the rule is understood.
//! Any other such rule gets a warning.

mod reader;

use crate::checked::{Checked, HAND_WRITTEN, Sources};
use crate::declarations::entry_term;
use ccgen_ir::{Builder, Node, Op, Ty, Value};
use ccgen_tables::{BankId, Extension, Machine, Right, Tile, TileImmediate, Tree};
use cranelift_isle::sema::Rule;
use reader::{Names, Reader, Reading};

/// Why a rule may never fire, and what to do about that.
struct Warning {
    text: String,
    help: &'static str,
}

/// A rule that is no tile, and so could take a tile's inner operation as its operand.
struct Rival {
    priority: i64,
    /// Its outermost operation, unless it matches any.
    top: Option<(Op, Ty)>,
}

/// Puts the tiles of the hand-written rules before the machine's own, and gives the warnings.
pub(crate) fn add_tiles(
    machine: &mut Machine,
    sources: &Sources,
    checked: &Checked,
) -> Vec<String> {
    let mut rules: Vec<&Rule> = checked.terms.rules.iter().collect();
    if rules.iter().all(|rule| rule.pos.file != HAND_WRITTEN) {
        return Vec::new();
    }
    rules.sort_by_key(|rule| std::cmp::Reverse(rule.prio));
    let names = Names::new(machine, checked);
    let entries: Vec<_> =
        (0..machine.banks.len()).map(|bank| entry_term(machine, BankId::new(bank))).collect();
    let (mut tiles, mut rivals) = (Vec::new(), Vec::<Rival>::new());
    let mut warnings = std::collections::BTreeMap::new();
    for rule in rules {
        let term = names.term(rule.root_term);
        let is_entry = entries.iter().any(|entry| entry == term);
        // A rule that leaves a type open is read once for each.
        for ty in machine.word.scalars() {
            let reading = Reader::new(&names, machine, ty).rule(rule);
            let top = reading.trees.first().and_then(top_of);
            if rule.pos.file == HAND_WRITTEN {
                let outranks =
                    |it: &Rival| it.priority > rule.prio && (it.top.is_none() || it.top == top);
                match judge(machine, reading, term, is_entry, rivals.iter().any(outranks)) {
                    Ok(Some(tile)) => {
                        tiles.extend((!tiles.contains(&tile)).then_some(tile));
                        continue;
                    }
                    Ok(None) => {}
                    Err(warning) => _ = warnings.entry(rule.pos).or_insert(warning),
                }
            }
            rivals.extend(is_entry.then_some(Rival { priority: rule.prio, top }));
        }
    }
    machine.tiles.splice(..0, tiles);
    let render = |(at, Warning { text, help })| {
        format!("{}\n  = help: {help}", sources.at(at, &text).trim_end())
    };
    warnings.into_iter().map(render).collect()
}

fn free_extension(machine: &Machine) -> Op {
    if machine.narrow == Extension::Sign { Op::Sextend } else { Op::Uextend }
}

fn top_of(tree: &Tree) -> Option<(Op, Ty)> {
    match *tree {
        Tree::Operand(..) => None,
        Tree::Constant(ty, _) | Tree::Immediate(ty, _) => Some((Op::Iconst, ty)),
        Tree::Operation(op, ty, _) => Some((op, ty)),
    }
}

/// A rule's tile, if it needs one.
fn judge(
    machine: &Machine,
    reading: Reading,
    term: &str,
    is_entry: bool,
    is_outranked: bool,
) -> Result<Option<Tile>, Warning> {
    let Reading { trees, immediates, inexact_float, doubt, is_impossible } = reading;
    if is_impossible {
        let text = "this rule never fires, as an immediate does not hold the constant it is given";
        return Err(Warning {
            text: text.into(),
            help: "the declaration of each immediate gives its range",
        });
    }
    // Only a tree that was read in full is sure to be well typed.
    if let Some(op) = trees.iter().filter(|_| doubt.is_none()).find_map(simplified_away) {
        let text =
            format!("this rule may never fire, as the simplifier rewrites this `{}`", op.name());
        return Err(Warning {
            text,
            help: "`ccgen lower --dump simplify` shows the form that rules see",
        });
    }
    // What a branch tests is its own concern, and is not computed as a value.
    let roots = trees.iter().enumerate().flat_map(|(position, tree)| match tree {
        Tree::Operation(_, _, compared) if position == 0 && term == "lower_branch" => &compared[..],
        tree => std::slice::from_ref(tree),
    });
    let is_loaded = |tree: &Tree| holds(machine, &immediates, (Op::Iconst, tree.ty()), tree);
    let lacking = match trees.first() {
        Some(tree @ (Tree::Constant(..) | Tree::Immediate(..))) if is_entry => {
            (!is_loaded(tree)).then_some(Op::Iconst)
        }
        _ => roots.into_iter().find_map(|tree| expanded(machine, &immediates, tree)),
    };
    let Some(op) = lacking else { return Ok(None) };
    let tree = trees.into_iter().next().unwrap_or(Tree::Operand(machine.word, 0));
    let help = match &tree {
        _ if op == Op::Iconst => "constants are built from the derived rules alone",
        _ if matches!(op, Op::Lanes(..)) => {
            "the derived rules alone decide which operations on lanes are used"
        }
        _ if !is_entry || !tree.is_pure() => {
            "only a rule of `lower` without a load sees an operation before it is expanded"
        }
        _ if let Some(doubt) = doubt => doubt,
        // Selection runs no rule for a change of type that needs no instruction.
        Tree::Operation(top, ..) if [Op::Retype, free_extension(machine)].contains(top) => {
            "write the rule for the operation inside the extension"
        }
        Tree::Operation(_, _, operands)
            if is_outranked && operands.iter().any(|it| machine.coverage.uncovered(it) > 0) =>
        {
            "give it a priority above the other rules for its outermost operation"
        }
        _ => return Ok(Some(Tile { tree, immediates, inexact_float })),
    };
    let text = format!("this rule may never fire, as `{}` is expanded before selection", op.name());
    Err(Warning { text, help })
}

/// Whether a derived rule for an operation holds every constant that `leaf` stands for.
fn holds(machine: &Machine, immediates: &[TileImmediate], (op, ty): (Op, Ty), leaf: &Tree) -> bool {
    let mut shapes = machine.coverage.shapes.iter().filter(|it| (it.op, it.ty) == (op, ty));
    shapes.any(|shape| match (shape.right, leaf) {
        (Right::Any, _) => op == Op::Iconst,
        (Right::Constant(only), Tree::Constant(_, k)) => only == *k,
        (Right::Immediate(kind), Tree::Constant(_, k)) => {
            machine.immediates[kind.index()].encoder.admits(*k)
        }
        (Right::Immediate(kind), Tree::Immediate(_, number)) => {
            immediates.iter().any(|it| it.kind == kind && it.leaves == [*number])
        }
        _ => false,
    })
}

/// An operation of a tree that legalisation may replace.
fn expanded(machine: &Machine, immediates: &[TileImmediate], tree: &Tree) -> Option<Op> {
    let Tree::Operation(op, ty, operands) = tree else { return None };
    let (coverage, mut below) = (&machine.coverage, operands.iter().collect::<Vec<_>>());
    if let (Op::Select, Some(Tree::Operation(_, _, compared))) = (op, operands.first()) {
        below.splice(..1, compared);
    }
    let is_kept = if !op.is_pure() {
        // An offset is the access's own.
        if let Some(position) = op.address_operand()
            && let Some(Tree::Operation(Op::Iadd, _, terms)) = operands.get(position)
        {
            below.splice(position..=position, terms);
        }
        !matches!(op, Op::Load(_) | Op::Store(_))
            || coverage.shapes.iter().any(|it| (it.op, it.ty) == (*op, *ty))
    } else {
        let inside: usize = below.iter().map(|operand| coverage.uncovered(operand)).sum();
        // These have cheaper ways with a constant that no derived rule holds.
        let is_reduced = match operands.get(1) {
            Some(leaf @ (Tree::Constant(..) | Tree::Immediate(..))) => {
                matches!(op, Op::Iadd | Op::Band | Op::Imul)
                    && !holds(machine, immediates, (*op, *ty), leaf)
            }
            _ => false,
        };
        let is_resize = matches!(op, Op::Uextend | Op::Sextend | Op::Ireduce);
        let lacks_resize = is_resize
            && *op != free_extension(machine)
            && !coverage.shapes.iter().any(|it| it.op == *op);
        coverage.uncovered(tree) == inside && !is_reduced && !lacks_resize
    };
    below.into_iter().find_map(|it| expanded(machine, immediates, it)).or((!is_kept).then_some(*op))
}

/// An operation of a tree that the simplifier always rewrites.
fn simplified_away(tree: &Tree) -> Option<Op> {
    fn build(graph: &mut Builder, tree: &Tree) -> Result<Value, Op> {
        Ok(match *tree {
            Tree::Operand(ty, leaf) => graph.node(Op::Param, ty, &[], leaf.into()),
            Tree::Immediate(ty, leaf) => graph.node(Op::Immediate, ty, &[], leaf.into()),
            Tree::Constant(ty, k) => graph.constant(ty, k),
            Tree::Operation(op, ty, ref operands) => {
                let operands = operands.iter().map(|operand| build(graph, operand));
                let node = Node::new(op, ty, &operands.collect::<Result<Vec<_>, _>>()?, 0);
                let value = graph.simplified(node);
                if graph[value].op != op {
                    return Err(op);
                }
                value
            }
        })
    }
    build(&mut Builder::for_program(16), tree).err()
}
