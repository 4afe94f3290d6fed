//! Load-balancing rules and probes: whether one is as wanted, and its document if not.
//!
//! Only the fields that azlb sets are compared, and an edit leaves the others in place.

use azure_mgmt_network::package_2024_03::models::load_balancing_rule_properties_format::LoadDistribution;
use azure_mgmt_network::package_2024_03::models::probe_properties_format::Protocol as AzureProbeProtocol;
use azure_mgmt_network::package_2024_03::models::{
    LoadBalancingRulePropertiesFormat, ProbePropertiesFormat, SubResource, TransportProtocol,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::part::{Part, PartEdit};
use crate::intent::{Probe, ProbeProtocol, Rule};
use crate::model::resource::{BalancingRule, HealthProbe};
use crate::model::{Document, ResourceId};
use crate::plan::json::set_field;
use crate::plan::service::case::ports;
use crate::plan::service::security::{Closing, Remainder};
use crate::plan::service::survey::Balancer;
use crate::plan::write::{Change, Impact, Verb};

pub fn describe_probe(probe: &Probe) -> String {
    let protocol = match probe.protocol {
        ProbeProtocol::Tcp => "TCP",
        ProbeProtocol::Http => "HTTP",
        ProbeProtocol::Https => "HTTPS",
    };
    format!("{protocol} check of node port {}{}", probe.port, probe.path.as_deref().unwrap_or_default())
}

/// A rule with its frontend and pool.
pub struct Placed<'r> {
    pub rule: &'r Rule,
    pub frontend: &'r str,
    pub pool: &'r str,
    pub disable_outbound_snat: bool,
}

impl Placed<'_> {
    fn distribution(&self) -> LoadDistribution {
        if self.rule.source_ip_affinity { LoadDistribution::SourceIp } else { LoadDistribution::Default }
    }

    pub fn is_met_by(&self, observed: &BalancingRule) -> bool {
        let (rule, spec) = (self.rule, &observed.spec);
        let probe = rule.probe.as_ref().map(|probe| probe.name.to_lowercase());
        observed.frontend.eq_ignore_ascii_case(self.frontend)
            && matches!(&observed.pools[..], [pool] if pool.eq_ignore_ascii_case(self.pool))
            && observed.probe == probe
            && spec.protocol == ports::transport(rule.protocol)
            && spec.frontend_port == i32::from(rule.frontend_port)
            && spec.backend_port.unwrap_or(0) == i32::from(rule.backend_port)
            && observed.is_floating() == rule.floating_ip
            && spec.idle_timeout_in_minutes.is_none_or(|minutes| minutes == i32::from(rule.idle_timeout_minutes))
            && *spec.load_distribution.as_ref().unwrap_or(&LoadDistribution::Default) == self.distribution()
            && spec.enable_tcp_reset.unwrap_or(false) == rule.tcp_reset
            && spec.disable_outbound_snat.unwrap_or(false) == self.disable_outbound_snat
    }

    pub fn document(&self, balancer: &Balancer, observed: Option<&BalancingRule>) -> Document {
        let rule = self.rule;
        let reference = |id: ResourceId| SubResource { id: Some(id.to_string()) };
        let spec = LoadBalancingRulePropertiesFormat {
            frontend_ip_configuration: Some(reference(balancer.frontend_id(self.frontend))),
            backend_address_pool: Some(reference(balancer.pool_id(self.pool))),
            probe: rule.probe.as_ref().map(|probe| reference(balancer.id.child("probes", &probe.name))),
            load_distribution: Some(self.distribution()),
            backend_port: Some(rule.backend_port.into()),
            idle_timeout_in_minutes: Some(rule.idle_timeout_minutes.into()),
            enable_floating_ip: Some(rule.floating_ip),
            enable_tcp_reset: rule.tcp_reset.then_some(true),
            disable_outbound_snat: Some(self.disable_outbound_snat),
            ..LoadBalancingRulePropertiesFormat::new(ports::transport(rule.protocol), rule.frontend_port.into())
        };
        merged(&rule.name, observed.map(|it| &it.raw), &spec, &["probe", "backendAddressPools", "enableTcpReset"])
    }
}

/// Removes a rule, and adds those that take over from it.
pub fn close(balancer: &Balancer, key: &str, closing: &Closing) -> Vec<PartEdit> {
    let edit = |name: &str, document, change| PartEdit { part: Part::Rule, name: name.to_owned(), document, change };
    let remains = closing.remains.iter().filter_map(|Remainder { name, protocol, port, backend_port }| {
        let mut spec: Value = balancer.rule(key)?.raw.parse::<Value>().ok()?.get_mut("properties")?.take();
        let is_tcp = *protocol == TransportProtocol::Tcp;
        let fields =
            [("protocol", json!(protocol)), ("frontendPort", json!(port)), ("backendPort", json!(backend_port))];
        for (field, value) in fields.into_iter().chain((!is_tcp).then_some(("enableTcpReset", json!(false)))) {
            set_field(&mut spec, field, Some(value));
        }
        let change =
            Change { verb: Verb::Add, what: format!("rule {name}"), impact: Impact::None, ..closing.change.clone() };
        Some(edit(name, Some(json!({"name": name, "properties": spec}).into()), change))
    });
    [edit(key, None, closing.change.clone())].into_iter().chain(remains).collect()
}

fn probe_spec(probe: &Probe) -> ProbePropertiesFormat {
    let protocol = match probe.protocol {
        ProbeProtocol::Tcp => AzureProbeProtocol::Tcp,
        ProbeProtocol::Http => AzureProbeProtocol::Http,
        ProbeProtocol::Https => AzureProbeProtocol::Https,
    };
    ProbePropertiesFormat {
        interval_in_seconds: Some(probe.interval_seconds.into()),
        probe_threshold: Some(probe.threshold.into()),
        request_path: probe.path.clone(),
        ..ProbePropertiesFormat::new(protocol, probe.port.into())
    }
}

pub fn is_probe_met_by(probe: &Probe, observed: &HealthProbe) -> bool {
    let (wanted, spec) = (probe_spec(probe), &observed.spec);
    let path = |spec: &ProbePropertiesFormat| spec.request_path.as_deref().unwrap_or_default().to_lowercase();
    (&wanted.protocol, wanted.port, wanted.interval_in_seconds, wanted.probe_threshold, path(&wanted))
        == (&spec.protocol, spec.port, spec.interval_in_seconds, spec.probe_threshold, path(spec))
}

pub fn probe_document(probe: &Probe, observed: Option<&HealthProbe>) -> Document {
    merged(&probe.name, observed.map(|it| &it.raw), &probe_spec(probe), &["requestPath"])
}

/// A part with these properties set, and those in `unless_set` gone unless they are among them.
pub fn merged(name: &str, observed: Option<&Document>, properties: &impl Serialize, unless_set: &[&str]) -> Document {
    let Some(observed) = observed else { return json!({"name": name, "properties": properties}).into() };
    observed.edited(|part| {
        let Some(spec) = part.get_mut("properties") else { return };
        unless_set.iter().for_each(|field| set_field(spec, field, None));
        if let Value::Object(fields) = json!(properties) {
            fields.into_iter().for_each(|(field, value)| set_field(spec, &field, Some(value)));
        }
    })
}
