//! The status of policies and scripts: whether each can do its job, and if not, why.

mod customization;
mod overrides;
mod propagation;
mod ready;
mod selection;
#[cfg(test)]
mod tests;

pub(crate) use customization::customization_status;
pub(crate) use overrides::override_status;
pub(crate) use propagation::PropagationStatus;
