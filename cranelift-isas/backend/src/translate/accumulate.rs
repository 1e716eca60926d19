//! Wide multiply-accumulate: a sum of two words and the full product of two others.
//!
//! Once split, such a sum is a web of products, sums and a carry with two results, which no rule can
//! match. So it is recognised here, while it is still one operation.

use super::{Parts, Translator};
use crate::OptLevel;
use crate::mir::Direct;
use ccgen_ir::{Op, Value};
use ccgen_model::Register;
use cranelift_codegen::ir::{self as clif, InstructionData, Opcode};

impl Translator<'_> {
    /// The word that a value of two is the extension of, with its sign or else with zeros.
    fn extended_word(&self, value: clif::Value, is_signed: bool) -> Option<Value> {
        let (graph, &[low, high]) = (&self.program.graph, self.parts_of(value)) else {
            return None;
        };
        let (top, known) = (self.word.bits() - 1, graph.known(low));
        let is_extension = match graph.as_constant(high) {
            Some(0) => !is_signed || known.non_negative(self.word),
            Some(ones) => is_signed && ones == self.word.mask() && known.ones >> top & 1 == 1,
            // The simplifier takes the sign of a shift from what was shifted.
            None => {
                let shifted = graph.as_with_constant(Op::Sshr, low).map(|it| it.0);
                let sign_of =
                    graph.as_with_constant(Op::Sshr, high).filter(|it| it.1 == u64::from(top));
                is_signed && sign_of.is_some_and(|it| it.0 == low || Some(it.0) == shifted)
            }
        };
        is_extension.then_some(low)
    }

    /// The factors of a product that only `user` needs.
    fn private_product(
        &mut self,
        user: clif::Inst,
        value: clif::Value,
    ) -> Option<[clif::Value; 2]> {
        let clif::Function { stencil, .. } = self.source;
        let value = stencil.dfg.resolve_aliases(value);
        let inst = stencil.dfg.value_def(value).inst()?;
        let InstructionData::Binary { opcode: Opcode::Imul, args } = stencil.dfg.insts[inst] else {
            return None;
        };
        // One from another block may have been hoisted out of the loop.
        let is_near = stencil.layout.inst_block(inst) == stencil.layout.inst_block(user);
        (is_near && self.is_used_once(value)).then_some(args)
    }

    /// Translates an `iadd` or an `isub` that the machine can do together with a multiplication.
    pub(super) fn accumulate(&mut self, inst: clif::Inst) -> Option<Parts> {
        let (machine, dfg) = (self.context.machine, &self.source.dfg);
        if machine.accumulations.is_empty() || self.context.options.opt_level == OptLevel::None {
            return None;
        }
        let InstructionData::Binary { opcode, args: [x, y] } = dfg.insts[inst] else { return None };
        let orders: &[_] = match opcode {
            _ if self.parts_of(x).len() != 2 => return None,
            Opcode::Iadd => &[(x, y), (y, x)],
            Opcode::Isub => &[(x, y)],
            _ => return None,
        };
        let (sum, first, factors) = orders.iter().find_map(|&(sum, product)| {
            let [a, b] = self.private_product(inst, product)?;
            let mut ways = machine.accumulations.iter().enumerate();
            ways.find_map(|(first, way)| {
                let [a, b] = [a, b].map(|it| self.extended_word(it, way.is_signed));
                (way.subtracts == (opcode == Opcode::Isub)).then_some((sum, first, [a?, b?]))
            })
        })?;
        let sum = self.get(sum);
        let chain = self.chains.remove(&sum[0]).unwrap_or(self.chains.len());
        let general = Register { file: machine.banks[0].file, index: 0 };
        let arguments = sum.iter().chain(&factors).map(|&it| (general, it)).collect();
        let results = [(general, self.word); 2].into_iter();
        let parts = self.direct(Direct::Accumulation { first, chain }, arguments, results);
        self.chains.insert(parts[0], chain);
        Some(parts)
    }
}
