//! Reads a function from text. It checks the syntax only; [`Function::verify`] checks the rest.

use super::{CONVENTIONS, NOWHERE, ROLES, mnemonic, shows_number};
use crate::{
    Access, BankId, Block, BlockId, Call, Callee, Convention, Edge, Exit, Function, Handler, Known,
    Location, Node, Op, Role, Stage, Symbol, SymbolName, Ty, Value,
};
use ccgen_model::{FileId, Register};
use rustc_hash::FxHashMap;
use std::num::NonZeroU8;

/// The highest number of a value or a block. Numbers index vectors, so they must stay modest.
const HIGHEST_NUMBER: u32 = 1 << 22;

/// Why a text is not a function.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct ParseError {
    /// The line, from 1.
    pub line: usize,
    /// What is wrong there.
    pub message: String,
}

type Parsed<T> = Result<T, String>;

impl std::str::FromStr for Function {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let ops = Op::all().map(|op| (mnemonic(op), op)).collect();
        let mut parser = Parser { ops, ..Parser::default() };
        let mut last = 1;
        for (line, text) in (1..).zip(text.lines()) {
            let mut tokens = Tokens(text.split(';').next().unwrap_or(text).trim());
            if !tokens.0.is_empty() {
                let parsed = parser.line(&mut tokens).and_then(|()| tokens.expect(""));
                parsed.map_err(|message| ParseError { line, message })?;
                last = line;
            }
        }
        parser.finish().map_err(|message| ParseError { line: last, message })
    }
}

/// The rest of a line.
struct Tokens<'a>(&'a str);

impl<'a> Tokens<'a> {
    /// The next word or punctuation mark; at the end, nothing.
    fn peek(&self) -> &'a str {
        let end = self.0.find(|letter: char| letter.is_whitespace() || "(),:={}".contains(letter));
        &self.0[..end.map_or(self.0.len(), |end| end.max(1))]
    }

    fn next(&mut self) -> &'a str {
        let token = self.peek();
        self.0 = self.0[token.len()..].trim_start();
        token
    }

    fn take(&mut self, token: &str) -> bool {
        let is_next = self.peek() == token;
        if is_next {
            self.next();
        }
        is_next
    }

    /// The next token, as `read` understands it.
    fn read<T>(&mut self, wanted: &str, read: impl FnOnce(&'a str) -> Option<T>) -> Parsed<T> {
        let shown = |token: &str| match token {
            "" => "the end of the line".into(),
            token => format!("`{token}`"),
        };
        let token = self.next();
        read(token).ok_or_else(|| format!("expected {wanted}, found {}", shown(token)))
    }

    fn expect(&mut self, token: &str) -> Parsed<()> {
        let wanted = if token.is_empty() { "no more".into() } else { format!("`{token}`") };
        self.read(&wanted, |found| (found == token).then_some(()))
    }

    fn number<T: TryFrom<i128>>(&mut self) -> Parsed<T> {
        self.read("a number in range", number)
    }

    /// The number in a name such as `block3`.
    fn numbered(&mut self, stem: &str) -> Parsed<u32> {
        self.read(&format!("`{stem}` and a number up to {HIGHEST_NUMBER}"), |token| {
            token.strip_prefix(stem)?.parse().ok().filter(|&number| number <= HIGHEST_NUMBER)
        })
    }

    fn value(&mut self) -> Parsed<Value> {
        self.numbered("v").map(Value)
    }

    fn block(&mut self) -> Parsed<BlockId> {
        self.numbered("block").map(BlockId)
    }

    /// The number in `name=number`, if that comes next.
    fn setting<T: TryFrom<i128>>(&mut self, name: &str) -> Parsed<Option<T>> {
        self.take(name).then(|| self.expect("=").and_then(|()| self.number())).transpose()
    }

    /// Items in parentheses, if any come next.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        if self.take("(") && !self.take(")") {
            items.push(item(self)?);
            while self.take(",") {
                items.push(item(self)?);
            }
            self.expect(")")?;
        }
        Ok(items)
    }

    fn edge(&mut self) -> Parsed<Edge> {
        Ok(Edge { block: self.block()?, args: self.list(Self::value)? })
    }

    fn register(&mut self) -> Parsed<Register> {
        self.read("a register", register)
    }

    fn place(&mut self) -> Parsed<Location> {
        self.read("a register or a place on the stack", |token| match token.strip_prefix("sp+") {
            Some(offset) => number(offset).map(Location::Stack),
            None => register(token).map(Location::Register),
        })
    }

    fn assigned<T>(&mut self, place: fn(&mut Self) -> Parsed<T>) -> Parsed<(T, Value)> {
        let place = place(self)?;
        self.expect("=")?;
        Ok((place, self.value()?))
    }

    fn convention(&mut self) -> Convention {
        CONVENTIONS.iter().find(|it| self.take(it.1)).map_or(Convention::Plain, |it| it.0)
    }

    fn symbol(&mut self) -> Parsed<Symbol> {
        let name = self.read("a symbol's name", |token| match token.strip_prefix('%') {
            Some(name) => unescaped(name).map(SymbolName::Named),
            None => {
                let (namespace, index) = token.strip_prefix('u')?.split_once('.')?;
                Some(SymbolName::User { namespace: number(namespace)?, index: number(index)? })
            }
        })?;
        let offset = self.setting("offset")?.unwrap_or(0);
        Ok(Symbol { name, offset, colocated: self.take("colocated") })
    }

    fn call(&mut self) -> Parsed<Call> {
        let callee = match self.peek().chars().next() {
            Some('v') => Callee::Address(self.value()?),
            Some('i') => Callee::Intrinsic(self.numbered("intrinsic")?),
            _ => Callee::Symbol(self.numbered("symbol")?),
        };
        let args = self.list(|tokens| tokens.assigned(Self::place))?;
        self.expect("->")?;
        let (results, convention) = (self.list(Self::register)?, self.convention());
        let stack_bytes = self.setting("stack")?.unwrap_or(0);
        Ok(Call { callee, convention, args, results, stack_bytes })
    }
}

