//! The start-up code, the rule files and the emulator that a description takes from those it extends.
//!
//! What a base's files were written for may not hold for an extension, which can have an ABI of its
//! own or import the base with other models. What does not suit is left out with a warning, so that
//! nothing inherited makes a description fail or go wrong.

use crate::target::{Companion, Description};
use anyhow::Result;
use ccgen_emit::{HandWritten, LoadError};
use ccgen_model::{Action, Expr, FileId, Instruction, Isa, Register};
use ccgen_object::Format;
use std::path::PathBuf;

/// What a description was read from, beside its own file.
#[derive(Clone, Copy)]
pub struct Imports<'a> {
    pub files: &'a [PathBuf],
    pub library_files: &'a [String],
    /// The names of its instruction set and of all that it extends, the nearest first.
    pub lineage: &'a [String],
}

/// Gives a description what its bases have.
pub fn inherit(description: &mut Description, imports: Imports) -> Result<()> {
    let mut bases = bases(description, imports)?;
    let Description { isa, warnings, startup, emulator, of_redefined_base, .. } = description;
    for base in &mut bases {
        let Some(change) = changed_machine(&base.isa, isa) else { continue };
        let is_same_kind =
            (base.isa.address_width, base.isa.big_endian) == (isa.address_width, isa.big_endian);
        if let Some(code) = base
            .startup
            .as_ref()
            .filter(|it| is_same_kind && unsuitable(it, &base.isa, isa).is_none())
        {
            of_redefined_base.get_or_insert((code.clone(), base.emulator));
        }
        let files = [base.startup.take().filter(|_| startup.is_none()), base.rules.take()];
        for Companion { name, .. } in files.into_iter().flatten() {
            warnings.warn(format!("`{name}` is not inherited, as {change}"), OWN_FILE);
        }
        base.emulator = None;
    }
    if startup.is_none()
        && let Some((base, code)) = bases.iter().find_map(|it| Some((it, it.startup.as_ref()?)))
    {
        match unsuitable(code, &base.isa, isa) {
            Some(why) => {
                warnings.warn(format!("`{}` is not inherited, as {why}", code.name), OWN_FILE)
            }
            None => *startup = Some(code.clone()),
        }
    }
    if startup.is_some() {
        *emulator = bases.iter().find_map(|base| base.emulator);
    }
    inherit_rules(description, bases.into_iter().filter_map(|base| base.rules).collect());
    Ok(())
}

const OWN_FILE: &str = "put a file of your own beside the description, under the same name";

/// The imported descriptions that have something to pass on, and whose instruction set this one is or
/// extends. The nearest comes first.
fn bases(description: &mut Description, imports: Imports) -> Result<Vec<Description>> {
    let is_imported = |name: &str| imports.library_files.iter().any(|file| file == name);
    let built_in =
        ccgen_isa_specs::targets().filter(|target| is_imported(target.description().name));
    let mut found = Vec::new();
    for target in built_in {
        found.push(Description::built_in(target, None)?);
    }
    let abi = description.isa.abi.as_ref().map(|abi| abi.name.clone());
    for path in imports.files {
        let [startup, rules] = crate::target::companions(path)?;
        let Some(Companion { name, .. }) = startup.as_ref().or(rules.as_ref()) else { continue };
        let read = |abi| crate::target::read(path, abi);
        match read(None).or_else(|_| read(abi.as_deref())) {
            Ok(base) => found.push(Description::new(path, base.isa, [startup, rules])),
            Err(_) => {
                let text =
                    format!("`{name}` is not inherited, as its description does not load alone");
                description.warnings.warn(text, OWN_FILE);
            }
        }
    }
    let distance = |base: &Description| imports.lineage.iter().position(|it| *it == base.isa.name);
    found.retain(|base| distance(base).is_some());
    // Of two files with one instruction set, the one that imports the other was read first.
    found.sort_by_key(|base| (distance(base), base.emulator.is_some()));
    Ok(found)
}

/// What makes the base, as it is imported, another machine than it is alone.
fn changed_machine(base: &Isa, isa: &Isa) -> Option<String> {
    if (base.address_width, base.big_endian) != (isa.address_width, isa.big_endian) {
        return Some("the addresses or the byte order differ here".into());
    }
    let by_name: std::collections::HashMap<&str, &Instruction> =
        isa.instructions.iter().map(|it| (&*it.name, it)).collect();
    let changed = base
        .instructions
        .iter()
        .find(|old| by_name.get(&*old.name).is_some_and(|new| !behaves_alike(old, new, base, isa)));
    changed.map(|instruction| format!("`{}` does something else here", instruction.name))
}

