//! Finding a harness that works under the emulator, though the description may be wrong.
//!
//! A harness works if registers pass unchanged through cases without an instruction. If they do not,
//! one of its own instructions is described wrongly. That one is *distrusted*, and the harness is
//! derived again without it; the cases of that instruction then show its mistake as any others do.
//! If nothing can take its place, it is reported as the reason that nothing else could be run.

use super::ports::registers_of;
use super::search::Direction::{Load, Store};
use super::search::Search;
use super::writer::{Roles, Writer};
use super::{Dispatch, Harness, Image, image::FRAME_BYTES, size_of, unrolled};
use crate::behaviour::{Bench, Emulator};
use crate::{Difference, Options};
use anyhow::{Context, Result, bail};
use ccgen_model::{Decoder, FileId, InstructionId, Isa, Register};

/// The most instructions that are distrusted before the search gives up.
const MOST_DISTRUSTED: usize = 64;

/// Why no harness works.
pub struct Blame {
    /// At least one of these is described wrongly, if the emulator is of this machine at all.
    pub suspects: Vec<InstructionId>,
    pub difference: Difference,
}

pub struct BringUp<'a> {
    pub isa: &'a Isa,
    pub decoder: &'a Decoder,
    pub image: &'a Image,
    pub emulator: Emulator<'a>,
    pub options: &'a Options,
    /// The instructions that the harness must do without.
    pub distrusted: Vec<InstructionId>,
    /// The registers that it must leave to the cases.
    pub spared: Vec<Register>,
}

/// The exit statuses that the probes ask for. They are unlike those of a signal or a shell.
const STATUSES: [u64; 3] = [0x50, 0x35, 0x4b];