fn number<T: TryFrom<i128>>(token: &str) -> Option<T> {
    let number = match token.strip_prefix("0x") {
        Some(digits) => i128::from_str_radix(digits, 16),
        None => token.parse(),
    };
    number.ok()?.try_into().ok()
}

fn register(token: &str) -> Option<Register> {
    let (file, index) = token.strip_prefix('r')?.split_once('.')?;
    Some(Register { file: FileId(number(file)?), index: number(index)? })
}

fn ty(token: &str) -> Option<Ty> {
    Ty::SCALARS.into_iter().chain(Ty::VECTORS).find(|ty| ty.to_string() == token)
}

/// Every other piece between backslashes is a character's number.
fn unescaped(name: &str) -> Option<String> {
    let piece = |(position, piece): (usize, &str)| match position % 2 {
        0 => Some(piece.to_owned()),
        _ => char::from_u32(u32::from_str_radix(piece, 16).ok()?).map(String::from),
    };
    name.split('\\').enumerate().map(piece).collect()
}

#[derive(Default)]
struct Parser {
    ops: FxHashMap<String, Op>,
    function: Function,
    is_open: bool,
    is_closed: bool,
    is_laid_out: bool,
    /// The block whose exit is yet to come.
    current: Option<BlockId>,
    is_block_defined: Vec<bool>,
    is_defined: Vec<bool>,
    stated: FxHashMap<Value, Known>,
}

impl Parser {
    fn line(&mut self, tokens: &mut Tokens) -> Parsed<()> {
        let first = tokens.peek();
        match self.current {
            _ if self.is_closed => return Err("there is text after the function".into()),
            _ if !self.is_open => self.heading(tokens)?,
            Some(block) if first.starts_with('v') => self.node(tokens, block)?,
            Some(block) => {
                self.function[block].exit = self.exit(tokens)?;
                self.function[block].exit_location = tokens.setting("at")?.unwrap_or(NOWHERE);
                self.current = None;
            }
            None if first.starts_with("symbol") => {
                tokens.expect(&format!("symbol{}", self.function.symbols.len()))?;
                tokens.expect("=")?;
                self.function.symbols.push(tokens.symbol()?);
            }
            None if first.starts_with("table") => {
                tokens.expect(&format!("table{}", self.function.tables.len()))?;
                tokens.expect("=")?;
                self.function.tables.push(tokens.list(Tokens::block)?);
            }
            None if tokens.take("}") => self.is_closed = true,
            None => self.label(tokens)?,
        }
        Ok(())
    }

