//! Selection of a few nodes without a function around them, from which frame templates are made.

use super::assemble::resolve;
use super::{Pending, Reg, Selector};
use crate::Options;
use crate::mir::{Subtarget, VReg};
use crate::selection::{Entry, Rules};
use ccgen_ir::{Exit, Function, Op};
use ccgen_tables::{ImmediateId, Input, Sequence, Source, Step};

/// A constant that only one kind of immediate may hold. Whatever code is selected for it then serves
/// for every constant of that kind.
#[derive(Clone, Copy)]
pub(crate) struct Probe {
    pub constant: u64,
    pub kind: ImmediateId,
}

impl Probe {
    pub(super) fn bars(self, kind: ImmediateId, constants: &[u64]) -> bool {
        constants.contains(&self.constant) && (kind != self.kind || constants.len() > 1)
    }
}

/// The code for the entry block of `function`, whose parameters become the sequence's operands.
/// The block returns one value or none, or else its branch becomes one to the sequence's target.
pub(crate) fn select_straight_line(
    subtarget: &Subtarget,
    rules: &dyn Rules,
    mut function: Function,
    probe: Option<Probe>,
) -> Option<Sequence> {
    let (options, block) = (Options::default(), function.blocks[0].clone());
    let mut selector =
        Selector { probe, ..Selector::new(subtarget, rules, &options, &mut function) };
    // The instructions for each node, last first.
    let mut parts: Vec<Vec<Pending>> = Vec::new();
    let mut result = None;
    selector.here = selector.usage.exits[0];
    match &block.exit {
        Exit::Return(results) => {
            result = results.first().map(|&(_, value)| selector.want(value, selector.home(value)));
        }
        Exit::Branch { condition, .. } => {
            selector.run(Entry::Branch(0), *condition)?;
            parts.push(std::mem::take(&mut selector.body));
        }
        _ => return None,
    }
    for &value in block.body.iter().rev() {
        if selector.is_needed(value) {
            selector.here = selector.usage.values[value.index()];
            match selector.function.nodes[value.index()] {
                node if matches!(node.op, Op::Store(_)) => {
                    selector.run(Entry::Effect, value)?;
                }
                node => {
                    let reg = match selector.is_free_conversion(node.op) {
                        true => selector.converted(value),
                        false => selector.run_in_some_bank(value)?.into(),
                    };
                    selector.provide(value, reg);
                }
            }
            parts.push(std::mem::take(&mut selector.body));
        }
    }
    let operands: Vec<VReg> = block.parameters.iter().map(|&it| selector.parameter(it)).collect();
    parts.push(std::mem::take(&mut selector.body));
    let code: Vec<Pending> = parts.into_iter().rev().flatten().collect();

    let source = |vreg: VReg| {
        let vreg = resolve(&selector.aliases, vreg);
        let has_result =
            |it: &Pending| !subtarget.machine.forms[it.form.index()].outputs.is_empty();
        let step = code.iter().position(|it| it.outputs == vreg.0 && has_result(it));
        let operand = operands.iter().position(|&it| it == vreg);
        step.map(|at| Source::Step(at as u8)).or(operand.map(|at| Source::Operand(at as u8)))
    };
    let step = |(position, pending): (usize, &Pending)| {
        let inputs = subtarget.machine.forms[pending.form.index()].inputs.iter().zip(&pending.args);
        let inputs = inputs.map(|(input, &arg)| match (input, Reg::from(arg)) {
            (Input::Register(_), Reg::Virtual(vreg)) => source(vreg),
            (Input::Register(_), Reg::Fixed(_)) => None,
            (Input::Immediate(_), _) => Some(Source::Fields(arg)),
            (Input::Flags, _) => Some(Source::Step(position.checked_sub(1)? as u8)),
            (Input::Target(_), _) => Some(Source::Target),
        });
        Some(Step { form: pending.form, inputs: inputs.collect::<Option<_>>()? })
    };
    let last = Source::Step(u8::try_from(code.len().checked_sub(1)?).ok()?);
    let ends_with_result = result.is_none_or(|vreg| source(vreg) == Some(last));
    (ends_with_result && selector.failure.is_none()).then_some(())?;
    code.iter().enumerate().map(step).collect()
}
