//! Turns the catalogue into the machine's tables: keeps the forms worth having, and names them.

use crate::catalogue::Catalogue;
use crate::rule::Rule;
use crate::samples::Samples;
use ccgen_model::Inverse;
use ccgen_model::Terms;
use ccgen_tables::{FormId, Glue, Immediate, ImmediateId, Input, Machine, Step, Yield};
use rustc_hash::{FxHashMap, FxHashSet};

/// The words of ISLE and of the prelude, which no constructor may be called.
const RESERVED: &str = "and let if rule decl type extern enum nodebug pure multi partial rec convert const \
    extractor constructor primitive infallible true false spec model form instantiate pragma struct node both \
    inexact_floats iconst iadd isub imul umulhi smulhi udiv sdiv urem srem band bor bxor ishl ushr sshr rotl rotr \
    smin smax umin umax iabs clz ctz cls popcnt bswap bitrev uextend sextend ireduce icmp fcmp select fadd fsub \
    fmul fdiv sqrt fma fneg fabs fmin fmax ceil floor trunc nearest fpromote fdemote fcvt_from_sint fcvt_from_uint \
    fcvt_to_sint_sat fcvt_to_uint_sat load store atomic_load atomic_store atomic_rmw atomic_cas fence target \
    bool u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize";
const RESERVED_PREFIXES: [&str; 4] = ["lower", "in_", "to_", "u64_"];
/// An instruction's general forms get constructors for hand-written rules, up to this many.
const MOST_SPARE_FORMS: usize = 16;

struct Names(FxHashSet<String>);

impl Names {
    fn fresh(&mut self, wanted: &str) -> String {
        let plain = wanted
            .chars()
            .map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' });
        let mut base: String = plain.collect();
        let clashes = RESERVED_PREFIXES.iter().any(|prefix| base.starts_with(prefix));
        if clashes || !base.starts_with(|c: char| c.is_ascii_alphabetic()) {
            base.insert_str(0, "insn_");
        } else if base.len() == 1 || RESERVED.split_whitespace().any(|word| word == base) {
            // Single letters are the rules' variables.
            base.push_str("_insn");
        }
        let numbered = (2..).map(|n| format!("{base}_{n}"));
        let name = [base.clone()].into_iter().chain(numbered).find(|name| !self.0.contains(name));
        self.0.extend(name.clone());
        name.unwrap_or(base)
    }
}

pub fn glue_steps(glue: &mut Glue) -> impl Iterator<Item = &mut Step> {
    let Glue {
        copies,
        jumps,
        calls,
        jump_register,
        call_register,
        ret,
        read_link,
        write_link,
        address,
        relative_address,
        label_address,
        trap,
        nop,
    } = glue;
    let optional =
        [call_register, read_link, write_link, relative_address, label_address, trap, nop];
    (copies.iter_mut().map(|copy| &mut copy.code))
        .chain(jumps)
        .chain(calls)
        .chain([jump_register, ret, address])
        .chain(optional.into_iter().flatten())
        .flatten()
}

impl Catalogue {
    /// Pairs each conditional branch with the one that takes the same operands the other way.
    pub fn find_inverse_branches(&mut self) {
        let mut families: FxHashMap<Vec<Input>, Vec<FormId>> = FxHashMap::default();
        for id in self.ids().filter(|&id| matches!(self.behaviour(id).jump, Some((Some(_), _)))) {
            let mut inputs = self[id].inputs.clone();
            let Some(Input::Target(target)) = inputs.last_mut() else { continue };
            (target.fixup.instruction, target.fixup.operand) = Default::default();
            if self[id].outputs.is_empty()
                && !self[id].stores
                && self.behaviour(id).constraints.is_empty()
            {
                families.entry(inputs).or_default().push(id);
            }
        }
        for family in families.into_values() {
            let mut terms = Terms::normalising();
            let import = |&id: &FormId| {
                let behaviour = self.behaviour(id);
                let guard = Vec::from_iter(behaviour.jump.and_then(|jump| jump.0));
                terms.import(&behaviour.terms.graph, &guard, |_, _| None)[0]
            };
            let guards: Vec<_> = family.iter().map(import).collect();
            let samples = Samples::new(&terms, &[]);
            for (&id, &guard) in family.iter().zip(&guards) {
                let negated = terms.not(guard);
                // Samples could miss the one value on which two comparisons differ, so they must
                // show both outcomes often.
                let taken = samples[guard].iter().filter(|&&value| value != 0).count();
                let balanced = taken.min(Samples::COUNT - taken) >= 8;
                let opposes = |other| {
                    other == negated
                        || (balanced
                            && samples[guard].iter().zip(&samples[other]).all(|(a, b)| a != b))
                };
                let inverses = family.iter().zip(&guards).filter(|other| opposes(*other.1));
                self.machine.forms[id.index()].inverse =
                    inverses.min_by_key(|other| *other.1 != negated).map(|other| *other.0);
            }
        }
    }