    fn heading(&mut self, tokens: &mut Tokens) -> Parsed<()> {
        let function = &mut self.function;
        tokens.expect("function")?;
        function.stage = if tokens.take("floating") { Stage::Floating } else { Stage::Scheduled };
        (self.is_open, self.is_laid_out) = (true, tokens.take("laid_out"));
        function.convention = tokens.convention();
        function.incoming_bytes = tokens.setting("incoming")?.unwrap_or(0);
        function.frame_bytes = tokens.setting("frame")?.unwrap_or(0);
        tokens.expect("{")
    }

    fn label(&mut self, tokens: &mut Tokens) -> Parsed<()> {
        let id = tokens.block()?;
        let count = self.function.blocks.len().max(id.index() + 1);
        self.function.blocks.resize_with(count, Block::default);
        self.is_block_defined.resize(count, false);
        if std::mem::replace(&mut self.is_block_defined[id.index()], true) {
            return Err(format!("{id} is defined twice"));
        }
        self.function[id].parameters = tokens.list(|tokens| self.parameter(tokens))?;
        self.function[id].cold = tokens.take("cold");
        self.function[id].loop_depth = tokens.setting("depth")?.unwrap_or(0);
        self.function[id].counted = tokens.setting("counted")?;
        self.function.layout.extend(self.is_laid_out.then_some(id));
        self.current = Some(id);
        tokens.expect(":")
    }

    fn parameter(&mut self, tokens: &mut Tokens) -> Parsed<Value> {
        let value = tokens.value()?;
        tokens.expect(":")?;
        let ty = tokens.read("a type", ty)?;
        if tokens.take("in") {
            tokens.expect("=")?;
            self.function.parameters.push(tokens.place()?);
        }
        let imm = if tokens.take("checked") { Node::CHECKED } else { 0 };
        self.define(tokens, value, Node::new(Op::Param, ty, &[], imm))?;
        Ok(value)
    }

    fn node(&mut self, tokens: &mut Tokens, block: BlockId) -> Parsed<()> {
        let value = tokens.value()?;
        tokens.expect("=")?;
        let (op, ty) = tokens.read("an operation and its type", |token| {
            let (name, suffix) = token.rsplit_once('.')?;
            Some((*self.ops.get(name)?, ty(suffix)?))
        })?;
        let mut node = Node::new(op, ty, &[], 0);
        for position in 0..op.arity() + usize::from(shows_number(op)) {
            if position > 0 {
                tokens.expect(",")?;
            }
            match position < op.arity() {
                true => node.args[position] = tokens.value()?,
                false => node.imm = tokens.number::<i128>()? as u64 & ty.mask(),
            }
        }
        if op == Op::Call {
            node.imm = self.call(tokens)?.into();
        } else if op.address_operand().is_some() {
            let trap = tokens.setting("trap")?.and_then(NonZeroU8::new);
            let (aligned, readonly) = (tokens.take("aligned"), tokens.take("readonly"));
            node.imm = Access { trap, aligned, readonly }.into();
        }
        self.define(tokens, value, node)?;
        self.function.locations[value.index()] = tokens.setting("at")?.unwrap_or(NOWHERE);
        if self.function.stage == Stage::Scheduled || !op.is_pure() {
            self.function[block].body.push(value);
        }
        Ok(())
    }

    /// Records a node with the facts that follow it. Numbers that the text skips become dead zeros.
    fn define(&mut self, tokens: &mut Tokens, value: Value, node: Node) -> Parsed<()> {
        let (function, index) = (&mut self.function, value.index());
        let count = function.nodes.len().max(index + 1);
        function.nodes.resize(count, Node::new(Op::Iconst, Ty::I32, &[], 0));
        function.locations.resize(count, NOWHERE);
        function.roles.resize(count, Role::Instruction);
        function.banks.resize(count, BankId::GENERAL);
        self.is_defined.resize(count, false);
        if std::mem::replace(&mut self.is_defined[index], true) {
            return Err(format!("{value} is defined twice"));
        }
        function.nodes[index] = node;
        function.roles[index] =
            ROLES.iter().find(|it| tokens.take(it.1)).map_or(Role::Instruction, |it| it.0);
        function.banks[index] = BankId(tokens.setting("bank")?.unwrap_or(0));
        if tokens.take("known") {
            tokens.expect("=")?;
            let known = tokens.read("zeros/ones/signs", |token| {
                let mut parts = token.splitn(3, '/');
                let (zeros, ones) = (number(parts.next()?)?, number(parts.next()?)?);
                let signs = number(parts.next()?).filter(|it| (1..=node.ty.bits()).contains(it))?;
                Some(Known { zeros, ones, signs })
            })?;
            self.stated.insert(value, known);
        }
        Ok(())
    }

