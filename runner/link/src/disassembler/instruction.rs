//! The text of one instruction, checked by assembling it again.

use crate::syntax::expression::{Expression, Name, Scope};
use crate::syntax::{Encoded, Place, Syntax, Value};
use ccgen_model::{Callable, Decoded, Expr, Fixup, InstructionId, Placed, Site, Substitute};
use ccgen_object::Patch;
use rustc_hash::FxHashMap;

/// Stands for the symbol in a spelling. No description prints it.
pub(super) const PLACEHOLDER: &str = "__ccgen_symbol";

/// An instruction, and the operand in which it names a symbol.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Use {
    pub decoded: Decoded,
    pub fixup: Option<Fixup>,
    /// How far away the symbol is, if the fields already say so.
    pub distance: Option<i64>,
}

/// How an instruction must be written for the assembler to give its bytes back.
#[derive(Clone)]
pub(super) enum Spelling {
    Plain(String),
    /// The text needs the instruction's name beside it.
    Hinted(String),
    /// No text will do; this one is only a comment.
    Raw(String),
}

pub(super) struct Speller<'a> {
    syntax: &'a Syntax<'a>,
    /// For each instruction, the pseudo instructions that are shorter ways to write it.
    shorthands: FxHashMap<InstructionId, Vec<usize>>,
    branches: FxHashMap<InstructionId, Option<Fixup>>,
    /// How many times longer than the shortest instruction the longest is.
    most_shrinkage: i64,
    spellings: FxHashMap<Use, Spelling>,
}

struct AnySymbol;

impl Scope for AnySymbol {
    fn lookup(&mut self, name: Name) -> Expression {
        Expression::Symbol(if matches!(name, Name::Symbol(PLACEHOLDER)) { 1 } else { 2 })
    }
}

/// An address far enough from both ends for a distance to be tried at.
const TRIAL_PC: u64 = 0x1000_0000;

impl<'a> Speller<'a> {
    pub fn new(syntax: &'a Syntax<'a>) -> Self {
        let isa = syntax.format.description();
        let mut shorthands = FxHashMap::<_, Vec<_>>::default();
        for (index, template) in syntax.templates.iter().enumerate() {
            if let Callable::Pseudo(id) = template.callable
                && let [step] = &isa.pseudos[id.index()].body[..]
                && template.field_count < isa[step.instruction].fields.len()
            {
                shorthands.entry(step.instruction).or_default().push(index);
            }
        }
        shorthands
            .values_mut()
            .for_each(|all| all.sort_by_key(|&it| syntax.templates[it].field_count));
        let lengths = || isa.instructions.iter().map(|it| it.bytes.max(1));
        let most_shrinkage =
            lengths().max().unwrap_or(1).div_ceil(lengths().min().unwrap_or(1)).into();
        Self {
            syntax,
            shorthands,
            most_shrinkage,
            branches: FxHashMap::default(),
            spellings: FxHashMap::default(),
        }
    }

    /// The operand with which an instruction names a place nearby, and the distance to that.
    pub fn branch(&mut self, decoded: &Decoded) -> Option<(Fixup, i64)> {
        let (format, id) = (self.syntax.format, decoded.instruction);
        let isa = format.description();
        let is_branch = |&fixup: &Fixup| {
            // The upper part of a long distance names no place by itself.
            let reaches = |distance| {
                let site = Site::new(TRIAL_PC.wrapping_add_signed(distance), TRIAL_PC);
                format
                    .patcher_for(fixup)
                    .is_some_and(|it| it.fill(isa, &mut decoded.fields.clone(), site))
            };
            format.is_distance(Patch::Instruction(fixup))
                && (1..=64).any(|near| reaches(near) || reaches(-near))
        };
        let find = || {
            let reads_pc = isa[id].graph.nodes.iter().any(|node| node.expr == Expr::Pc);
            reads_pc.then(|| format.fixups(id, None).iter().copied().find(is_branch))?
        };
        let fixup = (*self.branches.entry(id).or_insert_with(find))?;
        let graph = &isa[id].graph;
        let distance =
            graph.evaluate(fixup.operand, &mut Placed { fields: &decoded.fields, pc: 0 });
        Some((fixup, ccgen_model::signed(distance, graph[fixup.operand].width) as i64))
    }

