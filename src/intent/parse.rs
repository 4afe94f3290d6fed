//! Decides whose a Service is, and puts its intent together.

use std::sync::LazyLock;

use k8s_openapi::api::core::v1::{Service as Object, ServiceSpec};
use md5::{Digest, Md5};

use super::annotations as known;
use super::finding::{Finding, Severity, UNCLEAR};
use super::names::Names;
use super::policy::{Governed, names_sources};
use super::probe::{Mode, Probes};
use super::reader::{Reader, Unreadable};
use super::rule::Rules;
use super::{Exposure, Goal, Intent, Invalid, Recorded, Service, access, address, limits, private_link, spec, unread};
use crate::config::{Policy, PoolKind, ReclaimPolicy, Settings};
use crate::model::{Base, Condition, Labels, Owner, Problem, Record, Selector, ServiceKey, misspelt_class};

/// Keeps one Service from flooding the cluster with Events, or overflowing its condition.
const MOST_PROBLEMS: usize = 20;

static NO_ANNOTATIONS: Labels = Labels::new();
static NO_SPEC: LazyLock<ServiceSpec> = LazyLock::new(ServiceSpec::default);

/// `None` for a Service that has nothing to do with load balancers.
pub fn parse(object: &Object, settings: &Settings) -> Option<Service> {
    let source = Source::new(object, &settings.owner, Some(settings), &settings.policy);
    let metadata = &object.metadata;
    let status = object.status.as_ref();
    let condition = status.and_then(|status| status.conditions.as_ref()?.iter().find(|c| c.type_ == Condition::TYPE));
    let is_anothers = source.is_load_balancer() && !source.is_ours();
    // Other controllers use the finalizer that goes with no class. Only our condition shows that we put it there.
    let may_be_theirs = is_anothers && settings.owner.class().is_none() && condition.is_none();
    let has_finalizer =
        !may_be_theirs && metadata.finalizers.as_ref().is_some_and(|all| all.contains(&settings.owner.finalizer()));
    let handed_over = is_anothers && has_finalizer;
    let record = source.parse_record();
    // `kubectl replace` can change the type and drop the finalizer at once. It leaves the status.
    let has_left = !source.is_load_balancer() && (has_finalizer || matches!(record, Recorded::Present(_)));
    if !source.is_load_balancer() && !has_left {
        return None;
    }

    let mut reader = Reader::new(&source.governed.annotations);
    let selection = address::parse_selection(source.spec, &spec::families(source.spec), &reader);
    let paused = parse_paused(&mut reader);
    let reclaim_policy = parse_reclaim_policy(&mut reader).unwrap_or(settings.default_reclaim_policy);
    let wanted = source.is_ours() && metadata.deletion_timestamp.is_none();
    let intent = wanted.then(|| source.parse_intent(&mut reader));
    let findings = source.governed.attribute(reader.take_findings());
    let goal = match intent {
        Some(intent) => match refusal(&findings) {
            None => Goal::Serve(Box::new(intent)),
            Some(problem) => {
                Goal::Invalid(Box::new(Invalid { problem, limits: limits::parse_limits(source.spec, intent, &reader) }))
            }
        },
        None if source.is_ours() || handed_over || has_left => Goal::Release,
        None => Goal::Foreign,
    };
    let warnings = match goal {
        Goal::Foreign => source.misspelt_class().into_iter().collect(),
        _ => problems(&findings, Severity::Warning),
    };

    // Kubernetes erased our addresses when the Service changed its type, as it must to change its class.
    let ingress = status.filter(|_| !handed_over).and_then(|status| status.load_balancer.as_ref()?.ingress.as_ref());
    // A public IP that it names must survive for the next controller. A private address must be free for it.
    let names_address = selection.is_pinned();
    let passes_address_on = handed_over && names_address && reader.peek(&known::INTERNAL) != Some(true);
    Some(Service {
        key: key_of(object),
        uid: metadata.uid.clone().unwrap_or_default(),
        base: source.base(),
        resource_version: metadata.resource_version.clone().unwrap_or_default(),
        created: metadata.creation_timestamp.as_ref().map_or(0, |time| time.0.as_second()),
        labels: metadata.labels.clone().unwrap_or_default(),
        has_finalizer,
        handed_over,
        published: ingress.into_iter().flatten().filter_map(|entry| entry.ip.as_ref()?.parse().ok()).collect(),
        condition: condition.map(|condition| Condition {
            ready: condition.status == "True",
            reason: condition.reason.clone(),
            message: condition.message.clone(),
        }),
        record,
        is_internal_by_default: source.governed.is_internal_by_default(),
        needs_security_group: goal != Goal::Foreign
            && (source.governed.is_public
                || names_sources(source.spec, &reader)
                || matches!(&goal, Goal::Serve(intent) if !intent.is_internal())),
        goal,
        paused,
        retain: reclaim_policy == ReclaimPolicy::Retain || passes_address_on,
        selection,
        warnings,
    })
}

