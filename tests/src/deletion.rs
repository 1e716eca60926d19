//! Deletes instructions from descriptions. What is left must compile correctly, or be refused with
//! advice.

use crate::{Folder, Run, repository};
use ccgen_model::Instruction;
use std::path::Path;

/// The descriptions that instructions are deleted from, relative to the repository.
pub const DESCRIPTIONS: [&str; 10] = [
    "isa-specs/riscv/rv32im.vadl",
    "isa-specs/riscv/rv64im.vadl",
    "tests/machines/eight.vadl",
    "tests/machines/backwards.vadl",
    "tests/machines/status.vadl",
    "tests/machines/lengths.vadl",
    "tests/machines/upper.vadl",
    "tests/machines/small/bitwise.vadl",
    "tests/machines/small/pointers8.vadl",
    "tests/machines/small/plain8.vadl",
];

/// What became of a description.
#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It passes the conformance suite.
    Compiles,
    /// `check` refuses it, and says what is missing and what would supply it.
    Refused(String),
    /// Anything else, with what was printed.
    Wrong(String),
}

/// A copy of a description, and of the files beside it.
pub struct Description {
    folder: Folder,
    path: String,
}

impl Description {
    /// Copies the description at a path in the repository.
    pub fn of(path: &str) -> Self {
        let folder = Folder::default();
        folder.copy(Path::new(path).parent().expect("it is in a folder"));
        // Start-up code and hand-written rules may name what is deleted.
        for companion in ["s", "isle"] {
            let _ = std::fs::remove_file(folder.path(path).with_extension(companion));
        }
        Self { folder, path: path.to_owned() }
    }

    fn instructions(&self) -> Option<Vec<Instruction>> {
        Some(ccgen_vadl::load_path(&self.folder.path(&self.path), None).ok()?.isa.instructions)
    }

    /// Deletes an instruction, with any others that the same use of a model defines. One that a
    /// pseudo instruction lists has to stay, so its behaviour is made undefined instead.
    pub fn delete(&self, name: &str) {
        let instructions = self.instructions().expect("the description loads");
        let Some(found) = instructions.iter().find(|found| found.name == name) else { return };
        let origin = &found.origin;
        let file = Path::new(&self.path).with_file_name(&origin.file).display().to_string();
        let text = String::from_utf8(self.folder.read(&file)).expect("it is text");
        let lines = text.split_inclusive('\n').take(origin.line as usize - 1);
        let at = lines.map(str::len).sum::<usize>() + origin.column as usize - 1;
        // The origin is the instruction's name, which may be an argument, or the use of a model.
        let start = match text[..at].strip_suffix("instruction ") {
            Some(before) => before.len(),
            None => text[..=at].rfind('$').expect("a model defines it"),
        };
        let (before, rest) = text.split_at(start);
        if rest.starts_with('$') {
            self.folder.write(&file, format!("{before}{}", past_parentheses(rest)));
        }
        if !rest.starts_with('$') || self.instructions().is_none() {
            self.folder.write(&file, format!("{before}[undefined when : true] {rest}"));
        }
        let left = self.instructions().expect("it still loads");
        assert!(left.iter().all(|found| found.name != name || found.undefined_when.is_some()));
    }

    /// Checks the description, and runs the conformance suite if it is accepted.
    pub fn judge(&self) -> Outcome {
        let checked = self.folder.ccgen(&format!("check --isa {}", self.path)).finish();
        let error = checked.stderr.split_once("error: ").map_or("", |parts| parts.1);
        match checked.status {
            Some(0) => {}
            Some(1) if error.contains("= help: ") => return Outcome::Refused(error.to_owned()),
            _ => return Outcome::Wrong(checked.stderr),
        }
        let tested =
            self.folder.ccgen(&format!("test --isa {} --max-steps 200000000", self.path)).finish();
        match tested.status {
            Some(0) if tested.stdout.ends_with(" passed, 0 failed, 0 skipped\n") => {
                Outcome::Compiles
            }
            _ => Outcome::Wrong(tested.stdout + &tested.stderr),
        }
    }
}

/// What follows the first pair of parentheses. Those in strings come in pairs too.
fn past_parentheses(text: &str) -> &str {
    let mut depth = 0;
    let end = text.find(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ')' && depth == 0
    });
    &text[end.map_or(0, |end| end + 1)..]
}

/// Deletes a random set of instructions from a description that the seed chooses. Gives their names.
pub fn trial(seed: u64) -> (String, Outcome) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let path = DESCRIPTIONS[seed as usize % DESCRIPTIONS.len()];
    let all =
        ccgen_vadl::load_path(&repository().join(path), None).expect("it loads").isa.instructions;
    let count = rng.usize(1..=all.len().min(48) / 4);
    let names = rng.choose_multiple(all.iter().map(|found| &found.name[..]), count);
    let copy = Description::of(path);
    names.iter().for_each(|name| copy.delete(name));
    (format!("seed {seed}: {path} without {}", names.join(" ")), copy.judge())
}
