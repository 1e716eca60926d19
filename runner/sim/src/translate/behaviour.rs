//! One instruction's behaviour, with its fields and address known.

use super::bits::Bits;
use super::values::{FALSE, TRUE, Value, low_bits};
use super::{Fetched, Translator};
use crate::Cause;
use crate::slots::FIRST_STATE;
use crate::uop::{Code, Place, Rare, Reference};
use ccgen_model::{Action, Expr, ExprId, FileId, Instruction, Node, Register, mask};

/// An index that depends on a register is compared with each possible one.
const MOST_CANDIDATES: usize = 1024;

/// An effect whose operands have been read.
pub enum Change {
    Register { register: Register, low: u8, width: u8, value: Bits },
    Memory { address: Value, bytes: u8, value: Bits },
    Jump(Value),
}

pub struct Behaviour<'t, 'a> {
    block: &'t mut Translator<'a>,
    fetched: &'t Fetched,
    instruction: &'a Instruction,
    /// Each expression's value, and the condition without which it was not really read.
    known: Vec<Option<(Bits, Value)>>,
    /// Whether the expression in hand has a read that happens only under its condition.
    conditional: bool,
    /// Whether each expression that has a value depends on a register or on memory.
    varies: Vec<bool>,
}

impl<'t, 'a> Behaviour<'t, 'a> {
    pub(super) fn new(block: &'t mut Translator<'a>, fetched: &'t Fetched) -> Self {
        let instruction = &block.isa[fetched.decoded.instruction];
        let known = vec![None; instruction.graph.nodes.len()];
        let varies = vec![false; known.len()];
        Self { block, fetched, instruction, known, conditional: false, varies }
    }

    /// What the instruction changes, each with its guard.
    pub fn changes(mut self) -> Result<Vec<(Value, Change)>, Cause> {
        let instruction = self.instruction;
        if let Some(condition) = instruction.undefined_when
            && !instruction.traits.assembly_only
        {
            let undefined = self.value(condition, TRUE)?.low;
            self.block.fail_if(undefined, || Cause::Undefined(instruction.name.clone()));
        }
        // An exception comes before any memory fault of the instruction that raises it.
        for effect in &instruction.effects {
            if let Action::Raise { name } = &effect.action {
                let guard = self.guard(effect.guard)?;
                self.block.fail_if(guard, || Cause::Exception(name.clone()));
            }
        }
        if let Some(cycles) = instruction.timing.cycles.filter(|_| instruction.has_varying_cycles())
        {
            let (cycles, issue) = (self.value(cycles, TRUE)?.low, self.block.timeline.issues.len());
            self.block.values.effect(Rare::Takes(issue), &[TRUE, cycles], true);
            self.block.timeline.varies = true;
        }
        let mut changes = Vec::new();
        for effect in &instruction.effects {
            let guard = self.guard(effect.guard)?;
            match effect.action {
                _ if guard == FALSE => {}
                Action::Register { file, index, low, value } => {
                    let (width, pipeline) =
                        (instruction.graph[value].width, &self.block.isa.pipeline);
                    let is_loaded =
                        pipeline.loads_ready_after.is_some() && instruction.is_loaded(value);
                    let ready_after = pipeline.ready_after(&instruction.timing, is_loaded);
                    let value = self.value(value, guard)?;
                    for (chosen, register) in self.candidates(file, index, guard)? {
                        let guard = self.block.values.both(guard, chosen);
                        self.block.issuing.writes.push((register, ready_after));
                        changes.push((guard, Change::Register { register, low, width, value }));
                    }
                }
                Action::Memory { address, value } => {
                    let bytes = instruction.graph[value].width / 8;
                    let address = self.value(address, guard)?.low;
                    let value = self.value(value, guard)?;
                    changes.push((guard, Change::Memory { address, bytes, value }));
                }
                Action::Jump { target } => {
                    changes.push((guard, Change::Jump(self.value(target, guard)?.low)));
                }
                Action::Raise { .. } => {}
            }
        }
        Ok(changes)
    }

    fn guard(&mut self, guard: Option<ExprId>) -> Result<Value, Cause> {
        guard.map_or(Ok(TRUE), |guard| Ok(self.choice(guard, TRUE)?.low))
    }

    /// The value of an expression that decides which registers are read or written.
    fn choice(&mut self, id: ExprId, when: Value) -> Result<Bits, Cause> {
        let value = self.value(id, when)?;
        self.block.foresees |= self.varies[id.index()] && matches!(value.low, Value::Const(_));
        Ok(value)
    }

    /// The registers that an index may name, each with the condition that it does.
    fn candidates(
        &mut self,
        file: FileId,
        index: ExprId,
        when: Value,
    ) -> Result<smallvec::SmallVec<[(Value, Register); 1]>, Cause> {
        let count = self.block.isa[file].names.len();
        let register = |index| Register { file, index: index as u16 };
        let index = self.choice(index, when)?;
        if let Some(index) = index.as_constant() {
            return Ok([(TRUE, register((index % count as u128) as usize))].into());
        }
        if count > MOST_CANDIDATES || index.high != FALSE {
            return Err(Cause::Unsupported("a computed index into over 1024 registers"));
        }
        let values = &mut self.block.values;
        let index = values.remainder(index.low, Value::Const(count as u64), u64::MAX);
        let is = |at| (values.op(Code::Eq, index, Value::Const(at as u64), 1), register(at));
        Ok((0..count).map(is).collect())
    }

