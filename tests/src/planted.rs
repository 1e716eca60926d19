//! Faults planted in the built-in descriptions, which `ccgen validate` must find and name.
//!
//! A fault is a random edit of one token. It counts if the description still loads and a sample shows
//! that some instruction now encodes or behaves otherwise, or has a text that means something else to
//! `llvm-mc`. That sampling shares nothing with `validate` but the model's evaluator.

use crate::random_clif::random_bits;
use crate::targets::model;
use crate::validation::{LLVM_FLAGS, Oracles, Validation};
use crate::{Folder, Run, tool};
use ccgen_model::{Action, FieldId, FileId, Instruction, InstructionId, Isa, Leaves};
use fastrand::Rng;

const SAMPLES: u64 = 400;
const OPERATORS: [&[&str]; 4] =
    [&["+", "-"], &["&", "|", "^"], &["<<", ">>"], &["<", "<=", ">", ">=", "!="]];

/// A copy of a built-in target's files, with one edit.
pub struct Fault {
    folder: Folder,
    target: &'static str,
    /// The line as it now is, and where.
    pub edit: String,
    /// The instructions that it changes.
    pub changed: Vec<String>,
}

/// Another token that may stand where `token` does.
fn substitute(token: &str, line: &[&str], rng: &mut Rng) -> Option<String> {
    let flipped = |prefix, radix| {
        let value = u64::from_str_radix(token.strip_prefix(prefix)?, radix).ok()?;
        Some(value ^ 1 << Rng::with_seed(value ^ line.len() as u64).u32(..=value.max(1).ilog2()))
    };
    if let Some(value) = flipped("0b", 2).or(flipped("0x", 16)).or(flipped("", 10)) {
        return Some(value.to_string());
    }
    let is_word = |it: &&&str| it.starts_with(char::is_alphabetic);
    let others = match OPERATORS.iter().find(|kind| kind.contains(&token)) {
        Some(kind) => kind.to_vec(),
        None if is_word(&&token) => line.iter().filter(is_word).copied().collect(),
        None => Vec::new(),
    };
    rng.choice(others).filter(|&other| other != token).map(String::from)
}

fn tokens(line: &str) -> Vec<&str> {
    let kind = |it: u8| {
        (it.is_ascii_alphanumeric() || it == b'_' || !it.is_ascii(), b"<>=!".contains(&it))
    };
    let runs = line.as_bytes().chunk_by(|&a, &b| kind(a) == kind(b) && kind(a) != (false, false));
    runs.filter_map(|run| str::from_utf8(run).ok()).collect()
}

impl Fault {
    /// The fault that replaces `old` with `new` in the first of a target's files that has it.
    pub fn exactly(target: &'static str, old: &str, new: &str) -> Self {
        let files = ccgen_isa_specs::find(target).expect("it is built in").files;
        let file = files.iter().find(|file| file.text.contains(old)).expect("a file has the text");
        let fault = Self::with(
            target,
            &model(target),
            file.name,
            &file.text.replacen(old, new, 1),
            new.into(),
        );
        fault.expect("the edit changes an instruction")
    }

    /// The first random edit of a seed that is a fault.
    pub fn random(target: &'static str, seed: u64) -> Self {
        let (files, original) =
            (ccgen_isa_specs::find(target).expect("it is built in").files, model(target));
        let descriptions = files.iter().filter(|file| file.name.ends_with(".vadl"));
        let lines = Vec::from_iter(
            descriptions.flat_map(|file| (0..file.text.lines().count()).map(move |at| (file, at))),
        );
        let rng = &mut Rng::with_seed(seed);
        let attempt = || {
            let (file, number) = *rng.choice(&lines)?;
            let mut text = Vec::from_iter(file.text.lines());
            let mut line = tokens(text[number].split("//").next()?);
            let at = rng.choice(0..line.len())?;
            let other = substitute(line[at], &line, rng)?;
            let old = std::mem::replace(&mut line[at], &other);
            let line = line.concat();
            let edit =
                format!("{}:{}, `{other}` for `{old}`: {}", file.name, number + 1, line.trim());
            text[number] = &line;
            Self::with(target, &original, file.name, &text.join("\n"), edit)
        };
        std::iter::repeat_with(attempt).flatten().next().expect("the attempts do not end")
    }

