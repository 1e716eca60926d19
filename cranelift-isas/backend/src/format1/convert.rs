//! Between format 1 and the live tables.
//!
//! Where the two still have one shape, a value goes through serde. So a field that the live type
//! has gained needs a `#[serde(default)]` that means what format 1 did, and a view leaves it out.
//! Any other change to a live type needs a step here.

use super::{Isa, Machine, Text};
use serde::{Serialize, de::DeserializeOwned};
use std::mem::take;

/// The same value, as the other side's type.
pub(super) fn transcode<T: DeserializeOwned>(value: &impl Serialize) -> T {
    let json = serde_json::to_string(value).expect("the tables are plain data");
    serde_json::from_str(&json).expect("format 1 and the live tables agree on this shape")
}

/// The assembly syntax of a description of either side.
macro_rules! texts {
    ($isa:expr) => {
        ($isa.instructions.iter_mut().map(|instruction| &mut instruction.assembly))
            .chain($isa.pseudos.iter_mut().filter_map(|pseudo| pseudo.assembly.as_mut()))
    };
}

/// Syntax may nest deeper than serde_json reads, so only its leaves are transcoded.
macro_rules! text_conversion {
    ($name:ident: $from:ident => $to:ident) => {
        fn $name(text: $from) -> $to {
            match text {
                $from::Sequence(parts) => $to::Sequence(parts.into_iter().map($name).collect()),
                $from::Choice { condition, then, otherwise } => {
                    let (then, otherwise) = ($name(*then).into(), $name(*otherwise).into());
                    $to::Choice { condition, then, otherwise }
                }
                leaf => transcode(&leaf),
            }
        }
    };
}

type LiveText = ccgen_model::Text;
text_conversion!(upgrade_text: Text => LiveText);
text_conversion!(view_text: LiveText => Text);

impl Isa {
    /// The description as ccgen's own tools read it.
    #[doc(hidden)]
    pub fn upgrade(&self) -> ccgen_model::Isa {
        let mut bare = self.clone();
        let syntax: Vec<_> = texts!(bare).map(take).collect();
        let mut live: ccgen_model::Isa = transcode(&bare);
        texts!(live).zip(syntax).for_each(|(place, text)| *place = upgrade_text(text));
        live
    }
}

impl Machine {
    /// The tables that the compiler works from.
    #[doc(hidden)]
    pub fn upgrade(&self) -> ccgen_tables::Machine {
        let mut bare = self.clone();
        let isa = take(&mut bare.isa).upgrade();
        ccgen_tables::Machine { isa, ..transcode(&bare) }
    }

    /// What format 1 has of the live tables.
    pub(super) fn view(live: &ccgen_tables::Machine) -> Self {
        let mut bare = live.clone();
        // Format 1 has no vectors.
        bare.coverage
            .shapes
            .retain(|it| !it.ty.is_vector() && !matches!(it.op, ccgen_ir::Op::Lanes(..)));
        bare.glue.copies.retain(|copy| !copy.ty.is_vector());
        bare.banks.iter_mut().for_each(|bank| bank.ty = bank.ty.min(live.word));
        let syntax: Vec<_> = texts!(bare.isa).map(take).collect();
        let mut view: Self = transcode(&bare);
        texts!(view.isa).zip(syntax).for_each(|(place, text)| *place = view_text(text));
        view
    }
}
