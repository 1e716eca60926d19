//! Structured control flow to blocks.

use super::Translator;
use super::fuel::{Account, Toll};
use crate::emitter::{Values, block_arguments};
use crate::value::Ty;
use crate::{Error, Goal, trap};
use cranelift_codegen::ir::{Block, InstBuilder, JumpTableData, Type, Value};
use smallvec::{SmallVec, smallvec};
use wasmparser::{BlockType, BrTable, Catch, Operator};

type Types = SmallVec<[Type; 4]>;

/// An open construct.
pub struct Frame {
    kind: Kind,
    /// Where a branch to it goes. Until there is such a branch, its end needs no block.
    label: Option<Block>,
    /// What such a branch carries.
    carried: Types,
    /// The height of the stack under its parameters.
    height: usize,
    /// What was owed on entry to the innermost loop that it is, or is within.
    owed_outside_loop: Option<i64>,
    /// The innermost `try_table` that it is, or is within.
    handler: Option<usize>,
    /// The accounts of the branches to its end, joined.
    account: Option<Account>,
}

enum Kind {
    Block,
    /// A loop, with its place among the tolls if it has one.
    Loop(Option<usize>),
    /// The first arm of an `if`, with the block, the parameters and the account of the second.
    Then(Block, Values, Account),
    /// A `try_table`, with its landing pad once something in it may throw.
    Try(Vec<Catch>, Option<Block>),
}

