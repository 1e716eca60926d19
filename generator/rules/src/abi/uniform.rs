//! Shows that what a jump, call or return did in one experiment, it does at every address.
//!
//! The instruction is run on unknowns. Its target, its return address and whatever it saves must be
//! made of wires, masks and sums alone, which treat no value specially. And it may fault only on
//! state outside the banks, such as a depth of calls, or on a misaligned address.

use crate::forms::{Forms, is_code_address};
use ccgen_model::{BinaryOp, Environment, Expr, ExprId, FieldId, State, Terms};
use ccgen_tables::FormId;

/// An instruction with known fields, but for those of its target.
struct Anywhere<'a> {
    fields: &'a [u64],
    open: &'a [(FieldId, u8)],
}

impl Environment for Anywhere<'_> {
    fn field(&mut self, terms: &mut Terms, field: FieldId, width: u8) -> ExprId {
        match self.open.contains(&(field, width)) {
            true => terms.node(Expr::Field(field), width),
            false => terms.constant(self.fields[field.index()].into(), width),
        }
    }
}

fn is_linear(terms: &Terms, id: ExprId) -> bool {
    match terms[id].expr {
        Expr::Binary(BinaryOp::Add | BinaryOp::Sub, ..) => true,
        Expr::Binary(op, ..) if op.compares() || op.divides() => false,
        Expr::Binary(_, _, b) => terms.value(b).is_some(),
        Expr::Select(..) | Expr::Unary(..) | Expr::Float(..) => false,
        _ => true,
    }
}

pub fn is_uniform(forms: &Forms, id: FormId, fields: &[u64]) -> bool {
    let (isa, target) = (forms.isa, forms.target(id));
    let (mut terms, mut state) = (Terms::normalising(), State::default());
    let open = target.map_or(&[][..], |target| &target.reach.fields);
    state.run(isa, &mut terms, forms.instruction(id), &mut Anywhere { fields, open });
    let in_bank = |file| forms.datapath.bank_of(file).is_some();

    let writes =
        state.writes.iter().filter(|write| in_bank(write.0.file) || terms.reads(write.1).pc);
    let stores = state.stores.iter().flat_map(|store| [store.address, store.value]);
    // A target operand's inverse is exact, whatever its expression.
    let jumps = state.jumps.iter().filter(|_| target.is_none()).map(|jump| jump.1);
    let saved = Vec::from_iter(writes.map(|write| write.1).chain(stores));
    let mut roots = Vec::from_iter(saved.iter().copied().chain(jumps));
    for &raised in state.raises.iter().flatten() {
        let (condition, holds) = terms.negated(raised).map_or((raised, false), |it| (it, true));
        terms.substitute(&mut roots, |terms, id| (id == condition).then(|| terms.truth(holds)));
    }
    let (saved, jumps) = roots.split_at(saved.len());
    let is_data = terms.graph.dependents(|expr| match expr {
        Expr::Register(file, _) => in_bank(file),
        _ => matches!(expr, Expr::Pc | Expr::Field(_)),
    });
    let mut cone = terms.graph.reachable(saved.iter().copied());
    cone.retain(|part| is_data[part.index()]);
    if !cone
        .into_iter()
        .chain(terms.graph.reachable(jumps.iter().copied()))
        .all(|part| is_linear(&terms, part))
    {
        return false;
    }

    let accesses = forms[id].loads || forms[id].stores;
    let faults = state.raises.iter().chain(&state.undefined).flatten();
    faults.copied().all(|fault| {
        let mut addresses = terms.graph.reachable([fault]);
        addresses.retain(|&part| match terms[part].expr {
            Expr::Register(file, _) => in_bank(file),
            expr => expr == Expr::Pc,
        });
        let aligned = Vec::from_iter(addresses.into_iter().map(|address| {
            let low =
                terms.with_constant(BinaryOp::And, address, (isa.address_width / 8 - 1).into());
            if accesses {
                return terms.equals(low, 0);
            }
            let mode = if terms[address].expr == Expr::Pc { 0 } else { forms.mode_bits };
            let place = terms.with_constant(BinaryOp::Xor, address, mode.into());
            is_code_address(isa, &mut terms, place)
        }));
        let never = terms.truth(false);
        terms
            .all(aligned)
            .is_none_or(|aligned| terms.graph.proves(Some(aligned), &[(fault, never)]))
    })
}
