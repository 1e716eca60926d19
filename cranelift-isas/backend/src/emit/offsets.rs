//! Gives every label its offset, and fills in the distances to them.
//!
//! Each jump starts in its shortest encoding, and takes its usual one if that does not reach. Jumps
//! only grow, so this ends.

use super::entry_bytes;
use super::pools::{Placer, Pools};
use crate::Reason;
use crate::mir::{Function, Inst, Label, Subtarget};
use ccgen_model::{Instruction, Inverse};
use ccgen_tables::Encoding;

/// The most bytes in a function.
const MOST_BYTES: u64 = 1 << 30;

/// The offset of each label, and the literal pools between the instructions.
pub(crate) struct Offsets {
    labels: Vec<u32>,
    pub(super) literals: Pools,
}

impl std::ops::Index<Label> for Offsets {
    type Output = u32;

    fn index(&self, label: Label) -> &u32 {
        &self.labels[label.index()]
    }
}

/// An instruction, by its block's position and its own.
pub(super) type Position = (usize, usize);

/// An instruction that holds the distance to a label.
struct Site<'a> {
    position: Position,
    label: Label,
    offset: u32,
    reach: &'a Inverse,
    /// Its shorter encodings that may yet reach, the shortest last.
    shorter: Vec<(Inst, &'a Encoding)>,
}

fn shorter_jumps<'a>(subtarget: &'a Subtarget, inst: &Inst) -> Vec<(Inst, &'a Encoding)> {
    // Bundles and delay slots are settled by now, and another instruction may not fit in.
    if !subtarget.has_shorter(inst) || subtarget.is_exposed {
        return Vec::new();
    }
    let bytes = subtarget.instruction(inst).bytes;
    let mut all: Vec<_> =
        subtarget.equivalents(*inst, false, move |it: &Instruction| it.bytes < bytes).collect();
    all.sort_by_key(|it| std::cmp::Reverse(subtarget.instruction(&it.0).bytes));
    all
}

impl Site<'_> {
    /// The instruction with its distance filled in, if its present encoding reaches.
    fn filled(
        &self,
        subtarget: &Subtarget,
        function: &Function,
        offsets: &Offsets,
    ) -> Option<Inst> {
        let distance = i64::from(offsets[self.label]) - i64::from(self.offset);
        let Some((short, encoding)) = self.shorter.last() else {
            let inst = &function.blocks[self.position.0].insts[self.position.1];
            return Some(subtarget.with_fields(
                inst,
                &self.reach.fields,
                self.reach.solve(&[distance as u64])?,
            ));
        };
        let (instruction, formula) =
            (subtarget.instruction(short), subtarget.distance_formula(encoding)?);
        let word = formula.solve(instruction, short.word, distance, &encoding.when)?;
        (encoding.when.holds(instruction, word) && subtarget.is_valid(short.instruction, word))
            .then_some(Inst { word, ..*short })
    }
}

/// Lays the code out with each site in its present encoding.
fn measure(
    subtarget: &Subtarget,
    function: &Function,
    first_detour: u32,
    sites: &mut [Site<'_>],
    offsets: &mut Offsets,
) -> Result<(), Reason> {
    let (mut end, mut sites) = (0u64, sites.iter_mut().peekable());
    let mut placer = Placer::new(subtarget, function, first_detour);
    for (index, block) in function.blocks.iter().enumerate() {
        offsets.labels[block.label.index()] = end as u32;
        placer.iter_mut().for_each(|placer| placer.enter(block.label));
        for (position, mut inst) in block.insts.iter().enumerate() {
            if let Some(site) =
                inst.reference.and_then(|_| sites.next_if(|it| it.position == (index, position)))
            {
                site.offset = end as u32;
                inst = site.shorter.last().map_or(inst, |short| &short.0);
            }
            let start = end;
            end += u64::from(subtarget.instruction(inst).bytes);
            if let Some(placer) = &mut placer {
                let past = placer.pass((index, position), inst, start, end);
                end = past.ok_or_else(|| Reason::internal("a literal is out of reach"))?;
            }
        }
    }
    offsets.literals = placer.map(Placer::finish).unwrap_or_default();
    for table in &function.tables {
        end = end.next_multiple_of(entry_bytes(subtarget).into());
        offsets.labels[table.label.index()] = end as u32;
        end += table.entries.len() as u64 * u64::from(entry_bytes(subtarget));
    }
    match end > MOST_BYTES {
        true => Err(Reason::TooLarge(format!("its code is over {MOST_BYTES} bytes"))),
        false => Ok(()),
    }
}

/// Fills in every distance. If some cannot be, it changes nothing, and gives those in order.
pub(super) fn settle(
    subtarget: &Subtarget,
    function: &mut Function,
    first_detour: u32,
) -> Result<Result<Offsets, Vec<Position>>, Reason> {
    let mut sites = Vec::with_capacity(function.blocks.len());
    for (index, block) in function.blocks.iter().enumerate() {
        for (position, inst) in block.insts.iter().enumerate() {
            if let Some((label, reach)) =
                inst.label().and_then(|label| Some((label, subtarget.reach(inst)?)))
            {
                let shorter = shorter_jumps(subtarget, inst);
                sites.push(Site { position: (index, position), label, offset: 0, reach, shorter });
            }
        }
    }
    let mut offsets =
        Offsets { labels: vec![0; function.labels as usize], literals: Pools::default() };
    let (mut filled, mut out_of_reach) = (Vec::with_capacity(sites.len()), Vec::new());
    while filled.len() + out_of_reach.len() < sites.len().max(1) {
        measure(subtarget, function, first_detour, &mut sites, &mut offsets)?;
        if sites.is_empty() {
            break;
        }
        filled.clear();
        out_of_reach.clear();
        for site in &mut sites {
            match site.filled(subtarget, function, &offsets) {
                Some(inst) => filled.push((site.position, inst)),
                None if site.shorter.pop().is_some() => {}
                None => out_of_reach.push(site.position),
            }
        }
    }
    if !out_of_reach.is_empty() {
        return Ok(Err(out_of_reach));
    }
    filled
        .into_iter()
        .chain(offsets.literals.loads.drain(..))
        .for_each(|((block, position), inst)| function.blocks[block].insts[position] = inst);
    Ok(Ok(offsets))
}
