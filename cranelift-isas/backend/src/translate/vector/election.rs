//! Chooses the view of each block parameter that is a vector.
//!
//! Values that an instruction passes on without regard to lanes form a group, such as a loop's
//! accumulator and the casts around it. Each instruction that makes or reads a member votes for the
//! view that it would work in.

use super::registers::{Operation, bitwise_op};
use super::views::View;
use crate::translate::Translator;
use ccgen_ir::Ty;
use cranelift_codegen::ir::{self as clif, Opcode};
use rustc_hash::FxHashMap;

/// A union-find of values.
#[derive(Default)]
struct Groups(FxHashMap<clif::Value, clif::Value>);

impl Groups {
    fn leader(&mut self, mut value: clif::Value) -> clif::Value {
        while let Some(&next) = self.0.get(&value) {
            if let Some(&further) = self.0.get(&next) {
                self.0.insert(value, further);
            }
            value = next;
        }
        value
    }

    fn join(&mut self, a: clif::Value, b: clif::Value) {
        let (a, b) = (self.leader(a), self.leader(b));
        if a != b {
            self.0.insert(a, b);
        }
    }
}

/// What an instruction would like of the vectors that it reads and gives.
enum Wish {
    Indifferent,
    /// That all have the same view.
    Alike,
    Lanes,
    View(View),
}

impl Translator<'_> {
    fn wish(&mut self, inst: clif::Inst, vectors: &[clif::Value]) -> Wish {
        let dfg = &self.source.dfg;
        let opcode = dfg.insts[inst].opcode();
        let has_registers = self.registers_for(self.type_of(vectors[0]).bits()).is_some();
        let gives_vector = dfg.inst_results(inst).contains(&vectors[vectors.len() - 1]);
        match opcode {
            _ if opcode.is_call() || opcode.is_terminator() => Wish::Indifferent,
            _ if opcode.can_load() || opcode.can_store() => Wish::Indifferent,
            _ if bitwise_op(opcode).is_some() => Wish::Alike,
            Opcode::Bitcast | Opcode::Select | Opcode::SelectSpectreGuard | Opcode::Shuffle => {
                Wish::Alike
            }
            Opcode::Insertlane | Opcode::Extractlane | Opcode::Swizzle if !has_registers => {
                Wish::Lanes
            }
            Opcode::Insertlane | Opcode::Swizzle => Wish::Alike,
            _ if !gives_vector || vectors.len() == 1 => Wish::Indifferent,
            _ => {
                let mut operation = Operation::of(dfg, inst);
                let args = dfg.inst_args(inst);
                if let Some(&count) = args.iter().find(|&&arg| !self.type_of(arg).is_vector()) {
                    let defined = dfg.value_def(count).inst().map(|it| dfg.insts[it].opcode());
                    operation.count = match defined {
                        Some(Opcode::Iconst) => self.number(Ty::I32, 1),
                        _ => self.placeholder(Ty::I32),
                    };
                }
                match self.container(&operation, vectors.len() - 1) {
                    Some(container) if container.masks_carries => Wish::Alike,
                    Some(container) => Wish::View(View::of(container.ty)),
                    None => Wish::Lanes,
                }
            }
        }
    }

    pub(super) fn elect_views(&mut self) -> FxHashMap<clif::Value, View> {
        let (dfg, layout) = (&self.source.dfg, &self.source.layout);
        let is_vector = |value: &clif::Value| dfg.value_type(*value).is_vector();
        let (mut groups, mut ballots) = (Groups::default(), Vec::new());
        for inst in layout.blocks().flat_map(|block| layout.block_insts(block)) {
            for (arg, parameter) in super::arguments(dfg, inst).filter(|pair| is_vector(&pair.1)) {
                groups.join(dfg.resolve_aliases(arg), parameter);
            }
            let values = dfg.inst_args(inst).iter().chain(dfg.inst_results(inst));
            let vectors =
                Vec::from_iter(values.map(|&it| dfg.resolve_aliases(it)).filter(is_vector));
            let Some(&first) = vectors.first() else { continue };
            let wish = self.wish(inst, &vectors);
            for value in vectors {
                match wish {
                    Wish::Indifferent => {}
                    Wish::Alike => groups.join(first, value),
                    Wish::Lanes => {
                        ballots.push((value, self.words(dfg.value_type(value).lane_bits())))
                    }
                    Wish::View(view) => ballots.push((value, view)),
                }
            }
        }
        let mut votes: FxHashMap<(clif::Value, View), u32> = FxHashMap::default();
        ballots
            .into_iter()
            .for_each(|(value, view)| *votes.entry((groups.leader(value), view)).or_default() += 1);
        let parameters = layout.blocks().flat_map(|block| dfg.block_params(block)).copied();
        let elected = parameters.filter(is_vector).map(|parameter| {
            let (leader, bits) = (groups.leader(parameter), dfg.value_type(parameter).bits());
            let views = [8, 16, 32, 64].map(View::Scalars).into_iter().chain([View::Registers]);
            let winner = views.filter_map(|view| Some((votes.get(&(leader, view))?, view))).max();
            (parameter, winner.map_or(self.default_view(bits), |it| it.1))
        });
        elected.collect()
    }
}
