//! From ISLE's rules to the interpreter's programs.

use super::candidates::{Candidate, candidates};
use super::{Instruction, Interpreter, Slot, Term};
use crate::checked::{Checked, HAND_WRITTEN, Sources};
use crate::declarations::{Extern, entry_term};
use ccgen_backend::RulePlace;
use ccgen_ir::{Cond, FloatCond, LoadKind, Op, Rmw, StoreKind, Ty};
use ccgen_tables::{BankId, Machine};
use cranelift_isle::files::LineMap;
use cranelift_isle::lexer::Pos;
use cranelift_isle::sema::{Sym, TermId, TypeId, VariantId};
use cranelift_isle::trie_again::{Binding, BindingId, Constraint, Rule, RuleSet};
use rustc_hash::FxHashMap;

/// What every term's flattening shares.
struct Program<'a> {
    checked: &'a Checked,
    externs: FxHashMap<String, Extern>,
    /// The position of each term that has rules.
    terms: FxHashMap<TermId, u32>,
    /// For each extern enum, the names of its variants in Rust's order.
    variants: FxHashMap<&'static str, Vec<String>>,
    lines: Vec<LineMap>,
    machine: &'a Machine,
}

fn variants<T: serde::de::DeserializeOwned + std::fmt::Debug>() -> Vec<String> {
    let values = (0..0x80).map_while(|tag| postcard::from_bytes::<T>(&[tag, 0, 0]).ok());
    values.map(|value| format!("{value:?}").split('(').take(1).collect()).collect()
}

pub(crate) fn flatten(
    machine: &Machine,
    sources: &Sources<'_>,
    checked: &Checked,
) -> Result<Interpreter, String> {
    let enums = [
        ("Op", variants::<Op>()),
        ("Cond", variants::<Cond>()),
        ("FloatCond", variants::<FloatCond>()),
        ("LoadKind", variants::<LoadKind>()),
        ("StoreKind", variants::<StoreKind>()),
        ("Rmw", variants::<Rmw>()),
    ];
    let program = Program {
        checked,
        machine,
        externs: Extern::all(machine).map(|term| (term.method(machine), term)).collect(),
        terms: checked.rules.iter().map(|rules| rules.0).zip(0..).collect(),
        variants: enums.into_iter().collect(),
        lines: sources.texts().map(LineMap::from_str).collect(),
    };
    let mut terms = Vec::new();
    for (id, rules) in &checked.rules {
        let declared = &checked.terms.terms[id.index()];
        let name = program.name(declared.name).into();
        let parameters = declared.arg_tys.len();
        let mut flattener = Flattener {
            program: &program,
            rules,
            term: Term {
                name,
                is_partial: declared.is_partial(),
                slots: parameters,
                code: Vec::new(),
            },
            places: vec![None; rules.bindings.len()],
            in_scope: Vec::new(),
            top: parameters,
        };
        flattener.block(candidates(rules)).map_err(|(binding, message)| {
            sources.at(blame(rules, binding).unwrap_or(declared.decl_pos), message)
        })?;
        flattener.term.code.push(Instruction::Fail);
        terms.push(flattener.term);
    }
    let named = |name: &str| terms.iter().position(|term| term.name == name).map(|n| n as u32);
    let banks = (0..machine.banks.len()).map(BankId::new);
    let values = banks.map(|bank| named(&entry_term(machine, bank))).collect();
    Ok(Interpreter { values, effect: named("lower_effect"), branch: named("lower_branch"), terms })
}

/// The last rule that tests a binding or builds its result from it.
fn blame(rules: &RuleSet, wanted: BindingId) -> Option<Pos> {
    let mut depends = vec![false; rules.bindings.len()];
    for (position, binding) in rules.bindings.iter().enumerate() {
        depends[position] = position == wanted.index()
            || binding.sources().iter().any(|source| depends[source.index()]);
    }
    let uses = |rule: &&Rule| {
        rule.get_constraint(wanted).is_some()
            || rule.impure.iter().chain([&rule.result]).any(|binding| depends[binding.index()])
    };
    rules.rules.iter().filter(uses).map(|rule| rule.pos).max()
}

