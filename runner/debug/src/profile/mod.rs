//! Where a program's cycles go. Nothing is sampled: every instruction is counted.

mod follow;
mod loops;

use crate::lines::{Line, LineTable};
use ccgen_model::Isa;
use ccgen_object::Executable;
use ccgen_sim::{Ending, Process};
use follow::Trace;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use std::collections::BTreeMap;

/// What the counts call code that has no symbol: the return from a host call.
pub const HOST: &str = "<host>";

/// What some code cost.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Cost {
    /// The instructions executed.
    pub instructions: u64,
    /// All its cycles.
    pub cycles: u64,
    /// Those in which an instruction waited for an operand or an issue slot.
    pub stall_cycles: u64,
    /// Those that were lost after jumps and taken branches.
    pub branch_penalty_cycles: u64,
}

impl std::ops::AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.instructions += other.instructions;
        self.cycles += other.cycles;
        self.stall_cycles += other.stall_cycles;
        self.branch_penalty_cycles += other.branch_penalty_cycles;
    }
}

/// A line of source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[allow(missing_docs)]
pub struct Source {
    pub file: String,
    pub line: u32,
}

/// Something, and what it cost.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Costed<T> {
    #[serde(flatten)]
    pub what: T,
    #[serde(flatten)]
    pub cost: Cost,
}

/// A function, or an instruction of the description.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[allow(missing_docs)]
pub struct Named {
    pub name: String,
}

/// An instruction of the program.
#[derive(Clone, Debug, Serialize)]
pub struct Instruction {
    /// Where it is.
    pub address: u64,
    /// Its name in the description.
    pub name: String,
    /// Its assembly.
    pub text: String,
    /// Where it jumps or branches to, if its fields say so.
    pub target: Option<u64>,
    /// The function that holds it.
    pub function: String,
    /// The line that it came from.
    pub source: Option<Source>,
}

/// A loop. Its cost takes in that of the loops within it, and not that of the functions it calls.
#[derive(Clone, Debug, Serialize)]
pub struct Loop {
    /// The function that holds it.
    pub function: String,
    /// The address at which each iteration starts.
    pub header: u64,
    /// The first of its lines in the file that has most of its instructions.
    pub source: Option<Source>,
    /// How often the header ran.
    pub iterations: u64,
    /// Whether it holds no other loop.
    pub is_innermost: bool,
    /// Its instructions, as places in [`Profile::addresses`].
    #[serde(skip)]
    pub body: Vec<usize>,
}

/// A function, as it is reached by one chain of calls.
#[derive(Clone, Debug, Serialize)]
pub struct Call {
    /// The function's name.
    pub function: String,
    /// Its caller, which comes earlier in [`Profile::calls`].
    pub caller: Option<usize>,
    /// Its cycles with those of its callees. An instruction's are divided among the chains that reach
    /// it by how often it ran in each.
    pub cycles: u64,
}

/// A run, summed in several ways. A list has the most cycles first, unless it says otherwise.
#[derive(Clone, Debug, Serialize)]
pub struct Profile {
    /// The whole run.
    #[serde(flatten)]
    pub total: Cost,
    /// Each function, without those that it calls.
    pub functions: Vec<Costed<Named>>,
    /// Each loop.
    pub loops: Vec<Costed<Loop>>,
    /// Each line of source.
    pub lines: Vec<Costed<Source>>,
    /// Each instruction of the description.
    pub mix: Vec<Costed<Named>>,
    /// Each instruction of the program that ran, by address.
    pub addresses: Vec<Costed<Instruction>>,
    /// The call tree.
    pub calls: Vec<Call>,
}

/// Sums the costs of the instructions that have the same key, and ranks the sums.
fn ranked<K: Ord>(
    all: &[Costed<Instruction>],
    key: impl Fn(&Instruction) -> Option<K>,
) -> Vec<Costed<K>> {
    let mut sums = BTreeMap::<K, Cost>::new();
    for (key, cost) in all.iter().filter_map(|it| Some((key(&it.what)?, it.cost))) {
        *sums.entry(key).or_default() += cost;
    }
    let mut sums = Vec::from_iter(sums.into_iter().map(|(what, cost)| Costed { what, cost }));
    sums.sort_by_key(|it| std::cmp::Reverse(it.cost.cycles));
    sums
}

