//! Whether a Node belongs in a pool, as far as Kubernetes alone can tell.

use std::fmt;

use crate::config::{PoolKind, Settings};
use crate::model::resource::Skip;
use crate::model::{EXCLUDE_LABEL, Node, Provider};

const MANAGED_LABEL: &str = "kubernetes.azure.com/managed";
const GROUP_LABEL: &str = "kubernetes.azure.com/resource-group";
/// The values that Kubernetes reads as false. Any other excludes, the empty one too.
const FALSE: [&str; 6] = ["false", "False", "FALSE", "f", "F", "0"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Eligibility {
    In,
    /// It is neither added nor removed.
    Idle(Reason),
    Out(Reason),
}

/// Why a node is not put in a pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    ExcludeLabel,
    Unmanaged,
    Filtered,
    NotAzure,
    NoProviderId,
    OtherGroup,
    ControlPlane,
    Leaving,
    Deleted,
    Machine(Skip),
    Stopped,
    NoAddress,
    OutsideNetwork,
    OtherBalancer,
    ForeignBalancer,
    NotSelected,
    NoEndpoint,
    PoolFull,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ExcludeLabel => write!(f, "it has the label {EXCLUDE_LABEL}"),
            Self::Unmanaged => write!(f, "it has the label {MANAGED_LABEL}=false"),
            Self::Filtered => f.write_str("it does not match --node-filter-requirements"),
            Self::NotAzure => f.write_str("its providerID names no Azure VM"),
            Self::NoProviderId => f.write_str("it has no providerID yet"),
            Self::OtherGroup => write!(f, "its label {GROUP_LABEL} names another group"),
            Self::ControlPlane => f.write_str("it is a control-plane node"),
            Self::Leaving => f.write_str("it is about to be deleted"),
            Self::Deleted => f.write_str("its Node was deleted"),
            Self::Machine(skip) => skip.fmt(f),
            Self::Stopped => f.write_str("its instance is stopped or deallocated"),
            Self::NoAddress => f.write_str("it has no usable address of this family"),
            Self::OtherBalancer => f.write_str("it is behind another load balancer"),
            Self::OutsideNetwork => f.write_str("its address lies outside the virtual network"),
            Self::ForeignBalancer => f.write_str(
                "its NIC is behind somebody else's load balancer, and Azure allows one public and one internal \
                 Standard one. Take it out of that one, or name that one in loadBalancerName",
            ),
            Self::NotSelected => f.write_str("it does not match azlb/node-selector"),
            Self::NoEndpoint => f.write_str("it holds no endpoint of the Service"),
            Self::PoolFull => f.write_str("the pool is full"),
        }
    }
}

/// `is_shared` says that somebody else's rule uses the pool, as where an installer put the API server behind it.
pub fn of(settings: &Settings, node: &Node, kind: PoolKind, is_shared: bool) -> Eligibility {
    let by_nic = kind == PoolKind::Nics;
    let is_in_other_group =
        || node.label(GROUP_LABEL).is_some_and(|it| !it.eq_ignore_ascii_case(settings.machine_group.name()));
    let reason = if node.label(EXCLUDE_LABEL).is_some_and(|value| !FALSE.contains(&value)) {
        Reason::ExcludeLabel
    } else if node.label(MANAGED_LABEL).is_some_and(|value| value.eq_ignore_ascii_case("false")) {
        Reason::Unmanaged
    } else if !settings.node_filter.matches(&node.labels) {
        Reason::Filtered
    } else if node.provider == Provider::Other {
        Reason::NotAzure
    } else if by_nic && is_in_other_group() {
        Reason::OtherGroup
    } else if node.is_control_plane() && settings.exclude_control_plane {
        Reason::ControlPlane
    } else if by_nic && node.leaving {
        // Its pods may still serve, but a write to a machine that is about to go can block the load balancer.
        Reason::Leaving
    } else if by_nic && node.provider == Provider::Unset {
        Reason::NoProviderId
    } else {
        return Eligibility::In;
    };
    let stays = by_nic && matches!(reason, Reason::ControlPlane | Reason::Leaving | Reason::NoProviderId);
    if stays || is_shared { Eligibility::Idle(reason) } else { Eligibility::Out(reason) }
}
