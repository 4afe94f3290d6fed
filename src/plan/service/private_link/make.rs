//! Makes the private link services that Services ask for.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::intent::{PrivateLink, Service};
use crate::inventory::{Attempt, Observed};
use crate::model::resource::{PrivateLinkService, State, Subnet};
use crate::model::{Collection, Document, Family, Kind, Limit, ResourceId, Tags};
use crate::plan::json::set_field;
use crate::plan::service::case::{Blocks, Case, CaseState, HeldFrontend, Step};
use crate::plan::service::ownership::{Found, is_ours};
use crate::plan::service::survey::{Obstacle, Survey, links};
use crate::plan::tags;
use crate::plan::write::{Action, Change, Verb, Write};

const MOST_PER_BALANCER: usize = Limit::PrivateLinks.most();

/// `earlier` are the plan's other writes. A link waits for those to its load balancer.
pub fn plan<'a>(survey: &Survey<'a>, cases: &[Case<'a>], earlier: &[Write]) -> Step<()> {
    let (mut writes, mut states) = (Vec::<Write>::new(), CaseState::for_all(cases));
    let mut order: Vec<&Case> =
        cases.iter().filter(|case| case.target().is_some_and(|it| it.intent.private_link.is_some())).collect();
    order.sort_by_key(|case| (case.service.created, &case.service.uid));
    let mut claimed = BTreeSet::new();
    for case in order {
        let planned = Vec::from_iter(earlier.iter().chain(&writes).map(|write| &write.attempt));
        let is_due = |write: &Write| {
            planned.iter().all(|other| other.id != write.attempt.id) && !survey.azure.is_resting(&write.attempt.id)
        };
        match ensure(survey, case, &mut claimed, &planned, &mut states[case.id]).map(|write| write.filter(is_due)) {
            Ok(write) => writes.extend(write),
            Err(obstacle) => states[case.id].hold(obstacle),
        }
    }
    Step::new(cases, (), writes, states, |case, _| case.wanted.of_kind(Kind::PrivateLink).next().is_none())
}

