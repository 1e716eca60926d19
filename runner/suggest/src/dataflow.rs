//! The code that ran, as basic blocks in which each value is linked to its readers.
//!
//! Liveness goes by the edges between blocks that ran. It may miss a reader on a path that did not,
//! which only makes an estimate too high.

use crate::Run;
use ccgen_model::{
    Decoder, Environment, Expr, ExprId, FieldId, InstructionId, Isa, Register, State, Terms,
};
use ccgen_tables::Machine;
use rustc_hash::{FxHashMap, FxHashSet};

/// A block is cut after so many instructions, which bounds the search in it.
const LONGEST_BLOCK: usize = 512;

/// An instruction of the program. Its terms read `Param(n)` for the register in `reads[n]`.
pub struct Step {
    pub address: u64,
    pub instruction: InstructionId,
    pub reads: Vec<Source>,
    pub writes: Vec<Write>,
    /// Addresses, each with the value that goes there.
    pub stores: Vec<(ExprId, ExprId)>,
    pub loads: usize,
    pub jump: Option<Jump>,
    /// Whether it does something that the members above do not tell.
    pub is_opaque: bool,
}

/// A register, and the step of the same block that last wrote it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Source {
    pub register: Register,
    pub step: Option<usize>,
}

pub struct Write {
    pub register: Register,
    pub value: ExprId,
    /// The steps of the block that read it.
    pub readers: Vec<usize>,
    /// Whether a later block may.
    pub escapes: bool,
}

impl Write {
    pub fn is_live(&self) -> bool {
        self.escapes || !self.readers.is_empty()
    }
}

#[derive(Clone, Copy)]
pub struct Jump {
    pub condition: Option<ExprId>,
    /// Where it goes, unless that is computed.
    pub target: Option<u64>,
}

pub struct Block {
    pub runs: u64,
    pub steps: Vec<Step>,
    /// The address after its last instruction.
    end: u64,
}

pub struct Dataflow {
    pub terms: Terms,
    pub blocks: Vec<Block>,
}

/// An instruction at its address, whose registers become parameters.
struct Operands<'a> {
    fields: &'a [u64],
    address: u64,
    registers: Vec<Register>,
    reads_pc: bool,
}

impl Environment for Operands<'_> {
    fn field(&mut self, terms: &mut Terms, field: FieldId, width: u8) -> ExprId {
        terms.constant(self.fields[field.index()].into(), width)
    }

    fn pc(&mut self, terms: &mut Terms, width: u8) -> ExprId {
        self.reads_pc = true;
        terms.constant(self.address.into(), width)
    }

    fn register(&mut self, terms: &mut Terms, register: Register, width: u8) -> ExprId {
        if !self.registers.contains(&register) {
            self.registers.push(register);
        }
        let number = self.registers.iter().take_while(|&&other| other != register).count();
        terms.node(Expr::Param(number as u8), width)
    }
}

fn step(isa: &Isa, terms: &mut Terms, id: InstructionId, fields: &[u64], address: u64) -> Step {
    let mut operands = Operands { fields, address, registers: Vec::new(), reads_pc: false };
    let mut state = State::default();
    state.run(isa, terms, &isa[id], &mut operands);
    let jump = state.jumps.first().map(|&(condition, target)| Jump {
        condition,
        target: terms.value(target).map(|target| target as u64),
    });
    let is_opaque = state.opaque
        || !state.raises.is_empty()
        || state.jumps.len() > 1
        || state.stores.iter().any(|store| store.guard.is_some())
        || operands.registers.len() > u8::MAX.into()
        || operands.reads_pc && jump.is_none();
    let write =
        |&(register, value): &_| Write { register, value, readers: Vec::new(), escapes: false };
    Step {
        address,
        instruction: id,
        reads: operands.registers.iter().map(|&register| Source { register, step: None }).collect(),
        writes: state.writes.iter().map(write).collect(),
        stores: state.stores.iter().map(|store| (store.address, store.value)).collect(),
        loads: terms.loads(state.roots()),
        jump,
        is_opaque,
    }
}

impl Dataflow {
    pub fn new(machine: &Machine, decoder: &Decoder, run: &Run) -> Self {
        let (isa, mut terms) = (&machine.isa, Terms::normalising());
        let mut segments = run.executable.segments();
        segments.retain(|segment| segment.executable);
        let mut steps = Vec::new();
        for &(address, _, runs) in &run.counts.by_address {
            let bytes = segments.iter().find_map(|segment| {
                let offset = usize::try_from(address.checked_sub(segment.address)?).ok()?;
                segment.bytes.get(offset..).filter(|rest| !rest.is_empty())
            });
            if let Some(decoded) = bytes.and_then(|bytes| decoder.decode(isa, bytes)) {
                steps.push((
                    runs,
                    step(isa, &mut terms, decoded.instruction, &decoded.fields, address),
                ));
            }
        }
        let mut blocks = cut(isa, steps);
        let live_out = liveness(machine, run, &blocks);
        blocks.iter_mut().zip(live_out).for_each(|(block, live)| link(block, &live));
        Self { terms, blocks }
    }
}

