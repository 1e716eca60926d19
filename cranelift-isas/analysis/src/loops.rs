//! Finds the ways to count a loop's rounds.
//!
//! A loop's *end* takes one from a register, and goes back unless that was at some last value. If the
//! register is a special one, or the place to go back to is in one, instructions that *set up* the
//! loop must fill those. A hardware loop has an end that is no instruction.

use crate::operands::{Operands, Pinning, bank_of, presets};
use ccgen_model::{
    Action, BinaryOp, Expr, ExprId, Fixup, HardwareLoop, InstructionId, Inverse, Register,
};
use ccgen_tables::{BankId, Boundary, CountedLoop, LoopStep, Machine, Port, Target};

/// The special registers of a loop.
#[derive(Clone, Copy)]
struct Special {
    count: Register,
    start: Option<Register>,
    end: Option<Register>,
}

impl Special {
    fn all(self) -> impl Iterator<Item = Register> {
        [Some(self.count), self.start, self.end].into_iter().flatten()
    }
}

/// An instruction that fills some of them.
struct Setup {
    step: LoopStep,
    fills: Vec<Register>,
    /// The bank of the count's register, and what is added to that.
    count: Option<(BankId, i8)>,
    /// Whether the loop starts at the next instruction.
    is_last: bool,
}

pub fn find(machine: &Machine) -> Vec<CountedLoop> {
    let hardware = machine.isa.pipeline.hardware_loops.first();
    let mut found = Vec::from_iter(hardware.and_then(|&it| without_end(machine, it)));
    for id in (0..machine.isa.instructions.len()).map(InstructionId::new) {
        if may_end(machine, id) {
            found.extend(variants(machine, id).find_map(|mut it| with_end(&mut it)));
        }
    }
    // A scheduler, or a literal pool, must not move the end or the start that only a register knows of.
    let (isa, has_pools) = (&machine.isa, machine.frame.literals.is_some());
    let is_late =
        |it: &ccgen_model::Instruction| it.timing.result_delay > 0 || it.timing.branch_delay > 0;
    let is_exposed = isa.pipeline.bundle_field.is_some() || isa.instructions.iter().any(is_late);
    found.retain(|it| match &it.end {
        Some(end) => end.target.is_some() || !is_exposed,
        None => !is_exposed && !has_pools,
    });
    // A count in a special register is never spilled, so of equals that is the better.
    found.sort_by_key(|it| (it.end.is_some(), it.setup.is_empty(), it.bias != 0));
    found.truncate(u8::MAX.into());
    found
}

/// An instruction in each of its modes, where it only touches registers and may jump.
fn variants(machine: &Machine, id: InstructionId) -> impl Iterator<Item = Operands<'_>> {
    let all = presets(machine, id).into_iter();
    let all = all.filter_map(move |it| Operands::of(machine, id, &it, Pinning::default()).ok());
    all.filter(|it| {
        let has_risks = it.is_partial || it.touches_reserved || !it.raises.is_empty();
        it.cases.len() == 1 && it.shadows.is_empty() && !has_risks
    })
}

fn is_plain(machine: &Machine, id: InstructionId) -> bool {
    let (traits, use_def) = (&machine.isa[id].traits, &machine.use_defs[id.index()]);
    use_def.accesses.is_empty()
        && !(use_def.is_barrier || use_def.is_opaque || traits.assembly_only)
        && traits.clobbers.is_empty()
        && traits.cranelift_needs.is_none()
}

/// A quick test: it jumps, and takes one from something.
fn may_end(machine: &Machine, id: InstructionId) -> bool {
    let ccgen_model::Instruction { graph, effects, .. } = &machine.isa[id];
    let decrements = graph.nodes.iter().any(|node| match node.expr {
        Expr::Binary(BinaryOp::Sub, _, one) => graph[one].expr == Expr::Const(1),
        Expr::Binary(BinaryOp::Add, a, b) => {
            [a, b].iter().any(|&it| graph[it].expr == Expr::Const(ccgen_model::mask(node.width)))
        }
        _ => false,
    });
    decrements
        && effects.iter().any(|it| matches!(it.action, Action::Jump { .. }))
        && is_plain(machine, id)
}

fn next_address(operands: &mut Operands, width: u8) -> ExprId {
    let pc = operands.terms.node(Expr::Pc, operands.machine.isa.address_width);
    let next = operands.terms.plus(pc, operands.machine.isa[operands.id].bytes.into());
    operands.terms.resize(next, width, false)
}