    fn call(&mut self, tokens: &mut Tokens) -> Parsed<u32> {
        self.function.calls.push(tokens.call()?);
        Ok(self.function.calls.len() as u32 - 1)
    }

    fn exit(&mut self, tokens: &mut Tokens) -> Parsed<Exit> {
        let after_comma = |tokens: &mut Tokens| tokens.expect(",").and_then(|()| tokens.edge());
        Ok(match tokens.next() {
            "jump" => Exit::Jump(tokens.edge()?),
            "branch" => Exit::Branch {
                condition: tokens.value()?,
                taken: after_comma(tokens)?,
                otherwise: after_comma(tokens)?,
            },
            "jump_table" => {
                let address = tokens.value()?;
                tokens.expect(",")?;
                Exit::Table { address, table: tokens.numbered("table")? }
            }
            "return" => {
                let mut results = Vec::new();
                while if results.is_empty() {
                    tokens.peek().starts_with('r')
                } else {
                    tokens.take(",")
                } {
                    results.push(tokens.assigned(Tokens::register)?);
                }
                Exit::Return(results)
            }
            "tail_call" => Exit::TailCall { call: self.call(tokens)? },
            "try_call" => {
                let call = self.call(tokens)?;
                tokens.expect(",")?;
                let (normal, mut handlers) = (tokens.block()?, Vec::new());
                while tokens.take(",") {
                    handlers.push(if tokens.take("context") {
                        Handler::Context(tokens.value()?)
                    } else {
                        tokens.expect("catch")?;
                        let tag = (!tokens.take("all")).then(|| tokens.number()).transpose()?;
                        Handler::Catch(tag, tokens.block()?)
                    });
                }
                Exit::TryCall { call, normal, handlers }
            }
            "trap" => Exit::Trap(tokens.read("a trap code", |it| NonZeroU8::new(number(it)?))?),
            "unreachable" => Exit::Unreachable,
            other => return Err(format!("expected a node or an exit, found `{other}`")),
        })
    }

    fn finish(self) -> Parsed<Function> {
        let Self { mut function, is_defined, is_block_defined, stated, .. } = self;
        if !self.is_closed {
            return Err("the function does not end".into());
        }
        let mut missing = None;
        let mut need_value = |value: Value| {
            if is_defined.get(value.index()) != Some(&true) {
                missing = Some(value.to_string());
            }
        };
        (0..function.nodes.len())
            .for_each(|it| function.for_each_operand(Value::new(it), &mut need_value));
        let mut targets: Vec<_> = function.tables.iter().flatten().copied().collect();
        for id in (0..function.blocks.len()).map(BlockId::new) {
            function.for_each_exit_operand(id, &mut need_value);
            match function[id].exit {
                Exit::Table { table, .. } if table as usize >= function.tables.len() => {
                    return Err(format!("table{table} is not defined"));
                }
                _ => function.for_each_successor(id, |next| targets.push(next)),
            }
        }
        let is_missing = |id: &BlockId| is_block_defined.get(id.index()) != Some(&true);
        let block = targets.into_iter().chain([BlockId::ENTRY]).find(is_missing);
        if let Some(name) = missing.or(block.map(|id| id.to_string())) {
            return Err(format!("{name} is not defined"));
        }
        if function.stage == Stage::Floating {
            for (index, node) in function.nodes.iter().enumerate() {
                let known = stated.get(&Value::new(index)).copied();
                let known =
                    known.unwrap_or_else(|| match function.verify_types(Value::new(index)) {
                        Ok(()) => Known::infer(node, &function.known),
                        Err(_) => Known::NOTHING,
                    });
                function.known.push(known);
            }
        }
        Ok(function)
    }
}