/// `claimed` holds the names and frontends that earlier Services are about to use.
fn ensure<'a>(
    survey: &Survey<'a>,
    case: &Case<'a>,
    claimed: &mut BTreeSet<ResourceId>,
    planned: &[&Attempt],
    state: &mut CaseState,
) -> Result<Option<Write>, Obstacle> {
    let (service, azure) = (case.service, survey.azure);
    let Some(target) = case.target() else { return Ok(None) };
    let (balancer, Some(wanted)) = (&survey.balancers[target.balancer], &target.intent.private_link) else {
        return Ok(None);
    };
    let Some(frontend) = target.front(Family::V4).and_then(|front| front.frontend_on(target.balancer)) else {
        return Ok(None);
    };
    let (frontend_id, group) = (balancer.frontend_id(&frontend.name), links::group_of(survey.settings, service));
    let Some(mut id) = target.link(survey, service) else { return Ok(None) };
    let named = survey.require::<PrivateLinkService>(&id)?;
    let attached = |link: &&PrivateLinkService| link.frontends.contains(&frontend_id);
    if named.filter(attached).is_none() {
        links::list(azure, &group)?;
    }
    // ARM refuses a second link on a frontend, and the first may lie in any group.
    if named.is_none() && azure.failed_write(&id).is_some() {
        azure.listed(&Collection::in_subscription(group.subscription(), Kind::PrivateLink)).ok();
    }
    let all = links::all(azure);
    let observed = named.filter(attached).or(all.iter().copied().find(attached));
    observed.inspect(|link| _ = azure.known::<PrivateLinkService>(&link.meta.id));
    match (observed, named) {
        (Some(link), _) if !may_configure(survey, service, wanted, link, &id)? => return Ok(None),
        (Some(link), _) => id = link.meta.id.clone(),
        (None, Some(link)) => return name_is_taken(survey, case, link, state).map(|()| None),
        (None, None)
            if all.iter().filter(|it| it.frontends.iter().any(|it| it.is_inside(&balancer.id))).count()
                >= MOST_PER_BALANCER =>
        {
            return Err(Obstacle::refused(format!(
                "{} already has Azure's limit of {MOST_PER_BALANCER} private link services. Let Services share a frontend and its link",
                balancer.id.label()
            )));
        }
        (None, None) => {}
    }
    let subnet_id = survey.settings.subnet_id(wanted.subnet.as_deref());
    let subnet_id = subnet_id.ok_or_else(|| Obstacle::no_subnet("azure-pls-ip-configuration-subnet"))?;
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
        return Ok(None);
    }

    let subnet = survey.require::<Subnet>(&subnet_id)?.ok_or_else(|| {
        Obstacle::refused(format!(
            "{} does not exist. Check the annotation azure-pls-ip-configuration-subnet",
            subnet_id.label()
        ))
    })?;
    if !subnet.admits_private_links || subnet.meta.state == State::Failed {
        state.await_write(survey, Blocks::Finishing, &subnet_id);
        return Ok(azure.fresh::<Subnet>(&subnet_id).present().map(|subnet| admit_links(subnet, case)));
    }
    state.await_write(survey, Blocks::Finishing, &id);
    let is_first = claimed.insert(id.clone()) & claimed.insert(frontend_id.clone());
    let is_busy = |other: &Attempt| {
        other.holder() == balancer.id || other.id.kind() == Kind::PrivateLink && other.touches.contains(&balancer.id)
    };
    // A link would keep a frontend that has failed from being taken out again.
    let must_wait = !is_first
        || observed.is_none() && balancer.is_unsettled()
        || azure.writes_in_flight().chain(planned.iter().copied()).any(is_busy);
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
        set_field(spec, "loadBalancerFrontendIpConfigurations", Some(json!([{"id": frontend_id.as_str()}])));
        set_field(spec, "enableProxyProtocol", Some(json!(wanted.proxy_protocol)));
        set_field(spec, "fqdns", Some(json!(wanted.fqdns)));
        set_field(spec, "visibility", Some(json!({"subscriptions": wanted.visibility})));
        set_field(spec, "autoApproval", Some(json!({"subscriptions": wanted.auto_approval})));
    });
    let verb = if observed.is_some() { Verb::Update } else { Verb::Add };
    let change =
        Change::new(verb, format!("link to frontend {}", frontend.name), "azure-pls-create").of(&case.service.key);
    let mut write =
        Write::new(&id, Action::Put(body), observed.map(|link| &link.meta), vec![change]).caused_by([case.cause()]);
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
) -> Result<bool, Obstacle> {
    let (label, owner_tag) = (link.meta.id.label(), survey.owner.link_owner_tag());
    let owner = link.meta.tags.get(owner_tag).unwrap_or_default();
    let is_renamed = wanted.name.is_some() && !asked.name().eq_ignore_ascii_case(link.meta.id.name());
    let has_options = wanted.proxy_protocol
        || wanted.address_count > 1
        || !(wanted.addresses.is_empty()
            && wanted.fqdns.is_empty()
            && wanted.visibility.is_empty()
            && wanted.auto_approval.is_empty());
    if !is_ours(survey, Found::Link(link)) {
        Err(Obstacle::refused(format!(
            "its frontend already has {label}, which is not azlb's. Delete that, or remove azure-pls-create"
        )))
    } else if is_renamed {
        Err(Obstacle::refused(format!(
            "azure-pls-name is {:?}, but its frontend has {label}, which cannot be renamed. Use that name",
            asked.name()
        )))
    } else if owner != service.key.as_str() && has_options {
        Err(Obstacle::refused(format!(
            "{label} is configured by Service {owner}. Set the azure-pls annotations there, or change its tag {owner_tag} to {}",
            service.key
        )))
    } else {
        Ok(owner == service.key.as_str())
    }
}

fn name_is_taken(
    survey: &Survey,
    case: &Case,
    link: &PrivateLinkService,
    state: &mut CaseState,
) -> Result<(), Obstacle> {
    let frontend_id =
        |held: &HeldFrontend| survey.balancers[held.place.balancer].frontend_id(&held.place.frontend.name);
    if case.frontends.iter().any(|held| link.frontends.contains(&frontend_id(held))) {
        state.wait(Blocks::Finishing, format!("the removal of {} from its old frontend", link.meta.id.label()));
        return Ok(());
    }
    Err(Obstacle::refused(format!(
        "{} exists and serves another frontend. Choose another name with azure-pls-name",
        link.meta.id.label()
    )))
}

fn admit_links(subnet: &Subnet, case: &Case) -> Write {
    let body = subnet.raw.edited(|body| {
        set_field(&mut body["properties"], "privateLinkServiceNetworkPolicies", Some(json!("Disabled")))
    });
    let change =
        Change::new(Verb::Update, "privateLinkServiceNetworkPolicies: Disabled", "a private link service needs that");
    Write::new(&subnet.meta.id, Action::Put(body), Some(&subnet.meta), vec![change.of(&case.service.key)])
        .caused_by([case.cause()])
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
        set_field(&mut spec, "privateIPAddress", fixed.map(|address| json!(address)));
        json!({"name": survey.owner.private_link_address(subnet.name(), link, &tail), "properties": spec})
    };
    (0..usize::from(wanted.address_count)).map(configuration).collect()
}