/// The operand for `place`, if that is a distance in the fields from the instruction.
fn target(operands: &mut Operands, place: ExprId) -> Option<Target> {
    let (reads, width) = (operands.terms.reads(place), operands.terms.width(place));
    if reads.state || !reads.pc || reads.fields == 0 || reads.fields & operands.register_fields != 0
    {
        return None;
    }
    let terms = &mut operands.terms;
    let mut distance = [place];
    terms.substitute(&mut distance, |terms, id| {
        (terms[id].expr == Expr::Pc).then(|| terms.constant(0, terms.width(id)))
    });
    let pc = terms.node(Expr::Pc, operands.machine.isa.address_width);
    let pc = terms.resize(pc, width, false);
    let moved = terms.binary(BinaryOp::Add, pc, distance[0]);
    terms.graph.proves(None, &[(place, moved)]).then_some(())?;
    let condition = terms.all(std::mem::take(&mut operands.conditions));
    let reach = Inverse::new(&terms.graph, &[place], condition)?;
    // A fixup names one of the instruction's own expressions.
    let graph = &operands.instruction().graph;
    let stateful = graph.dependents(|it| matches!(it, Expr::Register(..) | Expr::Memory(_)));
    let mut own = (0..graph.nodes.len()).map(ExprId::new);
    let operand = own.find(|&id| !stateful[id.index()] && operands.import(id) == place)?;
    let fixup = Fixup { instruction: operands.id, operand, relocation: None };
    Some(Target { fixup, relative: true, reach, region: None })
}

/// The step for an instruction, unless it has an operand beside the count and the target.
fn step(
    operands: &Operands,
    count: Option<usize>,
    target: Option<(Boundary, Target)>,
) -> Option<LoopStep> {
    let count = match count.map(|at| operands.slots[at].port) {
        Some(Port::Any(operand)) => Some(operand),
        Some(Port::Fixed(_)) => return None,
        None => None,
    };
    (operands.slots.len() == count.iter().count() && operands.conditions.is_empty()).then(|| {
        LoopStep { instruction: operands.id, fields: operands.fields.clone(), count, target }
    })
}

fn special(operands: &Operands, file: ccgen_model::FileId, index: ExprId) -> Option<Register> {
    let count = operands.machine.isa[file].names.len() as u128;
    let index = (operands.terms.value(index)? % count) as u16;
    bank_of(operands.machine, file).is_none().then_some(Register { file, index })
}

/// The condition and the target of an instruction's only jump.
fn branch(operands: &mut Operands) -> Option<(ExprId, ExprId)> {
    let mut jumps = operands.cases[0].effects.iter().filter_map(|effect| match effect.action {
        Action::Jump { target } => Some((effect.guard, target)),
        _ => None,
    });
    let (Some((guard, place)), None) = (jumps.next(), jumps.next()) else { return None };
    let next = next_address(operands, operands.terms.width(place));
    match (guard, operands.terms[place].expr) {
        (Some(guard), _) => Some((guard, place)),
        (None, Expr::Select(guard, place, other)) if other == next => Some((guard, place)),
        (None, Expr::Select(guard, other, place)) if other == next => {
            Some((operands.terms.not(guard), place))
        }
        _ => None,
    }
}

/// The special register that `place` is, but for low bits that no instruction's address has.
fn start_register(operands: &mut Operands, place: ExprId) -> Option<Register> {
    let (terms, isa) = (&mut operands.terms, &operands.machine.isa);
    let mut cone = terms.graph.reachable([place]).into_iter();
    let start = cone.find(|&it| matches!(terms[it].expr, Expr::Register(..)))?;
    let low = terms.with_constant(BinaryOp::And, start, u128::from(isa.code_alignment()) - 1);
    let is_aligned = terms.equals(low, 0);
    let is_whole = terms.width(start) == terms.width(place) && isa.mode_bits() == 0;
    (is_whole && terms.graph.proves(Some(is_aligned), &[(place, start)])).then_some(())?;
    let Expr::Register(file, index) = terms[start].expr else { return None };
    special(operands, file, index)
}

