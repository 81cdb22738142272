//! What every controller looks up on the hub in the same way, and the indexes behind that.
//!
//! Each function reads through a [`View`](flotilla_runtime::View), and so subscribes to what it
//! reads. An index that only one controller needs is in that controller's crate.
//!
//! [`CONVENTIONS`] tell the runtime what sets Karmada's kinds apart. Two small controllers belong to
//! no role, and so are here: [`Unwind`], and the one that connects to the members.

mod condition;
mod conventions;
mod credentials;
mod definitions;
mod identity;
mod installation;
mod lag;
mod leaving;
mod policies;
mod templates;
mod tenants;
mod unwind;
mod versions;

pub use condition::write_condition;
pub use conventions::CONVENTIONS;
pub use definitions::{converts_by_renaming, interpreter, rules, schema_defaults};
pub use identity::{Hub, hub};
pub use installation::{is_installed, is_installed_live};
pub use lag::is_up_to_date;
pub use leaving::Leaving;
pub use policies::{candidate_policies, candidate_policies_given};
pub use templates::{
    Needs, OfKind, OfTemplate, Template, as_binding, bindings, key_of_binding, template,
    template_as, works,
};
pub use tenants::{has_tenants, is_beyond_a_tenant, is_reserved};
pub use unwind::Unwind;
pub use versions::{hub_kind, hub_kind_as, hub_versions};
