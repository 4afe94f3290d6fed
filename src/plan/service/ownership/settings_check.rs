//! Tells a wrong setting from a missing resource. Both look like absence, and only one may be answered with a new
//! address or a released finalizer.

use std::net::IpAddr;
use std::time::Duration;

use hashbrown::HashSet;

use crate::inventory::Observed;
use crate::model::resource::{LoadBalancer, Nic, PublicIp, SecurityGroup};
use crate::model::{Base, Collection, Family, Kind, Node, Problem, ResourceId};
use crate::plan::service::case::{Case, CaseState};
use crate::plan::service::survey::{Obstacle, Survey};

const LONGEST_LIST_LAG: Duration = Duration::from_secs(20 * 60);
const SETTINGS: &str =
    "--cluster-name, and loadBalancerName, loadBalancerResourceGroup and resourceGroup in the cloud config";

pub fn elsewhere(survey: &Survey, what: &str, holder: &ResourceId) -> Obstacle {
    let ours = &survey.balancers[0].id;
    Obstacle::refused(format!(
        "{what} is on {} in resource group {}, but azlb manages {} in resource group {}. Check {SETTINGS}; or free the \
         address there",
        holder.label(),
        holder.group().name(),
        ours.label(),
        ours.group().name()
    ))
}

fn wrong_cluster(survey: &Survey, evidence: &str) -> Obstacle {
    let cluster = survey.owner.cluster();
    Obstacle::refused(format!("{evidence}, but --cluster-name is {cluster:?}. Start azlb with the cluster's own name"))
}

fn check_cluster_tag(survey: &Survey, ip: &PublicIp) -> Result<(), Obstacle> {
    match survey.owner.cluster_in(&ip.meta.tags) {
        Some(other) if !survey.owner.is_cluster_of(&ip.meta.tags) => {
            Err(wrong_cluster(survey, &format!("its {} is tagged for cluster {other:?}", ip.meta.id.label())))
        }
        _ => Ok(()),
    }
}

pub fn check_sku(survey: &Survey, case: &Case) -> Result<(), Obstacle> {
    case.frontends.iter().try_for_each(|held| check_standard(survey.balancers[held.place.balancer].doc))
}

pub fn check_standard(balancer: Option<&LoadBalancer>) -> Result<(), Obstacle> {
    match balancer.filter(|balancer| balancer.basic) {
        Some(basic) => Err(Obstacle::refused(format!(
            "{} has the retired Basic SKU, which azlb neither changes nor deletes. Upgrade it to Standard",
            basic.meta.id.label()
        ))),
        None => Ok(()),
    }
}

/// Refuses a Service whose own UID is on resources that were made under another cluster name.
pub fn check_cluster_name(survey: &Survey, case: &Case) -> Result<(), Obstacle> {
    let base = case.service.base;
    // A tag alone may have drifted; a name from another cluster cannot have.
    let mut renamed =
        survey.public_ips_of(base).iter().filter(|ip| survey.owner.public_ip_stem(ip.meta.id.name()).is_none());
    renamed.try_for_each(|ip| check_cluster_tag(survey, ip))?;
    for balancer in survey.balancers.iter().filter(|it| !survey.has_cluster_pool(it)) {
        let is_its_own = |key: &str| {
            let local = |family| survey.owner.local_pool(&case.service.key, base, family) == key;
            Base::leading(key) == Some(base) || Family::BOTH.into_iter().any(local)
        };
        if let Some(pool) = balancer.rules_of(base).iter().flat_map(|rule| &rule.pools).find(|key| !is_its_own(key)) {
            return Err(wrong_cluster(survey, &format!("its rules on {} use the pool {pool:?}", balancer.id.label())));
        }
    }
    Ok(())
}

/// Whatever a new Service got under a wrong name would be out of reach once that is corrected. `named` holds each
/// case's result of [`check_cluster_name`].
pub fn check_neighbours(survey: &Survey, cases: &[Case], named: &[Result<(), Obstacle>]) -> Result<(), Obstacle> {
    let misnamed = cases.iter().zip(named).find(|(case, named)| case.service.has_finalizer && named.is_err());
    misnamed.map_or(Ok(()), |(case, _)| {
        Err(wrong_cluster(survey, &format!("Service {} was set up under another name", case.service.key)))
    })
}

