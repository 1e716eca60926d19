//! Forking without copying: a run is repeated from its start, with its last choice made differently.

use super::{Step, require};

#[derive(Clone, Copy)]
struct Choice {
    taken: usize,
    among: usize,
}

/// The choices that a run makes. Past their end, it takes each first option.
#[derive(Clone, Default)]
pub struct Path {
    choices: Vec<Choice>,
    made: usize,
}

impl Path {
    pub(super) fn choose<T: Clone>(&mut self, options: &[T]) -> Step<T> {
        require(!options.is_empty())?;
        if self.made == self.choices.len() {
            self.choices.push(Choice { taken: 0, among: options.len() });
        }
        self.made += 1;
        Ok(options[self.choices[self.made - 1].taken].clone())
    }

    /// The same path, to be taken again.
    pub fn rewound(&self) -> Self {
        Self { choices: self.choices.clone(), made: 0 }
    }

    /// The path that follows in depth-first order.
    pub fn next(mut self) -> Option<Self> {
        while self.choices.pop_if(|choice| choice.taken + 1 == choice.among).is_some() {}
        self.choices.last_mut()?.taken += 1;
        Some(Self { made: 0, ..self })
    }
}
