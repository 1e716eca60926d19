//! Finds the forms that carry chains are made of.
//!
//! A flag is known for the carry by what a plain sum, difference or shift leaves in it. Each form is
//! then proved against the meaning of a link, with that flag as its carry out and perhaps in. Links
//! agree on nothing but the flag, so any sequence of them is right.

use crate::forms::Forms;
use crate::forms::inverses::over_group;
use ccgen_ir::{Op, Ty};
use ccgen_model::{BinaryOp, Expr, ExprId, Register, Terms, fields_in};
use ccgen_tables::{
    BankId, CarryFlag, ChainBranch, ChainJob, ChainLink, Chains, FormId, Input, RegisterOperand,
    Second, Yield,
};
use rustc_hash::FxHashMap;

/// Enough for four parts, and one more link to take a carry in from a register or out to one.
const MOST_LINKS: usize = 5;
/// A piece of a chain that was cut needs a link at each end to pass the carry.
const FEWEST_LINKS: usize = 3;
/// The registers that a function may have set aside.
const RESERVED: usize = 2;

/// A form that computes flags, and perhaps a result, from general registers and a constant.
struct Candidate {
    id: FormId,
    terms: Terms,
    result: Option<ExprId>,
    flags: Vec<(Register, ExprId)>,
    /// The condition on its constant's fields.
    condition: Option<ExprId>,
}

/// A link, with what is needed to prove the branches after it.
struct Found {
    link: ChainLink,
    candidate: usize,
    /// Whether `x < y + carry` as signed numbers, among the terms of its candidate.
    is_less: ExprId,
}

/// How many registers the allocator can give an operand.
fn choices(forms: &Forms, operand: RegisterOperand) -> usize {
    forms.members(operand).filter(|&it| forms.is_allocatable(it)).count()
}

fn candidate(forms: &Forms, id: FormId) -> Option<Candidate> {
    let (form, behaviour) = (&forms[id], forms.behaviour(id));
    let is_plain = form.yields == Yield::Flags
        && !(form.loads || form.stores)
        && form.inputs.len() <= 2
        && form.outputs.len() <= 1
        && form.distinct.is_empty()
        && form.outputs.iter().all(|it| !it.early)
        && form.inputs.iter().all(|it| matches!(it, Input::Register(_) | Input::Immediate(_)))
        && forms.operands(id).all(|it| forms.bank(it) == BankId::GENERAL)
        && behaviour.terms.value(behaviour.undefined) == Some(0);
    (is_plain && forms.is_usable(id) && !forms.changes_protected(id)).then_some(())?;
    let mut terms = behaviour.terms.clone();
    let mut result = None;
    if !form.outputs.is_empty() {
        // The same case has a form for its result, just before this one.
        let for_result = FormId::new(id.index().checked_sub(1)?);
        let inputs = forms[for_result].inputs.iter().filter(|it| **it != Input::Flags);
        let is_same_case = (forms[for_result].instruction, &forms[for_result].fields)
            == (form.instruction, &form.fields);
        let own = Some(forms.behaviour(for_result))
            .filter(|_| is_same_case && inputs.eq(&form.inputs))?;
        result = Some(terms.import(&own.terms.graph, &[own.result?], |_, _| None)[0]);
    }
    let condition = terms.all(behaviour.constraints.iter().copied());
    Some(Candidate { id, terms, result, flags: behaviour.flags.clone(), condition })
}

impl Candidate {
    /// The carry that a flag holds after the form, or else before it.
    fn carry(&mut self, flag: CarryFlag, is_after: bool) -> Option<ExprId> {
        let whole = match is_after {
            true => self.flags.iter().find(|it| it.0 == flag.register)?.1,
            false => {
                let mut all = (0..self.terms.graph.nodes.len()).map(ExprId::new);
                all.find(|&it| self.terms.as_register(it) == Some(flag.register))?
            }
        };
        let bit = self.terms.slice(whole, flag.bit, 1);
        Some(if flag.is_inverted { self.terms.not(bit) } else { bit })
    }

    /// The constant that it adds or subtracts: what it does to zero, without a carry.
    fn constant(&mut self, job: ChainJob, flag: CarryFlag) -> Option<ExprId> {
        let terms = &mut self.terms;
        let at_zero = |terms: &mut Terms, root| {
            let mut roots = [root];
            terms.substitute(&mut roots, |terms, id| {
                let ones = match terms[id].expr {
                    Expr::Param(_) => false,
                    Expr::Register(..) => flag.is_inverted,
                    _ => return None,
                };
                Some(terms.constant(if ones { u128::MAX } else { 0 }, terms.width(id)))
            });
            roots[0]
        };
        let value = at_zero(terms, self.result?);
        Some(if job == ChainJob::Add { value } else { terms.neg(value) })
    }

