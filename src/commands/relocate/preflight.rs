//! All that is checked and looked up before a move changes anything.

use std::collections::BTreeSet;
use std::net::IpAddr;

use k8s_openapi::api::core::v1::Service as Object;
use kube::ResourceExt;

use super::journal::{Journal, SUBNET};
use super::mover::{Mover, Party};
use crate::commands::class;
use crate::commands::outcome::Failure;
use crate::commands::page::joined;
use crate::commands::snapshot::Snapshot;
use crate::config::Settings;
use crate::intent::{self, Exposure, Goal, Intent, Service};
use crate::model::resource::{PublicIp, Resource, View, VirtualNetwork};
use crate::model::{Family, Kind, Node, ResourceGroup, ServiceKey};

const PREFIX: &str = "service.beta.kubernetes.io/azure";

/// Each Service that has yet to arrive, with the journal that it has or is to get.
pub async fn check(mover: &Mover<'_>, snapshot: &Snapshot, keys: &[ServiceKey]) -> Result<Vec<Party>, Failure> {
    let mut parties = Vec::new();
    for key in keys {
        let object = mover.editor.service(key).await?.ok_or(format!("the cluster has no Service {key}"))?;
        let journal = prepare(mover, snapshot, &object).await.map_err(|why| format!("cannot move {key}: {why}"))?;
        parties.extend(journal.map(|journal| Party { key: key.clone(), uid: object.uid(), journal }));
    }
    let others = snapshot.services.iter().filter(|other| !keys.contains(&intent::key_of(other)));
    let shares = |other: &&Object| parties.iter().any(|party| uses(other, &party.journal, mover));
    let sharers: Vec<String> = others.filter(shares).map(|other| intent::key_of(other).to_string()).collect();
    if !sharers.is_empty() {
        let (listed, words) = (joined(&sharers), sharers.join(" "));
        return Err(format!(
            "the address is shared with {listed}, and sharers move together; add {words} to the command"
        )
        .into());
    }
    Ok(parties)
}

fn uses(other: &Object, journal: &Journal, mover: &Mover<'_>) -> bool {
    // One that has arrived, or whose move was finished first, is in nobody's way.
    if class::is_load_balancer(other) && class::of(other) == mover.to.class() {
        return false;
    }
    let mut addresses = Journal::of(other).ok().flatten().map(|its| its.addresses).unwrap_or_default();
    let mut names = Vec::new();
    if let Some(Service { published, selection, .. }) = intent::parse(other, mover.settings) {
        addresses.extend(published.into_iter().filter(|address| !selection.additional.contains(address)));
        addresses.extend(selection.addresses.into_values());
        names.extend(selection.public_ip_names.into_values().map(|name| format!("/{}", name.to_lowercase())));
    }
    addresses.iter().any(|address| journal.addresses.contains(address))
        || journal.public_ips.iter().any(|id| names.iter().any(|name| id.to_lowercase().ends_with(name)))
}

async fn prepare(mover: &Mover<'_>, snapshot: &Snapshot, object: &Object) -> Result<Option<Journal>, Failure> {
    if object.metadata.deletion_timestamp.is_some() {
        return Err("it is being deleted".into());
    }
    let (journal, from) = (Journal::of(object)?, class::of(object));
    match (class::is_load_balancer(object), &journal) {
        (false, Some(Journal { stash: Some(_), .. })) => return Ok(journal),
        (false, _) => return Err("it is not of type LoadBalancer".into()),
        (true, _) if from == mover.to.class() => return Ok(journal),
        (true, _) if from != mover.from.class() => {
            return Err(
                format!("it is of the class {}, which is neither end of this move", from.unwrap_or("none")).into()
            );
        }
        (true, _) => {}
    }
    let service = as_azlb_sees(object, mover.settings).ok_or("azlb cannot read it")?;
    let intent = match &service.goal {
        _ if service.paused => return Err("it is paused; remove the annotation azlb/paused".into()),
        Goal::Serve(intent) => intent,
        Goal::Invalid(invalid) => return Err(invalid.problem.message.clone().into()),
        Goal::Release | Goal::Foreign => return Err("azlb cannot read it".into()),
    };
    // With a class the annotation only earns a warning, and the link's consumers would be cut off.
    let link = format!("{PREFIX}-pls-create");
    if from.is_none() && object.annotations().get(&link).is_some_and(|it| it.trim().eq_ignore_ascii_case("true")) {
        return Err(format!("it has {link}, and a class cannot serve a private link service").into());
    }
    if from.is_none() && !intent.is_internal() && mover.settings.policy.forbids_public {
        return Err("it is public, and azlb forbids new public Services here, so it could not arrive".into());
    }
    if journal.is_some() {
        return Ok(journal);
    }
    if !object.finalizers().contains(&mover.from.finalizer()) {
        return Err("its controller has not taken it yet; wait until it has an address".into());
    }
    let mut journal = Journal::default();
    if from.is_some() {
        // The other controller has no defaults, and they may be all that keeps the Service closed.
        journal.pins = intent::applied_defaults(object, mover.settings);
    }
    for &family in &intent.families {
        let own = |it: &&IpAddr| Family::of(**it) == family && !service.selection.additional.contains(it);
        let address = service.published.iter().find(own);
        journal.addresses.push(*address.ok_or(format!("it has no {family} address yet; wait until it has"))?);
    }
    match &intent.exposure {
        Exposure::Public(_) => {
            pin_public(mover, &groups(mover.settings, &service, &snapshot.nodes), intent, &mut journal).await?
        }
        Exposure::Internal { .. } if service.retain && from.is_some() => {
            return Err("azlb would retain its private address; annotate it with azlb/reclaim-policy=Delete".into());
        }
        Exposure::Internal { subnet } => pin_private(mover, subnet.is_some(), &mut journal).await?,
    }
    Ok(Some(journal))
}

