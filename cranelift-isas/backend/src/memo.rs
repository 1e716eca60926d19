//! Answers that the threads of a back end share.

use rustc_hash::FxHashMap;
use std::hash::Hash;
use std::sync::{PoisonError, RwLock};

/// How many answers are remembered before all are forgotten.
const MOST_REMEMBERED: usize = 1 << 17;

pub(crate) struct Memo<K, V>(RwLock<FxHashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Memo<K, V> {
    /// The answer to a question. No lock is held while it is worked out.
    pub fn get(&self, question: &K, work_out: impl FnOnce() -> V) -> V {
        if let Some(answer) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(question) {
            return answer.clone();
        }
        let answer = work_out();
        let mut all = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if all.len() >= MOST_REMEMBERED {
            all.clear();
        }
        all.entry(question.clone()).or_insert(answer).clone()
    }
}