    fn with(
        target: &'static str,
        original: &Isa,
        name: &str,
        text: &str,
        edit: String,
    ) -> Option<Self> {
        let files = ccgen_isa_specs::find(target)?.files.iter();
        let files =
            Vec::from_iter(files.map(|it| (it.name, if it.name == name { text } else { it.text })));
        let isa = ccgen_vadl::load_files(files[0].0, &files, None).ok()?.isa;
        let names = |isa: &Isa| Vec::from_iter(isa.instructions.iter().map(|it| it.name.clone()));
        if names(&isa) != names(original)
            || isa.files != original.files
            || isa.platform != original.platform
        {
            return None;
        }
        let ids = (0..isa.instructions.len()).map(InstructionId::new);
        let changed =
            ids.filter(|&id| differs(target, original, &isa, id)).map(|id| isa[id].name.clone());
        let changed = Vec::from_iter(changed);
        (!changed.is_empty()).then(|| Self { folder: Folder::with(&files), target, edit, changed })
    }

    /// What `validate` makes of it.
    pub fn validate(&self, oracles: &Oracles, options: &[&str]) -> Validation {
        let path = self.folder.path(format!("{}.vadl", self.target));
        oracles.validate(&path.display().to_string(), options)
    }
}

/// A state in which each value depends only on the seed and on its place.
struct Sample<'a>(&'a [u64], u64);

impl Leaves for Sample<'_> {
    fn field(&mut self, field: FieldId) -> u128 {
        self.0[field.index()].into()
    }

    fn pc(&mut self) -> u128 {
        0x1_0000
    }

    fn register(&mut self, file: FileId, index: u128) -> u128 {
        self.memory(u64::from(file.0) << 20 | index as u64, 0)
    }

    fn memory(&mut self, address: u64, _: u8) -> u128 {
        let rng = &mut Rng::with_seed(address.rotate_left(20) ^ self.1);
        let width = if rng.bool() { 32 } else { 64 };
        u128::from(random_bits(rng, 64)) << 64 | u128::from(random_bits(rng, width))
    }
}

/// What an instruction does, or nothing if that is to raise an exception or is undefined.
fn effects(instruction: &Instruction, fields: &[u64], seed: u64) -> Option<Vec<[u128; 4]>> {
    let (graph, mut values) = (&instruction.graph, Vec::new());
    graph.evaluate_all(&mut Sample(fields, seed), &mut values);
    let value = |id: ccgen_model::ExprId| values[id.index()];
    let active = instruction.effects.iter().filter(|it| it.guard.is_none_or(|it| value(it) != 0));
    let effects = active.map(|effect| match effect.action {
        Action::Register { file, index, low, value: it } => {
            Some([file.0.into(), value(index), low.into(), value(it)])
        }
        Action::Memory { address, value: it } => {
            Some([u128::MAX, value(address), graph[it].width.into(), value(it)])
        }
        Action::Jump { target } => Some([value(target); 4]),
        Action::Raise { .. } => None,
    });
    effects
        .collect::<Option<_>>()
        .filter(|_| instruction.undefined_when.is_none_or(|it| value(it) == 0))
}

/// Whether some word that both descriptions define means another thing in each.
fn differs(target: &str, original: &Isa, faulty: &Isa, id: InstructionId) -> bool {
    let (old, new) = (&original[id], &faulty[id]);
    if (&old.graph, &old.effects, &old.assembly, &old.fields)
        == (&new.graph, &new.effects, &new.assembly, &new.fields)
    {
        return (old.fixed_bits, old.bytes) != (new.fixed_bits, new.bytes);
    }
    let (mut texts, mut behaves_otherwise) = ([String::new(), String::new()], false);
    for seed in 0..SAMPLES {
        let rng = &mut Rng::with_seed(seed);
        let fields = Vec::from_iter(new.fields.iter().map(|it| random_bits(rng, it.width())));
        let before = old.fields_of(new.word(&fields));
        let behaviours = effects(old, &before, seed).zip(effects(new, &fields, seed));
        if let Some((old, new)) = behaviours.filter(|_| new.is_selected(&fields)) {
            behaves_otherwise |= old != new;
            texts[0] += &(original.print(id, &before, 0) + "\n");
            texts[1] += &(faulty.print(id, &fields, 0) + "\n");
        }
    }
    // Another text may only be another spelling.
    behaves_otherwise
        || texts[0] != texts[1] && assembled(target, &texts[0]) != assembled(target, &texts[1])
}

/// The listing that `llvm-mc` makes of a text.
fn assembled(target: &str, text: &str) -> Option<String> {
    let (folder, flags) =
        (Folder::with(&[("a.s", text)]), LLVM_FLAGS.iter().find(|it| it.0 == target)?.1);
    let mut command = std::process::Command::new(tool("llvm-mc-19")?);
    Some(
        command
            .args(flags.split(' '))
            .arg("-show-encoding")
            .arg(folder.path("a.s"))
            .finish()
            .stdout,
    )
}
