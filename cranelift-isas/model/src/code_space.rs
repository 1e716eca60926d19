//! Where code is, and how a program holds its addresses.
//!
//! Some machines count code in units larger than a byte, so a function's address in a register is shifted
//! right. No annotation says so. The shift is read off the indirect call, by running it with one register
//! set. A function's address then needs a relocation that shifts it alike, which is found or made up.

use crate::{Action, BinaryOp, Expr, ExprId, FieldId, FileId, Fixup, Graph, Instruction, Isa};
use crate::{Leaves, Relocation, RelocationId, RelocationKind, Site, mask};

/// A state in which all registers are zero but one, and which notes the registers that are read.
struct OneRegister {
    set: Option<(FileId, u128)>,
    read: Vec<(FileId, u128)>,
}

impl OneRegister {
    /// Large enough to outlast the clearing of low bits, and small enough for a byte.
    const VALUE: u128 = 0x40;
}

impl Leaves for OneRegister {
    fn field(&mut self, field: FieldId) -> u128 {
        // Two register operands must differ, and neither be a register that reads as zero.
        u128::from(field.0) + 1
    }

    fn register(&mut self, file: FileId, index: u128) -> u128 {
        self.read.push((file, index));
        if self.set == Some((file, index)) { Self::VALUE } else { 0 }
    }
}

/// The target of an instruction's jump, if that comes from registers alone.
fn indirect_target(instruction: &Instruction) -> Option<ExprId> {
    let graph = &instruction.graph;
    let from_register = graph.dependents(|leaf| matches!(leaf, Expr::Register(..)));
    let from_other = graph.dependents(|leaf| matches!(leaf, Expr::Memory(_) | Expr::Pc));
    instruction.effects.iter().find_map(|effect| match effect.action {
        Action::Jump { target } if from_register[target.index()] => {
            (!from_other[target.index()]).then_some(target)
        }
        _ => None,
    })
}

/// Whether an instruction saves something that comes from its own address.
fn links(instruction: &Instruction) -> bool {
    instruction.effects.iter().any(|effect| match effect.action {
        Action::Register { value, .. } | Action::Memory { value, .. } => {
            instruction.graph.reads(value, Expr::Pc)
        }
        _ => false,
    })
}

/// By how many bits `target` is shifted from the register that gives its lowest ones.
fn shift_of(graph: &Graph, target: ExprId) -> Option<u8> {
    let mut state = OneRegister { set: None, read: Vec::new() };
    let rest = graph.evaluate(target, &mut state);
    let shifts = std::mem::take(&mut state.read).into_iter().filter_map(|register| {
        state.set = Some(register);
        let step = graph.evaluate(target, &mut state).wrapping_sub(rest);
        let step = (step & mask(graph[target].width)) / OneRegister::VALUE;
        step.is_power_of_two().then(|| step.ilog2() as u8)
    });
    shifts.min()
}

/// The relocation that shifts its symbol right, and then does what `plain` does, if there is one.
fn of_shifted_symbol(plain: Option<&Relocation>, shift: u8, address_width: u8) -> Relocation {
    let mut graph = Graph::default();
    let symbol = graph.push(Expr::Param(0), address_width);
    let count = graph.push(Expr::Const(shift.into()), address_width);
    let shifted = graph.push(Expr::Binary(BinaryOp::LShr, symbol, count), address_width);
    let Some(plain) = plain else {
        return Relocation { name: "code".into(), graph, value: shifted, ..Relocation::default() };
    };
    let mut copies: Vec<ExprId> = Vec::new();
    for node in &plain.graph.nodes {
        let expr = match node.expr {
            Expr::Param(0) if node.width > address_width => Expr::ZeroExtend(shifted),
            Expr::Param(0) => Expr::Slice(shifted, 0),
            other => other.map(|operand| copies[operand.index()]),
        };
        copies.push(graph.push(expr, node.width));
    }
    let (name, value) = (format!("code_{}", plain.name), copies[plain.value.index()]);
    Relocation { name, graph, value, ..Relocation::default() }
}

impl Isa {
    /// Whether an address has at most 16 bits.
    pub fn has_small_addresses(&self) -> bool {
        self.address_width <= 16
    }

    /// Whether code has a memory of its own, which no load that the compiler emits can read.
    pub fn code_is_apart(&self) -> bool {
        self.platform.elf_data_base.is_some()
    }

    /// What executables add to an address of the memory for data.
    pub fn data_base(&self) -> u64 {
        self.platform.elf_data_base.unwrap_or(0)
    }

