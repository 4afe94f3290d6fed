//! ARM resource IDs. ARM returns them in any letter case, so they compare in any case.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// No segment may hold what would end or escape a URL path.
static RESOURCE_ID: LazyLock<Regex> = LazyLock::new(|| {
    let segment = r"[^/\\?#%\x00-\x1f\x7f]+";
    let pattern = format!(
        "^/(?i-u:subscriptions)/{segment}/(?i-u:resourcegroups)/{segment}/(?i-u:providers)/{segment}(?:/{segment}/{segment})+$"
    );
    Regex::new(&pattern).expect("the pattern is valid")
});

static PROVIDER_ID: LazyLock<Regex> = LazyLock::new(|| Regex::new("^(?i-u:azure):/+").expect("the pattern is valid"));

const LONGEST_ID: usize = 1024;
/// The slashes in the ID of a resource that has no parent.
const ROOT_DEPTH: usize = 8;

/// Text that is not the ID it should be.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct InvalidId {
    text: String,
    expected: &'static str,
}

impl InvalidId {
    fn new(text: &str, expected: &'static str) -> Self {
        Self { text: text.chars().take(300).collect(), expected }
    }

    /// The text, or the start of a long one.
    pub fn text(&self) -> &str {
        &self.text
    }
}

/// The resource types that azlb tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    PublicIp,
    PublicIpPrefix,
    LoadBalancer,
    Pool,
    SecurityGroup,
    PrivateLink,
    EndpointConnection,
    VirtualNetwork,
    Subnet,
    Nic,
    Vm,
    ScaleSet,
    Instance,
    /// Network serves these two, under the path of an instance.
    InstanceNic,
    InstanceIp,
    AvailabilitySet,
    RouteTable,
    Other,
}

const NETWORK: &str = "Microsoft.Network";
const COMPUTE: &str = "Microsoft.Compute";

const KINDS: [(Kind, &str, &str, &str); 17] = [
    (Kind::PublicIp, NETWORK, "publicIPAddresses", "public IP"),
    (Kind::PublicIpPrefix, NETWORK, "publicIPPrefixes", "public IP prefix"),
    (Kind::LoadBalancer, NETWORK, "loadBalancers", "load balancer"),
    (Kind::Pool, NETWORK, "loadBalancers/backendAddressPools", "backend pool"),
    (Kind::SecurityGroup, NETWORK, "networkSecurityGroups", "security group"),
    (Kind::PrivateLink, NETWORK, "privateLinkServices", "private link service"),
    (Kind::EndpointConnection, NETWORK, "privateLinkServices/privateEndpointConnections", "endpoint connection"),
    (Kind::VirtualNetwork, NETWORK, "virtualNetworks", "virtual network"),
    (Kind::Subnet, NETWORK, "virtualNetworks/subnets", "subnet"),
    (Kind::Nic, NETWORK, "networkInterfaces", "NIC"),
    (Kind::Vm, COMPUTE, "virtualMachines", "VM"),
    (Kind::ScaleSet, COMPUTE, "virtualMachineScaleSets", "scale set"),
    (Kind::Instance, COMPUTE, "virtualMachineScaleSets/virtualMachines", "instance"),
    (Kind::InstanceNic, COMPUTE, "virtualMachineScaleSets/virtualMachines/networkInterfaces", "NIC"),
    (
        Kind::InstanceIp,
        COMPUTE,
        "virtualMachineScaleSets/virtualMachines/networkInterfaces/ipConfigurations/publicIPAddresses",
        "public IP",
    ),
    (Kind::AvailabilitySet, COMPUTE, "availabilitySets", "availability set"),
    (Kind::RouteTable, NETWORK, "routeTables", "route table"),
];

impl Kind {
    fn of(id: &str) -> Self {
        let mut segments = id.split('/').skip(6);
        let provider = segments.next().unwrap_or_default();
        let types = segments.step_by(2).collect::<Vec<_>>().join("/");
        KINDS
            .iter()
            .find(|(_, its_provider, its_types, _)| {
                its_types.eq_ignore_ascii_case(&types) && its_provider.eq_ignore_ascii_case(provider)
            })
            .map_or(Self::Other, |row| row.0)
    }

