//! Values by key, so that no Service has to search through those of all the others.

use std::hash::Hash;

use hashbrown::{Equivalent, HashMap};

/// Each key's values keep the order in which they came. The keys have none, so it cannot be iterated.
pub struct Groups<K, V>(HashMap<K, Vec<V>>);

impl<K: Hash + Eq, V> Groups<K, V> {
    pub fn of<Q: Hash + Equivalent<K> + ?Sized>(&self, key: &Q) -> &[V] {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }
}

impl<K, V> Default for Groups<K, V> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Hash + Eq, V> FromIterator<(K, V)> for Groups<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut groups = HashMap::<K, Vec<V>>::new();
        pairs.into_iter().for_each(|(key, value)| groups.entry(key).or_default().push(value));
        Self(groups)
    }
}
