//! Reads a type-checked rule as trees of operations, and notes what else it depends on.

use crate::checked::Checked;
use crate::declarations::Extern;
use ccgen_ir::{Op, Ty};
use ccgen_tables::{ImmediateId, Machine, TileImmediate, Tree};
use cranelift_isle::sema::{
    ConstructorKind, Expr, ExtractorKind, Pattern, Rule, Sym, TermId, TermKind, VarId,
};
use rustc_hash::FxHashMap;

/// What the names in a rule stand for.
pub(super) struct Names<'a> {
    checked: &'a Checked,
    externs: FxHashMap<String, Extern>,
    /// By their `Debug` form.
    ops: FxHashMap<String, Op>,
}

impl<'a> Names<'a> {
    pub fn new(machine: &Machine, checked: &'a Checked) -> Self {
        let externs = Extern::all(machine).map(|term| (term.method(machine), term)).collect();
        Self { checked, externs, ops: Op::all().map(|op| (format!("{op:?}"), op)).collect() }
    }

    fn symbol(&self, symbol: Sym) -> &str {
        &self.checked.types.syms[symbol.index()]
    }

    pub fn term(&self, term: TermId) -> &str {
        self.symbol(self.checked.terms.terms[term.index()].name)
    }

    /// The method behind an extern extractor.
    fn extractor(&self, term: TermId) -> Option<&str> {
        match &self.checked.terms.terms[term.index()].kind {
            TermKind::Decl {
                extractor_kind: Some(ExtractorKind::ExternalExtractor { name, .. }),
                ..
            } => Some(self.symbol(*name)),
            _ => None,
        }
    }

    /// The method behind an extern constructor.
    fn constructor(&self, term: TermId) -> Option<&str> {
        match &self.checked.terms.terms[term.index()].kind {
            TermKind::Decl {
                constructor_kind: Some(ConstructorKind::ExternalConstructor { name }),
                ..
            } => Some(self.symbol(*name)),
            _ => None,
        }
    }

    /// An enum's variant as Rust writes it, if the pattern leaves none of its fields open.
    fn variant(&self, pattern: &Pattern) -> Option<String> {
        let Pattern::Term(_, term, fields) = pattern else { return None };
        let name = self.term(*term).split_once('.')?.1;
        let fields: Vec<_> = fields.iter().map(|it| self.variant(it)).collect::<Option<_>>()?;
        Some(if fields.is_empty() { name.into() } else { format!("{name}({})", fields.join(", ")) })
    }
}

/// What a rule matches.
#[derive(Default)]
pub(super) struct Reading {
    /// The patterns on values: its own first, and then those of its `if-let`s.
    pub trees: Vec<Tree>,
    pub immediates: Vec<TileImmediate>,
    pub inexact_float: bool,
    /// Why the rule may fail although its first tree matches, as advice.
    pub doubt: Option<&'static str>,
    /// Whether it gives an immediate a constant that does not fit.
    pub is_impossible: bool,
}

const OPEN_PATTERN: &str =
    "name each operation and condition in the pattern, and test no bank there";
const OPEN_CONDITION: &str = "let the rule depend only on its pattern and on immediates, and call no partial term of your own";

pub(super) struct Reader<'a> {
    names: &'a Names<'a>,
    machine: &'a Machine,
    /// The type that stands in for each that the rule leaves open.
    open_ty: Ty,
    reading: Reading,
    values: FxHashMap<VarId, Tree>,
    /// The number of the immediate leaf whose constant each variable holds.
    constants: FxHashMap<VarId, u8>,
    leaves: u8,
}

fn is_irrefutable(pattern: &Pattern) -> bool {
    match pattern {
        Pattern::BindPattern(_, _, inner) => is_irrefutable(inner),
        pattern => matches!(pattern, Pattern::Wildcard(_)),
    }
}

impl<'a> Reader<'a> {
    pub fn new(names: &'a Names<'a>, machine: &'a Machine, open_ty: Ty) -> Self {
        let (values, constants) = Default::default();
        Self { names, machine, open_ty, reading: Reading::default(), values, constants, leaves: 0 }
    }

