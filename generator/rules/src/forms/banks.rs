//! Tells from their use which register files hold integers, addresses, floats and vectors.

use super::cases::{Case, Split, tabulate};
use super::floats::{computes_doubles, single_box};
use crate::Gap;
use ccgen_ir::Ty;
use ccgen_model::{Action, BinaryOp, Expr, ExprId, FileId, FloatOp, Isa, Register, Terms};
use ccgen_tables::{Bank, BankId, Extension};
use std::collections::BTreeSet;

/// The allocator numbers at most this many registers of a class.
pub const MOST_ALLOCATABLE: usize = 63;
const MOST_BANKS: usize = 3;
/// A file with fewer registers holds flags or accumulators, not values.
const FEWEST_IN_BANK: usize = 4;

#[derive(Clone, Default)]
struct Usage {
    arithmetic: usize,
    addresses: usize,
    floats: usize,
    lanes: usize,
    /// The largest sets of registers that one operand reads, writes, and loads into.
    read: Vec<u16>,
    written: Vec<u16>,
    loaded: Vec<u16>,
    /// The registers, of any file, that hold the addresses from which it is loaded.
    bases: Vec<Register>,
}

/// The registers that hold values, and how they hold them. The members are those of a
/// [`Machine`](ccgen_tables::Machine).
#[derive(Clone, Debug, Default)]
pub struct Datapath {
    pub word: Ty,
    pub narrow: Extension,
    pub banks: Vec<Bank>,
    pub address_bank: BankId,
    pub float_bank: BankId,
    pub float_box: Option<u32>,
    /// The bank and the type of the vector registers.
    pub vectors: Option<(BankId, Ty)>,
}

/// The kinds of value that may have a bank of their own.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub floats: bool,
    /// Doubles, where the general registers are narrower.
    pub doubles: bool,
    pub vectors: bool,
}

impl Wanted {
    pub const ALL: Self = Self { floats: true, doubles: true, vectors: true };
    const INTEGERS: Self = Self { floats: false, doubles: false, vectors: false };
}

/// Whether a value is several results side by side.
pub fn has_lanes(terms: &Terms, value: ExprId) -> bool {
    let (mut pending, mut computed) = (vec![value], 0);
    while let Some(id) = pending.pop() {
        match terms[id].expr {
            expr @ (Expr::Concat(..) | Expr::ZeroExtend(_)) => pending.extend(expr.operands()),
            Expr::Slice(whole, _) if terms[whole].expr.operands().all(|it| terms.is_static(it)) => {
            }
            _ => computed += usize::from(terms.width(id) >= 8 && !terms.is_static(id)),
        }
    }
    computed > 1
}

/// Whether a value has lanes, or involves bits of its operands or its own past the lowest 64. A
/// scalar's instruction clears those, or keeps them.
pub fn exceeds_scalar(terms: &Terms, value: ExprId) -> bool {
    let is_kept = |id: ExprId| matches!(terms[id].expr, Expr::Slice(_, low) if low + terms.width(id) == terms.width(value));
    let low = match terms[value].expr {
        Expr::ZeroExtend(low) => low,
        Expr::Concat(high, low) if matches!(terms.width(low), 32 | 64) && is_kept(high) => low,
        _ => value,
    };
    let reads_upper = |&id: &ExprId| {
        let is_low_slice =
            matches!(terms[id].expr, Expr::Slice(_, start) if start + terms.width(id) <= 64);
        !is_low_slice
            && terms[id]
                .expr
                .operands()
                .any(|it| matches!(terms[it].expr, Expr::Param(_)) && terms.width(it) > 64)
    };
    // A scalar constant has been folded with the zeros above it.
    let is_small = terms.value(low).is_some_and(|constant| constant >> 64 == 0);
    terms.width(low) > 64 && !is_small
        || has_lanes(terms, low)
        || terms.graph.reachable([low]).iter().any(reads_upper)
}

impl Datapath {
    pub fn bank_of(&self, file: FileId) -> Option<BankId> {
        self.banks.iter().position(|bank| bank.file == file).map(BankId::new)
    }

    /// The widest scalar that a register holds.
    pub fn widest(&self) -> Ty {
        self.word.max(self.banks[self.float_bank.index()].ty)
    }

    pub fn is_allocatable(&self, register: Register) -> bool {
        let mut banks = self.banks.iter();
        banks.any(|bank| bank.file == register.file && bank.allocatable.contains(&register.index))
    }

    /// The same, with a register kept from the allocator.
    pub fn reserving(mut self, register: Register) -> Self {
        for bank in self.banks.iter_mut().filter(|bank| bank.file == register.file) {
            bank.allocatable.retain(|&index| index != register.index);
        }
        self
    }
}

/// The registers that an index can name, each with the value of the field that names it.
pub fn choices(case: &Case, terms: &Terms, index: ExprId, count: usize) -> Vec<(u16, u16)> {
    let wrap = |index: u128| (index % count as u128) as u16;
    match (terms.value(index), case.sole_field(terms, index)) {
        (Some(index), _) => vec![(wrap(index), 0)],
        (None, Some((_, values))) => {
            tabulate(terms, index, values).into_iter().map(wrap).zip(values.to_vec()).collect()
        }
        (None, None) => Vec::new(),
    }
}

