//! Files and imports.

use super::{BRACES, Cursor, PARENS, Parser};
use crate::diagnostics::{Checked, Problem};
use crate::lexer::{Lexeme, Token, number, tokenise};
use crate::limits;
use crate::source::{LIBRARY, Span, Store};
use crate::syntax::{Body, Kind, Name, Scope, ScopeId, Symbol, Tree};
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

/// One `Model=Result` of an import's `with`.
#[derive(Clone)]
struct Replacement {
    model: Symbol,
    result: Symbol,
    span: Span,
    used: bool,
}

/// A file, and the models replaced in it with their results.
type Instance = (PathBuf, Vec<(Symbol, Symbol)>);

/// What has been read, and what is being read.
pub struct Files<'a> {
    store: Store<'a>,
    bytes: usize,
    started: usize,
    finished: FxHashMap<Instance, ScopeId>,
    /// Each file that is being read, and its import.
    open: Vec<(PathBuf, Option<Span>)>,
    replacements: Vec<Replacement>,
}

impl<'a> Files<'a> {
    pub fn new(store: Store<'a>) -> Self {
        let finished = FxHashMap::default();
        Self { store, bytes: 0, started: 0, finished, open: Vec::new(), replacements: Vec::new() }
    }
}

impl Parser<'_> {
    pub(super) fn root_file(&mut self, path: &Path) -> Checked<ScopeId> {
        let identity = self.files.store.identify(path).unwrap_or_default();
        self.file(path, identity, None, Vec::new())
    }

    fn tokens_of(&mut self, path: PathBuf, text: String) -> Checked<Cursor> {
        self.files.bytes += text.len();
        let file = self.sources.add(path, text);
        let text = &self.sources.files[file as usize].text;
        let tokens: Rc<[Token]> = tokenise(file, text, &mut self.syntax.symbols)?.into();
        Ok(Cursor::start(file, tokens))
    }

    fn file(
        &mut self,
        path: &Path,
        identity: PathBuf,
        import: Option<Span>,
        replacements: Vec<Replacement>,
    ) -> Checked<ScopeId> {
        let fault = |text: String| match import {
            Some(span) => Problem::new(span, text),
            None => Problem::unplaced(text),
        };
        if let Some(first) = self.files.open.iter().position(|open| open.0 == identity) {
            let problem = fault(format!("`{}` imports itself", path.display()));
            let cycle = self.files.open[first + 1..].iter().filter_map(|open| open.1);
            return Err(cycle.fold(problem, |all, span| all.related(span, "through this import")));
        }
        let instance =
            (identity.clone(), replacements.iter().map(|r| (r.model, r.result)).collect());
        if let Some(&scope) = self.files.finished.get(&instance) {
            return Ok(scope);
        }
        self.files.started += 1;
        if self.files.started > limits::FILES {
            return Err(fault(format!("the description has more than {} files", limits::FILES)));
        }
        let text =
            self.files.store.read(path, limits::SOURCE_BYTES.saturating_sub(self.files.bytes));
        let text = text.map_err(|why| fault(format!("cannot read `{}`: {why}", path.display())))?;
        let cursor = self.tokens_of(path.to_owned(), text)?;

        let scope = self.syntax.scopes.len();
        self.syntax.scopes.push(Scope::default());
        self.files.open.push((identity, import));
        let importer = std::mem::replace(&mut self.cursor, cursor);
        let outer_scope = std::mem::replace(&mut self.scope, scope);
        let outer_replacements = std::mem::replace(&mut self.files.replacements, replacements);
        self.scope_contents(Lexeme::End);
        let replacements = std::mem::replace(&mut self.files.replacements, outer_replacements);
        (self.cursor, self.scope) = (importer, outer_scope);
        self.files.open.pop();
        self.files.finished.insert(instance, scope);

        if let Some(unused) = replacements.iter().find(|replacement| !replacement.used) {
            let name = &self.syntax.symbols[unused.model];
            let models = self.models.models.iter().map(|model| self.text(model.name));
            let text = format!("`{}` has no model `{name}`", path.display());
            return Err(Problem::new(unused.span, text).suggest(name, models));
        }
        Ok(scope)
    }

    /// What the current file's import puts in place of a model's result.
    pub(super) fn replacement(&mut self, model: Name) -> Checked<Option<Tree>> {
        let found = self.files.replacements.iter_mut().find(|found| found.model == model.symbol);
        let Some(replacement) = found else { return Ok(None) };
        replacement.used = true;
        let Replacement { result, span, .. } = *replacement;
        let result = &self.syntax.symbols[result];
        let kind = match number(result) {
            Ok(value) => Kind::Number([(value >> 64) as u64, value as u64]),
            Err(_) => {
                let name = result.to_owned();
                Kind::Name(self.syntax.symbols.intern(&name))
            }
        };
        Ok(Some(self.syntax.add(kind, span, &[])))
    }

    fn written_replacement(&mut self) -> Checked<Replacement> {
        let span = self.span();
        let wanted = "a string such as \"Model=Name\"";
        let Lexeme::Text(text) = self.peek() else { return Err(self.unexpected(wanted)) };
        let text = self.syntax.symbols[text].to_owned();
        let (model, result) = text.split_once('=').ok_or_else(|| self.unexpected(wanted))?;
        self.advance(1);
        let [model, result] = [model, result].map(|part| self.syntax.symbols.intern(part.trim()));
        Ok(Replacement { model, result, span, used: false })
    }

    /// Parses what follows `import`.
    pub(super) fn import(&mut self) -> Checked<()> {
        let span = self.span();
        let (Lexeme::Name(written) | Lexeme::Text(written)) = self.peek() else {
            return Err(self.unexpected("the name of a file"));
        };
        self.advance(1);
        let names = self.after("::", |this| {
            if this.at("{") { this.list(BRACES, Self::word) } else { Ok(vec![this.word()?]) }
        })?;
        let replacements =
            self.after("with", |this| this.list(PARENS, Self::written_replacement))?;
        let mut replacements = replacements.unwrap_or_default();
        replacements.sort_by_key(|replacement| self.syntax.symbols[replacement.model].to_owned());

        let written = &self.syntax.symbols[written];
        let importer = &self.sources.files[self.cursor.file as usize].path;
        let folder = importer.parent().unwrap_or(Path::new(""));
        let paths = ["", ".vadl", ".VADL"].map(|suffix| folder.join(format!("{written}{suffix}")));
        let in_library = Path::new(LIBRARY).join(format!("{written}.vadl"));
        let found = paths
            .iter()
            .chain([&in_library])
            .find_map(|path| Some((path, self.files.store.identify(path)?)));
        let (path, identity) = found.ok_or_else(|| {
            Problem::new(span, format!("there is no file `{}`", paths[1].display()))
                .help("an import is looked up beside the file that has it")
        })?;
        let scope = self.file(path, identity, Some(span), replacements.clone())?;
        names.into_iter().flatten().try_for_each(|name| self.expose(scope, name))
    }

    /// Makes a name of another file visible in this one.
    fn expose(&mut self, file: ScopeId, name: Name) -> Checked<()> {
        let Scope { definitions, imported, .. } = &self.syntax.scopes[file];
        let offered =
            || definitions.iter().chain(imported).map(|&id| (id, &self.syntax.definitions[id]));
        let definition = offered().find(|found| found.1.name.symbol == name.symbol);
        let definition = definition.map(|(id, found)| (id, matches!(found.body, Body::Ignored)));
        let meaning =
            self.models.names.get(&file).and_then(|names| names.get(&name.symbol)).cloned();
        if definition.is_none() && meaning.is_none() {
            let text = self.text(name);
            return Err(Problem::new(name.span, format!("that file does not define `{text}`"))
                .suggest(text, offered().map(|found| self.text(found.1.name))));
        }
        self.charge(definitions.len() + imported.len())?;
        if let Some((id, false)) = definition {
            self.syntax.scopes[self.scope].imported.push(id);
        }
        if let Some(meaning) = meaning {
            self.define_macro(name.symbol, meaning);
        }
        Ok(())
    }
}
