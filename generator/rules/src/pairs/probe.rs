//! Rejects most of the steps that could fill a slot by a few concrete values, which is far quicker than
//! running them on unknowns.

use super::primitives::Primitive;
use super::run::{Half, Operand, Run};
use ccgen_model::{ExprId, FieldId, FileId, Leaves, Register};

const SAMPLES: u64 = 3;

/// A state in which each unknown is as if random.
#[derive(Clone, Copy)]
struct Sample(u64);

impl Sample {
    fn value(self, kind: u64, index: u64) -> u128 {
        fastrand::Rng::with_seed(self.0 << 48 ^ kind << 32 ^ index).u128(..)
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
        self.value(3 + u64::from(file.0), index as u64)
    }
}

/// What a step would read after a run, in one sample.
struct Inputs<'a> {
    run: &'a Run<'a>,
    sample: Sample,
    /// The value of each of the run's terms.
    values: &'a [u128],
    halves: &'a [Half],
    constant: u128,
}

impl Leaves for Inputs<'_> {
    fn field(&mut self, _: FieldId) -> u128 {
        self.constant
    }

    fn param(&mut self, port: u8) -> u128 {
        let Half { operand, is_high } = self.halves[usize::from(port)];
        let whole = self.values[self.run.values[operand as usize].index()];
        if is_high && operand != Operand::Wide { whole >> 8 } else { whole }
    }

    fn register(&mut self, file: FileId, index: u128) -> u128 {
        let written =
            self.run.state.iter().find(|it| it.0 == Register { file, index: index as u16 });
        written.map_or_else(|| self.sample.register(file, index), |it| self.values[it.1.index()])
    }
}

/// The values of a run's terms in some samples, and the term that its next step must give.
pub struct Probe {
    samples: Vec<Vec<u128>>,
    wanted: ExprId,
}

impl Probe {
    pub fn new(run: &Run, wanted: ExprId) -> Self {
        let evaluate = |seed| {
            let mut values = Vec::new();
            run.terms.graph.evaluate_all(&mut Sample(seed), &mut values);
            values
        };
        Self { samples: (0..SAMPLES).map(evaluate).collect(), wanted }
    }

    /// Whether a step with this constant is seen to leave something else in `half`.
    pub fn rejects(
        &self,
        run: &Run,
        primitive: &Primitive,
        halves: &[Half],
        half: Half,
        constant: u128,
    ) -> bool {
        let mut ports = primitive.ports.iter().zip(halves);
        let port = ports.find(|it| it.0.is_written && *it.1 == half);
        let Some(graph) = port.and_then(|it| it.0.value.as_ref()) else { return false };
        let mut scratch = Vec::new();
        (0..).zip(&self.samples).any(|(seed, values)| {
            graph.evaluate_all(
                &mut Inputs { run, sample: Sample(seed), values, halves, constant },
                &mut scratch,
            );
            scratch.last() != Some(&values[self.wanted.index()])
        })
    }
}
