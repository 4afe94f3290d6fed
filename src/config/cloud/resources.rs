//! Where Azure resources live, and what they should look like.

use super::field::Section;
use super::{balancers, controllers};
use crate::config::{CommonFlags, PoolKind, Preconfigured, Settings, SharedProbe, names};
use crate::model::{Kind, ResourceGroup, Tags};

/// Where kube-proxy reports its health.
const PROBE_PORT: u16 = 10256;
const PROBE_PATH: &str = "/healthz";
/// A public IP also needs its service and cluster tags.
const MOST_TAGS: usize = Tags::MOST - 2;
const NO_POD_POOLS: &str = "pools of pod addresses and the service gateway are not supported";

pub fn settings(root: &Section<'_>, flags: &CommonFlags) -> Settings {
    let required = |key, what, check: fn(&str) -> Result<&str, String>| {
        root.field(key).required(what).parsed(check).unwrap_or_default()
    };
    let subscription = required("subscriptionId", "the ID of the cluster's subscription", names::subscription);
    let default_group = required("resourceGroup", "a resource group's name", names::resource_group).to_lowercase();
    let network = root.field("networkResourceSubscriptionID").parsed(names::subscription).unwrap_or(subscription);
    let group = |subscription, key| {
        ResourceGroup::new(subscription, root.field(key).parsed(names::resource_group).unwrap_or(&default_group))
    };
    let security_group = required("securityGroupName", "the nodes' network security group", names::resource_name);
    let virtual_network = required("vnetName", "the nodes' virtual network", names::resource_name);

    refuse_other_implementations(root);
    let owner = flags.owner();
    let pool_kind = pool_kind(root, flags);
    let (balancers, several_balancers) = balancers::read(root, &owner, pool_kind);
    Settings {
        owner,
        controllers: controllers::read(root, flags, &ResourceGroup::new(network, &default_group)),
        location: location(root),
        edge_zone: edge_zone(root),
        machine_group: ResourceGroup::new(subscription, &default_group),
        public_ip_group: ResourceGroup::new(network, &default_group),
        balancer_group: group(network, "loadBalancerResourceGroup"),
        private_link_group: group(subscription, "privateLinkServiceResourceGroup"),
        security_group: group(network, "securityGroupResourceGroup").resource(Kind::SecurityGroup, security_group),
        virtual_network: group(network, "vnetResourceGroup").resource(Kind::VirtualNetwork, virtual_network),
        subnet: root.field("subnetName").parsed(names::resource_name).map(str::to_owned),
        balancers,
        several_balancers,
        pool_kind,
        preconfigured: preconfigured(root, flags),
        exclude_control_plane: root.field("excludeMasterFromStandardLB").boolean().unwrap_or(true),
        disable_outbound_snat: disable_outbound_snat(root, flags),
        shared_probe: shared_probe(root),
        tags: tags(root),
        system_tags: system_tags(root),
        edit_ip_tags: root.field("enableIPTagMutationForExistingPublicIP").is_true(),
        use_migration_api: root.field("enableMigrateToIPBasedBackendPoolAPI").is_true(),
        instance_batch: instance_batch(root),
        node_filter: flags.node_filter_requirements.clone(),
        default_reclaim_policy: flags.default_reclaim_policy,
        drain_cordoned_nodes: flags.drain_cordoned_nodes,
        policy: flags.policy(),
    }
}

fn refuse_other_implementations(root: &Section<'_>) {
    root.field("loadBalancerSku").choice(|sku| match sku {
        "standard" => Ok(()),
        "basic" => Err("Basic load balancers are retired and not supported; upgrade them, then use standard"),
        "service" => Err(NO_POD_POOLS),
        _ => Err("use standard"),
    });
    let gateway = root.field("serviceGatewayEnabled");
    if gateway.is_true() {
        gateway.refuse(NO_POD_POOLS);
    }
}

/// Azure takes `East US` too, but answers with `eastus`.
fn location(root: &Section<'_>) -> String {
    let location = root.field("location").required("the cluster's region, such as eastus").choice(|text| {
        let valid = text.chars().all(|c| c.is_ascii_alphanumeric() || " -".contains(c));
        valid.then(|| text.replace(' ', "")).ok_or("use a region's name, such as eastus")
    });
    location.unwrap_or_default()
}

fn edge_zone(root: &Section<'_>) -> Option<String> {
    let (name, kind) = (root.field("extendedLocationName"), root.field("extendedLocationType"));
    if name.is_set() != kind.is_set() {
        root.report.warn("extendedLocationName and extendedLocationType have an effect only together");
        return None;
    }
    kind.choice(|kind| (kind == "edgezone").then_some(()).ok_or("use EdgeZone"));
    name.text().map(str::to_owned)
}