impl BringUp<'_> {
    /// A working harness, or the instructions that prevent one.
    pub fn run(&mut self) -> Result<Result<Harness, Blame>> {
        let files = Vec::from_iter((0..self.isa.files.len()).map(FileId::new));
        let all = Vec::from_iter(files.iter().flat_map(|&file| registers_of(self.isa, file)));
        let whole = self.build(None, &all)?;
        let Some(difference) = self.failure(&whole)? else { return Ok(Ok(whole)) };
        let Dispatch::Linked { roles, .. } = &whole.dispatch else {
            let other = self.replace(&whole, &whole.used, &all)?;
            return Ok(other.ok_or(Blame { suspects: whole.used, difference }));
        };
        let mut harness = match self.least(roles.arguments)? {
            Ok(harness) => harness,
            blame => return Ok(blame),
        };
        // The files that can be loaded come first, as the others are set from them.
        let mut files = files;
        files.sort_by_key(|&file| !whole.ports.loaded.iter().any(|it| it.file == file));
        let (mut registers, mut findings) = (Vec::new(), Vec::new());
        for file in files {
            registers.extend(registers_of(self.isa, file));
            harness = self.extend(harness, &mut registers, &mut findings)?;
        }
        harness.findings.extend(findings);
        Ok(Ok(harness))
    }

    fn search(&self, without: Option<InstructionId>) -> Search<'_> {
        let distrusted = Vec::from_iter(self.distrusted.iter().copied().chain(without));
        Search::new(self.isa, self.decoder, &distrusted)
    }

    /// The choices of registers for the harness, those that cases are least likely to need first.
    fn roles(&self, search: &Search) -> Result<Vec<Roles>> {
        let (isa, abi) = (self.isa, self.isa.abi.as_ref().context("the description has no ABI")?);
        let stack_pointer = abi.stack_pointer.context("the ABI names no stack pointer")?;
        let integers = abi.arguments.iter().filter(|it| it.file == abi.arguments[0].file);
        let Ok(arguments) = <[Register; 3]>::try_from(Vec::from_iter(integers.copied().take(3)))
        else {
            bail!("the ABI does not pass three arguments in registers");
        };
        let word = size_of(isa, stack_pointer);
        // Start-up code, or its call, may have moved the stack pointer down a little.
        let frame = u64::from(abi.linkage_bytes).next_multiple_of(word) + 8 * word;
        let mut free = Vec::from_iter(registers_of(isa, stack_pointer.file).filter(|it| {
            let has_role = arguments.contains(it)
                || [abi.stack_pointer, abi.return_address].contains(&Some(*it));
            let addresses = |is_exact| search.access((Load, *it), (*it, word), is_exact).is_some();
            !has_role && !self.spared.contains(it) && (addresses(true) || addresses(false))
        }));
        fastrand::Rng::with_seed(self.options.seed).shuffle(&mut free);
        free.sort_by_cached_key(|&it| search.implicit_uses(it));
        let roles = |pair: &[Register]| Roles {
            base: pair[0],
            scratch: pair[1],
            stack_pointer,
            arguments,
            frame,
        };
        Ok(free.windows(2).map(roles).collect())
    }

    fn build(&self, without: Option<InstructionId>, registers: &[Register]) -> Result<Harness> {
        let search = &self.search(without);
        self.linked(search, registers).or_else(|error| match self.isa.has_small_addresses() {
            true => unrolled::build(search, self.image, registers)
                .map_err(|other| anyhow::anyhow!("{error}; and {other}")),
            false => Err(error),
        })
    }

    fn linked(&self, search: &Search, registers: &[Register]) -> Result<Harness> {
        let mut first_error = None;
        for roles in self.roles(search)? {
            match Harness::build(search, &roles, self.image, registers) {
                Ok(harness) => return Ok(harness),
                Err(error) => first_error.get_or_insert(error),
            };
        }
        Err(first_error.unwrap_or(anyhow::anyhow!(
            "no instruction loads a register at an offset from another"
        )))
    }

    fn works(&self, harness: &Harness) -> Result<bool> {
        Ok(self.failure(harness)?.is_none())
    }

    fn failure(&self, harness: &Harness) -> Result<Option<Difference>> {
        let Self { isa, decoder, image, emulator, options, .. } = *self;
        Bench { isa, decoder, image, harness, emulator, options }.self_test()
    }

    /// A harness for the arguments alone.
    fn least(&mut self, arguments: [Register; 3]) -> Result<Result<Harness, Blame>> {
        let mut first = None;
        while let Ok(harness) = self.build(None, &arguments) {
            let Some(difference) = self.failure(&harness)? else { return Ok(Ok(harness)) };
            let probed = match &harness.dispatch {
                Dispatch::Linked { roles, .. } => self.probe(roles)?,
                Dispatch::Unrolled(_) => None,
            };
            let blame = match probed {
                Some(blame) => blame,
                None => match self.replace(&harness, &harness.used, &arguments)? {
                    Some(better) => return Ok(Ok(better)),
                    None => Blame { suspects: harness.used, difference },
                },
            };
            self.distrusted.push(blame.suspects[0]);
            first.get_or_insert(blame);
            if self.distrusted.len() > MOST_DISTRUSTED {
                break;
            }
        }
        first.map(Err).context("the harness cannot be derived")
    }

    /// A working harness that does without one of `suspects`, if possible with as many known bits.
    fn replace(
        &mut self,
        broken: &Harness,
        suspects: &[InstructionId],
        registers: &[Register],
    ) -> Result<Option<Harness>> {
        let built =
            suspects.iter().filter_map(|&id| Some((id, self.build(Some(id), registers).ok()?)));
        let mut others = Vec::from_iter(built);
        let known = broken.ports.known_bits(self.isa);
        others.sort_by_key(|other| other.1.ports.known_bits(self.isa) < known);
        for (id, other) in others {
            if self.works(&other)? {
                self.distrusted.push(id);
                return Ok(Some(other));
            }
        }
        Ok(None)
    }

    /// A working harness for more registers than `smaller` has, or else that one. A register that does
    /// not keep what is loaded into it is dropped, and counts against that load in `findings`.
    fn extend(
        &mut self,
        smaller: Harness,
        registers: &mut Vec<Register>,
        findings: &mut Vec<(InstructionId, Difference)>,
    ) -> Result<Harness> {
        while self.distrusted.len() <= MOST_DISTRUSTED {
            let Ok(harness) = self.build(None, registers) else { break };
            let added = Vec::from_iter(
                harness.used.iter().copied().filter(|it| !smaller.used.contains(it)),
            );
            let Some(failure) = self.failure(&harness)? else { return Ok(harness) };
            // A getter is first put to the test when all that it reads has a setter.
            let getters = smaller.ports.getters.iter().map(|getter| getter.op.id);
            let suspects = Vec::from_iter(added.iter().copied().chain(getters));
            if let Some(other) = self.replace(&harness, &suspects, registers)? {
                return Ok(other);
            }
            let Some(&first) = added.first() else {
                // The instructions work for other registers, so these are not what they are said to be.
                let is_wrong = |it: Register| {
                    failure.results.iter().any(|result| result.place == self.isa.register_name(it))
                };
                let loads = registers.iter().filter(|&&it| is_wrong(it)).filter_map(|&it| {
                    let Dispatch::Linked { roles, .. } = &harness.dispatch else { return None };
                    self.search(None).access((Load, it), (roles.base, harness.word), true)
                });
                findings.extend(loads.map(|op| {
                    (op.id, Difference { text: op.text(self.isa, 0), ..failure.clone() })
                }));
                let count = registers.len();
                registers.retain(|&it| !is_wrong(it));
                if registers.len() == count {
                    break;
                }
                continue;
            };
            self.distrusted.push(first);
        }
        Ok(smaller)
    }

    /// Tries a call, loads, a store and a jump, each adding to the one before. They show their
    /// results in the exit status, which takes no working harness to read.
    fn probe(&self, roles: &Roles) -> Result<Option<Blame>> {
        let &Roles { base, scratch, stack_pointer, arguments: [status, ..], frame } = roles;
        let (isa, search) = (self.isa, self.search(None));
        let (word, record) = (size_of(isa, base), self.image.data.start + STATUSES[0]);
        let mut passed = Vec::new();
        for stage in 0..6 {
            let (mut code, mut image) =
                (Writer::new(&search, roles, self.image), self.image.clone());
            let mut words = vec![(5 * word, STATUSES[1]), (7 * word, STATUSES[2])];
            let mut write = || {
                if stage > 1 {
                    code.access((Load, base), stack_pointer, frame)?;
                }
                match stage {
                    0 => {}
                    1 => code.access((Load, status), stack_pointer, frame)?,
                    2 => code.access((Load, status), base, 5 * word)?,
                    3 => {
                        // Only a whole address leads back to the record.
                        code.access((Store, base), base, 6 * word)?;
                        code.access((Load, base), base, 6 * word)?;
                        code.access((Load, status), base, 7 * word)?;
                    }
                    4 => {
                        code.access((Load, scratch), base, 7 * word)?;
                        code.access((Store, scratch), stack_pointer, frame)?;
                        code.access((Load, status), stack_pointer, frame)?;
                    }
                    _ => {
                        code.access((Load, status), base, 5 * word)?;
                        code.access((Load, scratch), base, 8 * word)?;
                        code.jump()?;
                        words.extend(code.call(self.image.exit)?);
                        words.push((8 * word, code.pc() + code.indirect()?.tag));
                        code.access((Load, status), base, 7 * word)?;
                    }
                }
                code.call(self.image.exit).map(|slot| words.extend(slot))
            };
            // A call through a register cannot be tried before the loads have been.
            if write().is_err() || stage < 2 && words.len() > 2 {
                continue;
            }
            image.put_code(code.start, &code.code);
            (0..FRAME_BYTES)
                .step_by(word as usize)
                .for_each(|at| image.put_number(isa, image.stack_top + at, word, record));
            words.iter().for_each(|&(at, value)| image.put_number(isa, record + at, word, value));
            let expected = (stage > 0).then(|| STATUSES[(stage - 1).min(2)] as i32);
            let ran = (self.emulator)(&image.executable, 0)?;
            if ran.status.is_some() && expected.is_none_or(|it| ran.status == Some(it)) {
                passed.extend(code.used());
                continue;
            }
            let mut suspects = code.used();
            if passed.is_empty() {
                suspects.extend(self.image.startup_instructions(isa, self.decoder));
            } else if suspects.iter().any(|it| !passed.contains(it)) {
                suspects.retain(|it| !passed.contains(it));
            }
            let texts = Vec::from_iter(code.ops.iter().map(|(pc, op)| op.text(isa, *pc)));
            let described = expected.map_or("an exit".into(), |it| format!("exit status {it}"));
            let difference =
                Difference::single(texts.join("; "), "the program", &described, &ran.ending);
            return Ok(Some(Blame { suspects, difference }));
        }
        Ok(None)
    }
}
