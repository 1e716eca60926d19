//! Runs a few byte instructions on pairs whose registers are still open.
//!
//! Each operand is taken to be a pair of its own. Where a step reads a half after that half of
//! another operand was written, the two are recorded as having to differ. So the result holds for
//! every choice of registers that the run allows.

use super::bytes::{Bytes, ZeroRegister};
use super::primitives::{Port, Primitive};
use ccgen_model::{Action, Expr, ExprId, FieldId, FileId, Guard, Register, Store, Terms};

/// A pair that a compound works on. In a run, its initial value is the `Param` of its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operand {
    Result,
    Left,
    Right,
    Temporary,
    /// The pair of the ABI's zero register, whose other half is scratch. No field names it.
    Reserved,
    /// A register of a 16-bit file.
    Wide,
}

impl Operand {
    pub const ALL: [Self; 6] =
        [Self::Result, Self::Left, Self::Right, Self::Temporary, Self::Reserved, Self::Wide];

    pub const fn half(self, is_high: bool) -> Half {
        Half { operand: self, is_high }
    }

    /// Its low byte and its high byte.
    pub const fn halves(self) -> [Half; 2] {
        [self.half(false), self.half(true)]
    }
}

/// A byte of an operand.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Half {
    pub operand: Operand,
    pub is_high: bool,
}

impl Half {
    /// A 16-bit register is only named as a whole, which counts as its low half.
    pub const WIDE: Self = Operand::Wide.half(false);

    /// The number of its lowest bit in its operand.
    pub fn low_bit(self) -> u8 {
        8 * u8::from(self.is_high)
    }

    /// The other half of its operand.
    pub fn other(self) -> Self {
        self.operand.half(!self.is_high)
    }
}

/// What a step writes to.
enum Destination {
    Operand(Half),
    /// A register that is no operand, such as a flag.
    State(Register),
}

/// One instruction of a run.
#[derive(Clone)]
pub struct Step<'a> {
    pub primitive: &'a Primitive<'a>,
    /// What each of its ports is.
    pub halves: Vec<Half>,
    /// The value of each of its constant fields.
    pub constants: Vec<ExprId>,
}

impl Step<'_> {
    /// The pairs whose halves the ports of a field can be, each with the field's value for that. A port
    /// without a field has one pair at most.
    fn pairs(&self, bytes: &Bytes, port: usize) -> impl Iterator<Item = (u16, u16)> {
        let (ports, field) = (&self.primitive.ports, self.primitive.ports[port].field);
        // The ports of one field list their choices in the same order.
        let pair_of = move |port: usize, choice: usize| {
            let register = ports[port].choices[choice].0;
            match ports[port].file == bytes.file {
                true => Some(register / 2)
                    .filter(|&it| bytes.half(it, self.halves[port].is_high) == register),
                false => Some(register),
            }
        };
        (0..ports[port].choices.len()).filter_map(move |choice| {
            let pair = pair_of(port, choice)?;
            let mut others =
                (0..ports.len()).filter(|&it| field.is_some() && ports[it].field == field);
            others
                .all(|it| pair_of(it, choice) == Some(pair))
                .then_some((pair, ports[port].choices[choice].1))
        })
    }

    /// The value of a port's field for which it is a half of this pair.
    pub fn encoding(&self, bytes: &Bytes, port: usize, pair: u16) -> Option<u16> {
        self.pairs(bytes, port).find(|it| it.0 == pair).map(|it| it.1)
    }

    /// The pairs that a port can be a half of, as a mask.
    fn class(&self, bytes: &Bytes, port: usize) -> u64 {
        self.pairs(bytes, port).fold(0, |mask, it| mask | 1u64.unbounded_shl(it.0.into()))
    }
}

/// What some steps have done.
#[derive(Clone)]
pub struct Run<'a> {
    pub terms: Terms,
    /// The present value of each operand.
    pub values: [ExprId; 6],
    /// The registers that each operand can be, as a mask.
    pub classes: [u64; 6],
    /// The file of [`Operand::Wide`], once a step has named that.
    pub wide_file: Option<FileId>,
    /// The other registers that have been written, flags among them.
    pub state: Vec<(Register, ExprId)>,
    /// The addresses that have been read.
    pub loads: Vec<ExprId>,
    pub stores: Vec<Store>,
    pub jumps: Vec<(Guard, ExprId)>,
    /// The width of each of the compound's constants. Constant `n` is `Field(n)`.
    pub constants: Vec<u8>,
    /// What the constants must meet for the steps to take them.
    pub conditions: Vec<ExprId>,
    /// The operands that must be different pairs.
    pub apart: Vec<[Operand; 2]>,
    pub written: Vec<Half>,
    pub steps: Vec<Step<'a>>,
    /// The length of the steps in bytes.
    pub length: u8,
}

