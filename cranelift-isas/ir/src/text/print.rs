//! Writes a function as text.

use super::{CONVENTIONS, NOWHERE, ROLES, mnemonic, shows_number};
use crate::{
    Access, BankId, BlockId, Call, Callee, Cfg, Convention, Edge, Exit, Function, Handler, Known,
    Location, Node, Op, Stage, Symbol, SymbolName, Ty, Value,
};
use std::fmt::{self, Display, Formatter};

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

impl Display for BlockId {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "block{}", self.0)
    }
}

impl Display for Ty {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_vector() { 'v' } else { 'i' }, 8 * u32::from(self.bytes()))
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&mnemonic(*self))
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Register(register) => write!(f, "r{}.{}", register.file.0, register.index),
            Self::Stack(offset) => write!(f, "sp+{offset}"),
        }
    }
}

impl Display for Edge {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.args.is_empty() {
            true => write!(f, "{}", self.block),
            false => write!(f, "{}({})", self.block, listed(&self.args)),
        }
    }
}

fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// ` name=value`, unless the value is zero.
fn count(f: &mut Formatter<'_>, name: &str, value: impl Into<i64>) -> fmt::Result {
    match value.into() {
        0 => Ok(()),
        value => write!(f, " {name}={value}"),
    }
}

fn flag(f: &mut Formatter<'_>, name: &str, is_set: bool) -> fmt::Result {
    if is_set { write!(f, " {name}") } else { Ok(()) }
}

fn convention(f: &mut Formatter<'_>, convention: Convention) -> fmt::Result {
    CONVENTIONS.iter().try_for_each(|&(it, name)| flag(f, name, it == convention))
}

fn location(f: &mut Formatter<'_>, bits: u32) -> fmt::Result {
    if bits == NOWHERE { Ok(()) } else { write!(f, " at={bits:#x}") }
}

fn symbol(f: &mut Formatter<'_>, symbol: &Symbol) -> fmt::Result {
    let name = match &symbol.name {
        SymbolName::User { namespace, index } => {
            write!(f, "u{namespace}.{index}")?;
            None
        }
        SymbolName::Named(name) => Some(name.as_str()),
        SymbolName::Helper(name) => Some(*name),
    };
    if let Some(name) = name {
        f.write_str("%")?;
        for letter in name.chars() {
            match letter.is_ascii_alphanumeric() || "_.$".contains(letter) {
                true => write!(f, "{letter}")?,
                false => write!(f, "\\{:x}\\", u32::from(letter))?,
            }
        }
    }
    count(f, "offset", symbol.offset)?;
    flag(f, "colocated", symbol.colocated)
}

fn call(f: &mut Formatter<'_>, call: &Call) -> fmt::Result {
    match call.callee {
        Callee::Symbol(index) => write!(f, " symbol{index}")?,
        Callee::Address(address) => write!(f, " {address}")?,
        Callee::Intrinsic(index) => write!(f, " intrinsic{index}")?,
    }
    let args = listed(call.args.iter().map(|(place, value)| format!("{place}={value}")));
    let results = listed(call.results.iter().map(|&register| Location::Register(register)));
    write!(f, "({args}) -> ({results})")?;
    convention(f, call.convention)?;
    count(f, "stack", call.stack_bytes)
}

impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("function")?;
        flag(f, "floating", self.stage == Stage::Floating)?;
        flag(f, "laid_out", !self.layout.is_empty())?;
        convention(f, self.convention)?;
        count(f, "incoming", self.incoming_bytes)?;
        count(f, "frame", self.frame_bytes)?;
        writeln!(f, " {{")?;
        for (index, each) in self.symbols.iter().enumerate() {
            write!(f, "    symbol{index} = ")?;
            symbol(f, each)?;
            writeln!(f)?;
        }
        for (index, table) in self.tables.iter().enumerate() {
            writeln!(f, "    table{index} = ({})", listed(table))?;
        }
        let mut printer = Printer { function: self, is_printed: vec![false; self.nodes.len()] };
        match self.layout.is_empty() && !self.blocks.is_empty() {
            true => Cfg::new(self).order().iter().try_for_each(|&id| printer.block(f, id))?,
            false => self.layout.iter().try_for_each(|&id| printer.block(f, id))?,
        }
        writeln!(f, "}}")
    }
}

struct Printer<'a> {
    function: &'a Function,
    /// Whether each floating node has been reached.
    is_printed: Vec<bool>,
}