    fn child(self, collection: &str) -> Self {
        let (_, provider, types, _) = self.row();
        let is_it = |(_, its_provider, its_types, _): &&(Self, &str, &str, &str)| {
            let rest = its_types.strip_prefix(types).and_then(|rest| rest.strip_prefix('/'));
            *its_provider == provider && rest.is_some_and(|rest| rest.eq_ignore_ascii_case(collection))
        };
        KINDS.iter().find(is_it).map_or(Self::Other, |row| row.0)
    }

    fn row(self) -> (Kind, &'static str, &'static str, &'static str) {
        KINDS.iter().find(|row| row.0 == self).copied().unwrap_or((self, NETWORK, "resources", "resource"))
    }

    /// What people call it.
    pub fn noun(self) -> &'static str {
        self.row().3
    }

    /// ARM's name for the type, without the provider.
    pub fn type_name(self) -> &'static str {
        self.row().2
    }

    /// Whether the Compute provider serves it, rather than Network.
    pub fn is_compute(self) -> bool {
        self.row().1 == COMPUTE && !matches!(self, Self::InstanceNic | Self::InstanceIp)
    }

    /// Whether it is part of what stands behind a Node.
    pub fn is_machine(self) -> bool {
        self.row().1 == COMPUTE || self == Self::Nic
    }

    /// Whether many Services have parts in one such resource.
    pub(crate) fn is_shared(self) -> bool {
        matches!(self, Self::LoadBalancer | Self::SecurityGroup)
    }
}

/// A path that keeps its spelling for requests and messages, and compares in lower case.
#[derive(Clone)]
struct Path(Arc<(Box<str>, Box<str>)>);

impl Path {
    fn new(spelled: &str) -> Self {
        Self(Arc::new((spelled.into(), spelled.to_lowercase().into())))
    }

    fn spelled(&self) -> &str {
        &self.0.0
    }

    fn folded(&self) -> &str {
        &self.0.1
    }

    fn is_below(&self, outer: &Self) -> bool {
        self.folded().strip_prefix(outer.folded()).is_some_and(|rest| rest.starts_with('/'))
    }

    fn segment(&self, index: usize) -> &str {
        self.spelled().split('/').nth(index).unwrap_or_default()
    }

    fn first_segments(&self, count: usize) -> &str {
        let end = self.spelled().match_indices('/').nth(count).map_or(self.spelled().len(), |(at, _)| at);
        &self.spelled()[..end]
    }
}

impl PartialEq for Path {
    fn eq(&self, other: &Self) -> bool {
        self.folded() == other.folded()
    }
}

impl Eq for Path {}

impl PartialOrd for Path {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Path {
    fn cmp(&self, other: &Self) -> Ordering {
        self.folded().cmp(other.folded())
    }
}

impl Hash for Path {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.folded().hash(state);
    }
}

impl fmt::Debug for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.spelled().fmt(f)
    }
}

/// The ID of an Azure resource, or of a part of one. Two IDs that differ only in letter case are equal.
///
/// ```
/// use azlb::ResourceId;
///
/// let id: ResourceId = "/subscriptions/s/resourceGroups/rg/providers/Microsoft.Compute/virtualMachines/w1".parse()?;
/// let from_node =
///     ResourceId::from_provider_id("azure:///subscriptions/s/resourcegroups/RG/providers/Microsoft.Compute/virtualMachines/W1")?;
/// assert_eq!(id, from_node);
/// assert_eq!(id.name(), "w1");
/// # Ok::<(), azlb::InvalidId>(())
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResourceId {
    path: Path,
    kind: Kind,
}

impl ResourceId {
    fn trusted(text: &str) -> Self {
        Self { path: Path::new(text), kind: Kind::of(text) }
    }

    /// The VM or scale set instance that a Node's `spec.providerID` names.
    pub fn from_provider_id(provider_id: &str) -> Result<Self, InvalidId> {
        PROVIDER_ID
            .find(provider_id)
            .and_then(|scheme| provider_id[scheme.end() - 1..].parse::<Self>().ok())
            .filter(|id| matches!(id.kind, Kind::Vm | Kind::Instance))
            .ok_or_else(|| InvalidId::new(provider_id, "the provider ID of an Azure VM or scale set instance"))
    }

