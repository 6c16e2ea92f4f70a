//! Stable sorting that is compiled once.
//!
//! The standard sorts are compiled anew for each closure, and sixty of them were a tenth of what a
//! user builds of this crate. These sort the places of the items. That takes a word for each, so
//! lists with an entry for every trial keep the standard sorts.

use std::cmp::Ordering;

pub(crate) trait Order<T> {
    fn order_by(&mut self, compare: impl FnMut(&T, &T) -> Ordering);

    fn order(&mut self)
    where
        T: Ord,
    {
        self.order_by(T::cmp);
    }

    fn order_by_key<K: Ord>(&mut self, mut key: impl FnMut(&T) -> K) {
        self.order_by(|a, b| key(a).cmp(&key(b)));
    }
}

impl<T> Order<T> for [T] {
    fn order_by(&mut self, mut compare: impl FnMut(&T, &T) -> Ordering) {
        let swaps = swaps(self.len(), &mut |a, b| compare(&self[a], &self[b]));
        for (at, &from) in swaps.iter().enumerate() {
            self.swap(at, from);
        }
    }
}

/// The different `items`, in order.
pub(crate) fn distinct<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.order();
    items.dedup();
    items
}

/// Collects into a B-tree one item at a time, since `collect` would compile a sort for it.
pub(crate) fn inserted<T, Tree: Default + Extend<T>>(items: impl IntoIterator<Item = T>) -> Tree {
    let mut tree = Tree::default();
    tree.extend(items);
    tree
}

/// For each place in turn, the place to swap it with.
fn swaps(len: usize, compare: &mut dyn FnMut(usize, usize) -> Ordering) -> Vec<usize> {
    let mut places = Vec::from_iter(0..len);
    places.sort_by(|a, b| compare(*a, *b));
    for at in 0..len {
        // An item that stood earlier has been swapped away by now.
        while places[at] < at {
            places[at] = places[places[at]];
        }
    }
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_standard_stable_sort() {
        let mut random = fastrand::Rng::with_seed(17);
        for len in 0..200 {
            let mut ours = Vec::from_iter((0..len).map(|at| (random.u8(..20), at)));
            let mut standard = ours.clone();
            ours.order_by_key(|it| it.0);
            standard.sort_by_key(|it| it.0);
            assert_eq!(ours, standard);
        }
    }
}
