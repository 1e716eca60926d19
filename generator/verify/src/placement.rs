//! The registers that a form's operands can be given.

use ccgen_model::Register;
use ccgen_tables::{Form, Input, Machine, RegisterOperand};

/// The register of each input that is one, and of each output.
#[derive(Clone, PartialEq)]
pub struct Placement {
    pub inputs: Vec<Option<Register>>,
    pub outputs: Vec<Register>,
}

/// The registers that the allocator may give an operand, or else any that it can name.
pub fn candidates(machine: &Machine, operand: RegisterOperand) -> Vec<Register> {
    let class = &machine.classes[operand.class.index()];
    let bank = &machine.banks[class.bank.index()];
    let named = (0..class.encodings.len() as u16)
        .filter(|&index| class.encodings[usize::from(index)].is_some());
    let named: Vec<Register> = named.map(|index| Register { file: bank.file, index }).collect();
    let is_used = |register: &&Register| {
        bank.allocatable.contains(&register.index) || **register == machine.convention.stack_pointer
    };
    let used: Vec<Register> = named.iter().filter(is_used).copied().collect();
    if used.is_empty() { named } else { used }
}

impl Placement {
    /// Such as `[r1 <- r1 r2]`.
    pub fn text(&self, machine: &Machine) -> String {
        let list = |registers: &mut dyn Iterator<Item = &Register>| {
            let names = registers.map(|&register| machine.isa.register_name(register));
            names.collect::<Vec<&str>>().join(" ")
        };
        format!(
            "[{} <- {}]",
            list(&mut self.outputs.iter()),
            list(&mut self.inputs.iter().flatten())
        )
    }

    /// Registers that differ, wherever the form lets them.
    pub fn distinct(machine: &Machine, form: &Form) -> Self {
        let inputs = form
            .inputs
            .iter()
            .map(|input| if let Input::Register(operand) = input { Some(*operand) } else { None });
        let outputs =
            form.outputs.iter().map(|output| output.tied.is_none().then_some(output.register));
        let mut choices: Vec<Vec<Register>> = inputs
            .chain(outputs)
            .map(|operand| operand.map_or(Vec::new(), |it| candidates(machine, it)))
            .collect();
        for output in &form.outputs {
            if let Some(tied) = output.tied {
                let allowed = candidates(machine, output.register);
                choices[usize::from(tied)].retain(|register| allowed.contains(register));
            }
        }
        let mut order: Vec<usize> = (0..choices.len()).collect();
        order.sort_by_key(|&operand| choices[operand].len());
        let mut chosen = vec![None; choices.len()];
        for operand in order {
            let free = choices[operand].iter().find(|&&register| !chosen.contains(&Some(register)));
            chosen[operand] = free.or(choices[operand].first()).copied();
        }
        let own = chosen.split_off(form.inputs.len());
        let outputs = form
            .outputs
            .iter()
            .zip(own)
            .map(|(output, own)| output.tied.map_or(own, |tied| chosen[usize::from(tied)]));
        Self { outputs: outputs.map(Option::unwrap_or_default).collect(), inputs: chosen }
    }
}
