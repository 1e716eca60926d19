//! Writes out the glue. Its steps are forms that are cut to their role: a call links in just one
//! register, and a return has no outputs.

use crate::abi::{AddressStep, Addresses, Control, Indirect, LiteralLoad};
use crate::forms::{Forms, number_class};
use ccgen_model::Register;
use ccgen_tables::{
    Class, Form, FormId, Glue, Input, Literals, RegisterOperand, Sequence, Source, Step, Transfer,
    Yield,
};

/// A form that is made for the glue. Its number follows those of the machine's own.
pub struct Variant {
    /// The form that it is cut from.
    pub base: Option<FormId>,
    pub form: Form,
}

/// The glue, with the forms and classes that it needs.
pub struct Written {
    pub glue: Glue,
    pub literals: Option<Literals>,
    pub variants: Vec<Variant>,
    pub classes: Vec<Class>,
}

struct Writer<'a> {
    forms: &'a Forms<'a>,
    link: Option<Register>,
    variants: Vec<Variant>,
    classes: Vec<Class>,
}

impl Writer<'_> {
    fn add(&mut self, base: Option<FormId>, form: Form) -> FormId {
        if let Some(same) = base.filter(|&base| self.forms[base] == form) {
            return same;
        }
        self.variants.push(Variant { base, form });
        FormId::new(self.forms.ids().len() + self.variants.len() - 1)
    }

    /// An operand that can name only the link register, or any but that.
    fn restrict(&mut self, operand: RegisterOperand, to_link: bool) -> RegisterOperand {
        let mut class = self.classes[operand.class.index()].clone();
        let file = self.forms.datapath.banks[class.bank.index()].file;
        for (encoding, index) in class.encodings.iter_mut().zip(0..) {
            *encoding =
                encoding.filter(|_| (self.link == Some(Register { file, index })) == to_link);
        }
        RegisterOperand { class: number_class(&mut self.classes, class), ..operand }
    }

    /// A changed form as one step, with nothing left open but its target or operand 0.
    fn step(&mut self, id: FormId, change: impl FnOnce(&mut Self, &mut Form)) -> Sequence {
        let mut form = self.forms[id].clone();
        form.inputs.retain(|input| *input != Input::Flags);
        change(self, &mut form);
        let inputs = form.inputs.iter().map(|input| match input {
            Input::Register(_) => Source::Operand(0),
            Input::Target(_) => Source::Target,
            Input::Immediate(_) | Input::Flags => Source::Fields(0),
        });
        vec![Step { inputs: inputs.collect(), form: self.add(Some(id), form) }]
    }

    fn plain(&mut self, id: FormId) -> Sequence {
        self.step(id, |_, _| {})
    }

    fn special_write(&mut self, id: FormId) -> Sequence {
        self.step(id, |_, form| form.yields = Yield::Effect)
    }

    fn call(&mut self, id: FormId) -> Sequence {
        self.step(id, |this, form| {
            form.inputs.retain(
                |it| !matches!(*it, Input::Register(it) if this.forms.is_stack_operand(id, it)),
            );
            let links = |register| this.link.and_then(|link| this.forms.encoding(register, link));
            form.outputs.retain(|output| links(output.register).is_some());
            for output in &mut form.outputs {
                (output.register, output.tied) = (this.restrict(output.register, true), None);
            }
            // Hardware may write the link before it reads the target.
            if let Some(Input::Register(through)) = form.inputs.first_mut() {
                *through = this.restrict(*through, false);
            }
        })
    }

    fn ret(&mut self, id: FormId) -> Sequence {
        self.step(id, |this, form| {
            form.outputs.clear();
            form.inputs.retain(|input| this.link.is_some() || !matches!(input, Input::Register(_)));
        })
    }

    fn indirect(
        &mut self,
        Indirect { relay, form }: Indirect,
        last: fn(&mut Self, FormId) -> Sequence,
    ) -> Sequence {
        let last = last(self, form);
        [relay.map(|id| self.special_write(id)).unwrap_or_default(), last].concat()
    }

    fn address(&mut self, code: &Option<Vec<AddressStep>>) -> Option<Sequence> {
        let step = |AddressStep { form, fields, inputs }| Step {
            form: self.add(Some(form), Form { fields, ..self.forms[form].clone() }),
            inputs,
        };
        Some(code.clone()?.into_iter().map(step).collect())
    }

    fn bare(&mut self, form: Option<Form>) -> Option<Sequence> {
        Some(vec![Step { form: self.add(None, form?), inputs: Vec::new() }])
    }
}

pub fn write(
    forms: &Forms,
    copies: Vec<Transfer>,
    control: &Control,
    addresses: &Addresses,
    [trap, nop]: [Option<Form>; 2],
) -> Written {
    let (link, classes) = (control.linkage.held(), forms.classes.clone());
    let mut writer = Writer { forms, link, variants: Vec::new(), classes };
    let jump_register = writer.indirect(control.jump_register, Writer::plain);
    let relative_address = writer.address(&addresses.relative);
    let is_relative = addresses.absolute == addresses.relative;
    let address =
        if is_relative { relative_address.clone() } else { writer.address(&addresses.absolute) };
    let literals = addresses.literal.as_ref().map(|load| {
        let &LiteralLoad { base, ref form, pc_alignment, reach } = load;
        Literals { form: writer.add(Some(base), form.clone()), pc_alignment, reach }
    });
    let from_pool = literals.map(|it| vec![Step { form: it.form, inputs: vec![Source::Target] }]);
    let glue = Glue {
        copies,
        jumps: control.jumps.iter().map(|&id| writer.plain(id)).collect(),
        read_link: control.link_moves.map(|moves| writer.plain(moves.read)),
        write_link: control.link_moves.map(|moves| writer.special_write(moves.write)),
        stack_moves: control
            .stack_moves
            .map(|it| [writer.plain(it.read), writer.special_write(it.write)]),
        calls: control.calls.iter().map(|&id| writer.call(id)).collect(),
        call_register: control.call_register.map(|call| writer.indirect(call, Writer::call)),
        ret: control.ret.map_or_else(|| jump_register.clone(), |id| writer.ret(id)),
        jump_register,
        relative_address,
        address: from_pool.or(address).unwrap_or_default(),
        label_address: writer.address(&addresses.label),
        trap: writer.bare(trap),
        nop: writer.bare(nop),
    };
    Written { glue, literals, variants: writer.variants, classes: writer.classes }
}

/// Every step of the glue.
pub fn steps(glue: &mut Glue) -> impl Iterator<Item = &mut Step> {
    let Glue {
        copies,
        jumps,
        calls,
        jump_register,
        call_register,
        ret,
        read_link,
        write_link,
        stack_moves,
        address,
        relative_address,
        label_address,
        trap,
        nop,
    } = glue;
    let optional =
        [call_register, read_link, write_link, relative_address, label_address, trap, nop];
    (copies.iter_mut().map(|copy| &mut copy.code))
        .chain(jumps)
        .chain(calls)
        .chain(stack_moves.iter_mut().flatten())
        .chain([jump_register, ret, address])
        .chain(optional.into_iter().flatten())
        .flatten()
}
