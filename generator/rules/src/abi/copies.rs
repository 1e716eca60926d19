//! The copies within and between banks.

use crate::Gap;
use crate::forms::Forms;
use crate::rule::Rule;
use ccgen_ir::{LoadKind, Op, StoreKind, Ty};
use ccgen_tables::{BankId, Transfer};

/// The cheapest copy for each pair of classes, from the rules whose pattern is a bare operand.
pub fn find_copies(forms: &Forms, rules: &[Rule]) -> Vec<Transfer> {
    let mut rules = Vec::from_iter(rules.iter().filter(|rule| rule.is_plain_copy(forms)));
    rules.sort_by_cached_key(|rule| forms.expense(&rule.code));
    let (mut copies, mut seen) = (Vec::new(), Vec::new());
    for &Rule { ref pattern, ref operands, bank: to, ref code, .. } in rules {
        let (from, ty) = (operands[0].bank, pattern.top().ty);
        let read = Vec::from_iter(forms.registers(code[0].form).map(|operand| operand.class));
        let key = (ty, read, forms[code[code.len() - 1].form].outputs[0].register.class);
        if (from != to || ty.is_vector() || ty == forms.datapath.banks[to.index()].ty)
            && !seen.contains(&key)
        {
            seen.push(key);
            copies.push(Transfer { from, to, ty, code: code.clone() });
        }
    }
    copies
}

/// The first bank whose values cannot be moved to and from the general one.
pub fn stranded_bank(forms: &Forms, copies: &[Transfer]) -> Option<BankId> {
    let has =
        |from, to, ty| copies.iter().any(|copy| (copy.from, copy.to, copy.ty) == (from, to, ty));
    (0..forms.datapath.banks.len()).map(BankId::new).find(|&bank| {
        let widest = forms.datapath.banks[bank.index()].ty;
        // A double that no general register holds goes through memory.
        let moved = widest.min(forms.datapath.word);
        let computes = bank != BankId::GENERAL && bank == forms.datapath.float_bank;
        let mut types = [moved].into_iter().chain(computes.then_some(Ty::I32));
        !widest.is_vector()
            && !types.all(|ty| has(bank, BankId::GENERAL, ty) && has(BankId::GENERAL, bank, ty))
    })
}

/// The warning for float registers that are wider than the general ones, if a whole one cannot be
/// loaded, stored and copied.
pub fn stranded_doubles(forms: &Forms, rules: &[Rule], copies: &[Transfer]) -> Option<Gap> {
    let (bank, ty) = (forms.datapath.float_bank, forms.datapath.widest());
    let has =
        |op: Op| rules.iter().any(|it| (it.pattern.top().op, it.pattern.top().ty) == (op, ty));
    let moves = has(Op::Load(LoadKind::Full))
        && has(Op::Store(StoreKind::Full))
        && copies.iter().any(|it| (it.from, it.to, it.ty) == (bank, bank, ty));
    (ty > forms.datapath.word && !moves).then(|| {
        Gap::new(forms.isa, "doubles are computed in software".to_owned())
            .help("a load, a store and a copy of a whole float register would let them be used")
    })
}

pub fn cannot_copy(forms: &Forms, bank: BankId) -> Gap {
    let isa = forms.isa;
    let [file, general] =
        [bank, BankId::GENERAL].map(|bank| &isa[forms.datapath.banks[bank.index()].file].name);
    Gap::cannot(isa, "copy")
        .note(format!(
            "no instruction, and no pair of them, copies between `{file}` and `{general}` registers"
        ))
        .help(
            "a move would do; so would adding zero, or a logic operation of a register with itself",
        )
}
