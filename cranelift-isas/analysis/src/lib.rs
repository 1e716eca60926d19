//! From the behaviours of instructions to the tables that the passes after selection go by.
//!
//! Each instruction is split into [`cases`], in which its fields decide nothing but registers and
//! constants. Everything else is read off those, by the structure of their terms: nothing here
//! samples. The generator runs this once, and so does the upgrade of a crate of format 1. Only an
//! [`Intrinsic`] is worked out when a program asks for it, as few ever are.

mod accumulations;
mod cases;
mod exclusive;
mod formula;
mod fusions;
mod intrinsic;
mod lists;
mod loops;
mod meanings;
mod operands;
mod parts;
mod predicates;
mod text;
mod use_def;
mod wait;

pub use intrinsic::*;

use cases::Cases;
use ccgen_model::{Action, FileId, InstructionId};
use ccgen_tables::{Link, Machine, Yield};
use lists::Kind;
use rayon::prelude::*;

/// Fills in a machine's uses and definitions, peepholes, predication, wait, register lists, counted
/// loops and accumulations. Its description, banks, forms, sequences and convention must be complete.
pub fn analyse(machine: &mut Machine) {
    let (isa, flag_files) = (&machine.isa, flag_files(machine));
    let (predication, guards) = predicates::find(isa);
    let is_choosy = meanings::has_choices(isa);
    let study = |(index, guard): (usize, _)| {
        let (id, setting) =
            (InstructionId::new(index), Option::map(guard, |it| predication.guard(it)));
        let mut cases = Cases::of(&isa[id]);
        let use_def = ccgen_tables::UseDef { guard, ..use_def::summarise(isa, id, &mut cases) };
        let lists = lists::find(machine, id, &use_def, &flag_files, &mut cases);
        let spellings =
            meanings::spell(isa, id, &use_def, setting, &flag_files, is_choosy, &mut cases);
        (use_def, (lists, spellings))
    };
    let (use_defs, (lists, spellings)): (Vec<_>, (Vec<_>, Vec<_>)) =
        guards.into_par_iter().enumerate().map(study).unzip();

    let mut peepholes = meanings::collect(isa, spellings.into_iter().flatten(), flag_files);
    peepholes.flag_setters = std::mem::take(&mut machine.peepholes.flag_setters);
    machine.frame.exclusive_pairs = exclusive::find(machine);
    machine.wait = wait::find(machine, &use_defs);
    let lists = Vec::from_iter(lists.into_iter().flatten());
    let of = |kind| lists.iter().filter(|it| it.kind == kind).map(|it| it.list.clone()).collect();
    let frame = &mut machine.frame;
    [frame.pushes, frame.pops, frame.returns] = [Kind::Push, Kind::Pop, Kind::Return].map(of);
    (machine.use_defs, machine.peepholes, machine.predication) = (use_defs, peepholes, predication);
    machine.counted_loops = loops::find(machine);
    machine.accumulations = accumulations::find(machine);
    let counters = machine.counted_loops.iter().flat_map(|it| &it.state).map(|it| it.file);
    let moves = machine.accumulations.iter().flat_map(|it| &it.moves_in);
    let sums = moves.flat_map(|it| &machine.use_defs[it.instruction.index()].defs);
    machine.scratch_files.extend(counters.chain(sums.map(|it| it.register.0)));
    machine.scratch_files.sort_unstable();
    machine.scratch_files.dedup();
}

/// The files that hold no values, and that instructions write on the side or for another to read.
fn flag_files(machine: &Machine) -> Vec<FileId> {
    let convention = &machine.convention;
    let holds_values = |file| {
        machine.banks.iter().any(|bank| bank.file == file)
            || file == convention.pushed_on().file
            || matches!(convention.link, Link::Special(link) if link.file == file)
    };
    let forms = machine.forms.iter().filter(|it| it.writes_flags && it.yields != Yield::Effect);
    let effects = forms.flat_map(|form| &machine.isa[form.instruction].effects);
    let files = effects.filter_map(|effect| match effect.action {
        Action::Register { file, .. } => {
            Some(machine.isa.whole(file)).filter(|&file| !holds_values(file))
        }
        _ => None,
    });
    let mut files: Vec<FileId> = files.collect();
    files.sort_unstable();
    files.dedup();
    files
}
