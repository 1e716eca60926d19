//! The functions of this crate that take or give the frozen types of [`ccgen_backend::format1`].

use crate::{Format, Placement};
use ccgen_backend::format1::{Decoder, Fixup, Isa, Machine, Patcher};
use std::sync::{Arc, OnceLock};

/// The description that a [`Format`] works from.
pub(crate) enum Description<'a> {
    Live(&'a ccgen_model::Isa),
    /// For a format that is kept as long as an ISA is.
    #[cfg(feature = "target-isa")]
    Shared(Arc<ccgen_tables::Machine>),
    Upgraded(Upgraded<'a>),
}

/// A description of format 1, and what is made from it.
pub(crate) struct Upgraded<'a> {
    given: &'a Isa,
    live: Arc<ccgen_model::Isa>,
    decoder: OnceLock<Decoder>,
}

impl<'a> Description<'a> {
    fn upgraded(given: &'a Isa, live: ccgen_model::Isa) -> Self {
        Self::Upgraded(Upgraded { given, live: live.into(), decoder: OnceLock::new() })
    }

    pub(crate) fn live(&self) -> &ccgen_model::Isa {
        match self {
            Self::Live(isa) => isa,
            #[cfg(feature = "target-isa")]
            Self::Shared(machine) => machine.description(),
            Self::Upgraded(upgraded) => &upgraded.live,
        }
    }
}

impl<'a> Format<'a> {
    /// For a description alone. Objects from its compiler need [`Format::for_machine`], since the
    /// compiler may have made relocations up.
    pub fn new(isa: &'a Isa) -> Self {
        Self::with_conventions(Description::upgraded(isa, isa.upgrade()), Default::default())
    }

    /// For a description and the compiler that was derived from it.
    pub fn for_machine(machine: &'a Machine) -> Self {
        let live = machine.upgrade();
        let conventions = crate::format::Conventions::of(&live);
        Self::with_conventions(Description::upgraded(&machine.isa, live.isa), conventions)
    }

    fn upgraded(&self) -> &Upgraded<'a> {
        match &self.description {
            Description::Upgraded(upgraded) => upgraded,
            _ => panic!("ccgen's own tools do not use the types of format 1"),
        }
    }

    /// The description.
    pub fn isa(&self) -> &'a Isa {
        self.upgraded().given
    }

    /// The description's decoder.
    pub fn decoder(&self) -> &Decoder {
        let Upgraded { live, decoder, .. } = self.upgraded();
        decoder.get_or_init(|| Decoder::wrap(live.clone()))
    }

    /// The patcher for `fixup`, if its operand can be inverted.
    pub fn patcher(&self, fixup: Fixup) -> Option<Arc<Patcher>> {
        Some(Arc::new(Patcher::wrap(self.patcher_for(fixup)?, self.upgraded().live.clone())))
    }
}

impl Placement {
    /// For an object that others will link, with up to 8 MiB of code.
    pub fn for_object(isa: &Isa) -> Self {
        Self::within(isa.platform.code_memory)
    }
}
