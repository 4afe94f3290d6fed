//! The health probe of each rule.

use super::annotations::{self as known, Annotation};
use super::finding::{Severity, UNCLEAR};
use super::form::{self, PortReference};
use super::names::Names;
use super::reader::{Reader, Unreadable};
use super::spec::{PORTS, SpecPort};
use super::{Probe, ProbeProtocol};
use crate::config::SharedProbe;
use crate::model::{Protocol, SHARED_PROBE};

const KUBE_PROXY_PORT: u16 = 10256;
const KUBE_PROXY_PATH: &str = "/healthz";
/// Azure wants the interval times the threshold below this many seconds.
const DETECTION_LIMIT: u16 = 120;

/// What a Service's probes ask.
#[derive(Clone, Copy)]
pub enum Mode<'a> {
    /// Each TCP port's node port.
    PerPort,
    /// Whether the node has an endpoint, on this `healthCheckNodePort`.
    Local(u16),
    /// Whether the node is healthy, once for the whole load balancer.
    Shared(&'a SharedProbe),
}

pub struct Probes<'a> {
    pub mode: Mode<'a>,
    pub ports: &'a [SpecPort<'a>],
}

impl Probes<'_> {
    pub fn for_port(
        &self,
        port: &SpecPort<'_>,
        rule: &str,
        names: &Names<'_>,
        reader: &mut Reader<'_>,
    ) -> Option<Probe> {
        let has_own = match self.mode {
            Mode::PerPort => true,
            Mode::Local(_) => reader.has(&known::PORT_PROBE_PORT.of_port(port.port.port)),
            Mode::Shared(_) => false,
        };
        if has_own && port.port.protocol == Protocol::Tcp {
            Some(self.own(port, rule, reader))
        } else {
            self.common(names, reader)
        }
    }

    pub fn for_all_ports(&self, rule: &str, names: &Names<'_>, reader: &mut Reader<'_>) -> Option<Probe> {
        self.common(names, reader).or_else(|| {
            let first = self.ports.iter().find(|port| port.port.protocol == Protocol::Tcp)?;
            Some(self.own(first, rule, reader))
        })
    }

    /// The probe that serves every port of the Service, where there is one.
    fn common(&self, names: &Names<'_>, reader: &mut Reader<'_>) -> Option<Probe> {
        match self.mode {
            Mode::PerPort => None,
            Mode::Local(port) => {
                let timing = timing(port, reader);
                Some(fixed_http(names.of(Protocol::Tcp, port), port, KUBE_PROXY_PATH, timing, reader))
            }
            Mode::Shared(SharedProbe { port, path }) => {
                let timing = (known::PROBE_INTERVAL.default_value(), known::PROBE_COUNT.default_value());
                Some(fixed_http(SHARED_PROBE.to_owned(), *port, path, timing, reader))
            }
        }
    }

    fn own(&self, port: &SpecPort<'_>, name: &str, reader: &mut Reader<'_>) -> Probe {
        let (interval_seconds, threshold) = timing(port.port.port, reader);
        let Some(target) = self.target(port, reader) else {
            return fixed_http(
                name.to_owned(),
                KUBE_PROXY_PORT,
                KUBE_PROXY_PATH,
                (interval_seconds, threshold),
                reader,
            );
        };
        let protocol = protocol(port, reader);
        let path = (protocol != ProbeProtocol::Tcp).then(|| path(port, reader));
        Probe { name: name.to_owned(), protocol, port: target, path, interval_seconds, threshold }
    }

    /// The port on the nodes. `None` if that would be a node port, and there is none.
    fn target(&self, port: &SpecPort<'_>, reader: &mut Reader<'_>) -> Option<u16> {
        let annotation = known::PORT_PROBE_PORT.of_port(port.port.port);
        match reader.get(&annotation) {
            None => port.target,
            Some(PortReference::Number(number)) => {
                self.ports.iter().find(|other| other.port.port == number).map_or(Some(number), |other| other.target)
            }
            Some(PortReference::Name(name)) => {
                let named = self.ports.iter().find(|other| other.name.eq_ignore_ascii_case(&name));
                if named.is_none() {
                    let allowed = annotation.entry.allowed;
                    reader.refuse(annotation.key(), format!("the Service has no port named \"{name}\"; use {allowed}"));
                }
                named.unwrap_or(port).target
            }
        }
    }
}

