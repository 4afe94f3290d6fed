//! Private link services. Each belongs to a frontend, and goes with it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::case::{Case, Halt, Holding, Stage, Target};
use super::departure::Departures;
use super::survey::{Balancer, Survey};
use super::write::{Action, Change, Impact, Verb, Write};
use super::{rule, tags};
use crate::intent::{PrivateLink, Service};
use crate::inventory::{Attempt, Observed};
use crate::model::resource::{PrivateLinkService, State, Subnet};
use crate::model::{Collection, Document, Family, Kind, ResourceGroup, ResourceId, Tags};

const MOST_PER_BALANCER: usize = 8;

fn group_of(survey: &Survey, service: &Service) -> ResourceGroup {
    let default = &survey.settings.private_link_group;
    service.selection.private_link_group.as_ref().map_or_else(|| default.clone(), |name| default.sibling(name))
}

/// The link that a Service asks for, unless its frontend has one under another name.
pub fn wanted_id(survey: &Survey, service: &Service, target: &Target) -> Option<ResourceId> {
    let (wanted, front) = (target.intent.private_link.as_ref()?, target.front(Family::V4)?);
    let name = wanted.name.clone().unwrap_or_else(|| survey.owner.private_link(&front.name));
    Some(group_of(survey, service).resource(Kind::PrivateLink, &name))
}

/// A link stays in a Service's record for as long as it is on a frontend that is.
fn note_absences(survey: &Survey, case: &mut Case) {
    let is_held = |id: &ResourceId| case.record.has(id) && !case.left.contains(id);
    let is_left = |id: &&ResourceId| match survey.azure.known::<PrivateLinkService>(id) {
        Observed::Present(link) => !link.frontends.iter().any(is_held),
        Observed::Absent => survey.azure.is_settled(id, case.service.base),
        Observed::Unknown => survey.azure.may_not_read(id),
    };
    let unwanted = case.record.of_kind(Kind::PrivateLink).filter(|id| !case.wanted.has(id));
    let left: Vec<ResourceId> = unwanted.filter(is_left).cloned().collect();
    case.left.extend(left);
}

/// Where the identity may not list them, ARM still refuses to remove a frontend that has one.
fn list(survey: &Survey, group: &ResourceGroup) -> Result<(), Halt> {
    let collection = group.collection(Kind::PrivateLink);
    if survey.azure.may_not_list(&collection) { Ok(()) } else { survey.require_list(&collection) }
}

fn all<'a>(survey: &Survey<'a>) -> Vec<&'a PrivateLinkService> {
    survey.azure.all(Kind::PrivateLink).collect()
}

pub fn on_balancer<'a>(survey: &Survey<'a>, balancer: &Balancer) -> Result<Option<&'a PrivateLinkService>, Halt> {
    list(survey, &survey.settings.private_link_group)?;
    let link = all(survey).into_iter().find(|link| link.frontends.iter().any(|id| id.is_inside(&balancer.id)));
    Ok(link.inspect(|link| _ = survey.azure.known::<PrivateLinkService>(&link.meta.id)))
}

