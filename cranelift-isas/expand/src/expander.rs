//! Builds nodes that a machine's rules cover.

use crate::catalogue;
use crate::legality::{IMPOSSIBLE, INSTRUCTION, Legality};
use ccgen_ir::{Builder, Function, Known, Node, Op, Role, Ty, Value, low_bits};
use ccgen_tables::{Expansion, Extension, Operation, SecondValue};
use rustc_hash::FxHashMap;

/// An operation with its operands. Those of a `Brif` are its comparison's.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    pub op: Op,
    pub ty: Ty,
    pub from: Ty,
    pub on: Option<Op>,
    pub x: Value,
    pub y: Value,
    pub z: Value,
}

/// One of several ways to build the operation at a site, which are priced where they are used.
pub(crate) type Way = fn(&mut Expander, Site) -> Value;

/// Builds legal nodes.
///
/// Its results may be any `Iconst`; pass a value through [`Expander::register`] before anything
/// but the expander uses it. An operation that cannot be supplied gives a meaningless value, and is
/// reported by [`Expander::take_failure`].
pub struct Expander<'a> {
    pub(crate) legality: &'a Legality,
    /// The nodes built so far, among them dead ones from attempts that lost.
    pub graph: Builder,
    /// The nodes that are not pure, in order. The caller takes them as it goes.
    pub effects: Vec<Value>,
    /// Whether the code is in a loop, where a constant can wait in a register.
    pub in_loop: bool,
    roles: Vec<Role>,
    /// The tops of tiles, which stand in the graph as `Param`s.
    tiles: Vec<(Value, Node)>,
    pub(crate) constants: FxHashMap<(Ty, u64), (Value, u32)>,
    /// Whether expansions are only being priced.
    pub(crate) planning: bool,
    cost: u32,
    failure: Option<(Op, Ty)>,
}

impl<'a> Expander<'a> {
    /// An expander with room for about `nodes` nodes.
    pub fn new(legality: &'a Legality, nodes: usize) -> Self {
        Self {
            legality,
            graph: Builder::for_program(nodes),
            effects: Vec::with_capacity(nodes / 4),
            in_loop: false,
            roles: vec![Role::Instruction; nodes],
            tiles: Vec::new(),
            constants: FxHashMap::default(),
            planning: false,
            cost: 0,
            failure: None,
        }
    }

    pub(crate) fn for_planning(legality: &'a Legality) -> Self {
        Self { planning: true, ..Self::new(legality, 0) }
    }

    /// The first operation since the last call that could not be supplied.
    pub fn take_failure(&mut self) -> Option<(Op, Ty)> {
        self.cost = 0;
        self.failure.take()
    }

    /// Makes what has been built the nodes of a floating function, with their roles.
    pub fn finish(mut self, function: &mut Function) {
        self.graph.finish(function);
        self.roles.resize(function.nodes.len(), Role::Instruction);
        function.roles = self.roles;
        for (value, node) in self.tiles {
            function.nodes[value.index()] = node;
        }
    }

    /// The type of a comparison's result.
    #[inline]
    pub(crate) fn truth_type(&self) -> Ty {
        self.legality.word.narrowest()
    }

    /// The role of a node.
    #[inline]
    pub fn role(&self, value: Value) -> Role {
        self.roles.get(value.index()).copied().unwrap_or_default()
    }

    #[inline]
    pub(crate) fn cast(&mut self, value: Value, role: Role) -> Value {
        if self.roles.len() <= value.index() {
            self.roles.resize(2 * value.index() + 1, Role::Instruction);
        }
        self.roles[value.index()] = role;
        value
    }

    /// An address or a condition. No value is computed from it, so its bits do not matter.
    #[inline]
    pub(crate) fn part(&mut self, op: Op, ty: Ty, operands: &[Value]) -> Value {
        let value = self.graph.unique_knowing(Node::new(op, ty, operands, 0), Known::NOTHING);
        self.cast(value, Role::Part)
    }

    /// A constant that its user's instruction holds.
    #[inline]
    pub fn immediate(&mut self, ty: Ty, k: u64) -> Value {
        let value = self.graph.separate_constant(ty, k);
        self.cast(value, Role::Part)
    }

    /// An operation inside a tile, as it stands.
    pub fn fused(&mut self, node: Node) -> Value {
        let value = self.graph.unique_knowing(node, Known::NOTHING);
        self.cast(value, Role::Fused)
    }