/// With several bases, a register file has another number in the extension.
fn same_file(file: FileId, base: &Isa, isa: &Isa) -> FileId {
    isa.files.iter().position(|it| it.name == base[file].name).map_or(file, FileId::new)
}

fn behaves_alike(old: &Instruction, new: &Instruction, base: &Isa, isa: &Isa) -> bool {
    let (mut nodes, mut effects) = (old.graph.nodes.clone(), old.effects.clone());
    for node in &mut nodes {
        if let Expr::Register(file, _) = &mut node.expr {
            *file = same_file(*file, base, isa);
        }
    }
    for effect in &mut effects {
        if let Action::Register { file, .. } = &mut effect.action {
            *file = same_file(*file, base, isa);
        }
    }
    nodes == new.graph.nodes && effects == new.effects
}

/// Why a base's start-up code does not serve an extension. It sets up the stack, and the host calls
/// in it take integers, so it does not mind what an ABI adds for other register files.
fn unsuitable(code: &Companion, base: &Isa, isa: &Isa) -> Option<&'static str> {
    const DIFFERS: &str = "the calling convention differs here";
    let (old, new) = match (&base.abi, &isa.abi) {
        (Some(old), Some(new)) if (&old.name, &old.origin) != (&new.name, &new.origin) => {
            (old, new)
        }
        (old, new) => return (old.is_some() != new.is_some()).then_some(DIFFERS),
    };
    let moved = |it: &Register| Register { file: same_file(it.file, base, isa), ..*it };
    let agree = |old: &[Register], new: &[Register]| {
        let old = Vec::from_iter(old.iter().map(moved));
        let shared = new.iter().filter(|it| old.iter().any(|other| other.file == it.file));
        shared.eq(&old)
    };
    // Code that was free to overwrite a register must not find that it is now to be kept.
    let was_saved = |it: &Register| old.callee_saved.iter().map(moved).any(|saved| saved == *it);
    let was_free = |it: &Register| old.caller_saved.iter().map(moved).any(|free| free == *it);
    let same_roles = agree(old.stack_pointer.as_slice(), new.stack_pointer.as_slice())
        && agree(old.return_address.as_slice(), new.return_address.as_slice())
        && agree(&old.arguments, &new.arguments)
        && agree(&old.results, &new.results)
        && new.callee_saved.iter().all(|it| was_saved(it) || !was_free(it));
    if !same_roles {
        return Some(DIFFERS);
    }
    let assembled = ccgen_link::assemble(&Format::for_description(isa), &code.name, &code.text);
    assembled.is_err().then_some("it does not assemble with this ABI's names")
}

/// Adds as many of the bases' rule files, nearest first, as go with the description and its own.
fn inherit_rules(description: &mut Description, inherited: Vec<Companion>) {
    let own = usize::from(description.rules.is_some());
    let files = description.rules.iter().cloned().chain(inherited);
    let files = Vec::from_iter(files.map(|Companion { name, text }| HandWritten { name, text }));
    if files.len() == own {
        return;
    }
    let mut first_error = None;
    for count in (own..=files.len()).rev() {
        let joined = HandWritten::join(&files[..count]);
        let outcome = ccgen_emit::load(description.isa.clone(), joined.as_ref());
        if let Err(LoadError::Rules(error)) = outcome {
            first_error.get_or_insert(error);
            continue;
        }
        description.rules = joined.map(|HandWritten { name, text }| Companion { name, text });
        let cause = first_error.as_deref().and_then(|error| error.lines().next()).unwrap_or("");
        for HandWritten { name, .. } in &files[count..] {
            let text =
                format!("`{name}` is not inherited, as the rules then have an error: {cause}");
            description.warnings.warn(text, "a rule file need not repeat the rules of a base");
        }
        return;
    }
    // The description's own file is at fault. It may use inherited terms, so they stay for the message.
    let joined = HandWritten::join(&files);
    description.rules = joined.map(|HandWritten { name, text }| Companion { name, text });
}
