//! Instruction selection.
//!
//! Uses are visited before their definitions, so a pure node that every user has folded into its
//! own instruction is never asked for, and is dropped.

mod assemble;
mod branches;
mod calls;
mod operands;
mod terms;
mod usage;
mod values;

use crate::backend::Tables;
use crate::code::Label;
use crate::registers::{Registers, class_of};
use crate::selection::Rules;
use crate::vcode::{Block, Kind, Reg, Step, Unit, VCode};
use crate::{Options, Reason, RulePlace};
use ccgen_ir::{BlockId, Exit, Function, Value};
use ccgen_model::Register;
use ccgen_tables::{BankId, Machine};
use regalloc2::{PRegSet, VReg};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::num::NonZeroU8;
use usage::{Facts, Usage};

/// Marks the absence of a virtual register.
const NONE: u32 = u32::MAX;

/// The state of selection in one function. Rules call its methods.
pub struct Selector<'a> {
    /// Where snippets come from; none while one is being selected.
    snippets: Option<&'a Tables>,
    machine: &'a Machine,
    registers: &'a Registers,
    rules: &'a dyn Rules,
    options: &'a Options,
    reserved: PRegSet,
    function: &'a mut Function,
    usage: Usage,
    /// The code so far. Its blocks are indexed by label, and its units are in no order.
    code: VCode,
    /// The register in which each bank is expected to have each value.
    wanted: Vec<[u32; 3]>,
    /// The register that each virtual register turned out to be.
    aliases: Vec<u32>,
    /// The registers in which the results of each call arrive.
    results: Vec<SmallVec<[(Register, u32); 2]>>,
    /// For a block whose parameters come from a `try_call`: the call, and whether it is a handler.
    landings: FxHashMap<BlockId, (u32, bool)>,
    traps: FxHashMap<(NonZeroU8, u32), Label>,
    /// The loads that may trap and that another node's instruction performs.
    folded: Vec<bool>,

    block: BlockId,
    root: Value,
    here: Facts,
    location: u32,
    fold_everything: bool,
    /// An operand that the current attempt may not fold.
    barred: Value,
    /// The requests that the current attempt was the first to make, with what each replaced.
    asked: Vec<(Value, BankId, bool)>,
    /// The current rule's steps, the writers of flags that wait, and the values it took whole.
    body: Vec<Step>,
    flags: Vec<Step>,
    taken: Vec<Value>,

    log: Vec<RulePlace>,
    failure: Option<Reason>,
}

/// Code without control flow, on virtual registers.
pub(crate) struct StraightLine {
    pub steps: Vec<Step>,
    pub parameters: Vec<Option<u32>>,
    pub result: Option<u32>,
}

