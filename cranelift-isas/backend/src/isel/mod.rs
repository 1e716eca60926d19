//! Instruction selection: from the legal IR to the machine IR, by the machine's ISLE rules.
//!
//! Uses are visited before their definitions, so a pure node that every user has folded into its
//! own instruction is never asked for, and is dropped. A user that wants a value in a register is
//! given a virtual register at once, which becomes an alias of the real one when the definition is
//! selected.

mod accumulators;
mod assemble;
mod branches;
mod calls;
mod chains;
mod counted;
mod doubles;
mod flag_setters;
mod operands;
mod pace;
mod primitives;
mod probe;
mod stack;
mod terms;
mod twins;
mod usage;
mod values;

pub(crate) use probe::{Probe, select_straight_line};

use crate::mir::{
    self, Block, Direct, Inst, Label, Operand, Pseudo, RegSet, Registers, Span, StackPlace,
    Subtarget, VReg,
};
use crate::selection::Rules;
use crate::{Options, Reason, RulePlace};
use ccgen_ir::{BankId, BlockId, Cfg, Convention, Function, Op, Value};
use ccgen_model::{FileId, Register};
use ccgen_tables::{FormId, Machine};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::num::NonZeroU8;
use usage::{Usage, ValueUsage};

/// A register as rules pass it around, packed in a `u64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reg {
    Virtual(VReg),
    /// One that the allocator does not manage, such as the stack pointer.
    Fixed(Register),
}

impl From<Reg> for u64 {
    fn from(reg: Reg) -> u64 {
        match reg {
            Reg::Virtual(vreg) => vreg.0.into(),
            Reg::Fixed(Register { file, index }) => {
                1 << 32 | u64::from(file.0) << 16 | u64::from(index)
            }
        }
    }
}

impl From<u64> for Reg {
    fn from(bits: u64) -> Self {
        match u32::try_from(bits) {
            Ok(number) => Self::Virtual(VReg(number)),
            Err(_) => {
                Self::Fixed(Register { file: FileId((bits >> 16) as u16), index: bits as u16 })
            }
        }
    }
}

/// A constructor that a rule has called. It becomes an instruction once the rule is known to stand.
#[derive(Clone, Debug)]
struct Pending {
    form: FormId,
    /// For each input a [`Reg`], packed fields or a label.
    args: SmallVec<[u64; 4]>,
    /// The virtual register of the first output. The others follow it.
    outputs: u32,
    /// Whether it must directly follow the one before it.
    glued: bool,
    /// An input whose register its output takes, though the form would let them differ.
    tie: Option<u8>,
}

/// What is noted of each of the function's own blocks, to put the selected ones in order.
#[derive(Clone, Copy, Default)]
struct Links {
    /// The number of edges into it that were selected.
    entries: u32,
    /// The labels that were made while its exit was selected.
    made: Span,
    /// Whether it ends in a plain jump, so that its successor could be appended to it.
    ends_in_jump: bool,
}

/// The state of selection in one function. Rules call its methods.
pub struct Selector<'a> {
    subtarget: &'a Subtarget,
    machine: &'a Machine,
    registers: &'a Registers,
    rules: &'a dyn Rules,
    options: &'a Options,
    function: &'a mut Function,
    /// What each of its intrinsics stands for.
    directs: &'a [Direct],
    usage: Usage,
    probe: Option<Probe>,

    /// The code so far. Its blocks are indexed by label.
    code: mir::Function,
    links: Vec<Links>,
    /// The register in which each bank is expected to have each value.
    wanted: Vec<[VReg; 3]>,
    /// The register that each virtual register turned out to be.
    aliases: Vec<VReg>,
    /// The results of the call that is selected next; they directly follow it.
    results: SmallVec<[(Register, VReg); 2]>,
    /// The register of each result that is needed, by its carry chain and the number of its link.
    chain_results: FxHashMap<(Value, u64), VReg>,
    /// For a block whose parameters come from a `try_call`: the call, and whether it is a handler.
    landings: FxHashMap<BlockId, (u32, bool)>,
    stubs: FxHashMap<(NonZeroU8, u32), Label>,
    /// The loads that may trap and that another node's instruction performs.
    folded: Vec<bool>,

    block: BlockId,
    /// The block's instructions so far, last first.
    insts: Vec<Inst>,
    root: Value,
    here: ValueUsage,
    location: u32,
    fold_everything: bool,
    /// An operand that the current attempt may not fold. The root stands for all of them.
    barred: Value,
    /// The requests that the current attempt was the first to make, with what each replaced.
    asked: Vec<(Value, BankId, bool)>,
    /// The current rule's instructions, the writers of flags that wait, and the values it took whole.
    body: Vec<Pending>,
    flags: Vec<Pending>,
    taken: Vec<Value>,

    log: Vec<RulePlace>,
    failure: Option<Reason>,
}