/// Deletes those on frontends that are going, and holds each such frontend until then.
pub fn remove(survey: &Survey, cases: &mut [Case], departures: &mut Departures, writes: &mut Vec<Write>) {
    // A class has IP-based pools, which cannot back one.
    if survey.owner.class().is_some() || departures.is_empty() {
        return;
    }
    let links = all(survey);
    for departure in departures.values_mut().filter(|departure| departure.goes()) {
        let (balancer, frontend) =
            (&survey.balancers[departure.holding.place.balancer], departure.holding.place.frontend);
        for index in &departure.leavers {
            let (base, case) = (cases[*index].service.base, &mut cases[*index]);
            let is_being_made = survey.unconfirmed.of(&base).iter().any(|id| id.kind() == Kind::PrivateLink);
            let mut recorded = case.record.of_kind(Kind::PrivateLink).filter(|id| !survey.azure.may_not_read(id));
            let listed = (list(survey, &survey.settings.private_link_group)
                .and(list(survey, &group_of(survey, case.service))))
            .and(recorded.try_for_each(|id| survey.require::<PrivateLinkService>(id).map(drop)));
            drop(recorded);
            departure.is_clear &= listed.is_ok() && !is_being_made;
            departure.is_unread |= listed == Err(Halt::Unknown(None));
            listed.unwrap_or_else(|halt| case.hold(halt));
            // ARM refuses to remove a frontend with a link that these lists missed.
            if survey.azure.refusal(&balancer.id, base).or(survey.azure.setback(&balancer.id)).is_some() {
                let group = group_of(survey, case.service);
                survey.azure.known::<PrivateLinkService>(
                    &group.resource(Kind::PrivateLink, &survey.owner.private_link(&frontend.name)),
                );
                survey.azure.listed(&Collection::in_subscription(group.subscription(), Kind::PrivateLink)).ok();
            }
        }
        let id = (!links.is_empty()).then(|| balancer.frontend_id(&frontend.name));
        for link in links.iter().filter(|link| id.as_ref().is_some_and(|id| link.frontends.contains(id))) {
            departure.is_clear = false;
            let is_ours = survey.owner.is_cluster_of(&link.meta.tags);
            for index in &departure.leavers {
                let case = &mut cases[*index];
                if is_ours {
                    case.await_write(survey, Stage::Finishing, link.connections.first().unwrap_or(&link.meta.id));
                } else {
                    let (link, frontend) = (link.meta.id.label(), &frontend.name);
                    case.hold(Halt::refused(format!("{link} uses its frontend {frontend}, and is not azlb's to delete. Delete it, or move it to another frontend")));
                }
            }
            let leavers: Vec<&Case> = departure.leavers.iter().map(|index| &cases[*index]).collect();
            let is_planned = writes.iter().any(|write| write.attempt.holder() == link.meta.id);
            let fresh = survey.azure.fresh::<PrivateLinkService>(&link.meta.id).present();
            writes.extend(
                fresh.filter(|_| is_ours && !is_planned).and_then(|link| deletion(survey, balancer, link, &leavers)),
            );
        }
    }
}

/// ARM refuses to delete one that has connections, so they go first, one at a time.
fn deletion(survey: &Survey, balancer: &Balancer, link: &PrivateLinkService, leavers: &[&Case]) -> Option<Write> {
    let (id, first) = (link.connections.first().unwrap_or(&link.meta.id), leavers.first()?);
    let change =
        Change::new(Verb::Remove, id.label(), first.reason_to_leave()).of(first).with(Impact::InterruptsTraffic);
    let mut write = Write::new(id, Action::Delete, Some(&link.meta), vec![change]).caused_by(leavers.iter().copied());
    write.attempt.touches.push(balancer.id.clone());
    (!survey.azure.is_resting(id)).then_some(write)
}

pub fn ensure<'a>(survey: &Survey<'a>, cases: &mut [Case<'a>], writes: &mut Vec<Write>) {
    cases.iter_mut().filter(|case| case.is_active()).for_each(|case| note_absences(survey, case));
    let mut claimed = BTreeSet::new();
    let mut order: Vec<usize> = (0..cases.len())
        .filter(|index| cases[*index].target().is_some_and(|it| it.intent.private_link.is_some()))
        .collect();
    order.sort_by_key(|index| (cases[*index].service.created, &cases[*index].service.uid));
    for index in order {
        let case = &mut cases[index];
        match ensure_one(survey, case, &mut claimed, writes) {
            Ok(Some(write))
                if writes.iter().all(|other| other.attempt.id != write.attempt.id)
                    && !survey.azure.is_resting(&write.attempt.id) =>
            {
                writes.push(write)
            }
            Ok(_) => {}
            Err(halt) => case.hold(halt),
        }
    }
}

