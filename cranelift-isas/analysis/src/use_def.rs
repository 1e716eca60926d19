//! The uses and definitions of an instruction, merged over its cases.
//!
//! An item that occurs in several cases is listed once, under the smallest condition that covers them
//! all. That may take in words of other cases, which does no harm to a use or an access. A definition
//! that is not certain under its condition is also a use, and a sum that is not is left out.

use crate::cases::{Case, Cases, Domain, Domains, MOST_TRACKED_BITS};
use crate::formula::{Formulas, fields_of};
use ccgen_model::{
    Action, BinaryOp, Expr, ExprId, FieldId, Instruction, InstructionId, Isa, Terms, fields_in,
};
use ccgen_tables::{Def, Displaced, Formula, MemoryAccess, RegisterName, Sum, Use, UseDef};
use rustc_hash::FxHashSet;

/// Items, each with the cases in which it occurs and the words that cover those.
struct Merged<T>(Vec<(T, Vec<usize>, Domains)>);

impl<T: PartialEq> Merged<T> {
    fn add(&mut self, item: T, case: usize, domains: &Domains) {
        match self.0.iter_mut().find(|known| known.0 == item) {
            Some((_, cases, hull)) => {
                cases.push(case);
                hull.widen(domains);
            }
            None => self.0.push((item, vec![case], domains.clone())),
        }
    }
}

/// The parts of `hull` that lie in cases other than the listed ones.
fn gaps<'a>(
    all: &'a [Case],
    listed: &'a [usize],
    hull: &'a Domains,
) -> impl Iterator<Item = (usize, Domains)> + 'a {
    let others = all.iter().enumerate().filter(|it| listed.binary_search(&it.0).is_err());
    others.filter_map(|(at, case)| Some((at, case.domains.intersection(hull)?)))
}

struct Summary<'a> {
    formulas: Formulas<'a>,
    bytes: u8,
    uses: Merged<RegisterName>,
    defs: Merged<RegisterName>,
    accesses: Merged<(Option<Displaced>, u8, bool)>,
    sums: Merged<(RegisterName, Displaced)>,
    /// The registers that are read as more than a base.
    data: FxHashSet<RegisterName>,
    /// The fields that choose registers, and those that do anything else.
    index_fields: u128,
    other_fields: u128,
    out: UseDef,
}

