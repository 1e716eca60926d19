//! A program as CLIF text.

use super::expression::pick;
use super::program::{Function, Kind, Program, Statement, TYPES, VECTORS};
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{I32, I64, I64X2, I128};
use fastrand::Rng;
use std::collections::BTreeSet;
use std::fmt::Display;

pub use cranelift_codegen::ir::Value;

/// The bytes of memory that a program's functions share. The checksum follows them.
pub const MEMORY: u32 = 64;

pub struct Writer<'a> {
    program: &'a Program,
    pub function: &'a Function,
    is_entry: bool,
    pub portable: bool,
    /// Whether every vector must have 128 bits.
    pub is_reference: bool,
    pub pointer: Type,
    pub memory: Value,
    /// The present value of each variable.
    pub values: Vec<Value>,
    callees: BTreeSet<usize>,
    next_value: u32,
    next_block: u32,
    body: String,
}

pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl Program {
    /// The functions that can be reached, for a machine with this type of address.
    pub fn clif(&self, pointer: Type) -> String {
        self.text(pointer, false)
    }

    /// The same program, as upstream's back ends can take it.
    pub fn reference_clif(&self) -> String {
        self.text(I64, true)
    }

    fn text(&self, pointer: Type, is_reference: bool) -> String {
        let mut wanted = BTreeSet::from([self.functions.len() - 1]);
        let mut text = String::new();
        while let Some(index) = wanted.pop_last() {
            let mut writer = Writer {
                program: self,
                function: &self.functions[index],
                is_entry: index + 1 == self.functions.len(),
                portable: self.portable,
                is_reference,
                pointer,
                memory: Value::from_u32(0),
                values: Vec::new(),
                callees: BTreeSet::new(),
                next_value: 0,
                next_block: 0,
                body: String::new(),
            };
            writer.write(index);
            text += &format!("\nfunction {} {{\n", self.heading(index, pointer));
            if writer.is_entry {
                text += &format!("    ss0 = explicit_slot {}, align = 16\n", MEMORY + 8);
            }
            if self.has_vectors() {
                text += "    ss1 = explicit_slot 128, align = 16\n";
            }
            for &callee in &writer.callees {
                text += &format!("    fn{callee} = colocated {}\n", self.heading(callee, pointer));
            }
            text += &format!("{}}}\n", writer.body);
            wanted.append(&mut writer.callees);
        }
        text
    }

    fn heading(&self, index: usize, pointer: Type) -> String {
        let function = &self.functions[index];
        let name = format!("%p{}_{index}", self.seed);
        if index + 1 == self.functions.len() {
            return name + "(i64, i64, i64) -> i64 system_v";
        }
        let types = |variables: &[usize]| {
            variables.iter().map(|&at| function.variables[at]).collect::<Vec<_>>()
        };
        let parameters = list([pointer].into_iter().chain(types(&function.parameters)));
        let arrow = if function.results.is_empty() { "" } else { " -> " };
        let convention = if function.tail_convention { "tail" } else { "system_v" };
        format!("{name}({parameters}){arrow}{} {convention}", list(types(&function.results)))
    }
}

