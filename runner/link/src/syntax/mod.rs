//! A machine's assembly syntax, read off the text that its description prints.

mod alike;
pub(crate) mod dialect;
mod encode;
pub(crate) mod expression;
mod pattern;
mod solve;
mod synonyms;

pub(crate) use encode::{Encoded, Misfit, Place, Value};

use ccgen_model::{
    Callable, Expr, FieldId, FileId, Graph, Instruction, InstructionId, Node, PseudoId, Text,
};
use ccgen_object::Format;
use dialect::Dialect;
use expression::Scope;
use pattern::{Claims, Matcher, Piece};
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;

/// An instruction or a pseudo instruction that can be written.
pub(crate) struct Template<'a> {
    pub callable: Callable,
    /// Its expressions. A pseudo instruction's parameters appear as fields.
    pub graph: Cow<'a, Graph>,
    pub field_count: usize,
    pub text: &'a Text,
    pub bytes: usize,
    pieces: Vec<Piece>,
}

/// One way to understand a line.
#[derive(Clone, Debug)]
pub(crate) struct Reading {
    pub template: usize,
    claims: Claims,
}

pub(crate) struct Syntax<'a> {
    pub format: &'a Format<'a>,
    pub dialect: Dialect,
    pub code_alignment: u64,
    /// The instructions, indexed as in the description, then the pseudo instructions, and then the
    /// accesses beside the code again, as they are written with a label.
    pub templates: Vec<Template<'a>>,
    /// The templates that have each keyword. Every prefix of a keyword has an entry.
    by_keyword: FxHashMap<String, Vec<usize>>,
    without_keyword: Vec<usize>,
    /// The registers that have each name, in lower case.
    registers: FxHashMap<String, Vec<(FileId, u64)>>,
    longest_register: usize,
    /// What is written around the symbol of each relocation.
    brackets: Vec<(String, String)>,
    /// Their indices, longest first, since one such as `low(-(` also starts as `low(` does.
    bracket_order: Vec<usize>,
    /// An operand this wide may be written as negative, whatever its type.
    word_bits: u8,
    operand_words: OperandWords,
    solvers: solve::Cache,
    alike: alike::Cache,
}

fn parameters_as_fields(graph: &Graph) -> Graph {
    let rewrite = |&node: &Node| match node.expr {
        Expr::Param(index) => Node { expr: Expr::Field(FieldId(index)), ..node },
        _ => node,
    };
    Graph { nodes: graph.nodes.iter().map(rewrite).collect() }
}

fn templates<'a>(format: &'a Format) -> Vec<Template<'a>> {
    let isa = format.description();
    let of_instruction = |(index, instruction): (usize, &'a Instruction)| Template {
        callable: Callable::Instruction(InstructionId::new(index)),
        graph: Cow::Borrowed(&instruction.graph),
        field_count: instruction.fields.len(),
        text: &instruction.assembly,
        bytes: instruction.bytes.into(),
        pieces: pattern::compile(&instruction.assembly),
    };
    let instructions = isa.instructions.iter().enumerate();
    let labelled = instructions.clone().filter_map(|(index, instruction)| {
        let reads_pc = instruction.graph.nodes.iter().any(|node| node.expr == Expr::Pc);
        let pieces = reads_pc.then(|| pattern::with_label(&instruction.assembly))??;
        Some(Template { pieces, ..of_instruction((index, instruction)) })
    });
    let pseudos = isa.pseudos.iter().enumerate().filter_map(|(index, pseudo)| {
        let text = pseudo.assembly.as_ref()?;
        Some(Template {
            callable: Callable::Pseudo(PseudoId::new(index)),
            graph: Cow::Owned(parameters_as_fields(&pseudo.graph)),
            field_count: pseudo.parameters.len(),
            text,
            bytes: pseudo.body.iter().map(|step| usize::from(isa[step.instruction].bytes)).sum(),
            pieces: pattern::compile(text),
        })
    });
    instructions.map(of_instruction).chain(pseudos).chain(labelled).collect()
}

/// What operands may look like, beside registers and ordinary numbers.
#[derive(Default)]
struct OperandWords {
    /// The words after the mnemonics, in lower case and without their last digits.
    words: FxHashSet<String>,
    has_bare_hex: bool,
}

fn operand_words(templates: &[Template]) -> OperandWords {
    let mut found = OperandWords::default();
    templates.iter().for_each(|template| found.collect(&template.pieces, &mut false));
    found
}