impl Summary<'_> {
    fn name(
        &mut self,
        terms: &Terms,
        file: ccgen_model::FileId,
        index: ExprId,
    ) -> Option<RegisterName> {
        self.index_fields |= terms.reads(index).fields;
        let name = self.formulas.register(terms, file, index);
        self.out.is_opaque |= name.is_none();
        name
    }

    /// Notes an access, and gives what its address reads as data.
    fn access(
        &mut self,
        terms: &Terms,
        (at, case): (usize, &Case),
        address: ExprId,
        width: u8,
        writes: bool,
    ) -> Option<ExprId> {
        let displaced = self.formulas.displaced(terms, address);
        let Some((base, displaced)) = displaced else {
            self.accesses.add((None, width / 8, writes), at, &case.domains);
            return Some(address);
        };
        self.base(terms, (at, case), address, base, &displaced);
        self.accesses.add((Some(displaced), width / 8, writes), at, &case.domains);
        None
    }

    /// Notes the use of the register `base` in `sum`, where it is not data.
    fn base(
        &mut self,
        terms: &Terms,
        (at, case): (usize, &Case),
        sum: ExprId,
        base: ExprId,
        displaced: &Displaced,
    ) {
        self.index_fields |= terms.reads(base).fields;
        self.other_fields |=
            terms[sum].expr.operands().nth(1).map_or(0, |offset| terms.reads(offset).fields);
        self.uses.add(displaced.base.clone(), at, &case.domains);
    }

    fn case(&mut self, terms: &mut Terms, at: usize, case: &Case) {
        let writes = case.writes(terms, self.formulas.isa);
        let (terms, here) = (&*terms, (at, case));
        let (mut pending, mut results, mut jumps) = (Vec::new(), Vec::new(), false);
        for write in &writes {
            results.push(write.value);
            let Some(name) = self.name(terms, write.file, write.index) else { continue };
            match self.formulas.displaced(terms, write.value) {
                Some((base, sum)) if sum.base == name => {
                    self.base(terms, here, write.value, base, &sum)
                }
                _ => pending.push(write.value),
            }
            if let Some((_, sum)) = self.formulas.displaced(terms, write.value) {
                self.sums.add((name.clone(), sum), at, &case.domains);
            }
            // A wide register of which some part stays as it was is read too.
            let is_written =
                |part| writes.iter().any(|it| (it.file, it.index) == (part, write.index));
            if !self.formulas.isa.parts(write.file).all(is_written) {
                self.data.insert(name.clone());
                self.uses.add(name.clone(), at, &case.domains);
            }
            self.defs.add(name, at, &case.domains);
        }
        for effect in &case.effects {
            match effect.action {
                Action::Register { .. } => continue,
                Action::Memory { address, value } => {
                    results.push(value);
                    pending.push(value);
                    pending.extend(self.access(terms, here, address, terms.width(value), true));
                }
                Action::Jump { target } => {
                    jumps = true;
                    pending.push(target);
                }
                Action::Raise { .. } => self.out.is_barrier = true,
            }
            pending.extend(effect.guard);
        }
        self.out.is_pc_relative |= !jumps && pending.iter().any(|&root| terms.reads(root).pc);
        let without_mode = |value: ExprId| match terms[value].expr {
            Expr::Binary(BinaryOp::Or, address, bits)
                if jumps && terms.value(bits) == Some(self.formulas.isa.mode_bits().into()) =>
            {
                address
            }
            _ => value,
        };
        // A machine that counts its code in words leaves pieces of the return address.
        if jumps && self.formulas.isa.code_shift() > 0 {
            results = terms.graph.reachable(results).into_iter().rev().collect();
        }
        let link = results
            .into_iter()
            .map(without_mode)
            .map(|value| terms.split(value))
            .find(|sum| jumps && terms[sum.0].expr == Expr::Pc);
        self.out.link_offset =
            self.out.link_offset.or(link.map(|sum| sum.1 - i64::from(self.bytes)));

        let mut seen = FxHashSet::default();
        while let Some(id) = pending.pop() {
            match terms[id].expr {
                _ if !seen.insert(id) => {}
                _ if terms.is_static(id) => self.other_fields |= terms.reads(id).fields,
                Expr::Register(file, index) => {
                    let Some(name) = self.name(terms, file, index) else { continue };
                    self.data.insert(name.clone());
                    self.uses.add(name, at, &case.domains);
                }
                Expr::Memory(address) => {
                    pending.extend(self.access(terms, here, address, terms.width(id), false))
                }
                expr => pending.extend(expr.operands()),
            }
        }
    }
}

/// The instructions that fix more bits, and that some of this one's words match.
fn shadows(isa: &Isa, own: &Instruction) -> Vec<InstructionId> {
    let shadows = |other: &Instruction| {
        other.bytes == own.bytes
            && (other.fixed_bits ^ own.fixed_bits) & other.fixed_mask & own.fixed_mask == 0
            && other.fixed_mask.count_ones() > own.fixed_mask.count_ones()
    };
    (0..isa.instructions.len()).map(InstructionId::new).filter(|&id| shadows(&isa[id])).collect()
}

/// The cycles that an instruction takes, with every register read as zero, as the simulator does.
fn cycles(
    terms: &mut Terms,
    instruction: &Instruction,
    formulas: &mut Formulas<'_>,
) -> Option<Formula> {
    let cycles = terms.import(&instruction.graph, &[instruction.timing.cycles?], |_, _| None)[0];
    let cycles = terms.at_reset(cycles);
    // Without a formula, it is enough to know that it is slow.
    Some(formulas.count(terms, cycles).unwrap_or(Formula::Constant(2)))
        .filter(|it| *it != Formula::Constant(1))
}

