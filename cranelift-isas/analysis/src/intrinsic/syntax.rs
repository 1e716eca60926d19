//! The operands that an instruction's assembly syntax shows, in its order.

use crate::operands::{Operands, bank_of};
use ccgen_model::{ExprId, Placed, Text, fields_in};
use ccgen_tables::Port;

/// A part of the syntax that depends on an operand.
#[derive(Clone, Copy)]
pub enum Mention {
    /// The register of the slot at this position.
    Slot(usize),
    /// A number, or the index of a register outside the banks. Those that are shown together have
    /// the same `arm`.
    Number { value: ExprId, is_signed: bool, arm: usize },
    /// A choice between two texts, by these fields.
    Choice(u128),
}

pub fn mentions(operands: &mut Operands) -> Vec<Mention> {
    // A choice by registers, such as that of an alias, is made as for ordinary ones.
    let (machine, mut ordinary) = (operands.machine, operands.fields.clone());
    for (nth, slot) in operands.slots.iter().enumerate() {
        if let (Port::Any(operand), Some(field)) = (slot.port, slot.field) {
            let class = &machine.classes[operand.class.index()];
            let registers = machine.banks[class.bank.index()].allocatable.iter();
            let mut values = registers.filter_map(|&it| class.encodings[usize::from(it)]).cycle();
            ordinary[field.index()] = values.nth(nth + 1).unwrap_or(0).into();
        }
    }
    let (mut found, mut arms) = (Vec::new(), 0);
    let mut pending = vec![(&operands.instruction().assembly, 0)];
    while let Some((text, arm)) = pending.pop() {
        let (value, is_signed) = match text {
            Text::Literal(_) => continue,
            Text::Sequence(parts) => {
                pending.extend(parts.iter().rev().map(|part| (part, arm)));
                continue;
            }
            Text::Choice { condition, then, otherwise } => {
                let condition = operands.import(*condition);
                let open = operands.terms.reads(condition).fields & !operands.register_fields;
                if open == 0 {
                    let leaves = &mut Placed { fields: &ordinary, pc: 0 };
                    let holds = operands.terms.graph.evaluate(condition, leaves) != 0;
                    pending.push((if holds { then } else { otherwise }, arm));
                } else {
                    // The second text is usually the general one.
                    found.push(Mention::Choice(open));
                    pending.extend([(&**then, arms + 1), (&**otherwise, arms + 2)]);
                    arms += 2;
                }
                continue;
            }
            &Text::Number { value, signed, .. } => (operands.import(value), signed),
            &Text::Register { file, index } => {
                let index = operands.import(index);
                if bank_of(machine, file).is_some() {
                    found.extend(operands.slot(file, index).map(Mention::Slot));
                }
                (index, false)
            }
        };
        let fields = operands.terms.reads(value).fields;
        for field in fields_in(fields & operands.register_fields) {
            let slots = operands.slots.iter().enumerate().filter(|it| it.1.field == Some(field));
            found.extend(slots.map(|it| Mention::Slot(it.0)));
        }
        if fields & !operands.register_fields != 0 {
            found.push(Mention::Number { value, is_signed, arm });
        }
    }
    found
}