    /// The value of an expression that matters only `when` a condition is set.
    fn value(&mut self, id: ExprId, when: Value) -> Result<Bits, Cause> {
        if let Some((bits, valid)) = self.known[id.index()]
            && (valid == TRUE || valid == when)
        {
            self.conditional |= valid != TRUE;
            return Ok(bits);
        }
        if self.block.values.nodes.len() > usize::from(FIRST_STATE) {
            return Err(super::allocate::TOO_LARGE);
        }
        let outer = std::mem::replace(&mut self.conditional, false);
        let bits = self.compute(self.instruction.graph[id], when)?;
        self.known[id.index()] = Some((bits, if self.conditional { when } else { TRUE }));
        self.conditional |= outer;
        let expr = self.instruction.graph[id].expr;
        self.varies[id.index()] = matches!(expr, Expr::Register(..) | Expr::Memory(_))
            || expr.operands().any(|operand| self.varies[operand.index()]);
        Ok(bits)
    }

    fn compute(&mut self, Node { expr, width }: Node, when: Value) -> Result<Bits, Cause> {
        let graph = &self.instruction.graph;
        Ok(match expr {
            Expr::Const(constant) => Bits::constant(constant),
            Expr::Field(field) => Value::Const(self.fetched.decoded.fields[field.index()]).into(),
            Expr::Pc => Bits::constant(u128::from(self.fetched.pc) & mask(width)),
            Expr::Param(_) | Expr::Relocated(..) => FALSE.into(),
            Expr::Register(file, index) => self.register(file, index, when)?,
            Expr::Memory(address) => self.load(address, width / 8, width, when)?,
            Expr::Unary(op, a) => {
                let a = self.value(a, when)?;
                self.block.values.unary(op, a, width)
            }
            Expr::Binary(op, a, b) => {
                let (left, right) = (self.value(a, when)?, self.value(b, when)?);
                self.block.values.binary(op, left, right, graph[a].width)
            }
            Expr::Slice(a, low) => {
                let a = self.value(a, when)?;
                self.block.values.slice(a, low, width)
            }
            Expr::Concat(high, low) => {
                let (upper, lower) = (self.value(high, when)?, self.value(low, when)?);
                self.block.values.place(lower, upper, graph[low].width)
            }
            Expr::ZeroExtend(a) => self.value(a, when)?,
            Expr::SignExtend(a) => match graph[a].expr {
                Expr::Memory(address) => self.load(address, graph[a].width / 8, width, when)?,
                _ => {
                    let narrow = self.value(a, when)?;
                    self.block.values.sign_extend(narrow, graph[a].width, width)
                }
            },
            Expr::Select(condition, yes, no) => self.select(condition, yes, no, when)?,
            Expr::Float(op, [a, b, c]) => {
                let [x, y, z] = [self.value(a, when)?, self.value(b, when)?, self.value(c, when)?];
                let float = Reference::Float { op, from: graph[a].width, to: width };
                let operands = [x.low, y.low, z.low, FALSE];
                self.block.values.reference(float, operands, low_bits(width)).into()
            }
        })
    }

    fn select(
        &mut self,
        test: ExprId,
        yes: ExprId,
        no: ExprId,
        when: Value,
    ) -> Result<Bits, Cause> {
        let holds = self.choice(test, when)?.low;
        if let Value::Const(holds) = holds {
            return self.value(if holds != 0 { yes } else { no }, when);
        }
        let fails = self.block.values.not(holds);
        let [if_yes, if_no] = [holds, fails].map(|arm| self.block.values.both(when, arm));
        let (yes, no) = (self.value(yes, if_yes)?, self.value(no, if_no)?);
        Ok(self.block.values.choose(holds, yes, no))
    }

    fn register(&mut self, file: FileId, index: ExprId, when: Value) -> Result<Bits, Cause> {
        let mut value = FALSE.into();
        for (chosen, register) in self.candidates(file, index, when)? {
            let read = self.block.values.both(when, chosen);
            self.conditional |= self.block.check_read(read, Place::Register(register), FALSE);
            self.block.issuing.reads.push(register);
            let content = self.block.read_register(register)?;
            value = self.block.values.choose(chosen, content, value);
        }
        Ok(value)
    }

    fn load(&mut self, address: ExprId, bytes: u8, width: u8, when: Value) -> Result<Bits, Cause> {
        // An address in the memory for code has one more bit.
        let is_code = self.instruction.graph[address].width > self.block.isa.address_width;
        let address = self.value(address, when)?.low;
        self.conditional = true;
        if is_code && self.block.isa.code_is_apart() {
            let value = self.load_code(address, bytes, when);
            return Ok(self.block.values.sign_extend(value, bytes * 8, width));
        }
        self.block.check_read(when, Place::Memory(bytes), address);
        Ok(self.block.load(when, address, (bytes, width), self.instruction))
    }

    /// Reads the memory that holds only code. No program can change that, so what was fetched is known.
    fn load_code(&mut self, start: Value, bytes: u8, when: Value) -> Bits {
        let (isa, values) = (self.block.isa, &mut self.block.values);
        let mut whole = Bits::from(FALSE);
        for offset in 0..bytes {
            let at = Value::Const(offset.into());
            let address = values.op(Code::Add, start, at, low_bits(isa.address_width));
            let fetched = match address {
                Value::Const(it) => {
                    self.fetched.ahead.get(it.wrapping_sub(self.fetched.pc) as usize)
                }
                Value::Node(_) => None,
            };
            let byte = match fetched {
                Some(&byte) => Value::Const(byte.into()),
                None => {
                    let node = values.effect(Rare::LoadCode, &[when, address], true);
                    values.nodes[node].mask = low_bits(8);
                    Value::Node(node)
                }
            };
            let low = 8 * if isa.big_endian { bytes - 1 - offset } else { offset };
            whole = values.place(whole, byte.into(), low);
        }
        whole
    }
}
