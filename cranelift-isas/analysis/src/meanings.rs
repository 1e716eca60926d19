//! Groups the cases of all instructions by what they do, and keeps the groups that offer a choice.

use crate::cases::{Case, Cases};
use crate::formula::{Formulas, fields_of};
use crate::parts::{Abstraction, Part, Source};
use crate::{fusions, text};
use ccgen_model::{
    Action, BinaryOp, Expr, ExprId, FieldId, FileId, InstructionId, Isa, Node, Terms, fields_in,
    unpack,
};
use ccgen_tables::{
    Condition, Enabled, Encoding, Formula, Guard, Hole, Instance, Meaning, MeaningId, Outcome,
    Peepholes, UseDef,
};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;

/// The most effects of a meaning, flags aside. Longer lists of registers are for frames alone.
pub const MOST_EFFECTS: usize = 3;
/// The most commutative operations whose operands are tried both ways round.
const MOST_TIES: u32 = 2;

/// Some parts, and the formulas for their holes in order.
#[derive(Clone, Default, PartialEq)]
pub struct Spelt {
    pub parts: Vec<Part>,
    pub operands: Vec<Formula>,
}

/// An [`Encoding`] whose meanings have no numbers yet.
#[derive(PartialEq)]
pub struct Spelling {
    pub instruction: InstructionId,
    when: Condition,
    pub effects: Spelt,
    flags: Spelt,
    target: Option<ExprId>,
}

/// Whether one instruction could be better than another that does the same.
pub fn has_choices(isa: &Isa) -> bool {
    isa.pipeline.bundle_field.is_some()
        || isa.instructions.windows(2).any(|pair| pair[0].bytes != pair[1].bytes)
}

impl Spelt {
    /// The fields that its holes of some kind read.
    fn fields(&self, is_wanted: impl Fn(Hole) -> bool) -> u128 {
        let holes = self.parts.iter().flat_map(|part| &part.holes).zip(&self.operands);
        holes.filter(|it| is_wanted(*it.0)).fold(0, |all, it| all | fields_of(it.1))
    }
}

struct Speller<'a> {
    isa: &'a Isa,
    id: InstructionId,
    flag_files: &'a [FileId],
    formulas: Formulas<'a>,
    whole: &'a Case,
    /// The loads of the instruction. A case that has lost one may still fault.
    loads: usize,
    found: Vec<Spelling>,
}

impl Speller<'_> {
    /// The effects of a case, and apart from them its writes to flags.
    fn sources(&self, terms: &mut Terms, case: &Case) -> Option<[Vec<Source>; 2]> {
        let (mut effects, mut flags) = (Vec::new(), Vec::new());
        for it in case.writes(terms, self.isa) {
            let list = if self.flag_files.contains(&it.file) { &mut flags } else { &mut effects };
            list.push(Source::Write { file: it.file, index: it.index, value: it.value });
        }
        for effect in &case.effects {
            match effect.action {
                Action::Register { .. } => {}
                Action::Memory { address, value } => {
                    effects.push(Source::Store { guard: effect.guard, address, value })
                }
                Action::Jump { target } => {
                    effects.push(Source::Jump { guard: effect.guard, target })
                }
                Action::Raise { .. } => return None,
            }
        }
        (effects.len() <= MOST_EFFECTS).then_some(if effects.is_empty() {
            [flags, effects]
        } else {
            [effects, flags]
        })
    }

    /// Adds the spellings of a case, and gives the fields of its constants.
    fn spell(&mut self, terms: &mut Terms, case: &Case, may_swap: bool) -> Option<u128> {
        let (instruction, sources) = (&self.isa[self.id], self.sources(terms, case)?);
        let jumps = |effects: &[ccgen_model::Effect]| -> Vec<ExprId> {
            effects
                .iter()
                .filter_map(|it| {
                    if let Action::Jump { target } = it.action { Some(target) } else { None }
                })
                .collect()
        };
        let (jump_bytes, when) = (
            (!jumps(&case.effects).is_empty()).then_some(instruction.bytes),
            case.domains.condition(&self.whole.domains),
        );
        let (mut swaps, mut count, mut constants) = (0, 1, 0);
        while swaps < count {
            let mut abstraction = Abstraction::new(terms, &mut self.formulas, jump_bytes, swaps);
            let mut spelt = |sources: &[Source]| {
                let mut parts: Vec<(Part, Vec<Formula>)> =
                    sources.iter().map(|&it| abstraction.part(it)).collect::<Option<_>>()?;
                // Stores and jumps keep their order, and writes have none.
                parts.sort_by_cached_key(|(part, _)| {
                    if let Outcome::Write { .. } = part.outcome {
                        FxBuildHasher.hash_one(part) >> 1
                    } else {
                        u64::MAX
                    }
                });
                let (parts, operands): (Vec<Part>, Vec<Vec<Formula>>) = parts.into_iter().unzip();
                Some((Spelt { parts, operands: operands.concat() }, abstraction.ties))
                    .filter(|it| it.0.operands.len() < 128)
            };
            let ((effects, ties), (flags, _)) = (spelt(&sources[0])?, spelt(&sources[1])?);
            count = if may_swap { 1 << ties.min(MOST_TIES) } else { 1 };
            swaps += 1;

            // The distance is filled in last, and must then change nothing else.
            let distance = effects.fields(|hole| hole == Hole::Target);
            let others = effects.fields(|hole| hole != Hole::Target) | flags.fields(|_| true);
            let narrowed = when.0.iter().fold(0, |all, it| all | 1u128 << it.field.0);
            let target = match jumps(&instruction.effects)[..] {
                _ if distance == 0 => None,
                [target] if distance & (others | narrowed) == 0 => Some(target),
                _ => return None,
            };
            if effects.parts.is_empty()
                || effects.parts.iter().map(Part::loads).sum::<usize>() < self.loads
            {
                return None;
            }
            constants = effects.fields(|hole| matches!(hole, Hole::Constant(_)));
            self.found.push(Spelling {
                instruction: self.id,
                when: when.clone(),
                effects,
                flags,
                target,
            });
        }
        Some(constants)
    }
}