/// Refuses to serve a Service whose resources were made under other settings.
pub fn check_settings(survey: &Survey, case: &Case) -> Result<(), Obstacle> {
    if case.service.selection.public_ip_group.is_some() {
        // An address that it has left may lie there, with nothing else to show for it.
        survey.azure.listed(&survey.public_ip_group(case.service).collection(Kind::PublicIp)).ok();
    }
    if is_unaccounted(survey, case) {
        check_other_balancers(survey, case, true)?;
    }
    check_security_group(survey)
}

fn check_security_group(survey: &Survey) -> Result<(), Obstacle> {
    let group = &survey.settings.security_group;
    if let Observed::Absent = survey.azure.known::<SecurityGroup>(group) {
        return Err(Obstacle::refused(format!(
            "{} does not exist in resource group {}. Check securityGroupName, securityGroupResourceGroup and \
             resourceGroup in the cloud config",
            group.label(),
            group.group().name()
        )));
    }
    Ok(())
}

/// Whether a Service has published an address that this process has never seen on our load balancers.
fn is_unaccounted(survey: &Survey, case: &Case) -> bool {
    case.frontends.is_empty() && case.own_published().any(|address| !was_seen(survey, case, address))
}

fn was_seen(survey: &Survey, case: &Case, address: IpAddr) -> bool {
    survey.azure.past_addresses(case.service.base).any(|past| past == address)
}

/// Lists a kind in the whole subscription, or where the identity may not, in the one group.
fn search(survey: &Survey, kind: Kind) -> Result<(), Obstacle> {
    let settings = survey.settings;
    let group = if kind == Kind::PublicIp { &settings.public_ip_group } else { &settings.balancer_group };
    let everywhere = Collection::in_subscription(group.subscription(), kind);
    survey.require_list(&if survey.azure.may_not_list(&everywhere) { group.collection(kind) } else { everywhere })
}

/// `by_address` also counts a frontend that only has its private address, as after a restore.
fn check_other_balancers(survey: &Survey, case: &Case, by_address: bool) -> Result<(), Obstacle> {
    search(survey, Kind::LoadBalancer)?;
    let base = Some(case.service.base);
    for other in other_balancers(survey) {
        let is_its =
            other.rules.iter().any(|rule| rule.base == base) || other.frontends.iter().any(|it| it.base == base);
        if is_its || by_address && has_published_address(survey, case, other) {
            survey.azure.known::<LoadBalancer>(&other.meta.id);
            return Err(elsewhere(survey, "its frontend", &other.meta.id));
        }
    }
    Ok(())
}

fn other_balancers<'a>(survey: &Survey<'a>) -> impl Iterator<Item = &'a LoadBalancer> {
    let all = survey.azure.all::<LoadBalancer>(Kind::LoadBalancer);
    all.filter(|other| survey.balancers.iter().all(|ours| ours.id != other.meta.id))
}

fn has_published_address(survey: &Survey, case: &Case, balancer: &LoadBalancer) -> bool {
    let in_our_network = |subnet: &ResourceId| subnet.is_inside(&survey.settings.virtual_network);
    let mut frontends = balancer.frontends.iter();
    frontends.any(|it| case.publishes(it.private_address) && it.subnet.as_ref().is_some_and(in_our_network))
}

/// Whether a public IP serves the machines of another cluster, which may have this one's name and Services. Where it
/// serves this cluster's, or none, a setting is wrong instead.
pub fn is_another_clusters(survey: &Survey, ip: &PublicIp) -> Result<bool, Obstacle> {
    let user = survey.foreign_user(ip).map(ResourceId::root);
    let Some(id) = user.filter(|id| id.kind() == Kind::LoadBalancer) else { return Ok(false) };
    if survey.azure.may_not_read(&id) {
        return Ok(true);
    }
    let pools = survey.require::<LoadBalancer>(&id)?.map_or(&[][..], |balancer| &balancer.pools);
    let nodes = || survey.cluster.nodes.values();
    // Clusters often use the same private addresses, so an address alone proves nothing.
    let has_entry = |node: &Node| {
        let mut entries = pools.iter().flat_map(|pool| node.addresses.iter().filter_map(|it| pool.addresses.get(it)));
        entries.any(|entry| entry.name.eq_ignore_ascii_case(&node.name))
    };
    let vms: HashSet<&ResourceId> = nodes().filter_map(Node::vm).collect();
    for machine in pools.iter().flat_map(|pool| &pool.machines) {
        let is_readable_nic = machine.kind() == Kind::Nic && !survey.azure.may_not_read(machine);
        let nic = if is_readable_nic { survey.require::<Nic>(machine)? } else { None };
        if vms.contains(nic.and_then(|nic| nic.vm.as_ref()).unwrap_or(machine)) {
            return Ok(false);
        }
    }
    Ok(pools.iter().any(|pool| pool.size() > 0) && !nodes().any(has_entry))
}

