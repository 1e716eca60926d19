//! The ways in which a machine's instructions can refer to symbols.

use crate::Patch;
use crate::format1::Description;
use ccgen_model::{
    Action, Decoder, Expr, ExprId, FieldValues, Fixup, Instruction, InstructionId, Isa, Patcher,
    RelocationId, RelocationKind, Site, Text, mask, signed, unpack,
};
use ccgen_tables::{Input, Machine, Source};
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

type Use = (InstructionId, Option<RelocationId>);

/// What reading, writing and patching one machine's objects needs.
pub struct Format<'a> {
    pub(crate) description: Description<'a>,
    /// The operands that the compiler or a pseudo instruction gives to each relocation.
    known: FxHashMap<Use, Vec<ExprId>>,
    nop: Vec<u8>,
    jumps: Vec<(Fixup, FieldValues)>,
    decoder: OnceLock<Decoder>,
    code_shift: OnceLock<u8>,
    patchers: Mutex<FxHashMap<Fixup, Option<Arc<Patcher>>>>,
    fixups: Mutex<FxHashMap<Use, Arc<[Fixup]>>>,
}

fn lock<T>(cache: &Mutex<T>) -> MutexGuard<'_, T> {
    cache.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What a machine's compiler adds to its description.
#[derive(Default)]
pub(crate) struct Conventions {
    /// The operands that it gives to symbols.
    fixups: Vec<Fixup>,
    nop: Vec<u8>,
    jumps: Vec<(Fixup, FieldValues)>,
}

impl Conventions {
    pub(crate) fn of(machine: &Machine) -> Self {
        let glue = &machine.glue;
        let sequences = (glue.jumps.iter().chain(&glue.calls).chain([&glue.address]))
            .chain(glue.relative_address.iter().chain(&glue.label_address));
        let sources = sequences.flatten().flat_map(|step| &step.inputs);
        let parts = sources.filter_map(|source| match source {
            Source::Part(fixup) => Some(*fixup),
            _ => None,
        });
        let inputs = machine.forms.iter().flat_map(|form| &form.inputs);
        let targets = inputs.filter_map(|input| match input {
            Input::Target(target) => Some(target.fixup),
            _ => None,
        });
        let mut nop = Vec::new();
        for step in glue.nop.iter().flatten() {
            let form = &machine.forms[step.form.index()];
            let mut fields = form.fields.clone();
            for (input, source) in form.inputs.iter().zip(&step.inputs) {
                if let (Input::Immediate(widths), &Source::Fields(packed)) = (input, source) {
                    unpack(widths, packed).for_each(|(field, value)| fields[field.index()] = value);
                }
            }
            machine.isa[form.instruction].encode(&fields, machine.isa.big_endian, &mut nop);
        }
        let plain_jump = |steps: &ccgen_tables::Sequence| {
            let [step] = &steps[..] else { return None };
            let form = &machine.forms[step.form.index()];
            let [Input::Target(target)] = &form.inputs[..] else { return None };
            (form.outputs.is_empty()
                && !form.writes_flags
                && machine.variants(form.instruction).is_none())
            .then(|| (target.fixup, form.fields.clone()))
        };
        let jumps = glue.jumps.iter().filter_map(plain_jump).collect();
        Self {
            fixups: parts.chain(targets).flat_map(|it| machine.described_fixups(it)).collect(),
            nop,
            jumps,
        }
    }
}

impl<'a> Format<'a> {
    /// As [`Format::new`], for ccgen's own tools.
    #[doc(hidden)]
    pub fn for_description(isa: &'a Isa) -> Self {
        Self::with_conventions(Description::Live(isa), Conventions::default())
    }

    /// As [`Format::for_machine`], for ccgen's own tools.
    #[doc(hidden)]
    pub fn for_tables(machine: &'a Machine) -> Self {
        Self::with_conventions(Description::Live(machine.description()), Conventions::of(machine))
    }

    pub(crate) fn with_conventions(description: Description<'a>, compiler: Conventions) -> Self {
        let Conventions { mut fixups, nop, jumps } = compiler;
        let isa = description.live();
        // An operand in which the compiler puts an address may also get a function's, which is shifted.
        if isa.has_small_addresses()
            && let shift @ 1.. = isa.code_shift()
        {
            let shifted = fixups.iter().filter_map(|&fixup| {
                let relocation = Some(isa.shifted_relocation(fixup.relocation, shift)?);
                (!isa.jumps_directly(fixup)).then_some(Fixup { relocation, ..fixup })
            });
            fixups.extend(Vec::from_iter(shifted));
        }
        for pseudo in &isa.pseudos {
            for step in &pseudo.body {
                fixups.extend(step.arguments.iter().filter_map(|&(operand, value)| {
                    let relocation = Some(pseudo.graph.relocation_in(value)?.0);
                    Some(Fixup { instruction: step.instruction, operand, relocation })
                }));
            }
        }
        let mut known = FxHashMap::<Use, Vec<ExprId>>::default();
        for fixup in fixups {
            let operands = known.entry((fixup.instruction, fixup.relocation)).or_default();
            if !operands.contains(&fixup.operand) {
                operands.push(fixup.operand);
            }
        }
        let (decoder, code_shift, patchers, fixups) = Default::default();
        Self { description, known, nop, jumps, decoder, code_shift, patchers, fixups }
    }