impl Printer<'_> {
    fn block(&mut self, f: &mut Formatter<'_>, id: BlockId) -> fmt::Result {
        let (function, block) = (self.function, &self.function[id]);
        write!(f, "{id}")?;
        for (position, &parameter) in block.parameters.iter().enumerate() {
            let node = &function[parameter];
            write!(f, "{}{parameter}: {}", if position == 0 { "(" } else { ", " }, node.ty)?;
            if let Some(place) = function.parameters.get(position).filter(|_| id == BlockId::ENTRY)
            {
                write!(f, " in={place}")?;
            }
            flag(f, "checked", node.imm == Node::CHECKED)?;
            self.facts(f, parameter)?;
        }
        f.write_str(if block.parameters.is_empty() { "" } else { ")" })?;
        flag(f, "cold", block.cold)?;
        count(f, "depth", block.loop_depth)?;
        block.counted.iter().try_for_each(|kind| write!(f, " counted={kind}"))?;
        writeln!(f, ":")?;
        let mut uses = Vec::new();
        for &value in &block.body {
            function.for_each_operand(value, |operand| uses.push(operand));
            self.floating(f, &mut uses)?;
            self.node(f, value)?;
        }
        function.for_each_exit_operand(id, |operand| uses.push(operand));
        self.floating(f, &mut uses)?;
        self.exit(f, &block.exit)?;
        location(f, block.exit_location)?;
        writeln!(f)
    }

    /// Takes `uses`, and prints the floating nodes that they are the first to need.
    fn floating(&mut self, f: &mut Formatter<'_>, uses: &mut Vec<Value>) -> fmt::Result {
        let mut stack: Vec<_> = uses.drain(..).rev().map(|value| (value, false)).collect();
        while let Some((value, is_ready)) = stack.pop() {
            let Some(node) = self.function.nodes.get(value.index()) else { continue };
            if is_ready {
                self.node(f, value)?;
            } else if self.is_floating(node)
                && !std::mem::replace(&mut self.is_printed[value.index()], true)
            {
                stack.push((value, true));
                stack.extend(node.args.iter().rev().map(|&operand| (operand, false)));
            }
        }
        Ok(())
    }

    fn is_floating(&self, node: &Node) -> bool {
        self.function.stage == Stage::Floating && node.op.is_pure() && node.op != Op::Param
    }

    fn node(&self, f: &mut Formatter<'_>, value: Value) -> fmt::Result {
        let node = &self.function[value];
        write!(f, "    {value} = {}.{}", node.op, node.ty)?;
        let number = shows_number(node.op).then(|| match node.ty.signed(node.imm) {
            small @ -0xffff..=0xffff => small.to_string(),
            _ => format!("{:#x}", node.imm),
        });
        let operands = listed(node.operands().map(|operand| operand.to_string()).chain(number));
        flag(f, &operands, !operands.is_empty())?;
        if node.op == Op::Call {
            call(f, &self.function.calls[node.imm as usize])?;
        } else if node.op.address_operand().is_some() {
            let access = Access::from(node.imm);
            count(f, "trap", access.trap.map_or(0, |code| code.get()))?;
            flag(f, "aligned", access.aligned)?;
            flag(f, "readonly", access.readonly)?;
        }
        self.facts(f, value)?;
        if !self.is_floating(node) {
            location(f, self.function.locations.get(value.index()).copied().unwrap_or(NOWHERE))?;
        }
        writeln!(f)
    }

    fn facts(&self, f: &mut Formatter<'_>, value: Value) -> fmt::Result {
        let (function, index) = (self.function, value.index());
        ROLES.iter().try_for_each(|&(role, name)| flag(f, name, role == function.role(value)))?;
        count(f, "bank", function.banks.get(index).unwrap_or(&BankId::GENERAL).0)?;
        // Only what a reader would not work out from the nodes before is written.
        match function.known.get(index) {
            Some(&known) if known != Known::infer(&function[value], &function.known[..index]) => {
                write!(f, " known={:#x}/{:#x}/{}", known.zeros, known.ones, known.signs)
            }
            _ => Ok(()),
        }
    }

    fn exit(&self, f: &mut Formatter<'_>, exit: &Exit) -> fmt::Result {
        let calls = &self.function.calls;
        f.write_str("    ")?;
        match exit {
            Exit::Jump(edge) => write!(f, "jump {edge}"),
            Exit::Branch { condition, taken, otherwise } => {
                write!(f, "branch {condition}, {taken}, {otherwise}")
            }
            Exit::Table { address, table } => write!(f, "jump_table {address}, table{table}"),
            Exit::Return(results) => {
                let placed =
                    |&(register, value)| format!("{}={value}", Location::Register(register));
                f.write_str("return")?;
                flag(f, &listed(results.iter().map(placed)), !results.is_empty())
            }
            Exit::TailCall { call: index } => {
                f.write_str("tail_call")?;
                call(f, &calls[*index as usize])
            }
            Exit::TryCall { call: index, normal, handlers } => {
                f.write_str("try_call")?;
                call(f, &calls[*index as usize])?;
                write!(f, ", {normal}")?;
                handlers.iter().try_for_each(|handler| match handler {
                    Handler::Catch(Some(tag), block) => write!(f, ", catch {tag} {block}"),
                    Handler::Catch(None, block) => write!(f, ", catch all {block}"),
                    Handler::Context(value) => write!(f, ", context {value}"),
                })
            }
            Exit::Trap(code) => write!(f, "trap {code}"),
            Exit::Unreachable => f.write_str("unreachable"),
        }
    }
}
