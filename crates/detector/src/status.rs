//! The status of policies and scripts: whether each can do its job, and if not, why.

mod customization;
mod overrides;
mod propagation;
mod ready;
mod selection;
#[cfg(test)]
mod tests;

pub(crate) use customization::CustomizationStatus;
pub(crate) use overrides::OverrideStatus;
pub(crate) use propagation::PropagationStatus;