/// The default annotations that a Service is served with.
pub fn applied_defaults(object: &Object, settings: &Settings) -> Labels {
    let source = Source::new(object, &settings.owner, Some(settings), &settings.policy);
    let own = object.metadata.annotations.as_ref().unwrap_or(&NO_ANNOTATIONS);
    source.governed.annotations.into_owned().into_iter().filter(|(key, _)| !own.contains_key(key)).collect()
}

/// Everything there is to say about a Service, the gravest first. `None` if it is not this owner's to serve.
///
/// Without `settings`, whatever some cluster could serve passes.
pub fn review(object: &Object, owner: &Owner, settings: Option<&Settings>, policy: &Policy) -> Option<Vec<Finding>> {
    let source = Source::new(object, owner, settings, policy);
    source.is_ours().then(|| {
        let mut reader = Reader::new(&source.governed.annotations);
        parse_paused(&mut reader);
        parse_reclaim_policy(&mut reader);
        source.parse_intent(&mut reader);
        source.governed.attribute(reader.take_findings())
    })
}

/// Likely mistakes in a Service that is served exactly as written. They are for a person who asks, and never Events.
pub fn advice(object: &Object, settings: &Settings) -> Vec<Problem> {
    problems(&review(object, &settings.owner, Some(settings), &settings.policy).unwrap_or_default(), Severity::Advice)
}

/// A manifest without a namespace counts as being in `default`.
pub fn key_of(object: &Object) -> ServiceKey {
    let metadata = &object.metadata;
    ServiceKey::new(metadata.namespace.as_deref().unwrap_or("default"), metadata.name.as_deref().unwrap_or_default())
}

fn problems(findings: &[Finding], severity: Severity) -> Vec<Problem> {
    findings.iter().filter(|finding| finding.severity == severity).take(MOST_PROBLEMS).map(Finding::problem).collect()
}

/// All errors in one problem.
fn refusal(findings: &[Finding]) -> Option<Problem> {
    let errors = problems(findings, Severity::Error);
    let messages: Vec<&str> = errors.iter().map(|error| error.message.as_str()).collect();
    errors.first().map(|first| Problem::new(first.reason, messages.join(". ")))
}

fn parse_paused(reader: &mut Reader<'_>) -> bool {
    reader.try_get(&known::PAUSED).unwrap_or(Ok(false)).unwrap_or_else(|Unreadable(why)| {
        reader.warn(UNCLEAR, known::PAUSED.key(), format!("{why}. The Service is paused meanwhile"));
        true
    })
}

fn parse_reclaim_policy(reader: &mut Reader<'_>) -> Option<ReclaimPolicy> {
    let Some(policy) = reader.try_get(&known::RECLAIM_POLICY) else {
        return reader
            .unread()
            .into_iter()
            .any(|(key, value)| unread::asks_to_retain(key, value))
            .then_some(ReclaimPolicy::Retain);
    };
    Some(policy.unwrap_or_else(|Unreadable(why)| {
        reader.warn(UNCLEAR, known::RECLAIM_POLICY.key(), format!("{why}. The address is retained meanwhile"));
        ReclaimPolicy::Retain
    }))
}

/// A Service, and what is known of the cluster that it is for.
struct Source<'a> {
    object: &'a Object,
    spec: &'a ServiceSpec,
    governed: Governed<'a>,
    owner: &'a Owner,
    settings: Option<&'a Settings>,
}

impl<'a> Source<'a> {
    fn new(object: &'a Object, owner: &'a Owner, settings: Option<&'a Settings>, policy: &Policy) -> Self {
        let annotations = object.metadata.annotations.as_ref().unwrap_or(&NO_ANNOTATIONS);
        let spec = object.spec.as_ref().unwrap_or(&NO_SPEC);
        Self { object, spec, governed: Governed::new(object, spec, annotations, owner, policy), owner, settings }
    }

    fn is_load_balancer(&self) -> bool {
        self.spec.type_.as_deref() == Some("LoadBalancer")
    }

    fn is_ours(&self) -> bool {
        self.is_load_balancer() && self.spec.load_balancer_class.as_deref() == self.owner.class()
    }

    /// Only while no controller has taken the Service.
    fn misspelt_class(&self) -> Option<Problem> {
        let (its, ours) = self.spec.load_balancer_class.as_deref().zip(self.owner.class())?;
        let why = misspelt_class(its, ours).filter(|_| self.object.metadata.finalizers.is_none())?;
        Some(Problem::new("MisspeltClass", format!("spec.loadBalancerClass: {why}. Create the Service again")))
    }