    fn doubt(&mut self, advice: &'static str) {
        self.reading.doubt.get_or_insert(advice);
    }

    fn leaf(&mut self) -> u8 {
        self.leaves = self.leaves.checked_add(1).unwrap_or_else(|| {
            self.doubt("make its pattern smaller");
            0
        });
        self.leaves
    }

    pub fn rule(mut self, rule: &Rule) -> Reading {
        let types = &self.names.checked.types;
        let is_value = |pattern: &Pattern| types.types[pattern.ty().index()].name(types) == "Value";
        for pattern in rule.args.iter().filter(|it| is_value(it)) {
            let tree = self.value(pattern, self.open_ty);
            self.reading.trees.push(tree);
        }
        for condition in &rule.iflets {
            self.expression(&condition.rhs);
            match (&condition.lhs, &condition.rhs) {
                (Pattern::ConstBool(_, true), Expr::Term(_, term, _))
                    if self.names.term(*term) == "inexact_floats" =>
                {
                    self.reading.inexact_float = true
                }
                (pattern, _) if is_irrefutable(pattern) => {}
                (pattern, _) => {
                    self.doubt(OPEN_CONDITION);
                    let tree = is_value(pattern).then(|| self.value(pattern, self.open_ty));
                    self.reading.trees.extend(tree);
                }
            }
        }
        self.expression(&rule.rhs);
        self.reading
    }

    fn ty(&self, pattern: &Pattern) -> Option<Ty> {
        match pattern {
            Pattern::BindPattern(_, _, inner) => self.ty(inner),
            Pattern::ConstPrim(_, name) => {
                let name = self.names.symbol(*name).trim_start_matches('$');
                Ty::named(name)
            }
            _ => None,
        }
    }

    /// A pattern on a value, which has the type `ty` unless it says otherwise.
    fn value(&mut self, pattern: &Pattern, ty: Ty) -> Tree {
        let names = self.names;
        match pattern {
            Pattern::Wildcard(_) => return Tree::Operand(ty, self.leaf()),
            Pattern::BindPattern(_, variable, inner) => {
                let tree = self.value(inner, ty);
                self.values.insert(*variable, tree.clone());
                return tree;
            }
            // Only a leaf is copied, which keeps a tree no larger than its pattern.
            Pattern::Var(_, variable) => match self.values.get(variable) {
                Some(Tree::Operation(..)) | None => {}
                Some(leaf) => return leaf.clone(),
            },
            Pattern::Term(_, term, args) => match (names.extractor(*term), &args[..]) {
                (Some("typed"), [stated, inner]) => {
                    return self.value(inner, self.ty(stated).unwrap_or(ty));
                }
                (Some("node"), [op, stated, constant, operands @ ..]) => {
                    if let Some(&op) = names.variant(op).and_then(|name| names.ops.get(&name)) {
                        return self.node(op, self.ty(stated).unwrap_or(ty), constant, operands);
                    }
                }
                (_, [inner]) => {
                    self.doubt(OPEN_PATTERN);
                    return self.value(inner, ty);
                }
                _ => {}
            },
            Pattern::And(_, all) => {
                self.doubt(OPEN_PATTERN);
                let trees: Vec<_> = all.iter().map(|pattern| self.value(pattern, ty)).collect();
                if let Some(tree) = trees.into_iter().find(|it| matches!(it, Tree::Operation(..))) {
                    return tree;
                }
            }
            _ => {}
        }
        self.doubt(OPEN_PATTERN);
        Tree::Operand(ty, self.leaf())
    }

