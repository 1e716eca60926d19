//! Takes the value of a load from an earlier load or store of the same place.
//!
//! What memory is known to hold is kept along each chain of blocks that have one way in. A store forgets
//! what it may overwrite, and any other effect forgets all that is not read-only.

use super::Translator;
use ccgen_ir::{Op, Ty, Value};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{self as clif, InstructionData as Data, MemFlagsData, Opcode, Type};

/// The most places that are remembered, which keeps the work linear.
const MOST_PLACES: usize = 16;

/// Some bytes of memory, and how they are read.
#[derive(Clone, Copy)]
struct Place {
    base: Value,
    offset: i64,
    load: Opcode,
    ty: Type,
    flags: MemFlagsData,
}

impl Place {
    fn is_same(&self, other: &Self) -> bool {
        (self.base, self.offset, self.load, self.ty)
            == (other.base, other.offset, other.load, other.ty)
            && self.flags.explicit_endianness() == other.flags.explicit_endianness()
    }

    /// Either may be narrower than its type, which errs on the safe side.
    fn may_overlap(&self, other: &Self, narrowest: Ty) -> bool {
        let regions = self.flags.alias_region().zip(other.flags.alias_region());
        // Addresses wrap, and may have been computed in the narrowest type.
        let distance = narrowest.signed(other.offset.wrapping_sub(self.offset) as u64);
        let is_near = -i64::from(other.ty.bytes()) < distance && distance < self.ty.bytes().into();
        !self.flags.readonly()
            && regions.is_none_or(|(a, b)| a == b)
            && (self.base != other.base || is_near)
    }
}

/// What memory is known to hold at the present instruction.
#[derive(Default)]
pub(super) struct Contents {
    places: Vec<(Place, clif::Value)>,
    /// For each block, where its edges come from: none, one block, or the block itself for several.
    sources: SecondaryMap<clif::Block, Option<clif::Block>>,
    block: Option<clif::Block>,
}

impl Contents {
    pub fn new(function: &clif::Function) -> Self {
        let mut sources = SecondaryMap::<_, Option<_>>::with_capacity(function.dfg.num_blocks());
        for block in function.layout.blocks() {
            for next in function.block_successors(block) {
                sources[next] = Some(if sources[next].is_none() { block } else { next });
            }
        }
        Self { places: Vec::with_capacity(MOST_PLACES), sources, block: None }
    }

    pub fn enter(&mut self, block: clif::Block) {
        if self.sources[block] != self.block.replace(block) {
            self.places.clear();
        }
    }
}

impl Translator<'_> {
    /// Notes what an instruction does to memory. Says whether it is a load that now has its value.
    #[inline]
    pub(super) fn forwards(&mut self, inst: clif::Inst) -> bool {
        let (dfg, Some(contents)) = (&self.source.dfg, &mut self.contents) else { return false };
        let (opcode, address, flags, offset, value) = match dfg.insts[inst] {
            Data::Load { opcode, arg, flags, offset } => {
                (opcode, arg, flags, offset, dfg.first_result(inst))
            }
            Data::Store { opcode, args: [value, address], flags, offset } => {
                (opcode, address, flags, offset, value)
            }
            ref data => {
                let opcode = data.opcode();
                if opcode.can_store() || opcode.is_call() || opcode.other_side_effects() {
                    contents.places.retain(|it| it.0.flags.readonly());
                }
                return false;
            }
        };
        let address = self.parts_of(address)[0];
        let (base, added) =
            self.program.graph.as_with_constant(Op::Iadd, address).unwrap_or((address, 0));
        // A narrower address is extended before the offset is added, so its own sum wraps sooner.
        let (base, added) =
            if self.ty(address) == self.word { (base, added) } else { (address, 0) };
        let offset = self.word.signed(added.wrapping_add(i64::from(offset) as u64));
        let load = if opcode == Opcode::Store { Opcode::Load } else { opcode };
        let place =
            Place { base, offset, load, ty: dfg.value_type(value), flags: dfg.mem_flags[flags] };
        let Some(Contents { places, .. }) = &mut self.contents else { return false };
        if opcode.can_store() {
            places.retain(|it| !it.0.may_overlap(&place, self.narrowest));
        } else if let Some(&(_, held)) = places.iter().find(|it| it.0.is_same(&place)) {
            self.values[value] = self.get(held);
            return true;
        }
        if load.can_load() && !place.ty.is_vector() {
            places.drain(..usize::from(places.len() == MOST_PLACES));
            places.push((place, value));
        }
        false
    }
}
