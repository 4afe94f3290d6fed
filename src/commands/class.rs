//! The Services that a command passes over, as they are of another class.

use k8s_openapi::api::core::v1::Service;

/// The class that the Helm chart serves.
pub const USUAL: &str = "azlb/standard";

pub fn is_load_balancer(service: &Service) -> bool {
    service.spec.as_ref().is_some_and(|spec| spec.type_.as_deref() == Some("LoadBalancer"))
}

pub fn of(service: &Service) -> Option<&str> {
    service.spec.as_ref()?.load_balancer_class.as_deref()
}

/// Whether its name says that some azlb is to serve it.
pub fn is_azlb(class: &str) -> bool {
    class.starts_with("azlb/")
}
