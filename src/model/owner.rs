//! Every name, tag key and finalizer that azlb stores. They are a compatibility contract, with upstream and with
//! every earlier release.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use md5::{Digest, Md5};

use super::{Base, Family, Kind, Protocol, ResourceGroup, ServiceKey, Tags};

pub const SHARED_PROBE: &str = "cluster-service-shared-health-probe";

/// Leaves room for `-IPv6` within Azure's 80 characters.
const LONGEST_STEM: usize = 75;
const LONGEST_NAME: usize = 80;
const LONGEST_LINK_NAME: usize = 64;

/// Tag keys that are the same with and without a class.
pub mod tag {
    /// On a public IP: the Services for which it outlives deletion.
    pub const RETAINED_FOR: &str = "azlb-retained-for";
    /// Format 1 set it on a public IP: the base of the Service whose finalizer waits for it.
    pub const RELEASED_BY: &str = "azlb-released-by";
    /// Format 1 set it on a load balancer, followed by a base: what that Service has yet to remove.
    pub const LEAVING: &str = "azlb-leaving-";
    /// On a load balancer whose members azlb drains, so that it can undo that when draining is turned off.
    pub const DRAINING: &str = "azlb-draining";
    /// Format 1 set it on a load balancer that it had emptied and could not delete yet.
    pub const RETIRED: &str = "azlb-retired";
    /// On a load balancer: pools that azlb made under a name that others use too, until they are filled and in use.
    pub const FILLING: &str = "azlb-filling";
}

/// Who azlb acts as: a cluster, and perhaps one load balancer class within it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    cluster: String,
    class: Option<Class>,
    prefix: String,
    /// The name of a public IP for a base of zeros, which shows where names are cut.
    blank_public_ip: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Class {
    name: String,
    slug: String,
}

impl Owner {
    /// `cluster` must have been validated: it becomes part of resource names.
    pub fn new(cluster: &str, class: Option<&str>) -> Self {
        let class = class.map(|name| Class { name: name.to_owned(), slug: slug(name) });
        let prefix = class.as_ref().map_or_else(|| cluster.to_owned(), |class| format!("{cluster}-{}", class.slug));
        let owner = Self { cluster: cluster.to_owned(), class, prefix, blank_public_ip: String::new() };
        Self { blank_public_ip: owner.public_ip(Base::from_uid(""), None, false), ..owner }
    }

    pub fn cluster(&self) -> &str {
        &self.cluster
    }

    pub fn class(&self) -> Option<&str> {
        self.class.as_ref().map(|class| class.name.as_str())
    }

    fn slug(&self) -> Option<&str> {
        self.class.as_ref().map(|class| class.slug.as_str())
    }

    pub fn finalizer(&self) -> String {
        match self.slug() {
            Some(slug) => format!("azlb/cleanup-{slug}"),
            None => "service.kubernetes.io/load-balancer-cleanup".to_owned(),
        }
    }

    /// The type of the condition that holds a Service's record.
    pub fn record_condition(&self) -> String {
        self.slug().map_or_else(|| "azlb/record".to_owned(), |slug| format!("azlb/record-{slug}"))
    }

    /// The default name of the leader's Lease.
    pub fn lease(&self) -> &str {
        self.slug().unwrap_or("azlb")
    }

    /// `configured` is the cluster's name, `loadBalancerName`, or the name of one of several configurations.
    pub fn balancer(&self, configured: &str, internal: bool) -> String {
        let class = self.slug().map(|slug| format!("-{slug}")).unwrap_or_default();
        format!("{configured}{class}{}", if internal { "-internal" } else { "" })
    }

    pub fn cluster_pool(&self, family: Family) -> String {
        format!("{}{}", self.cluster, suffix(family == Family::V6))
    }

    /// The pool that stands in for the cluster's while that changes between NICs and addresses. No Service's name
    /// has an underscore.
    pub fn interim_pool(&self, family: Family) -> String {
        format!("{}_interim{}", cut(&self.cluster, 64), suffix(family == Family::V6))
    }

    /// The pool of a `Local` Service where there are several load balancers.
    pub fn local_pool(&self, key: &ServiceKey, base: Base, family: Family) -> String {
        let name = format!("{}-{}{}", key.namespace(), key.name(), suffix(family == Family::V6)).to_lowercase();
        if self.class.is_some() || name.len() > LONGEST_NAME { self.own_pool(base, family) } else { name }
    }

