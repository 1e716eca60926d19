//! Cheap ways to make the lists that every function needs.

const END: u32 = u32::MAX;

/// `count` empty values. `vec!` would clone the first, which is slow for a `SmallVec`.
pub(crate) fn defaults<T: Default>(count: usize) -> Vec<T> {
    std::iter::repeat_with(T::default).take(count).collect()
}

/// Linked lists of items, one for each index, in two allocations.
pub(crate) struct Lists<T> {
    heads: Vec<u32>,
    links: Vec<(T, u32)>,
}

impl<T: Copy> Lists<T> {
    pub fn new(count: usize) -> Self {
        Self { heads: vec![END; count], links: Vec::with_capacity(count) }
    }

    #[inline]
    pub fn push(&mut self, list: usize, item: T) {
        let next = std::mem::replace(&mut self.heads[list], self.links.len() as u32);
        self.links.push((item, next));
    }

    #[inline]
    pub fn clear(&mut self, list: usize) {
        self.heads[list] = END;
    }

    #[inline]
    pub fn is_empty(&self, list: usize) -> bool {
        self.heads[list] == END
    }

    /// The items of a list, the latest first.
    #[inline]
    pub fn iter(&self, list: usize) -> impl Iterator<Item = T> {
        let mut next = self.heads[list];
        std::iter::from_fn(move || {
            let item;
            (item, next) = *self.links.get(next as usize)?;
            Some(item)
        })
    }

    #[inline]
    pub fn pop(&mut self, list: usize) -> Option<T> {
        let &(item, next) = self.links.get(self.heads[list] as usize)?;
        self.heads[list] = next;
        Some(item)
    }
}
