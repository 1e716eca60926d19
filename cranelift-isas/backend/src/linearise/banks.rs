//! Chooses the bank in which each value is kept.
//!
//! Values that should share a bank, such as a pointer and its next value in a loop, form a group.
//! Each instruction that makes or reads a member votes for its own bank, as often as it runs.

use crate::Reason;
use crate::context::Context;
use ccgen_ir::{
    Call, Callee, Cfg, Cond, Exit, Function, LoadKind, Location, Node, Op, StoreKind, Value,
};
use ccgen_tables::{BankId, Machine, Right};

struct Election<'a> {
    machine: &'a Machine,
    nodes: &'a [Node],
    /// A union-find of the groups.
    leaders: Vec<u32>,
    /// For each value and bank.
    votes: Vec<[f64; 3]>,
    /// Whether a value is used as an address, or leads to one that is.
    is_pointer: Vec<bool>,
    /// Whether the machine can test two address registers for equality.
    compares_addresses: bool,
    frequency: f64,
}

pub(crate) fn assign_banks(
    function: &mut Function,
    cfg: &mut Cfg,
    context: Context,
) -> Result<(), Reason> {
    cfg.find_loops(function);
    let machine = context.machine;
    let (nodes, count) = (&function.nodes, function.nodes.len());
    let has_pointers = machine.address_bank != BankId::GENERAL;
    let is_float =
        |node: &Node| node.op.reads_floats() || node.op.gives_float() || node.ty > machine.word;
    if machine.banks.len() == 1
        || !has_pointers && !nodes.iter().any(is_float) && is_general(function, machine)
    {
        function.banks = vec![BankId::GENERAL; count];
        return Ok(());
    }
    let mut election = Election {
        machine,
        nodes,
        leaders: (0..count as u32).collect(),
        votes: vec![[0.0; 3]; count],
        is_pointer: vec![false; count],
        compares_addresses: has_pointers
            && machine.coverage.shapes.iter().any(|it| {
                (it.op, it.bank, it.right) == (Op::Brif, machine.address_bank, Right::Any)
            }),
        frequency: 1.0,
    };
    if has_pointers {
        election.find_pointers(function, cfg);
    }
    for (&value, &place) in function.blocks[0].parameters.iter().zip(&function.parameters) {
        election.vote_for_place(value, place);
    }
    for &id in cfg.order() {
        election.frequency = cfg[id].frequency;
        let block = &function.blocks[id.index()];
        block.body.iter().for_each(|&value| election.node(value, &function.calls));
        for edge in block.exit.edges() {
            for (&parameter, &arg) in
                function.blocks[edge.block.index()].parameters.iter().zip(&edge.args)
            {
                election.join(parameter, arg);
            }
        }
        match &block.exit {
            Exit::Return(results) => results
                .iter()
                .for_each(|it| election.vote_for_place(it.1, Location::Register(it.0))),
            Exit::TailCall { call } | Exit::TryCall { call, .. } => {
                election.call(&function.calls[*call as usize])
            }
            _ => {}
        }
    }
    function.banks = election.winners();
    Ok(())
}

/// Whether every argument and result, the function's own and its callees', avoids the other banks.
fn is_general(function: &Function, machine: &Machine) -> bool {
    let general = |register: &ccgen_model::Register| register.file == machine.banks[0].file;
    let avoids = |place: &Location| !matches!(place, Location::Register(it) if !general(it));
    let returns = |block: &ccgen_ir::Block| match &block.exit {
        Exit::Return(results) => results.iter().all(|result| general(&result.0)),
        _ => true,
    };
    function.parameters.iter().all(avoids)
        && function.blocks.iter().all(returns)
        && function.calls.iter().all(|call| {
            call.args.iter().all(|arg| avoids(&arg.0)) && call.results.iter().all(general)
        })
}