    fn node(&mut self, op: Op, ty: Ty, constant: &Pattern, operands: &[Pattern]) -> Tree {
        use Op::*;
        if op == Iconst {
            return self.constant(constant, ty);
        }
        let (used, unused) = operands.split_at(op.arity().min(operands.len()));
        if !is_irrefutable(constant) || !unused.iter().all(is_irrefutable) {
            self.doubt(OPEN_PATTERN);
        }
        let (ty, mut operand_ty) = match op {
            Uextend | Sextend | Fpromote => (Ty::I64, Ty::I32),
            Ireduce | Retype | Fdemote => (Ty::I32, Ty::I64),
            Icmp(_) | Fcmp(_) => (self.machine.word.narrowest(), self.open_ty),
            FcvtFromSint | FcvtFromUint | FcvtToSintSat | FcvtToUintSat => (ty, self.open_ty),
            _ => (ty, ty),
        };
        let mut trees = Vec::new();
        for (position, pattern) in used.iter().enumerate() {
            let expected = match op {
                Select if position == 0 => self.machine.word.narrowest(),
                _ if op.address_operand() == Some(position) => self.machine.word,
                _ => operand_ty,
            };
            let tree = self.value(pattern, expected);
            let sets_type = op.is_comparison()
                || matches!(op, FcvtFromSint | FcvtFromUint | FcvtToSintSat | FcvtToUintSat);
            if sets_type && position == 0 {
                operand_ty = tree.ty();
            } else if tree.ty() != expected {
                self.doubt("give the operands of each operation the types that it takes");
            }
            trees.push(tree);
        }
        Tree::Operation(op, ty, trees)
    }

    /// A pattern on the number of an `iconst`.
    fn constant(&mut self, mut pattern: &Pattern, ty: Ty) -> Tree {
        let leaf = self.leaf();
        while let Pattern::BindPattern(_, variable, inner) = pattern {
            self.constants.insert(*variable, leaf);
            pattern = inner;
        }
        match pattern {
            Pattern::Wildcard(_) => {}
            Pattern::ConstInt(_, k) => return Tree::Constant(ty, *k as u64),
            Pattern::Var(_, variable) if let Some(&same) = self.constants.get(variable) => {
                return Tree::Immediate(ty, same);
            }
            Pattern::Term(_, term, fields)
                if let Some(&Extern::Fits(kind)) =
                    self.names.extractor(*term).and_then(|name| self.names.externs.get(name))
                    && fields.iter().all(is_irrefutable) =>
            {
                self.reading.immediates.push(TileImmediate { kind, leaves: vec![leaf] })
            }
            _ => self.doubt(OPEN_PATTERN),
        }
        Tree::Immediate(ty, leaf)
    }

    /// Notes what could make an expression fail.
    fn expression(&mut self, expression: &Expr) {
        match expression {
            Expr::Var(_, variable) => {
                if let Some(Tree::Operation(..)) = self.values.get(variable) {
                    self.doubt(
                        "use only the pattern's leaves, and not the value of an operation in it",
                    );
                }
            }
            Expr::Let { bindings, body, .. } => {
                bindings.iter().for_each(|binding| self.expression(&binding.2));
                self.expression(body);
            }
            Expr::Term(_, term, args) => {
                args.iter().for_each(|arg| self.expression(arg));
                let names = self.names;
                match names.constructor(*term).and_then(|name| names.externs.get(name)) {
                    Some(&Extern::Pack(kind)) => self.packing(kind, args),
                    _ if names.checked.terms.terms[term.index()].is_partial() => {
                        self.doubt(OPEN_CONDITION)
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }

    /// The packing of constants into an immediate, which fails unless that holds them.
    fn packing(&mut self, kind: ImmediateId, args: &[Expr]) {
        let literal =
            |arg: &Expr| if let Expr::ConstInt(_, k) = arg { Some(*k as u64) } else { None };
        let leaf = |arg: &Expr| {
            if let Expr::Var(_, it) = arg { self.constants.get(it).copied() } else { None }
        };
        if let Some(constants) = args.iter().map(literal).collect::<Option<Vec<_>>>() {
            let encoder = &self.machine.immediates[kind.index()].encoder;
            self.reading.is_impossible |= encoder.solve(&constants).is_none();
        } else if let Some(leaves) = args.iter().map(leaf).collect() {
            self.reading.immediates.push(TileImmediate { kind, leaves });
        } else {
            self.doubt(OPEN_CONDITION);
        }
    }
}
