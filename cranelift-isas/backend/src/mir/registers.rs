//! The machine's allocatable registers, numbered densely so that sets of them are a few words.
//!
//! This is the one place that maps register files onto the allocator's banks.

use crate::Reason;
use ccgen_ir::{BankId, Convention};
use ccgen_model::Register;
use ccgen_tables::{ClassId, Link, Machine};
use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

/// The most banks that a machine may have.
pub(crate) const MOST_BANKS: usize = 4;

/// An allocatable register: its bank, and its position among that bank's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PReg(u8);

impl PReg {
    /// The number of values of [`PReg::index`].
    pub const COUNT: usize = 64 * MOST_BANKS;

    pub fn new(bank: BankId, number: u32) -> Self {
        Self(bank.0 << 6 | number as u8)
    }

    pub fn bank(self) -> BankId {
        BankId(self.0 >> 6)
    }

    /// Its position in its bank.
    pub fn number(self) -> u32 {
        u32::from(self.0 & 63)
    }

    /// Its bit in a mask of its bank's registers.
    pub fn bit(self) -> u64 {
        1 << self.number()
    }

    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// A set of allocatable registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RegSet([u64; MOST_BANKS]);

impl RegSet {
    pub const EMPTY: Self = Self([0; MOST_BANKS]);

    /// The registers of one bank, from their mask.
    pub fn of_bank(bank: BankId, mask: u64) -> Self {
        let mut set = Self::EMPTY;
        set.0[bank.index()] = mask;
        set
    }

    /// The mask of its registers in one bank.
    pub fn mask(self, bank: BankId) -> u64 {
        self.0[bank.index()]
    }

    pub fn in_bank(self, bank: BankId) -> Self {
        Self::of_bank(bank, self.mask(bank))
    }

    pub fn contains(&self, preg: PReg) -> bool {
        self.0[preg.bank().index()] & preg.bit() != 0
    }

    pub fn insert(&mut self, preg: PReg) {
        self.0[preg.bank().index()] |= preg.bit();
    }

    pub fn remove(&mut self, preg: PReg) {
        self.0[preg.bank().index()] &= !preg.bit();
    }

    pub fn is_empty(self) -> bool {
        self == Self::EMPTY
    }

    pub fn len(self) -> u32 {
        self.0.iter().map(|mask| mask.count_ones()).sum()
    }

    /// Its registers, by bank and then by number.
    pub fn iter(mut self) -> impl Iterator<Item = PReg> + Clone {
        let mut bank = 0;
        std::iter::from_fn(move || {
            while *self.0.get(bank)? == 0 {
                bank += 1;
            }
            let number = self.0[bank].trailing_zeros();
            self.0[bank] &= self.0[bank] - 1;
            Some(PReg::new(BankId::new(bank), number))
        })
    }
}

impl BitOr for RegSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|bank| self.0[bank] | other.0[bank]))
    }
}

impl BitOrAssign for RegSet {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

impl BitAnd for RegSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(std::array::from_fn(|bank| self.0[bank] & other.0[bank]))
    }
}

impl Sub for RegSet {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(std::array::from_fn(|bank| self.0[bank] & !other.0[bank]))
    }
}

impl FromIterator<PReg> for RegSet {
    fn from_iter<T: IntoIterator<Item = PReg>>(pregs: T) -> Self {
        let mut set = Self::EMPTY;
        pregs.into_iter().for_each(|preg| set.insert(preg));
        set
    }
}

/// The banks, the classes and the calling convention, as sets of [`PReg`]s.
#[derive(Default)]
pub(crate) struct Registers {
    /// The register for each [`PReg::index`].
    registers: Vec<Register>,
    /// For each file, its bank and the number of each allocatable register.
    files: Vec<Option<(BankId, Vec<Option<PReg>>)>>,
    /// The allocatable members of each class.
    classes: Vec<RegSet>,
    pub all: RegSet,
    /// What a function must give back as it found it, the link register included.
    pub preserved: RegSet,
    /// What the call and return instructions restore unasked.
    pub restored_by_return: RegSet,
    /// What a call may change.
    pub clobbered: RegSet,
    /// What holds nothing at a call or a return.
    pub spare: RegSet,
    pub link: RegSet,
    /// What only a copy can name. No value is coloured with one.
    pub copy_only: RegSet,
    /// What short encodings can name, if that is only some of a bank.
    pub compact: RegSet,
    pub pinned: Option<Register>,
    /// The registers of each bank, in the order in which the allocator prefers them.
    pub order: Vec<Vec<PReg>>,
    /// Whether the machine issues several instructions at once, or exposes their latency.
    pub spreads: bool,
}