    /// The description, as ccgen's own tools read it.
    #[doc(hidden)]
    pub fn description(&self) -> &Isa {
        self.description.live()
    }

    /// The size of an address in ELF: 4 or 8. In memory it is the same, or 2 on a small machine.
    pub fn address_bytes(&self) -> u8 {
        if self.description().address_width > 32 { 8 } else { 4 }
    }

    /// The alignment that keeps every instruction on a boundary of the shortest.
    pub fn code_alignment(&self) -> u64 {
        let lengths = self.description().instructions.iter().fold(16, |all, it| all | it.bytes);
        1 << lengths.trailing_zeros()
    }

    /// By how many bits a code address in a register or in data is shifted right.
    #[doc(hidden)]
    pub fn code_shift(&self) -> u8 {
        *self.code_shift.get_or_init(|| self.description().code_shift())
    }

    /// Code that does nothing, if the compiler has found any.
    pub fn nop(&self) -> Option<&[u8]> {
        Some(&self.nop[..]).filter(|nop| !nop.is_empty())
    }

    /// The compiler's jumps of one instruction that change no register, shortest first.
    #[doc(hidden)]
    pub fn jumps(&self) -> &[(Fixup, FieldValues)] {
        &self.jumps
    }

    /// The kind of the relocation function that a patch applies, if it has one.
    pub fn function_kind(&self, patch: Patch) -> Option<RelocationKind> {
        let Patch::Instruction(fixup) = patch else { return None };
        fixup.relocation.map(|id| self.description().relocations[id.index()].kind)
    }

    /// The description's decoder.
    #[doc(hidden)]
    pub fn instruction_decoder(&self) -> &Decoder {
        self.decoder.get_or_init(|| Decoder::new(self.description()))
    }

    /// The patcher for `fixup`, if its operand can be inverted.
    #[doc(hidden)]
    pub fn patcher_for(&self, fixup: Fixup) -> Option<Arc<Patcher>> {
        let make = || Patcher::new(self.description(), fixup).map(Arc::new);
        lock(&self.patchers).entry(fixup).or_insert_with(make).clone()
    }

    /// Whether the compiler or a pseudo instruction uses `relocation` in this instruction.
    pub fn is_known(&self, instruction: InstructionId, relocation: Option<RelocationId>) -> bool {
        self.known.contains_key(&(instruction, relocation))
    }

    /// The distinct ways to put `relocation` into an instruction, the customary one first.
    pub fn fixups(&self, id: InstructionId, relocation: Option<RelocationId>) -> Arc<[Fixup]> {
        if let Some(found) = lock(&self.fixups).get(&(id, relocation)) {
            return found.clone();
        }
        let instruction = &self.description()[id];
        let fixup = |operand| Fixup { instruction: id, operand, relocation };
        let mut found: Vec<Fixup> = Vec::new();
        let mut filled = 0;
        let known = self.known.get(&(id, relocation)).map_or(&[][..], Vec::as_slice);
        for (rank, &operand) in known.iter().chain(&self.guesses(id, relocation)).enumerate() {
            let fields = instruction.graph.fields_read(operand);
            let is_new = match rank < known.len() {
                true => !found.iter().any(|&other| self.act_alike(other, fixup(operand))),
                false => fields != 0 && fields & filled == 0,
            };
            if is_new && self.patcher_for(fixup(operand)).is_some() {
                filled |= fields;
                found.push(fixup(operand));
            }
        }
        lock(&self.fixups).entry((id, relocation)).or_insert(found.into()).clone()
    }

    /// Likely operands, best first: a target, then the numbers that the text shows, widest first.
    fn guesses(&self, id: InstructionId, relocation: Option<RelocationId>) -> Vec<ExprId> {
        let instruction = &self.description()[id];
        let mut numbers = Vec::new();
        instruction.assembly.visit(&mut |text| {
            if let Text::Number { value, .. } = text {
                numbers.push(*value);
            }
        });
        let field_bits = |operand| instruction.bits_read(operand).count_ones();
        numbers.sort_by_key(|&operand| std::cmp::Reverse(field_bits(operand)));
        let Some(relocation) = relocation.map(|id| &self.description().relocations[id.index()])
        else {
            return [targets(instruction), numbers].concat();
        };
        // Text may scale a field that a relocation as wide as that field gives unscaled.
        let width = relocation.graph[relocation.value].width;
        let is_scaled = |&number: &ExprId| {
            let graph = &instruction.graph;
            let mut fields = graph.reachable([number]).into_iter();
            let field = fields.find(|&id| matches!(graph[id].expr, Expr::Field(_)));
            let whole = field
                .filter(|&id| graph[id].width == width && field_bits(number) == u32::from(width));
            let drops_low_bits =
                relocation.value_at(Site::new(1, 0)) == relocation.value_at(Site::new(0, 0));
            whole.filter(|_| drops_low_bits).unwrap_or(number)
        };
        numbers.iter().map(is_scaled).collect()
    }

