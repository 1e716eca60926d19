//! Runs one executable of random cases in the simulator and in an emulator.

use super::harness::REGISTERS;
use super::{Findings, Harness, MOST_DRAWS, random_bits, random_fields};
use crate::helper_oracle::Kind;
use crate::targets::{Runner, model};
use crate::{Run, ccgen};
use ccgen_backend::helpers::Float;
use ccgen_model::{
    Action, Decoder, Expr, ExprId, FieldId, FieldValues, FileId, Instruction, InstructionId, Isa,
    Leaves, Register, mask,
};
use fastrand::Rng;
use object::{Object, ObjectSection, ObjectSymbol};
use std::ops::Range;
use std::path::Path;

/// The bytes of memory in each record.
const MEMORY: usize = 64;

/// One case's fields and registers.
struct State<'a> {
    /// The register of each slot. One of over 64 bits has two.
    registers: &'a [Register],
    values: Vec<u64>,
    fields: FieldValues,
    pc: u64,
}

impl State<'_> {
    fn slot(&self, file: FileId, index: u128) -> Option<usize> {
        self.registers.iter().position(|&it| it == Register { file, index: index as u16 })
    }

    /// The slots of the registers that `roots` read.
    fn slots_read(&mut self, instruction: &Instruction, roots: Vec<ExprId>) -> Vec<usize> {
        let graph = &instruction.graph;
        let slots = graph.reachable(roots).into_iter().filter_map(|id| {
            let Expr::Register(file, index) = graph[id].expr else { return None };
            let index = graph.evaluate(index, self);
            self.slot(file, index)
        });
        slots.collect()
    }

    /// Moves a register so that `address` is `wanted`, if one can do that.
    fn aim(&mut self, instruction: &Instruction, address: ExprId, wanted: u64) {
        for slot in self.slots_read(instruction, vec![address]) {
            let miss = wanted.wrapping_sub(instruction.graph.evaluate(address, self) as u64);
            let moved = self.values[slot].wrapping_add(miss)
                & mask(instruction.graph[address].width) as u64;
            let before = std::mem::replace(&mut self.values[slot], moved);
            if instruction.graph.evaluate(address, self) as u64 == wanted {
                return;
            }
            self.values[slot] = before;
        }
    }
}

impl Leaves for State<'_> {
    fn field(&mut self, field: FieldId) -> u128 {
        self.fields[field.index()].into()
    }

    fn pc(&mut self) -> u128 {
        self.pc.into()
    }

    fn register(&mut self, file: FileId, index: u128) -> u128 {
        let Some(slot) = self.slot(file, index) else { return 0 };
        let is_wide = self.registers.get(slot + 1) == Some(&self.registers[slot]);
        u128::from(if is_wide { self.values[slot + 1] } else { 0 }) << 64
            | u128::from(self.values[slot])
    }
}

/// Where a case lies, and where it may reach.
struct Site {
    pc: u64,
    landings: [u64; 3],
    memory: Range<u64>,
    code: Range<u64>,
}

struct Maker<'a> {
    isa: &'a Isa,
    harness: &'a Harness,
    decoder: Decoder,
    registers: &'a [Register],
    rng: Rng,
}

fn uses_floats(instruction: &Instruction) -> bool {
    instruction.graph.nodes.iter().any(|node| matches!(node.expr, Expr::Float(..)))
}

fn random_float(rng: &mut Rng, float: Float, near: u64) -> u64 {
    let kind = Kind::Float(float);
    let edge = (rng.u8(..3) == 0).then(|| rng.choice(kind.edges()).unwrap());
    edge.unwrap_or_else(|| kind.random(rng, near.into())) as u64
}

/// Lanes of `width` bits, some of which equal those of `other`.
fn random_lanes(rng: &mut Rng, width: u8, floats: bool, other: u64) -> u64 {
    let lane = |low: u8| {
        let other = other >> low & mask(width) as u64;
        let lane = match rng.u8(..8) {
            0 => other,
            1..6 if floats => {
                random_float(rng, if width == 32 { Float::F32 } else { Float::F64 }, other)
            }
            _ => random_bits(rng, width),
        };
        (lane & mask(width) as u64) << low
    };
    (0..64).step_by(width.into()).map(lane).sum()
}

/// Whether our slot `a` and theirs differ only in the payloads of NaNs, all of which the model makes the same.
fn same_floats(a: u64, b: u64) -> bool {
    let halves = [0, 32].map(|low| [a, b].map(|bits| (bits >> low) as u32));
    [a, b].iter().all(|&bits| f64::from_bits(bits).is_nan()) && a << 1 == 0x7ff8 << 49
        || halves
            .iter()
            .all(|&[a, b]| a == b || f32::from_bits(a).is_nan() && f32::from_bits(b).is_nan())
}

