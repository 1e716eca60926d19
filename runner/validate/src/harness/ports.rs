//! How each register gets a value before a case, and shows its value afterwards.
//!
//! Most are loaded and stored. The rest, such as flags and accumulators, go through a *setter* and a
//! *getter*: any instructions that compute them from the others, or the others from them. What
//! those do is taken from the description, so a setter need not reach every value.

use super::search::{Direction, Search};
use crate::random;
use crate::step::{Op, State};
use ccgen_model::{FileId, Isa, Register, mask};
use fastrand::Rng;
use rustc_hash::FxHashSet;

/// A file with more registers than this holds system registers, which are left alone.
const MOST_REGISTERS: usize = 128;

/// An instruction that sets registers which cannot be loaded.
#[derive(Clone)]
pub struct Setter {
    pub op: Op,
    /// The registers that are loaded for it.
    pub inputs: Vec<Register>,
    /// The register that it copies its input to, if it is a copy.
    pub copies_to: Option<Register>,
}

impl Setter {
    pub fn sets(&self, isa: &Isa, register: Register) -> bool {
        State::default().step(isa, &self.op, 0).written().any(|it| it == register)
    }
}

/// An instruction that shows a register which cannot be stored.
#[derive(Clone)]
pub struct Getter {
    pub op: Op,
    /// Where it leaves its result. Without one, it is a branch.
    pub result: Option<Register>,
    /// The registers that it shows.
    pub shows: Vec<Register>,
    /// Whether its result is just the one register that it shows.
    pub is_copy: bool,
}

/// The ways in and out, each list in the order in which its code runs.
#[derive(Clone, Default)]
pub struct Ports {
    pub setters: Vec<Setter>,
    pub loaded: Vec<Register>,
    pub stored: Vec<Register>,
    pub getters: Vec<Getter>,
}

/// The registers of a file, unless it is too large to be worth setting.
pub fn registers_of(isa: &Isa, file: FileId) -> impl Iterator<Item = Register> + use<> {
    let count = Some(isa[file].names.len()).filter(|&count| count <= MOST_REGISTERS);
    (0..count.unwrap_or(0) as u16).map(move |index| Register { file, index })
}

impl Ports {
    /// Ports for as many of `registers` as have any. `can` tells which are loaded or stored.
    pub fn find(
        search: &Search,
        registers: &[Register],
        can: impl Fn(Direction, Register) -> bool,
    ) -> Self {
        let all =
            |direction| Vec::from_iter(registers.iter().copied().filter(|&it| can(direction, it)));
        let mut ports =
            Self { loaded: all(Direction::Load), stored: all(Direction::Store), ..Self::default() };
        for &register in registers {
            if !ports.loaded.contains(&register) {
                ports.add_setters(search, register, registers);
            }
        }
        for &register in registers {
            if !ports.stored.contains(&register) {
                ports.add_getters(search, register);
            }
        }
        ports
    }

    /// The registers that each value of a case is loaded into, and those that it ends up in.
    pub fn inputs(&self) -> impl Iterator<Item = (Register, Option<Register>)> {
        let of_setters =
            self.setters.iter().flat_map(|it| it.inputs.iter().map(|&input| (input, it.copies_to)));
        of_setters.chain(self.loaded.iter().map(|&it| (it, Some(it))))
    }

    /// The places among [`Self::inputs`] from which a register gets its value.
    pub fn sources(&self, isa: &Isa, register: Register) -> impl Iterator<Item = usize> {
        let of_setters = self
            .setters
            .iter()
            .flat_map(move |it| std::iter::repeat_n(it.sets(isa, register), it.inputs.len()));
        let all = of_setters.chain(self.loaded.iter().map(move |&it| it == register));
        all.enumerate().filter(|it| it.1).map(|it| it.0)
    }

    /// The registers when a case starts, given a value for each of [`Self::inputs`].
    pub fn initial(&self, isa: &Isa, values: &[u128]) -> State {
        let (mut state, mut values) = (State::default(), values.iter().copied());
        state.registers.reserve(self.loaded.len() + 2 * self.setters.len());
        for setter in &self.setters {
            setter
                .inputs
                .iter()
                .zip(&mut values)
                .for_each(|(&it, value)| state.set(isa, it, value));
            state.apply(isa, &state.step(isa, &setter.op, 0));
        }
        self.loaded.iter().zip(values).for_each(|(&it, value)| state.set(isa, it, value));
        state
    }

    /// The number of bits that a case starts with known values in.
    pub fn known_bits(&self, isa: &Isa) -> u32 {
        self.known(isa).registers.values().map(|bits| bits.known.count_ones()).sum()
    }

    fn known(&self, isa: &Isa) -> State {
        self.initial(isa, &vec![0; self.inputs().count()])
    }