    /// A pool that only one Service uses.
    pub fn own_pool(&self, base: Base, family: Family) -> String {
        format!("{base}{}", suffix(family == Family::V6))
    }

    /// The Service whose [`Self::own_pool`] has this name.
    pub fn base_of_pool(&self, name: &str) -> Option<Base> {
        Base::leading(name)
            .filter(|base| Family::BOTH.iter().any(|it| self.own_pool(*base, *it).eq_ignore_ascii_case(name)))
    }

    /// `second` marks the IPv6 half of a dual-stack Service, here and below.
    pub fn frontend(&self, base: Base, subnet: Option<&str>, second: bool) -> String {
        let mut name = subnet.map_or_else(|| base.to_string(), |subnet| format!("{base}-{subnet}"));
        if name.len() > LONGEST_STEM {
            name = cut(&name, LONGEST_STEM).to_owned();
            if !name.ends_with(char::is_alphabetic) {
                name.pop();
                name.push('_');
            }
        }
        name + suffix(second)
    }

    /// The name of a load-balancing rule, and of its probe.
    pub fn rule(&self, base: Base, subnet: Option<&str>, protocol: Protocol, port: u16, second: bool) -> String {
        let tail = format!("-{protocol}-{port}");
        let room = LONGEST_STEM - base.as_str().len() - tail.len() - 1;
        let subnet = subnet.map(|subnet| format!("-{}", cut(subnet, room))).unwrap_or_default();
        format!("{base}{subnet}{tail}{}", suffix(second))
    }

    pub fn public_ip(&self, base: Base, ip_prefix: Option<&str>, second: bool) -> String {
        // Upstream cuts the UID off after a long cluster name. A class has no such names to match.
        let room = if self.class.is_some() { LONGEST_STEM - base.as_str().len() - 1 } else { LONGEST_STEM };
        let ip_prefix = ip_prefix.map(|name| format!("-{name}")).unwrap_or_default();
        let name = format!("{}-{base}{ip_prefix}", cut(&self.prefix, room));
        end_well(&format!("{}{}", cut(&name, LONGEST_STEM), suffix(second)))
    }