impl<'a> Run<'a> {
    pub fn new(bytes: &Bytes) -> Self {
        let mut terms = Terms::default();
        let mut values = Operand::ALL.map(|it| terms.node(Expr::Param(it as u8), 16));
        let mut classes = [bytes.usable; 6];
        (classes[Operand::Reserved as usize], classes[Operand::Wide as usize]) = (0, u64::MAX);
        if let Some(ZeroRegister { pair, half }) = bytes.zero {
            let (reserved, zero) = (Operand::Reserved as usize, terms.constant(0, 8));
            values[reserved] = terms.insert(values[reserved], half.low_bit(), zero);
            classes[reserved] = 1 << pair;
        }
        Self {
            terms,
            values,
            classes,
            wide_file: None,
            state: Vec::new(),
            loads: Vec::new(),
            stores: Vec::new(),
            jumps: Vec::new(),
            constants: Vec::new(),
            conditions: Vec::new(),
            apart: Vec::new(),
            written: Vec::new(),
            steps: Vec::new(),
            length: 0,
        }
    }

    /// What an operand held at the start.
    pub fn initial(&mut self, operand: Operand) -> ExprId {
        self.terms.node(Expr::Param(operand as u8), 16)
    }

    /// What a half holds now.
    pub fn half(&mut self, half: Half) -> ExprId {
        let whole = self.values[half.operand as usize];
        match half.operand {
            Operand::Wide => whole,
            _ => self.terms.slice(whole, half.low_bit(), 8),
        }
    }

    /// A further constant of the compound.
    pub fn open_constant(&mut self, width: u8) -> ExprId {
        self.constants.push(width);
        self.terms.node(Expr::Field(FieldId::new(self.constants.len() - 1)), width)
    }

    /// Whether two terms are equal for all constants that the steps take.
    pub fn proves(&mut self, a: ExprId, b: ExprId) -> bool {
        let condition = self.terms.all(self.conditions.iter().copied());
        self.terms.graph.proves(condition, &[(a, b)])
    }

    /// Copies terms of a step, as they are before it runs.
    pub fn import(&mut self, step: &Step<'_>, roots: &[ExprId]) -> Vec<ExprId> {
        let Primitive { terms: source, ports, constants, .. } = step.primitive;
        let mut copies = vec![ExprId(0); source.graph.nodes.len()];
        for id in source.graph.reachable(roots.iter().copied()) {
            let is_port = |it: &Port| source[id].expr == Expr::Register(it.file, it.index);
            let (expr, width) = (source[id].expr.map(|it| copies[it.index()]), source.width(id));
            copies[id.index()] = match expr {
                _ if let Some(at) = ports.iter().position(is_port) => self.half(step.halves[at]),
                // A register's field matters only to its port.
                Expr::Field(field) => match constants.iter().position(|&it| it == field) {
                    Some(at) => step.constants[at],
                    None => self.terms.constant(0, width),
                },
                Expr::Pc => {
                    let start = self.terms.node(expr, width);
                    self.terms.plus(start, self.length.into())
                }
                _ => {
                    let own = self.terms.node(expr, width);
                    match self.terms.as_register(own) {
                        Some(read) if let Some(it) = self.state.iter().find(|it| it.0 == read) => {
                            it.1
                        }
                        Some(read) => self.terms.register(read, width),
                        None => own,
                    }
                }
            };
        }
        roots.iter().map(|root| copies[root.index()]).collect()
    }

    /// Narrows each operand's class to the registers that a step can name, and notes the operands that
    /// must differ for it. Fails if a class is then empty.
    fn constrain(&mut self, bytes: &Bytes, step: &Step<'a>) -> Option<()> {
        let is_pair = |it: Operand| !matches!(it, Operand::Reserved | Operand::Wide);
        let ports = step.primitive.ports.iter().zip(&step.halves);
        for (at, (port, &Half { operand, is_high })) in ports.enumerate() {
            self.classes[operand as usize] &= step.class(bytes, at);
            (self.classes[operand as usize] != 0).then_some(())?;
            if operand == Operand::Wide {
                (*self.wide_file.get_or_insert(port.file) == port.file).then_some(())?;
            }
            // Had the two operands the same pair, an earlier step would have overwritten this half.
            let rivals =
                self.written.iter().filter(|it| it.is_high == is_high).map(|it| it.operand);
            let rivals = rivals.filter(|&it| it != operand && is_pair(it) && is_pair(operand));
            self.apart.extend(rivals.map(|it| [it, operand]));
        }
        Some(())
    }