/// Selects a function's instructions. Also gives the rules that fired, if they are logged.
pub(crate) fn select(
    subtarget: &Subtarget,
    rules: &dyn Rules,
    options: &Options,
    mut function: Function,
    cfg: &Cfg,
    directs: &[Direct],
) -> Result<(mir::Function, Vec<RulePlace>), Reason> {
    let mut selector =
        Selector { directs, ..Selector::new(subtarget, rules, options, &mut function) };
    selector.describe_frame()?;
    selector.find_landings();
    selector.place_counters();
    for table in 0..selector.function.tables.len() {
        let entries = selector.function.tables[table].iter().map(|id| Label(id.0)).collect();
        let label = selector.new_label();
        selector.code.tables.push(mir::JumpTable { label, entries });
    }
    for id in std::mem::take(&mut selector.usage.postorder) {
        selector.select_block(id, cfg);
        if let Some(reason) = selector.failure.take() {
            return Err(reason);
        }
    }
    selector.assemble();
    let (mut code, log) = (selector.code, selector.log);
    flag_setters::merge(subtarget, &mut code);
    accumulators::keep_sums(subtarget, &mut code);
    code.symbols = function.symbols;
    code.frame.stack_limit = function.stack_limit;
    Ok((code, log))
}

impl<'a> Selector<'a> {
    fn new(
        subtarget: &'a Subtarget,
        rules: &'a dyn Rules,
        options: &'a Options,
        function: &'a mut Function,
    ) -> Self {
        let nodes = function.nodes.len();
        let mut blocks = Vec::with_capacity(2 * function.blocks.len());
        blocks.resize_with(function.blocks.len(), Block::default);
        let code = mir::Function {
            blocks,
            banks: Vec::with_capacity(nodes * 2),
            operands: Vec::with_capacity(nodes * 2),
            calls: vec![mir::Call::default(); function.calls.len()],
            ..mir::Function::default()
        };
        Self {
            subtarget,
            machine: &subtarget.machine,
            registers: &subtarget.registers,
            rules,
            options,
            directs: &[],
            usage: Usage::new(function),
            probe: None,
            code,
            links: vec![Links::default(); function.blocks.len()],
            wanted: vec![[VReg::NONE; 3]; nodes],
            aliases: Vec::with_capacity(nodes * 2),
            results: SmallVec::new(),
            chain_results: FxHashMap::default(),
            landings: FxHashMap::default(),
            stubs: FxHashMap::default(),
            folded: vec![false; nodes],
            function,
            block: BlockId::default(),
            insts: Vec::with_capacity(64),
            root: Value::NONE,
            here: ValueUsage::default(),
            location: 0,
            fold_everything: false,
            barred: Value::NONE,
            asked: Vec::new(),
            body: Vec::new(),
            flags: Vec::new(),
            taken: Vec::new(),
            log: Vec::new(),
            failure: None,
        }
    }

    /// Notes what the frame phase must know, and reserves the frame pointer and the pinned register.
    fn describe_frame(&mut self) -> Result<(), Reason> {
        let (mut keeps_pointer, mut pins) =
            (self.options.preserve_frame_pointers, self.options.pinned_register);
        let frame = &mut self.code.frame;
        let mut has_vectors = false;
        for node in &self.function.nodes {
            has_vectors |= node.ty.is_vector();
            keeps_pointer |= node.op == Op::FramePointer;
            pins |= matches!(node.op, Op::GetPinned | Op::SetPinned);
            frame.reads_stack_pointer |= node.op == Op::StackPointer;
        }
        if keeps_pointer {
            let missing = || Reason::Unsupported("the ABI names no frame pointer".into());
            frame.pointer = Some(self.machine.convention.frame_pointer.ok_or_else(missing)?);
        }
        frame.convention = self.function.convention;
        frame.incoming_bytes = self.function.incoming_bytes;
        frame.local_bytes = self.function.frame_bytes;
        let pinned = self.registers.pinned.filter(|_| pins);
        self.code.reserved = self.registers.set(frame.pointer.into_iter().chain(pinned));
        self.size_registers(has_vectors);
        Ok(())
    }