    /// If this owner generated the name of a public IP: the base in it, or as much of the base as fitted.
    pub fn public_ip_stem<'a>(&self, name: &'a str) -> Option<&'a str> {
        let (prefix, room) = self.blank_public_ip.rsplit_once('-').map(|(prefix, base)| (prefix, base.len()))?;
        let rest = name
            .get(..prefix.len())
            .filter(|start| start.eq_ignore_ascii_case(prefix))
            .and(name.get(prefix.len()..))?;
        let stem = rest.strip_prefix('-')?.split('-').next()?;
        (stem.len() == room && stem.starts_with(['a', 'A']) && stem.bytes().all(|b| b.is_ascii_hexdigit()))
            .then_some(stem)
    }

    pub fn private_link(&self, frontend: &str) -> String {
        end_well(cut(&format!("pls-{frontend}"), LONGEST_LINK_NAME))
    }

    /// `tail` is `static-<address>` or `dynamic-<number>`.
    pub fn private_link_address(&self, subnet: &str, link: &str, tail: &str) -> String {
        format!("{}-{tail}", cut(&format!("{subnet}-{link}"), LONGEST_NAME - tail.len() - 1))
    }

    fn security_prefix(&self) -> &str {
        self.slug().unwrap_or("k8s-azure-lb")
    }

    /// `sources` and `ports` must be sorted as strings.
    pub fn allow_rule(&self, family: Family, protocol: &str, sources: &[String], ports: &[String]) -> String {
        let hash = Md5::digest(format!("{protocol}_{}_{}", sources.join(","), ports.join(",")));
        format!("{}_allow_{family}_{hash:x}", self.security_prefix())
    }

    /// Describes a rule whose ranges stand for this cluster's nodes. Another cluster in the subnet may name the same.
    pub fn node_ranges_note(&self) -> String {
        format!("azlb: the ranges are the nodes of cluster {}", self.cluster)
    }

    pub fn deny_rule(&self, family: Family) -> String {
        format!("{}_deny-all_{family}", self.security_prefix())
    }

    /// The rule that denies a Service's node ports, or the one that lets probes past it. `group` holds the load
    /// balancers, and tells clusters of one name apart.
    pub fn fence_rule(&self, group: &ResourceGroup, base: Base, family: Family, for_probes: bool) -> String {
        let balancer = group.resource(Kind::LoadBalancer, &self.cluster);
        let (kind, hash) = (if for_probes { "probe" } else { "deny" }, Md5::digest(balancer.folded()));
        format!("{}_{kind}_{family}_{base}_{}", self.security_prefix(), cut(&format!("{hash:x}"), 8))
    }

    /// The rule that denies the ports of a private address which a Service's load balancer cannot be made to close.
    pub fn shutter_rule(&self, group: &ResourceGroup, base: Base, protocol: &str, address: IpAddr) -> String {
        let balancer = group.resource(Kind::LoadBalancer, &self.cluster);
        let hash = Md5::digest(format!("{}_{protocol}_{address}", balancer.folded()).to_lowercase());
        format!("{}_shut_{}_{base}_{}", self.security_prefix(), Family::of(address), cut(&format!("{hash:x}"), 8))
    }

    /// The Service whose [`Self::shutter_rule`] has this name, protocol and destination.
    pub fn base_of_shutter(&self, group: &ResourceGroup, name: &str, protocol: &str, address: IpAddr) -> Option<Base> {
        let base = Base::leading(name.rsplit('_').nth(1)?)?;
        self.shutter_rule(group, base, protocol, address).eq_ignore_ascii_case(name).then_some(base)
    }

    /// Whether a security rule is of the kind that this owner writes. Other clusters may share it.
    pub fn manages_security_rule(&self, name: &str) -> bool {
        let name = name.to_ascii_lowercase();
        name.strip_prefix(self.security_prefix()).is_some_and(|rest| rest.starts_with('_'))
    }

    /// Whether a security rule is of this owner's kind, or an old upstream release's.
    pub fn may_edit_security_rule(&self, name: &str) -> bool {
        self.manages_security_rule(name) || self.is_legacy_security_rule(name)
    }

    /// Whether an old upstream release wrote this security rule: one per Service and port, or one shared per port.
    pub fn is_legacy_security_rule(&self, name: &str) -> bool {
        let name = name.to_ascii_lowercase();
        let shared = ["shared-tcp-", "shared-udp-", "shared-sctp-"].iter().any(|start| name.starts_with(start));
        self.class.is_none() && (shared || Base::leading(&name).is_some())
    }

    pub fn allow_priorities(&self) -> RangeInclusive<u16> {
        if self.class.is_some() { 2000..=2999 } else { 500..=4095 }
    }

    /// In the order in which they are tried.
    pub fn deny_priorities(&self) -> Vec<u16> {
        if self.class.is_some() { (3000..=3999).collect() } else { (500..=4095).rev().collect() }
    }

    fn tag_key(&self, upstream: &'static str, classed: &'static str) -> &'static str {
        if self.class.is_some() { classed } else { upstream }
    }

    pub fn service_tag(&self) -> &'static str {
        self.tag_key("k8s-azure-service", "azlb-service")
    }

    pub fn cluster_tag(&self) -> &'static str {
        self.tag_key("k8s-azure-cluster-name", "azlb-cluster-name")
    }

    pub fn dns_label_tag(&self) -> &'static str {
        self.tag_key("k8s-azure-dns-label-service", "azlb-dns-label-service")
    }

    pub fn link_owner_tag(&self) -> &'static str {
        self.tag_key("k8s-azure-owner-service", "azlb-owner-service")
    }

    /// The key under which a resource holds one of the tags above: old upstream releases used others.
    pub fn key_in(&self, tags: &Tags, key: &'static str) -> &'static str {
        let legacy = match key {
            "k8s-azure-service" => "service",
            "k8s-azure-cluster-name" => "kubernetes-cluster-name",
            "k8s-azure-dns-label-service" => "kubernetes-dns-label-service",
            _ => return key,
        };
        if tags.get(key).is_none() && tags.get(legacy).is_some() { legacy } else { key }
    }

    /// Whether a tag records ownership, so that configured tags may neither set nor remove it.
    pub fn is_reserved_tag(key: &str) -> bool {
        let key = key.to_ascii_lowercase();
        ["azlb-", "k8s-azure-"].iter().any(|start| key.starts_with(start))
            || ["kubernetes-cluster-name", "kubernetes-dns-label-service"].contains(&key.as_str())
    }

    /// Whether a public IP was made by a controller for another class. A Service that changes class keeps its UID.
    pub fn is_of_another_class(&self, name: &str, tags: &Tags) -> bool {
        let is_of_this_cluster = |key: &str| tags.get(key).is_some_and(|it| it.eq_ignore_ascii_case(&self.cluster));
        let is_tagged = match self.class {
            Some(_) => is_of_this_cluster("azlb-cluster-name") || tags.get("k8s-azure-cluster-name").is_some(),
            None => tags.get("azlb-cluster-name").is_some(),
        };
        is_tagged && self.public_ip_stem(name).is_none()
    }

    /// The cluster that a resource is tagged for.
    pub fn cluster_in<'a>(&self, tags: &'a Tags) -> Option<&'a str> {
        tags.get(self.key_in(tags, self.cluster_tag())).filter(|name| !name.is_empty())
    }

    pub fn is_cluster_of(&self, tags: &Tags) -> bool {
        self.cluster_in(tags).is_some_and(|name| name.eq_ignore_ascii_case(&self.cluster))
    }

    /// The Services that a public IP is tagged for, as `namespace/name`, in order of arrival.
    pub fn services_in<'a>(&self, tags: &'a Tags) -> impl Iterator<Item = &'a str> + use<'a> {
        tags.list(self.key_in(tags, self.service_tag()))
    }
}