    /// The ID as it was spelled.
    pub fn as_str(&self) -> &str {
        self.path.spelled()
    }

    /// The last segment.
    pub fn name(&self) -> &str {
        self.as_str().rsplit('/').next().unwrap_or_default()
    }

    pub(crate) fn folded(&self) -> &str {
        self.path.folded()
    }

    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    pub(crate) fn subscription(&self) -> &str {
        self.path.segment(2)
    }

    pub(crate) fn group(&self) -> ResourceGroup {
        ResourceGroup(Path::new(self.path.first_segments(4)))
    }

    pub(crate) fn is_in(&self, group: &ResourceGroup) -> bool {
        self.path.is_below(&group.0)
    }

    /// `name` must have been validated: it becomes part of a URL.
    pub(crate) fn child(&self, collection: &str, name: &str) -> Self {
        let path = Path::new(&[self.as_str(), collection, name].join("/"));
        Self { path, kind: self.kind.child(collection) }
    }

    pub(crate) fn parent(&self) -> Option<Self> {
        let depth = self.as_str().matches('/').count();
        (depth > ROOT_DEPTH).then(|| Self::trusted(self.path.first_segments(depth - 2)))
    }

    /// The outermost resource that holds this one, or itself.
    pub(crate) fn root(&self) -> Self {
        let root = self.path.first_segments(ROOT_DEPTH);
        if root.len() == self.as_str().len() { self.clone() } else { Self::trusted(root) }
    }

    pub(crate) fn is_inside(&self, outer: &Self) -> bool {
        self.path.is_below(&outer.path)
    }

    /// The list that this resource appears in.
    pub(crate) fn collection(&self) -> Collection {
        if self.kind == Kind::InstanceNic {
            return Collection { path: Path::new(&format!("{}/networkInterfaces", self.root())), kind: self.kind };
        }
        let path = self.as_str().rsplit_once('/').map_or("", |(path, _)| path);
        Collection { path: Path::new(path), kind: self.kind }
    }

    /// A short description, such as `public IP web`.
    pub(crate) fn label(&self) -> String {
        match self.as_str().bytes().filter(|byte| *byte == b'/').count() {
            ..=ROOT_DEPTH => [self.kind.noun(), self.name()].join(" "),
            depth => format!("{} {}/{}", self.kind.noun(), self.path.segment(depth - 2), self.name()),
        }
    }
}

impl FromStr for ResourceId {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        let valid =
            text.len() <= LONGEST_ID && RESOURCE_ID.is_match(text) && !text.split('/').any(|s| s == "." || s == "..");
        if valid { Ok(Self::trusted(text)) } else { Err(InvalidId::new(text, "an Azure resource ID")) }
    }
}

impl Serialize for ResourceId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for ResourceId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl fmt::Display for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}

/// A resource group in a subscription.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResourceGroup(Path);

impl ResourceGroup {
    /// Both parts must have been validated: they become part of a URL.
    pub fn new(subscription: &str, name: &str) -> Self {
        Self(Path::new(&format!("/subscriptions/{subscription}/resourceGroups/{name}")))
    }

    pub fn as_str(&self) -> &str {
        self.0.spelled()
    }

    pub fn subscription(&self) -> &str {
        self.0.segment(2)
    }

    pub fn name(&self) -> &str {
        self.0.segment(4)
    }

    /// Another group in the same subscription.
    pub fn sibling(&self, name: &str) -> Self {
        Self::new(self.subscription(), name)
    }

    /// A resource of a kind that has no parent. `name` must have been validated.
    pub fn resource(&self, kind: Kind, name: &str) -> ResourceId {
        let (_, provider, type_name, _) = kind.row();
        ResourceId { path: Path::new(&format!("{}/providers/{provider}/{type_name}/{name}", self.0.spelled())), kind }
    }

