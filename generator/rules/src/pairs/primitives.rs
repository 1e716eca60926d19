//! The cases of an 8-bit machine's instructions, as the steps from which compounds are made.

use crate::forms::{Case, Split, choices, conditions_on};
use ccgen_model::{
    Action, Expr, ExprId, FieldId, FileId, Graph, InstructionId, Isa, Terms, fields_in,
};

/// A register that a step names: a byte, or one that a field chooses from a file of addresses.
pub struct Port {
    pub file: FileId,
    pub index: ExprId,
    pub field: Option<FieldId>,
    /// The registers that it can be, each with the value of the field.
    pub choices: Vec<(u16, u16)>,
    pub is_written: bool,
    /// The byte that is written to it, as the last term, if that comes from no memory. Port `n` is `Param(n)`.
    pub value: Option<Graph>,
}

/// One case of one instruction.
pub struct Primitive<'a> {
    pub instruction: InstructionId,
    pub case: &'a Case,
    pub terms: Terms,
    pub ports: Vec<Port>,
    /// The open fields that are no registers, and the conditions on them.
    pub constants: Vec<FieldId>,
    pub conditions: Vec<ExprId>,
    pub loads: usize,
    pub stores: usize,
    pub jumps: bool,
}

fn written_value(terms: &mut Terms, case: &Case, ports: &[Port], port: &Port) -> Option<Graph> {
    let mut writes = case.effects.iter().filter_map(|effect| match effect.action {
        Action::Register { file, index, value, .. } if (file, index) == (port.file, port.index) => {
            Some((effect.guard, value))
        }
        _ => None,
    });
    let (None, value) = writes.next().filter(|_| writes.next().is_none())? else { return None };
    (terms.width(value) == 8 && terms.loads([value]) == 0).then_some(())?;
    let mut roots = [value];
    terms.substitute(&mut roots, |terms, id| {
        let at = ports.iter().position(|it| terms[id].expr == Expr::Register(it.file, it.index))?;
        Some(terms.node(Expr::Param(at as u8), terms.width(id)))
    });
    Some(terms.graph.extract(roots).0)
}

fn primitive<'a>(isa: &Isa, bytes: FileId, split: &Split, case: &'a Case) -> Option<Primitive<'a>> {
    let (instruction, mut terms) = (&isa[split.instruction], split.terms.clone());
    let (traits, timing) = (&instruction.traits, &instruction.timing);
    let is_plain = !(traits.trap || traits.fence || traits.atomic || traits.exclusive)
        && timing.result_delay + timing.branch_delay == 0
        && terms.value(case.undefined) == Some(0);
    is_plain.then_some(())?;

    let (mut stores, mut jumps, mut named) = (0, false, Vec::new());
    for effect in &case.effects {
        match effect.action {
            Action::Register { file, index, .. } => named.push((file, index, true)),
            Action::Memory { .. } if effect.guard.is_none() => stores += 1,
            Action::Jump { .. } if !jumps => jumps = true,
            _ => return None,
        }
    }
    let cone = terms.graph.reachable(case.roots());
    for &id in &cone {
        match terms[id].expr {
            Expr::Register(file, index) => named.push((file, index, false)),
            // That reads the memory which holds the code.
            Expr::Memory(address) if terms.width(address) != isa.address_width => return None,
            _ => {}
        }
    }
    let mut ports: Vec<Port> = Vec::new();
    for (file, index, is_written) in named {
        let is_state = file != bytes && terms.value(index).is_some();
        if is_state || ports.iter().any(|it| (it.file, it.index) == (file, index)) {
            continue;
        }
        let choices = choices(case, &terms, index, isa[file].names.len());
        (!choices.is_empty() && (file == bytes || isa[file].width == 16)).then_some(())?;
        let field = case.sole_field(&terms, index).map(|it| it.0);
        ports.push(Port { file, index, field, choices, is_written, value: None });
    }
    for at in 0..ports.len() {
        ports[at].value = written_value(&mut terms, case, &ports, &ports[at]);
    }

    let registers = ports.iter().fold(0, |set, port| set | terms.reads(port.index).fields);
    let read = cone.iter().fold(0, |set, &id| set | terms.reads(id).fields);
    let is_entangled = |&it: &ExprId| terms.reads(it).fields & registers != 0;
    (!case.constraints.iter().any(is_entangled)).then_some(())?;
    let conditions = conditions_on(instruction, case, &mut terms, read & !registers);
    Some(Primitive {
        instruction: split.instruction,
        loads: terms.loads(case.roots()),
        constants: fields_in(read & !registers).collect(),
        case,
        terms,
        ports,
        conditions,
        stores,
        jumps,
    })
}

/// The cases that name a byte register.
pub fn find<'a>(isa: &Isa, bytes: FileId, splits: &'a [Split]) -> Vec<Primitive<'a>> {
    let of_split = |split: &'a Split| {
        split.cases.iter().filter_map(move |case| primitive(isa, bytes, split, case))
    };
    let all = splits.iter().flat_map(of_split);
    all.filter(|it| it.ports.iter().any(|port| port.file == bytes)).collect()
}
