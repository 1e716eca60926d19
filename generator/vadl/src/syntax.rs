//! A description after macro expansion.
//!
//! Trees live in flat tables: a macro argument is shared by all its uses, and no depth of nesting
//! can overflow the stack when a tree is dropped or compared.

use crate::source::Span;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// A name or string.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Symbol(u32);

/// The text of each [`Symbol`].
#[derive(Default)]
pub struct Symbols {
    texts: Vec<Rc<str>>,
    by_text: FxHashMap<Rc<str>, Symbol>,
}

impl Symbols {
    pub fn intern(&mut self, text: &str) -> Symbol {
        if let Some(&known) = self.by_text.get(text) {
            return known;
        }
        let symbol = Symbol(self.texts.len() as u32);
        self.texts.push(text.into());
        self.by_text.insert(self.texts[symbol.0 as usize].clone(), symbol);
        symbol
    }
}

impl std::ops::Index<Symbol> for Symbols {
    type Output = str;

    fn index(&self, symbol: Symbol) -> &str {
        &self.texts[symbol.0 as usize]
    }
}

/// A name where it is written.
#[derive(Clone, Copy, Debug)]
pub struct Name {
    pub symbol: Symbol,
    pub span: Span,
}

/// An expression, a type or a statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tree(u32);

/// What a [`Tree`] is. The comments list its children.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The high and the low 64 bits.
    Number([u64; 2]),
    Bool(bool),
    Text(Symbol),
    Name(Symbol),
    /// `A::B`
    Path(Symbol, Symbol),
    /// `a<n>`: a, n.
    Sized,
    /// The callee, then the arguments.
    Call,
    /// `a..b`: a, b.
    Range,
    /// The `*` that stands for every index in an alias.
    Every,
    /// `a.name`: a.
    Member(Symbol),
    Tuple,
    Unary(UnaryOperator),
    Binary(Operator),
    /// The value, the type.
    Cast,
    /// The value, then the members of the set.
    In,
    /// The condition, one arm, and perhaps another.
    If,
    /// The value, the body. The second name is that of a status.
    Let(Symbol, Option<Symbol>),
    /// The value, then `Arm`s.
    Match,
    /// The result, then the patterns; the default has none.
    Arm,
    Block,
    /// The target, the value.
    Assign,
    Raise,
    /// `I{a = x, b = y}` in a pseudo instruction: I, a, x, b, y.
    Issue,
    /// The body, then each `Index`.
    Forall(Combine),
    /// `i in a..b`: a, b, and perhaps the type of `i`.
    Index(Symbol),
    /// A construct that is parsed but has no meaning here.
    Unsupported(Symbol),
}

/// What `forall` makes of its body's instances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combine {
    Do,
    Tensor,
    Fold(Operator),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOperator {
    Negate,
    Invert,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Multiply,
    Divide,
    Remainder,
    MultiplyLong,
    Add,
    Subtract,
    AddSaturating,
    SubtractSaturating,
    ShiftLeft,
    ShiftRight,
    RotateLeft,
    RotateRight,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    NotEqual,
    And,
    Xor,
    Or,
    LogicalAnd,
    LogicalOr,
}

impl Operator {
    /// How tightly `in` binds.
    pub const IN_PRECEDENCE: u8 = 3;
    /// How tightly `+` binds.
    pub const ADD_PRECEDENCE: u8 = 10;

    /// The operator that is written as `mark`, and how tightly it binds.
    pub fn from_mark(mark: &str) -> Option<(Self, u8)> {
        Some(match mark {
            "*" => (Self::Multiply, 11),
            "/" => (Self::Divide, 11),
            "%" => (Self::Remainder, 11),
            "*#" => (Self::MultiplyLong, 11),
            "+" => (Self::Add, 10),
            "-" => (Self::Subtract, 10),
            "+|" => (Self::AddSaturating, 10),
            "-|" => (Self::SubtractSaturating, 10),
            "<<" => (Self::ShiftLeft, 9),
            ">>" => (Self::ShiftRight, 9),
            "<<>" => (Self::RotateLeft, 9),
            "<>>" => (Self::RotateRight, 9),
            "<" => (Self::Less, 8),
            "<=" => (Self::LessOrEqual, 8),
            ">" => (Self::Greater, 8),
            ">=" => (Self::GreaterOrEqual, 8),
            "=" => (Self::Equal, 7),
            "!=" => (Self::NotEqual, 7),
            "&" => (Self::And, 6),
            "^" => (Self::Xor, 5),
            "|" => (Self::Or, 4),
            "&&" => (Self::LogicalAnd, 2),
            "||" => (Self::LogicalOr, 1),
            _ => return None,
        })
    }
}

struct Node {
    kind: Kind,
    span: Span,
    children: std::ops::Range<u32>,
}