    /// Whether two fixups of one instruction set the same fields for a spread of addresses.
    pub fn act_alike(&self, a: Fixup, b: Fixup) -> bool {
        if a == b || a.instruction != b.instruction {
            return a == b;
        }
        let (Some(first), Some(second)) = (self.patcher_for(a), self.patcher_for(b)) else {
            return false;
        };
        let pc = 0x4_0000;
        let patterns =
            (0..self.description().address_width).flat_map(|bit| [1u64 << bit, !0 << bit]);
        patterns.flat_map(|bits| [bits, bits.wrapping_add(pc)]).all(|symbol| {
            let site = Site::new(symbol & mask(self.description().address_width) as u64, pc);
            let [first, second] = [&first, &second].map(|patcher| {
                let mut fields = vec![0; self.description()[a.instruction].fields.len()];
                patcher.fill(self.description(), &mut fields, site).then_some(fields)
            });
            first == second
        })
    }

    /// Whether a patch depends only on how far away the symbol is.
    pub fn is_distance(&self, patch: Patch) -> bool {
        match patch {
            Patch::Instruction(fixup) => {
                self.patcher_for(fixup).is_some_and(|it| it.is_distance(self.description()))
            }
            Patch::Address(_) => false,
            Patch::Distance(_) => true,
        }
    }

    /// Whether a patch stays right when its section and its symbol move together.
    pub fn is_movable(&self, patch: Patch) -> bool {
        let kind = self.function_kind(patch);
        self.is_distance(patch)
            || matches!(kind, Some(RelocationKind::Relative | RelocationKind::Paired))
    }

    /// The number of bytes that a patch covers.
    pub fn patch_bytes(&self, patch: Patch) -> usize {
        match patch {
            Patch::Instruction(fixup) => self.description()[fixup.instruction].bytes.into(),
            datum => datum.datum_bytes().unwrap_or(0).into(),
        }
    }

    /// Writes an address at the start of `bytes`, and says whether it fits.
    pub fn apply(&self, patch: Patch, bytes: &mut [u8], site: Site) -> bool {
        let address_width = self.description().address_width;
        let (value, size) = match patch {
            Patch::Instruction(fixup) => {
                return self
                    .patcher_for(fixup)
                    .is_some_and(|it| it.apply(self.description(), bytes, site));
            }
            Patch::CODE_ADDRESS if site.symbol.trailing_zeros() < self.code_shift().into() => {
                return false;
            }
            Patch::CODE_ADDRESS => ((site.symbol >> self.code_shift()).into(), 2),
            Patch::Address(size) => ((u128::from(site.symbol) & mask(address_width)) as i128, size),
            Patch::Distance(size) => {
                (signed(site.symbol.wrapping_sub(site.pc).into(), address_width), size)
            }
        };
        let fits = match patch {
            Patch::Address(_) => value as u128 <= mask(size * 8),
            _ => signed(value as u128, size * 8) == value,
        };
        let place = bytes.get_mut(..size.into()).filter(|_| fits);
        place.map(|place| self.store(value as u64, place)).is_some()
    }

    /// Fills `place`, of at most 8 bytes, with the low bytes of `value` in the machine's order.
    pub fn store(&self, value: u64, place: &mut [u8]) {
        place.copy_from_slice(&value.to_le_bytes()[..place.len()]);
        if self.description().big_endian {
            place.reverse();
        }
    }
}

/// The largest expressions of fields alone that an instruction jumps to or adds to its address.
fn targets(instruction: &Instruction) -> Vec<ExprId> {
    let graph = &instruction.graph;
    let stateful = graph.dependents(|leaf| matches!(leaf, Expr::Register(..) | Expr::Memory(_)));
    let relative = graph.dependents(|leaf| leaf == Expr::Pc);
    let open = graph.dependents(|leaf| matches!(leaf, Expr::Field(_)));
    let mut pending = Vec::new();
    for effect in instruction.effects.iter().rev() {
        match effect.action {
            Action::Jump { target } => pending.push((target, true)),
            Action::Register { value, .. } => pending.insert(0, (value, false)),
            Action::Memory { address, .. } => pending.insert(0, (address, false)),
            Action::Raise { .. } => {}
        }
    }
    let mut seen = vec![false; graph.nodes.len()];
    let mut found = Vec::new();
    while let Some((id, is_jump)) = pending.pop() {
        let at = id.index();
        if std::mem::replace(&mut seen[at], true) || !open[at] || !(is_jump || relative[at]) {
            continue;
        }
        match graph[id].expr {
            Expr::Select(_, a, b) => pending.extend([(b, is_jump), (a, is_jump)]),
            _ if !stateful[at] => found.push(id),
            Expr::Memory(address) => pending.push((address, false)),
            Expr::ZeroExtend(a) | Expr::SignExtend(a) => pending.push((a, is_jump)),
            _ => {}
        }
    }
    found
}
