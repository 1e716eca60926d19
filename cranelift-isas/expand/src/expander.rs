//! Builds nodes that a machine's rules cover.

use crate::plan::{IMPOSSIBLE, INSTRUCTION, Key, Plan, Recipe, Site, Way};
use ccgen_ir::{Builder, Known, Node, Op, Ty, Value, low_bits};
use ccgen_tables::Extension;
use rustc_hash::FxHashMap;

/// Builds legal nodes.
///
/// Its results may be any `Iconst`; pass a value through [`Expander::register`] before anything
/// but the expander uses it. An operation that cannot be supplied gives a meaningless value, and is
/// reported by [`Expander::take_failure`].
pub struct Expander<'a> {
    pub(crate) plan: &'a Plan,
    /// The nodes built so far, among them dead ones from attempts that lost.
    pub graph: Builder,
    /// The nodes that are not pure, in order. The caller takes them as it goes.
    pub effects: Vec<Value>,
    /// Whether the code is in a loop, where a constant can wait in a register.
    pub in_loop: bool,
    roles: Vec<Role>,
    immediates: FxHashMap<(Ty, u64), Value>,
    pub(crate) constants: FxHashMap<(Ty, u64), (Value, u32)>,
    /// Whether recipes are only being priced.
    pub(crate) planning: bool,
    cost: u32,
    failure: Option<(Op, Ty)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Instruction,
    Part,
    Helper,
    Branching,
}

impl<'a> Expander<'a> {
    /// An expander with room for about `nodes` nodes.
    pub fn new(plan: &'a Plan, nodes: usize) -> Self {
        Self {
            plan,
            graph: Builder::for_program(nodes),
            effects: Vec::with_capacity(nodes / 4),
            in_loop: false,
            roles: Vec::with_capacity(nodes),
            immediates: FxHashMap::with_capacity_and_hasher(nodes / 8, Default::default()),
            constants: FxHashMap::default(),
            planning: false,
            cost: 0,
            failure: None,
        }
    }

    pub(crate) fn for_planning(plan: &'a Plan) -> Self {
        Self { planning: true, ..Self::new(plan, 0) }
    }

    /// The first operation since the last call that could not be supplied.
    pub fn take_failure(&mut self) -> Option<(Op, Ty)> {
        self.cost = 0;
        self.failure.take()
    }

    /// Whether a node belongs in its user's instruction: an immediate, an address or a condition.
    #[inline]
    pub fn is_part(&self, value: Value) -> bool {
        self.roles.get(value.index()) == Some(&Role::Part)
    }

    /// Whether a node must become a call of a helper.
    #[inline]
    pub fn needs_helper(&self, value: Value) -> bool {
        self.roles.get(value.index()) == Some(&Role::Helper)
    }

    /// Whether a `Select` must become a branch on its condition.
    #[inline]
    pub fn needs_branch(&self, value: Value) -> bool {
        self.roles.get(value.index()) == Some(&Role::Branching)
    }

    pub(crate) fn cast(&mut self, value: Value, role: Role) -> Value {
        if self.roles.len() <= value.index() {
            self.roles.resize(value.index() + 1, Role::Instruction);
        }
        self.roles[value.index()] = role;
        value
    }

    pub(crate) fn part(&mut self, op: Op, ty: Ty, operands: &[Value]) -> Value {
        let value = self.graph.unique(Node::new(op, ty, operands, 0));
        self.cast(value, Role::Part)
    }

    pub(crate) fn immediate(&mut self, ty: Ty, k: u64) -> Value {
        if let Some(&value) = self.immediates.get(&(ty, k)) {
            return value;
        }
        let value = self.graph.unique(Node::new(Op::Iconst, ty, &[], k));
        self.immediates.insert((ty, k), value);
        self.cast(value, Role::Part)
    }

    /// A new `Param`, of which nothing is known.
    pub fn opaque(&mut self, ty: Ty) -> Value {
        self.graph.unique(Node::new(Op::Param, ty, &[], 0))
    }

    /// A constant, to be passed to the expander's other methods.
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

    pub(crate) fn if_possible(&mut self, site: Site, way: Recipe) -> Option<Value> {
        let (value, cost) = Some(self.attempt(|e| way(e, site))).filter(|it| it.1 != IMPOSSIBLE)?;
        self.spend(cost);
        Some(value)
    }

    /// The cheapest result of several ways to build one value; on a tie, the first.
    pub(crate) fn cheapest(&mut self, site: Site, ways: impl IntoIterator<Item = Recipe>) -> Value {
        let built = ways.into_iter().map(|way| self.attempt(|e| way(e, site)));
        match built.min_by_key(|found| found.1) {
            Some((value, cost)) if cost != IMPOSSIBLE => {
                self.spend(cost);
                value
            }
            _ => self.fail(site.op, site.ty),
        }
    }

    pub(crate) fn price(&mut self, recipe: Recipe, key: Key, constant: Option<u64>) -> u32 {
        let [x, mut y, mut z] = [(); 3].map(|()| self.opaque(key.from));
        if let Some(k) = constant {
            y = self.constant(key.from, k);
        }
        if key.op != Op::Fma {
            z = Value::NONE;
        }
        if is_unary(key.op) {
            y = Value::NONE;
        }
        let site = Site { op: key.op, ty: key.ty, from: key.from, on: key.on, x, y, z };
        self.attempt(|e| recipe(e, site)).1.saturating_add(1)
    }