    pub fn collection(&self, kind: Kind) -> Collection {
        Collection::under(self.0.spelled(), kind)
    }
}

/// Something that ARM can list: the resources of one type in a resource group, a subscription or a parent.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Collection {
    path: Path,
    kind: Kind,
}

impl Collection {
    fn under(scope: &str, kind: Kind) -> Self {
        let (_, provider, type_name, _) = kind.row();
        Self { path: Path::new(&format!("{scope}/providers/{provider}/{type_name}")), kind }
    }

    pub(crate) fn in_subscription(subscription: &str, kind: Kind) -> Self {
        Self::under(&format!("/subscriptions/{subscription}"), kind)
    }

    /// The URL path to list, such as `/subscriptions/…/providers/Microsoft.Network/loadBalancers`.
    pub fn as_str(&self) -> &str {
        self.path.spelled()
    }

    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    pub(crate) fn subscription(&self) -> &str {
        self.path.segment(2)
    }

    /// Whether this list would show that resource.
    pub fn contains(&self, id: &ResourceId) -> bool {
        if id.kind == Kind::InstanceNic {
            return id.collection() == *self;
        }
        let direct = || id.folded().rsplit_once('/').is_some_and(|(path, _)| path == self.path.folded());
        let spans_subscription = self.path.segment(3) == "providers";
        id.kind == self.kind
            && if spans_subscription { id.subscription().eq_ignore_ascii_case(self.subscription()) } else { direct() }
    }
}

impl FromStr for Collection {
    type Err = InvalidId;

    fn from_str(text: &str) -> Result<Self, InvalidId> {
        // It is valid if the ID of a resource in it is.
        let member = match text.splitn(5, '/').collect::<Vec<_>>()[..] {
            ["", scope, subscription, providers, rest] if providers.eq_ignore_ascii_case("providers") => {
                format!("/{scope}/{subscription}/resourceGroups/g/providers/{rest}/name")
            }
            _ => format!("{text}/name"),
        };
        let member: ResourceId = member.parse().map_err(|_| InvalidId::new(text, "the path of a list in ARM"))?;
        Ok(Self { path: Path::new(text), kind: member.kind })
    }
}

impl fmt::Display for Collection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SET: &str = "/subscriptions/s/resourceGroups/rg/providers/Microsoft.Compute/virtualMachineScaleSets/pool";

    #[test]
    fn an_instance_knows_its_scale_set() {
        let instance = ResourceId::from_provider_id(&format!("azure://{SET}/virtualMachines/7")).unwrap();
        assert_eq!(instance.kind(), Kind::Instance);
        assert_eq!(instance.parent(), SET.to_uppercase().parse().ok());
        assert_eq!(instance.root().kind(), Kind::ScaleSet);
        assert_eq!(instance.root().parent(), None);
        assert_eq!(instance.group(), ResourceGroup::new("S", "RG"));
        assert!(instance.collection().contains(&instance));
        assert_eq!(instance.label(), "instance pool/7");
    }

    #[test]
    fn text_that_would_leave_the_path_is_no_id() {
        for tail in
            ["/..", "/virtualMachines/..", "/virtualMachines/1?x=1", "/virtualMachines/%2e", "/a/b#", "/a/\n", "/"]
        {
            assert!(format!("{SET}{tail}").parse::<ResourceId>().is_err(), "{tail:?}");
        }
    }

    #[test]
    fn only_azure_machines_have_provider_ids() {
        for text in ["", "kind://docker/x", &format!("azure://{SET}"), &format!("aws://{SET}/virtualMachines/7")] {
            assert!(ResourceId::from_provider_id(text).is_err(), "{text:?}");
        }
    }

    #[test]
    fn a_prefix_of_a_name_is_not_a_parent() {
        let set: ResourceId = SET.parse().unwrap();
        let other: ResourceId = format!("{SET}2/virtualMachines/1").parse().unwrap();
        assert!(!other.is_inside(&set));
        assert!(Collection::in_subscription("S", Kind::ScaleSet).contains(&set));
        assert!(!ResourceGroup::new("s", "other").collection(Kind::ScaleSet).contains(&set));
    }
}
