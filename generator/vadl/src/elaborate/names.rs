//! Which instruction set is meant, and what each name in it refers to.

use super::Elaborator;
use crate::diagnostics::{Checked, Problem, Problems};
use crate::limits;
use crate::syntax::{Body, DefinitionId, Name, PseudoRole, ScopeId, Symbol, Syntax};
use rustc_hash::{FxHashMap, FxHashSet};

type Table = FxHashMap<Symbol, DefinitionId>;

pub struct Names {
    pub isa: DefinitionId,
    pub abi: Option<DefinitionId>,
    /// The instruction set after all that it extends, each once.
    pub lineage: Vec<DefinitionId>,
    /// The definitions in those.
    pub members: Vec<DefinitionId>,
    /// The names of all members.
    merged: Table,
    /// For each scope of the lineage, the scopes whose members it has.
    inherits: FxHashMap<ScopeId, FxHashSet<ScopeId>>,
    /// The names of each file, and of the ABI.
    tables: FxHashMap<ScopeId, Table>,
}

fn defines_name(body: &Body) -> bool {
    !matches!(
        body,
        Body::Encoding(_)
            | Body::Assembly(_)
            | Body::Convention(_)
            | Body::Annotate
            | Body::Remove
            | Body::Ignored
            | Body::Pseudo { role: PseudoRole::Constant | PseudoRole::Adjustment, .. }
    )
}

fn table(syntax: &Syntax, ids: &[DefinitionId], problems: &mut Problems) -> Table {
    let mut table = Table::default();
    for &id in ids.iter().filter(|&&id| defines_name(&syntax.definitions[id].body)) {
        let name = syntax.definitions[id].name;
        if let Some(&first) = table.get(&name.symbol) {
            let text = format!("`{}` is defined twice", &syntax.symbols[name.symbol]);
            let first = syntax.definitions[first].name.span;
            problems.error(Problem::new(name.span, text).related(first, "first here"));
        } else {
            table.insert(name.symbol, id);
        }
    }
    table
}

/// The scope of an instruction set or ABI.
pub fn contents(syntax: &Syntax, id: DefinitionId) -> ScopeId {
    match syntax.definitions[id].body {
        Body::Isa { scope, .. } | Body::Abi { scope, .. } => scope,
        _ => syntax.definitions[id].scope,
    }
}

impl Names {
    pub fn new(syntax: &Syntax, abi: Option<&str>, problems: &mut Problems) -> Checked<Self> {
        let files = syntax.scopes.iter().enumerate().filter(|(_, scope)| scope.parent.is_none());
        let tables = files.map(|(id, file)| {
            let mut visible = file.imported.clone();
            visible.sort_unstable();
            visible.dedup();
            visible.extend(&file.definitions);
            (id, table(syntax, &visible, problems))
        });
        let mut names = Self {
            isa: 0,
            abi: None,
            lineage: Vec::new(),
            members: Vec::new(),
            merged: Table::default(),
            inherits: FxHashMap::default(),
            tables: tables.collect(),
        };
        names.choose(syntax, abi)?;
        let members = names.lineage.iter().map(|&isa| &syntax.scopes[contents(syntax, isa)]);
        names.members = members.flat_map(|scope| scope.definitions.iter().copied()).collect();
        names.merged = table(syntax, &names.members, problems);
        if let Some(scope) = names.abi.map(|abi| contents(syntax, abi)) {
            names.tables.insert(scope, table(syntax, &syntax.scopes[scope].definitions, problems));
        }
        Ok(names)
    }

    /// The instruction set that a section in the file `scope` names.
    fn instruction_set(
        &self,
        syntax: &Syntax,
        scope: ScopeId,
        name: Name,
    ) -> Checked<DefinitionId> {
        let is_isa = |id: &&DefinitionId| matches!(syntax.definitions[**id].body, Body::Isa { .. });
        let table = self.tables.get(&scope).ok_or_else(Problem::reported)?;
        table.get(&name.symbol).filter(is_isa).copied().ok_or_else(|| {
            let text = &syntax.symbols[name.symbol];
            let known = table.values().filter(is_isa).map(|&id| syntax.definitions[id].name.symbol);
            Problem::new(name.span, format!("there is no instruction set `{text}`"))
                .suggest(text, known.map(|symbol| &syntax.symbols[symbol]))
        })
    }

    fn target_of(&self, syntax: &Syntax, abi: DefinitionId) -> Checked<DefinitionId> {
        match syntax.definitions[abi].body {
            Body::Abi { isa, .. } => {
                self.instruction_set(syntax, syntax.definitions[abi].scope, isa)
            }
            _ => Ok(abi),
        }
    }

