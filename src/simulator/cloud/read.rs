//! GET requests.

use serde_json::{Value, json};

use super::reply::{Refusal, Reply};
use super::request::{Request, Target};
use super::state::Cloud;
use super::store::Stored;
use super::view::{View, instance_nics};
use crate::model::{Kind, ResourceId};
use crate::simulator::json::{children, property};

impl Cloud {
    pub(super) fn read(&self, request: &Request) -> Result<Reply, Refusal> {
        request.require_version()?;
        let expanded = request.parameter("$expand").is_some_and(|what| what.eq_ignore_ascii_case("instanceView"));
        let view = View::new(&self.store, expanded || request.parameter("statusOnly") == Some("true"));
        let body = match &request.target {
            Target::Resource(id) => view.resource(id).ok_or_else(|| self.store.not_found(id))?,
            Target::Below(id, name) => self.read_below(request, &view, id, name)?,
            Target::List(kind, group) => {
                group.iter().try_for_each(|group| self.store.require_group(group))?;
                let in_scope = |stored: &&Stored| match group {
                    Some(group) => stored.id.group() == *group,
                    None => stored.id.subscription().eq_ignore_ascii_case(request.subscription()),
                };
                let show = |stored: &Stored| {
                    let mut shown = view.show(stored);
                    // A list has VMs' models or their instance views, never both.
                    if request.parameter("statusOnly").is_some() {
                        shown["properties"] = json!({ "instanceView": property(&shown, "instanceView") });
                    }
                    vec![shown]
                };
                self.page(request, self.store.all(*kind).filter(in_scope), show)
            }
            Target::Operation { number, result } => return self.poll(request, *number, *result),
            Target::ComputeProvider => json!({
                "namespace": "Microsoft.Compute",
                "resourceTypes": [{
                    "resourceType": "virtualMachines",
                    "locations": ["East US"],
                    "zoneMappings": [{ "location": "East US", "zones": self.behaviour.zones }],
                }],
            }),
            Target::Unknown => return Err(request.unsupported()),
        };
        Ok(Reply::new(200, body))
    }

    fn read_below(&self, request: &Request, view: &View<'_>, id: &ResourceId, name: &str) -> Result<Value, Refusal> {
        let stored = self.store.get(id).ok_or_else(|| self.store.not_found(id))?;
        let instances = self.store.all(Kind::Instance).filter(|instance| instance.id.is_inside(id));
        let parts = |collection| json!({ "value": children(&view.show(stored), collection) });
        Ok(match (id.kind(), name) {
            (Kind::Vm | Kind::Instance, "instanceview") => property(&stored.document, "instanceView").clone(),
            (Kind::ScaleSet, "virtualmachines") => self.page(request, instances, |instance| vec![view.show(instance)]),
            (Kind::ScaleSet, "networkinterfaces") => self.page(request, instances, instance_nics),
            (Kind::Instance, "networkinterfaces") => json!({ "value": instance_nics(stored) }),
            (Kind::LoadBalancer, "backendaddresspools") => parts("backendAddressPools"),
            (Kind::VirtualNetwork, "subnets") => parts("subnets"),
            (Kind::PrivateLink, "privateendpointconnections") => parts("privateEndpointConnections"),
            _ => return Err(request.unsupported()),
        })
    }

    fn page<'a>(
        &self,
        request: &Request,
        resources: impl Iterator<Item = &'a Stored>,
        show: impl Fn(&Stored) -> Vec<Value>,
    ) -> Value {
        let after = request.parameter("$skiptoken").unwrap_or_default();
        let listed = |stored: &&Stored| stored.created.is_none_or(|at| at.elapsed() >= self.behaviour.list_lag);
        let mut rest = resources.filter(|stored| stored.id.folded() > after).filter(listed);
        let page: Vec<&Stored> = rest.by_ref().take(self.behaviour.page_size.max(1)).collect();
        let mut body = json!({});
        body["value"] = page.iter().flat_map(|stored| show(stored)).collect();
        if let (Some(last), Some(_)) = (page.last(), rest.next()) {
            body["nextLink"] = request.next_link(last.id.folded()).into();
        }
        body
    }
}