impl<'a> Selector<'a> {
    pub(crate) fn new(
        backend: &'a Tables,
        options: &'a Options,
        reserved: PRegSet,
        function: &'a mut Function,
    ) -> Self {
        let nodes = function.nodes.len();
        let mut blocks = Vec::with_capacity(2 * function.blocks.len());
        blocks.resize_with(function.blocks.len(), Block::default);
        let code = VCode {
            blocks,
            banks: Vec::with_capacity(nodes * 2),
            clobbers: vec![PRegSet::empty(); function.calls.len()],
            units: Vec::with_capacity(nodes),
            steps: Vec::with_capacity(nodes),
            operands: Vec::with_capacity(nodes * 2),
            ..VCode::default()
        };
        Self {
            snippets: Some(backend),
            machine: &backend.machine,
            registers: &backend.registers,
            rules: &*backend.rules,
            options,
            reserved,
            usage: Usage::new(function),
            code,
            wanted: vec![[NONE; 3]; nodes],
            aliases: Vec::with_capacity(nodes * 2),
            results: crate::lists::defaults(function.calls.len()),
            landings: FxHashMap::default(),
            traps: FxHashMap::default(),
            folded: vec![false; nodes],
            function,
            block: BlockId::default(),
            root: Value::NONE,
            here: Facts::default(),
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

    /// Selects the whole function. Also gives the rules that fired, if they are logged.
    pub(crate) fn function(mut self) -> Result<(VCode, Vec<RulePlace>), Reason> {
        self.find_landings();
        for table in 0..self.function.tables.len() {
            let entries = self.function.tables[table].iter().map(|id| Label(id.0)).collect();
            let label = self.new_label();
            self.code.tables.push((label, entries));
        }
        for id in std::mem::take(&mut self.usage.postorder) {
            self.block(id);
            if let Some(reason) = self.failure.take() {
                return Err(reason);
            }
        }
        self.assemble()?;
        Ok((self.code, self.log))
    }

    /// Selects a function of one block, leaving its parameters and its result in no fixed place.
    pub(crate) fn straight_line(mut self) -> Result<StraightLine, Reason> {
        self.snippets = None;
        let block = self.function.blocks[self.function.layout[0].index()].clone();
        let result = match &block.exit {
            Exit::Return(results) if !results.is_empty() => {
                let (register, value) = results[0];
                Some(self.want(value, self.registers.bank(register)?))
            }
            _ => None,
        };
        for &value in block.body.iter().rev() {
            self.backwards(|this| this.node_in_body(value));
        }
        let mut parameters = Vec::new();
        for &value in &block.parameters {
            let is_used = self.is_wanted(value);
            self.backwards(|this| parameters.push(Some(this.parameter(value)).filter(|_| is_used)));
        }
        let mut steps = Vec::new();
        for unit in self.code.units.iter().rev() {
            let Kind::Steps(range, _) = &unit.kind else {
                return Err(Reason::internal("frame code needs more than plain instructions"));
            };
            steps.extend_from_slice(&self.code.steps[crate::vcode::span(range)]);
        }
        steps.iter_mut().for_each(|step| self.resolve_step(step));
        let result = result.map(|number| self.resolve(number));
        self.failure.map_or(Ok(StraightLine { steps, parameters, result }), Err)
    }

    fn block(&mut self, id: BlockId) {
        let block = &mut self.function.blocks[id.index()];
        let (exit, body) = (block.exit.clone(), std::mem::take(&mut block.body));
        let mut part = Block {
            label: Label(id.0),
            cold: block.cold,
            loop_depth: block.loop_depth,
            ..Block::default()
        };
        self.here = self.usage.exits[id.index()];
        self.location = block.exit_location;
        self.block = id;
        let start = self.exit(&exit, &mut part);
        for &value in body.iter().rev() {
            self.backwards(|this| this.node_in_body(value));
        }
        self.backwards(|this| this.entrance(id, &mut part));
        self.code.units[start..].reverse();
        part.units = start as u32..self.code.units.len() as u32;
        self.code.blocks[id.index()] = part;
    }

    /// Runs `emit`, whose units come before all that the block has so far.
    fn backwards(&mut self, emit: impl FnOnce(&mut Self)) {
        let start = self.code.units.len();
        emit(self);
        if !self.body.is_empty() {
            self.flush(None, false);
        }
        self.code.units[start..].reverse();
    }

    /// Ends a unit whose operands start at `first`.
    fn close(&mut self, kind: Kind, first: usize) {
        let operands = first as u32..self.code.operands.len() as u32;
        self.code.units.push(Unit { kind, operands, location: self.location });
    }

    /// Emits a unit after the steps so far.
    fn unit(&mut self, kind: Kind, operands: impl IntoIterator<Item = regalloc2::Operand>) {
        self.flush(None, false);
        let first = self.code.operands.len();
        self.code.operands.extend(operands);
        self.close(kind, first);
    }

    fn fresh(&mut self, bank: BankId) -> u32 {
        self.code.banks.push(bank);
        self.aliases.push(NONE);
        self.aliases.len() as u32 - 1
    }

    fn vreg(&self, number: u32) -> VReg {
        VReg::new(number as usize, class_of(self.code.banks[number as usize]))
    }

    fn new_label(&mut self) -> Label {
        self.code.blocks.push(Block::default());
        Label::new(self.code.blocks.len() - 1)
    }

    /// Records the first failure, and gives a register to carry on with.
    fn fail(&mut self, reason: Reason) -> Reg {
        self.failure.get_or_insert(reason);
        Reg::Virtual(self.fresh(BankId::GENERAL))
    }
}
