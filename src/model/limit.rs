//! The limits of Azure that a growing cluster runs into.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum Limit {
    /// Across the public and the internal load balancer, since a node is behind both.
    RulesPerNode,
    Frontends,
    Rules,
    PoolMembers,
    /// Rules times the members of their pools, on one frontend and on one load balancer.
    PairsPerFrontend,
    Pairs,
    PrivateLinks,
    SecurityRules,
    /// These two are summed over all rules.
    SecuritySources,
    SecurityDestinations,
}

impl Limit {
    pub const fn most(self) -> usize {
        self.row().1
    }

    /// Its label in metrics and JSON.
    pub const fn name(self) -> &'static str {
        self.row().0
    }

    const fn row(self) -> (&'static str, usize) {
        match self {
            Self::RulesPerNode => ("rules_per_node", 300),
            Self::Frontends => ("frontends", 600),
            Self::Rules => ("rules", 1500),
            Self::PoolMembers => ("pool_members", 5000),
            Self::PairsPerFrontend => ("pairs_per_frontend", 10_000),
            Self::Pairs => ("pairs", 500_000),
            Self::PrivateLinks => ("private_links", 8),
            Self::SecurityRules => ("security_rules", 1000),
            Self::SecuritySources => ("security_sources", 4000),
            Self::SecurityDestinations => ("security_destinations", 4000),
        }
    }
}

impl From<Limit> for &str {
    fn from(limit: Limit) -> Self {
        limit.name()
    }
}

/// How much of a limit is used where it is used most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Usage {
    pub limit: Limit,
    pub used: usize,
    pub most: usize,
}

impl Usage {
    /// At 80%, where the alert fires.
    pub fn is_near(&self) -> bool {
        self.used * 5 >= self.most * 4
    }
}
