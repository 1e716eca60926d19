//! The instructions that push or pop one register, which is how a small machine saves registers.

use crate::forms::Forms;
use ccgen_model::{Expr, FieldValues, Register, State, Terms, WithFields};
use ccgen_tables::{BankId, CallingConvention, FormId, Input, RegisterList};

/// One push and one pop for each general register that has both, and the [bias] that they show.
///
/// [bias]: CallingConvention::stack_bias
#[derive(Default)]
pub struct Pushes {
    pub pushes: Vec<RegisterList>,
    pub pops: Vec<RegisterList>,
    pub bias: Option<u8>,
}

/// The fields with which a form takes `register` in its operand numbered `at`, and `pointer` in any other.
fn fields_for(
    forms: &Forms,
    id: FormId,
    at: usize,
    register: Register,
    pointer: Register,
) -> Option<FieldValues> {
    let (mut fields, chosen) = (forms.fields(id, []), forms.operands(id).nth(at)?);
    for operand in forms.operands(id) {
        let encoding =
            forms.encoding(operand, if operand == chosen { register } else { pointer })?;
        operand.field.into_iter().for_each(|field| fields[field.index()] = encoding.into());
    }
    Some(fields)
}

/// If an instruction pushes or pops a register and does nothing else, how far the word lies above the
/// lower of the stack pointer's two values.
fn bias(
    forms: &Forms,
    id: FormId,
    fields: &[u64],
    register: Register,
    pointer: Register,
) -> Option<u8> {
    let (isa, word) = (forms.isa, forms.datapath.word);
    let (mut terms, mut state) = (Terms::normalising(), State::default());
    state.run(isa, &mut terms, forms.instruction(id), &mut WithFields(fields));
    let is_plain = !state.opaque
        && state.jumps.is_empty()
        && state.raises.is_empty()
        && state.undefined.is_empty();
    let [before, value] = [pointer, register].map(|it| terms.register(it, word.bits()));
    let (size, after) = (i64::from(word.bytes()), state.written(pointer).filter(|_| is_plain)?);
    let (address, step) = match (&state.stores[..], state.writes.len(), state.written(register)) {
        ([store], 1, _) if store.guard.is_none() && store.value == value => (store.address, -size),
        ([], 2, Some(loaded)) if let Expr::Memory(address) = terms[loaded].expr => (address, size),
        _ => return None,
    };
    let moved = terms.plus(before, step);
    terms.graph.proves(None, &[(after, moved)]).then_some(())?;
    (0..=word.bytes()).find(|&bias| {
        let slot = terms.plus(before, step.min(0) + i64::from(bias));
        terms.graph.proves(None, &[(address, slot)])
    })
}

/// The pushes and pops through `pointer`, if the stack needs no more alignment than they keep.
pub fn find_pushes(forms: &Forms, pointer: Register, convention: &CallingConvention) -> Pushes {
    let (bank, bytes) =
        (&forms.datapath.banks[BankId::GENERAL.index()], forms.datapath.word.bytes().into());
    let may_be = |&id: &FormId| {
        let (form, behaviour) = (&forms[id], forms.behaviour(id));
        let moves_pointer = behaviour.clobbers.contains(&pointer)
            || form
                .outputs
                .iter()
                .any(|it| it.tied.is_some() && forms.encoding(it.register, pointer).is_some());
        moves_pointer
            && form.loads != form.stores
            && form.inputs.iter().all(|it| matches!(it, Input::Register(_) | Input::Flags))
    };
    let mut ids =
        Vec::from_iter(forms.ids().filter(may_be).filter(|_| convention.stack_alignment <= bytes));
    ids.sort_by_key(|&id| forms.instruction(id).bytes);
    let mut found = Pushes::default();
    for register in bank.allocatable.iter().map(|&index| Register { file: bank.file, index }) {
        let [push, pop] = [true, false].map(|stores| {
            let mut ways = ids
                .iter()
                .filter(|&&id| forms[id].stores == stores)
                .flat_map(|&id| (0..forms.operands(id).count()).map(move |at| (id, at)));
            ways.find_map(|(id, at)| {
                let fields = fields_for(forms, id, at, register, pointer)?;
                let bias = bias(forms, id, &fields, register, pointer)?;
                let (instruction, registers) = (forms[id].instruction, vec![register]);
                Some((RegisterList { instruction, fields, registers, bytes }, bias))
            })
        });
        // The first register settles the bias, and the others must agree with it.
        if let Some(((push, push_bias), (pop, pop_bias))) = push.zip(pop)
            && push_bias == pop_bias
            && *found.bias.get_or_insert(push_bias) == push_bias
        {
            found.pushes.push(push);
            found.pops.push(pop);
        }
    }
    found
}
