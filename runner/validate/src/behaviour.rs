//! The behaviour of each instruction, under an outside emulator.
//!
//! An executable holds the cases of many instructions, and writes each one's record as it goes. So
//! where the output ends shows which case crashed or hung, and the next run starts after it. A wrong
//! instruction may also damage the records of others, so a difference counts only if it shows again
//! in a run of that instruction alone.

use crate::cases::{Case, Cases, Obstacle, Site};
use crate::harness::bring_up::{Blame, BringUp};
use crate::harness::{Dispatch, Harness, Image, size_of};
use crate::step::{from_bytes, to_bytes};
use crate::{Difference, Mismatch, Options, Verdict, random};
use anyhow::{Result, ensure};
use ccgen_link::Input;
use ccgen_model::{Decoder, InstructionId, Isa, Register};
use ccgen_object::{Executable, Format};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

/// What a program left behind under the emulator.
#[derive(Clone, Debug)]
pub struct Ran {
    /// Its standard output.
    pub stdout: Vec<u8>,
    /// Its exit status, if it exited.
    pub status: Option<i32>,
    /// How it ended, in words.
    pub ending: String,
}

/// Runs an executable that should write so many bytes, and stops it if it hangs.
pub type Emulator<'a> = &'a (dyn Fn(&Executable, u64) -> Result<Ran> + Sync);

/// A verdict on the behaviour of each instruction of `options`, in order.
///
/// `startup` defines `_start`, `__ccgen_write` and `__ccgen_exit`. The harness does without the
/// instructions in `distrusted` if it can.
pub fn behaviours(
    format: &Format,
    startup: Input,
    emulator: Emulator,
    options: &Options,
    distrusted: &[InstructionId],
) -> Result<Vec<Verdict>> {
    let (isa, decoder) = (format.description(), format.instruction_decoder());
    let image = &Image::link(format, startup)?;
    let bring_up = |distrusted: &[_], spared: &[_]| {
        let (distrusted, spared) = (distrusted.to_vec(), spared.to_vec());
        BringUp { isa, decoder, image, emulator, options, distrusted, spared }.run()
    };
    let outcome = match bring_up(distrusted, &[]) {
        Err(_) | Ok(Err(_)) if !distrusted.is_empty() => bring_up(&[], &[]),
        outcome => outcome,
    };
    let harness = &match outcome? {
        Ok(harness) => harness,
        Err(blame) => return Ok(blamed(isa, options, blame, distrusted)),
    };
    let bench = Bench { isa, decoder, image, harness, emulator, options };
    let mut tallies = bench.run_all(&options.instructions)?;
    // What needs the registers of one harness gets another.
    let is_crowded_out =
        |id: &InstructionId| matches!(tallies[id].obstacle, Some(Obstacle::Reserved(_)));
    let others = Vec::from_iter(options.instructions.iter().copied().filter(is_crowded_out));
    if !others.is_empty()
        && let Ok(Ok(harness)) = &bring_up(distrusted, &harness.reserved)
    {
        tallies.extend(Bench { harness, ..bench }.run_all(&others)?);
    }
    for (id, difference) in &harness.findings {
        let Some(tally) = tallies.get_mut(id) else { continue };
        tally.differences.push(difference.clone());
        tally.cases += 1;
    }
    let verdict = |id| match &tallies[id] {
        Tally { cases: 0, obstacle: Some(it), .. } => Verdict::skipped(it.reason(isa)),
        Tally { cases, differences, unseen, .. } if differences.is_empty() => {
            let unseen = unseen.iter().map(|&it| isa.register_name(it).into()).collect();
            Verdict::Agrees { cases: *cases, unseen }
        }
        Tally { cases, differences, .. } => Verdict::of(*cases, differences.clone()),
    };
    Ok(options.instructions.iter().map(verdict).collect())
}

/// The verdicts when no harness works. Suspects that are known to be wrong clear the others.
fn blamed(isa: &Isa, options: &Options, mut blame: Blame, wrong: &[InstructionId]) -> Vec<Verdict> {
    blame.suspects.sort_unstable();
    blame.suspects.dedup();
    if blame.suspects.iter().any(|it| wrong.contains(it)) {
        blame.suspects.retain(|it| wrong.contains(it));
    }
    let names = Vec::from_iter(blame.suspects.iter().map(|&id| format!("`{}`", isa[id].name)));
    let reason = match &names[..] {
        [name] => format!("the harness needs {name}, which differs"),
        _ => {
            let text = &mut blame.difference.text;
            *text =
                format!("one of {} is wrong, in the start-up code or in: {text}", names.join(", "));
            "the start-up code or the harness does not run".into()
        }
    };
    let is_named = blame.suspects.iter().any(|it| options.instructions.contains(it));
    let verdict = |id| match blame.suspects.contains(id) || !is_named {
        true => Verdict::of(1, vec![blame.difference.clone()]),
        false => Verdict::skipped(&reason),
    };
    options.instructions.iter().map(verdict).collect()
}