pub fn summarise(
    isa: &Isa,
    id: InstructionId,
    Cases { terms, whole, cases }: &mut Cases,
) -> UseDef {
    let instruction = &isa[id];
    let mut summary = Summary {
        formulas: Formulas::new(isa, instruction),
        bytes: instruction.bytes,
        uses: Merged(Vec::new()),
        defs: Merged(Vec::new()),
        accesses: Merged(Vec::new()),
        sums: Merged(Vec::new()),
        data: FxHashSet::default(),
        index_fields: 0,
        other_fields: 0,
        out: UseDef::default(),
    };
    cases.iter().enumerate().for_each(|(at, case)| summary.case(terms, at, case));
    let Summary {
        mut formulas,
        mut uses,
        defs,
        accesses,
        mut sums,
        data,
        index_fields,
        other_fields,
        out,
        ..
    } = summary;
    // A pipeline reads `a` of `a & b` even when `b` is a zero register.
    for (name, _, hull) in &mut uses.0 {
        for field in fields_in(index_fields & !other_fields & !fields_of(&name.1)) {
            hull.0[field.index()] = whole.domains.0[field.index()];
        }
    }
    for (name, listed, hull) in &defs.0 {
        gaps(cases, listed, hull).for_each(|(at, gap)| uses.add(name.clone(), at, &gap));
    }
    sums.0.retain(|(_, listed, hull)| gaps(cases, listed, hull).next().is_none());

    let timing_fields = instruction.timing.cycles.map_or(0, |it| instruction.graph.fields_read(it));
    let only_chooses =
        |field: &FieldId| (index_fields & !other_fields & !timing_fields) >> field.0 & 1 == 1;
    let fields = (0..instruction.fields.len().min(128)).map(FieldId::new);
    let renamable = fields
        .filter(|it| {
            only_chooses(it) && instruction.fields[it.index()].width() <= MOST_TRACKED_BITS
        })
        .map(|field| {
            // The most values that no case tells apart.
            let refine = |alike: Domain, case: &Case| {
                let sides = [|a, b| a & b, |a, b: u128| a & !b]
                    .map(|side| alike.zip(case.domains.0[field.index()], side));
                if sides[0].len() >= sides[1].len() { sides[0] } else { sides[1] }
            };
            cases.iter().fold(whole.domains.0[field.index()], refine).ranges(field)
        });

    let when = |hull: Domains| hull.condition(&whole.domains);
    let (traits, state) = (
        &instruction.traits,
        instruction
            .graph
            .dependents(|it| matches!(it, Expr::Register(..) | Expr::Memory(_) | Expr::Pc)),
    );
    let bundle_field = isa
        .pipeline
        .bundle_field
        .as_ref()
        .and_then(|name| instruction.fields.iter().position(|it| it.name == *name));
    UseDef {
        renamable: renamable.collect(),
        uses: uses
            .0
            .into_iter()
            .map(|(register, _, hull)| Use {
                is_base: !data.contains(&register),
                register,
                when: when(hull),
            })
            .collect(),
        defs: defs
            .0
            .into_iter()
            .map(|(register, _, hull)| Def { register, when: when(hull) })
            .chain(traits.clobbers.iter().map(|it| Def {
                register: RegisterName(it.file, Formula::Constant(it.index.into())),
                when: Default::default(),
            }))
            .collect(),
        accesses: accesses
            .0
            .into_iter()
            .map(|((address, bytes, writes), _, hull)| MemoryAccess {
                address,
                bytes,
                writes,
                when: when(hull),
            })
            .collect(),
        sums: sums
            .0
            .into_iter()
            .map(|((to, value), _, hull)| Sum { to, value, when: when(hull) })
            .collect(),
        is_barrier: out.is_barrier
            || traits.trap
            || traits.fence
            || traits.atomic
            || traits.exclusive
            || instruction.effects.is_empty(),
        is_partial: instruction.undefined_when.is_some_and(|condition| state[condition.index()]),
        shadowed_by: shadows(isa, instruction),
        bundle_field: bundle_field.map(FieldId::new),
        cycles: cycles(terms, instruction, &mut formulas),
        ..out
    }
}
