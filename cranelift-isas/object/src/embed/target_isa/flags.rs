//! Cranelift's settings: each is honoured, makes no difference to the code, or is refused.
//!
//! The description names the ISA flags. One that starts with `has_` tells what the processor has,
//! and so only permits instructions. Any other asks for something, which we do not give.

use super::constructors;
use crate::Target;
use ccgen_backend::{OptLevel, Options};
use ccgen_model::Isa;
use cranelift_codegen::settings::detail::{Descriptor, Detail, Template};
use cranelift_codegen::settings::{self, Flags};
use cranelift_codegen_shared::constant_hash::simple_hash;
use std::borrow::Cow;
use std::collections::BTreeMap;
use target_lexicon::{OperatingSystem, Triple};

const TEMPLATE: &str = "ccgen";

/// Our own flag, which keeps every function whole. See [`super::helpers`].
pub const APPEND_HELPERS: &str = "append_helpers";

pub const MOST_ALIGNMENT_LOG2: u8 = 16;

/// The ISA flags, and whether each is on. Those of a builder have names that last.
#[derive(Debug)]
pub struct IsaFlags(BTreeMap<Cow<'static, str>, bool>);

impl IsaFlags {
    /// Just the flags that the whole description needs are on.
    pub fn defaults(isa: &Isa) -> Self {
        let optional = isa.instructions.iter().filter_map(|it| it.traits.cranelift_needs.as_ref());
        let off = isa.platform.cranelift_flags.iter().chain(optional).map(|it| (it, false));
        let on = isa.platform.cranelift_needs.iter().map(|it| (it, true));
        Self(off.chain(on).map(|(name, is_on)| (name.clone().into(), is_on)).collect())
    }

    /// A builder for these flags and `more`. Cranelift wants its tables to last, so they are leaked.
    pub fn builder(mut self, more: impl Iterator<Item = &'static str>) -> settings::Builder {
        more.chain([APPEND_HELPERS]).for_each(|name| _ = self.0.entry(name.into()).or_default());
        let describe = |(offset, name): (u32, &Cow<str>)| Descriptor {
            name: name.to_string().leak(),
            description: "",
            offset,
            detail: Detail::Bool { bit: 0 },
        };
        let descriptors: Vec<_> = (0..).zip(self.0.keys()).map(describe).collect();
        // Cranelift probes this table quadratically, up to an empty entry.
        let mut table = vec![u16::MAX; (2 * descriptors.len()).next_power_of_two()];
        for (index, descriptor) in (0..).zip(&descriptors) {
            let (mut at, mut step) = (simple_hash(descriptor.name) % table.len(), 0);
            while table[at] != u16::MAX {
                step += 1;
                at = (at + step) % table.len();
            }
            table[at] = index;
        }
        settings::Builder::new(Box::leak(Box::new(Template {
            name: TEMPLATE,
            descriptors: descriptors.leak(),
            enumerators: &[],
            hash_table: table.leak(),
            defaults: Vec::from_iter(self.0.into_values().map(u8::from)).leak(),
            presets: &[],
        })))
    }

    pub fn read(builder: &settings::Builder) -> Self {
        let values = builder.state_for(TEMPLATE).iter().map(|&byte| byte != 0);
        Self(builder.iter().map(|setting| setting.name.into()).zip(values).collect())
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.0.get(name) == Some(&true)
    }

    /// What a runtime records with the code, and checks against the processor when it loads that.
    pub fn values(&self) -> Vec<settings::Value> {
        let lasting = |name: &Cow<'static, str>| match name {
            Cow::Borrowed(name) => *name,
            Cow::Owned(name) => name.clone().leak(),
        };
        let all = self.0.iter().filter(|(name, _)| *name != APPEND_HELPERS);
        all.filter_map(|(name, &is_on)| constructors::flag(lasting(name), is_on)).collect()
    }

    pub fn check(&self, isa: &Isa) -> Result<(), String> {
        if let Some(name) = isa.platform.cranelift_needs.iter().find(|it| !self.is_on(it)) {
            return Err(format!(
                "`{name}` is off, and `{}` needs it; generate a crate for a machine without it",
                isa.name
            ));
        }
        let is_request = |name: &str| !name.starts_with("has_") && name != APPEND_HELPERS;
        match self.0.iter().find(|&(name, &is_on)| is_on && is_request(name)) {
            Some((name, _)) => Err(format!("the setting `{name}`, on `{}`", isa.name)),
            None => Ok(()),
        }
    }
}

/// Refuses the shared settings that ask for what we do not give.
pub fn check(flags: &Flags) -> Result<(), String> {
    let refused = [
        ("machine_code_cfg_info", flags.machine_code_cfg_info()),
        ("bb_padding_log2_minus_one", flags.bb_padding_log2_minus_one() != 0),
        ("enable_compact_unwind_abi", flags.enable_compact_unwind_abi()),
        ("log2_min_function_alignment", flags.log2_min_function_alignment() > MOST_ALIGNMENT_LOG2),
        ("probestack_size_log2", !(4..=30).contains(&flags.probestack_size_log2())),
    ];
    match refused.into_iter().find(|it| it.1) {
        Some((name, _)) => Err(format!("this value of the setting `{name}`")),
        None => Ok(()),
    }
}

pub fn options(target: &Target, triple: &Triple, flags: &Flags, isa_flags: &IsaFlags) -> Options {
    let bare = [OperatingSystem::None_, OperatingSystem::Unknown];
    let optional = target.backend.description().instructions.iter();
    let optional = optional.filter_map(|it| it.traits.cranelift_needs.clone());
    let mut absent_flags: Vec<_> = optional.filter(|it| !isa_flags.is_on(it)).collect();
    absent_flags.dedup();
    Options {
        opt_level: match flags.opt_level() {
            settings::OptLevel::None => OptLevel::None,
            settings::OptLevel::Speed => OptLevel::Speed,
            settings::OptLevel::SpeedAndSize => OptLevel::Size,
        },
        // A runtime chooses the code's address, and has no way to relocate a jump table.
        pic: true,
        preserve_frame_pointers: flags.preserve_frame_pointers(),
        pinned_register: flags.enable_pinned_reg(),
        stack_probes: flags.enable_probestack().then(|| 1 << flags.probestack_size_log2().min(30)),
        threads: !bare.contains(&triple.operating_system),
        absent_flags,
        check_allocation: flags.regalloc_checker(),
        is_optimised: true,
        verify: false,
        ..Options::default()
    }
}
