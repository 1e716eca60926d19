//! The methods of a description that a program could reach without naming `ccgen-model`.
//!
//! All but the plainest upgrade the part that they read, and ask the live type.

use super::convert::transcode;
use super::{Decoded, Expr, ExprId, Field, FieldValues, FileId, Fixup, Graph, Instruction};
use super::{InstructionId, Inverse, Isa, Node, Register, RegisterFile, Relocation, RelocationId};
use super::{Site, Text};
use ccgen_model as live;
use std::ops::Index;
use std::sync::Arc;

/// Declares methods that the live type answers.
macro_rules! delegated {
    ($name:ident {
        $($(#[$doc:meta])* $method:ident($($arg:ident: $ty:ty),*) $(-> $result:ty)?;)+
    }) => {
        impl $name {
            $($(#[$doc])*
            pub fn $method(&self, $($arg: $ty),*) $(-> $result)? {
                self.live().$method($($arg),*)
            })+
        }
    };
}

macro_rules! transcoded {
    ($($name:ident),+) => {
        $(impl $name {
            fn live(&self) -> live::$name {
                transcode(self)
            }
        })+
    };
}

transcoded!(Expr, Field, Graph, Inverse, Relocation);

delegated!(Field {
    /// The number of bits in the field.
    width() -> u8;
    /// The field's value in an instruction word.
    extract(word: u128) -> u64;
    /// The bits of an instruction word that give the field this value.
    place(value: u64) -> u128;
});
delegated!(Instruction {
    /// The instruction word with these fields.
    word(fields: &[u64]) -> u128;
    /// The fields of an instruction word.
    fields_of(word: u128) -> FieldValues;
    /// Appends the instruction's bytes.
    encode(fields: &[u64], big_endian: bool, out: &mut Vec<u8>);
    /// The instruction word at the start of `bytes`, if there are enough of them.
    read_word(bytes: &[u8], big_endian: bool) -> Option<u128>;
    /// Whether the encoding's condition holds for these fields.
    is_selected(fields: &[u64]) -> bool;
    /// The bits of the instruction word that an expression reads.
    bits_read(operand: ExprId) -> u128;
});
delegated!(Relocation {
    /// What assembly writes before and after the symbol.
    brackets() -> (String, String);
    /// The function's value at `site`.
    value_at(site: Site) -> u128;
});
delegated!(Inverse {
    /// The packed fields that give `values`, of which only the expressions' widths count.
    solve(values: &[u64]) -> Option<u64>;
    /// Whether [`Inverse::solve`] finds fields for a single value.
    admits(value: u64) -> bool;
    /// Sets an instruction's fields from their packed form.
    store(packed: u64, fields: &mut [u64]);
});
delegated!(Graph {
    /// The expressions that `roots` depend on, themselves included, operands first.
    reachable(roots: impl IntoIterator<Item = ExprId>) -> Vec<ExprId>;
    /// The fields that an expression reads, as a set of bits.
    fields_read(root: ExprId) -> u128;
    /// The relocation that gives an expression its value, casts aside, and that call's argument.
    relocation_in(id: ExprId) -> Option<(RelocationId, ExprId)>;
});

impl Graph {
    /// Appends an expression whose operands are already in the graph.
    pub fn push(&mut self, expr: Expr, width: u8) -> ExprId {
        self.nodes.push(Node { expr, width });
        ExprId::new(self.nodes.len() - 1)
    }

    /// A graph of only what `roots` depend on, and their places in it.
    pub fn extract(&self, roots: impl IntoIterator<Item = ExprId>) -> (Graph, Vec<ExprId>) {
        transcode(&self.live().extract(roots))
    }

    /// Whether an expression reads `leaf`.
    pub fn reads(&self, root: ExprId, leaf: Expr) -> bool {
        self.live().reads(root, leaf.live())
    }

    /// For each expression, whether it or anything that it reads is `marked`.
    pub fn dependents(&self, marked: impl Fn(Expr) -> bool) -> Vec<bool> {
        self.live().dependents(|expr| marked(transcode(&expr)))
    }
}

impl Expr {
    /// The expressions that this one reads.
    pub fn operands(&self) -> impl Iterator<Item = ExprId> + use<> {
        self.live().operands()
    }

    /// The same operation on other operands.
    pub fn map(self, f: impl FnMut(ExprId) -> ExprId) -> Self {
        transcode(&self.live().map(f))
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

impl Instruction {
    /// Without its syntax, which none of its methods read.
    fn live(&self) -> live::Instruction {
        transcode(&Self { assembly: Text::default(), ..self.clone() })
    }
}

impl Isa {
    /// The name by which assembly and messages call a register.
    pub fn register_name(&self, register: Register) -> &str {
        &self[register.file].names[usize::from(register.index)][0]
    }

    /// The assembly text of an instruction at address `pc`.
    pub fn print(&self, id: InstructionId, fields: &[u64], pc: u64) -> String {
        self.with_only(id).print(InstructionId(0), fields, pc)
    }

    /// The assembly text of an instruction that refers to `symbol` through `fixup`.
    pub fn print_symbolic(&self, fixup: Fixup, fields: &[u64], symbol: &str) -> String {
        let only = Fixup { instruction: InstructionId(0), ..fixup };
        self.with_only(fixup.instruction).print_symbolic(only, fields, symbol)
    }

    /// As much of the live description as it takes to print one instruction.
    fn with_only(&self, id: InstructionId) -> live::Isa {
        let (files, relocations) = (self.files.clone(), self.relocations.clone());
        Self { files, relocations, instructions: vec![self[id].clone()], ..Self::default() }
            .upgrade()
    }
}

impl Index<InstructionId> for Isa {
    type Output = Instruction;

    fn index(&self, id: InstructionId) -> &Instruction {
        &self.instructions[id.index()]
    }
}

impl Index<FileId> for Isa {
    type Output = RegisterFile;

    fn index(&self, id: FileId) -> &RegisterFile {
        &self.files[id.index()]
    }
}

impl Index<ExprId> for Graph {
    type Output = Node;

    fn index(&self, id: ExprId) -> &Node {
        &self.nodes[id.index()]
    }
}

/// The decoder of one description. Its methods must be given that description; they read the
/// upgraded copy that it keeps.
#[derive(Clone, Debug)]
pub struct Decoder(live::Decoder, Arc<live::Isa>);

impl Decoder {
    #[doc(hidden)]
    pub fn wrap(isa: Arc<live::Isa>) -> Self {
        Self(live::Decoder::new(&isa), isa)
    }

    /// The instruction at the start of `bytes`.
    pub fn decode(&self, _: &Isa, bytes: &[u8]) -> Option<Decoded> {
        self.0.decode(&self.1, bytes)
    }

    /// Every instruction whose fixed bits start `bytes`, best first, whatever its condition says.
    pub fn matches(&self, _: &Isa, bytes: &[u8]) -> impl Iterator<Item = Decoded> {
        self.0.matches(&self.1, bytes)
    }
}

/// A [`Fixup`], ready to be applied many times. It keeps its description as a [`Decoder`] does.
#[derive(Clone, Debug)]
pub struct Patcher(Arc<live::Patcher>, Arc<live::Isa>);

impl Patcher {
    #[doc(hidden)]
    pub fn wrap(patcher: Arc<live::Patcher>, isa: Arc<live::Isa>) -> Self {
        Self(patcher, isa)
    }

    /// Whether the fields depend only on the distance to the symbol.
    pub fn is_distance(&self, _: &Isa) -> bool {
        self.0.is_distance(&self.1)
    }

    /// Sets the operand's fields for `site`, and says whether the symbol is within reach.
    pub fn fill(&self, _: &Isa, fields: &mut [u64], site: Site) -> bool {
        self.0.fill(&self.1, fields, site)
    }

    /// Rewrites the instruction at the start of `bytes` for `site`, if the symbol is within reach.
    pub fn apply(&self, _: &Isa, bytes: &mut [u8], site: Site) -> bool {
        self.0.apply(&self.1, bytes, site)
    }
}
