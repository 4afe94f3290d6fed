//! The inventory, indexed for one plan.

mod balancer;
mod groups;
pub mod links;
mod obstacle;
#[cfg(test)]
mod tests;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::net::IpAddr;

use hashbrown::HashMap;

pub use self::balancer::{Balancer, BalancerId};
pub use self::groups::Groups;
pub use self::obstacle::{Obstacle, SYNC_FAILED, write_failure};
use crate::config::Settings;
use crate::intent::Service;
use crate::inventory::{ClusterState, Observed, Reader};
use crate::model::resource::{Frontend, Pool, PublicIp, SecurityGroup, View};
use crate::model::{Base, Collection, Family, Kind, Owner, ResourceGroup, ResourceId, ServiceKey, tag};

pub struct Survey<'a> {
    pub settings: &'a Settings,
    pub owner: &'a Owner,
    pub cluster: &'a ClusterState,
    pub azure: &'a Reader<'a>,
    /// The public and then the internal load balancer of each configuration.
    pub balancers: Vec<Balancer<'a>>,
    /// In lower case.
    cluster_pools: [String; 2],
    interim_pools: [String; 2],
    pub live: HashMap<Base, &'a Service>,
    /// For names in which a long cluster name has cut the base short.
    live_in_order: OnceCell<BTreeMap<Base, &'a Service>>,
    /// Few plans ask for these three.
    publishers: OnceCell<Groups<IpAddr, &'a Service>>,
    pins_by_address: OnceCell<Groups<IpAddr, &'a Service>>,
    pins_by_name: OnceCell<Groups<ResourceId, &'a Service>>,
    pub frontend_by_public_ip: HashMap<&'a ResourceId, Place<'a>>,
    pub frontend_by_address: HashMap<IpAddr, Place<'a>>,
    pub public_ips: Vec<&'a PublicIp>,
    pub public_ip_by_address: HashMap<IpAddr, &'a PublicIp>,
    /// Those named after a Service, or marked as released by it.
    public_ips_by_base: Groups<Base, &'a PublicIp>,
    /// Those whose tags list `namespace/name`.
    public_ips_by_service: Groups<&'a str, &'a PublicIp>,
    /// The bases that Services had before a restore, by load balancer and name.
    earlier_bases: Groups<(BalancerId, &'a str), Base>,
    pools_by_maker: Groups<(BalancerId, Base), &'a Pool>,
    /// A vanished Service's public IP that no list has shown. It may be owed to a Service that was restored.
    pub unread_orphan: Option<Obstacle>,
    /// Why a load balancer cannot be read. It then shows as absent, and the survey is good only for closing.
    pub unread: Option<Obstacle>,
    /// Writes whose result has not been seen.
    pub unconfirmed: Groups<Base, &'a ResourceId>,
}

/// A frontend on one of the survey's load balancers.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub balancer: BalancerId,
    pub frontend: &'a Frontend,
}

impl<'a> Place<'a> {
    pub fn key(self) -> (BalancerId, &'a str) {
        (self.balancer, &self.frontend.key)
    }
}

impl PartialEq for Place<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.frontend, other.frontend)
    }
}

impl<'a> Survey<'a> {
    /// Fails until each load balancer has been read: any of them may hold a part of any Service.
    pub fn new(settings: &'a Settings, cluster: &'a ClusterState, azure: &'a Reader<'a>) -> Result<Self, Obstacle> {
        let survey = Self::of_the_readable(settings, cluster, azure)?;
        survey.unread.clone().map_or(Ok(survey), Err)
    }