    /// The top of a tile. Until [`Expander::finish`] it looks opaque, so that no expansion takes it
    /// apart and asks for one of its inner operations in a register.
    pub fn tile(&mut self, node: Node) -> Value {
        let value = self.opaque(node.ty);
        self.tiles.push((value, node));
        self.cast(value, Role::TileRoot)
    }

    /// What a value is computed by, also if it is the top of a tile.
    pub fn definition(&self, value: Value) -> Node {
        self.tiles.iter().find(|it| it.0 == value).map_or(self.graph[value], |it| it.1)
    }

    /// A new `Param`, of which nothing is known.
    pub fn opaque(&mut self, ty: Ty) -> Value {
        self.graph.unique_knowing(Node::new(Op::Param, ty, &[], 0), Known::NOTHING)
    }

    /// A constant, to be passed to the expander's other methods.
    #[inline]
    pub fn constant(&mut self, ty: Ty, value: u64) -> Value {
        self.graph.constant(ty, value)
    }

    pub(crate) fn spend(&mut self, cost: u32) {
        self.cost = self.cost.saturating_add(cost);
    }

    pub(crate) fn fail(&mut self, op: Op, ty: Ty) -> Value {
        self.cost = IMPOSSIBLE;
        self.failure.get_or_insert((op, ty));
        self.opaque(ty)
    }

    /// Builds something pure without committing to it, and gives its cost.
    fn attempt(&mut self, build: impl FnOnce(&mut Self) -> Value) -> (Value, u32) {
        let saved = (std::mem::take(&mut self.cost), self.failure);
        let built = (build(self), self.cost);
        (self.cost, self.failure) = saved;
        built
    }

    pub(crate) fn if_possible(&mut self, site: Site, way: Way) -> Option<Value> {
        let (value, cost) = Some(self.attempt(|e| way(e, site))).filter(|it| it.1 != IMPOSSIBLE)?;
        self.spend(cost);
        Some(value)
    }

    /// The cheapest result of several ways to build one value; on a tie, the first.
    pub(crate) fn cheapest(&mut self, site: Site, ways: impl IntoIterator<Item = Way>) -> Value {
        let built = ways.into_iter().map(|way| self.attempt(|e| way(e, site)));
        match built.min_by_key(|found| found.1) {
            Some((value, cost)) if cost != IMPOSSIBLE => {
                self.spend(cost);
                value
            }
            _ => self.fail(site.op, site.ty),
        }
    }

    pub(crate) fn price(
        &mut self,
        expansion: Expansion,
        key: Operation,
        constant: Option<u64>,
    ) -> u32 {
        let [x, mut y, mut z] = [(); 3].map(|()| self.opaque(key.operand_ty));
        if let Some(k) = constant {
            y = self.constant(key.operand_ty, k);
        }
        if key.op != Op::Fma {
            z = Value::NONE;
        }
        if key.op != Op::Brif && key.op.arity() == 1 {
            y = Value::NONE;
        }
        let site = Site { op: key.op, ty: key.ty, from: key.operand_ty, on: key.on, x, y, z };
        self.attempt(|e| catalogue::build(expansion, e, site)).1.saturating_add(1)
    }

    /// A pure operation other than `Select`, on values from this expander.
    #[inline]
    pub fn operation(&mut self, op: Op, ty: Ty, operands: &[Value]) -> Value {
        let node = Node::new(op, ty, operands, 0);
        self.operation_knowing(node, self.graph.infer(&node))
    }

    /// As [`Expander::operation`], for a node whose known bits the caller has.
    pub fn operation_knowing(&mut self, node: Node, known: Known) -> Value {
        let Node { op, ty, args: [mut x, mut y, z], .. } = node;
        if self.graph[x].op == Op::Iconst {
            if let Some(k) = self.graph.folded(&node) {
                return self.constant(ty, k);
            }
            if op.is_commutative() {
                (x, y) = (y, x);
            }
        }
        let constant = self.graph.as_constant(y);
        let site = Site { op, ty, from: self.graph[x].ty, on: None, x, y, z };
        let value = if self.graph[x].op.is_link() {
            crate::compare::by_select(self, site)
        } else if let Some(value) = self.trivial(op, ty, x, y) {
            value
        } else if let Some(value) = self.respelled(&Node { args: [x, y, z], ..node }) {
            value
        } else if let Some(cost) = self.legality.exact_cost(site.key(), constant) {
            self.spend(cost);
            let y = constant.map_or(y, |k| self.immediate(site.from, k));
            let args = [self.register(x), y, self.register(z)];
            self.graph.exact_knowing(Node { args, ..node }, known)
        } else if let Some(k) = constant.filter(|_| !self.planning) {
            self.with_constant_operand(site, k)
        } else {
            self.planned(site)
        };
        self.learn(value, known);
        value
    }