/// No formula gives a constant that another field rotates, so such a case is spelt without that.
fn without_rotation(terms: &mut Terms, case: &Case) -> Option<Case> {
    let field = terms.graph.reachable(case.roots()).into_iter().find_map(|id| {
        let Expr::Binary(BinaryOp::Rotl | BinaryOp::Rotr, value, count) = terms[id].expr else {
            return None;
        };
        let ([value, count], is_constant) =
            ([value, count].map(|it| terms.reads(it).fields), terms.is_static(id));
        let is_apart = count.is_power_of_two() && value.is_power_of_two() && value != count;
        fields_in(count).next().filter(|_| is_constant && is_apart)
    })?;
    case.domains.0[field.index()].contains(0).then(|| case.settled(terms, field, 0))
}

/// The ways in which an instruction spells meanings, the most general first.
pub fn spell(
    isa: &Isa,
    id: InstructionId,
    use_def: &UseDef,
    guard: Option<&Guard>,
    flag_files: &[FileId],
    is_choosy: bool,
    Cases { terms, whole, cases }: &mut Cases,
) -> Vec<Spelling> {
    let instruction = &isa[id];
    let (traits, has_jump) = (
        &instruction.traits,
        instruction.effects.iter().any(|it| matches!(it.action, Action::Jump { .. })),
    );
    if use_def.is_opaque
        || traits.assembly_only
        || traits.trap
        || traits.fence
        || traits.atomic
        || instruction.fields.len() > 128
    {
        return Vec::new();
    }
    let loads = terms.loads(whole.roots());
    let mut speller = Speller {
        isa,
        id,
        flag_files,
        formulas: Formulas::new(isa, instruction),
        whole,
        loads,
        found: Vec::new(),
    };
    // A predicate is taken off and put back by the guard's own table.
    let is_unconditional = |case: &&Case| {
        let Some(guard) =
            guard.filter(|guard| !has_jump && guard.settings.contains(&Enabled::Always))
        else {
            return true;
        };
        let fits = |packed| {
            unpack(&guard.fields, packed)
                .all(|(field, value)| case.domains.0[field.index()].contains(value))
        };
        (0..).zip(&guard.settings).any(|(packed, &it)| it == Enabled::Always && fits(packed))
    };
    for case in cases.iter().filter(is_unconditional) {
        let unrotated = without_rotation(terms, case);
        let case = unrotated.as_ref().unwrap_or(case);
        let general = speller.found.len();
        let Some(constants) = speller.spell(terms, case, is_choosy).filter(|_| is_choosy) else {
            continue;
        };
        // A constant of zero often leaves a simpler meaning, which a short form may have.
        let can_be_zero = |field: &FieldId| case.domains.0[field.index()].contains(0);
        for field in fields_in(constants).filter(can_be_zero) {
            let (zeroed, before) = (case.settled(terms, field, 0), speller.found.len());
            speller.spell(terms, &zeroed, true);
            if speller
                .found
                .get(before)
                .is_some_and(|it| it.effects.parts == speller.found[general].effects.parts)
            {
                speller.found.truncate(before);
            }
        }
    }
    speller.found
}

