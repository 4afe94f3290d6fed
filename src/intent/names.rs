//! What rules and probes are called in Azure.

use crate::model::{Base, Owner, Protocol};

/// Names the rules and probes of one Service in one family.
pub struct Names<'a> {
    pub owner: &'a Owner,
    pub base: Base,
    pub subnet: Option<&'a str>,
    pub second: bool,
}

impl Names<'_> {
    pub fn of(&self, protocol: Protocol, port: u16) -> String {
        self.owner.rule(self.base, self.subnet, protocol, port, self.second)
    }
}
