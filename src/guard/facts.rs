//! What the guard holds to be true, worked out from the Services, the Nodes and Azure's documents alone.

use std::borrow::Borrow;
use std::cell::OnceCell;
use std::hash::Hash;
use std::net::IpAddr;

use hashbrown::{HashMap, HashSet};

use crate::config::Settings;
use crate::intent::{Exposure, Goal, Intent, Port, Rule, RuleProtocol, Service};
use crate::inventory::{ClusterState, Reader};
use crate::model::resource::{BalancingRule, Frontend, LoadBalancer, PublicIp, State, View, Vm};
use crate::model::{Base, EXCLUDE_LABEL, Family, Kind, Node, ResourceId, ServiceKey, tag};

pub struct Facts<'a> {
    pub settings: &'a Settings,
    pub cluster: &'a ClusterState,
    pub azure: &'a Reader<'a>,
    /// The load balancers that the settings name, and whether each is internal.
    pub balancers: Vec<(ResourceId, bool)>,
    services: HashMap<Base, &'a Service>,
    routes: OnceCell<Vec<Route<'a>>>,
    routes_by_base: OnceCell<HashMap<Base, Vec<Route<'a>>>>,
    frontends_by_public_ip: OnceCell<HashMap<&'a ResourceId, &'a Frontend>>,
    publishers: OnceCell<HashMap<IpAddr, Vec<&'a Service>>>,
    pins: OnceCell<HashMap<IpAddr, Vec<&'a Service>>>,
    namers: OnceCell<HashMap<ResourceId, Vec<&'a Service>>>,
    serving_pools: OnceCell<HashSet<ResourceId>>,
    public_ips_by_service: OnceCell<HashMap<&'a str, Vec<&'a PublicIp>>>,
    idle_frontends: OnceCell<HashMap<ResourceId, &'a Frontend>>,
    recorders: OnceCell<HashMap<&'a ResourceId, Vec<&'a Service>>>,
    retainers: OnceCell<HashMap<&'a ResourceId, Vec<&'a ServiceKey>>>,
    nodes_by_address: OnceCell<HashMap<IpAddr, &'a Node>>,
    nodes_by_vm: OnceCell<HashMap<&'a ResourceId, &'a Node>>,
}

/// A Service's load-balancing rule, as Azure has it.
#[derive(Clone, Copy)]
pub struct Route<'a> {
    pub service: &'a Service,
    pub balancer: &'a LoadBalancer,
    pub frontend: &'a Frontend,
    pub rule: &'a BalancingRule,
}

pub fn group<K: Hash + Eq, V>(pairs: impl Iterator<Item = (K, V)>) -> HashMap<K, Vec<V>> {
    let mut groups = HashMap::<K, Vec<V>>::new();
    pairs.for_each(|(key, value)| groups.entry(key).or_default().push(value));
    groups
}

pub fn members_of<'g, K, Q, V>(groups: &'g HashMap<K, Vec<V>>, key: &Q) -> &'g [V]
where
    K: Hash + Eq + Borrow<Q>,
    Q: Hash + Eq + ?Sized,
{
    groups.get(key).map_or(&[], Vec::as_slice)
}

pub fn frontend_id(balancer: &LoadBalancer, frontend: &Frontend) -> ResourceId {
    balancer.meta.id.child("frontendIPConfigurations", &frontend.name)
}

/// What a Service asks for under a rule's name, if the rule in Azure carries just that traffic.
pub fn asked_for<'i>(intent: &'i Intent, rule: &BalancingRule) -> Option<&'i Rule> {
    let is_it = |wanted: &&Rule| {
        let wanted_protocol = match wanted.protocol {
            RuleProtocol::Tcp => "Tcp",
            RuleProtocol::Udp => "Udp",
            RuleProtocol::All => "*",
        };
        i32::from(wanted.frontend_port) == rule.spec.frontend_port
            && i32::from(wanted.backend_port) == rule.spec.backend_port.unwrap_or(0)
            && wanted_protocol == rule.security_protocol()
            && wanted.floating_ip == rule.is_floating()
            && wanted.name.eq_ignore_ascii_case(&rule.name)
    };
    intent.rules.iter().find(is_it)
}