impl OperandWords {
    fn collect(&mut self, pieces: &[Piece], past_mnemonic: &mut bool) {
        for piece in pieces {
            match piece {
                Piece::Literal(literal) => {
                    let operands = match literal.split_once(char::is_whitespace) {
                        _ if *past_mnemonic => literal,
                        Some((_, operands)) => operands,
                        None => continue,
                    };
                    *past_mnemonic = true;
                    let words = operands.split(|it| !expression::is_word(it));
                    self.words.extend(words.map(|it| {
                        it.trim_end_matches(|it: char| it.is_ascii_digit()).to_ascii_lowercase()
                    }));
                }
                Piece::Choice { arms, .. } => {
                    self.collect(&arms[0], &mut past_mnemonic.clone());
                    self.collect(&arms[1], past_mnemonic);
                }
                Piece::Number(number) => self.has_bare_hex |= number.radix == 16,
                Piece::Register { .. } => {}
            }
        }
    }
}

impl<'a> Syntax<'a> {
    pub fn new(format: &'a Format<'a>) -> Self {
        let isa = format.description();
        let templates = templates(format);
        let mut by_keyword = FxHashMap::<String, Vec<usize>>::default();
        let mut without_keyword = Vec::new();
        for (index, template) in templates.iter().enumerate() {
            let Some(keywords) = pattern::keywords(&template.pieces) else {
                without_keyword.push(index);
                continue;
            };
            for keyword in keywords {
                for (end, _) in keyword.char_indices().skip(1) {
                    by_keyword.entry(keyword[..end].to_owned()).or_default();
                }
                by_keyword.entry(keyword).or_default().push(index);
            }
        }
        let mut registers = FxHashMap::<String, Vec<_>>::default();
        for (file, described) in isa.files.iter().enumerate() {
            for (names, index) in described.names.iter().zip(0..) {
                for name in names {
                    registers
                        .entry(name.to_ascii_lowercase())
                        .or_default()
                        .push((FileId::new(file), index));
                }
            }
        }
        // A register that no operand can name, such as a flag, is free to be a symbol.
        let mut named = vec![false; isa.files.len()];
        for template in &templates {
            template.text.visit(&mut |text| {
                if let Text::Register { file, .. } = text {
                    named[file.index()] = true;
                }
            });
        }
        registers.retain(|_, owners| owners.iter().any(|owner| named[owner.0.index()]));
        let brackets = Vec::from_iter(isa.relocations.iter().map(|it| it.brackets()));
        let mut bracket_order = Vec::from_iter(0..brackets.len());
        bracket_order.sort_by_key(|&index| std::cmp::Reverse(brackets[index].0.len()));
        // On a small machine, the narrowest register that an operand names is a word. Elsewhere 32 bits are.
        let operands = isa.files.iter().zip(&named).filter(|it| *it.1 && isa.has_small_addresses());
        Self {
            format,
            dialect: Dialect::new(isa),
            code_alignment: format.code_alignment(),
            operand_words: operand_words(&templates),
            templates,
            by_keyword,
            without_keyword,
            longest_register: registers.keys().map(String::len).max().unwrap_or(0),
            registers,
            brackets,
            bracket_order,
            word_bits: operands.fold(32, |least, (file, _)| file.width.clamp(8, least)),
            solvers: solve::Cache::default(),
            alike: alike::Cache::default(),
        }
    }

    pub fn is_register(&self, name: &str) -> bool {
        name.len() <= self.longest_register
            && self.registers.contains_key(&name.to_ascii_lowercase())
    }

