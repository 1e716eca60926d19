//! The machine's banks, classes and convention, in regalloc2's terms.

use crate::Reason;
use ccgen_model::Register;
use ccgen_tables::{BankId, ClassId, Link, Machine};
use regalloc2::{MachineEnv, PReg, PRegSet, RegClass};

/// The registers that regalloc2 can number in one class.
const MOST_REGISTERS: usize = PReg::MAX;

/// How an operand is held to its class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Choice {
    /// Every allocatable register of the bank will do.
    Any,
    /// Those numbered below this power of two will do.
    Below(usize),
    /// One of the class's registers must be picked beforehand.
    Picked,
}

pub(crate) struct Registers {
    registers: Vec<Register>,
    /// For each file, its bank and the number of each allocatable register.
    files: Vec<Option<(BankId, Vec<Option<PReg>>)>>,
    /// For each class, how it is enforced and its allocatable members.
    classes: Vec<(Choice, PRegSet)>,
    pub all: PRegSet,
    /// What a function must give back as it found it, the link register included.
    pub preserved: PRegSet,
    /// What the call and return instructions restore unasked.
    pub restored_by_return: PRegSet,
    /// What a call may change.
    pub clobbered: PRegSet,
    /// What holds nothing at a call or a return.
    pub spare: PRegSet,
    pub link: PRegSet,
    pub pinned: Option<Register>,
    /// Whether the machine issues several instructions at once, or exposes their latency.
    pub spreads: bool,
}

pub(crate) fn class_of(bank: BankId) -> RegClass {
    [RegClass::Int, RegClass::Float, RegClass::Vector][bank.index()]
}

pub(crate) fn holds(machine: &Machine, class: ClassId, register: Register) -> bool {
    let class = &machine.classes[class.index()];
    machine.banks[class.bank.index()].file == register.file
        && class.encodings.get(usize::from(register.index)).is_some_and(Option::is_some)
}

/// The registers of a class, allocatable or not.
pub(crate) fn members(machine: &Machine, class: ClassId) -> impl Iterator<Item = Register> {
    let class = &machine.classes[class.index()];
    let file = machine.banks[class.bank.index()].file;
    let named = class.encodings.iter().enumerate().filter(|(_, encoding)| encoding.is_some());
    named.map(move |(index, _)| Register { file, index: index as u16 })
}

/// Orders a bank's registers so that its small classes fill prefixes whose lengths are powers of
/// two, which is the only kind of subset that regalloc2 can express.
fn numbering(machine: &Machine, bank: BankId) -> Vec<Option<u16>> {
    let all = &machine.banks[bank.index()].allocatable;
    let classes = machine.classes.iter().filter(|class| class.bank == bank);
    let mut subsets: Vec<Vec<u16>> = classes
        .map(|class| {
            let named = |&index: &u16| class.encodings[usize::from(index)].is_some();
            all.iter().copied().filter(named).collect::<Vec<_>>()
        })
        .filter(|subset| subset.len() > 1 && subset.len() < all.len())
        .collect();
    subsets.sort_by_key(Vec::len);
    let mut order: Vec<Option<u16>> = Vec::new();
    let extend = |order: &mut Vec<Option<u16>>, subset: &[u16]| {
        for &index in subset {
            if !order.contains(&Some(index)) {
                order.push(Some(index));
            }
        }
    };
    for subset in &subsets {
        if order.iter().flatten().all(|index| subset.contains(index)) {
            extend(&mut order, subset);
            let padded = order.len().next_power_of_two();
            if padded + all.len() - subset.len() <= MOST_REGISTERS {
                order.resize(padded, None);
            }
        }
    }
    extend(&mut order, all);
    order.truncate(MOST_REGISTERS);
    order
}