impl Election<'_> {
    fn leader(&mut self, value: Value) -> usize {
        let mut index = value.index();
        while self.leaders[index] as usize != index {
            self.leaders[index] = self.leaders[self.leaders[index] as usize];
            index = self.leaders[index] as usize;
        }
        index
    }

    fn join(&mut self, a: Value, b: Value) {
        // A constant is made in any bank, so it ties nothing together.
        if self.nodes[b.index()].op != Op::Iconst {
            let (a, b) = (self.leader(a), self.leader(b));
            self.leaders[a] = b as u32;
        }
    }

    fn vote(&mut self, value: Value, bank: BankId) {
        self.votes[value.index()][bank.index()] += self.frequency;
    }

    fn vote_for_place(&mut self, value: Value, place: Location) {
        if let Location::Register(register) = place
            && let Some(bank) = self.machine.banks.iter().position(|it| it.file == register.file)
        {
            self.vote(value, BankId::new(bank));
        }
    }

    fn call(&mut self, call: &Call) {
        call.args.iter().for_each(|&(place, value)| self.vote_for_place(value, place));
        if let Callee::Address(address) = call.callee {
            self.vote(address, self.machine.address_bank);
        }
    }

    /// The operand of a sum that looks more like a pointer than like an index.
    fn base(&self, sum: &Node) -> Value {
        let likeness = |value: &Value| match self.nodes[value.index()].op {
            Op::Symbol
            | Op::TableAddress
            | Op::StackPointer
            | Op::IncomingArguments
            | Op::GetPinned => 3,
            Op::Param | Op::Load(LoadKind::Full) | Op::CallResult | Op::Iadd => 2,
            Op::Iconst => 0,
            _ => 1,
        };
        sum.args[usize::from(likeness(&sum.args[1]) > likeness(&sum.args[0]))]
    }

    fn find_pointers(&mut self, function: &Function, cfg: &Cfg) {
        let (mut work, mut arguments) = (Vec::new(), crate::lists::Lists::new(self.nodes.len()));
        for block in cfg.order().iter().map(|id| &function.blocks[id.index()]) {
            let accesses = block.body.iter().map(|value| &self.nodes[value.index()]);
            work.extend(accesses.filter_map(|node| Some(node.args[node.op.address_operand()?])));
            for edge in block.exit.edges() {
                let parameters = &function.blocks[edge.block.index()].parameters;
                parameters
                    .iter()
                    .zip(&edge.args)
                    .for_each(|(it, &arg)| arguments.push(it.index(), arg));
            }
        }
        while let Some(value) = work.pop() {
            if !std::mem::replace(&mut self.is_pointer[value.index()], true) {
                let node = &self.nodes[value.index()];
                work.extend(
                    arguments
                        .iter(value.index())
                        .chain((node.op == Op::Iadd).then(|| self.base(node))),
                );
            }
        }
    }

    fn node(&mut self, value: Value, calls: &[Call]) {
        let (node, machine) = (self.nodes[value.index()], self.machine);
        let [x, y, z] = node.args;
        match node.op {
            Op::Iconst | Op::Symbol | Op::TableAddress | Op::BlockAddress => {}
            Op::StackPointer | Op::FramePointer | Op::IncomingArguments => {
                self.vote(value, machine.address_bank)
            }
            Op::Call => self.call(&calls[node.imm as usize]),
            Op::CallResult => {
                let call = &calls[self.nodes[x.index()].imm as usize];
                self.vote_for_place(value, Location::Register(call.results[node.imm as usize]));
            }
            Op::Load(LoadKind::Full) => self.vote(x, machine.address_bank),
            Op::Store(StoreKind::Full) => self.vote(y, machine.address_bank),
            // The scalars that go into lanes, and come out of them, can be in any bank.
            Op::Lanes(..) if node.ty.is_vector() || self.nodes[x.index()].ty.is_vector() => {}
            Op::Select if machine.address_bank == BankId::GENERAL => {
                self.join(value, y);
                self.join(value, z);
            }
            Op::Icmp(Cond::Eq | Cond::Ne)
                if self.compares_addresses
                    && [x, y].iter().any(|it| self.is_pointer[it.index()]) =>
            {
                self.vote(value, BankId::GENERAL);
                self.vote(x, machine.address_bank);
                self.vote(y, machine.address_bank);
            }
            Op::Iadd if self.is_pointer[value.index()] => {
                let base = self.base(&node);
                self.vote(if base == x { y } else { x }, BankId::GENERAL);
                self.vote(base, machine.address_bank);
                self.vote(value, machine.address_bank);
            }
            op => {
                let bank = |is_float| if is_float { machine.float_bank } else { BankId::GENERAL };
                self.vote(value, bank(op.gives_float()));
                for (position, operand) in node.operands().enumerate() {
                    let is_address = op.address_operand() == Some(position);
                    self.vote(
                        operand,
                        if is_address { machine.address_bank } else { bank(op.reads_floats()) },
                    );
                }
            }
        }
    }

    fn winners(mut self) -> Vec<BankId> {
        let leaders: Vec<_> =
            (0..self.nodes.len()).map(|index| self.leader(Value::new(index))).collect();
        for (index, &leader) in leaders.iter().enumerate().filter(|it| it.0 != *it.1) {
            let votes = self.votes[index];
            self.votes[leader].iter_mut().zip(votes).for_each(|(total, votes)| *total += votes);
        }
        let winner = |(node, leader): (&Node, usize)| {
            let (votes, banks) = (self.votes[leader], &self.machine.banks);
            if let Some(unit) = self.machine.vectors.filter(|_| node.ty.is_vector()) {
                return unit.bank;
            }
            if node.ty > self.machine.word {
                return self.machine.float_bank;
            }
            // The low half of a float register would lack its box.
            if node.op == Op::Retype && self.machine.float_box.is_some() {
                return BankId::GENERAL;
            }
            let fitting = (1..banks.len()).filter(|&bank| banks[bank].ty >= node.ty);
            BankId::new(
                fitting.fold(0, |best, bank| if votes[bank] > votes[best] { bank } else { best }),
            )
        };
        self.nodes.iter().zip(leaders).map(winner).collect()
    }
}
