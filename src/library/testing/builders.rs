//! What a test adds to the simulated Azure.

use crate::simulator as inner;

/// A VM for [`Azure::add_vm`](super::Azure::add_vm).
#[derive(Clone, Debug)]
#[must_use]
pub struct Vm(pub(super) inner::Vm);

impl Vm {
    /// A running VM with one NIC, `<name>-nic`.
    pub fn named(name: &str) -> Self {
        Self(inner::Vm::named(name))
    }

    /// Gives its primary NIC another name.
    pub fn nic(self, name: &str) -> Self {
        Self(inner::Vm { nic: name.to_owned(), ..self.0 })
    }

    /// Gives it an IPv6 address too.
    pub fn dual_stack(self) -> Self {
        Self(inner::Vm { dual_stack: true, ..self.0 })
    }
}

/// A scale set for [`Azure::add_scale_set`](super::Azure::add_scale_set).
#[derive(Clone, Debug)]
#[must_use]
pub struct ScaleSet {
    pub(super) model: inner::ScaleSet,
    pub(super) instances: usize,
}

impl ScaleSet {
    /// A uniform scale set with one instance.
    pub fn named(name: &str) -> Self {
        Self { model: inner::ScaleSet::named(name), instances: 1 }
    }

    /// Gives it this many instances.
    pub fn instances(self, instances: usize) -> Self {
        Self { instances, ..self }
    }

    /// Makes it flexible, so that its machines are VMs with NICs of their own.
    pub fn flexible(self) -> Self {
        Self { model: inner::ScaleSet { flexible: true, ..self.model }, ..self }
    }
}

/// Something that goes wrong once, with the next request that matches. For [`Azure::inject`](super::Azure::inject).
#[derive(Clone, Debug)]
#[must_use]
pub struct Fault(pub(super) inner::Fault);

impl Fault {
    /// A request is refused with this HTTP status and error code, and has no effect.
    pub fn refuse(status: u16, code: &str) -> Self {
        Self(inner::Fault::refuse(status, code))
    }

    /// A write is accepted, and its operation ends as `Failed` with this error code.
    pub fn fail_operation(code: &str) -> Self {
        Self(inner::Fault::fail_operation(code))
    }

    /// A write goes ahead, and no reply comes.
    pub fn lose_reply() -> Self {
        Self(inner::Fault::lose_reply())
    }

    /// Only where the URL's path holds this text, in any letter case.
    pub fn path(self, text: &str) -> Self {
        Self(self.0.path(text))
    }

    /// Only for writes.
    pub fn writes(self) -> Self {
        Self(self.0.writes())
    }

    /// For every request that matches, until the faults are cleared.
    pub fn always(self) -> Self {
        Self(self.0.always())
    }
}
