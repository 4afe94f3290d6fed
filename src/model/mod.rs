//! The vocabulary that every other module shares. Nothing here performs I/O.

mod document;
mod error;
mod id;
mod limit;
mod memory;
mod net;
mod node;
mod node_detail;
mod node_edit;
mod owner;
mod problem;
mod record;
pub mod resource;
mod selector;
mod service;
mod sign_in;
mod tags;
mod text;

pub use document::{Document, Precondition, RawObject};
pub use error::{ArmError, ErrorClass};
pub use id::{Collection, InvalidId, Kind, ResourceGroup, ResourceId};
pub use limit::{Limit, Usage};
pub use memory::{Leftover, Memory, NodeMemory, Retainer, ServiceMemory};
pub use net::{Family, Protocol, is_private};
pub use node::{EXCLUDE_LABEL, EndpointSlice, Namespace, Node, Provider};
pub use node_detail::{NodeDetail, Taint};
pub use node_edit::{NodeAction, NodeEdit};
pub use owner::{Owner, SHARED_PROBE, tag};
pub use problem::Problem;
pub use record::{Record, Role};
pub use selector::{Labels, Requirement, Selector, is_dns_name, is_label_key};
pub use service::{Base, Condition, ServiceKey};
pub use sign_in::SignIn;
pub use tags::Tags;
pub use text::{misspelt_class, printable};