fn pool_kind(root: &Section<'_>, flags: &CommonFlags) -> PoolKind {
    let field = root.field("loadBalancerBackendPoolConfigurationType");
    let configured = field.choice(|kind| match kind {
        "nodeipconfiguration" => Ok(PoolKind::Nics),
        "nodeip" => Ok(PoolKind::Addresses),
        "podip" => Err(NO_POD_POOLS),
        _ => Err("use nodeIPConfiguration or nodeIP"),
    });
    if flags.load_balancer_class.is_some() {
        if configured == Some(PoolKind::Nics) {
            root.report.warn(format!("{} is always nodeIP with --load-balancer-class", field.name));
        }
        return PoolKind::Addresses;
    }
    let kind = configured.unwrap_or(PoolKind::Nics);
    if flags.drain_cordoned_nodes && kind == PoolKind::Nics {
        root.report.refuse(format!("--drain-cordoned-nodes needs IP-based pools; set {} to nodeIP", field.name));
    }
    kind
}

fn disable_outbound_snat(root: &Section<'_>, flags: &CommonFlags) -> bool {
    let (configured, classed) = (root.field("disableOutboundSNAT").boolean(), flags.load_balancer_class.is_some());
    if classed && configured == Some(false) {
        root.report.warn("disableOutboundSNAT is always true with --load-balancer-class");
    }
    classed || configured == Some(true)
}

fn preconfigured(root: &Section<'_>, flags: &CommonFlags) -> Preconfigured {
    let field = root.field("preConfiguredBackendPoolLoadBalancerTypes");
    let kinds = field.choice(|kinds| match kinds {
        "internal" => Ok(Preconfigured { internal: true, public: false }),
        "external" => Ok(Preconfigured { internal: false, public: true }),
        "all" => Ok(Preconfigured { internal: true, public: true }),
        _ => Err("use internal, external or all, or leave it empty"),
    });
    if kinds.is_some() && flags.load_balancer_class.is_some() {
        root.report
            .warn("preConfiguredBackendPoolLoadBalancerTypes has no effect with a class, whose pools are azlb's own");
        return Preconfigured::default();
    }
    kinds.unwrap_or_default()
}

fn shared_probe(root: &Section<'_>) -> Option<SharedProbe> {
    let port = root.field("clusterServiceSharedLoadBalancerHealthProbePort");
    let path = root.field("clusterServiceSharedLoadBalancerHealthProbePath");
    let shared = root.field("clusterServiceLoadBalancerHealthProbeMode").choice(|mode| match mode {
        "servicenodeport" => Ok(false),
        "shared" => Ok(true),
        _ => Err("use servicenodeport or shared"),
    })?;
    shared.then(|| {
        let port = port.whole_number::<u16>("use a port from 1 to 65535");
        let path = path.parsed(|text| {
            text.bytes().all(|byte| byte.is_ascii_graphic()).then_some(text).ok_or("use a path such as /healthz")
        });
        SharedProbe {
            port: port.filter(|port| *port != 0).unwrap_or(PROBE_PORT),
            path: path.unwrap_or(PROBE_PATH).to_owned(),
        }
    })
}

fn instance_batch(root: &Section<'_>) -> Option<usize> {
    let size = root.field("putVMSSVMBatchSize").whole_number::<i64>("use a whole number")?;
    usize::try_from(size).ok().filter(|size| *size > 0)
}

fn tags(root: &Section<'_>) -> Tags {
    let mut entries = Vec::new();
    for pair in names::pairs(root.field("tags").untrimmed().unwrap_or_default()) {
        match pair {
            Ok((key, value)) => entries.push(("tags", key, value)),
            Err(why) => root.report.warn(format!("an entry of tags is ignored: {why}")),
        }
    }
    for (key, field) in root.field("tagsMap").section().iter().flat_map(Section::fields) {
        entries.push(("tagsMap", key, names::trim_tag_value(field.untrimmed().unwrap_or_default())));
    }
    let mut tags = Tags::default();
    for (origin, key, value) in entries {
        match names::tag(key, value) {
            Ok((key, value)) => tags.set(key, value),
            Err(why) => root.report.refuse(format!("{origin} has the {why}")),
        }
        if tags.iter().count() > MOST_TAGS {
            root.report.refuse(format!("tags and tagsMap hold too many tags; use at most {MOST_TAGS}"));
            break;
        }
    }
    tags
}

fn system_tags(root: &Section<'_>) -> Vec<String> {
    let prefixes = root.field("systemTags").text().unwrap_or_default().split(',');
    prefixes.map(str::trim).filter(|prefix| !prefix.is_empty()).map(str::to_owned).collect()
}