fn suffix(ipv6: bool) -> &'static str {
    if ipv6 { "-IPv6" } else { "" }
}

fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// A cut may leave a name with an end that Azure refuses.
fn end_well(name: &str) -> String {
    name.trim_end_matches(['-', '.']).to_owned()
}

/// A form of the class that fits Azure and Kubernetes names, and that no other class shares.
fn slug(class: &str) -> String {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    match class.strip_prefix("azlb/") {
        Some(name) if (1..=16).contains(&name.len()) && name.chars().all(plain) => format!("azlb-{name}"),
        _ => {
            let last = class.rsplit('/').next().unwrap_or_default().to_lowercase();
            let readable: String = last.chars().filter(|c| plain(*c)).take(8).collect();
            format!("azlb-{readable}-{}", cut(&format!("{:x}", Md5::digest(class)), 8))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn base() -> Base {
        Base::from_uid("0f8b2c1e-1111-4222-8333-444455556666")
    }

    #[test]
    fn names_without_a_class_are_upstreams() {
        let owner = Owner::new("kubernetes", None);
        let allow = owner.allow_rule(Family::V4, "Tcp", &["Internet".into()], &["443".into(), "80".into()]);
        assert_eq!(allow, "k8s-azure-lb_allow_IPv4_556f7044ec033071ec0dfcf7cd85bc93");
        assert_eq!(owner.public_ip(base(), Some("block"), true), format!("kubernetes-{}-block-IPv6", base()));
        assert_eq!(owner.rule(base(), Some("web"), Protocol::Udp, 53, false), format!("{}-web-UDP-53", base()));
        assert_eq!(owner.balancer("kubernetes", true), "kubernetes-internal");
    }

    #[test]
    fn long_subnets_are_cut_to_fit() {
        let (owner, subnet) = (Owner::new("kubernetes", None), "1".repeat(70));
        assert_eq!(owner.frontend(base(), Some(&subnet), true), format!("{}-{}_-IPv6", base(), "1".repeat(41)));
        assert_eq!(
            owner.rule(base(), Some(&subnet), Protocol::Tcp, 80, false),
            format!("{}-{}-TCP-80", base(), "1".repeat(35))
        );
    }

    #[test]
    fn a_class_shares_nothing_with_upstream_or_another_class() {
        let owner = Owner::new("kubernetes", Some("azlb/standard"));
        assert_eq!(owner.finalizer(), "azlb/cleanup-azlb-standard");
        assert_eq!(owner.balancer("kubernetes", true), "kubernetes-azlb-standard-internal");
        assert_eq!(owner.deny_rule(Family::V6), "azlb-standard_deny-all_IPv6");
        assert!(!Owner::new("kubernetes", Some("azlb/stand")).manages_security_rule("azlb-standard_deny-all_IPv6"));
        assert_ne!(slug("a.example/edge"), slug("b.example/edge"));
        assert_eq!(Owner::new("kubernetes", None).public_ip_stem(&owner.public_ip(base(), None, false)), None);
    }

    #[test]
    fn a_generated_address_name_is_recognised_even_when_cut() {
        for (cluster, stem) in [("k", base().as_str()), (&"c".repeat(60), &base().as_str()[..14])] {
            let owner = Owner::new(cluster, None);
            assert_eq!(owner.public_ip_stem(&owner.public_ip(base(), Some("block"), true)), Some(stem));
            assert_eq!(owner.public_ip_stem(&format!("{cluster}-a1")), None);
        }
    }
}