/// The Service as azlb would read it in its class, which is the stricter of the two ends.
fn as_azlb_sees(object: &Object, settings: &Settings) -> Option<Service> {
    let mut object = object.clone();
    object.spec.as_mut()?.load_balancer_class = settings.owner.class().map(str::to_owned);
    intent::parse(&object, settings)
}

/// Where either controller may keep the Service's public IPs, the likeliest first.
fn groups(settings: &Settings, service: &Service, nodes: &[Node]) -> Vec<ResourceGroup> {
    if let Some(name) = &service.selection.public_ip_group {
        return vec![settings.public_ip_group.sibling(name)];
    }
    let of_nodes: BTreeSet<ResourceGroup> = nodes.iter().filter_map(Node::vm).map(|vm| vm.group()).collect();
    let others = of_nodes.into_iter().filter(|group| *group != settings.public_ip_group);
    others.chain([settings.public_ip_group.clone()]).collect()
}

async fn pin_public(
    mover: &Mover<'_>,
    groups: &[ResourceGroup],
    intent: &Intent,
    journal: &mut Journal,
) -> Result<(), Failure> {
    let mut known = Vec::new();
    for group in groups {
        let listed = mover.arm.list(&group.collection(Kind::PublicIp)).await;
        let listed = listed.map_err(|error| format!("cannot list the public IPs in {}: {error}", group.name()))?;
        known.extend(listed.iter().filter_map(|document| Resource::parse(document).ok()));
    }
    for &address in &journal.addresses {
        let ip = known.iter().filter_map(PublicIp::of).find(|ip| ip.address == Some(address));
        let searched = joined(groups.iter().map(ResourceGroup::name));
        let id = match ip {
            None => return Err(format!("no public IP in {searched} has the address {address}").into()),
            Some(ip) if ip.basic => return Err(format!("{} is Basic; upgrade it first", ip.meta.id.label()).into()),
            Some(ip) => &ip.meta.id,
        };
        if !id.subscription().eq_ignore_ascii_case(mover.settings.public_ip_group.subscription()) {
            return Err(format!("{} is in another subscription than azlb's addresses", id.label()).into());
        }
        let suffix = if intent.is_second(Family::of(address)) { "-ipv6" } else { "" };
        journal.pins.insert(format!("{PREFIX}-pip-name{suffix}"), id.name().to_owned());
        let earlier =
            journal.pins.insert(format!("{PREFIX}-load-balancer-resource-group"), id.group().name().to_owned());
        if earlier.is_some_and(|earlier| !earlier.eq_ignore_ascii_case(id.group().name())) {
            return Err("its two public IPs are in different resource groups; move them into one".into());
        }
        journal.public_ips.push(id.to_string());
    }
    Ok(())
}

/// The two controllers need not have the same default subnet.
async fn pin_private(mover: &Mover<'_>, names_subnet: bool, journal: &mut Journal) -> Result<(), Failure> {
    let id = &mover.settings.virtual_network;
    let network = mover.read(id).await?;
    for address in &journal.addresses {
        let subnet = VirtualNetwork::of(&network).and_then(|network| network.subnet_of(*address));
        let subnet = subnet.ok_or(format!("{address} is in no subnet of {}", id.label()))?;
        let version = if address.is_ipv4() { 4 } else { 6 };
        journal.pins.insert(format!("{PREFIX}-load-balancer-ipv{version}"), address.to_string());
        journal.subnet = Some(subnet.name.clone());
        if !names_subnet {
            journal.pins.insert(SUBNET.to_owned(), subnet.name.clone());
        }
    }
    Ok(())
}