    /// What may be its second operand, if the first is the input `first`.
    fn seconds(&mut self, forms: &Forms, job: ChainJob, flag: CarryFlag, first: u8) -> Vec<ExprId> {
        let bits = forms.datapath.word.bits();
        let x = self.terms.node(Expr::Param(first), bits);
        match (job, &forms[self.id].inputs[..]) {
            (ChainJob::Shift | ChainJob::SignedShift, inputs) => {
                Vec::from_iter((inputs.len() == 1).then_some(x))
            }
            (_, [_, Input::Register(_)]) => vec![self.terms.node(Expr::Param(1 - first), bits)],
            // It has no result to tell by, so any constant in it may be the one.
            (ChainJob::Compare, inputs) => {
                let terms = &self.terms;
                let all = (0..terms.graph.nodes.len()).map(ExprId::new);
                let is_constant = |&id: &ExprId| {
                    terms.width(id) == bits && terms.is_static(id) && terms.reads(id).fields != 0
                };
                let mut constants = Vec::from_iter(all.filter(is_constant));
                constants.extend(constants.clone().into_iter().map(|it| self.terms.neg(it)));
                constants.extend((inputs.len() == 1).then(|| self.terms.constant(0, bits)));
                constants
            }
            (_, inputs) => {
                let doubled = (job == ChainJob::Add && inputs.len() == 1).then_some(x);
                doubled.into_iter().chain(self.constant(job, flag)).collect()
            }
        }
    }

    /// The link that it is for this job, if any, with the input `first` as `x`. Also gives the term for
    /// [`Found::is_less`].
    fn as_link(
        &mut self,
        forms: &Forms,
        job: ChainJob,
        flag: CarryFlag,
        continues: bool,
        first: u8,
    ) -> Option<(ChainLink, ExprId)> {
        let (form, bits) = (&forms[self.id], forms.datapath.word.bits());
        let is_fit = usize::from(first) < forms.registers(self.id).count()
            && self.result.is_none() == (job == ChainJob::Compare)
            && form.outputs.iter().all(|it| it.tied.is_none_or(|tied| tied == first));
        let out = self.carry(flag, true).filter(|_| is_fit)?;
        let carry = if continues { self.carry(flag, false)? } else { self.terms.truth(false) };
        let x = self.terms.node(Expr::Param(first), bits);
        self.seconds(forms, job, flag, first).into_iter().find_map(|y| {
            let terms = &mut self.terms;
            let (result, wanted) = meaning(terms, job, x, y, carry);
            let pairs = Vec::from_iter(
                self.result.map(|it| (result, it)).into_iter().chain([(wanted, out)]),
            );
            terms.graph.proves(self.condition, &pairs).then_some(())?;
            let second = match (form.inputs.get(1), terms.value(y)) {
                (Some(Input::Register(_)), _) => Second::Register,
                (Some(Input::Immediate(group)), _) => {
                    let mut read = fields_in(terms.reads(y).fields);
                    read.all(|field| group.iter().any(|it| it.0 == field)).then_some(())?;
                    let inverse = forms.inverses.get(terms, &[y], self.condition)?;
                    Second::Immediate((*over_group(inverse, group)).clone())
                }
                (_, Some(k)) => Second::Constant(k as u64),
                _ => (x == y).then_some(Second::Same)?,
            };
            let difference = widened(terms, BinaryOp::Sub, [x, y, carry], true);
            Some((
                ChainLink { job, continues, clear: None, form: self.id, first, second, flag },
                terms.sign(difference),
            ))
        })
    }
}

/// A sum or a difference with a carry, in one more bit than its operands have.
fn widened(terms: &mut Terms, op: BinaryOp, [x, y, carry]: [ExprId; 3], signed: bool) -> ExprId {
    let width = terms.width(x) + 1;
    let [x, y, carry] =
        [(x, signed), (y, signed), (carry, false)].map(|it| terms.resize(it.0, width, it.1));
    let partly = terms.binary(op, x, y);
    terms.binary(op, partly, carry)
}