fn survey(isa: &Isa, splits: &[Split]) -> Vec<Usage> {
    let mut usage = vec![Usage::default(); isa.files.len()];
    for Split { terms, cases, .. } in splits {
        let Some(case) = cases
            .iter()
            .max_by_key(|case| (case.effects.len().min(1), std::cmp::Reverse(case.settled.len())))
        else {
            continue;
        };
        let widen = |set: &mut Vec<u16>, file: FileId, index| {
            let mut found: Vec<u16> =
                choices(case, terms, index, isa[file].names.len()).iter().map(|c| c.0).collect();
            found.sort_unstable();
            found.dedup();
            if found.len() > set.len() {
                *set = found;
            }
        };
        let cone = |root| terms.graph.reachable([root]).into_iter().map(|id| terms[id].expr);
        let mut addresses = Vec::new();
        for id in terms.graph.reachable(case.roots()) {
            match terms[id].expr {
                Expr::Register(file, index) => widen(&mut usage[file.index()].read, file, index),
                Expr::Memory(address) => addresses.push(address),
                _ => {}
            }
        }
        for effect in &case.effects {
            let Action::Register { file, index, value, .. } = effect.action else { continue };
            let used = &mut usage[file.index()];
            widen(&mut used.written, file, index);
            let is_vector = has_lanes(terms, value);
            used.lanes += usize::from(is_vector);
            for expr in cone(value) {
                match expr {
                    Expr::Memory(address) => {
                        widen(&mut used.loaded, file, index);
                        for part in cone(address).filter(|_| isa[file].width >= 64) {
                            let Expr::Register(file, index) = part else { continue };
                            let named = choices(case, terms, index, isa[file].names.len());
                            used.bases.extend(
                                named.into_iter().map(|(index, _)| Register { file, index }),
                            );
                        }
                    }
                    _ if is_vector => {}
                    Expr::Float(FloatOp::ToSigned(_) | FloatOp::ToUnsigned(_), _) => {}
                    Expr::Float(..) => used.floats += 1,
                    Expr::Binary(_, a, _) if !terms.is_static(a) => used.arithmetic += 1,
                    _ => {}
                }
            }
        }
        for expr in addresses.into_iter().flat_map(cone) {
            if let Expr::Register(file, _) = expr {
                usage[file.index()].addresses += 1;
            }
        }
    }
    usage
}

fn bank(name: &str, file: FileId, ty: Ty, usage: &Usage) -> Bank {
    let loadable =
        |index: &u16| usage.loaded.len() < FEWEST_IN_BANK || usage.loaded.contains(index);
    let usable = usage.written.iter().copied().filter(|i| usage.read.contains(i) && loadable(i));
    Bank { name: name.into(), file, ty, allocatable: usable.collect() }
}

/// How the machine's 32-bit additions fill a 64-bit register.
fn narrow_extension(splits: &[Split], general: FileId) -> Extension {
    let mut zero_over_sign = 0;
    for Split { terms, cases, .. } in splits {
        for effect in cases.iter().take(1).flat_map(|case| &case.effects) {
            if let Action::Register { file, value, .. } = effect.action
                && let extension @ (Expr::ZeroExtend(sum) | Expr::SignExtend(sum)) =
                    terms[value].expr
                && matches!(terms[sum].expr, Expr::Binary(BinaryOp::Add | BinaryOp::Sub, ..))
                && (file, terms[sum].width) == (general, 32)
            {
                zero_over_sign += if matches!(extension, Expr::ZeroExtend(_)) { 1 } else { -1 };
            }
        }
    }
    if zero_over_sign > 0 { Extension::Zero } else { Extension::Sign }
}

/// The file of 8-bit registers in which a machine computes, if it does so there more than in any other.
pub fn byte_file(isa: &Isa) -> Option<FileId> {
    let files = (0..isa.files.len()).map(FileId::new).filter(|_| isa.address_width == 16);
    let narrow =
        files.clone().filter(|&it| isa[it].width == 8 && isa[it].names.len() >= 2 * FEWEST_IN_BANK);
    let bytes = narrow.max_by_key(|&it| isa[it].names.len())?;
    let usage = survey(isa, &super::split(isa, Some(bytes)));
    let mut wider = files.filter(|&it| isa[it].width > 8 && isa[it].names.len() >= FEWEST_IN_BANK);
    wider.all(|it| usage[it.index()].arithmetic < usage[bytes.index()].arithmetic).then_some(bytes)
}