impl<'a> Maker<'a> {
    /// A random case, if it keeps to its site and leaves the harness's registers alone.
    fn draw(&mut self, id: InstructionId, site: &Site) -> Option<State<'a>> {
        let (isa, rng) = (self.isa, &mut self.rng);
        let (instruction, graph) = (&isa[id], &isa[id].graph);
        let fields = random_fields(isa, &self.decoder, id, rng)?;
        let (mut last, floats) = (0, uses_floats(instruction));
        let value = |register: &Register| {
            let width = isa[register.file].width;
            last = match rng.u8(..8) {
                _ if width > 64 => return rng.u64(..),
                0 => last,
                1 => rng.u64(..) << 32 | random_bits(rng, 32),
                2..6 if floats => {
                    let float = if rng.bool() { Float::F32 } else { Float::F64 };
                    random_float(rng, float, last)
                }
                _ => random_bits(rng, width),
            } & mask(width) as u64;
            last
        };
        let values = self.registers.iter().map(value).collect();
        let mut state = State { registers: self.registers, values, fields, pc: site.pc };

        let (mut places, mut accesses, mut targets) = (Vec::new(), Vec::new(), Vec::new());
        for node in &graph.nodes {
            match node.expr {
                Expr::Register(file, index) => places.push((file, index)),
                Expr::Memory(address) => accesses.push((address, node.width, false)),
                _ => {}
            }
        }
        for effect in &instruction.effects {
            match effect.action {
                Action::Register { file, index, .. } => places.push((file, index)),
                Action::Memory { address, value } => {
                    accesses.push((address, graph[value].width, true))
                }
                Action::Jump { target } => targets.push(target),
                Action::Raise { .. } => {}
            }
        }
        let reserved = |(file, index): (FileId, ExprId)| {
            let name = &isa[file].names[graph.evaluate(index, &mut state) as usize][0];
            self.harness.reserved.contains(&name.as_str())
        };
        if places.into_iter().any(reserved) {
            return None;
        }
        let alignment = instruction.traits.alignment.or(isa.platform.access_alignment).unwrap_or(1);
        if let Some(&(address, ..)) = accesses.first() {
            let offset = rng.u64(16..32) & !(u64::from(alignment) - 1);
            state.aim(instruction, address, site.memory.start + offset);
        }
        for &target in &targets {
            state.aim(instruction, target, site.landings[rng.usize(..3)]);
        }
        let contained = accesses.iter().all(|&(address, width, writes)| {
            let (start, size) = (graph.evaluate(address, &mut state) as u64, u64::from(width / 8));
            let inside = |range: &Range<u64>| range.contains(&start) && size <= range.end - start;
            start.is_multiple_of(size.min(alignment.into()))
                && (inside(&site.memory) || !writes && inside(&site.code))
        });
        let lands = |&target| site.landings.contains(&(graph.evaluate(target, &mut state) as u64));
        if !contained || !targets.iter().all(lands) {
            return None;
        }
        let read = state.slots_read(instruction, (0..graph.nodes.len()).map(ExprId::new).collect());
        let (width, mut other) = (8 << rng.u8(if floats { 2..4 } else { 0..4 }), [0; 2]);
        for &slot in read.iter().filter(|&&slot| isa[self.registers[slot].file].width > 64) {
            other = other.map(|other| random_lanes(rng, width, floats, other));
            state.values[slot..slot + 2].copy_from_slice(&other);
        }
        for node in graph.nodes.iter().filter(|node| self.harness.boxes_singles && node.width == 32)
        {
            let Expr::Slice(whole, 0) = node.expr else { continue };
            for slot in state.slots_read(instruction, vec![whole]) {
                if self.registers[slot].file != self.registers[0].file {
                    state.values[slot] |= u64::MAX << 32;
                }
            }
        }
        let read: Vec<u64> = read.into_iter().map(|slot| state.values[slot]).collect();
        (!(self.harness.avoids)(&isa.print(id, &state.fields, site.pc), &read)).then_some(state)
    }
}

/// An executable whose bytes are filled in by address.
struct Image(Vec<u8>);

impl Image {
    fn symbol(&self, name: &str) -> u64 {
        let file = object::File::parse(&self.0[..]).unwrap();
        file.symbol_by_name(name).unwrap_or_else(|| panic!("no symbol {name}")).address()
    }

    fn write(&mut self, address: u64, bytes: &[u8]) {
        let file = object::File::parse(&self.0[..]).unwrap();
        let offset = file.sections().find_map(|section| {
            let within =
                address.checked_sub(section.address()).filter(|&at| at < section.size())?;
            Some(section.file_range()?.0 + within)
        });
        self.0[offset.unwrap() as usize..][..bytes.len()].copy_from_slice(bytes);
    }
}

/// Links the harness with room for each case, between one landing and two more.
fn link(target: &str, harness: &Harness, lengths: &[u8], record: usize, path: &Path) -> Image {
    let landing = harness.landing;
    let mut text = format!(
        ".text\n.globl __ccgen_main, oracle_landing, oracle_cases, oracle_records, oracle_end\n\
         {}oracle_landing:\n{landing}\noracle_cases:\n",
        (harness.program)(record)
    );
    text.extend(
        lengths.iter().map(|bytes| format!("{landing}\n.space {bytes}\n{landing}\n{landing}\n")),
    );
    text += &format!(
        ".data\n.balign 16\noracle_records: .space {}\noracle_end:\n",
        record * lengths.len()
    );
    let (source, object) = (path.with_extension("s"), path.with_extension("o"));
    std::fs::write(&source, text).unwrap();
    ccgen().args(["asm", "--isa", target]).arg(&source).arg("-o").arg(&object).succeeds();
    ccgen().args(["link", "--isa", target]).arg(&object).arg("-o").arg(path).succeeds();
    Image(std::fs::read(path).unwrap())
}