    /// Settles how much of each register is copied, spilled and saved. Where floats share the vector
    /// registers, a function without vectors moves only as much as a float takes, if its callers allow.
    fn size_registers(&mut self, has_vectors: bool) {
        let (machine, code) = (self.machine, &mut self.code);
        code.frame.bank_types = self.subtarget.bank_types();
        let Some(unit) = machine.vectors else { return };
        let ty = &mut code.frame.bank_types[unit.bank.index()];
        let keeps_all = self.function.convention == Convention::PreserveAll;
        if has_vectors || keeps_all || unit.saved_bits > 8 * u16::from(ty.bytes()) {
            *ty = unit.ty;
        }
        // A vector would not survive a call in one of these.
        if has_vectors && unit.partly_saved && self.function.calls.iter().any(|it| it.leaves()) {
            code.reserved |= self.registers.preserved.in_bank(unit.bank);
        }
    }

    fn select_block(&mut self, id: BlockId, cfg: &Cfg) {
        let block = &mut self.function.blocks[id.index()];
        let body = std::mem::take(&mut block.body);
        // Another block may yet copy a return, but no other exit is read again.
        let exit = match &block.exit {
            exit @ (ccgen_ir::Exit::Return(_) | ccgen_ir::Exit::Trap(_)) => exit.clone(),
            _ => std::mem::take(&mut block.exit),
        };
        let mut selected = Block {
            label: Label(id.0),
            cold: block.cold,
            loop_depth: block.loop_depth,
            // Sums of many of these must stay exact enough to compare.
            frequency: cfg[id].frequency.clamp(1e-6, 1e12) as f32,
            location: block.exit_location,
            ..Block::default()
        };
        self.here = self.usage.exits[id.index()];
        self.location = block.exit_location;
        self.block = id;
        let labels = self.code.blocks.len();
        self.exit(&exit, cfg.chances(id), &mut selected);
        self.tag_counted(&exit);
        self.links[id.index()].made = Span::new(labels, self.code.blocks.len());
        for &value in body.iter().rev() {
            if self.is_needed(value) {
                self.backwards(|this| this.node_in_body(value));
            }
        }
        self.backwards(|this| this.entrance(id, &mut selected));
        selected.insts = self.insts.drain(..).rev().collect();
        self.code.blocks[id.index()] = selected;
    }

    /// Runs `emit`, whose instructions come before all that the block has so far.
    fn backwards(&mut self, emit: impl FnOnce(&mut Self)) {
        let start = self.insts.len();
        emit(self);
        self.flush(None);
        self.insts[start..].reverse();
    }

    /// Emits a pseudo instruction after the rule's instructions so far.
    fn pseudo(&mut self, pseudo: Pseudo, operands: impl IntoIterator<Item = Operand>) {
        let operands = self.operand_list(operands);
        let is_movable = matches!(
            pseudo,
            Pseudo::Address(_)
                | Pseudo::Constant(_)
                | Pseudo::StackAddress(StackPlace::Outgoing(_))
        );
        self.insts.push(Inst { is_movable, ..Inst::pseudo(pseudo, operands, self.location) });
    }

    fn operand_list(&mut self, operands: impl IntoIterator<Item = Operand>) -> Span {
        self.flush(None);
        let first = self.code.operands.len();
        self.code.operands.extend(operands);
        Span::new(first, self.code.operands.len())
    }

    fn fresh(&mut self, bank: BankId) -> VReg {
        self.code.banks.push(bank);
        self.aliases.push(VReg::NONE);
        VReg::new(self.aliases.len() - 1)
    }

    fn new_label(&mut self) -> Label {
        self.code.blocks.push(Block::default());
        Label::new(self.code.blocks.len() - 1)
    }

    fn allocatable(&self) -> RegSet {
        self.registers.all - self.code.reserved
    }

    /// Records the first failure, and gives a register to carry on with.
    fn fail(&mut self, reason: Reason) -> Reg {
        self.failure.get_or_insert(reason);
        Reg::Virtual(self.fresh(BankId::GENERAL))
    }
}