/// The banks.
pub fn find_banks(isa: &Isa, splits: &[Split], wanted: Wanted) -> Result<Datapath, Gap> {
    let usage = survey(isa, splits);
    // Beside 32-bit addresses, narrower registers hold no values.
    let narrowest = if isa.address_width <= 16 { 16 } else { 32 };
    let best = |score: &dyn Fn(FileId, &Usage) -> usize| {
        let files = usage.iter().enumerate().map(|(n, used)| (FileId::new(n), used));
        let roomy = files.filter(|(file, used)| {
            isa[*file].width >= narrowest
                && isa[*file].part_of.is_none()
                && used.read.len().min(used.written.len()) >= FEWEST_IN_BANK
        });
        let scored = roomy.map(|(file, used)| (score(file, used), file));
        scored.filter(|found| found.0 > 0).rev().max_by_key(|found| found.0).map(|found| found.1)
    };
    let is_word = |file: FileId| matches!(isa[file].width, 16 | 32 | 64);
    let has_addresses = |used: &Usage| used.addresses > 0 || used.floats == 0;
    let general = best(&|file, used| {
        if is_word(file) { used.arithmetic * if has_addresses(used) { 4 } else { 1 } } else { 0 }
    });
    let Some(general) = general else {
        return Err(Gap::new(isa, format!("`{}` has no general registers", isa.name))
            .help(
            "compiled code needs a file of at least four 32- or 64-bit registers; with 16-bit addresses, four of 16 bits or ten of 8 bits will do",
        ));
    };
    let word =
        Ty::SCALARS.into_iter().find(|ty| ty.bits() == isa[general].width).unwrap_or_default();
    let wanted = if word == Ty::I16 { Wanted::INTEGERS } else { wanted };
    let mut datapath = Datapath { word, ..Datapath::default() };
    datapath.narrow = narrow_extension(splits, general);
    datapath.banks.push(bank("Gpr", general, word, &usage[general.index()]));
    let mut add = |name, file: Option<FileId>| {
        let Some(file) = file else { return BankId::GENERAL };
        let known = datapath.bank_of(file);
        known.unwrap_or_else(|| {
            let ty = if isa[file].width >= 64 { word } else { word.narrowest() };
            datapath.banks.push(bank(name, file, ty, &usage[file.index()]));
            BankId::new(datapath.banks.len() - 1)
        })
    };
    let stack_file = isa.abi.as_ref().and_then(|abi| abi.stack_pointer).map(|sp| sp.file);
    let address_bank = add(
        "Addr",
        best(&|file, used| {
            let weight = if Some(file) == stack_file { 1000 } else { 1 };
            if isa[file].width == word.bits() { used.addresses * weight } else { 0 }
        }),
    );
    let float_bank = add("Fpr", best(&|_, used| used.floats).filter(|_| wanted.floats));
    (datapath.address_bank, datapath.float_bank) = (address_bank, float_bank);
    if ![BankId::GENERAL, address_bank].contains(&float_bank) {
        let floats = &mut datapath.banks[float_bank.index()];
        if wanted.doubles && computes_doubles(splits, floats.file) {
            floats.ty = Ty::I64;
        }
        datapath.float_box =
            single_box(splits, floats.file).filter(|_| isa[floats.file].width == 64);
    }
    let type_of = |file| {
        Ty::VECTORS.into_iter().find(|ty| 8 * u32::from(ty.bytes()) == isa.register_bits(file))
    };
    let is_apart =
        |file| ![BankId::GENERAL, address_bank].map(Some).contains(&datapath.bank_of(file));
    let vectors =
        best(&|file, used| if is_apart(file) && type_of(file).is_some() { used.lanes } else { 0 });
    if let Some((file, ty)) =
        vectors.filter(|_| wanted.vectors).and_then(|file| Some((file, type_of(file)?)))
    {
        if datapath.bank_of(file).is_none() && datapath.banks.len() < MOST_BANKS {
            datapath.banks.push(bank("Vpr", file, ty, &usage[file.index()]));
        }
        datapath.vectors = datapath.bank_of(file).map(|bank| (bank, ty));
        // A vector unit may have base registers that no scalar access can name.
        let (bases, addresses) =
            (&usage[file.index()].bases, &mut datapath.banks[address_bank.index()]);
        let own = bases.iter().filter(|it| it.file == addresses.file).map(|it| it.index);
        if own.clone().all(|index| !addresses.allocatable.contains(&index)) {
            addresses.allocatable.extend(BTreeSet::from_iter(own));
        }
    }
    for bank in &mut datapath.banks {
        // A register that a callee keeps only a part of a scalar in is best left alone.
        let kept = |index| isa.abi.as_ref()?.saved_bits(Register { file: bank.file, index });
        let needed = if bank.ty.is_vector() { 0 } else { bank.ty.bits().into() };
        let usable =
            bank.allocatable.iter().filter(|&&it| kept(it).is_none_or(|bits| bits >= needed));
        bank.allocatable = usable.copied().collect();
        // The return address is often the last register, and must stay.
        let excess = bank.allocatable.len().saturating_sub(MOST_ALLOCATABLE);
        let end = bank.allocatable.len().saturating_sub(1);
        bank.allocatable.drain(end - excess..end);
    }
    Ok(datapath)
}