/// The parts as one meaning, with their holes and nodes numbered through.
fn join(isa: &Isa, parts: &[Part]) -> Meaning {
    let mut meaning = Meaning {
        text: String::new(),
        operands: Vec::new(),
        nodes: Vec::new(),
        effects: Vec::new(),
    };
    for part in parts {
        let (holes, nodes) = (meaning.operands.len() as u8, meaning.nodes.len() as u32);
        let moved = |id: ExprId| ExprId(id.0 + nodes);
        meaning.operands.extend(&part.holes);
        meaning.nodes.extend(part.nodes.iter().map(|node| match node.expr {
            Expr::Param(hole) => Node { expr: Expr::Param(hole + holes), ..*node },
            expr => Node { expr: expr.map(moved), ..*node },
        }));
        meaning.effects.push(match part.outcome {
            Outcome::Write { operand, value } => {
                Outcome::Write { operand: operand + holes, value: moved(value) }
            }
            Outcome::Store { guard, address, value } => Outcome::Store {
                guard: guard.map(moved),
                address: moved(address),
                value: moved(value),
            },
            Outcome::Jump { guard, target } => {
                Outcome::Jump { guard: guard.map(moved), target: moved(target) }
            }
        });
    }
    Meaning { text: text::describe(isa, &meaning), ..meaning }
}

/// The spellings of each meaning, in order of first appearance.
#[derive(Default)]
pub struct Groups {
    pub numbers: FxHashMap<Vec<Part>, usize>,
    pub spellings: Vec<Vec<Spelling>>,
}

pub fn collect(
    isa: &Isa,
    spellings: impl Iterator<Item = Spelling>,
    flag_files: Vec<FileId>,
) -> Peepholes {
    let mut groups = Groups::default();
    for spelling in spellings {
        let number = groups.numbers.get(&spelling.effects.parts).copied().unwrap_or_else(|| {
            groups.numbers.insert(spelling.effects.parts.clone(), groups.spellings.len());
            groups.spellings.push(Vec::new());
            groups.spellings.len() - 1
        });
        groups.spellings[number].push(spelling);
    }
    let mut fusions = fusions::find(&groups);
    let cost = |it: &Spelling| (isa[it.instruction].bytes, isa[it.instruction].timing.slot);
    let mut is_kept: Vec<bool> =
        groups.spellings.iter().map(|all| all.iter().any(|it| cost(it) != cost(&all[0]))).collect();
    fusions
        .iter()
        .flat_map(|it| [it.first, it.second, it.fused])
        .for_each(|it| is_kept[it.index()] = true);

    let mut out = Peepholes { flag_files, ..Peepholes::default() };
    let mut numbers = FxHashMap::<Vec<Part>, MeaningId>::default();
    let mut number = |parts: &Vec<Part>, out: &mut Peepholes| {
        numbers.get(parts).copied().unwrap_or_else(|| {
            out.meanings.push(join(isa, parts));
            *numbers.entry(parts.clone()).or_insert(MeaningId::new(out.meanings.len() - 1))
        })
    };
    let kept = groups.spellings.iter().zip(&is_kept);
    let renumbered: Vec<MeaningId> = kept
        .map(
            |(all, &is_kept)| {
                if is_kept { number(&all[0].effects.parts, &mut out) } else { MeaningId(0) }
            },
        )
        .collect();
    for ((mut all, meaning), _) in
        groups.spellings.into_iter().zip(&renumbered).zip(is_kept).filter(|it| it.1)
    {
        all.sort_by_key(|it| isa[it.instruction].bytes);
        for Spelling { instruction, when, effects, flags, target } in all {
            let flags = (!flags.parts.is_empty()).then(|| Instance {
                meaning: number(&flags.parts, &mut out),
                operands: flags.operands,
            });
            out.encodings.push(Encoding {
                instruction,
                when,
                effects: Instance { meaning: *meaning, operands: effects.operands },
                flags,
                target,
            });
        }
    }
    for fusion in &mut fusions {
        [&mut fusion.first, &mut fusion.second, &mut fusion.fused]
            .into_iter()
            .for_each(|it| *it = renumbered[it.index()]);
    }
    fusions.sort_by_key(|it| (it.first, it.second));
    Peepholes { fusions, ..out }
}