    /// By how many bits a code address in a register or in data is shifted right: 1 on a machine
    /// that counts its code in pairs of bytes. The indirect call shows it, or else the indirect jump.
    pub fn code_shift(&self) -> u8 {
        let is_jump = |it: &&Instruction| {
            !it.traits.assembly_only
                && it.effects.iter().any(|effect| matches!(effect.action, Action::Jump { .. }))
        };
        let shifts = self.instructions.iter().filter(is_jump).filter_map(|instruction| {
            let shift = shift_of(&instruction.graph, indirect_target(instruction)?)?;
            // A call sorts before a jump.
            Some((!links(instruction), shift))
        });
        // No machine counts in more than its instructions are aligned to.
        let least = shifts.min().map(|found| found.1);
        least.filter(|&shift| shift <= self.code_alignment().ilog2() as u8).unwrap_or(0)
    }

    /// The relocation that does for a shifted code address what `plain` does for any other. A `plain`
    /// of `None` is an operand that holds the whole address.
    pub fn shifted_relocation(
        &self,
        plain: Option<RelocationId>,
        shift: u8,
    ) -> Option<RelocationId> {
        let plain = plain.map(|id| &self.relocations[id.index()]);
        let is_absolute = |it: &Relocation| {
            it.kind == RelocationKind::Absolute && !it.graph.reads(it.value, Expr::Param(1))
        };
        // The two are compared on each single bit, each run of high ones, and one irregular number.
        let all = mask(self.address_width) as u64;
        let bits = (0..self.address_width).flat_map(|bit| [1u64 << bit, !0 << bit]);
        let samples = bits.chain([0x6a09_e667_f3bc_c908]).map(|bits| bits & all);
        let at = |relocation: &Relocation, symbol| relocation.value_at(Site::new(symbol, 0));
        let wanted = |symbol: u64| plain.map_or(symbol.into(), |it| at(it, symbol));
        let width = |it: &Relocation| it.graph[it.value].width;
        let found = self.relocations.iter().position(|other| {
            is_absolute(other)
                && width(other) == plain.map_or(self.address_width, width)
                && samples.clone().all(|symbol| at(other, symbol) == wanted(symbol >> shift))
        });
        found.filter(|_| plain.is_none_or(is_absolute)).map(RelocationId::new)
    }

    /// Makes up the [shifted relocation](Self::shifted_relocation) that each of `fixups` lacks.
    pub fn add_shifted_relocations(&mut self, fixups: impl IntoIterator<Item = Fixup>) {
        let shift = self.code_shift();
        for fixup in fixups.into_iter().filter(|_| shift > 0) {
            if self.jumps_directly(fixup)
                || self.shifted_relocation(fixup.relocation, shift).is_some()
            {
                continue;
            }
            let plain = fixup.relocation.map(|id| &self.relocations[id.index()]);
            if plain.is_some_and(|plain| plain.kind != RelocationKind::Absolute) {
                continue;
            }
            let mut shifted = of_shifted_symbol(plain, shift, self.address_width);
            while self.relocations.iter().any(|other| other.name == shifted.name) {
                shifted.name.push('_');
            }
            self.relocations.push(shifted);
        }
    }

    /// Whether a fixup names the target of a jump that reads no register for it. Such an operand
    /// is an address in bytes, however the machine counts code elsewhere.
    pub fn jumps_directly(&self, fixup: Fixup) -> bool {
        let instruction = &self[fixup.instruction];
        let graph = &instruction.graph;
        let stateful =
            graph.dependents(|leaf| matches!(leaf, Expr::Register(..) | Expr::Memory(_)));
        let mut pending = Vec::from_iter(instruction.effects.iter().filter_map(|it| {
            if let Action::Jump { target } = it.action { Some(target) } else { None }
        }));
        let reads_operand = |node| graph.fields_read(node) & graph.fields_read(fixup.operand) != 0;
        let mut seen = vec![false; graph.nodes.len()];
        // A conditional jump may choose its target by a `Select`, of which one direct arm is enough.
        while let Some(target) = pending.pop() {
            match graph[target].expr {
                _ if std::mem::replace(&mut seen[target.index()], true) => {}
                _ if !stateful[target.index()] && reads_operand(target) => return true,
                Expr::Select(_, taken, otherwise) if stateful[target.index()] => {
                    pending.extend([taken, otherwise])
                }
                _ => {}
            }
        }
        false
    }
}