/// `claimed` holds the names and frontends that earlier Services are about to use.
fn ensure_one<'a>(
    survey: &Survey<'a>,
    case: &mut Case<'a>,
    claimed: &mut BTreeSet<ResourceId>,
    writes: &[Write],
) -> Result<Option<Write>, Halt> {
    let (service, azure) = (case.service, survey.azure);
    let Some(target) = case.target() else { return Ok(None) };
    let (balancer, Some(wanted)) = (&survey.balancers[target.balancer], &target.intent.private_link) else {
        return Ok(None);
    };
    let Some(frontend) = target.front(Family::V4).and_then(|front| front.frontend_on(target.balancer)) else {
        return Ok(None);
    };
    let (frontend_id, group) = (balancer.frontend_id(&frontend.name), group_of(survey, service));
    let Some(mut id) = wanted_id(survey, service, target) else { return Ok(None) };
    let named = survey.require::<PrivateLinkService>(&id)?;
    let attached = |link: &&PrivateLinkService| link.frontends.contains(&frontend_id);
    if named.filter(attached).is_none() {
        list(survey, &group)?;
    }
    let links = all(survey);
    let observed = named.filter(attached).or(links.iter().copied().find(attached));
    match (observed, named) {
        (Some(link), _) if !may_configure(survey, service, wanted, link, &id)? => return Ok(None),
        (Some(link), _) => id = link.meta.id.clone(),
        (None, Some(link)) => return name_is_taken(survey, case, link).map(|()| None),
        (None, None)
            if links.iter().filter(|it| it.frontends.iter().any(|it| it.is_inside(&balancer.id))).count()
                >= MOST_PER_BALANCER =>
        {
            return Err(Halt::refused(format!(
                "{} already has Azure's limit of {MOST_PER_BALANCER} private link services. Let Services share a frontend and its link",
                balancer.id.label()
            )));
        }
        (None, None) => {}
    }
    let subnet_id = survey.settings.subnet_id(wanted.subnet.as_deref());
    let subnet_id = subnet_id.ok_or_else(|| Halt::no_subnet("azure-pls-ip-configuration-subnet"))?;
    let mut tags = observed.map(|link| link.meta.tags.clone()).unwrap_or_default();
    tags.set(
        survey.owner.cluster_tag(),
        observed.and_then(|link| survey.owner.cluster_in(&link.meta.tags)).unwrap_or(survey.owner.cluster()),
    );
    tags.set(survey.owner.link_owner_tag(), service.key.as_str());
    tags::apply(survey.settings, &mut tags, &Tags::default(), true);
    if observed.is_some_and(|link| {
        is_met_by(wanted, &subnet_id, link) && link.meta.tags == tags && link.meta.state != State::Failed
    }) {
        azure.known::<PrivateLinkService>(&id);
        return Ok(None);
    }

    let subnet = survey.require::<Subnet>(&subnet_id)?.ok_or_else(|| {
        Halt::refused(format!(
            "{} does not exist. Check the annotation azure-pls-ip-configuration-subnet",
            subnet_id.label()
        ))
    })?;
    if !subnet.admits_private_links || subnet.meta.state == State::Failed {
        case.await_write(survey, Stage::Finishing, &subnet_id);
        return Ok(azure.fresh::<Subnet>(&subnet_id).present().map(|subnet| admit_links(subnet, case)));
    }
    case.await_write(survey, Stage::Finishing, &id);
    let is_first = claimed.insert(id.clone()) & claimed.insert(frontend_id.clone());
    let is_busy = |other: &Attempt| {
        other.holder() == balancer.id || other.id.kind() == Kind::PrivateLink && other.touches.contains(&balancer.id)
    };
    let must_wait = !is_first || azure.writes_in_flight().chain(writes.iter().map(|write| &write.attempt)).any(is_busy);
    let fresh = azure.fresh::<PrivateLinkService>(&id);
    if must_wait || matches!(fresh, Observed::Unknown) {
        return Ok(None);
    }
    let blank = Document::from(tags::new_resource(survey.settings));
    let body = observed.map_or(&blank, |link| &link.raw).edited(|body| {
        body["tags"] = json!(tags);
        let spec = &mut body["properties"];
        if !observed.is_some_and(|link| has_addresses(wanted, &subnet_id, link)) {
            spec["ipConfigurations"] = addresses(survey, wanted, &subnet_id, id.name());
        }
        rule::set(spec, "loadBalancerFrontendIpConfigurations", Some(json!([{"id": frontend_id.as_str()}])));
        rule::set(spec, "enableProxyProtocol", Some(json!(wanted.proxy_protocol)));
        rule::set(spec, "fqdns", Some(json!(wanted.fqdns)));
        rule::set(spec, "visibility", Some(json!({"subscriptions": wanted.visibility})));
        rule::set(spec, "autoApproval", Some(json!({"subscriptions": wanted.auto_approval})));
    });
    let verb = if observed.is_some() { Verb::Update } else { Verb::Add };
    let change = Change::new(verb, format!("link to frontend {}", frontend.name), "azure-pls-create").of(case);
    let mut write =
        Write::new(&id, Action::Put(body), observed.map(|link| &link.meta), vec![change]).caused_by([&*case]);
    write.attempt.touches.push(balancer.id.clone());
    Ok(Some(write))
}

