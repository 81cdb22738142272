//! Resource types, keys, names, conditions and selectors.

mod amounts;
mod apportion;
mod binding;
mod binding_owner;
mod claim;
mod cluster;
mod companion;
pub mod conditions;
mod copy_state;
mod cpu_timer;
mod decision;
mod dependency;
mod digest;
mod event;
mod id;
pub mod install;
mod interpreter;
pub mod json_annotation;
pub mod keys;
mod kind;
mod left_data;
pub mod names;
mod nulls;
mod overrides;
mod policy;
mod policy_choice;
mod problem;
pub mod quantity;
mod reason;
mod rebalancer;
mod released;
mod revision;
pub mod selector;
mod skipped;
pub mod state;
mod taint;
mod target;
mod tenancy;
pub mod text;
pub mod time;
mod work;

pub use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
pub use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
    Condition, LabelSelector, ObjectMeta, OwnerReference, Time,
};

pub use amounts::{Amounts, InvalidAmount, PodResources, parse_amount};
pub use apportion::apportion;
pub use binding::*;
pub use claim::{Claim, Vacancy};
pub use cluster::*;
pub use companion::Following;
pub use copy_state::{Cause, CopyState, Delivery};
pub use cpu_timer::CpuTimer;
pub use decision::*;
pub use dependency::{Dependency, ORDERED, unorder_command};
pub use digest::{digest, digest_of_json};
pub use event::Event;
pub use id::{ObjectId, Uid, group_of};
pub use interpreter::*;
pub use kind::{Kind, Typed};
pub use left_data::LeftData;
pub use nulls::drop_nulls;
pub use overrides::*;
pub use policy::*;
pub use policy_choice::{PolicyMatch, choose_policy};
pub use problem::Problem;
pub use quantity::ResourceList;
pub use reason::{Reason, Severity};
pub use rebalancer::*;
pub use released::Released;
pub use selector::{
    ClusterAffinity, ClusterField, FieldRequirement, FieldSelector, Rank, ResourceSelector,
    SelectorError, SetOperator,
};
pub use skipped::{InvalidNamespacePattern, SkippedNamespaces};
pub use state::State;
pub use taint::*;
pub use target::{Site, Target};
pub use work::*;

/// Lets a field be left out of the JSON when it holds its zero value, as Karmada does.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