    /// A [link](Op::is_link) of a carry chain, on values from this expander. What comes before it is
    /// another link, or zero.
    pub fn link(&mut self, mut node: Node) -> Value {
        let (last, continues) = (node.op.arity() - 1, self.graph[node.carry()].op.is_link());
        let holds = |&k: &u64| {
            self.legality
                .chains
                .link(node.op, node.imm.into(), continues, SecondValue::Constant(k))
                .is_some()
        };
        let held = self.graph.as_constant(node.args[1]).filter(holds);
        for (position, operand) in node.args[..=last].iter_mut().enumerate() {
            *operand = match held {
                _ if position == last && continues => *operand,
                _ if position == last => self.immediate(node.ty, 0),
                Some(k) if position == 1 => self.immediate(node.ty, k),
                _ => self.register(*operand),
            };
        }
        let value = self.graph.unique_knowing(node, Known::NOTHING);
        self.cast(value, Role::Part)
    }

    /// Adds to what is known of a value.
    #[inline]
    pub fn learn(&mut self, value: Value, known: Known) {
        self.graph.assume(value, self.graph.known(value).and(known));
    }

    /// The result of an operation that needs no instruction, or has another spelling.
    fn trivial(&mut self, op: Op, ty: Ty, x: Value, y: Value) -> Option<Value> {
        use Op::*;
        let constant = self.graph.as_constant(y);
        if constant.is_none() && !matches!(op, Uextend | Sextend | Ireduce) {
            return None;
        }
        let (known, source, free) =
            (self.graph.known(x), self.graph[x], self.legality.free_extension());
        Some(match (op, constant) {
            (Iadd | Isub | Bor | Bxor | Ishl | Ushr | Sshr | Rotl | Rotr, Some(0)) => x,
            (Band, Some(0)) => y,
            (Band, Some(k)) if known.most(ty) & !k == 0 => x,
            (Isub, Some(k)) => self.with(Iadd, x, k.wrapping_neg()),
            (Rotl, Some(n)) => self.with(Rotr, x, u64::from(ty.bits()).wrapping_sub(n)),
            // Only dead code breaks the precondition.
            (Ishl | Ushr | Sshr | Rotr, Some(n)) if n >= ty.bits().into() => x,
            (Ushr, Some(n))
                if let Some((inner, first)) = self.graph.as_with_constant(Ushr, x)
                    && first + n < ty.bits().into()
                    // A longer shift that the machine lacks would only be taken apart again.
                    && self.legality.native_cost(Operation::plain(Ushr, ty), Some(first + n)).is_some() =>
            {
                self.with(Ushr, inner, first + n)
            }
            (Uextend, _)
                if op != free
                    && source.op == Retype
                    && let Some((wide, 32)) = self.graph.as_with_constant(Sshr, source.args[0]) =>
            {
                self.with(Ushr, wide, 32)
            }
            (Uextend, _)
                if op != free
                    && source.op == Ireduce
                    && self
                        .legality
                        .immediate_cost(Operation::plain(Band, ty), low_bits(32))
                        .is_some() =>
            {
                self.with(Band, source.args[0], low_bits(32))
            }
            (Ireduce, _) if matches!(source.op, Uextend | Sextend) => source.args[0],
            (Ireduce, _) => {
                let fits = match self.legality.narrow {
                    Extension::Sign => known.signs > 32,
                    Extension::Zero => known.most(Ty::I64) >> 32 == 0,
                };
                fits.then(|| self.retype(x))?
            }
            (Uextend | Sextend, _) if op == free || known.non_negative(Ty::I32) => {
                match source.op {
                    Retype => source.args[0],
                    _ => self.graph.exact(Node::new(free, ty, &[x], 0)),
                }
            }
            _ => return None,
        })
    }

    /// An `I64` that is already extended as an `I32` must be, as an `I32`.
    pub(crate) fn retype(&mut self, wide: Value) -> Value {
        let wide = self.register(wide);
        self.graph.exact(Node::new(Op::Retype, Ty::I32, &[wide], 0))
    }

    /// An operation by a rule if one covers it, or else as the plan says.
    pub(crate) fn planned(&mut self, site: Site) -> Value {
        if let Some(value) = self.by_rule(site) {
            return value;
        }
        let Some(choice) = self.legality.choice(site.key(), self.graph.as_constant(site.y)) else {
            return self.fail(site.on.unwrap_or(site.op), site.from);
        };
        if self.planning || choice.expansion == Expansion::HelperCall {
            // While planning, any node will do for an operation whose price is known.
            self.spend(choice.cost);
            return self.helper_call(site);
        }
        catalogue::build(choice.expansion, self, site)
    }

