//! The crate of one machine: its tables, its ISLE, and the Rust that joins them to the back end.

mod built_in;
mod folder;
mod json;
mod manifest;
mod shadowed;

use crate::checked::{GENERATED, Sources};
use crate::declarations::{Extern, entry_term};
use crate::{HandWritten, PRELUDE};
use ccgen_tables::{BankId, Machine};
pub use folder::WriteError;
pub use manifest::Dependency;
use std::collections::BTreeMap;

/// The longest line that `rustfmt` leaves alone.
const WIDTH: usize = 100;
/// The longest part of a crate's name that comes from the user.
const LONGEST_NAME: usize = 32;

/// The files of a crate.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Package {
    /// The text of each, by its path within the crate.
    pub files: BTreeMap<String, String>,
}

/// A target's name as it stands in its crate's: lower-case letters and digits, and single hyphens.
fn plain_name(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut plain = words.collect::<Vec<_>>().join("-").to_lowercase();
    plain.truncate(LONGEST_NAME);
    if plain.is_empty() { "target".into() } else { plain.trim_end_matches('-').into() }
}

impl Package {
    /// The crate `ccgen-isa-<name>`. `isle` is the machine's declarations and rules.
    pub fn new(
        name: &str,
        machine: &Machine,
        isle: &str,
        hand_written: Option<&HandWritten>,
        backend: &Dependency,
    ) -> Result<Self, String> {
        let checked = Sources::new(isle, hand_written).check()?;
        let shadowed = shadowed::shadowed(&checked).into_iter().filter(|pos| pos.file == GENERATED);
        let isle = &*shadowed::without(isle, shadowed.map(|pos| pos.offset).collect());
        let has_rules = |term: &str| {
            let mut names =
                checked.rules.iter().map(|rules| checked.terms.terms[rules.0.index()].name);
            names.any(|name| checked.types.syms[name.index()] == term)
        };
        let name = plain_name(name);
        let mut sources = vec![("prelude", PRELUDE), ("rules", isle)];
        sources.extend(hand_written.map(|file| ("hand_written", &*file.text)));
        let listed: Vec<_> = sources.iter().map(|source| format!("{:?}", source.0)).collect();
        let triple = format!("{:?}", machine.isa.platform.triple);
        let relocations =
            machine.isa.platform.cranelift_relocations.iter().map(|(number, name)| {
                format!("    ({number}, cranelift_codegen::binemit::Reloc::{name}),\n")
            });
        let library = include_str!("templates/lib.rs.txt")
            .replace("@NAME@", &name)
            .replace("@CRATE@", &format!("ccgen_isa_{}", name.replace('-', "_")))
            .replace("@RELOCATIONS@", &relocations.collect::<String>())
            .replace("@TRIPLE@", &triple);
        let build = include_str!("templates/build.rs.txt").replace("@SOURCES@", &listed.join(", "));
        let own = [
            ("Cargo.toml", manifest::for_machine(&name, backend)),
            ("build.rs", build),
            ("rustfmt.toml", "use_small_heuristics = \"Max\"\n".into()),
            ("src/lib.rs", library),
            ("src/machine.json", json::tables(machine)),
            ("src/rules.rs", joining_code(machine, isle, has_rules)),
        ];
        let own = own.map(|(path, text)| (path.to_owned(), text));
        let sources =
            sources.iter().map(|(name, text)| (format!("isle/{name}.isle"), (*text).into()));
        Ok(Self { files: own.into_iter().chain(sources).collect() })
    }
}

fn joining_code(machine: &Machine, isle: &str, has_rules: impl Fn(&str) -> bool) -> String {
    let types = isle.lines().filter_map(|line| line.strip_prefix("(type ")?.split(' ').next());
    let banks = types.map(|name| format!("type {name} = u64;\n"));
    let values = (0..machine.banks.len())
        .map(|n| (format!("Value(BankId({n}))"), entry_term(machine, BankId::new(n)), ""));
    let others = [
        ("Effect".into(), "lower_effect".into(), ""),
        ("Branch(label)".into(), "lower_branch".into(), ", label"),
    ];
    let entries =
        values.chain(others).filter(|entry| has_rules(&entry.1)).map(|(entry, term, more)| {
            format!(
                "            Entry::{entry} => isle::constructor_{term}(selector, value{more}),\n"
            )
        });
    let methods = Extern::all(machine).map(|term| method(machine, term));
    include_str!("templates/rules.rs.txt")
        .replace("@BANKS@", &banks.collect::<String>())
        .replace("@ENTRIES@", &entries.collect::<String>())
        .replace("@METHODS@", &methods.collect::<String>())
}

fn method(machine: &Machine, term: Extern) -> String {
    let count = match term {
        Extern::Emit(id) => machine.forms[id.index()].inputs.len(),
        Extern::Pack(id) => machine.immediates[id.index()].encoder.widths.len(),
        _ => 1,
    };
    let names: Vec<_> = ('a'..='z').map(String::from).take(count).collect();
    let args = names.join(", ");
    let (result, body) = match term {
        Extern::InBank(id) => ("Option<u64>", format!("in_bank(self, a, {id:?})")),
        Extern::ToBank(id) => ("u64", format!("to_bank(self, a, {id:?})")),
        Extern::Emit(id) => ("u64", format!("emit(self, {id:?}, &[{args}])")),
        Extern::Fits(id) | Extern::Pack(id) => {
            ("Option<u64>", format!("immediate(self, {id:?}, &[{args}])"))
        }
    };
    let typed = names.iter().map(|name| format!("{name}: u64"));
    let parameters: Vec<_> = ["&mut self".into()].into_iter().chain(typed).collect();
    let name = term.method(machine);
    let mut head = format!("    fn {name}({}) -> {result} {{", parameters.join(", "));
    if head.len() > WIDTH {
        let parameters = parameters.join(",\n        ");
        head = format!("    fn {name}(\n        {parameters},\n    ) -> {result} {{");
    }
    format!("\n{head}\n        Selector::{body}\n    }}\n")
}