    /// The functions that make a shifted code address of a symbol in data. The first is printed.
    pub fn code_address_names(&self) -> impl Iterator<Item = &'a str> {
        let described = &self.format.description().platform.outside.code_address_names;
        let names = described.iter().map(String::as_str).chain(["%code"]);
        names.take(if self.format.code_shift() > 0 { usize::MAX } else { 0 })
    }

    /// The operand of such a function, if `text` is one.
    pub fn code_address_in<'t>(&self, text: &'t str) -> Option<&'t str> {
        let (name, inner) = text.strip_suffix(')')?.split_once('(')?;
        self.code_address_names().any(|it| it == name.trim_end()).then_some(inner)
    }

    /// Whether a symbol of this name might be taken for a register, a keyword or a number.
    pub fn could_be_operand(&self, name: &str) -> bool {
        let OperandWords { words, has_bare_hex } = &self.operand_words;
        let name = name.to_ascii_lowercase();
        self.is_register(&name)
            || words.contains(name.trim_end_matches(|it: char| it.is_ascii_digit()))
            || *has_bare_hex && name.chars().all(|it| it.is_ascii_hexdigit())
    }

    /// Each register of `file` whose name starts `text`, with what follows the name.
    fn registers_starting<'t>(&self, file: FileId, text: &'t str) -> Vec<(u64, &'t str)> {
        let head = text[..text.floor_char_boundary(self.longest_register)].to_ascii_lowercase();
        let owners = (1..=head.len())
            .rev()
            .filter_map(|end| Some((self.registers.get(head.get(..end)?)?, end)));
        let found = owners.flat_map(|(owners, end)| owners.iter().map(move |owner| (owner, end)));
        found
            .filter(|found| found.0.0 == file)
            .map(|(owner, end)| (owner.1, &text[end..]))
            .collect()
    }

    /// The templates that have a keyword somewhere in `line`, or none at all.
    fn candidates(&self, line: &str) -> Vec<usize> {
        let line = line.to_ascii_lowercase();
        let mut found = self.without_keyword.clone();
        for (start, _) in line.char_indices() {
            let ends = line[start..].char_indices().map(|(at, last)| start + at + last.len_utf8());
            found.extend(ends.map_while(|end| self.by_keyword.get(&line[start..end])).flatten());
        }
        found.sort_unstable_by_key(|&index| (self.templates[index].bytes, index));
        found.dedup();
        found
    }

    /// The ways to understand `line`, shortest first; with `only`, those of that instruction.
    pub fn read(&self, line: &str, only: Option<&str>, scope: &mut dyn Scope) -> Vec<Reading> {
        let lines = std::iter::once(Cow::from(line)).chain(self.respellings(line).map(Cow::from));
        let mut readings = lines.map(|line| self.read_as_written(&line, only, scope));
        readings.find(|readings| !readings.is_empty()).unwrap_or_default()
    }

    fn read_as_written(
        &self,
        line: &str,
        only: Option<&str>,
        scope: &mut dyn Scope,
    ) -> Vec<Reading> {
        let mut readings = Vec::new();
        for template in self.candidates(line) {
            if only.is_none_or(|name| name == self.name(template)) {
                let found = Matcher::run(self, scope, &self.templates[template].pieces, line);
                readings.extend(
                    found.into_iter().map(|(cost, claims)| (cost, Reading { template, claims })),
                );
            }
        }
        let least = readings.iter().map(|reading| reading.0).min();
        readings.into_iter().filter(|reading| Some(reading.0) == least).map(|it| it.1).collect()
    }

    /// A template's name in the description.
    pub fn name(&self, template: usize) -> &'a str {
        match self.templates[template].callable {
            Callable::Instruction(id) => &self.format.description()[id].name,
            Callable::Pseudo(id) => &self.format.description().pseudos[id.index()].name,
        }
    }

    /// Says why `line` has no reading.
    pub fn explain(&self, line: &str) -> String {
        let mnemonic = |text: &str| {
            let word = text.split_whitespace().find(|word| word.starts_with(char::is_alphabetic));
            word.map(|word| expression::split_run(word, expression::is_word).0.to_ascii_lowercase())
        };
        let written = mnemonic(line).unwrap_or_default();
        let outlines = self.templates.iter().map(|template| pattern::outline(&template.pieces));
        let known: Vec<_> = outlines.filter_map(|it| Some((mnemonic(&it)?, it))).collect();
        let mut forms: Vec<_> = known
            .iter()
            .filter(|it| it.0 == written)
            .map(|it| format!("`{}`", it.1.trim()))
            .collect();
        forms.dedup();
        forms.truncate(6);
        if !forms.is_empty() {
            return format!(
                "`{written}` does not take these operands; it is written {}",
                forms.join(" or ")
            );
        }
        let distances =
            known.iter().map(|it| (strsim::damerau_levenshtein(&it.0, &written), &it.0));
        let nearest = distances.take_while(|_| written.len() < 40).min().filter(|it| it.0 <= 1);
        let advice = nearest.map(|it| format!("; did you mean `{}`?", it.1)).unwrap_or_default();
        format!("`{}` has no such instruction{advice}", self.format.description().name)
    }
}
