//! An explanation as JSON, which `docs/commands.md` describes.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::explanation::Explanation;
use super::remedies;
use crate::azure::MemberHealth;
use crate::plan::Progress;
use crate::plan::explain::{Entrance, Gate, Passage, Route, Seat, Seating};

impl Serialize for Explanation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let condition = self.condition.as_ref();
        let remedies = remedies::all(self).into_iter().map(|it| json!({ "text": it.text, "command": it.command }));
        let report = json!({
            "version": 1,
            "service": self.verdict.key.as_str(),
            "healthy": !self.has_findings(),
            "condition": condition.map(|it| json!({ "ready": it.ready, "reason": it.reason, "message": it.message })),
            "azureMatches": self.verdict.progress == Progress::Ready,
            "readyEndpoints": self.ready_endpoints,
            "frontends": self.entrances.iter().map(|it| self.frontend(it)).collect::<Value>(),
            "unchecked": self.unchecked,
            "remedies": remedies.collect::<Value>(),
        });
        report.serialize(serializer)
    }
}

impl Explanation {
    fn frontend(&self, entrance: &Entrance) -> Value {
        let nodes = |seats: &[Seat]| seats.iter().map(|seat| self.node(seat)).collect::<Value>();
        let pools = entrance.backends.iter().map(|it| json!({ "name": it.name, "nodes": nodes(&it.seats) }));
        json!({
            "address": entrance.address,
            "name": entrance.frontend,
            "loadBalancer": entrance.balancer.as_str(),
            "publicIp": entrance.public_ip.as_ref().map(|id| id.as_str()),
            "rules": entrance.routes.iter().map(|it| self.rule(it)).collect::<Value>(),
            "pools": pools.collect::<Value>(),
        })
    }

    fn rule(&self, route: &Route) -> Value {
        let member = |it: &MemberHealth| json!({ "node": self.name_of(it), "up": it.is_up, "reason": it.reason });
        json!({
            "port": route.port,
            "nodePort": route.node_port,
            "probe": route.probe,
            "security": route.gates.iter().map(gate).collect::<Value>(),
            "health": self.health.get(&route.id).map(|all| all.iter().map(member).collect::<Value>()),
        })
    }

    fn node(&self, seat: &Seat) -> Value {
        let (state, why) = match &seat.seating {
            Seating::In => ("in", self.unfit.get(&seat.node).copied()),
            Seating::Lingering(why) => ("in", Some(why.as_str())),
            Seating::Drained => ("drained", None),
            Seating::Joining => ("joining", None),
            Seating::Out(why) => ("out", Some(why.as_str())),
        };
        json!({ "name": seat.node, "state": state, "why": why })
    }
}

fn gate(gate: &Gate) -> Value {
    let (verdict, rule) = match &gate.passage {
        Passage::Allowed(rule) => ("allowed", Some(rule)),
        Passage::AllowedByDefault => ("allowed", None),
        Passage::Denied { rule, .. } => ("denied", Some(rule)),
        Passage::DeniedByDefault => ("denied", None),
        Passage::Narrowed(rule) | Passage::Partial(rule) => ("partial", Some(rule)),
        Passage::Widened(rule) => ("widened", Some(rule)),
    };
    json!({ "group": gate.group.as_str(), "sources": gate.sources, "verdict": verdict, "rule": rule })
}
