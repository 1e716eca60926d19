//! Loads and stores: through a pair, through a 16-bit register, or at an address that is fixed or the stack's.

use super::{A, B, Constant, D, Goal, HIGH, LOW, Slot, WIDE, set, slot};

pub fn all(add: &mut dyn FnMut(Goal, Vec<Slot>)) {
    for base in [&A[..], &[WIDE], &[]] {
        let load = |half: usize, constant| Slot {
            base: base.to_vec(),
            constant,
            loads: true,
            ..set(D[half], &[])
        };
        let store = |half: usize, constant| Slot {
            base: base.to_vec(),
            constant,
            stores: true,
            ..slot(&[], &[B[half]])
        };
        add(Goal::Load { bytes: 1 }, vec![load(LOW, Constant::Optional), set(D[HIGH], &[])]);
        add(Goal::Store { bytes: 1 }, vec![store(LOW, Constant::Optional)]);
        // Without offsets the base is stepped between the two bytes, and its old value is lost.
        let mut steps = vec![Vec::new()];
        if base == A {
            steps.extend([vec![slot(&A, &[])], A.map(|it| set(it, &[])).into()]);
        }
        for (first, second) in [(LOW, HIGH), (HIGH, LOW)] {
            for step in &steps {
                let both = |access: &dyn Fn(usize, Constant) -> Slot| {
                    let ends =
                        [access(first, Constant::Optional), access(second, Constant::Following)];
                    [&ends[..1], step, &ends[1..]].concat()
                };
                add(Goal::Load { bytes: 2 }, both(&load));
                add(Goal::Store { bytes: 2 }, both(&store));
            }
        }
    }
}