    pub fn spell(&mut self, used: &Use) -> Spelling {
        if let Some(known) = self.spellings.get(used) {
            return known.clone();
        }
        let isa = self.syntax.format.description();
        let Decoded { instruction, fields } = &used.decoded;
        let own = match used.fixup {
            Some(fixup) => isa.print_symbolic(fixup, fields, PLACEHOLDER),
            None => isa.print(*instruction, fields, 0),
        };
        let own = own.trim().to_owned();
        let shorthands = self.shorthands.get(instruction).into_iter().flatten();
        let shorthands = shorthands.filter_map(|&it| self.shorthand(it, used));
        let mut texts = shorthands.filter(|text| text.len() <= own.len()).chain([own.clone()]);
        let spelling = match texts.find(|text| self.gives_back(text, None, used)) {
            Some(text) => Spelling::Plain(text),
            None if self.gives_back(&own, Some(&isa[*instruction].name), used) => {
                Spelling::Hinted(own)
            }
            None => Spelling::Raw(own),
        };
        self.spellings.insert(used.clone(), spelling.clone());
        spelling
    }

    /// The text of a pseudo instruction, if some arguments make it this instruction.
    fn shorthand(&self, index: usize, used: &Use) -> Option<String> {
        let (isa, template) = (self.syntax.format.description(), &self.syntax.templates[index]);
        let Callable::Pseudo(id) = template.callable else { return None };
        let graph = &isa[used.decoded.instruction].graph;
        let filled = used.fixup.map_or(0, |fixup| graph.fields_read(fixup.operand));
        let (mut equations, mut symbolic) = (Vec::new(), 0);
        for &(operand, value) in &isa.pseudos[id.index()].body[0].arguments {
            if graph.fields_read(operand) & filled != 0 {
                symbolic |= template.graph.fields_read(value);
                continue;
            }
            let bits = graph.evaluate(operand, &mut Placed { fields: &used.decoded.fields, pc: 0 });
            equations.push((value, (bits & ccgen_model::mask(template.graph[value].width)) as u64));
        }
        if used.fixup.is_some_and(|fixup| symbolic == 0 || fixup.relocation.is_some()) {
            return None;
        }
        let fields = self.syntax.solve(index, &equations)?;
        let is_symbolic =
            |leaf| matches!(leaf, Expr::Field(it) if symbolic.unbounded_shr(it.0.into()) & 1 == 1);
        let replaces = template.graph.dependents(is_symbolic);
        let substitute = Some(Substitute { replaces: &replaces, text: PLACEHOLDER });
        let text = template.text.print(
            isa,
            &template.graph,
            &mut Placed { fields: &fields, pc: 0 },
            substitute,
        );
        Some(text.trim().to_owned())
    }

    fn gives_back(&self, text: &str, hint: Option<&str>, used: &Use) -> bool {
        let format = self.syntax.format;
        let (statements, comment) = self.syntax.dialect.split(text, &mut false);
        let is_one_instruction = statements == [text]
            && comment.is_empty()
            && !text.starts_with('.')
            && !text.contains(|it: char| it.is_control() && it != '\t')
            && crate::assembler::label(text).is_none();
        let readings = self.syntax.read(text, hint, &mut AnySymbol);
        let instruction = &format.description()[used.decoded.instruction];
        let encode = |distance: Option<i64>| {
            let offset = distance.map(|distance| TRIAL_PC.wrapping_add_signed(distance));
            let evaluate = |expression: &Expression| match *expression {
                Expression::Number(number) => Some(Value::Constant(number)),
                Expression::Symbol(1) => Some(Value::Address { symbol: 1, addend: 0, offset }),
                _ => None,
            };
            self.syntax
                .choose(&readings, 0, &Place { offset: TRIAL_PC, evaluate: &evaluate, origin: 0 })
                .ok()
        };
        // A shorter branch must be out of reach even if all the code that it spans were to shrink.
        let size = usize::from(instruction.bytes);
        let has_shorter =
            readings.first().is_some_and(|it| self.syntax.templates[it.template].bytes < size);
        let may_shrink = |distance: i64| {
            let least = distance / self.most_shrinkage / size as i64 * size as i64;
            encode(Some(least)).is_none_or(|encoded| encoded.bytes.len() < size)
        };
        if !is_one_instruction || has_shorter && used.distance.is_some_and(may_shrink) {
            return false;
        }
        let Some(Encoded { bytes, references }) = encode(used.distance) else { return false };
        let mut wanted = Vec::new();
        instruction.encode(&used.decoded.fields, format.description().big_endian, &mut wanted);
        bytes == wanted
            && match (&references[..], used.fixup.filter(|_| used.distance.is_none())) {
                ([], None) => true,
                ([found], Some(fixup)) => {
                    matches!(found.patch, Patch::Instruction(it) if it.relocation == fixup.relocation && format.act_alike(it, fixup))
                }
                _ => false,
            }
    }
}
