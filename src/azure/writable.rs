//! Leaves read-only fields out of a PUT.
//!
//! ARM takes no body above 4 MB, and a GET lists about 1 KB for each member of a pool. Only fields that Azure's
//! specification marks as read-only go: any other, known or not, is sent as it was read.

use crate::model::{Document, Kind, RawObject};

struct Shape {
    /// Among its properties.
    read_only: &'static [&'static str],
    parts: &'static [(&'static str, &'static Shape)],
}

const PLAIN: Shape = Shape { read_only: &[], parts: &[] };
const ADDRESSES: &str = "loadBalancerBackendAddresses";
const POOL: Shape = Shape {
    read_only: &["backendIPConfigurations", "loadBalancingRules", "outboundRule", "outboundRules", "inboundNatRules"],
    parts: &[(ADDRESSES, &Shape { read_only: &["inboundNatRulesPortMapping"], parts: &[] })],
};
const FRONTEND: Shape =
    Shape { read_only: &["loadBalancingRules", "outboundRules", "inboundNatRules", "inboundNatPools"], parts: &[] };
/// NAT rules are not among the parts, as ARM wants those of a NAT pool back unchanged.
const BALANCER: Shape = Shape {
    read_only: &["resourceGuid"],
    parts: &[
        ("frontendIPConfigurations", &FRONTEND),
        ("backendAddressPools", &POOL),
        ("loadBalancingRules", &PLAIN),
        ("probes", &Shape { read_only: &["loadBalancingRules"], parts: &[] }),
    ],
};
const SECURITY_GROUP: Shape = Shape {
    read_only: &["resourceGuid", "defaultSecurityRules", "networkInterfaces", "subnets", "flowLogs"],
    parts: &[("securityRules", &PLAIN)],
};
const ROUTE_TABLE: Shape = Shape { read_only: &["resourceGuid", "subnets"], parts: &[("routes", &PLAIN)] };
const SUBNET: Shape = Shape {
    read_only: &[
        "ipConfigurations",
        "ipConfigurationProfiles",
        "privateEndpoints",
        "resourceNavigationLinks",
        "serviceAssociationLinks",
        "purpose",
    ],
    parts: &[],
};

/// The documents of other kinds do not grow with the cluster, and go as they are.
pub fn body(kind: Kind, document: &Document) -> Document {
    let shape = match kind {
        Kind::LoadBalancer => &BALANCER,
        Kind::Pool => &POOL,
        Kind::SecurityGroup => &SECURITY_GROUP,
        Kind::RouteTable => &ROUTE_TABLE,
        Kind::Subnet => &SUBNET,
        _ => return document.clone(),
    };
    strip(shape, document).unwrap_or_else(|_| document.clone())
}

fn strip(shape: &Shape, document: &Document) -> serde_json::Result<Document> {
    let mut outer: RawObject = document.parse()?;
    outer.remove(&["etag", "type"]);
    if let Some(mut properties) = outer.take::<Option<RawObject>>("properties")? {
        properties.remove(shape.read_only);
        properties.remove(&["provisioningState"]);
        for (collection, shape) in shape.parts {
            let Some(mut parts) = properties.take::<Option<Vec<Document>>>(collection)? else { continue };
            if *collection == ADDRESSES {
                parts = parts.iter().filter_map(|entry| address(entry).transpose()).collect::<Result<_, _>>()?;
            }
            let parts: Vec<Document> = parts.iter().map(|part| strip(shape, part)).collect::<Result<_, _>>()?;
            properties.set(collection, &parts);
        }
        outer.set("properties", &properties);
    }
    Ok(Document::of(&outer))
}

/// `None` for an entry that only mirrors a NIC's membership. Nothing refers to the others, so they need no ID.
fn address(entry: &Document) -> serde_json::Result<Option<Document>> {
    let mut entry: RawObject = entry.parse()?;
    entry.remove(&["id"]);
    let nic: Option<Document> =
        entry.clone().take::<RawObject>("properties")?.take("networkInterfaceIPConfiguration")?;
    Ok(nic.is_none().then(|| Document::of(&entry)))
}