    fn add_setters(&mut self, search: &Search, register: Register, allowed: &[Register]) {
        let (isa, loaded) = (search.isa, self.loaded.clone());
        let missing = |ports: &Self| {
            mask(isa[register.file].width) & !ports.known(isa).get(isa, register).known
        };
        if missing(self) == 0 {
            return;
        }
        if let Some((op, from)) = search.copy((register, true), |it| loaded.contains(&it)) {
            return self.setters.push(Setter { op, inputs: vec![from], copies_to: Some(register) });
        }
        let mut candidates = Vec::new();
        for op in search.writers(register, |it| loaded.contains(&it)) {
            let outcome = State::default().step(isa, &op, 0);
            let own = outcome.writes.iter().filter(|it| it.register == register);
            let bits = own.fold(0, |all, write| all | write.mask);
            let setter = Setter { op, inputs: outcome.read().collect(), copies_to: None };
            // Its result must not depend on where it lies.
            let is_fixed = State::default().step(isa, &setter.op, 0x1230).writes == outcome.writes;
            if is_fixed && outcome.written().all(|it| allowed.contains(&it)) {
                candidates.push((variety(isa, &setter, &loaded), bits, setter));
            }
        }
        candidates.sort_by_key(|it| std::cmp::Reverse(it.0));
        for (_, bits, setter) in candidates {
            // A later setter may overwrite what a better one has set, so it goes first.
            if bits & missing(self) != 0 {
                self.setters.insert(0, setter);
            }
        }
    }

    fn add_getters(&mut self, search: &Search, register: Register) {
        let (isa, stored) = (search.isa, self.stored.clone());
        let shown = self.getters.iter().map(|it| revealed(isa, &it.op, register));
        let mut missing = shown.fold(mask(isa[register.file].width), |rest, bits| rest & !bits);
        if missing == 0 {
            return;
        }
        if let Some((op, to)) = search.copy((register, false), |it| stored.contains(&it)) {
            return self.getters.push(Getter {
                op,
                result: Some(to),
                shows: vec![register],
                is_copy: true,
            });
        }
        let known = self.known(isa);
        let readers = search.readers(register, |it| stored.contains(&it)).into_iter();
        let mut candidates = Vec::from_iter(readers.map(|op| (revealed(isa, &op, register), op)));
        // A result that also depends on unknown bits cannot be compared.
        let is_blurred = |op: &Op| known.unknown_read(isa, &known.step(isa, op, 0)).is_some();
        candidates
            .sort_by_cached_key(|it| (is_blurred(&it.1), std::cmp::Reverse(it.0.count_ones())));
        for (bits, mut op) in candidates {
            let outcome = known.step(isa, &op, 0);
            let result = outcome.written().next();
            let is_usable =
                outcome.read().all(|it| !stored.contains(&it) || self.loaded.contains(&it))
                    && (result.is_some() || search.aim(&mut op, 0x1000, 0x1010));
            if bits & missing != 0 && is_usable {
                missing &= !bits;
                let shows = outcome.read().filter(|it| !stored.contains(it)).collect();
                self.getters.push(Getter { op, result, shows, is_copy: false });
            }
        }
    }
}

/// How many different states a setter gives for some random inputs.
fn variety(isa: &Isa, setter: &Setter, loaded: &[Register]) -> usize {
    let (mut rng, mut state) = (Rng::with_seed(1), State::default());
    let results = (0..256).map(|_| {
        for &input in &setter.inputs {
            state.set(isa, input, random::integer(&mut rng, isa[input.file].width));
        }
        let writes = state.step(isa, &setter.op, 0).writes.into_iter();
        Vec::from_iter(writes.filter(|it| !loaded.contains(&it.register)).map(|it| it.value))
    });
    FxHashSet::from_iter(results).len()
}

/// The bits of `register` that can be told from the result of `op`: a change of one always changes
/// the result, and otherwise than a change of any other bit of a narrow register does.
fn revealed(isa: &Isa, op: &Op, register: Register) -> u128 {
    let result = |state: &State| {
        let outcome = state.step(isa, op, 0);
        outcome.writes.first().map_or(outcome.target().is_some().into(), |write| write.value)
    };
    let flipped = |state: &State, register, bit: u8| {
        let mut other = state.clone();
        other.set(isa, register, state.get(isa, register).value ^ 1 << bit);
        result(&other)
    };
    let width = isa[register.file].width;
    (1..=8).map(State::of_noise).fold(mask(width), |bits, state| {
        let reads = state.step(isa, op, 0).reads;
        if bits == 0 || reads.iter().all(|read| read.0 != register) {
            return 0;
        }
        let flags =
            reads.iter().map(|it| it.0).filter(|&it| it != register && isa[it.file].width <= 8);
        let flags = flags.flat_map(|it| (0..isa[it.file].width).map(move |bit| (it, bit)));
        let mut results = Vec::from_iter((0..width).map(|bit| flipped(&state, register, bit)));
        results.extend(flags.map(|(it, bit)| flipped(&state, it, bit)).chain([result(&state)]));
        let is_unique =
            |&bit: &u8| results.iter().filter(|&&it| it == results[usize::from(bit)]).count() == 1;
        bits & (0..width).filter(is_unique).fold(0, |all, bit| all | 1 << bit)
    })
}