    /// A manifest has no UID yet, and its names must still differ from the next one's.
    fn base(&self) -> Base {
        match self.object.metadata.uid.as_deref() {
            None | Some("") => Base::from_uid(&format!("{:x}", Md5::digest(key_of(self.object).as_str()))),
            Some(uid) => Base::from_uid(uid),
        }
    }

    fn parse_record(&self) -> Recorded {
        let name = self.owner.record_condition();
        let conditions = self.object.status.iter().filter_map(|status| status.conditions.as_ref());
        let Some(condition) = conditions.flatten().find(|it| it.type_ == name) else { return Recorded::Absent };
        match Record::read(&condition.message, self.object.metadata.uid.as_deref().unwrap_or_default()) {
            Ok(record) => record.map_or(Recorded::Absent, Recorded::Present),
            Err(why) => Recorded::Unreadable(Problem::new(
                "UnreadableRecord",
                format!(
                    "its condition {name} cannot be read: {why}. Run the release that wrote it, or remove the \
                     condition to have azlb build it again"
                ),
            )),
        }
    }

    fn may_have_pools_of(&self, kind: PoolKind) -> bool {
        match self.settings {
            Some(settings) => settings.pool_kind == kind,
            None => self.owner.class().is_none() || kind == PoolKind::Addresses,
        }
    }

    /// The result holds only if `reader` ends up without errors.
    fn parse_intent(&self, reader: &mut Reader<'_>) -> Intent {
        let families = spec::families(self.spec);
        let ports = spec::parse_ports(self.spec, reader);
        let exposure = address::parse_exposure(self.spec, &families, self.owner, reader);
        let floating_ip = !reader.flag(&known::DISABLE_FLOATING_IP);
        let nic_pools = self.may_have_pools_of(PoolKind::Nics);
        let private_link = private_link::parse_private_link(&exposure, &families, floating_ip, nic_pools, reader);
        let mut intent = Intent {
            misspelt_address_key: None,
            exposure,
            families,
            ports: ports.iter().map(|port| port.port.clone()).collect(),
            rules: Vec::new(),
            floating_ip,
            access: access::parse_access(self.spec, reader),
            local: self.spec.external_traffic_policy.as_deref() == Some("Local"),
            node_selector: self.parse_node_selector(reader),
            balancers: self.parse_balancers(reader),
            private_link,
        };

        let probes = Probes { mode: self.probe_mode(&intent), ports: &ports };
        let subnet = match &intent.exposure {
            Exposure::Internal { subnet } => subnet.as_deref(),
            Exposure::Public(_) => None,
        };
        let rules_of = |&family| Rules {
            family,
            names: Names { owner: self.owner, base: self.base(), subnet, second: intent.is_second(family) },
            ports: &ports,
            probes: &probes,
            internal: intent.is_internal(),
            floating_ip,
            source_ip_affinity: self.spec.session_affinity.as_deref() == Some("ClientIP"),
            denies_others: intent.access.as_ref().is_some_and(|access| access.deny_others),
        };
        intent.rules = intent.families.iter().flat_map(|family| rules_of(family).parse(reader)).collect();

        spec::warn_of_lost_twins(&self.governed.annotations, &ports, reader);
        intent.misspelt_address_key = unread::report_unread(&ports, &intent, reader);
        self.governed.judge(&intent, reader);
        intent
    }

    fn probe_mode(&self, intent: &Intent) -> Mode<'a> {
        if !intent.local {
            return self
                .settings
                .and_then(|settings| settings.shared_probe.as_ref())
                .map_or(Mode::PerPort, Mode::Shared);
        }
        // Probes then carry the PROXY header too, which kube-proxy's health check cannot read.
        if intent.private_link.as_ref().is_some_and(|link| link.proxy_protocol) {
            return Mode::PerPort;
        }
        Mode::Local(self.spec.health_check_node_port.and_then(spec::port_number).unwrap_or(spec::UNALLOCATED))
    }

    fn parse_node_selector(&self, reader: &mut Reader<'_>) -> Option<Selector> {
        let selector = reader.get(&known::NODE_SELECTOR)?;
        if !self.may_have_pools_of(PoolKind::Addresses) {
            let message = "needs IP-based pools; remove it, or set loadBalancerBackendPoolConfigurationType to nodeIP";
            reader.refuse(known::NODE_SELECTOR.key(), message);
        }
        Some(selector)
    }

    fn parse_balancers(&self, reader: &mut Reader<'_>) -> Vec<String> {
        if self.settings.is_some_and(|settings| !settings.several_balancers) {
            return Vec::new();
        }
        let names = reader.get_or_default(&known::CONFIGURATIONS);
        if !names.is_empty() && address::is_pinned(self.spec, &spec::families(self.spec), reader) {
            let message = "conflicts with the pinned address, which decides the load balancer; remove one of the two";
            reader.refuse(known::CONFIGURATIONS.key(), message);
        }
        names
    }
}