fn with_end(operands: &mut Operands) -> Option<CountedLoop> {
    let machine = operands.machine;
    let (guard, place) = branch(operands)?;
    let terms = &mut operands.terms;
    let [write] = operands.cases[0].writes(terms, &machine.isa)[..] else { return None };
    let width = machine.isa[write.file].width;
    let old = terms.node(Expr::Register(write.file, write.index), width);
    let less = terms.plus(old, -1);
    terms.graph.proves(Some(guard), &[(write.value, less)]).then_some(())?;

    // The last round is the one that finds `last` in the register.
    let tests = [1, 0].into_iter().flat_map(|last| {
        let (limit, is_last) = (terms.constant(last, width), terms.equals(old, last));
        let tests = [
            (terms.not(is_last), width, true),
            (terms.binary(BinaryOp::ULt, limit, old), width, false),
            (terms.binary(BinaryOp::SLt, limit, old), width - 1, false),
        ];
        tests.map(|test| (last as i8, test))
    });
    let tests = Vec::from_iter(tests);
    let (last, (_, bits, wraps)) =
        tests.into_iter().find(|it| terms.graph.proves(None, &[(guard, it.1.0)]))?;

    let start = start_register(operands, place);
    let target = match start {
        Some(_) => None,
        None => Some((Boundary::Start, target(operands, place)?)),
    };
    let slot = operands.slot(write.file, write.index);
    let end = Some(step(operands, slot, target)?);
    let (bank, bias, state) = (BankId::GENERAL, last - 1, Vec::new());
    let bare = CountedLoop { bank, bits, bias, wraps, setup: Vec::new(), end, state };
    match bank_of(machine, write.file) {
        Some(bank) => (start.is_none() && slot.is_some()).then_some(CountedLoop { bank, ..bare }),
        None => {
            let count = special(operands, write.file, write.index)?;
            set_up(machine, Special { count, start, end: None }, bare)
        }
    }
}

fn without_end(machine: &Machine, registers: HardwareLoop) -> Option<CountedLoop> {
    let HardwareLoop { start, end, count } = registers;
    let bare = CountedLoop {
        bank: BankId::GENERAL,
        bits: machine.isa[count.file].width,
        bias: 0,
        wraps: false,
        setup: Vec::new(),
        end: None,
        state: Vec::new(),
    };
    set_up(machine, Special { count, start: Some(start), end: Some(end) }, bare)
}

/// Completes a loop with instructions that fill each of its registers once.
fn set_up(machine: &Machine, registers: Special, bare: CountedLoop) -> Option<CountedLoop> {
    let fills = |&id: &InstructionId| {
        let defs = &machine.use_defs[id.index()].defs;
        let is_own = |file| registers.all().any(|it| it.file == file);
        !defs.is_empty() && defs.iter().all(|it| is_own(it.register.0)) && is_plain(machine, id)
    };
    let ids = (0..machine.isa.instructions.len()).map(InstructionId::new).filter(fills);
    let all = ids.flat_map(|id| variants(machine, id));
    let mut all = Vec::from_iter(all.filter_map(|mut it| setup(&mut it, registers)));
    all.sort_by_key(|it| std::cmp::Reverse(it.fills.len()));
    let (mut chosen, mut filled) = (Vec::<Setup>::new(), Vec::new());
    for it in all {
        if it.fills.iter().all(|it| !filled.contains(it)) {
            filled.extend(&it.fills);
            chosen.push(it);
        }
    }
    registers.all().all(|it| filled.contains(&it)).then_some(())?;
    chosen.sort_by_key(|it| it.is_last);
    let (bank, added) = chosen.iter().find_map(|it| it.count)?;
    let word = machine.word.bits();
    Some(CountedLoop {
        bank,
        bits: bare.bits.min(word),
        bias: bare.bias - added,
        wraps: bare.wraps && bare.bits <= word,
        setup: chosen.into_iter().map(|it| it.step).collect(),
        state: filled,
        ..bare
    })
}

fn setup(operands: &mut Operands, registers: Special) -> Option<Setup> {
    let machine = operands.machine;
    let effects = &operands.cases[0].effects;
    effects.iter().all(|it| matches!(it.action, Action::Register { .. })).then_some(())?;
    let (mut fills, mut count, mut place, mut is_last) = (Vec::new(), None, None, false);
    for write in operands.cases[0].writes(&mut operands.terms, &machine.isa) {
        let (register, width) =
            (special(operands, write.file, write.index)?, machine.isa[write.file].width);
        if register == registers.count {
            let [slot] = operands.slots[..] else { return None };
            let (terms, bank) = (&mut operands.terms, bank_of(machine, slot.file)?);
            [BankId::GENERAL, machine.address_bank].contains(&bank).then_some(())?;
            let source = terms.node(Expr::Register(slot.file, slot.index), machine.word.bits());
            let source = terms.resize(source, width, false);
            let added = [0, -1, 1].into_iter().find(|&added| {
                let sum = terms.plus(source, added.into());
                terms.graph.proves(None, &[(write.value, sum)])
            });
            count = Some((bank, added?));
        } else if Some(register) == registers.start && write.value == next_address(operands, width)
        {
            is_last = true;
        } else if registers.all().any(|it| it == register) && place.is_none() {
            let boundary =
                if Some(register) == registers.end { Boundary::End } else { Boundary::Start };
            place = Some((boundary, target(operands, write.value)?));
        } else {
            return None;
        }
        fills.push(register);
    }
    let step = step(operands, count.map(|_| 0), place)?;
    (!fills.is_empty()).then_some(Setup { step, fills, count, is_last })
}
