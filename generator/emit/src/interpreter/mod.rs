//! Runs ISLE without compiling it to Rust.
//!
//! The rules from which `cranelift-isle` would print Rust are flattened into a program for a small
//! register machine, so both choose the same rule and run its constructors in the same order.

mod candidates;
mod flatten;

use crate::declarations::Extern;
use ccgen_backend::RulePlace;
use ccgen_backend::selection::{Entry, Op, Rules, Selector};
pub(crate) use flatten::flatten;
use smallvec::SmallVec;

/// How deeply terms may call each other.
const DEEPEST_CALL: u32 = 100;

/// A numbered word of a term's frame. A tuple takes consecutive ones. The result of a term that
/// may fail comes after one that tells whether it did not.
type Slot = u16;

enum Instruction {
    Constant {
        to: Slot,
        value: u64,
    },
    /// Takes a byte of an enum, which holds its variant in the lowest and then one field in each.
    Byte {
        to: Slot,
        from: Slot,
        shift: u8,
    },
    Variant {
        to: Slot,
        tag: u64,
        fields: Box<[Slot]>,
    },
    Node {
        to: Slot,
        from: Slot,
    },
    Typed {
        to: Slot,
        from: Slot,
    },
    InexactFloats {
        to: Slot,
    },
    Extern {
        to: Slot,
        term: Extern,
        args: Box<[Slot]>,
    },
    Call {
        to: Slot,
        term: u32,
        args: Box<[Slot]>,
    },
    /// Goes on if the slot's bits under `mask` are `value`.
    Expect {
        slot: Slot,
        mask: u64,
        value: u64,
        otherwise: u32,
    },
    /// Looks those bits up among sorted values.
    Switch {
        slot: Slot,
        mask: u64,
        arms: Box<[(u64, u32)]>,
        otherwise: u32,
    },
    Equal {
        a: Slot,
        b: Slot,
        otherwise: u32,
    },
    Jump(u32),
    /// Fails the whole term unless the slot is set.
    Require(Slot),
    Return(Slot, Option<RulePlace>),
    Fail,
}

#[derive(Default)]
struct Term {
    name: String,
    is_partial: bool,
    slots: usize,
    code: Vec<Instruction>,
}

/// The rules of a machine, ready to run.
pub(crate) struct Interpreter {
    terms: Vec<Term>,
    values: Vec<Option<u32>>,
    effect: Option<u32>,
    branch: Option<u32>,
}

/// An operation as the interpreter holds enums, which is also how `postcard` writes small ones.
fn bits_of(op: Op) -> u64 {
    let mut bytes = [0; 8];
    postcard::to_slice(&op, &mut bytes).expect("an operation has at most two small fields");
    u64::from_le_bytes(bytes)
}

impl Rules for Interpreter {
    fn lower(&self, selector: &mut Selector<'_>, entry: Entry, value: u64) -> Option<u64> {
        match entry {
            Entry::Value(bank) => self.run(selector, self.values[bank.index()]?, &[value], 0),
            Entry::Effect => self.run(selector, self.effect?, &[value], 0),
            Entry::Branch(label) => self.run(selector, self.branch?, &[value, label], 0),
        }
    }
}

impl Interpreter {
    fn run(&self, selector: &mut Selector<'_>, term: u32, args: &[u64], depth: u32) -> Option<u64> {
        let term = &self.terms[term as usize];
        if depth > DEEPEST_CALL {
            selector.refuse(&format!("the rules of `{}` call each other without end", term.name));
        }
        if selector.has_failed() {
            return None;
        }
        let mut frame: SmallVec<[u64; 96]> = SmallVec::from_elem(0, term.slots);
        let slots = &mut frame[..];
        slots[..args.len()].copy_from_slice(args);
        let gather = |slots: &[u64], args: &[Slot]| -> SmallVec<[u64; 8]> {
            args.iter().map(|&slot| slots[usize::from(slot)]).collect()
        };
        let put = |slots: &mut [u64], to: Slot, words: &[u64]| {
            slots[usize::from(to)..][..words.len()].copy_from_slice(words);
        };
        let optional = |result: Option<u64>| [result.is_some().into(), result.unwrap_or(0)];
        let mut next = 0;
        loop {
            let instruction = &term.code[next as usize];
            next += 1;
            let get = |slot: Slot| slots[usize::from(slot)];
            match *instruction {
                Instruction::Constant { to, value } => put(slots, to, &[value]),
                Instruction::Byte { to, from, shift } => {
                    put(slots, to, &[get(from) >> shift & 0xff])
                }
                Instruction::Variant { to, tag, ref fields } => {
                    let packed =
                        fields.iter().rev().fold(0, |packed, &slot| packed << 8 | get(slot));
                    put(slots, to, &[packed << 8 | tag]);
                }
                Instruction::Node { to, from } => match selector.node(get(from)) {
                    Some((op, ty, imm, a, b, c)) => {
                        put(slots, to, &[1, bits_of(op), ty as u64, imm, a, b, c]);
                    }
                    None => put(slots, to, &[0]),
                },
                Instruction::Typed { to, from } => {
                    let (ty, value) = selector.typed(get(from));
                    put(slots, to, &[ty as u64, value]);
                }
                Instruction::InexactFloats { to } => {
                    put(slots, to, &[selector.inexact_floats().into()]);
                }
                Instruction::Extern { to, term, ref args } => {
                    let args = gather(slots, args);
                    match term {
                        Extern::InBank(bank) => {
                            put(slots, to, &optional(selector.in_bank(args[0], bank)));
                        }
                        Extern::Fits(kind) | Extern::Pack(kind) => {
                            put(slots, to, &optional(selector.immediate(kind, &args)));
                        }
                        Extern::ToBank(bank) => put(slots, to, &[selector.to_bank(args[0], bank)]),
                        Extern::Emit(form) => put(slots, to, &[selector.emit(form, &args)]),
                    }
                }
                Instruction::Call { to, term, ref args } => {
                    let result = self.run(selector, term, &gather(slots, args), depth + 1);
                    let callee = &self.terms[term as usize];
                    match result {
                        _ if callee.is_partial => put(slots, to, &optional(result)),
                        Some(result) => put(slots, to, &[result]),
                        None => {
                            selector.refuse(&format!("no rule of `{}` matches", callee.name));
                            return None;
                        }
                    }
                }
                Instruction::Expect { slot, mask, value, otherwise } => {
                    if get(slot) & mask != value {
                        next = otherwise;
                    }
                }
                Instruction::Switch { slot, mask, ref arms, otherwise } => {
                    let found = arms.binary_search_by_key(&(get(slot) & mask), |arm| arm.0);
                    next = found.map_or(otherwise, |position| arms[position].1);
                }
                Instruction::Equal { a, b, otherwise } => {
                    if get(a) != get(b) {
                        next = otherwise;
                    }
                }
                Instruction::Jump(target) => next = target,
                Instruction::Require(slot) if get(slot) != 0 => {}
                Instruction::Return(slot, place) => {
                    place.into_iter().for_each(|place| selector.fired(place));
                    return Some(get(slot));
                }
                Instruction::Require(_) | Instruction::Fail => return None,
            }
        }
    }
}