/// The result of a link, and its carry out.
fn meaning(
    terms: &mut Terms,
    job: ChainJob,
    x: ExprId,
    y: ExprId,
    carry: ExprId,
) -> (ExprId, ExprId) {
    let bits = terms.width(x);
    if job.carry() == Op::ShiftOut {
        let top = if job == ChainJob::Shift { carry } else { terms.sign(x) };
        let rest = terms.slice(x, 1, bits - 1);
        return (terms.concat(top, rest), terms.slice(x, 0, 1));
    }
    let op = if job == ChainJob::Add { BinaryOp::Add } else { BinaryOp::Sub };
    let whole = widened(terms, op, [x, y, carry], false);
    (terms.slice(whole, 0, bits), terms.sign(whole))
}

struct Finder<'a> {
    forms: &'a Forms<'a>,
    /// The cheapest first.
    candidates: Vec<Candidate>,
    /// Each branch on flags alone, the cheapest first, with its inverse.
    branches: Vec<[FormId; 2]>,
}

impl Finder<'_> {
    /// The flags that some form passes on as a link for `job` on registers.
    fn flags(&mut self, job: ChainJob) -> Vec<CarryFlag> {
        let (forms, mut found) = (self.forms, Vec::new());
        let registers = if job == ChainJob::Shift { 1 } else { 2 };
        for candidate in &mut self.candidates {
            let Some(result) =
                candidate.result.filter(|_| forms.registers(candidate.id).count() == registers)
            else {
                continue;
            };
            let terms = &candidate.terms;
            let read = Vec::from_iter(
                terms.graph.reachable([result]).into_iter().filter_map(|it| terms.as_register(it)),
            );
            let [register] = read[..] else { continue };
            for (bit, is_inverted) in
                (0..forms.isa[register.file].width).flat_map(|bit| [(bit, false), (bit, true)])
            {
                let flag = CarryFlag { register, bit, is_inverted };
                if !found.contains(&flag)
                    && (0..2)
                        .any(|first| candidate.as_link(forms, job, flag, true, first).is_some())
                {
                    found.push(flag);
                }
            }
        }
        found
    }

    fn links(&mut self, jobs: &[ChainJob], flag: CarryFlag) -> Vec<Found> {
        let (forms, mut found) = (self.forms, Vec::new());
        for &job in jobs {
            for (number, candidate) in self.candidates.iter_mut().enumerate() {
                let link = [(false, 0), (false, 1), (true, 0), (true, 1)].into_iter().find_map(
                    |(continues, first)| {
                        candidate
                            .as_link(forms, job, flag, continues, first)
                            .filter(|_| !continues || job != ChainJob::SignedShift)
                    },
                );
                found.extend(link.map(|(link, is_less)| Found {
                    link,
                    candidate: number,
                    is_less,
                }));
            }
        }
        found
    }

    /// The form that does nothing but leave no carry.
    fn clear(&mut self, flag: CarryFlag) -> Option<FormId> {
        let forms = self.forms;
        let mut idle = self
            .candidates
            .iter_mut()
            .filter(|it| forms[it.id].inputs.is_empty() && it.result.is_none());
        idle.find_map(|it| {
            it.carry(flag, true).filter(|&carry| it.terms.value(carry) == Some(0)).map(|_| it.id)
        })
    }

    /// Whether `branch`, after a link, is taken exactly if the link leaves a carry. If `signed`, it must
    /// test [`Found::is_less`] instead.
    fn tests(&mut self, found: &Found, branch: FormId, signed: bool) -> bool {
        let (behaviour, candidate) =
            (self.forms.behaviour(branch), &mut self.candidates[found.candidate]);
        let (Some((Some(guard), _)), Some(carry)) =
            (behaviour.jump, candidate.carry(found.link.flag, true))
        else {
            return false;
        };
        let flags = &candidate.flags;
        let taken = candidate.terms.import(&behaviour.terms.graph, &[guard], |terms, node| {
            let Expr::Register(file, index) = node.expr else { return None };
            let register = Register { file, index: terms.value(index)? as u16 };
            flags.iter().find(|it| it.0 == register).map(|it| it.1)
        })[0];
        candidate
            .terms
            .graph
            .proves(candidate.condition, &[(if signed { found.is_less } else { carry }, taken)])
    }

    /// Finds the branch on `test`, and drops from `links` those after which it would be wrong.
    fn branch(&mut self, test: Op, links: &mut Vec<Found>) -> Option<ChainBranch> {
        let signed = test == Op::SignedBorrow;
        let usual = links.iter().find(|it| it.link.continues && is_general(&it.link))?;
        let [branch, inverse] =
            self.branches.clone().into_iter().find(|it| self.tests(usual, it[0], signed))?;
        links.retain(|it| signed && !it.link.continues || self.tests(it, branch, signed));
        Some(ChainBranch { test, forms: [inverse, branch] })
    }

    /// The links and the branches for one kind of carry, if there are enough for any chain of it.
    fn family(
        &mut self,
        jobs: &[ChainJob],
        main: ChainJob,
    ) -> Option<(Vec<ChainLink>, Vec<ChainBranch>)> {
        self.flags(main).into_iter().find_map(|flag| {
            let mut found = self.links(jobs, flag);
            let tests: &[Op] = match main {
                ChainJob::Add => &[Op::Carry],
                ChainJob::Subtract => &[Op::Borrow, Op::SignedBorrow],
                _ => &[],
            };
            let branches =
                Vec::from_iter(tests.iter().filter_map(|&test| self.branch(test, &mut found)));
            let mut links = Vec::from_iter(found.into_iter().map(|it| it.link));
            let later = links.iter().find(|it| it.continues && is_general(it))?.clone();
            if links.iter().all(|it| it.continues || !is_general(it))
                && let Some(clear) = self.clear(flag)
            {
                links.push(ChainLink { continues: false, clear: Some(clear), ..later });
            }
            let starts = |it: &ChainLink| {
                !it.continues && (is_general(it) || it.job == ChainJob::SignedShift)
            };
            links.iter().any(starts).then_some((links, branches))
        })
    }
}

