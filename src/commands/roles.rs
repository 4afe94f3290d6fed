//! Whether an identity's roles allow what a controller has to do, and the `az` lines that mend them.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Service;
use serde::Serialize;
use uuid::Uuid;

use crate::azure::{HttpArmClient, Permission};
use crate::config::{PoolKind, Settings};
use crate::intent::{self, Goal};
use crate::model::{ArmError, Kind, Node};

/// Whose roles are meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Identity {
    /// Whoever the command signed in as, with its object ID if that is known.
    Caller(Option<Uuid>),
    Other(Uuid),
}

/// Actions by the ID of the group or resource at which they are needed.
#[derive(Default)]
pub struct Needs(BTreeMap<String, BTreeSet<String>>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Gap {
    pub scope: String,
    pub actions: Vec<String>,
    /// Assigns a built-in role that has them.
    pub remedy: String,
}

impl Needs {
    /// `verbs` are separated by spaces.
    pub fn add(&mut self, scope: &str, kind: Kind, verbs: &str) {
        let provider = if kind.is_compute() { "Microsoft.Compute" } else { "Microsoft.Network" };
        let actions = verbs.split(' ').map(|verb| format!("{provider}/{}/{verb}", kind.type_name()));
        self.0.entry(scope.to_lowercase()).or_default().extend(actions);
    }

    /// Leaves the security group out where Services are served, or can only be, that all do without it.
    pub fn narrowed(mut self, settings: &Settings, objects: &[Service]) -> Self {
        let mut services: Vec<_> = objects.iter().filter_map(|object| intent::parse(object, settings)).collect();
        services.retain(|service| service.goal != Goal::Foreign);
        if (settings.policy.forbids_public || !services.is_empty())
            && !services.iter().any(|it| it.needs_security_group)
        {
            self.0.remove(settings.security_group.folded());
        }
        self
    }

    /// What every Service takes. A private link, a prefix or an address in another group takes more.
    pub fn of_controller(settings: &Settings, nodes: &[Node]) -> Self {
        let mut needs = Self::default();
        let (balancers, by_nic) = (settings.balancer_group.as_str(), settings.pool_kind == PoolKind::Nics);
        needs.add(balancers, Kind::LoadBalancer, "read write delete");
        needs.add(balancers, Kind::Pool, if by_nic { "join/action" } else { "read write" });
        needs.add(settings.public_ip_group.as_str(), Kind::PublicIp, "read write delete join/action");
        needs.add(settings.security_group.as_str(), Kind::SecurityGroup, "read write");
        if !by_nic {
            needs.add(settings.virtual_network.as_str(), Kind::VirtualNetwork, "joinLoadBalancer/action");
        }
        if let Some(subnet) = settings.subnet_id(None) {
            needs.add(subnet.as_str(), Kind::Subnet, "read join/action");
        }
        if let Some(table) = settings.controllers.routes.as_ref().and_then(|routes| routes.table.as_ref()) {
            needs.add(table.as_str(), Kind::RouteTable, "read write");
        }
        let verbs = if by_nic { "read write" } else { "read" };
        for (group, kind) in
            nodes.iter().filter_map(Node::vm).map(|vm| (vm.group(), vm.kind())).collect::<BTreeSet<_>>()
        {
            if kind == Kind::Instance {
                needs.add(group.as_str(), Kind::ScaleSet, verbs);
                needs.add(group.as_str(), Kind::Instance, verbs);
            } else {
                needs.add(group.as_str(), Kind::Vm, "read");
                needs.add(group.as_str(), Kind::Nic, verbs);
            }
        }
        needs
    }

    /// Sees neither deny assignments nor conditions.
    pub async fn gaps(&self, arm: &HttpArmClient, identity: Identity) -> Result<Vec<Gap>, ArmError> {
        let granted = try_join_all(self.0.keys().map(async |scope| match identity {
            Identity::Caller(_) => arm.own_permissions(scope).await,
            Identity::Other(principal) => arm.permissions_of(principal, scope).await,
        }));
        let assignee = match identity {
            Identity::Caller(Some(principal)) | Identity::Other(principal) => principal.to_string(),
            Identity::Caller(None) => "OBJECT_ID".to_owned(),
        };
        let mut gaps = Vec::new();
        for ((scope, actions), granted) in self.0.iter().zip(granted.await?) {
            let mut by_role = BTreeMap::<_, Vec<String>>::new();
            for action in actions.iter().filter(|action| !granted.iter().any(|role| allows(role, action))) {
                by_role.entry(role_with(action)).or_default().push(action.clone());
            }
            gaps.extend(by_role.into_iter().map(|(role, actions)| Gap {
                scope: scope.clone(),
                actions,
                remedy: format!(
                    "az role assignment create --assignee-object-id {assignee} --assignee-principal-type \
                     ServicePrincipal --role '{role}' --scope '{}'",
                    scope.replace('\'', r"'\''")
                ),
            }));
        }
        Ok(gaps)
    }
}

impl Gap {
    /// Such as `networkSecurityGroups/write on nsg`.
    pub fn summary(&self) -> String {
        let actions = self.actions.iter().map(|action| action.split_once('/').map_or(&**action, |(_, rest)| rest));
        format!("{} on {}", actions.collect::<Vec<_>>().join(", "), self.scope.rsplit('/').next().unwrap_or_default())
    }
}

fn allows(role: &Permission, action: &str) -> bool {
    let action = action.to_lowercase();
    let matches = |pattern: &String| {
        let pattern = pattern.to_lowercase();
        let Some((first, rest)) = pattern.split_once('*') else { return pattern == action };
        let (between, last) = rest.rsplit_once('*').unwrap_or(("", rest));
        let middle = action.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
        middle
            .and_then(|middle| between.split('*').try_fold(middle, |left, part| Some(left.split_once(part)?.1)))
            .is_some()
    };
    role.actions.iter().any(matches) && !role.not_actions.iter().any(matches)
}

fn role_with(action: &str) -> &'static str {
    match (action.starts_with("Microsoft.Network/"), action.ends_with("/read")) {
        (true, _) => "Network Contributor",
        (false, true) => "Reader",
        (false, false) => "Virtual Machine Contributor",
    }
}
