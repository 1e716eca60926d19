//! Parsing and type-checking rule files with `cranelift-isle`.

use crate::{HandWritten, PRELUDE};
use ccgen_vadl::{Diagnostics, FileError, Position};
use cranelift_isle::ast::{Def, TypeValue};
use cranelift_isle::error::Error;
use cranelift_isle::lexer::{Lexer, Pos};
use cranelift_isle::sema::{TermEnv, TermId, TypeEnv};
use cranelift_isle::trie_again::RuleSet;
use cranelift_isle::{overlap, parser, recursion, trie_again};

/// The positions of the generated and the hand-written file among the sources.
pub(crate) const GENERATED: usize = 1;
pub(crate) const HAND_WRITTEN: usize = 2;

/// The deepest nesting of parentheses in a hand-written file.
const DEEPEST_NESTING: usize = 100;

/// The prelude, the generated file and perhaps a hand-written one, each with its name.
pub(crate) struct Sources<'a>(Vec<(&'a str, &'a str)>, Option<&'a HandWritten>);

/// Rules that passed the checks.
pub(crate) struct Checked {
    pub types: TypeEnv,
    pub terms: TermEnv,
    pub rules: Vec<(TermId, RuleSet)>,
}

impl<'a> Sources<'a> {
    pub fn new(generated: &'a str, hand_written: Option<&'a HandWritten>) -> Self {
        let mut files = vec![("prelude.isle", PRELUDE), ("rules.isle", generated)];
        files.extend(hand_written.map(|file| (&*file.name, &*file.text)));
        Self(files, hand_written)
    }

    pub fn texts(&self) -> impl Iterator<Item = &'a str> {
        self.0.iter().map(|file| file.1)
    }

    pub fn check(&self) -> Result<Checked, String> {
        let report = |errors: Vec<Error>| self.report(&errors);
        let mut definitions = Vec::new();
        for (file, text) in self.texts().enumerate() {
            if file == HAND_WRITTEN {
                self.check_nesting(text)?;
            }
            let parsed = Lexer::new(file, text).and_then(parser::parse);
            let parsed = parsed.map_err(|error| report(vec![error]))?;
            if file == HAND_WRITTEN {
                parsed.iter().try_for_each(|definition| self.check_allowed(definition))?;
            }
            definitions.extend(parsed);
        }
        let mut types = TypeEnv::from_ast(&definitions).map_err(report)?;
        let terms = TermEnv::from_ast(&mut types, &definitions, true).map_err(report)?;
        let (rules, mut errors) = trie_again::build(&terms);
        // The check for overlaps is slow, and only a hand-written rule can fail it.
        if self.0.len() > HAND_WRITTEN {
            errors = overlap::check(&terms).err().unwrap_or_default();
        }
        // To override a generated or an inherited rule is to shadow it.
        errors.retain(|error| match error {
            Error::ShadowedError { shadowed, mask } => shadowed.iter().any(|span| {
                let [own, other] = [span, mask].map(|span| self.position(span.from).file);
                span.from.file == HAND_WRITTEN && (other >= own || other < HAND_WRITTEN)
            }),
            Error::OverlapError { rules, .. } => {
                rules.iter().any(|span| span.from.file == HAND_WRITTEN)
            }
            _ => true,
        });
        if !errors.is_empty() {
            return Err(report(errors));
        }
        recursion::check(&rules, &terms).map_err(report)?;
        Ok(Checked { types, terms, rules })
    }

    fn check_nesting(&self, text: &str) -> Result<(), String> {
        let (mut depth, mut offset) = (0usize, 0);
        for line in text.split_inclusive('\n') {
            let code = line.split(";;").next().unwrap_or(line);
            for (column, byte) in code.bytes().enumerate() {
                depth = (depth + usize::from(matches!(byte, b'(' | b'@')))
                    .saturating_sub(usize::from(byte == b')'));
                if depth > DEEPEST_NESTING {
                    let message = format!("parentheses nest more than {DEEPEST_NESTING} deep");
                    return Err(
                        self.at(Pos { file: HAND_WRITTEN, offset: offset + column }, &message)
                    );
                }
            }
            offset += line.len();
        }
        Ok(())
    }

    /// Refuses what would need Rust code of the user's own.
    fn check_allowed(&self, definition: &Def) -> Result<(), String> {
        use cranelift_isle::ast::Extern::{Const, Constructor, Extractor};
        let (pos, message) = match definition {
            Def::Extern(Const { pos, .. } | Constructor { pos, .. } | Extractor { pos, .. }) => {
                (pos, "a rule file cannot declare anything `extern`")
            }
            Def::Decl(decl) if decl.multi => {
                (&decl.pos, "a rule file cannot declare `multi` terms")
            }
            Def::Type(ty) if ty.is_extern || !matches!(ty.ty, TypeValue::Enum(..)) => {
                (&ty.pos, "the only types that a rule file can declare are enums")
            }
            _ => return Ok(()),
        };
        Err(self.at(*pos, message))
    }

    fn report(&self, errors: &[Error]) -> String {
        self.render(errors.iter().map(|error| {
            let (mut places, text, help) = match error {
                Error::IoError { context, .. } => (vec![Pos::default()], &**context, None),
                Error::ParseError { msg, span }
                | Error::TypeError { msg, span }
                | Error::UnreachableError { msg, span }
                | Error::RecursionError { msg, span } => (vec![span.from], &**msg, None),
                Error::OverlapError { rules, .. } => (
                    rules.iter().map(|span| span.from).collect(),
                    "this rule overlaps another of its priority",
                    Some("give it a higher one to go first, as in `(rule 1 ...)`"),
                ),
                Error::ShadowedError { shadowed, mask } => (
                    shadowed.iter().chain([mask]).map(|span| span.from).collect(),
                    "this rule never fires, as one of higher priority matches all that it does",
                    None,
                ),
            };
            // The user's own line comes first.
            let own = places.iter().position(|pos| pos.file == HAND_WRITTEN).unwrap_or(0);
            let at = self.position(places.remove(own));
            let related =
                places.into_iter().max().map(|it| (self.position(it), "this is the other"));
            FileError { text: text.to_owned(), at, related, help }
        }))
    }

    /// A message with the source line that it is about.
    pub fn at(&self, pos: Pos, message: &str) -> String {
        let at = self.position(pos);
        self.render([FileError { text: message.to_owned(), at, related: None, help: None }])
    }

    /// A place among the files as their authors know them, with inherited ones apart.
    fn position(&self, Pos { file, offset }: Pos) -> Position {
        let parts = self.1.filter(|_| file == HAND_WRITTEN).map(HandWritten::parts);
        let starts = parts.iter().flatten().map(|part| part.1).enumerate();
        let (part, start) = starts.take_while(|it| it.1 <= offset).last().unwrap_or((0, 0));
        Position { file: file + part, offset: offset - start }
    }

    /// Whoever shows an error puts the first `error: ` before it.
    fn render(&self, errors: impl IntoIterator<Item = FileError>) -> String {
        let mut files = self.0[..HAND_WRITTEN].to_vec();
        files.extend(self.1.iter().flat_map(|it| it.parts()).map(|(name, _, text)| (name, text)));
        let rendered = Diagnostics::of_files(&files, errors).to_string();
        rendered.trim_start_matches("error: ").to_owned()
    }
}