    /// An ABI of the named file picks its instruction set. Otherwise that file's last instruction
    /// set is meant, with the ABI of the nearest base that has one.
    fn choose(&mut self, syntax: &Syntax, wanted: Option<&str>) -> Checked<()> {
        let is_abi = |&id: &DefinitionId| matches!(syntax.definitions[id].body, Body::Abi { .. });
        let is_isa = |&id: &DefinitionId| matches!(syntax.definitions[id].body, Body::Isa { .. });
        let name = |id: DefinitionId| &syntax.symbols[syntax.definitions[id].name.symbol];
        let listed = |ids: &[DefinitionId]| {
            ids.iter().take(20).map(|&id| format!("`{}`", name(id))).collect::<Vec<_>>().join(", ")
        };
        let root = &syntax.scopes[0];
        let everywhere = syntax.scopes.iter().flat_map(|scope| scope.definitions.iter().copied());
        let all: Vec<DefinitionId> = everywhere.filter(is_abi).collect();
        let mut candidates = all.clone();
        candidates.retain(|&id| wanted.is_none_or(|wanted| name(id) == wanted));
        if let (Some(wanted), []) = (wanted, &candidates[..]) {
            let problem = Problem::unplaced(format!("the description has no ABI `{wanted}`"));
            return Err(if all.is_empty() {
                problem
            } else {
                problem.help(format!("it has {}", listed(&all)))
            });
        }

        let mut abis = candidates.clone();
        abis.retain(|&id| syntax.definitions[id].scope == 0);
        let last_isa = root.definitions.iter().copied().rfind(is_isa);
        if abis.is_empty() && last_isa.is_none() {
            abis.extend(root.imported.iter().filter(|id| candidates.contains(id)));
        }
        let last_isa = last_isa.or(root.imported.iter().copied().rfind(is_isa));
        if let (Some(isa), []) = (last_isa, &abis[..]) {
            self.trace(syntax, isa, &mut Vec::new())?;
            for &base in self.lineage.iter().rev() {
                abis = candidates.clone();
                abis.retain(|&abi| self.target_of(syntax, abi).is_ok_and(|target| target == base));
                if !abis.is_empty() {
                    break;
                }
            }
            if abis.len() == 1 || abis.is_empty() && wanted.is_none() {
                (self.isa, self.abi) = (isa, abis.pop());
                return Ok(());
            }
        }
        if abis.is_empty() && wanted.is_some() {
            abis = candidates;
        }
        match abis[..] {
            [] => Err(Problem::unplaced("the file defines no instruction set")
                .help("one starts with `instruction set architecture Name = {`")),
            [abi] => {
                (self.isa, self.abi) = (self.target_of(syntax, abi)?, Some(abi));
                self.lineage.clear();
                self.inherits.clear();
                self.trace(syntax, self.isa, &mut Vec::new())
            }
            [first, second, ..] => {
                Err(Problem::new(syntax.definitions[second].name.span, "there are several ABIs")
                    .related(syntax.definitions[first].name.span, "this is another")
                    .help(format!("choose among {} with `--abi NAME`", listed(&abis))))
            }
        }
    }

    /// Adds an instruction set to the lineage, after its bases. `open` holds those that wait for it.
    fn trace(
        &mut self,
        syntax: &Syntax,
        isa: DefinitionId,
        open: &mut Vec<DefinitionId>,
    ) -> Checked<()> {
        let definition = &syntax.definitions[isa];
        let Body::Isa { bases, scope } = &definition.body else { return Ok(()) };
        let fault = |text: String| Err(Problem::new(definition.name.span, text));
        if open.contains(&isa) {
            return fault(format!("`{}` extends itself", &syntax.symbols[definition.name.symbol]));
        }
        if self.inherits.contains_key(scope) {
            return Ok(());
        }
        if open.len() + self.lineage.len() > limits::LIST {
            return fault(format!("over {} instruction sets are combined", limits::LIST));
        }
        open.push(isa);
        let mut inherited = FxHashSet::from_iter([*scope]);
        for &base in bases {
            let base = self.instruction_set(syntax, definition.scope, base)?;
            self.trace(syntax, base, open)?;
            if !inherited.contains(&contents(syntax, base)) {
                inherited.extend(&self.inherits[&contents(syntax, base)]);
            }
        }
        open.pop();
        self.inherits.insert(*scope, inherited);
        self.lineage.push(isa);
        Ok(())
    }
}

impl Elaborator<'_> {
    /// The definition that a name refers to in the current scope.
    pub(super) fn lookup(&self, name: Symbol) -> Option<DefinitionId> {
        let (names, scope) = (&self.names, self.env.scope);
        let in_table = |scope| names.tables.get(&scope)?.get(&name).copied();
        let Some(file) = self.syntax.scopes[scope].parent else { return in_table(scope) };
        let member = names.merged.get(&name).copied();
        let inherited = member.filter(|&id| {
            let inherits = names.inherits.get(&scope);
            inherits.is_none_or(|scopes| scopes.contains(&self.definition(id).scope))
        });
        // An inherited model may use what stands at the top of its own file.
        let beside_base =
            || names.lineage.iter().rev().find_map(|&base| in_table(self.definition(base).scope));
        in_table(scope).or(inherited).or_else(|| in_table(file)).or(member).or_else(beside_base)
    }

    /// Like [`Self::lookup`], with an error that says `what` was looked for.
    pub(super) fn find(&mut self, name: Name, what: &str) -> Checked<DefinitionId> {
        if let Some(found) = self.lookup(name.symbol) {
            return Ok(found);
        }
        let scopes = [Some(self.env.scope), self.syntax.scopes[self.env.scope].parent];
        let tables = scopes.into_iter().filter_map(|scope| self.names.tables.get(&scope?));
        let defined = tables.chain([&self.names.merged]).flat_map(Table::keys).copied();
        let fields = self.env.instance.iter().flat_map(|instance| instance.format.names());
        let known = defined.chain(fields).chain(self.env.locals.iter().map(|local| local.0));
        let known: Vec<&str> = known.map(|symbol| self.spelling(symbol)).collect();
        self.charge(name.span, known.len() / 8)?;
        let built_in =
            ["Bits", "SInt", "UInt", "Bool", "String", "mnemonic", "register", "decimal", "hex"];
        let text = self.spelling(name.symbol);
        Err(Problem::new(name.span, format!("there is no {what} `{text}`"))
            .suggest(text, known.into_iter().chain(built_in)))
    }
}