/// A [`Definition`], by its index.
pub type DefinitionId = usize;
/// A [`Scope`], by its index.
pub type ScopeId = usize;

/// All the files of a description.
#[derive(Default)]
pub struct Syntax {
    pub symbols: Symbols,
    nodes: Vec<Node>,
    children: Vec<Tree>,
    pub definitions: Vec<Definition>,
    /// The first is that of the named file.
    pub scopes: Vec<Scope>,
}

impl Syntax {
    pub fn add(&mut self, kind: Kind, span: Span, children: &[Tree]) -> Tree {
        let start = self.children.len() as u32;
        self.children.extend(children);
        self.nodes.push(Node { kind, span, children: start..self.children.len() as u32 });
        Tree(self.nodes.len() as u32 - 1)
    }

    pub fn kind(&self, tree: Tree) -> Kind {
        self.nodes[tree.0 as usize].kind
    }

    pub fn span(&self, tree: Tree) -> Span {
        self.nodes[tree.0 as usize].span
    }

    pub fn children(&self, tree: Tree) -> &[Tree] {
        let range = &self.nodes[tree.0 as usize].children;
        &self.children[range.start as usize..range.end as usize]
    }

    pub fn parts(&self, tree: Tree) -> (Kind, &[Tree]) {
        (self.kind(tree), self.children(tree))
    }

    /// The name that a tree is, if it is one.
    pub fn name(&self, tree: Tree) -> Option<Name> {
        let Kind::Name(symbol) = self.kind(tree) else { return None };
        Some(Name { symbol, span: self.span(tree) })
    }
}

/// A file, an instruction set or an ABI.
#[derive(Default)]
pub struct Scope {
    /// The file's scope, for the other two.
    pub parent: Option<ScopeId>,
    pub definitions: Vec<DefinitionId>,
    pub imported: Vec<DefinitionId>,
}

/// A definition with its name. Encodings, assembly and ABI lines have a name but define none.
#[derive(Clone)]
pub struct Definition {
    pub name: Name,
    pub scope: ScopeId,
    pub annotations: Vec<Annotation>,
    pub body: Body,
}

/// `[word word : value, ...]`
#[derive(Clone)]
pub struct Annotation {
    /// Its words, as written.
    pub name: Name,
    /// Its entry in the table of known annotations, if it has one.
    pub known: Option<&'static str>,
    pub values: Rc<[Tree]>,
}

/// A name, and a type or a value.
pub type Binding = (Name, Tree);

#[derive(Clone)]
pub enum Body {
    Isa {
        bases: Vec<Name>,
        scope: ScopeId,
    },
    Abi {
        isa: Name,
        scope: ScopeId,
    },
    Constant {
        ty: Option<Tree>,
        value: Tree,
    },
    Using(Tree),
    FloatType,
    Function {
        parameters: Vec<Binding>,
        result: Tree,
        value: Tree,
    },
    Relocation {
        parameters: Vec<Binding>,
        result: Tree,
        value: Tree,
    },
    Enumeration {
        ty: Option<Tree>,
        entries: Vec<(Name, Option<Tree>)>,
    },
    Format {
        ty: Tree,
        entries: Vec<(Name, FormatEntry)>,
    },
    Register(RegisterType),
    Alias {
        ty: Option<RegisterType>,
        target: Tree,
    },
    Counter {
        ty: Option<Tree>,
        target: Option<Tree>,
    },
    Memory {
        address: Tree,
        cell: Tree,
    },
    Exception {
        parameters: Vec<Binding>,
        body: Tree,
    },
    Instruction {
        format: Name,
        behaviour: Tree,
        /// A token of the definition that no macro argument can stand for.
        written: Span,
    },
    Encoding(Vec<Binding>),
    Assembly(Tree),
    Pseudo {
        role: PseudoRole,
        parameters: Vec<Binding>,
        body: Tree,
    },
    /// A line of an ABI, such as `stack pointer = sp`, named by its words.
    Convention(Vec<Tree>),
    /// `annotate`: its annotations go to the inherited definition of its name.
    Annotate,
    /// `remove`: the inherited instruction of its name goes.
    Remove,
    /// Something that has no bearing on a compiler.
    Ignored,
}

#[derive(Clone, Copy)]
pub struct RegisterType {
    pub index: Option<Tree>,
    pub element: Tree,
}

#[derive(Clone)]
pub enum FormatEntry {
    /// A field that follows the one before it, with its type.
    Next(Tree),
    Ranged(Vec<Tree>, Option<Tree>),
    Access(Tree),
    Encoder(Tree),
    Predicate(Tree),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PseudoRole {
    Pseudo,
    Compiler,
    Constant,
    Adjustment,
}
