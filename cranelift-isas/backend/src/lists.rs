//! Cheap ways to make the lists that every function needs.

/// `count` empty values. `vec!` would clone the first, which is slow for a `SmallVec`.
pub(crate) fn defaults<T: Default>(count: usize) -> Vec<T> {
    std::iter::repeat_with(T::default).take(count).collect()
}

/// Lists of items, one for each index, in one allocation.
pub(crate) struct Lists<T> {
    heads: Vec<u32>,
    links: Vec<(T, u32)>,
}

impl<T: Copy> Lists<T> {
    pub fn new(count: usize) -> Self {
        Self { heads: vec![u32::MAX; count], links: Vec::with_capacity(count) }
    }

    pub fn push(&mut self, list: usize, item: T) {
        self.links.push((item, self.heads[list]));
        self.heads[list] = self.links.len() as u32 - 1;
    }

    pub fn clear(&mut self, list: usize) {
        self.heads[list] = u32::MAX;
    }

    /// The items of a list, the latest first.
    pub fn iter(&self, list: usize) -> impl Iterator<Item = T> {
        let link = |index: u32| self.links.get(index as usize);
        std::iter::successors(link(self.heads[list]), move |previous| link(previous.1))
            .map(|it| it.0)
    }

    pub fn pop(&mut self, list: usize) -> Option<T> {
        let &(item, next) = self.links.get(self.heads[list] as usize)?;
        self.heads[list] = next;
        Some(item)
    }
}