impl Writer<'_> {
    pub fn fresh(&mut self) -> Value {
        self.next_value += 1;
        Value::from_u32(self.next_value - 1)
    }

    pub fn line(&mut self, text: String) {
        self.body += &format!("    {text}\n");
    }

    pub fn define(&mut self, text: String) -> Value {
        let value = self.fresh();
        self.line(format!("{value} = {text}"));
        value
    }

    fn block(&mut self) -> String {
        self.next_block += 1;
        format!("block{}", self.next_block - 1)
    }

    /// Starts a block that takes values of the `first` types, and then the given variables.
    fn enter(&mut self, block: &str, first: &[Type], variables: &[usize]) -> Vec<Value> {
        let types =
            first.iter().copied().chain(variables.iter().map(|&at| self.function.variables[at]));
        let parameters: Vec<(Value, Type)> = types.map(|ty| (self.fresh(), ty)).collect();
        for (&at, &(value, _)) in variables.iter().zip(&parameters[first.len()..]) {
            self.values[at] = value;
        }
        self.body += &format!(
            "{block}({}):\n",
            list(parameters.iter().map(|(value, ty)| format!("{value}: {ty}")))
        );
        parameters[..first.len()].iter().map(|parameter| parameter.0).collect()
    }

    /// The same value, as the parameter of a new block.
    pub fn through_block(&mut self, value: Value, ty: Type) -> Value {
        let block = self.block();
        self.line(format!("jump {block}({value})"));
        self.enter(&block, &[ty], &[])[0]
    }

    fn edge(&self, block: &str, first: &[Value], variables: &[usize]) -> String {
        format!(
            "{block}({})",
            list(first.iter().chain(variables.iter().map(|&at| &self.values[at])))
        )
    }

    fn write(&mut self, index: usize) {
        let (function, block) = (self.function, self.block());
        let rng = &mut Rng::with_seed(self.program.seed ^ index as u64);
        self.values = vec![self.memory; function.variables.len()];
        let parameters = if self.is_entry { &[][..] } else { &function.parameters };
        if self.is_entry {
            let inputs = self.enter(&block, &[I64; 3], &[]);
            self.memory = self.define(format!("stack_addr.{} ss0", self.pointer));
            for word in 0..=MEMORY as usize / 8 {
                let value = if word % 3 == 2 {
                    self.constant(I64, rng)
                } else {
                    inputs[word % 3 + word / 3 % 2]
                };
                self.line(format!(
                    "store little notrap aligned {value}, {}+{}",
                    self.memory,
                    8 * word
                ));
            }
        } else {
            self.memory = self.enter(&block, &[self.pointer], parameters)[0];
        }
        for (at, &ty) in
            function.variables.iter().enumerate().filter(|(at, _)| !parameters.contains(at))
        {
            let offset = rng.u32(..MEMORY / ty.bytes()) * ty.bytes();
            self.values[at] = match rng.u8(..4) {
                0 => self.constant(ty, rng),
                _ => {
                    self.define(format!("load.{ty} little notrap aligned {}+{offset}", self.memory))
                }
            };
        }
        self.statements(&function.body);
        self.leave(&function.observed);
    }

    /// Adds some variables to the checksum, and returns.
    fn leave(&mut self, observed: &[usize]) {
        let memory = self.memory;
        let load = |offset: u32| format!("load.i64 little notrap aligned {memory}+{offset}");
        let mut words = Vec::new();
        for &at in observed {
            let (ty, value) = (self.function.variables[at], self.values[at]);
            if ty.is_vector() {
                let halves = self.cast(value, ty, I64X2);
                words.extend([0, 1].map(|n| self.define(format!("extractlane {halves}, {n}"))));
            } else if ty == I128 {
                let halves = [self.fresh(), self.fresh()];
                self.line(format!("{} = isplit {value}", list(halves)));
                words.extend(halves);
            } else {
                let bits = if ty.is_float() {
                    self.define(format!("bitcast.{} {value}", ty.as_int()))
                } else {
                    value
                };
                words.push(self.resize(bits, ty.as_int(), I64, "uextend"));
            }
        }
        if self.is_entry {
            words.extend((0..MEMORY).step_by(8).map(|offset| self.define(load(offset))));
        }
        let (mut sum, turn) = (self.define(load(MEMORY)), self.number(I32, 7));
        for word in words {
            let turned = self.define(format!("rotl {sum}, {turn}"));
            sum = self.define(format!("iadd {turned}, {word}"));
        }
        if self.is_entry {
            return self.line(format!("return {sum}"));
        }
        self.line(format!("store little notrap aligned {sum}, {memory}+{MEMORY}"));
        self.line(format!(
            "return {}",
            list(self.function.results.iter().map(|&at| self.values[at]))
        ));
    }

    fn statements(&mut self, statements: &[Statement]) {
        for statement in statements {
            let (rng, depth) = (&mut Rng::with_seed(statement.draw.seed), statement.draw.depth);
            match statement.kind {
                Kind::Assign => {
                    let at = statement.sets[0];
                    self.values[at] = self.settled(self.function.variables[at], depth, rng);
                }
                Kind::Store => self.store(depth, rng),
                Kind::Atomic => self.atomic(statement.sets[0], depth, rng),
                Kind::Call(callee) => self.call(callee, &statement.sets, depth.min(1), rng),
                Kind::If | Kind::Switch => self.branch(statement, rng),
                Kind::Loop => self.repeat(statement, rng),
                Kind::Leave => {
                    let (condition, out, on) =
                        (self.condition(depth, rng), self.block(), self.block());
                    self.line(format!("brif {condition}, {out}, {on}"));
                    self.enter(&out, &[], &[]);
                    let observed = &self.function.observed;
                    self.leave(&observed[..observed.len().min(8)]);
                    self.enter(&on, &[], &[]);
                }
            }
        }
    }

    fn store(&mut self, depth: u8, rng: &mut Rng) {
        let (mut ty, part) = (TYPES[rng.usize(..7)], TYPES[rng.usize(..3)]);
        if self.function.has_vectors() && rng.bool() {
            ty = VECTORS[rng.usize(..VECTORS.len())];
        }
        let narrow = ty.is_int() && ty != I128 && part.bits() < ty.bits() && rng.bool();
        let value = self.settled(ty, depth, rng);
        let (flags, base, offset) =
            self.address(if narrow { part } else { ty }.bytes(), rng.bool(), depth, rng);
        let opcode = if narrow { format!("istore{}", part.bits()) } else { "store".into() };
        self.line(format!("{opcode} {flags} {value}, {base}+{offset}"));
    }

    fn atomic(&mut self, at: usize, depth: u8, rng: &mut Rng) {
        let ty = self.function.variables[at];
        let offset =
            self.number(self.pointer, (rng.u32(..MEMORY / ty.bytes()) * ty.bytes()).into());
        let address = self.define(format!("iadd {}, {offset}", self.memory));
        let (value, flags) = (self.operand(ty, depth, rng), "little notrap aligned");
        let load = format!("atomic_load.{ty} {flags} {address}");
        let text = match rng.u8(..6) {
            0 => load,
            1 => return self.line(format!("atomic_store {flags} {value}, {address}")),
            2 => {
                let expected =
                    if rng.bool() { self.define(load) } else { self.operand(ty, depth, rng) };
                format!("atomic_cas {flags} {address}, {expected}, {value}")
            }
            _ => {
                let change = pick(rng, "add sub and nand or xor xchg umin umax smin smax");
                format!("atomic_rmw.{ty} {flags} {change} {address}, {value}")
            }
        };
        self.values[at] = self.define(text);
    }

    fn call(&mut self, index: usize, sets: &[usize], depth: u8, rng: &mut Rng) {
        let callee = &self.program.functions[index];
        let mut arguments = vec![self.memory];
        arguments.extend(
            callee.parameters.iter().map(|&at| self.settled(callee.variables[at], depth, rng)),
        );
        let results: Vec<Value> = sets.iter().map(|_| self.fresh()).collect();
        let equals = if results.is_empty() { "" } else { " = " };
        self.line(format!("{}{equals}call fn{index}({})", list(&results), list(arguments)));
        sets.iter().zip(results).for_each(|(&at, value)| self.values[at] = value);
        self.callees.insert(index);
    }

    fn branch(&mut self, statement: &Statement, rng: &mut Rng) {
        let (changed, depth) = (statement.changes(), statement.draw.depth);
        let blocks: Vec<String> = statement.arms.iter().map(|_| self.block()).collect();
        let join = self.block();
        // An empty arm is an edge straight to the join.
        let edge = |(block, arm): (&String, &Vec<Statement>)| {
            if arm.is_empty() { self.edge(&join, &[], &changed) } else { block.clone() }
        };
        let edges: Vec<String> = blocks.iter().zip(&statement.arms).map(edge).collect();
        if statement.kind == Kind::If {
            let condition = self.condition(depth, rng);
            self.line(format!("brif {condition}, {}", list(&edges)));
        } else {
            let (index, mask) = (
                self.operand(I32, depth, rng),
                self.number(I32, if rng.u8(..4) == 0 { -1 } else { 7 }),
            );
            let index = self.define(format!("band {index}, {mask}"));
            let repeats: Vec<_> =
                (0..rng.usize(..4)).map(|_| &edges[rng.usize(..edges.len())]).collect();
            self.line(format!(
                "br_table {index}, {}, [{}]",
                edges[0],
                list(edges[1..].iter().chain(repeats))
            ));
        }
        let before = self.values.clone();
        for (block, arm) in blocks.iter().zip(&statement.arms).filter(|(_, arm)| !arm.is_empty()) {
            self.enter(block, &[], &[]);
            self.statements(arm);
            self.line(format!("jump {}", self.edge(&join, &[], &changed)));
            self.values.clone_from(&before);
        }
        self.enter(&join, &[], &changed);
    }

    fn repeat(&mut self, statement: &Statement, rng: &mut Rng) {
        let (changed, ty) = (statement.changes(), TYPES[rng.usize(..4)]);
        let (top, after, turns) = (self.block(), self.block(), self.number(ty, rng.i64(1..4)));
        self.line(format!("jump {}", self.edge(&top, &[turns], &changed)));
        let left = self.enter(&top, &[ty], &changed)[0];
        self.statements(&statement.arms[0]);
        let one = self.number(ty, 1);
        let left = self.define(format!("isub {left}, {one}"));
        self.line(format!("brif {left}, {}, {after}", self.edge(&top, &[left], &changed)));
        self.enter(&after, &[], &[]);
    }
}