impl Translator<'_> {
    /// Translates an operator, if it is one of control flow.
    pub(super) fn control(&mut self, operator: &Operator) -> Result<bool, Error> {
        match *operator {
            Operator::Unreachable => {
                self.e.ins().trap(trap::UNREACHABLE);
                self.dead = Some(0);
            }
            Operator::Block { blockty } => {
                let (parameters, results) = self.block_type(blockty);
                self.open(Kind::Block, parameters.len(), results);
            }
            Operator::Loop { blockty } => {
                let (parameters, _) = self.block_type(blockty);
                self.settle_if_large();
                let may_prepay = self.e.plan.options.goal == Goal::Speed;
                let entry = may_prepay.then(|| self.pay_and_test(0)).flatten();
                self.open(
                    Kind::Loop(entry.map(|_| self.tolls.len())),
                    parameters.len(),
                    parameters,
                );
                let (label, values) = self.label(self.frames.len() - 1);
                self.tolls.extend(entry.map(|entry| Toll { header: label, entry, turn: None }));
                self.e.jump(label, &values);
                self.account.is_changed = true;
                self.enter_label(self.frames.len() - 1);
            }
            Operator::TryTable { ref try_table } => {
                let (parameters, results) = self.block_type(try_table.ty);
                self.open(Kind::Try(try_table.catches.clone(), None), parameters.len(), results);
            }
            Operator::If { blockty } => self.open_if(blockty),
            Operator::Else => self.second_arm(),
            Operator::End => self.close(),
            Operator::Br { relative_depth } => self.jump(relative_depth),
            Operator::BrIf { relative_depth } => {
                let (condition, holds) = self.pop_condition();
                self.jump_if(condition, holds, relative_depth);
            }
            Operator::BrOnNull { relative_depth } => {
                let reference = self.pop();
                self.jump_if(reference, false, relative_depth);
                self.stack.push(reference);
            }
            Operator::BrOnNonNull { relative_depth } => {
                self.jump_if(self.stack[self.stack.len() - 1], true, relative_depth);
                self.pop();
            }
            Operator::BrTable { ref targets } => self.branch_table(targets)?,
            Operator::Return => match self.inlined_frame {
                Some(frame) => self.jump((self.frames.len() - 1 - frame) as u32),
                None => self.return_results(),
            },
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Passes over an operator that cannot be reached.
    pub(super) fn skip(&mut self, operator: &Operator) {
        match (operator, self.dead.unwrap_or(0)) {
            (
                Operator::Block { .. }
                | Operator::Loop { .. }
                | Operator::If { .. }
                | Operator::TryTable { .. },
                depth,
            ) => {
                self.dead = Some(depth + 1);
            }
            (Operator::Else, 0) => self.second_arm(),
            (Operator::End, 0) => self.close(),
            (Operator::End, depth) => self.dead = Some(depth - 1),
            _ => {}
        }
    }

    pub(super) fn open_body(&mut self, function: u32) {
        let results = types(&self.e.plan.wasm.function_type(function).results);
        self.open(Kind::Block, 0, results);
    }

    pub(super) fn in_loop(&self) -> bool {
        self.frames.last().is_some_and(|frame| frame.owed_outside_loop.is_some())
    }

    pub(super) fn owed_outside_loop(&self) -> i64 {
        self.frames.last().and_then(|frame| frame.owed_outside_loop).unwrap_or(0)
    }

    /// The landing pad of the innermost `try_table` that a frame is, or is within.
    pub(super) fn landing_pad(&mut self, frame: usize) -> Option<Block> {
        let handler = self.frames[frame].handler?;
        let Kind::Try(_, pad) = &mut self.frames[handler].kind else { return None };
        Some(*pad.get_or_insert_with(|| self.e.create_block()))
    }

    fn block_type(&self, ty: BlockType) -> (Types, Types) {
        match ty {
            BlockType::Empty => Default::default(),
            BlockType::Type(ty) => (Types::new(), smallvec![Ty::of(ty).clif()]),
            BlockType::FuncType(index) => {
                let ty = &self.e.plan.wasm.types[index as usize];
                (types(&ty.parameters), types(&ty.results))
            }
        }
    }

    fn open(&mut self, kind: Kind, parameters: usize, carried: Types) {
        let outer = self.frames.last();
        let owed_outside_loop = match kind {
            Kind::Loop(_) => Some(self.account.owed),
            _ => outer.and_then(|frame| frame.owed_outside_loop),
        };
        let handler = match kind {
            Kind::Try(..) => Some(self.frames.len()),
            _ => outer.and_then(|frame| frame.handler),
        };
        let (height, label, account) = (self.stack.len() - parameters, None, None);
        self.frames.push(Frame {
            kind,
            label,
            carried,
            height,
            owed_outside_loop,
            handler,
            account,
        });
    }

    fn open_if(&mut self, ty: BlockType) {
        let (condition, holds) = self.pop_condition();
        let (parameters, results) = self.block_type(ty);
        self.settle_if_large();
        let (first, second) = (self.e.create_block(), self.e.create_block());
        let (nonzero, zero) = if holds { (first, second) } else { (second, first) };
        self.e.ins().brif(condition, nonzero, &[], zero, &[]);
        self.e.seal_block(first);
        self.e.seal_block(second);
        self.e.switch_to_block(first);
        let values = self.stack[self.stack.len() - parameters.len()..].into();
        self.open(Kind::Then(second, values, self.account), parameters.len(), results);
    }

    /// Does nothing unless the first arm of an `if` is open.
    fn second_arm(&mut self) {
        let top = self.frames.len() - 1;
        let Kind::Then(second, ref parameters, account) = self.frames[top].kind else { return };
        let parameters = parameters.clone();
        if self.dead.is_none() {
            self.jump(0);
        }
        self.frames[top].kind = Kind::Block;
        self.stack.truncate(self.frames[top].height);
        self.stack.extend(parameters);
        self.e.switch_to_block(second);
        self.account = account;
        self.dead = None;
    }

    fn close(&mut self) {
        self.second_arm();
        let top = self.frames.len() - 1;
        if let Kind::Try(catches, Some(pad)) = &mut self.frames[top].kind {
            let (catches, pad) = (std::mem::take(catches), *pad);
            if self.dead.is_none() {
                self.jump(0);
            }
            self.handle(pad, &catches);
        }
        if let Some(label) = self.frames[top].label {
            if !matches!(self.frames[top].kind, Kind::Loop(_)) {
                if self.dead.is_none() {
                    self.jump(0);
                }
                self.enter_label(top);
            }
            self.e.seal_block(label);
        }
        self.frames.pop();
    }

    fn enter_label(&mut self, frame: usize) {
        let Frame { label, height, account, .. } = self.frames[frame];
        self.account = account.unwrap_or(self.account);
        let label = label.expect("something jumps here");
        self.e.switch_to_block(label);
        self.stack.truncate(height);
        self.stack.extend(self.e.block_params(label));
        self.dead = None;
    }

    /// Pays for a branch, and gives its block and its arguments.
    fn edge(&mut self, depth: u32) -> (Block, Values) {
        let index = self.frames.len() - 1 - depth as usize;
        if let Frame { kind: Kind::Loop(toll), owed_outside_loop: Some(owed), .. } =
            self.frames[index]
        {
            let payment = self.pay_for_turn(owed);
            if let Some(toll) = toll {
                self.tolls[toll].turn = payment;
            }
        } else {
            self.settle_if_large();
            let joined = &mut self.frames[index].account;
            *joined = Some(joined.map_or(self.account, |earlier| earlier.join(self.account)));
        }
        self.label(index)
    }

    fn label(&mut self, frame: usize) -> (Block, Values) {
        let Frame { label, carried, .. } = &mut self.frames[frame];
        let label = *label.get_or_insert_with(|| {
            let block = self.e.create_block();
            for &ty in carried.iter() {
                self.e.append_block_param(block, ty);
            }
            block
        });
        (label, self.stack[self.stack.len() - carried.len()..].into())
    }

    /// Branches if `condition` is not zero, or with `holds` false if it is.
    fn jump_if(&mut self, condition: Value, holds: bool, depth: u32) {
        let (label, values) = self.edge(depth);
        let (taken, next) = (block_arguments(&values), self.e.create_block());
        if holds {
            self.e.ins().brif(condition, label, &taken, next, &[]);
        } else {
            self.e.ins().brif(condition, next, &[], label, &taken);
        }
        self.e.seal_block(next);
        self.e.switch_to_block(next);
    }

    pub(super) fn jump(&mut self, depth: u32) {
        let (label, values) = self.edge(depth);
        self.e.jump(label, &values);
        self.dead = Some(0);
    }

    /// Each distinct target gets a block that passes the arguments, so that the table's size is not
    /// multiplied by the number of live locals.
    fn branch_table(&mut self, table: &BrTable) -> Result<(), Error> {
        let index = self.pop();
        self.settle_if_large();
        let account = self.account;
        let mut stubs = std::collections::BTreeMap::new();
        let mut stub = |depth| {
            let block = *stubs.entry(depth).or_insert_with(|| self.e.create_block());
            self.e.func.dfg.block_call(block, &[])
        };
        let cases: Vec<_> = table.targets().map(|d| d.map(&mut stub)).collect::<Result<_, _>>()?;
        let jump_table = JumpTableData::new(stub(table.default()), &cases);
        let jump_table = self.e.create_jump_table(jump_table);
        self.e.ins().br_table(index, jump_table);
        for (depth, stub) in stubs {
            self.e.seal_block(stub);
            self.e.switch_to_block(stub);
            self.account = account;
            self.jump(depth);
        }
        Ok(())
    }
}

fn types(list: &[Ty]) -> Types {
    list.iter().map(|ty| ty.clif()).collect()
}