impl Profile {
    /// Runs a loaded program to its end, or for `limit` instructions.
    pub fn record(
        isa: &Isa,
        executable: &Executable,
        lines: &LineTable,
        process: &mut Process,
        limit: u64,
    ) -> (Self, Ending) {
        let (names, ranges): (Vec<_>, Vec<_>) = executable.functions().into_iter().unzip();
        let (trace, ending) = Trace::record(isa, process, &ranges, limit);
        let name = |function: usize| names.get(function).copied().unwrap_or(HOST).to_owned();
        let counts = process.simulator().counts();
        let costs = FxHashMap::from_iter(counts.costs);
        let mut runs = FxHashMap::<u64, u64>::default();
        counts.by_address.iter().for_each(|it| *runs.entry(it.0).or_default() += it.2);

        let mut addresses = Vec::new();
        for site in &trace.sites {
            for (address, decoded) in &site.instructions {
                let Some(instructions) = runs.remove(address) else { continue };
                let source = |Line { file, number }| Source {
                    file: lines.files[file].clone(),
                    line: number,
                };
                let what = Instruction {
                    address: *address,
                    name: isa[decoded.instruction].name.clone(),
                    text: isa.print(decoded.instruction, &decoded.fields, *address),
                    target: follow::direct_target(isa, *address, decoded),
                    function: name(site.function),
                    source: lines.at(*address).map(source),
                };
                let it = costs.get(address).copied().unwrap_or_default();
                let (stall_cycles, branch_penalty_cycles) = (it.stalls, it.branch_penalties);
                let cost =
                    Cost { instructions, cycles: it.cycles, stall_cycles, branch_penalty_cycles };
                addresses.push(Costed { what, cost });
            }
        }
        addresses.sort_by_key(|it| it.what.address);
        let mut total = Cost::default();
        addresses.iter().for_each(|it| total += it.cost);
        let profile = Self {
            total,
            functions: ranked(&addresses, |it| Some(Named { name: it.function.clone() })),
            loops: summed_loops(&trace, &addresses),
            lines: ranked(&addresses, |it| it.source.clone()),
            mix: ranked(&addresses, |it| Some(Named { name: it.name.clone() })),
            calls: calls(&trace, &addresses, name),
            addresses,
        };
        (profile, ending)
    }
}

/// The places in `addresses` of a site's instructions.
fn places(addresses: &[Costed<Instruction>], site: &follow::Site) -> std::ops::Range<usize> {
    let [start, end] =
        [site.pc, site.end].map(|at| addresses.partition_point(|it| it.what.address < at));
    start..end
}

fn summed_loops(trace: &Trace, addresses: &[Costed<Instruction>]) -> Vec<Costed<Loop>> {
    let found = loops::find(&trace.sites);
    let headers = FxHashSet::from_iter(found.iter().map(|it| it.0));
    let summed = found.iter().filter_map(|(header, sites)| {
        let body = Vec::from_iter(sites.iter().flat_map(|&it| places(addresses, &trace.sites[it])));
        let (mut cost, mut files) = (Cost::default(), BTreeMap::<&str, (usize, &Source)>::new());
        for it in body.iter().map(|&at| &addresses[at]) {
            cost += it.cost;
            if let Some(source) = &it.what.source {
                let (count, first) = files.entry(&source.file).or_insert((0, source));
                (*count, *first) = (*count + 1, source.min(first));
            }
        }
        let first = &addresses[places(addresses, &trace.sites[*header]).next()?];
        let what = Loop {
            function: first.what.function.clone(),
            header: first.what.address,
            source: files.into_values().max().map(|it| it.1.clone()),
            iterations: first.cost.instructions,
            is_innermost: sites.iter().all(|it| it == header || !headers.contains(it)),
            body,
        };
        Some(Costed { what, cost })
    });
    let mut summed = Vec::from_iter(summed);
    summed.sort_by_key(|it| std::cmp::Reverse(it.cost.cycles));
    summed
}

fn calls(
    trace: &Trace,
    addresses: &[Costed<Instruction>],
    name: impl Fn(usize) -> String,
) -> Vec<Call> {
    let call =
        |it: &follow::Context| Call { function: name(it.function), caller: it.parent, cycles: 0 };
    let mut calls = Vec::from_iter(trace.contexts.iter().map(call));
    for site in &trace.sites {
        let mut cycles: u64 =
            addresses[places(addresses, site)].iter().map(|it| it.cost.cycles).sum();
        let mut runs: u64 = site.runs.iter().map(|it| it.1).sum();
        // Dividing what is left each time loses nothing to rounding.
        for &(context, count) in &site.runs {
            let share = (u128::from(cycles) * u128::from(count) / u128::from(runs)) as u64;
            calls[context].cycles += share;
            (cycles, runs) = (cycles - share, runs - count);
        }
    }
    for at in (0..calls.len()).rev() {
        if let Call { caller: Some(caller), cycles, .. } = calls[at] {
            calls[caller].cycles += cycles;
        }
    }
    calls
}