fn cut(isa: &Isa, steps: Vec<(u64, Step)>) -> Vec<Block> {
    let targets: FxHashSet<u64> = steps.iter().filter_map(|it| it.1.jump?.target).collect();
    let (mut blocks, mut room) = (Vec::<Block>::new(), 0);
    for (runs, step) in steps {
        let goes_on = |block: &Block| (block.runs, block.end) == (runs, step.address);
        if room == 0 || targets.contains(&step.address) || !blocks.last().is_some_and(goes_on) {
            blocks.push(Block { runs, steps: Vec::new(), end: step.address });
            room = LONGEST_BLOCK;
        }
        let instruction = &isa[step.instruction];
        room -= 1;
        if step.jump.is_some() {
            room = room.min(instruction.timing.branch_delay.into());
        }
        if let Some(block) = blocks.last_mut() {
            block.end += u64::from(instruction.bytes);
            block.steps.push(step);
        }
    }
    blocks
}

type Registers = FxHashSet<Register>;

/// For each block, the blocks that may follow it, and what is read if it leaves for an unknown place.
fn successors(machine: &Machine, run: &Run, blocks: &[Block]) -> Vec<(Vec<usize>, Vec<Register>)> {
    let starts: FxHashMap<u64, usize> =
        blocks.iter().map(|it| it.steps[0].address).zip(0..).collect();
    let convention = &machine.convention;
    let last_jump = |block: &Block| {
        let step = block.steps.iter().rfind(|step| step.jump.is_some())?;
        // A call leaves its return address somewhere.
        Some((step.jump?, !step.writes.is_empty() || !step.stores.is_empty()))
    };
    let known = |block: &Block| {
        let jump = last_jump(block);
        let goes_on = jump.is_none_or(|(jump, calls)| calls || jump.condition.is_some());
        let addresses =
            goes_on.then_some(block.end).into_iter().chain(jump.and_then(|it| it.0.target));
        Vec::from_iter(addresses.filter_map(|address| starts.get(&address).copied()))
    };
    let mut all = Vec::from_iter(blocks.iter().map(|block| (known(block), Vec::new())));
    let reached: FxHashSet<usize> = all.iter().flat_map(|it| it.0.iter().copied()).collect();
    let functions = run.executable.functions();
    for (block, (next, unknown)) in blocks.iter().zip(&mut all) {
        let Some((Jump { target: None, .. }, calls)) = last_jump(block) else { continue };
        unknown.extend(
            if calls { &convention.arguments[..] } else { &convention.results[..] }
                .iter()
                .flatten(),
        );
        // It may go through a table, to any block of its function that nothing else leads to.
        let place = functions.partition_point(|it| it.1.start <= block.steps[0].address);
        if let Some((_, code)) = functions[..place].last().filter(|_| !calls) {
            let first = blocks.partition_point(|it| it.steps[0].address <= code.start);
            let last = blocks.partition_point(|it| it.steps[0].address < code.end);
            next.extend((first..last).filter(|other| !reached.contains(other)));
        }
    }
    all
}

/// The registers that are live after each block.
fn liveness(machine: &Machine, run: &Run, blocks: &[Block]) -> Vec<Registers> {
    let (mut live_out, mut predecessors) = (Vec::new(), vec![Vec::new(); blocks.len()]);
    let mut pending = Vec::new();
    for (at, (next, unknown)) in successors(machine, run, blocks).into_iter().enumerate() {
        next.into_iter().for_each(|next| predecessors[next].push(at));
        pending.extend(unknown.into_iter().map(|register| (at, register)));
        live_out.push(Registers::default());
    }
    let mut written = vec![Registers::default(); blocks.len()];
    for (at, block) in blocks.iter().enumerate() {
        for step in &block.steps {
            for read in step.reads.iter().filter(|read| !written[at].contains(&read.register)) {
                pending.extend(predecessors[at].iter().map(|&before| (before, read.register)));
            }
            written[at].extend(step.writes.iter().map(|write| write.register));
        }
    }
    while let Some((at, register)) = pending.pop() {
        if live_out[at].insert(register) && !written[at].contains(&register) {
            pending.extend(predecessors[at].iter().map(|&before| (before, register)));
        }
    }
    live_out
}

fn link(block: &mut Block, live_out: &Registers) {
    let mut writers = FxHashMap::<Register, (usize, usize)>::default();
    for at in 0..block.steps.len() {
        let (earlier, rest) = block.steps.split_at_mut(at);
        for read in &mut rest[0].reads {
            if let Some(&(step, write)) = writers.get(&read.register) {
                read.step = Some(step);
                earlier[step].writes[write].readers.push(at);
            }
        }
        writers
            .extend(rest[0].writes.iter().zip(0..).map(|(it, write)| (it.register, (at, write))));
    }
    for (register, (step, write)) in writers {
        block.steps[step].writes[write].escapes = live_out.contains(&register);
    }
}