impl Registers {
    pub fn new(machine: &Machine) -> Self {
        let none = PRegSet::empty();
        let mut this = Self {
            registers: vec![Register::default(); PReg::NUM_INDEX],
            files: vec![None; machine.isa.files.len()],
            classes: Vec::new(),
            all: none,
            preserved: none,
            restored_by_return: none,
            clobbered: none,
            spare: none,
            link: none,
            pinned: None,
            spreads: !machine.isa.pipeline.slots.is_empty()
                || machine.isa.instructions.iter().any(|it| it.timing.result_delay > 0),
        };
        for (position, bank) in machine.banks.iter().enumerate() {
            let id = BankId::new(position);
            let mut numbers = vec![None; machine.isa[bank.file].names.len()];
            for (number, index) in numbering(machine, id).into_iter().enumerate() {
                let Some(index) = index else { continue };
                let preg = PReg::new(number, class_of(id));
                numbers[usize::from(index)] = Some(preg);
                this.registers[preg.index()] = Register { file: bank.file, index };
                this.all.add(preg);
            }
            this.files[bank.file.index()] = Some((id, numbers));
        }
        this.classes =
            (0..machine.classes.len()).map(|id| this.enforce(machine, ClassId::new(id))).collect();

        let convention = &machine.convention;
        if let Link::Register(link) = convention.link {
            this.link = this.set([&link]);
        }
        this.restored_by_return = this.set(&convention.saved_by_call);
        let kept = this.set(&convention.callee_saved) & this.link.invert();
        this.preserved = kept & this.restored_by_return.invert() | this.link;
        this.clobbered = this.all & (kept | this.restored_by_return).invert();
        let passed = convention.arguments.iter().chain(&convention.results).flatten();
        let passed = this.set(passed.chain(&convention.struct_return));
        this.spare = this.clobbered & (passed | this.link).invert();
        this.pinned = this.choose_pinned(machine);
        this
    }

    fn enforce(&self, machine: &Machine, class: ClassId) -> (Choice, PRegSet) {
        let inside: PRegSet = members(machine, class).filter_map(|r| self.preg(r)).collect();
        let bank = class_of(machine.classes[class.index()].bank);
        let mut outside = (self.all & inside.invert()).into_iter().filter(|p| p.class() == bank);
        let choice = match outside.next().map(PReg::hw_enc) {
            None => Choice::Any,
            Some(0) => Choice::Picked,
            Some(first) => {
                let limit = 1 << first.ilog2();
                let usable = inside.into_iter().filter(|preg| preg.hw_enc() < limit).count();
                if usable > 2 { Choice::Below(limit) } else { Choice::Picked }
            }
        };
        (choice, inside)
    }

    /// Prefers a register that foreign code preserves, and whose changes survive a return.
    fn choose_pinned(&self, machine: &Machine) -> Option<Register> {
        let taken = self.link | self.set(&machine.convention.frame_pointer) | self.sole_members();
        [self.preserved, self.spare].into_iter().find_map(|set| {
            let free = (set & taken.invert()).into_iter();
            free.filter(|preg| preg.class() == RegClass::Int).last().map(|p| self.register(p))
        })
    }

    /// The registers that some operand cannot do without.
    pub fn sole_members(&self) -> PRegSet {
        let sole = self.classes.iter().filter(|class| class.1.len() == 1);
        sole.fold(PRegSet::empty(), |set, class| set | class.1)
    }

    pub fn set<'a>(&self, registers: impl IntoIterator<Item = &'a Register>) -> PRegSet {
        registers.into_iter().filter_map(|&register| self.preg(register)).collect()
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

    pub fn in_bank(&self, bank: BankId) -> PRegSet {
        self.all.into_iter().filter(|preg| preg.class() == class_of(bank)).collect()
    }

    pub fn choice(&self, class: ClassId) -> Choice {
        self.classes[class.index()].0
    }

    pub fn allocatable(&self, class: ClassId) -> PRegSet {
        self.classes[class.index()].1
    }

    /// What the allocator may use, when `reserved` is kept from it.
    pub fn environment(&self, reserved: PRegSet) -> MachineEnv {
        let by_class = |set: PRegSet| {
            [RegClass::Int, RegClass::Float, RegClass::Vector].map(|class| {
                let usable = (set & reserved.invert()).into_iter();
                usable.filter(|preg| preg.class() == class).collect()
            })
        };
        MachineEnv {
            preferred_regs_by_class: by_class(self.all & self.preserved.invert()),
            non_preferred_regs_by_class: by_class(self.preserved),
            scratch_by_class: [None; 3],
            fixed_stack_slots: Vec::new(),
        }
    }
}