/// Compares all registers and nearby memory after `count` random cases of each instruction.
pub fn compare_behaviour(
    emulator: &Runner,
    harness: &Harness,
    seed: u64,
    count: usize,
) -> Findings {
    let (target, isa) = (&emulator.target, &model(&emulator.target));
    let mut findings = Findings::default();
    let mut ids = Vec::new();
    for (index, instruction) in isa.instructions.iter().enumerate() {
        if instruction.effects.iter().any(|effect| matches!(effect.action, Action::Raise { .. })) {
            findings.skipped.push((instruction.name.clone(), "it raises an exception"));
        } else if let Some(reason) = (harness.skips)(&instruction.name) {
            findings.skipped.push((instruction.name.clone(), reason));
        } else {
            ids.extend(std::iter::repeat_n(InstructionId::new(index), count));
        }
    }
    let mut registers = Vec::new();
    for name in harness.files {
        let file = FileId::new(isa.files.iter().position(|file| file.name == *name).unwrap());
        let slots = |index| {
            std::iter::repeat_n(Register { file, index }, isa[file].width.div_ceil(64).into())
        };
        registers.extend((0..isa[file].names.len() as u16).flat_map(slots));
    }
    let size = REGISTERS + 8 * registers.len() + MEMORY;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cases.elf");
    let lengths: Vec<u8> = ids.iter().map(|&id| isa[id].bytes).collect();
    let mut image = link(target, harness, &lengths, size, &path);

    let (first, records_at) = (image.symbol("oracle_cases"), image.symbol("oracle_records"));
    let landing = first - image.symbol("oracle_landing");
    let (decoder, rng) = (Decoder::new(isa), Rng::with_seed(seed));
    let mut maker = Maker { isa, harness, decoder, registers: &registers, rng };
    let (mut at, mut records, mut texts) = (first, Vec::new(), Vec::new());
    for &id in &ids {
        let (pc, after) = (at + landing, at + landing + u64::from(isa[id].bytes));
        let end = records_at + (records.len() + size) as u64;
        let (memory, code) = (end - MEMORY as u64..end, first..after + 2 * landing);
        let site = Site { pc, landings: [at, after, after + landing], memory, code };
        let state = (0..MOST_DRAWS).find_map(|_| maker.draw(id, &site));
        let mut state =
            state.unwrap_or_else(|| panic!("no case of {} keeps to its site", isa[id].name));
        let mut bytes = Vec::new();
        isa[id].encode(&state.fields, isa.big_endian, &mut bytes);
        image.write(pc, &bytes);
        // Memory that repeats the registers makes comparisons with it succeed now and then.
        let read =
            state.slots_read(&isa[id], (0..isa[id].graph.nodes.len()).map(ExprId::new).collect());
        let echo =
            maker.rng.choice(read).map(|slot| state.values[slot]).filter(|_| maker.rng.bool());
        let head = [pc, maker.rng.u64(..) & harness.status_mask];
        let memory = (0..MEMORY / 8).map(|_| echo.unwrap_or_else(|| maker.rng.u64(..)));
        records
            .extend(head.into_iter().chain(state.values).chain(memory).flat_map(u64::to_le_bytes));
        texts.push(isa.print(id, &state.fields, pc));
        at = after + 2 * landing;
    }
    image.write(records_at, &records);
    std::fs::write(&path, &image.0).unwrap();

    let ours = Runner::simulator(target).output(&path);
    let theirs = emulator.output(&path);
    assert_eq!((ours.len(), theirs.len()), (records.len(), records.len()));
    let slot = |bytes: &[u8], at: usize| u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap());
    let starts = (0..records.len()).step_by(size);
    let differing = starts.filter(|&at| ours[at..at + size] != theirs[at..at + size]);
    for at in differing
        .flat_map(|start| (start..start + size).step_by(8))
        .filter(|&at| slot(&ours, at) != slot(&theirs, at))
    {
        let [before, ours, theirs] = [&records, &ours, &theirs].map(|bytes| slot(bytes, at));
        if uses_floats(&isa[ids[at / size]]) && same_floats(ours, theirs) {
            continue;
        }
        let register =
            (at % size).checked_sub(REGISTERS).and_then(|offset| registers.get(offset / 8));
        let place =
            register.map_or(format!("byte {}", at % size), |&it| isa.register_name(it).to_owned());
        let text = &texts[at / size];
        findings
            .differences
            .push(format!("{text}: {place} was {before:#x}; ours {ours:#x}, theirs {theirs:#x}"));
    }
    findings.compared = ids.len();
    findings
}