    /// Runs one more step, unless no registers or constants would suit both it and the others.
    pub fn push(&mut self, bytes: &Bytes, step: Step<'a>) -> Option<()> {
        let primitive = step.primitive;
        self.constrain(bytes, &step)?;
        let conditions = self.import(&step, &primitive.conditions);
        conditions.iter().all(|&it| self.terms.value(it) != Some(0)).then_some(())?;
        self.conditions.extend(conditions);

        // Every read sees the state before the step, so the writes wait.
        let roots = primitive.case.roots();
        let copies = self.import(&step, &roots);
        let copy = |id: ExprId| copies[roots.iter().take_while(|&&it| it != id).count()];
        for id in primitive.terms.graph.reachable(roots.iter().copied()) {
            if let Expr::Memory(address) = primitive.terms[id].expr {
                // Loads are not followed through the stores before them.
                self.stores.is_empty().then_some(())?;
                let address = self.import(&step, &[address])[0];
                self.loads.push(address);
            }
        }
        let before = self.written.len();
        for effect in &primitive.case.effects {
            let guard = effect.guard.map(copy);
            match effect.action {
                Action::Register { file, index, low, value } => {
                    let at =
                        primitive.ports.iter().position(|it| (it.file, it.index) == (file, index));
                    let to = match at.map(|at| step.halves[at]) {
                        Some(half) => Destination::Operand(half),
                        None => Destination::State(Register {
                            file,
                            index: self.terms.value(copy(index))? as u16,
                        }),
                    };
                    self.write(bytes, to, guard, low, copy(value));
                }
                Action::Memory { address, value } => {
                    self.stores.push(Store { guard, address: copy(address), value: copy(value) });
                }
                Action::Jump { target } => self.jumps.push((guard, copy(target))),
                Action::Raise { .. } => return None,
            }
        }
        let own = self.written[before..].to_vec();
        for operand in Operand::ALL {
            if operand.halves().iter().all(|it| own.contains(it)) {
                self.values[operand as usize] = self.rejoined(self.values[operand as usize]);
            }
        }
        self.length = self.length.checked_add(bytes.isa[primitive.instruction].bytes)?;
        self.steps.push(step);
        Some(())
    }

    fn write(&mut self, bytes: &Bytes, to: Destination, guard: Guard, low: u8, value: ExprId) {
        let (holder, low) = match to {
            Destination::State(register) => {
                let at = self.state.iter().position(|it| it.0 == register).unwrap_or_else(|| {
                    let first = self.terms.register(register, bytes.isa[register.file].width);
                    self.state.push((register, first));
                    self.state.len() - 1
                });
                (&mut self.state[at].1, low)
            }
            Destination::Operand(half) => {
                self.written.push(half);
                (&mut self.values[half.operand as usize], low + half.low_bit())
            }
        };
        let new = self.terms.insert(*holder, low, value);
        *holder = guard.map_or(new, |guard| self.terms.select(guard, new, *holder));
    }

    /// For a pair that one instruction wrote as two bytes, the 16-bit term that those were cut from.
    /// Without one, `value` itself.
    fn rejoined(&mut self, value: ExprId) -> ExprId {
        let mut cone = self.terms.graph.reachable([value]);
        cone.retain(|&it| self.terms.width(it) == 16);
        cone.into_iter().find(|&it| self.proves(it, value)).unwrap_or(value)
    }

    /// Whether terms take each operand as a whole, and none of its bytes apart.
    pub fn takes_whole_pairs(&self, roots: impl IntoIterator<Item = ExprId>) -> bool {
        let terms = &self.terms;
        terms.graph.reachable(roots).into_iter().all(|id| {
            !matches!(terms[id].expr, Expr::Slice(whole, _) if matches!(terms[whole].expr, Expr::Param(_)))
        })
    }

    /// Whether some step names an operand.
    pub fn names(&self, operand: Operand) -> bool {
        self.steps.iter().any(|step| step.halves.iter().any(|half| half.operand == operand))
    }

    /// A term with zero for every operand and constant.
    pub fn at_zero(&mut self, root: ExprId) -> ExprId {
        let mut roots = [root];
        self.terms.substitute(&mut roots, |terms, id| {
            matches!(terms[id].expr, Expr::Param(_) | Expr::Field(_))
                .then(|| terms.constant(0, terms.width(id)))
        });
        roots[0]
    }
}
