//! Azure tags, whose keys compare in any letter case.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tags(Vec<(String, String)>);

impl Tags {
    /// Azure's limit on the length of a value.
    pub const LONGEST_VALUE: usize = 256;
    /// Azure's limit on the tags of one resource.
    pub const MOST: usize = 50;

    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(known, _)| known.eq_ignore_ascii_case(key)).map(|(_, value)| value)
    }

    /// Keeps the spelling of a key that is already there.
    pub fn set(&mut self, key: &str, value: &str) {
        match self.0.iter_mut().find(|(known, _)| known.eq_ignore_ascii_case(key)) {
            Some((_, old)) => value.clone_into(old),
            None => self.0.push((key.to_owned(), value.to_owned())),
        }
    }

    pub fn remove(&mut self, key: &str) {
        self.retain(|known| !known.eq_ignore_ascii_case(key));
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&str) -> bool) {
        self.0.retain(|(key, _)| keep(key));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The entries of a comma-separated value.
    pub fn list(&self, key: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.get(key).unwrap_or_default().split(',').map(str::trim).filter(|entry| !entry.is_empty())
    }

    /// As many entries as fit a comma-separated value.
    pub fn fitting<'a>(entries: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
        let mut room = Self::LONGEST_VALUE + ",".len();
        let fits = |entry: &&str| room.checked_sub(entry.len() + ",".len()).map(|rest| room = rest).is_some();
        entries.into_iter().filter(fits).collect()
    }

    /// Sets a comma-separated value to as many entries as fit. Without entries, the tag goes.
    pub fn set_list<'a>(&mut self, key: &str, entries: impl IntoIterator<Item = &'a str>) {
        let value = Self::fitting(entries).join(",");
        if value.is_empty() { self.remove(key) } else { self.set(key, &value) }
    }
}

impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Tags {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut tags = Self::default();
        pairs.into_iter().for_each(|(key, value)| tags.set(key.as_ref(), value.as_ref()));
        tags
    }
}

impl Serialize for Tags {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Tags {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let pairs = Option::<BTreeMap<String, Option<String>>>::deserialize(deserializer)?.unwrap_or_default();
        Ok(pairs.into_iter().map(|(key, value)| (key, value.unwrap_or_default())).collect())
    }
}
