//! Finds where a rule covers an operation that has no rule of its own.
//!
//! A machine whose only multiplication also adds has a rule for `x + y * z`, and none for `y * z`.
//! Expanding the product first would hide the sum from that rule. So the tables list such patterns
//! as tiles, and what matches one is copied as it stands. Where a tile extends the sign of an operand, a value
//! that is narrow already will do.

use ccgen_expand::{Expander, Legality};
use ccgen_ir::{Function, Node, Op, Value};
use ccgen_tables::{Tile, Tree};
use smallvec::SmallVec;

/// If `tree` is a sign extension that would leave `value` as it is, and that the program therefore lacks:
/// its leaf, and the bits that it drops.
fn implied_extension(function: &Function, tree: &Tree, value: Value) -> Option<(u8, u64)> {
    let (leaf, bits) = tree.as_sign_extension()?;
    let raised = function.as_with_constant(Op::Sshr, value).filter(|it| it.1 == bits);
    let is_spelt = raised
        .is_some_and(|it| function.as_with_constant(Op::Ishl, it.0).is_some_and(|it| it.1 == bits));
    let is_narrow = u64::from(function.known[value.index()].signs) > bits;
    (is_narrow && !is_spelt && function[value].op != Op::Iconst).then_some((leaf, bits))
}

/// A tile, and the values that its leaves stand for.
pub(super) struct Match<'a> {
    tile: &'a Tile,
    root: Value,
    operands: Bindings,
}

/// Values by the numbers of a tile's leaves.
#[derive(Default)]
struct Bindings(SmallVec<[(u8, Value); 4]>);

impl Bindings {
    fn get(&self, leaf: u8) -> Option<Value> {
        self.0.iter().find(|bound| bound.0 == leaf).map(|bound| bound.1)
    }

    /// Says whether the leaf was free, or stood for this value already.
    fn bind(&mut self, leaf: u8, value: Value) -> bool {
        let bound = self.get(leaf);
        self.0.extend(bound.is_none().then_some((leaf, value)));
        bound.is_none_or(|bound| bound == value)
    }
}

struct Matcher<'a> {
    function: &'a Function,
    operands: Bindings,
    immediates: Bindings,
}

impl Matcher<'_> {
    fn matches(&mut self, tree: &Tree, value: Value) -> bool {
        let node = &self.function[value];
        node.ty == tree.ty()
            && match tree {
                // What a link of a carry chain gives is in a flag, where no rule can take it from.
                _ if node.op.is_link() => false,
                _ if let Some((leaf, _)) = implied_extension(self.function, tree, value) => {
                    self.operands.bind(leaf, value)
                }
                Tree::Operand(_, leaf) => self.operands.bind(*leaf, value),
                Tree::Constant(_, k) => node.op == Op::Iconst && node.imm == *k,
                Tree::Immediate(_, leaf) => {
                    node.op == Op::Iconst && self.immediates.bind(*leaf, value)
                }
                Tree::Operation(op, _, operands) => {
                    node.op == *op
                        && node.operands().count() == operands.len()
                        && operands.iter().zip(node.args).all(|(tree, arg)| self.matches(tree, arg))
                }
            }
    }
}

/// The best tile that matches at `root`. The tables list each order of commutative operands.
pub(super) fn find<'a>(
    function: &Function,
    legality: &'a Legality,
    root: Value,
) -> Option<Match<'a>> {
    legality.tiles(function[root].op).iter().find_map(|tile| {
        let mut matcher =
            Matcher { function, operands: Bindings::default(), immediates: Bindings::default() };
        let is_spelt = implied_extension(function, &tile.tree, root).is_none();
        (is_spelt && matcher.matches(&tile.tree, root)).then_some(())?;
        for immediate in &tile.immediates {
            let constant = |&leaf: &u8| Some(function[matcher.immediates.get(leaf)?].imm);
            let constants: SmallVec<[u64; 4]> =
                immediate.leaves.iter().map(constant).collect::<Option<_>>()?;
            legality.holds_immediate(immediate.kind, &constants).then_some(())?;
        }
        Some(Match { tile, root, operands: matcher.operands })
    })
}

impl Match<'_> {
    /// The values that the rule takes in registers.
    pub fn operands(&self) -> impl Iterator<Item = Value> {
        self.operands.0.iter().map(|bound| bound.1)
    }

    /// Copies the matched nodes. `legal` gives what has become of each of the operands.
    pub fn copy(
        &self,
        function: &Function,
        expander: &mut Expander,
        legal: &dyn Fn(Value) -> Value,
    ) -> Value {
        let mut copier = Copier { function, expander, legal, inner: Vec::new() };
        let top = copier.with_operands(&self.tile.tree, self.root);
        expander.tile(top)
    }
}

struct Copier<'a, 'b> {
    function: &'a Function,
    expander: &'a mut Expander<'b>,
    legal: &'a dyn Fn(Value) -> Value,
    /// The inner nodes so far. Equal ones stay one value, as the rule may ask for that.
    inner: Vec<(Node, Value)>,
}

impl Copier<'_, '_> {
    fn with_operands(&mut self, tree: &Tree, value: Value) -> Node {
        let mut node = self.function[value];
        if let Tree::Operation(_, _, operands) = tree {
            node.args
                .iter_mut()
                .zip(operands)
                .for_each(|(arg, tree)| *arg = self.operand(tree, *arg));
        }
        node
    }

    fn operand(&mut self, tree: &Tree, value: Value) -> Value {
        match *tree {
            _ if let Some((_, bits)) = implied_extension(self.function, tree, value) => {
                let (ty, narrow) = (tree.ty(), self.expander.register((self.legal)(value)));
                let count = self.expander.immediate(ty, bits);
                let raised = self.inner(Node::new(Op::Ishl, ty, &[narrow, count], 0));
                self.inner(Node::new(Op::Sshr, ty, &[raised, count], 0))
            }
            Tree::Operand(..) => self.expander.register((self.legal)(value)),
            Tree::Constant(ty, _) | Tree::Immediate(ty, _) => {
                self.expander.immediate(ty, self.function[value].imm)
            }
            Tree::Operation(..) => {
                let node = self.with_operands(tree, value);
                self.inner(node)
            }
        }
    }

    fn inner(&mut self, node: Node) -> Value {
        self.inner.iter().find(|it| it.0 == node).map(|it| it.1).unwrap_or_else(|| {
            let copy = self.expander.fused(node);
            self.inner.push((node, copy));
            copy
        })
    }
}