    fn kept_forms(&mut self, rules: &[Rule]) -> Vec<FormId> {
        let mut kept: Vec<FormId> =
            glue_steps(&mut self.machine.glue).map(|step| step.form).collect();
        kept.extend(rules.iter().flat_map(|rule| &rule.code).map(|step| step.form));
        let ids: Vec<FormId> = self.ids().collect();
        for forms in ids.chunk_by(|&a, &b| self[a].instruction == self[b].instruction) {
            let settled = |id: FormId| self.behaviour(id).settled.len();
            let usable = forms.iter().copied().filter(|&id| self.is_allocatable_form(id));
            let usable = usable.filter(|&id| !matches!(self.behaviour(id).jump, Some((None, _))));
            // Nothing would hold a hand-written rule to a condition on the form's immediates.
            let usable = usable.filter(|&id| self.behaviour(id).constraints.is_empty());
            let fewest = usable.clone().map(settled).min();
            kept.extend(usable.filter(|&id| Some(settled(id)) == fewest).take(MOST_SPARE_FORMS));
        }
        for _ in 0..2 {
            kept.extend(kept.iter().filter_map(|&id| self[id].inverse).collect::<Vec<_>>());
        }
        kept.sort_by_key(|&id| (self[id].instruction, id));
        kept.dedup();
        kept
    }

    fn form_name(&self, id: FormId) -> String {
        let instruction = self.instruction(id);
        let settled = self.behaviour(id).settled.iter();
        let modes = settled
            .map(|(field, value)| format!("_{}_{value}", instruction.fields[field.index()].name));
        let has_result = self[id].yields == Yield::Flags && !self[id].outputs.is_empty();
        format!(
            "{}{}{}",
            instruction.name,
            modes.collect::<String>(),
            if has_result { "_flags" } else { "" }
        )
    }

    /// The finished machine. The rules are renumbered to match.
    pub fn into_machine(mut self, rules: &mut [Rule]) -> Machine {
        let kept = self.kept_forms(rules);
        let numbers: FxHashMap<FormId, FormId> =
            kept.iter().enumerate().map(|(at, &id)| (id, FormId::new(at))).collect();
        let mut names = Names(FxHashSet::default());
        let named = kept.iter().map(|&id| ccgen_tables::Form {
            name: names.fresh(&self.form_name(id)),
            inverse: self[id].inverse.and_then(|inverse| numbers.get(&inverse).copied()),
            ..self[id].clone()
        });
        let forms = named.collect();
        let mut machine = Machine { forms, ..self.machine };
        let steps = rules.iter_mut().flat_map(|rule| &mut rule.code);
        steps.chain(glue_steps(&mut machine.glue)).for_each(|step| step.form = numbers[&step.form]);
        let mut kinds: FxHashMap<std::sync::Arc<Inverse>, ImmediateId> = FxHashMap::default();
        for rule in rules {
            for (number, constants) in rule.constants.iter_mut().enumerate() {
                constants.kind = *kinds.entry(constants.encoder.clone()).or_insert_with(|| {
                    let source = ccgen_tables::Source::Immediate(number as u8);
                    let user = rule
                        .code
                        .iter()
                        .find(|step| step.inputs.contains(&source))
                        .unwrap_or(&rule.code[0]);
                    let instruction = &machine.isa[machine.forms[user.form.index()].instruction];
                    let field = constants.encoder.fields.iter().max_by_key(|field| field.1);
                    let field =
                        field.map_or("imm", |field| &instruction.fields[field.0.index()].name);
                    let name = names.fresh(&format!("{}_{field}", instruction.name));
                    machine
                        .immediates
                        .push(Immediate { name, encoder: (*constants.encoder).clone() });
                    ImmediateId::new(machine.immediates.len() - 1)
                });
            }
        }
        machine
    }
}
