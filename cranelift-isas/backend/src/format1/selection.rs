//! Rules of format 1, run by the live selector.

use super::{BankId, FormId, ImmediateId, Op, Ty};
use crate::{RulePlace, selection as live};
use std::sync::Arc;

/// A machine's selection rules.
pub trait Rules: Send + Sync {
    /// Runs the first rule of `entry` that matches `value`, and gives its result.
    fn lower(&self, selector: &mut Selector<'_>, entry: Entry, value: u64) -> Option<u64>;
}

/// An ISLE term at which selection starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// `lower`, or its twin for another bank.
    Value(BankId),
    /// `lower_effect`.
    Effect,
    /// `lower_branch`, to this label.
    Branch(u64),
}

/// Rules of format 1, as the live selector calls them.
pub(super) struct Upgraded(pub Arc<dyn Rules>);

impl live::Rules for Upgraded {
    fn lower(&self, live: &mut live::Selector<'_>, entry: live::Entry, value: u64) -> Option<u64> {
        let entry = match entry {
            live::Entry::Value(bank) => Entry::Value(BankId(bank.0)),
            live::Entry::Effect => Entry::Effect,
            live::Entry::Branch(label) => Entry::Branch(label),
        };
        self.0.lower(&mut Selector(live), entry, value)
    }
}

/// The state of selection in one function. Rules call its methods.
pub struct Selector<'a>(&'a mut (dyn Terms + Send + Sync));

/// Declares each of [`Selector`]'s methods, with the body that runs on the live selector. The
/// trait between the two hides that selector's own lifetime, for which [`Selector`] has no room.
macro_rules! terms {
    ($($(#[$doc:meta])* fn $name:ident($this:ident: $receiver:ty $(, $arg:ident: $ty:ty)*)
        $(-> $result:ty)? $body:block)+
    ) => {
        #[allow(clippy::wrong_self_convention, reason = "the names are frozen")]
        trait Terms {
            $(fn $name($this: $receiver $(, $arg: $ty)*) $(-> $result)?;)+
        }

        impl Terms for live::Selector<'_> {
            $(fn $name($this: $receiver $(, $arg: $ty)*) $(-> $result)? $body)+
        }

        impl Selector<'_> {
            $($(#[$doc])*
            #[inline]
            pub fn $name($this: $receiver $(, $arg: $ty)*) $(-> $result)? {
                $this.0.$name($($arg),*)
            })+
        }
    };
}

terms! {
    /// The operation, type, constant and operands of a value, if the rule may take it apart.
    fn node(self: &Self, value: u64) -> Option<(Op, Ty, u64, u64, u64, u64)> {
        let (op, ty, constant, a, b, c) = live::Selector::node(self, value)?;
        Some((Op::view(op)?, Ty::view(ty)?, constant, a, b, c))
    }

    /// The value's type, and the value.
    fn typed(self: &Self, value: u64) -> (Ty, u64) {
        let (ty, value) = live::Selector::typed(self, value);
        (Ty::view(ty).expect("values are legalised to the machine's own types"), value)
    }

    /// The value itself, if it is kept in `bank`.
    fn in_bank(self: &Self, value: u64, bank: BankId) -> Option<u64> {
        live::Selector::in_bank(self, value, live::BankId(bank.0))
    }

    /// A register of `bank` that holds the value.
    fn to_bank(self: &mut Self, value: u64, bank: BankId) -> u64 {
        live::Selector::to_bank(self, value, live::BankId(bank.0))
    }

    /// The packed fields that give these constants.
    fn immediate(self: &Self, kind: ImmediateId, constants: &[u64]) -> Option<u64> {
        live::Selector::immediate(self, live::ImmediateId(kind.0), constants)
    }

    /// Whether rules that depart from IEEE 754 may fire.
    fn inexact_floats(self: &Self) -> bool {
        live::Selector::inexact_floats(self)
    }

    /// Notes that a rule fired.
    fn fired(self: &mut Self, place: RulePlace) {
        live::Selector::fired(self, place);
    }

    /// Stops the compilation, for a fault in the rules.
    fn refuse(self: &mut Self, message: &str) {
        live::Selector::refuse(self, message);
    }

    /// Whether the compilation is going to stop, so that no rule need run.
    fn has_failed(self: &Self) -> bool {
        live::Selector::has_failed(self)
    }

    /// Emits an instruction, and gives what it yields.
    fn emit(self: &mut Self, id: FormId, args: &[u64]) -> u64 {
        live::Selector::emit(self, live::FormId(id.0), args)
    }
}