    /// Fails only while a read may still succeed.
    pub fn of_the_readable(
        settings: &'a Settings,
        cluster: &'a ClusterState,
        azure: &'a Reader<'a>,
    ) -> Result<Self, Obstacle> {
        azure.known::<SecurityGroup>(&settings.security_group);
        _ = azure.listed(&settings.public_ip_group.collection(Kind::PublicIp));
        let mut balancers = Vec::new();
        let mut unread = None;
        for ((number, config), internal) in
            settings.balancers.iter().enumerate().flat_map(|it| [(it, false), (it, true)])
        {
            let id =
                settings.balancer_group.resource(Kind::LoadBalancer, &settings.owner.balancer(&config.name, internal));
            let observed = azure.known(&id);
            unread = unread.max(observed.is_unknown().then(|| Obstacle::unread(azure, &id)));
            balancers.push(Balancer::new(number, id, internal, observed.present()));
        }
        if unread == Some(Obstacle::Unknown(None)) {
            return Err(Obstacle::Unknown(None));
        }
        let public_ips: Vec<&PublicIp> = azure.all(Kind::PublicIp).collect();
        let mut survey = Self {
            settings,
            owner: &settings.owner,
            cluster,
            azure,
            balancers,
            cluster_pools: Family::BOTH.map(|family| settings.owner.cluster_pool(family).to_lowercase()),
            interim_pools: Family::BOTH.map(|family| settings.owner.interim_pool(family)),
            live: cluster.services.values().map(|service| (service.base, service)).collect(),
            live_in_order: OnceCell::new(),
            publishers: OnceCell::new(),
            pins_by_address: OnceCell::new(),
            pins_by_name: OnceCell::new(),
            frontend_by_public_ip: HashMap::new(),
            frontend_by_address: HashMap::new(),
            public_ip_by_address: public_ips.iter().filter_map(|ip| Some((ip.address?, *ip))).collect(),
            public_ips,
            public_ips_by_base: Groups::default(),
            public_ips_by_service: Groups::default(),
            earlier_bases: Groups::default(),
            pools_by_maker: Groups::default(),
            unread_orphan: None,
            unread,
            unconfirmed: azure.unconfirmed().map(|(id, base)| (base, id)).collect(),
        };
        survey.index_frontends();
        survey.index_public_ips();
        survey.index_names();
        Ok(survey)
    }

    fn index_frontends(&mut self) {
        for (balancer, frontends) in self.balancers.iter().map(|it| (it.number, it.frontends())) {
            for frontend in frontends {
                let place = Place { balancer, frontend };
                self.frontend_by_public_ip.extend(frontend.public_ip.as_ref().map(|id| (id, place)));
                let address = address_of(self.azure, frontend);
                self.frontend_by_address.extend(address.map(|address| (address, place)));
                let has_vanished =
                    address.is_none() && frontend.base.is_some_and(|base| !self.live.contains_key(&base));
                let unread = frontend.public_ip.as_ref().filter(|id| {
                    has_vanished && self.azure.known::<PublicIp>(id).is_unknown() && !self.azure.may_not_read(id)
                });
                self.unread_orphan = self.unread_orphan.take().max(unread.map(|id| Obstacle::unread(self.azure, id)));
            }
        }
    }

    fn index_public_ips(&mut self) {
        let bases = self.public_ips.iter().flat_map(|ip| {
            let creator = self.creator(ip).map(|it| it.base);
            let releaser = ip.released_by().filter(|base| Some(*base) != creator);
            creator.into_iter().chain(releaser).map(move |base| (base, *ip))
        });
        self.public_ips_by_base = bases.collect();
        let services = self.public_ips.iter().flat_map(|ip| {
            let tags = &ip.meta.tags;
            let keys: BTreeSet<&str> = self.owner.services_in(tags).chain(tags.list(tag::RETAINED_FOR)).collect();
            keys.into_iter().map(move |key| (key, *ip))
        });
        self.public_ips_by_service = services.collect();
    }

    fn index_names(&mut self) {
        let pools =
            self.balancers.iter().flat_map(|balancer| balancer.pools.values().map(move |pool| (balancer, *pool)));
        self.pools_by_maker =
            pools.filter_map(|(it, pool)| Some(((it.number, self.maker_of(it, pool)?), pool))).collect();
        let Some(memory) = &self.cluster.memory else { return };
        let each = self.each_balancer().filter_map(|(index, it)| Some((index, memory.services.names.get(&it.id)?)));
        let all = each.flat_map(|(index, names)| names.iter().map(move |(base, key)| ((index, key.as_str()), *base)));
        self.earlier_bases = all.filter(|(_, base)| !self.live.contains_key(base)).collect();
    }

