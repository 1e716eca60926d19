//! Most false claims fail on the first few states, which are far cheaper to try than a proof.

use crate::{ExprId, FieldId, FileId, Graph, Leaves};

const SAMPLES: u64 = 8;

/// A state in which each leaf has a value that is as if random, and often small.
struct Sample(u64);

impl Sample {
    fn value(&self, kind: u64, index: u64) -> u128 {
        let mix = |x: u64| (x ^ x >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
        let bits = mix(mix(mix(self.0 << 8 | kind) ^ index));
        if bits >> 62 == 0 {
            (bits & 7).into()
        } else {
            u128::from(mix(bits)) << 64 | u128::from(bits)
        }
    }
}

impl Leaves for Sample {
    fn field(&mut self, field: FieldId) -> u128 {
        self.value(1, field.0.into())
    }

    fn param(&mut self, index: u8) -> u128 {
        self.value(2, index.into())
    }

    fn register(&mut self, file: FileId, index: u128) -> u128 {
        self.value(3, u64::from(file.0) << 32 ^ index as u64)
    }

    fn memory(&mut self, address: u64, _: u8) -> u128 {
        self.value(4, address)
    }
}

pub(super) fn differ_on_a_sample(
    graph: &Graph,
    assumption: Option<ExprId>,
    pairs: &[(ExprId, ExprId)],
) -> bool {
    let mut values = Vec::with_capacity(graph.nodes.len());
    (0..SAMPLES).any(|seed| {
        graph.evaluate_all(&mut Sample(seed), &mut values);
        assumption.is_none_or(|id| values[id.index()] != 0)
            && pairs.iter().any(|(a, b)| values[a.index()] != values[b.index()])
    })
}