    /// The operation as it is, marked to become a call.
    pub(crate) fn helper_call(&mut self, site: Site) -> Value {
        let operands = [self.register(site.x), self.register(site.y), self.register(site.z)];
        let value = self.graph.exact(Node::new(site.op, site.ty, &operands, 0));
        self.cast(value, Role::Helper)
    }

    /// An operation, if a rule covers it. For a `Brif` or a `Select`, its condition.
    pub(crate) fn by_rule(&mut self, site: Site) -> Option<Value> {
        let constant = self.graph.as_constant(site.y);
        let immediate =
            constant.and_then(|k| Some((k, self.legality.immediate_cost(site.key(), k)?)));
        let (y, cost) = match immediate {
            Some((k, cost)) => (self.immediate(site.from, k), cost),
            None => {
                let cost = self.legality.register_cost(site.key())?;
                (self.register(site.y), cost)
            }
        };
        self.spend(cost);
        let operands = [self.register(site.x), y, self.register(site.z)];
        Some(match site.on {
            Some(on) => self.part(on, self.truth_type(), &operands[..2]),
            None => self.graph.exact(Node::new(site.op, site.ty, &operands, 0)),
        })
    }

    /// `op` of two values if a rule covers it; otherwise the attempt fails.
    pub(crate) fn native(&mut self, op: Op, x: Value, y: Value) -> Value {
        let ty = self.graph[x].ty;
        let site = Site { op, ty, from: ty, on: None, x, y, z: Value::NONE };
        self.by_rule(site).unwrap_or_else(|| self.fail(op, ty))
    }

    pub(crate) fn native_with(&mut self, op: Op, x: Value, k: u64) -> Value {
        let k = self.constant(self.graph[x].ty, k);
        self.native(op, x, k)
    }

    /// `value` itself, or for a constant that no rule covers, legal nodes that compute it.
    #[inline]
    pub fn register(&mut self, value: Value) -> Value {
        match self.graph.as_constant(value) {
            Some(k) => self.constant_in_register(self.graph[value].ty, k),
            None => value,
        }
    }

    fn constant_in_register(&mut self, ty: Ty, k: u64) -> Value {
        let (value, cost) = self.build_constant(ty, k);
        // A loop may hold the constant in a register throughout.
        self.spend(if self.in_loop { cost / 4 } else { cost });
        value
    }

    /// `op` of two values, with the type of the first unless it is a comparison.
    pub fn binary(&mut self, op: Op, x: Value, y: Value) -> Value {
        let ty = if op.is_comparison() { self.truth_type() } else { self.graph[x].ty };
        self.operation(op, ty, &[x, y])
    }

    /// `op` of a value and a constant of its type.
    pub fn with(&mut self, op: Op, x: Value, k: u64) -> Value {
        let k = self.constant(self.graph[x].ty, k);
        self.binary(op, x, k)
    }

    pub(crate) fn unary(&mut self, op: Op, x: Value) -> Value {
        self.operation(op, self.graph[x].ty, &[x])
    }

    pub(crate) fn not(&mut self, x: Value) -> Value {
        self.with(Op::Bxor, x, !0)
    }

    /// `k - x`.
    pub(crate) fn subtracted_from(&mut self, k: u64, x: Value) -> Value {
        let k = self.constant(self.graph[x].ty, k);
        self.binary(Op::Isub, k, x)
    }

    /// `x` as a `ty`, extended by `extension` if that is wider.
    pub(crate) fn resize(&mut self, x: Value, ty: Ty, extension: Op) -> Value {
        match (self.graph[x].ty, ty) {
            (Ty::I32, Ty::I64) => self.operation(extension, ty, &[x]),
            (Ty::I64, Ty::I32) => self.operation(Op::Ireduce, ty, &[x]),
            _ => x,
        }
    }

    /// Takes back the cost of an instruction that has become needless.
    pub(crate) fn refund_instruction(&mut self) {
        if self.cost != IMPOSSIBLE {
            self.cost = self.cost.saturating_sub(INSTRUCTION);
        }
    }
}

impl Site {
    #[inline]
    pub(crate) fn key(&self) -> Operation {
        Operation { op: self.op, ty: self.ty, operand_ty: self.from, on: self.on }
    }

    pub fn bits(&self) -> u64 {
        self.from.bits().into()
    }

    pub fn sign(&self) -> u64 {
        1 << (self.bits() - 1)
    }
}