/// Allows a new public IP only if the Service has none, asked for another, or has certainly lost its own.
pub fn check_new_address(survey: &Survey, case: &Case, family: Family, state: &mut CaseState) -> Result<(), Obstacle> {
    // After a restore, only its name on an address of our own load balancer tells of a wrong cluster name.
    let is_on_a_strange_balancer = |ip: &&&PublicIp| {
        let place = survey.frontend_by_public_ip.get(&ip.meta.id).filter(|_| survey.creator(ip).is_none());
        place.is_some_and(|it| !survey.has_cluster_pool(&survey.balancers[it.balancer]))
    };
    let mut earlier = survey.public_ips_listing(case.service).iter().filter(is_on_a_strange_balancer);
    earlier.try_for_each(|ip| check_cluster_tag(survey, ip))?;

    let Some(address) = case.own_published().find(|address| Family::of(*address) == family) else { return Ok(()) };
    if case.frontends.iter().any(|held| held.address == Some(address)) {
        return Ok(());
    }
    if let Some(ip) = survey.public_ip_by_address.get(&address) {
        survey.azure.known::<PublicIp>(&ip.meta.id);
        check_cluster_tag(survey, ip)?;
        return match survey.foreign_user(ip) {
            Some(user) => Err(elsewhere(survey, &format!("its address {address}"), &user.root())),
            None => Ok(()),
        };
    }
    if !was_seen(survey, case, address) {
        search(survey, Kind::PublicIp)?;
        let group = survey.require::<SecurityGroup>(&survey.settings.security_group)?;
        let was_served_here =
            group.iter().flat_map(|it| &it.rules).any(|rule| rule.destinations.contains(&address.into()));
        let has_our_pool = survey.balancers.iter().any(|it| survey.has_cluster_pool(it));
        // A gap in a list proves nothing until lists have caught up, and never where nothing confirms the settings.
        let is_doubtful = survey.azure.uptime() < LONGEST_LIST_LAG || !has_our_pool && survey.public_ips.is_empty();
        if was_served_here && is_doubtful {
            return Err(Obstacle::refused(format!(
                "no public IP with its address {address} can be found. Check {SETTINGS}. If the address is gone for \
                 good, clear the Service's status.loadBalancer to get a new one"
            )));
        }
    }
    let message = format!("its address {address} no longer exists in Azure, so it gets a new one");
    state.warnings.push(Problem::new("AddressLost", message));
    Ok(())
}

/// Refuses to release a Service whose resources may be out of sight. Says whether its status is somebody else's.
pub fn check_release<'a>(survey: &Survey<'a>, case: &Case<'a>, state: &mut CaseState) -> Result<bool, Obstacle> {
    let service = case.service;
    let group = survey.public_ip_group(service);
    let collection = group.collection(Kind::PublicIp);
    // In a group that azlb may not use, a Service has left only what its record lists, or nothing if it got nowhere.
    let got_nowhere =
        group != survey.settings.public_ip_group && service.published.is_empty() && case.frontends.is_empty();
    if !(survey.azure.may_not_list(&collection) && (got_nowhere || service.record.present().is_some())) {
        survey.require_list(&collection)?;
        // A list may lag, so the names that its public IPs would have are read one by one.
        let is_unfinished = service.published.is_empty() || service.condition.as_ref().is_some_and(|it| !it.ready);
        let may_have_ipv6 = is_unfinished || service.published.iter().any(IpAddr::is_ipv6);
        for id in survey.usual_public_ips(service).into_iter().take(1 + usize::from(may_have_ipv6)) {
            if !survey.azure.cannot_exist(&id, service.base) {
                survey.require::<PublicIp>(&id)?;
                state.rely_on(survey, &id);
            }
        }
    }
    if is_unaccounted(survey, case) {
        check_other_balancers(survey, case, false)?;
        check_security_group(survey)?;
        let is_taken =
            |address| survey.public_ip_by_address.get(&address).is_some_and(|ip| survey.foreign_user(ip).is_some());
        return Ok(case.own_published().any(is_taken)
            || other_balancers(survey).any(|other| has_published_address(survey, case, other)));
    }
    Ok(false)
}