/// What is wrong, in or about a binding.
type Outcome<T> = Result<T, (BindingId, &'static str)>;

impl Program<'_> {
    fn name(&self, symbol: Sym) -> &str {
        &self.checked.types.syms[symbol.index()]
    }

    fn tag(&self, ty: TypeId, variant: VariantId) -> Result<u64, &'static str> {
        let types = &self.checked.types;
        let declared = types.get_variant(ty, variant);
        let position = match self.variants.get(types.types[ty.index()].name(types)) {
            Some(names) => names.iter().position(|name| name == self.name(declared.name)),
            None => {
                Some(variant.index()).filter(|&n| n < 0x100 && declared.fields.types().is_empty())
            }
        };
        position.map(|n| n as u64).ok_or("an enum may have at most 256 variants, and no fields")
    }

    fn integer(&self, value: i128, ty: TypeId) -> Result<u64, &'static str> {
        let name = self.checked.types.types[ty.index()].name(&self.checked.types);
        let is_bank = self.machine.banks.iter().any(|bank| bank.name == name);
        // The other primitive types are the immediates'.
        if is_bank || ["Value", "Label", "Flags", "Effect", "Ty"].contains(&name) {
            return Err("a number stands where a register, a value or a type must");
        }
        u64::try_from(value).map_err(|_| "a number must fit a `u64`")
    }

    fn constant(&self, name: Sym) -> u64 {
        Ty::named(self.name(name)).unwrap_or_default() as u64
    }

    /// The mask and the value that a constraint tests for.
    fn test(&self, constraint: Constraint) -> Result<(u64, u64), &'static str> {
        Ok(match constraint {
            Constraint::Variant { ty, variant, .. } => (0xff, self.tag(ty, variant)?),
            Constraint::ConstBool { val, .. } => (u64::MAX, val.into()),
            Constraint::ConstInt { val, ty } => (u64::MAX, self.integer(val, ty)?),
            Constraint::ConstPrim { val } => (u64::MAX, self.constant(val)),
            Constraint::Some => (u64::MAX, 1),
            Constraint::Struct { .. } => return Err("rules cannot use structs"),
        })
    }
}

struct Flattener<'a> {
    program: &'a Program<'a>,
    rules: &'a RuleSet,
    term: Term,
    /// The slot of each binding that is evaluated here, and those bindings in order.
    places: Vec<Option<Slot>>,
    in_scope: Vec<BindingId>,
    top: usize,
}

