//! What a Service holds in Azure, as stored in its status. It says where to look, never what exists.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::{Kind, ResourceId};

/// The version of everything that azlb stores. Format 1 had neither a record nor a memory.
pub const FORMAT: u32 = 2;

/// The API's limit on a condition's message, in bytes.
const LONGEST: usize = 32 * 1024;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// A Service's frontends, public IPs, own pools and private link services.
    pub held: BTreeMap<ResourceId, Role>,
    /// The addresses beside its own that it has put into security rules.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub additional: BTreeSet<IpAddr>,
    /// The protocols and ports on which its rules were last seen in effect, such as `Tcp/80`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub ports: BTreeSet<String>,
    /// It is internal without saying so, and stays so when the cluster's default changes.
    #[serde(default, rename = "internalByDefault", skip_serializing_if = "std::ops::Not::not")]
    pub is_internal_by_default: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Role {
    /// It names what somebody else made, and is never owed that.
    Sharer,
    /// It uses one of two that an earlier Service of its name may have left, and deletes neither.
    Heir,
    /// It was made for this Service, or for an earlier one of its name.
    Owner,
}

#[derive(Serialize, Deserialize)]
struct Stored<R> {
    version: u32,
    uid: String,
    #[serde(flatten)]
    record: R,
}

/// Reads a stored text, and tells a newer format from a damaged one.
pub(super) fn decode<T: for<'de> Deserialize<'de>>(text: &str) -> Result<T, String> {
    #[derive(Deserialize)]
    struct Head {
        version: u32,
    }
    let damaged = |error: serde_json::Error| format!("it is damaged ({error})");
    match serde_json::from_str::<Head>(text).map_err(damaged)?.version {
        FORMAT => serde_json::from_str(text).map_err(damaged),
        version => Err(format!("it has format {version}, and this release reads format {FORMAT}")),
    }
}

impl Record {
    /// `None` for the record of another UID, which a restore has copied along with the status.
    pub fn read(text: &str, uid: &str) -> Result<Option<Self>, String> {
        decode::<Stored<Self>>(text).map(|stored| (stored.uid == uid).then_some(stored.record))
    }

    /// Also that of another UID.
    pub fn of_any_uid(text: &str) -> Option<Self> {
        decode::<Stored<Self>>(text).ok().map(|stored| stored.record)
    }

    pub fn text(&self, uid: &str) -> String {
        serde_json::to_string(&Stored { version: FORMAT, uid: uid.to_owned(), record: self }).unwrap_or_default()
    }

    /// Whether a condition could hold both.
    pub fn has_room_for(&self, more: &Self) -> bool {
        const FRAME: usize = 160;
        const LONGEST_ADDRESS: usize = 42;
        const LONGEST_PORT: usize = r#""Tcp/65535","#.len();
        let all = self.ids().chain(more.ids().filter(|id| !self.has(id)));
        let rest = self.additional.union(&more.additional).count() * LONGEST_ADDRESS + self.ports.len() * LONGEST_PORT;
        FRAME + rest + all.map(|id| id.as_str().len() + r#""":"Sharer","#.len()).sum::<usize>() <= LONGEST
    }

    /// A role never becomes a lesser one.
    pub fn add(&mut self, id: ResourceId, role: Role) {
        self.held.entry(id).and_modify(|old| *old = role.max(*old)).or_insert(role);
    }

    pub fn role(&self, id: &ResourceId) -> Option<Role> {
        self.held.get(id).copied()
    }

    pub fn has(&self, id: &ResourceId) -> bool {
        self.held.contains_key(id)
    }

    pub fn ids(&self) -> impl Iterator<Item = &ResourceId> {
        self.held.keys()
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &ResourceId> {
        self.ids().filter(move |id| id.kind() == kind)
    }

    /// Azure's frontends are the only entries that are no resources of their own.
    pub fn frontends(&self) -> impl Iterator<Item = &ResourceId> {
        self.of_kind(Kind::Other)
    }

    /// Whether it lists no resource.
    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ResourceGroup;

    const TEXT: &str = r#"{"version":2,"uid":"u","held":{"/subscriptions/s/resourceGroups/g/providers/Microsoft.Network/publicIPAddresses/shop":"Sharer"}}"#;

    #[test]
    fn format_2_reads_and_writes_as_stored() {
        let record = Record::read(TEXT, "u").unwrap().unwrap();
        assert_eq!(record.role(&ResourceGroup::new("s", "G").resource(Kind::PublicIp, "shop")), Some(Role::Sharer));
        assert_eq!(record.text("u"), TEXT);
        assert_eq!(Record::read(TEXT, "restored"), Ok(None));
    }

    #[test]
    fn a_newer_or_damaged_record_is_refused() {
        assert!(Record::read(r#"{"version":3,"held":[]}"#, "u").unwrap_err().contains("format 3"));
        for damaged in ["", "{}", &TEXT.replace("/shop", "/../shop"), &TEXT.replace("Sharer", "Friend")] {
            assert!(Record::read(damaged, "u").unwrap_err().contains("damaged"), "{damaged}");
        }
    }

    #[test]
    fn whatever_fits_is_within_the_limit_of_a_condition() {
        let mut record = Record::default();
        while record.has_room_for(&Record::default()) {
            assert!(record.text(&"u".repeat(36)).len() <= LONGEST);
            let name = format!("address-{}", record.held.len());
            record.add(ResourceGroup::new("s", "g").resource(Kind::PublicIp, &name), Role::Sharer);
        }
        assert!(record.held.len() > 200);
    }
}