    /// The Service that a tag names as `namespace/name`.
    pub fn service_named(&self, key: &str) -> Option<&'a Service> {
        let (namespace, name) = key.split_once('/')?;
        self.cluster.services.get(&ServiceKey::new(namespace, name))
    }

    /// The bases under which earlier Services of this name left parts on a load balancer.
    pub fn earlier_bases<'s>(&'s self, balancer: BalancerId, service: &'s Service) -> &'s [Base] {
        self.earlier_bases.of(&(balancer, service.key.as_str()))
    }

    /// The Service that a pool was made for.
    pub fn maker_of(&self, balancer: &Balancer, pool: &Pool) -> Option<Base> {
        let remembered = self.cluster.memory.as_ref().map(|memory| &memory.services.pools).filter(|it| !it.is_empty());
        self.owner.base_of_pool(&pool.name).or_else(|| remembered?.get(&balancer.pool_id(&pool.name)).copied())
    }

    pub fn pools_made_for(&self, balancer: BalancerId, base: Base) -> &[&'a Pool] {
        self.pools_by_maker.of(&(balancer, base))
    }

    /// What waits for a Service of this name.
    pub fn retained_for(&self, service: &Service) -> impl Iterator<Item = &'a ResourceId> + use<'a> {
        self.cluster.memory.as_ref().and_then(|memory| memory.services.retained.get(&service.key)).into_iter().flatten()
    }

    /// The names for which each private frontend is retained.
    pub fn retained_frontends(&self) -> impl Iterator<Item = (Place<'a>, &'a ServiceKey)> {
        let retained = self.cluster.memory.iter().flat_map(|memory| &memory.services.retained);
        retained.flat_map(move |(key, ids)| ids.iter().filter_map(move |id| Some((self.place_of(id)?, key))))
    }

    /// The load balancer that a frontend or pool is on, if the settings name it.
    pub fn balancer_of(&self, part: &ResourceId) -> Option<&Balancer<'a>> {
        self.balancers.iter().find(|balancer| part.is_inside(&balancer.id))
    }

    pub fn place_of(&self, frontend: &ResourceId) -> Option<Place<'a>> {
        let balancer = self.balancer_of(frontend)?;
        Some(Place { balancer: balancer.number, frontend: balancer.frontend(frontend.name())? })
    }

    pub fn frontend_id(&self, place: Place) -> ResourceId {
        self.balancers[place.balancer].frontend_id(&place.frontend.name)
    }

    pub fn each_balancer(&self) -> impl Iterator<Item = (BalancerId, &Balancer<'a>)> + Clone {
        self.balancers.iter().map(|balancer| (balancer.number, balancer))
    }

    /// The zones of a new public IP or private frontend: all that the region has.
    pub fn zones(&self) -> Result<&'a [String], Obstacle> {
        if self.settings.edge_zone.is_some() {
            return Ok(&[]);
        }
        self.azure.zones().map_err(|error| Obstacle::cannot("read the region's availability zones", error))
    }

    /// Reads a resource for the planner, or says why it cannot go on.
    pub fn require<T: View>(&self, id: &ResourceId) -> Result<Option<&'a T>, Obstacle> {
        match self.azure.known(id) {
            Observed::Unknown => Err(Obstacle::unread(self.azure, id)),
            observed => Ok(observed.present()),
        }
    }

    pub fn require_list(&self, collection: &Collection) -> Result<(), Obstacle> {
        self.azure.listed(collection).map_err(|error| Obstacle::unlisted(collection, error))
    }

    pub fn address_of(&self, frontend: &Frontend) -> Option<IpAddr> {
        address_of(self.azure, frontend)
    }

    pub fn public_ip_group(&self, service: &Service) -> ResourceGroup {
        let default = &self.settings.public_ip_group;
        service.selection.public_ip_group.as_ref().map_or_else(|| default.clone(), |name| default.sibling(name))
    }

    /// The IDs of the first and the second public IP that a Service gets without a prefix.
    pub fn usual_public_ips(&self, service: &Service) -> [ResourceId; 2] {
        let group = self.public_ip_group(service);
        [false, true].map(|second| group.resource(Kind::PublicIp, &self.owner.public_ip(service.base, None, second)))
    }

    /// The public IPs that a Service selects by name.
    pub fn named_public_ips(&self, service: &'a Service) -> impl Iterator<Item = ResourceId> {
        let names = service.selection.public_ip_names.values();
        names.map(move |name| self.public_ip_group(service).resource(Kind::PublicIp, name))
    }

    /// Those among the known public IPs that a Service selects, by name or by address.
    pub fn pinned_public_ips(&self, service: &'a Service) -> impl Iterator<Item = &'a PublicIp> {
        let by_address =
            service.selection.addresses.values().filter_map(|it| self.public_ip_by_address.get(it).copied());
        by_address.chain(self.named_public_ips(service).filter_map(|id| self.azure.glimpse(&id).present()))
    }

    pub fn is_pinned_to(&self, service: &'a Service, ip: &PublicIp) -> bool {
        service.selection.addresses.values().any(|address| Some(*address) == ip.address)
            || self.named_public_ips(service).any(|id| id == ip.meta.id)
    }

    /// The Services whose status shows an address, whoever serves them.
    pub fn publishers(&self, address: Option<IpAddr>) -> &[&'a Service] {
        let index = || self.index_services(|service| service.published.iter().copied());
        address.map_or(&[], |address| self.publishers.get_or_init(index).of(&address))
    }

    /// The Services that pin or publish a public IP, whoever serves them.
    pub fn selectors(&self, ip: &PublicIp) -> impl Iterator<Item = &'a Service> {
        let by_address = || self.index_services(|service| service.selection.addresses.values().copied());
        let by_name = || self.index_services(|service| self.named_public_ips(service));
        let pinning = ip.address.map_or(&[][..], |address| self.pins_by_address.get_or_init(by_address).of(&address));
        let naming = self.pins_by_name.get_or_init(by_name).of(&ip.meta.id);
        pinning.iter().chain(naming).chain(self.publishers(ip.address)).copied()
    }

    fn index_services<K: Hash + Eq, I: Iterator<Item = K>>(
        &self,
        keys: impl Fn(&'a Service) -> I,
    ) -> Groups<K, &'a Service> {
        self.cluster.services.values().flat_map(|service| keys(service).map(move |key| (key, service))).collect()
    }

    /// The live Service whose UID is in a public IP's name.
    pub fn creator(&self, ip: &PublicIp) -> Option<&'a Service> {
        let name = ip.meta.id.name();
        if self.owner.is_of_another_class(name, &ip.meta.tags) {
            return None;
        }
        if let Some(base) = Base::within(name) {
            return self.live.get(&base).copied();
        }
        let stem = self.owner.public_ip_stem(name)?.to_lowercase();
        let in_order = self.live_in_order.get_or_init(|| self.live.iter().map(|(base, it)| (*base, *it)).collect());
        let (base, service) = in_order.range(Base::from_uid(stem.get(1..)?)..).next()?;
        base.as_str().starts_with(&stem).then_some(service)
    }

    /// The public IPs that stay evidence of a Service's addresses when its frontends are gone.
    pub fn public_ips_of(&self, base: Base) -> &[&'a PublicIp] {
        self.public_ips_by_base.of(&base)
    }

    pub fn public_ips_listing(&self, service: &Service) -> &[&'a PublicIp] {
        self.public_ips_by_service.of(service.key.as_str())
    }

    /// What uses a public IP, if that is not one of our load balancers.
    pub fn foreign_user<'p>(&self, ip: &'p PublicIp) -> Option<&'p ResourceId> {
        ip.attached_to.as_ref().filter(|user| !self.balancers.iter().any(|balancer| user.is_inside(&balancer.id)))
    }

    /// Whether a write is putting a Service on a load balancer.
    pub fn is_being_placed(&self, base: Base) -> bool {
        self.unconfirmed.of(&base).iter().any(|id| id.kind() == Kind::LoadBalancer)
    }

    /// Whether a Service may have rules in effect that its load balancers do not show, as while a write runs or after
    /// it has failed.
    pub fn may_have_unseen_rules(&self, base: Base) -> bool {
        let record = self.live.get(&base).and_then(|service| service.record.present());
        let is_its = |balancer: &Balancer| record.is_none_or(|it| it.frontends().any(|id| id.is_inside(&balancer.id)));
        self.is_being_placed(base) || self.balancers.iter().any(|it| it.is_unsettled() && is_its(it))
    }

    pub fn has_cluster_pool(&self, balancer: &Balancer) -> bool {
        self.cluster_pools.iter().any(|key| balancer.pools.contains_key(key.as_str()))
    }

    /// Whether a pool is the cluster's, or stands in for that.
    pub fn is_cluster_pool(&self, key: &str) -> bool {
        self.cluster_pools.iter().any(|name| name.eq_ignore_ascii_case(key)) || self.is_interim_pool(key)
    }

    pub fn is_interim_pool(&self, key: &str) -> bool {
        self.interim_pools.iter().any(|name| name.eq_ignore_ascii_case(key))
    }
}

fn address_of(azure: &Reader, frontend: &Frontend) -> Option<IpAddr> {
    match &frontend.public_ip {
        Some(id) if frontend.base.is_some() => azure.known::<PublicIp>(id).present()?.address,
        // Somebody else's public IP may lie where azlb is not allowed to read.
        Some(id) => azure.glimpse::<PublicIp>(id).present()?.address,
        None => frontend.private_address,
    }
}