impl Flattener<'_> {
    fn here(&self) -> u32 {
        self.term.code.len() as u32
    }

    fn push(&mut self, instruction: Instruction) -> usize {
        self.term.code.push(instruction);
        self.term.code.len() - 1
    }

    fn bind(&mut self, binding: BindingId, slot: Slot) {
        self.places[binding.index()] = Some(slot);
        self.in_scope.push(binding);
    }

    fn scoped(&mut self, inside: impl FnOnce(&mut Self) -> Outcome<()>) -> Outcome<()> {
        let (bindings, top) = (self.in_scope.len(), self.top);
        inside(self)?;
        self.in_scope.drain(bindings..).for_each(|binding| self.places[binding.index()] = None);
        self.top = top;
        Ok(())
    }

    /// Tries the candidates in order. Neighbours that test the same binding share one decision.
    fn block(&mut self, candidates: Vec<Candidate<'_>>) -> Outcome<()> {
        let mut candidates = candidates.into_iter().peekable();
        while let Some(first) = candidates.peek_mut() {
            if let Some(&(source, _)) = first.constraints.first() {
                let mut arms: Vec<(Constraint, Vec<Candidate<'_>>)> = Vec::new();
                while let Some(constraint) = candidates.peek_mut().and_then(|it| it.take(source)) {
                    match arms.iter_mut().find(|arm| arm.0 == constraint) {
                        Some(arm) => arm.1.extend(candidates.next()),
                        None => arms.push((constraint, Vec::from_iter(candidates.next()))),
                    }
                }
                self.choose(source, arms)?;
            } else if let Some((a, b)) = first.equal.pop() {
                let (a, b) = (self.slot(a)?, self.slot(b)?);
                let test = self.push(Instruction::Fail);
                self.scoped(|this| this.block(Vec::from_iter(candidates.next())))?;
                self.term.code[test] = Instruction::Equal { a, b, otherwise: self.here() };
            } else {
                return self.apply(first.rule);
            }
        }
        Ok(())
    }

    fn apply(&mut self, rule: &Rule) -> Outcome<()> {
        if rule.iterators.len() > 0 {
            return Err((rule.result, "rules cannot iterate"));
        }
        self.slots(&rule.impure)?;
        let slot = match self.rules.bindings[rule.result.index()] {
            Binding::MakeSome { inner } => self.slot(inner)?,
            _ if self.term.is_partial => {
                let flag = self.slot(rule.result)?;
                self.push(Instruction::Require(flag));
                flag + 1
            }
            _ => self.slot(rule.result)?,
        };
        let line = self.program.lines[rule.pos.file].line(rule.pos.offset) as u32 + 1;
        let place = RulePlace { hand_written: rule.pos.file == HAND_WRITTEN, line };
        self.push(Instruction::Return(slot, Some(place).filter(|_| rule.pos.file > 0)));
        Ok(())
    }

    fn choose(
        &mut self,
        source: BindingId,
        arms: Vec<(Constraint, Vec<Candidate<'_>>)>,
    ) -> Outcome<()> {
        let slot = self.slot(source)?;
        let test = self.push(Instruction::Fail);
        let (mut targets, mut exits, mut mask) = (Vec::new(), Vec::new(), 0);
        let count = arms.len();
        for (position, (constraint, body)) in arms.into_iter().enumerate() {
            let value;
            (mask, value) = self.program.test(constraint).map_err(|why| (source, why))?;
            targets.push((value, self.here()));
            self.scoped(|this| {
                if let Some(inner) = this.rules.find_binding(&Binding::MatchSome { source }) {
                    this.bind(inner, slot + 1);
                }
                this.block(body)
            })?;
            if position + 1 < count {
                exits.push(self.push(Instruction::Fail));
            }
        }
        let otherwise = self.here();
        exits.into_iter().for_each(|exit| self.term.code[exit] = Instruction::Jump(otherwise));
        targets.sort_unstable();
        self.term.code[test] = match targets[..] {
            [(value, _)] => Instruction::Expect { slot, mask, value, otherwise },
            _ => Instruction::Switch { slot, mask, arms: targets.into(), otherwise },
        };
        Ok(())
    }

    fn slots(&mut self, bindings: &[BindingId]) -> Outcome<Box<[Slot]>> {
        bindings.iter().map(|&binding| self.slot(binding)).collect()
    }

    /// The first slot of a binding, which is evaluated now unless it already is.
    fn slot(&mut self, id: BindingId) -> Outcome<Slot> {
        if let Some(slot) = self.places[id.index()] {
            return Ok(slot);
        }
        let (program, binding) = (self.program, &self.rules.bindings[id.index()]);
        let args = self.slots(binding.sources())?;
        let slot = match *binding {
            Binding::Argument { index } => index.index() as Slot,
            Binding::MatchTuple { field, .. } => args[0] + field.index() as Slot,
            Binding::MatchSome { .. } => {
                self.push(Instruction::Require(args[0]));
                args[0] + 1
            }
            _ => {
                let too_many = (id, "a term has too many rules");
                let to = Slot::try_from(self.top + 8).map_err(|_| too_many)? - 8;
                let (instruction, width) =
                    program.evaluate(binding, to, args).map_err(|why| (id, why))?;
                self.push(instruction);
                self.top += width;
                self.term.slots = self.term.slots.max(self.top);
                to
            }
        };
        self.bind(id, slot);
        Ok(slot)
    }
}

impl Program<'_> {
    /// The instruction that evaluates a binding, and the number of slots that it fills.
    fn evaluate(
        &self,
        binding: &Binding,
        to: Slot,
        args: Box<[Slot]>,
    ) -> Result<(Instruction, usize), &'static str> {
        let constant = |value| Ok((Instruction::Constant { to, value }, 1));
        let (types, terms) = (&self.checked.types, &self.checked.terms.terms);
        let signature = match *binding {
            Binding::ConstBool { val, .. } => return constant(val.into()),
            Binding::ConstInt { val, ty } => return constant(self.integer(val, ty)?),
            Binding::ConstPrim { val } => return constant(self.constant(val)),
            Binding::MakeVariant { ty, variant, .. } => {
                let tag = self.tag(ty, variant)?;
                return Ok((Instruction::Variant { to, tag, fields: args }, 1));
            }
            Binding::MatchVariant { field, .. } => {
                let shift = 8 * (field.index() as u8 + 1);
                return Ok((Instruction::Byte { to, from: args[0], shift }, 1));
            }
            Binding::Constructor { term, .. } => match self.terms.get(&term) {
                Some(&term) => return Ok((Instruction::Call { to, term, args }, 2)),
                None => terms[term.index()].constructor_sig(types),
            },
            Binding::Extractor { term, .. } => terms[term.index()].extractor_sig(types),
            _ => None,
        };
        let unknown = "this term has no rule";
        Ok(match &*signature.ok_or(unknown)?.func_name {
            "node" => (Instruction::Node { to, from: args[0] }, 7),
            "typed" => (Instruction::Typed { to, from: args[0] }, 2),
            "inexact_floats" => (Instruction::InexactFloats { to }, 1),
            name => {
                (Instruction::Extern { to, term: *self.externs.get(name).ok_or(unknown)?, args }, 2)
            }
        })
    }
}