impl Registers {
    pub fn new(machine: &Machine) -> Self {
        let mut this = Self {
            registers: vec![Register::default(); PReg::COUNT],
            files: vec![None; machine.isa.files.len()],
            ..Self::default()
        };
        for (id, bank) in (0..MOST_BANKS).map(BankId::new).zip(&machine.banks) {
            let mut numbers = vec![None; machine.isa[bank.file].names.len()];
            for (number, &index) in (0..64).zip(&bank.allocatable) {
                let preg = PReg::new(id, number);
                numbers[usize::from(index)] = Some(preg);
                this.registers[preg.index()] = Register { file: bank.file, index };
                this.all.insert(preg);
            }
            this.files[bank.file.index()] = Some((id, numbers));
        }
        let classes = (0..machine.classes.len()).map(ClassId::new);
        this.classes = classes.map(|class| this.set(machine.members(class))).collect();

        let convention = &machine.convention;
        if let Link::Register(link) = convention.link {
            this.link = this.set([link]);
        }
        this.copy_only = this.set(machine.frame.copy_only.iter().copied());
        this.restored_by_return = this.set(convention.saved_by_call.iter().copied());
        let kept = this.set(convention.callee_saved.iter().copied()) - this.link;
        this.preserved = (kept - this.restored_by_return) | this.link;
        this.clobbered = this.all - kept - this.restored_by_return;
        let passed = convention.arguments.iter().chain(&convention.results).flatten();
        let passed = this.set(passed.chain(&convention.struct_return).copied());
        this.spare = this.clobbered - passed - this.link;
        this.pinned = this.choose_pinned(machine);
        this.compact = super::compact::find(machine, &this);
        this.order =
            (0..machine.banks.len()).map(|it| this.preference(machine, BankId::new(it))).collect();
        this.spreads = !machine.isa.pipeline.slots.is_empty()
            || machine.isa.instructions.iter().any(|it| it.timing.result_delay > 0);
        this
    }

    fn preference(&self, machine: &Machine, bank: BankId) -> Vec<PReg> {
        let mut order: Vec<PReg> = self.spare.in_bank(bank).iter().collect();
        // The first argument registers are the likeliest to be hinted at, so they come last.
        let passing = order.len();
        order.extend((self.all - self.preserved - self.spare).in_bank(bank).iter());
        order[passing..].reverse();
        order.sort_by_key(|&it| !self.compact.contains(it));
        // Where one instruction saves a list of registers, start with those that most lists have
        // beside the link. The ones in use then make up a list.
        let lists =
            machine.frame.pushes.iter().map(|list| self.set(list.registers.iter().copied()));
        let lists: Vec<RegSet> = lists.filter(|&list| (self.link - list).is_empty()).collect();
        let saved = order.len();
        order.extend(self.preserved.in_bank(bank).iter());
        order[saved..].sort_by_cached_key(|&it| {
            (lists.iter().filter(|list| !list.contains(it)).count(), !self.compact.contains(it))
        });
        order.retain(|&it| !self.copy_only.contains(it));
        order
    }

    /// Prefers a register that foreign code preserves, and whose changes survive a return.
    fn choose_pinned(&self, machine: &Machine) -> Option<Register> {
        let taken = self.link | self.set(machine.convention.frame_pointer) | self.indispensable();
        let last = |set: RegSet| (set - taken).in_bank(BankId::GENERAL).iter().last();
        last(self.preserved).or(last(self.spare)).map(|preg| self.register(preg))
    }

    /// The registers that some operand cannot do without.
    pub fn indispensable(&self) -> RegSet {
        self.classes
            .iter()
            .filter(|class| class.len() == 1)
            .fold(RegSet::EMPTY, |all, &it| all | it)
    }

    /// The registers that a function of this convention may not change without saving them.
    pub fn preserved_under(&self, convention: Convention) -> RegSet {
        match convention {
            Convention::PreserveAll => (self.all - self.restored_by_return) | self.link,
            _ => self.preserved,
        }
    }

    /// Those of `registers` that are allocatable.
    pub fn set(&self, registers: impl IntoIterator<Item = Register>) -> RegSet {
        registers.into_iter().filter_map(|register| self.preg(register)).collect()
    }

    pub fn preg(&self, register: Register) -> Option<PReg> {
        self.files[register.file.index()].as_ref()?.1[usize::from(register.index)]
    }

    pub fn register(&self, preg: PReg) -> Register {
        self.registers[preg.index()]
    }

    pub fn bank(&self, register: Register) -> Result<BankId, Reason> {
        let file = self.files[register.file.index()].as_ref();
        file.map(|file| file.0).ok_or_else(|| Reason::internal("a register is in no bank"))
    }

    /// The allocatable members of a class.
    pub fn class(&self, class: ClassId) -> RegSet {
        self.classes[class.index()]
    }
}