/// A probe whose protocol and path no annotation changes.
fn fixed_http(name: String, port: u16, path: &str, timing: (u16, u16), reader: &mut Reader<'_>) -> Probe {
    reader.excuse(&known::PROBE_PROTOCOL, |asked| asked == ProbeProtocol::Http);
    reader.excuse(&known::PROBE_PATH, |asked| asked == path);
    let (interval_seconds, threshold) = timing;
    Probe { name, protocol: ProbeProtocol::Http, port, path: Some(path.to_owned()), interval_seconds, threshold }
}

/// The annotation that decides: the port's if it has one, or else the Service's.
fn deciding<T>(of_port: Annotation<T>, of_service: Annotation<T>, reader: &mut Reader<'_>) -> Annotation<T> {
    if !reader.has(&of_port) {
        return of_service;
    }
    reader.excuse(&of_service, |_| true);
    of_port
}

fn protocol(port: &SpecPort<'_>, reader: &mut Reader<'_>) -> ProbeProtocol {
    let of_port = known::PORT_PROBE_PROTOCOL.of_port(port.port.port);
    if let Some(app_protocol) = port.app_protocol.filter(|_| !reader.has(&of_port)) {
        let protocol = (form::PROBE_PROTOCOL.parse)(app_protocol.trim()).unwrap_or(ProbeProtocol::Tcp);
        reader.excuse(&known::PROBE_PROTOCOL, |asked| asked == protocol);
        if protocol != ProbeProtocol::Tcp {
            advise_of_root_path(port, app_protocol, reader);
        }
        return protocol;
    }
    let annotation = deciding(of_port, known::PROBE_PROTOCOL, reader);
    reader.try_get(&annotation).unwrap_or(Ok(ProbeProtocol::Tcp)).unwrap_or_else(|Unreadable(why)| {
        reader.warn(UNCLEAR, annotation.key(), format!("{why}. The probe uses TCP meanwhile"));
        ProbeProtocol::Tcp
    })
}

fn advise_of_root_path(port: &SpecPort<'_>, app_protocol: &str, reader: &mut Reader<'_>) {
    let number = port.port.port;
    if !reader.has(&known::PORT_PROBE_PATH.of_port(number)) && !reader.has(&known::PROBE_PATH) {
        let message = format!(
            "appProtocol {app_protocol} makes Azure probe port {number} with GET /, and send no traffic unless that \
             returns 200; ingress-nginx returns 404. Set {} to a path that does, such as /healthz",
            known::PROBE_PATH.key()
        );
        reader.report(Severity::Advice, "ProbeOfRootPath", PORTS, message);
    }
}

fn path(port: &SpecPort<'_>, reader: &mut Reader<'_>) -> String {
    let annotation = deciding(known::PORT_PROBE_PATH.of_port(port.port.port), known::PROBE_PATH, reader);
    reader.get_or_default(&annotation)
}

/// Interval and threshold.
fn timing(port: u16, reader: &mut Reader<'_>) -> (u16, u16) {
    let of_interval = deciding(known::PORT_PROBE_INTERVAL.of_port(port), known::PROBE_INTERVAL, reader);
    let of_count = deciding(known::PORT_PROBE_COUNT.of_port(port), known::PROBE_COUNT, reader);
    let (interval, count) = (reader.get_or_default(&of_interval), reader.get_or_default(&of_count));
    if interval * count >= DETECTION_LIMIT {
        let message = format!(
            "{interval} seconds times {count} probes ({}) must be under {DETECTION_LIMIT}; lower one of them",
            of_count.key()
        );
        reader.refuse(of_interval.key(), message);
    }
    (interval, count)
}