    /// A pure operation other than `Select`, on values from this expander.
    pub fn operation(&mut self, op: Op, ty: Ty, operands: &[Value]) -> Value {
        let mut node = Node::new(op, ty, operands, 0);
        let known = self.graph.infer(&node);
        if let Some(k) = self.graph.folded(&node) {
            return self.constant(ty, k);
        }
        if op.is_commutative() && self.graph.as_constant(node.args[0]).is_some() {
            node.args.swap(0, 1);
        }
        let [x, y, z] = node.args;
        let from = self.graph[x].ty;
        if let Some(value) = self.trivial(op, ty, x, y) {
            return value;
        }
        let site = Site { op, ty, from, on: None, x, y, z };
        let value = match self.graph.as_constant(y) {
            Some(k) if !self.planning => self.with_constant_operand(site, k),
            _ => self.planned(site),
        };
        self.learn(value, known);
        value
    }

    /// Adds to what is known of a value.
    pub fn learn(&mut self, value: Value, known: Known) {
        let old = self.graph.known(value);
        let (zeros, ones) = (old.zeros | known.zeros, old.ones | known.ones);
        self.graph.assume(value, Known { zeros, ones, signs: old.signs.max(known.signs) });
    }

    /// The result of an operation that needs no instruction, or has another spelling.
    fn trivial(&mut self, op: Op, ty: Ty, x: Value, y: Value) -> Option<Value> {
        use Op::*;
        let (known, source, free) =
            (self.graph.known(x), self.graph[x], self.plan.free_extension());
        Some(match (op, self.graph.as_constant(y)) {
            (Iadd | Isub | Bor | Bxor | Ishl | Ushr | Sshr | Rotl | Rotr, Some(0)) => x,
            (Band, Some(0)) => y,
            (Band, Some(k)) if known.most(ty) & !k == 0 => x,
            (Isub, Some(k)) => self.with(Iadd, x, k.wrapping_neg()),
            (Rotl, Some(n)) => self.with(Rotr, x, u64::from(ty.bits()).wrapping_sub(n)),
            // Only dead code breaks the precondition.
            (Ishl | Ushr | Sshr | Rotr, Some(n)) if n >= ty.bits().into() => x,
            (Ushr, Some(n))
                if let Some((inner, first)) = self.graph.as_with_constant(Ushr, x)
                    && first + n < ty.bits().into() =>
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
                    && self.plan.immediate_cost(Key::plain(Band, ty), low_bits(32)).is_some() =>
            {
                self.with(Band, source.args[0], low_bits(32))
            }
            (Ireduce, _) if matches!(source.op, Uextend | Sextend) => source.args[0],
            (Ireduce, _) => {
                let fits = match self.plan.narrow {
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
        let Some((way, cost)) = self.plan.way(site.key(), self.graph.as_constant(site.y)) else {
            return self.fail(site.on.unwrap_or(site.op), site.from);
        };
        match way {
            Way::Recipe(recipe) if !self.planning => recipe(self, site),
            _ => {
                self.spend(cost);
                let operands = [site.x, site.y, site.z].map(|value| self.register(value));
                let value = self.graph.exact(Node::new(site.op, site.ty, &operands, 0));
                self.cast(value, Role::Helper)
            }
        }
    }

    /// An operation, if a rule covers it. For a `Brif` or a `Select`, its condition.
    pub(crate) fn by_rule(&mut self, site: Site) -> Option<Value> {
        let constant = self.graph.as_constant(site.y);
        let immediate = constant.and_then(|k| Some((k, self.plan.immediate_cost(site.key(), k)?)));
        let (y, cost) = match immediate {
            Some((k, cost)) => (self.immediate(site.from, k), cost),
            None => {
                let cost = self.plan.register_cost(site.key())?;
                (self.register(site.y), cost)
            }
        };
        self.spend(cost);
        let operands = [self.register(site.x), y, self.register(site.z)];
        Some(match site.on {
            Some(on) => self.part(on, Ty::I32, &operands[..2]),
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
    pub fn register(&mut self, value: Value) -> Value {
        let Some(k) = self.graph.as_constant(value) else { return value };
        let ty = self.graph[value].ty;
        let (value, cost) = self.build_constant(ty, k);
        self.spend(if self.in_loop { cost / 4 } else { cost });
        value
    }

    /// `op` of two values, with the type of the first unless it is a comparison.
    pub fn binary(&mut self, op: Op, x: Value, y: Value) -> Value {
        let ty = if op.is_comparison() { Ty::I32 } else { self.graph[x].ty };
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
    pub(crate) fn key(&self) -> Key {
        Key { op: self.op, ty: self.ty, from: self.from, on: self.on }
    }

    pub fn bits(&self) -> u64 {
        self.from.bits().into()
    }

    pub fn sign(&self) -> u64 {
        1 << (self.bits() - 1)
    }
}

fn is_unary(op: Op) -> bool {
    use Op::*;
    matches!(op, Iabs | Clz | Ctz | Cls | Popcnt | Bswap | Bitrev | Uextend | Sextend | Ireduce)
        || matches!(op, Sqrt | Fneg | Fabs | Ceil | Floor | Trunc | Nearest | Fpromote | Fdemote)
        || matches!(op, FcvtFromSint | FcvtFromUint | FcvtToSintSat | FcvtToUintSat)
}
