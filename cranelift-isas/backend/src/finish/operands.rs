//! The part that each field of an instruction plays in its behaviour.

use super::behaviour::effect_roots;
use ccgen_model::{
    Action, Expr, ExprId, FieldId, FileId, Instruction, Inverse, Isa, Placed, Register, mask,
};
use std::sync::OnceLock;

/// The most bits of fields whose settings are all tried.
pub(super) const MOST_MODE_BITS: u32 = 8;

/// A field that chooses a register.
pub(super) struct RegisterField {
    pub field: FieldId,
    /// The register for each of its values.
    pub registers: Vec<Register>,
    pub written: bool,
    /// A value that the behaviour does not single out.
    pub ordinary: u64,
}

/// Fields that give a constant.
pub(super) struct Immediate {
    pub fields: Vec<FieldId>,
    expressions: Vec<ExprId>,
    inverses: OnceLock<Vec<Inverse>>,
}

impl Immediate {
    /// One inverse for each form in which the behaviour uses the constant.
    pub fn inverses(&self, instruction: &Instruction) -> &[Inverse] {
        let invert = |&expression| Inverse::new(&instruction.graph, &[expression], None);
        self.inverses.get_or_init(|| self.expressions.iter().filter_map(invert).collect())
    }
}

/// The operands of an instruction.
pub(super) struct Operands {
    pub registers: Vec<RegisterField>,
    pub immediates: Vec<Immediate>,
    /// The jump target, if it is given by fields.
    pub target: Option<ExprId>,
    /// For each field that matters, values that between them show the behaviour's forms.
    pub samples: Vec<(FieldId, Vec<u64>)>,
}

/// The fields in a mask.
pub(super) fn fields_in(mask: u128) -> impl Iterator<Item = FieldId> {
    (0..128u8).filter(move |bit| mask >> bit & 1 == 1).map(FieldId)
}

/// The value of an expression of one field, for each value of that field.
fn tabulate(instruction: &Instruction, expression: ExprId, field: FieldId) -> Vec<u128> {
    let (graph, roots) = instruction.graph.extract([expression]);
    let mut fields = vec![0; instruction.fields.len()];
    let mut values = Vec::new();
    let at = |value| {
        fields[field.index()] = value;
        graph.evaluate_all(&mut Placed { fields: &fields, pc: 0 }, &mut values);
        values[roots[0].index()]
    };
    (0..1 << instruction.fields[field.index()].width()).map(at).collect()
}

impl Operands {
    pub fn of(isa: &Isa, instruction: &Instruction) -> Self {
        let graph = &instruction.graph;
        let width = |field: FieldId| instruction.fields[field.index()].width();
        let of_state = graph.dependents(|it| matches!(it, Expr::Register(..) | Expr::Memory(_)));
        let of_pc = graph.dependents(|it| it == Expr::Pc);
        let is_static = |id: ExprId| !of_state[id.index()] && !of_pc[id.index()];
        let target = instruction.effects.iter().find_map(|effect| match effect.action {
            Action::Jump { target } if !of_state[target.index()] => {
                Some(target).filter(|&target| graph.fields_read(target) != 0)
            }
            _ => None,
        });
        let mut taken = target.map_or(0, |target| graph.fields_read(target));
        let used = graph.reachable(effect_roots(instruction));

        let written = instruction.effects.iter().filter_map(|effect| match effect.action {
            Action::Register { file, index, .. } => Some((file, index, true)),
            _ => None,
        });
        let read = used.iter().filter_map(|&id| match graph[id].expr {
            Expr::Register(file, index) => Some((file, index, false)),
            _ => None,
        });
        let mut indices: Vec<(FileId, ExprId, bool)> = written.chain(read).collect();
        // The first register of a pair has the simpler index.
        indices.sort_by_key(|index| (!index.2, index.1));
        let mut registers = Vec::new();
        for (file, index, written) in indices {
            let fields = graph.fields_read(index);
            let field = FieldId(fields.trailing_zeros() as u8);
            if fields.count_ones() == 1 && fields & taken == 0 && width(field) <= 8 {
                taken |= fields;
                let count = isa[file].names.len() as u128;
                let table = tabulate(instruction, index, field).into_iter();
                let table = table.map(|index| Register { file, index: (index % count) as u16 });
                let ordinary = (2 * registers.len() as u64 + 2) & mask(width(field)) as u64;
                registers.push(RegisterField {
                    field,
                    registers: table.collect(),
                    written,
                    ordinary,
                });
            }
        }

        // The largest expressions of fields alone: constants, and conditions that choose a mode.
        let users = used.iter().filter(|&&id| !is_static(id));
        let outermost = users.flat_map(|&id| graph[id].expr.operands());
        let mut outermost: Vec<ExprId> = outermost.chain(effect_roots(instruction)).collect();
        outermost.sort_unstable();
        outermost.dedup();
        let outermost = outermost.into_iter().filter(|&id| is_static(id));
        let (conditions, constants): (Vec<_>, Vec<_>) =
            outermost.map(|id| (id, graph.fields_read(id))).partition(|it| graph[it.0].width == 1);

        let mut samples = Vec::new();
        for operand in &registers {
            let own = conditions.iter().filter(|it| it.1 == 1 << operand.field.0);
            let tables = own.map(|it| tabulate(instruction, it.0, operand.field));
            let mut values = vec![operand.ordinary];
            for table in tables {
                let special = table.iter().position(|&it| it != table[operand.ordinary as usize]);
                values.extend(special.map(|it| it as u64).filter(|it| !values.contains(it)));
            }
            samples.push((operand.field, values));
        }
        let mut modes: Vec<_> =
            fields_in(conditions.iter().fold(0, |all, it| all | it.1) & !taken).collect();
        modes.sort_by_key(|&field| width(field));
        let mut mode_bits = 0;
        for field in modes {
            mode_bits += u32::from(width(field));
            if mode_bits <= MOST_MODE_BITS {
                taken |= 1 << field.0;
                samples.push((field, (0..1 << width(field)).collect()));
            }
        }

        let mut immediates: Vec<Immediate> = Vec::new();
        for (expression, fields) in constants.into_iter().filter(|it| it.1 & !taken != 0) {
            let fields: Vec<_> = fields_in(fields & !taken).collect();
            for &field in &fields {
                let ones = mask(width(field)) as u64;
                let values = if ones < 16 { (0..=ones).collect() } else { vec![0, 5, ones] };
                if samples.iter().all(|sample| sample.0 != field) {
                    samples.push((field, values));
                }
            }
            match immediates.iter_mut().find(|it| it.fields == fields) {
                Some(immediate) => immediate.expressions.push(expression),
                None => immediates.push(Immediate {
                    fields,
                    expressions: vec![expression],
                    inverses: OnceLock::new(),
                }),
            }
        }
        Self { registers, immediates, target, samples }
    }
}
