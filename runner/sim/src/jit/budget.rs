//! How much may be compiled.
//!
//! Cranelift is some twenty times slower in a debug build than in a release, so its speed is measured.
//! Compiling never takes much longer than the program has run.

use std::time::{Duration, Instant};

/// A guess at the time for one micro-operation, and the number of them that it weighs as much as.
const FIRST_GUESS: Duration = Duration::from_micros(10);
const GUESSED: u32 = 64;

pub struct Budget {
    started: Instant,
    spent: Duration,
    compiled: usize,
}

impl Budget {
    pub fn new() -> Self {
        Self { started: Instant::now(), spent: Duration::ZERO, compiled: 0 }
    }

    /// The number of micro-operations that there is time for.
    pub fn affordable(&self) -> usize {
        let left = self.started.elapsed().saturating_sub(2 * self.spent);
        let so_far = self.spent + FIRST_GUESS * GUESSED;
        (left.div_duration_f64(so_far) * (self.compiled + GUESSED as usize) as f64) as usize
    }

    pub fn charge(&mut self, uops: usize, time: Duration) {
        self.compiled += uops;
        self.spent += time;
    }
}
