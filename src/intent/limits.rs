//! What a Service clearly no longer allows, however invalid the rest of it is.

use k8s_openapi::api::core::v1::ServiceSpec;

use super::annotations as known;
use super::reader::Reader;
use super::service::{Intent, Limits};

/// `doubtful` is the intent that came with errors, of which only the ports and the access are to be trusted.
pub fn parse_limits(spec: &ServiceSpec, doubtful: Intent, reader: &Reader<'_>) -> Limits {
    // Neither Kubernetes nor a user leaves out every port: this is a spec that could not be decoded.
    let listed = spec.ports.as_ref().map_or(0, Vec::len);
    if listed == 0 {
        return Limits::default();
    }
    let may_use_ha_ports = reader.has(&known::HA_PORTS) && reader.peek(&known::HA_PORTS) != Some(false);
    let mut ports = doubtful.ports;
    let are_all_read = ports.len() == listed;
    ports.retain(|port| reader.peek(&known::PORT_NO_RULE.of_port(port.port)) != Some(true));
    Limits {
        ports: (are_all_read && !may_use_ha_ports).then_some(ports),
        access: doubtful.access,
        internal: reader.peek(&known::INTERNAL) == Some(true),
    }
}
