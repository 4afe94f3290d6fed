//! A case's place among those of one plan.

use std::hash::Hash;
use std::ops::{Index, IndexMut};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CaseId(usize);

/// One value for each case, in their order.
pub type PerCase<T> = Vec<T>;

/// Each case, or each case's value, with its ID.
pub fn each<T>(values: &[T]) -> impl Iterator<Item = (CaseId, &T)> + Clone {
    values.iter().enumerate().map(|(index, value)| (CaseId(index), value))
}

impl<T> Index<CaseId> for [T] {
    type Output = T;

    fn index(&self, id: CaseId) -> &T {
        &self[id.0]
    }
}

impl<T> Index<CaseId> for Vec<T> {
    type Output = T;

    fn index(&self, id: CaseId) -> &T {
        &self[id.0]
    }
}

impl<T> IndexMut<CaseId> for Vec<T> {
    fn index_mut(&mut self, id: CaseId) -> &mut T {
        &mut self[id.0]
    }
}