/// Whether a link takes any operands, and gives the plain result.
fn is_general(link: &ChainLink) -> bool {
    link.job == ChainJob::Shift || link.job != ChainJob::Compare && link.second == Second::Register
}

/// `inverses` has the inverse of each branch. The result names forms by their numbers in `forms`.
pub fn find(forms: &Forms, inverses: &FxHashMap<FormId, FormId>) -> Chains {
    // No value has more than two parts of 64 bits, and the rules chain two.
    if forms.datapath.word == Ty::I64 {
        return Chains::default();
    }
    let order = |id: FormId| (forms.cost(id), forms.instruction(id).bytes, id);
    let registers = forms.datapath.banks[BankId::GENERAL.index()].allocatable.len();
    let most_links = (registers.saturating_sub(RESERVED) / 2).min(MOST_LINKS);
    // All operands of a chain are in registers at once, so a class must have room for one or two of
    // each link.
    let has_room = |it: &Candidate| {
        let needed = if forms.registers(it.id).count() == 2 { 2 * most_links } else { most_links };
        forms.operands(it.id).all(|operand| choices(forms, operand) > needed)
    };
    let mut candidates =
        Vec::from_iter(forms.ids().filter_map(|id| candidate(forms, id)).filter(has_room));
    // A form with no second input saves a register or an immediate, so it gets a small bonus.
    candidates.sort_by_key(|it| {
        (order(it.id).0 - 2 * i32::from(forms[it.id].inputs.len() == 1), order(it.id))
    });
    let on_flags = |it: &[FormId; 2]| {
        matches!(forms[it[0]].inputs[..], [Input::Flags, Input::Target(_)]) && !forms[it[0]].loads
    };
    let mut branches = Vec::from_iter(inverses.iter().map(|(&a, &b)| [a, b]).filter(on_flags));
    branches.sort_by_key(|it| order(it[0]));
    let (mut finder, mut chains) = (Finder { forms, candidates, branches }, Chains::default());
    use ChainJob::*;
    let families =
        [(&[Add][..], Add), (&[Compare, Subtract], Subtract), (&[SignedShift, Shift], Shift)];
    for (jobs, main) in families.into_iter().filter(|_| most_links >= FEWEST_LINKS) {
        let Some((links, branches)) = finder.family(jobs, main) else { continue };
        // A comparison is a borrow that nothing but a branch reads.
        if main != Subtract || branches.iter().any(|it| it.test == Op::Borrow) {
            chains.most_links = most_links as u8;
            chains.links.extend(links);
            chains.branches.extend(branches);
        }
    }
    chains
}

/// The forms that a table names.
pub fn forms_in(chains: &mut Chains) -> impl Iterator<Item = &mut FormId> {
    let links = chains.links.iter_mut().flat_map(|it| it.clear.iter_mut().chain([&mut it.form]));
    links.chain(chains.branches.iter_mut().flat_map(|it| &mut it.forms))
}