impl<'a> Facts<'a> {
    pub fn gather(settings: &'a Settings, cluster: &'a ClusterState, azure: &'a Reader<'a>) -> Self {
        let id = |name: &str, internal| {
            (settings.balancer_group.resource(Kind::LoadBalancer, &settings.owner.balancer(name, internal)), internal)
        };
        let ours = cluster.services.values().filter(|service| service.goal != Goal::Foreign);
        Self {
            settings,
            cluster,
            azure,
            balancers: settings.balancers.iter().flat_map(|it| [id(&it.name, false), id(&it.name, true)]).collect(),
            services: cluster.leftovers.iter().chain(ours).map(|service| (service.base, service)).collect(),
            routes: OnceCell::new(),
            routes_by_base: OnceCell::new(),
            frontends_by_public_ip: OnceCell::new(),
            publishers: OnceCell::new(),
            pins: OnceCell::new(),
            namers: OnceCell::new(),
            serving_pools: OnceCell::new(),
            public_ips_by_service: OnceCell::new(),
            idle_frontends: OnceCell::new(),
            recorders: OnceCell::new(),
            retainers: OnceCell::new(),
            nodes_by_address: OnceCell::new(),
            nodes_by_vm: OnceCell::new(),
        }
    }

    pub fn seen<T: View>(&self, id: &ResourceId) -> Option<&'a T> {
        self.azure.last_seen(id).and_then(T::of)
    }

    /// The live Service that a name is generated from.
    pub fn service(&self, base: Option<Base>) -> Option<&'a Service> {
        self.services.get(&base?).copied()
    }

    /// The Service that a tag names as `namespace/name`.
    pub fn live(&self, name: &str) -> Option<&'a Service> {
        let (namespace, name) = name.split_once('/')?;
        self.cluster.services.get(&ServiceKey::new(namespace, name))
    }

    pub fn is_our_balancer(&self, id: &ResourceId) -> bool {
        self.balancers.iter().any(|(ours, _)| ours == id)
    }

    pub fn existing_balancers(&self) -> impl Iterator<Item = &'a LoadBalancer> {
        self.balancers.iter().filter_map(|(id, _)| self.seen(id))
    }

    pub fn is_cluster_pool(&self, name: &str) -> bool {
        Family::BOTH.into_iter().any(|family| self.settings.owner.cluster_pool(family).eq_ignore_ascii_case(name))
    }

    /// Whether azlb gives pools such a name. A `Local` Service's is `<namespace>-<name>`.
    pub fn is_our_pool(&self, name: &str) -> bool {
        let is_interim = |family| self.settings.owner.interim_pool(family).eq_ignore_ascii_case(name);
        let is_local = |service: &&Service| {
            let name_for = |family| self.settings.owner.local_pool(&service.key, service.base, family);
            Family::BOTH.into_iter().any(|family| name_for(family).eq_ignore_ascii_case(name))
        };
        let folded = name.to_lowercase();
        let stems = [Some(folded.as_str()), folded.strip_suffix("-ipv6")].into_iter().flatten();
        let keys = stems.flat_map(|stem| stem.match_indices('-').map(|(at, _)| (&stem[..at], &stem[at + 1..])));
        let mut namesakes =
            keys.filter_map(|(namespace, name)| self.cluster.services.get(&ServiceKey::new(namespace, name)));
        let mut remembered = self.cluster.memory.iter().flat_map(|memory| memory.services.pools.keys());
        self.is_cluster_pool(name)
            || Family::BOTH.into_iter().any(is_interim)
            || Base::leading(name).is_some()
            || namesakes.any(|service| is_local(&service))
            || remembered.any(|id| id.name().eq_ignore_ascii_case(name))
    }

    pub fn routes(&self) -> &[Route<'a>] {
        let of_balancer = |balancer: &'a LoadBalancer| {
            let frontends: HashMap<&str, &Frontend> = balancer.frontends.iter().map(|it| (&*it.key, it)).collect();
            balancer.rules.iter().filter_map(move |rule| {
                Some(Route {
                    service: self.service(rule.base)?,
                    balancer,
                    frontend: frontends.get(&*rule.frontend)?,
                    rule,
                })
            })
        };
        self.routes.get_or_init(|| self.existing_balancers().flat_map(of_balancer).collect())
    }

    pub fn routes_of(&self, base: Base) -> &[Route<'a>] {
        let index = || group(self.routes().iter().map(|route| (route.service.base, *route)));
        members_of(self.routes_by_base.get_or_init(index), &base)
    }

    /// Whether a pool takes traffic that has to go on.
    pub fn serves(&self, pool: &ResourceId) -> bool {
        let pools = |route: &Route<'a>| {
            let id = &route.balancer.meta.id;
            route.rule.pools.iter().map(move |key| id.child("backendAddressPools", key))
        };
        let index = || self.routes().iter().filter(|route| self.is_needed(**route)).flat_map(pools).collect();
        self.serving_pools.get_or_init(index).contains(pool)
    }

    /// The public IPs that are tagged for this Service and no other.
    pub fn public_ips_only_for(&self, service: &Service) -> &[&'a PublicIp] {
        let only = |ip: &'a PublicIp| {
            let mut names = self.settings.owner.services_in(&ip.meta.tags);
            Some((names.next().filter(|_| names.next().is_none())?, ip))
        };
        let index = || group(self.azure.all(Kind::PublicIp).filter_map(only));
        members_of(self.public_ips_by_service.get_or_init(index), service.key.as_str())
    }

    /// A frontend that no rule of any kind uses.
    pub fn idle_frontend(&self, id: &ResourceId) -> Option<&'a Frontend> {
        let of_balancer = |balancer: &'a LoadBalancer| {
            let others = balancer.other_rules.iter().flat_map(|rule| &rule.frontends);
            let used: HashSet<&String> = balancer.rules.iter().map(|rule| &rule.frontend).chain(others).collect();
            let idle = balancer.frontends.iter().filter(move |frontend| !used.contains(&frontend.key));
            idle.map(move |frontend| (frontend_id(balancer, frontend), frontend))
        };
        let index = || self.existing_balancers().flat_map(of_balancer).collect();
        self.idle_frontends.get_or_init(index).get(id).copied()
    }

    /// What a Service's stored record lists.
    pub fn recorded(service: &Service) -> impl Iterator<Item = &ResourceId> {
        service.record.present().into_iter().flat_map(|record| record.ids())
    }

    pub fn recorders(&self, id: &ResourceId) -> &[&'a Service] {
        let entries = |service: &'a Service| Self::recorded(service).map(move |id| (id, service));
        let index = || group(self.services.values().copied().flat_map(entries));
        self.recorders.get_or_init(index).get(id).map_or(&[], Vec::as_slice)
    }

    /// The names for which the memory retains something.
    pub fn retainers(&self, id: &ResourceId) -> &[&'a ServiceKey] {
        let retained = self.cluster.memory.iter().flat_map(|memory| &memory.services.retained);
        let index = || group(retained.flat_map(|(key, ids)| ids.iter().map(move |id| (id, key))));
        self.retainers.get_or_init(index).get(id).map_or(&[], Vec::as_slice)
    }

    /// Whether a Service has come back under the name that a vanished one had.
    pub fn has_returned(&self, balancer: &ResourceId, base: Option<Base>) -> bool {
        let name = || self.cluster.memory.as_ref()?.services.names.get(balancer)?.get(&base?);
        name().is_some_and(|key| self.cluster.services.contains_key(key))
    }

    /// Whether a tag of format 1 says that some Service has yet to remove the frontend or public IP of this name.
    pub fn is_being_left(&self, name: &str) -> bool {
        let tags = self.existing_balancers().flat_map(|balancer| balancer.meta.tags.iter());
        let mut entries =
            tags.filter(|(key, _)| key.starts_with(tag::LEAVING)).flat_map(|(_, it)| it.split([',', '/']));
        entries.any(|entry| entry.eq_ignore_ascii_case(name))
    }

    pub fn frontend_with(&self, public_ip: &ResourceId) -> Option<&'a Frontend> {
        let frontends = || self.existing_balancers().flat_map(|balancer| &balancer.frontends);
        let index = || frontends().filter_map(|it| Some((it.public_ip.as_ref()?, it))).collect();
        self.frontends_by_public_ip.get_or_init(index).get(public_ip).copied()
    }

    pub fn address_of(&self, frontend: &Frontend) -> Option<IpAddr> {
        frontend.public_ip.as_ref().map_or(frontend.private_address, |id| self.seen::<PublicIp>(id)?.address)
    }

    fn index<K: Hash + Eq, I: Iterator<Item = K>>(
        &self,
        keys: impl Fn(&'a Service) -> I,
    ) -> HashMap<K, Vec<&'a Service>> {
        group(self.cluster.services.values().flat_map(|service| keys(service).map(move |key| (key, service))))
    }

    /// The Services of any class whose status shows an address.
    pub fn publishers(&self, address: Option<IpAddr>) -> &[&'a Service] {
        let index = || self.index(|service| service.published.iter().copied());
        address.map_or(&[], |address| members_of(self.publishers.get_or_init(index), &address))
    }

    /// The Services of any class that publish an address, pin it, or name its public IP.
    pub fn selectors(&self, address: Option<IpAddr>, ip: Option<&ResourceId>) -> impl Iterator<Item = &'a Service> {
        let pins = self.pins.get_or_init(|| self.index(|service| service.selection.addresses.values().copied()));
        let names = |service: &'a Service| service.selection.public_ip_names.values().map(|it| self.named(service, it));
        let namers = self.namers.get_or_init(|| self.index(names));
        let pinning = address.map_or(&[][..], |address| members_of(pins, &address));
        let naming = ip.map_or(&[][..], |id| members_of(namers, id));
        self.publishers(address).iter().chain(pinning).chain(naming).copied()
    }

    fn named(&self, service: &Service, name: &str) -> ResourceId {
        let default = &self.settings.public_ip_group;
        let group = service.selection.public_ip_group.as_ref().map(|group| default.sibling(group));
        group.as_ref().unwrap_or(default).resource(Kind::PublicIp, name)
    }

    /// Whether a Service publishes a frontend's address, and nothing about it asks to give that up or move it.
    pub fn keeps(&self, service: &Service, balancer: &LoadBalancer, frontend: &Frontend) -> bool {
        let Some(address) = self.address_of(frontend) else { return false };
        if !service.published.contains(&address) || service.selection.additional.contains(&address) {
            return false;
        }
        match &service.goal {
            Goal::Foreign => false,
            _ if service.paused => true,
            Goal::Release => false,
            Goal::Invalid(invalid) => !(invalid.limits.internal && frontend.public_ip.is_some()),
            Goal::Serve(intent) => !self.may_move(intent, balancer) && self.fits(service, intent, frontend, address),
        }
    }

    fn may_move(&self, intent: &Intent, balancer: &LoadBalancer) -> bool {
        let (settings, name) = (self.settings, balancer.meta.id.name());
        let is_it = |config: &String| settings.owner.balancer(config, intent.is_internal()).eq_ignore_ascii_case(name);
        settings.balancers.iter().any(|it| it.service_selector.is_some() || it.namespace_selector.is_some())
            || !intent.balancers.is_empty() && !intent.balancers.iter().any(is_it)
    }

    fn fits(&self, service: &Service, intent: &Intent, frontend: &Frontend, address: IpAddr) -> bool {
        let (family, selection) = (Family::of(address), &service.selection);
        let pin = selection.addresses.get(&family);
        // Without a pin, a sharer moves to an address of its own.
        let is_its_own = frontend.base == Some(service.base);
        let is_as_asked = match (&intent.exposure, frontend.public_ip.as_ref().and_then(|id| self.seen::<PublicIp>(id)))
        {
            (Exposure::Internal { subnet }, None) => {
                self.settings.subnet_id(subnet.as_deref()) == frontend.subnet
                    && pin.map_or(is_its_own, |pin| *pin == address)
            }
            (Exposure::Public(options), Some(ip)) => {
                let (id, prefix) = (&ip.meta.id, options.prefixes.get(&family));
                let maker = Base::within(id.name());
                let is_inherited = maker.is_some()
                    && self.service(maker).is_none()
                    && self.settings.owner.services_in(&ip.meta.tags).eq([service.key.as_str()]);
                match (selection.public_ip_names.get(&family), pin.filter(|_| prefix.is_none())) {
                    (Some(name), _) => self.named(service, name) == *id,
                    (None, Some(pin)) => *pin == address,
                    (None, None) => {
                        (maker == Some(service.base) || is_inherited)
                            && self.named(service, id.name()) == *id
                            && ip.prefix.as_ref() == prefix
                    }
                }
            }
            _ => false,
        };
        is_as_asked && intent.families.contains(&family)
    }

    /// Whether a rule's traffic has to go on.
    pub fn is_needed(&self, Route { service, balancer, frontend, rule }: Route) -> bool {
        let is_allowed = match &service.goal {
            _ if service.paused => return true,
            // When an IPv6 Service gains IPv4, the plain names pass to that family.
            Goal::Serve(intent) => {
                asked_for(intent, rule).map(|it| it.family) == self.address_of(frontend).map(Family::of)
            }
            // No denial can cover every port of the nodes.
            Goal::Invalid(invalid) if rule.spec.frontend_port == 0 && !rule.is_floating() => {
                invalid.limits.ports.is_none()
                    && !invalid.limits.access.as_ref().is_some_and(|access| access.deny_others)
            }
            Goal::Invalid(invalid) => invalid.limits.ports.as_ref().is_none_or(|ports| {
                let is_its = |port: &Port| {
                    i32::from(port.port) == rule.spec.frontend_port
                        && port.protocol.to_string().eq_ignore_ascii_case(rule.security_protocol())
                };
                ports.iter().any(is_its)
            }),
            Goal::Release | Goal::Foreign => false,
        };
        is_allowed && !self.leads_to_another(rule) && self.keeps(service, balancer, frontend)
    }

    /// Whether a rule leads to a node port that is another Service's by now.
    pub fn leads_to_another(&self, rule: &BalancingRule) -> bool {
        let port = rule.spec.backend_port.filter(|_| !rule.is_floating()).and_then(|port| u16::try_from(port).ok());
        port.and_then(|port| self.cluster.node_ports.get(&port)).is_some_and(|holder| Some(*holder) != rule.base)
    }

    pub fn node_at(&self, address: IpAddr) -> Option<&'a Node> {
        let first = |node: &'a Node| Family::BOTH.into_iter().filter_map(move |it| Some((node.address(it)?, node)));
        let index = || self.cluster.nodes.values().flat_map(first).collect();
        self.nodes_by_address.get_or_init(index).get(&address).copied()
    }

    pub fn node_on(&self, vm: &ResourceId) -> Option<&'a Node> {
        let index = || self.cluster.nodes.values().filter_map(|node| Some((node.vm()?, node))).collect();
        self.nodes_by_vm.get_or_init(index).get(vm).copied()
    }

    /// Whether nothing at all speaks for taking a Node out of the cluster's pool. With several load balancers, any
    /// may have to move.
    pub fn stays(&self, node: &Node) -> bool {
        let vm = node.vm().and_then(|id| self.seen::<Vm>(id));
        let is_elsewhere = |group: &str| !group.eq_ignore_ascii_case(self.settings.machine_group.name());
        vm.is_some_and(|vm| vm.meta.state != State::Deleting && !vm.stopped)
            && !(self.settings.several_balancers || node.leaving || node.is_control_plane())
            && node.label(EXCLUDE_LABEL).is_none()
            && node.label("kubernetes.azure.com/managed").is_none_or(|it| !it.eq_ignore_ascii_case("false"))
            && !node.label("kubernetes.azure.com/resource-group").is_some_and(is_elsewhere)
            && self.settings.node_filter.matches(&node.labels)
    }
}