/// Services that share a frontend share its link, and only the one that made it sets its options.
fn may_configure(
    survey: &Survey,
    service: &Service,
    wanted: &PrivateLink,
    link: &PrivateLinkService,
    asked: &ResourceId,
) -> Result<bool, Halt> {
    let (label, owner_tag) = (link.meta.id.label(), survey.owner.link_owner_tag());
    let owner = link.meta.tags.get(owner_tag).unwrap_or_default();
    let is_renamed = wanted.name.is_some() && !asked.name().eq_ignore_ascii_case(link.meta.id.name());
    let has_options = wanted.proxy_protocol
        || wanted.address_count > 1
        || !(wanted.addresses.is_empty()
            && wanted.fqdns.is_empty()
            && wanted.visibility.is_empty()
            && wanted.auto_approval.is_empty());
    if !survey.owner.is_cluster_of(&link.meta.tags) {
        Err(Halt::refused(format!(
            "its frontend already has {label}, which is not azlb's. Delete that, or remove azure-pls-create"
        )))
    } else if is_renamed {
        Err(Halt::refused(format!(
            "azure-pls-name is {:?}, but its frontend has {label}, which cannot be renamed. Use that name",
            asked.name()
        )))
    } else if owner != service.key.as_str() && has_options {
        Err(Halt::refused(format!(
            "{label} is configured by Service {owner}. Set the azure-pls annotations there, or change its tag {owner_tag} to {}",
            service.key
        )))
    } else {
        Ok(owner == service.key.as_str())
    }
}

fn name_is_taken(survey: &Survey, case: &mut Case, link: &PrivateLinkService) -> Result<(), Halt> {
    let frontend_id =
        |holding: &Holding| survey.balancers[holding.place.balancer].frontend_id(&holding.place.frontend.name);
    if case.holdings.iter().any(|holding| link.frontends.contains(&frontend_id(holding))) {
        case.wait(Stage::Finishing, format!("the removal of {} from its old frontend", link.meta.id.label()));
        return Ok(());
    }
    Err(Halt::refused(format!(
        "{} exists and serves another frontend. Choose another name with azure-pls-name",
        link.meta.id.label()
    )))
}

fn admit_links(subnet: &Subnet, case: &Case) -> Write {
    let body = subnet.raw.edited(|body| {
        rule::set(&mut body["properties"], "privateLinkServiceNetworkPolicies", Some(json!("Disabled")))
    });
    let change =
        Change::new(Verb::Update, "privateLinkServiceNetworkPolicies: Disabled", "a private link service needs that");
    Write::new(&subnet.meta.id, Action::Put(body), Some(&subnet.meta), vec![change.of(case)]).caused_by([case])
}

fn has_addresses(wanted: &PrivateLink, subnet: &ResourceId, link: &PrivateLinkService) -> bool {
    let fixed: BTreeSet<_> = link.addresses.iter().filter_map(|address| address.fixed).collect();
    link.addresses.len() == usize::from(wanted.address_count)
        && link.addresses.iter().all(|address| address.subnet.as_ref() == Some(subnet))
        && link.addresses.first().and_then(|address| address.fixed) == wanted.addresses.first().copied()
        && fixed == wanted.addresses.iter().copied().collect()
}

fn is_met_by(wanted: &PrivateLink, subnet: &ResourceId, link: &PrivateLinkService) -> bool {
    let set = |list: &[String]| list.iter().map(|item| item.to_lowercase()).collect::<BTreeSet<_>>();
    has_addresses(wanted, subnet, link)
        && link.proxy_protocol == wanted.proxy_protocol
        && [&link.fqdns, &link.visibility, &link.auto_approval].map(|it| set(it))
            == [&wanted.fqdns, &wanted.visibility, &wanted.auto_approval].map(|it| set(it))
}

fn addresses(survey: &Survey, wanted: &PrivateLink, subnet: &ResourceId, link: &str) -> Value {
    let configuration = |number: usize| {
        let fixed = wanted.addresses.get(number);
        let tail = fixed.map_or_else(
            || format!("dynamic-{}", number - wanted.addresses.len()),
            |address| format!("static-{address}"),
        );
        let mut spec = json!({
            "primary": number == 0,
            "privateIPAddressVersion": "IPv4",
            "privateIPAllocationMethod": if fixed.is_some() { "Static" } else { "Dynamic" },
            "subnet": {"id": subnet.as_str()},
        });
        rule::set(&mut spec, "privateIPAddress", fixed.map(|address| json!(address)));
        json!({"name": survey.owner.private_link_address(subnet.name(), link, &tail), "properties": spec})
    };
    (0..usize::from(wanted.address_count)).map(configuration).collect()
}
