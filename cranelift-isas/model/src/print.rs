//! From instructions to assembly text.

use crate::{Expr, ExprId, Fixup, Graph, InstructionId, Isa, Leaves, Placed, Relocation, Text};
use crate::{Register, signed};

/// The prefixes that say in which radix a number is written.
pub const RADIX_PREFIXES: [(&str, u8); 5] =
    [("0x", 16), ("0X", 16), ("0b", 2), ("0o", 8), ("0", 8)];

impl Graph {
    /// The fields that an expression reads, as a set of bits indexed by [`FieldId`](crate::FieldId).
    pub fn fields_read(&self, root: ExprId) -> u128 {
        self.reachable([root]).into_iter().fold(0, |set, id| match self[id].expr {
            Expr::Field(field) => set | 1u128.unbounded_shl(field.0.into()),
            _ => set,
        })
    }

    /// Whether an expression reads `leaf`.
    pub fn reads(&self, root: ExprId, leaf: Expr) -> bool {
        self.reachable([root]).into_iter().any(|id| self[id].expr == leaf)
    }
}

impl Relocation {
    /// What assembly writes before and after the symbol.
    pub fn brackets(&self) -> (String, String) {
        self.syntax.clone().unwrap_or_else(|| (format!("%{}(", self.name), ")".to_owned()))
    }
}

/// Text that stands for the number which an operand would give.
#[derive(Clone, Copy, Debug)]
pub struct Substitute<'a> {
    /// Says whether an expression depends on the operand.
    pub replaces: &'a [bool],
    /// What is written instead.
    pub text: &'a str,
}

struct Printer<'a> {
    isa: &'a Isa,
    graph: &'a Graph,
    values: Vec<u128>,
    substitute: Option<Substitute<'a>>,
    out: String,
}

impl Printer<'_> {
    fn replacement(&self, id: ExprId) -> Option<&str> {
        self.substitute.filter(|it| it.replaces[id.index()]).map(|it| it.text)
    }

    fn shows_substitute(&self, text: &Text) -> bool {
        match text {
            Text::Literal(_) | Text::Register { .. } => false,
            Text::Number { value, .. } => self.replacement(*value).is_some(),
            Text::Sequence(parts) => parts.iter().any(|part| self.shows_substitute(part)),
            Text::Choice { then, otherwise, .. } => {
                self.shows_substitute(then) || self.shows_substitute(otherwise)
            }
        }
    }

    fn print(&mut self, text: &Text) {
        match text {
            Text::Literal(literal) => self.out.push_str(literal),
            &Text::Number { value, signed, radix } => self.number(value, signed, radix),
            &Text::Register { file, index } => {
                let count = self.isa[file].names.len() as u128;
                let index = (self.values[index.index()] % count) as u16;
                self.out.push_str(self.isa.register_name(Register { file, index }));
            }
            Text::Sequence(parts) => parts.iter().for_each(|part| self.print(part)),
            Text::Choice { condition, then, otherwise } => {
                let mut arms = [otherwise, then];
                if self.values[condition.index()] != 0 {
                    arms.reverse();
                }
                // An operand that is left out when it is zero must still show its symbol.
                let hidden = self.replacement(*condition).is_some()
                    && !self.shows_substitute(arms[0])
                    && self.shows_substitute(arms[1]);
                self.print(arms[usize::from(hidden)]);
            }
        }
    }

    fn number(&mut self, id: ExprId, is_signed: bool, radix: u8) {
        let prefix = RADIX_PREFIXES.iter().find(|p| p.1 == radix && self.out.ends_with(p.0));
        let start = self.out.len() - prefix.map_or(0, |prefix| prefix.0.len());
        if let Some(text) = self.substitute.filter(|it| it.replaces[id.index()]) {
            return self.out.replace_range(start.., text.text);
        }
        let mut value = self.values[id.index()];
        if is_signed && signed(value, self.graph[id].width) < 0 {
            value = signed(value, self.graph[id].width).unsigned_abs();
            self.out.insert(start, '-');
        }
        self.out.push_str(&match radix {
            2 => format!("{value:b}"),
            8 => format!("{value:o}"),
            16 => format!("{value:x}"),
            _ => value.to_string(),
        });
    }
}

impl Text {
    /// The text for the values of `leaves`. Its expressions are in `graph`.
    pub fn print(
        &self,
        isa: &Isa,
        graph: &Graph,
        leaves: &mut impl Leaves,
        substitute: Option<Substitute>,
    ) -> String {
        let mut printer =
            Printer { isa, graph, values: Vec::new(), substitute, out: String::new() };
        graph.evaluate_all(leaves, &mut printer.values);
        printer.print(self);
        printer.out
    }
}

impl Isa {
    /// The assembly text of an instruction at address `pc`.
    pub fn print(&self, id: InstructionId, fields: &[u64], pc: u64) -> String {
        self[id].assembly.print(self, &self[id].graph, &mut Placed { fields, pc }, None)
    }

    /// The assembly text of an instruction that refers to `symbol` through `fixup`.
    pub fn print_symbolic(&self, fixup: Fixup, fields: &[u64], symbol: &str) -> String {
        let instruction = &self[fixup.instruction];
        let graph = &instruction.graph;
        let filled = graph.fields_read(fixup.operand);
        let replaces = graph.dependents(|leaf| {
            matches!(leaf, Expr::Field(field) if filled.unbounded_shr(field.0.into()) & 1 == 1)
        });
        let brackets = fixup.relocation.map(|id| self.relocations[id.index()].brackets());
        let (before, after) = brackets.unwrap_or_default();
        let substitute =
            Substitute { replaces: &replaces, text: &format!("{before}{symbol}{after}") };
        instruction.assembly.print(self, graph, &mut Placed { fields, pc: 0 }, Some(substitute))
    }
}

impl Graph {
    /// For each expression, whether it or anything that it reads is `marked`.
    pub fn dependents(&self, marked: impl Fn(Expr) -> bool) -> Vec<bool> {
        let mut found: Vec<bool> = Vec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            found.push(marked(node.expr) || node.expr.operands().any(|id| found[id.index()]));
        }
        found
    }
}

impl Text {
    /// Calls `visitor` with this text and every part of it, in order.
    pub fn visit<'a>(&'a self, visitor: &mut impl FnMut(&'a Text)) {
        visitor(self);
        match self {
            Self::Sequence(parts) => parts.iter().for_each(|part| part.visit(visitor)),
            Self::Choice { then, otherwise, .. } => {
                then.visit(visitor);
                otherwise.visit(visitor);
            }
            Self::Literal(_) | Self::Number { .. } | Self::Register { .. } => {}
        }
    }
}