/// What the cases of one instruction came to.
#[derive(Default)]
struct Tally {
    cases: usize,
    differences: Vec<Difference>,
    obstacle: Option<Obstacle>,
    unseen: BTreeSet<Register>,
}

/// Some of the cases of one instruction, by their numbers.
type Job = (InstructionId, Range<usize>);

/// A harness, and what it takes to run it.
#[derive(Clone, Copy)]
pub(crate) struct Bench<'a> {
    pub isa: &'a Isa,
    pub decoder: &'a Decoder,
    pub image: &'a Image,
    pub harness: &'a Harness,
    pub emulator: Emulator<'a>,
    pub options: &'a Options,
}

/// The cases that ran to their end, each with what differs; and if one did not, how it ended.
struct Results {
    finished: Vec<Vec<Mismatch>>,
    ending: Option<String>,
}

impl Bench<'_> {
    fn body_bytes(&self, id: InstructionId) -> u64 {
        (usize::from(self.isa[id].bytes) + self.harness.padding.get(&id).map_or(0, Vec::len)) as u64
    }

    /// The most cases in one executable.
    fn capacity(&self) -> Result<usize> {
        let (Harness { code, dispatch, record, .. }, image) = (self.harness, self.image);
        let landings = match dispatch {
            Dispatch::Linked { landings, .. } => landings,
            Dispatch::Unrolled(unrolled) => return Ok(unrolled.slots.len()),
        };
        let bodies =
            (0..self.isa.instructions.len()).map(|at| self.body_bytes(InstructionId::new(at)));
        let site = bodies.max().unwrap_or(0) + landings.concat().len() as u64;
        let room = (image.code.end - image.code.start).saturating_sub(code.len() as u64 + 1);
        let capacity = (room / site).min((image.data.end - image.data.start) / record.bytes);
        ensure!(capacity > 0, "the machine's memory is too small for the harness");
        Ok(capacity as usize)
    }

    /// Lays out cases whose instructions take so many bytes, and gives the image without them.
    fn lay_out(&self, bodies: impl Iterator<Item = u64>) -> (Image, Vec<Site>) {
        let (Harness { code, dispatch, record, .. }, mut image) =
            (self.harness, self.image.clone());
        image.put_code(image.code.start, code);
        let mut at = image.code.start + code.len() as u64;
        let site = |(number, body): (usize, u64)| {
            let (pc, landings, code) = match dispatch {
                Dispatch::Linked { landings: code, .. } => {
                    let (start, pc) = (at, at + code[0].len() as u64);
                    at = pc + body + (code[1].len() + code[2].len()) as u64;
                    (pc, [start, pc + body, pc + body + code[1].len() as u64], code.clone())
                }
                Dispatch::Unrolled(unrolled) => {
                    let slot = unrolled.slots[number];
                    let landings = unrolled.landings(self.isa, slot, body);
                    (slot.pc, landings.each_ref().map(|it| it.0), landings.map(|it| it.1))
                }
            };
            landings.iter().zip(&code).for_each(|(&place, code)| image.put_code(place, code));
            let window = image.data.start + number as u64 * record.bytes + record.window;
            Site { pc, landings, code: Arc::new(code), window }
        };
        let sites = bodies.enumerate().map(site).collect();
        (image, sites)
    }

    /// Runs cases one after another.
    fn run(&self, mut image: Image, judge: &Cases, cases: &[Case]) -> Result<Results> {
        let (isa, Harness { record, ports, dispatch, tag, padding, .. }) = (self.isa, self.harness);
        let word = self.harness.word;
        if let Dispatch::Unrolled(unrolled) = dispatch {
            unrolled.chain(isa, &mut image, cases.iter().map(|case| case.site.pc));
        }
        let start = |case: &Case| case.site.window - record.window;
        for at in (0..image.data.start - image.stack_top).step_by(word as usize) {
            image.put_number(isa, image.stack_top + at, word, start(&cases[0]));
        }
        for (number, case) in cases.iter().enumerate() {
            if let Some(op) = &case.op {
                let pad = padding.get(&op.id).map_or(&[][..], Vec::as_slice);
                image.put_code(case.site.pc, &[&op.bytes(isa)[..], pad].concat());
            }
            let next =
                cases.get(number + 1).map_or([0, image.exit], |it| [start(it), image.code.start]);
            let bytes = image.at(start(case));
            let mut put = |at: u64, size: u64, value| {
                to_bytes(isa, value, &mut bytes[at as usize..][..size as usize])
            };
            for ((&at, (register, _)), &value) in
                record.inputs.iter().zip(ports.inputs()).zip(&case.inputs)
            {
                put(at, size_of(isa, register), value);
            }
            let links = record.pages.windows(2).map(|pair| (pair[0], start(case) + pair[1]));
            let own = [
                (record.site, case.site.pc + tag),
                (record.buffer, start(case) + record.site),
                (record.next[0], next[0]),
                (record.next[1], next[1] + tag),
            ];
            let words = links.chain(own).chain(record.constants.iter().copied());
            words.for_each(|(at, value)| put(at, word, value.into()));
            image.put(case.site.window, &case.window);
        }
        let size = (record.bytes - record.site) as usize;
        let ran = (self.emulator)(&image.executable, (size * cases.len()) as u64)?;
        let is_its_own = |(case, written): &(&Case, &[u8])| {
            from_bytes(isa, &written[..word as usize]) == (case.site.pc + tag).into()
        };
        let written = cases.iter().zip(ran.stdout.chunks_exact(size)).take_while(is_its_own);
        let finished = Vec::from_iter(written.map(|(case, written)| judge.compare(case, written)));
        let ending = (finished.len() < cases.len()).then_some(ran.ending);
        Ok(Results { finished, ending })
    }

    fn differences(judge: &Cases, cases: &[Case], results: Results) -> Vec<Difference> {
        let stopped = results.ending.map(|found| {
            vec![Mismatch { place: "the program".into(), described: "goes on".into(), found }]
        });
        let all = cases.iter().zip(results.finished.into_iter().chain(stopped));
        all.filter(|it| !it.1.is_empty()).map(|(case, it)| judge.difference(case, it)).collect()
    }

    fn judge<'a>(&'a self, sites: &'a [Site]) -> Cases<'a> {
        Cases { isa: self.isa, decoder: self.decoder, harness: self.harness, sites }
    }

    /// What goes wrong in cases without an instruction, if anything does.
    pub fn self_test(&self) -> Result<Option<Difference>> {
        let (image, sites) = self.lay_out(std::iter::repeat_n(0, self.capacity()?.min(64)));
        let (judge, rng) = (self.judge(&sites), &mut fastrand::Rng::with_seed(self.options.seed));
        let cases = Vec::from_iter(sites.iter().map(|site| judge.telling(site, rng)));
        let results = self.run(image, &judge, &cases)?;
        Ok(Self::differences(&judge, &cases, results).into_iter().next())
    }

    fn run_all(&self, ids: &[InstructionId]) -> Result<FxHashMap<InstructionId, Tally>> {
        let (capacity, count) = (self.capacity()?, self.options.cases);
        let parts =
            |&id| (0..count).step_by(capacity).map(move |at| (id, at..count.min(at + capacity)));
        let jobs = Vec::from_iter(ids.iter().flat_map(parts));
        let batches =
            jobs.par_chunks((capacity / count.max(1)).max(1)).map(|it| self.run_batch(it));
        let mut tallies = FxHashMap::from_iter(ids.iter().map(|&id| (id, Tally::default())));
        let parts = batches.collect::<Result<Vec<_>>>()?.into_iter().flatten();
        for ((id, _), part) in jobs.iter().zip(parts) {
            let tally = tallies.entry(*id).or_default();
            tally.cases += part.cases;
            tally.differences.extend(part.differences);
            tally.unseen.extend(part.unseen);
            tally.obstacle = part.obstacle.filter(|_| tally.cases == 0);
        }
        Ok(tallies)
    }

    fn run_batch(&self, jobs: &[Job]) -> Result<Vec<Tally>> {
        let bodies = jobs.iter().flat_map(|job| job.1.clone().map(|_| self.body_bytes(job.0)));
        let (image, sites) = self.lay_out(bodies);
        let (judge, mut free) = (self.judge(&sites), &sites[..]);
        let (mut cases, mut ranges, mut tallies) = (Vec::new(), Vec::new(), Vec::new());
        for (id, numbers) in jobs {
            let (own, first, mut obstacle) = (free.split_off(..numbers.len()), cases.len(), None);
            let rng =
                &mut random::generator(self.options.seed.wrapping_add(numbers.start as u64), *id);
            for (number, site) in numbers.clone().zip(own.unwrap_or_default()) {
                match judge.draw(*id, number, site, rng) {
                    Ok(case) => cases.push(case),
                    // One site may be out of reach, but not two.
                    Err(found) if obstacle.replace(found).is_some() && cases.len() == first => {
                        break;
                    }
                    Err(_) => {}
                }
            }
            ranges.push(first..cases.len());
            let unseen =
                cases[first..].iter().take(8).flat_map(|case| judge.unseen(case)).collect();
            tallies.push(Tally {
                cases: cases.len() - first,
                differences: Vec::new(),
                obstacle,
                unseen,
            });
        }
        let mut first = 0;
        while first < cases.len() {
            let Results { finished, .. } = self.run(image.clone(), &judge, &cases[first..])?;
            let (start, stop) = (first, first + finished.len());
            for (range, tally) in ranges.iter().zip(&mut tallies) {
                if range.is_empty() || !(start..=stop).contains(&range.start) {
                    continue;
                }
                let seen = finished.get(range.start - start..range.end - start);
                if seen.is_none_or(|seen| seen.iter().any(|it| !it.is_empty())) {
                    let own = &cases[range.clone()];
                    let alone = self.run(image.clone(), &judge, own)?;
                    tally.cases = alone.finished.len() + usize::from(alone.ending.is_some());
                    tally.differences = Self::differences(&judge, own, alone);
                }
                first = range.end;
            }
        }
        Ok(tallies)
    }
}
