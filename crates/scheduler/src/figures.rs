//! The numbers that a division starts from, for showing to a person.

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::{Cluster, ResourceBinding};

use crate::context::Context;
use crate::{Inputs, filter};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Figures {
    /// The static weight of each cluster; 1 where the policy has none.
    pub weights: BTreeMap<String, i64>,
    /// How many more replicas, or sets of components, fit in each, reservations aside.
    pub room: BTreeMap<String, i64>,
    /// The names in the placement that are no cluster's.
    pub unknown: Vec<String>,
}

impl Figures {
    pub fn of(binding: Arc<ResourceBinding>, clusters: Vec<Arc<Cluster>>) -> Self {
        let inputs = Inputs {
            binding,
            clusters,
            ..Inputs::default()
        };
        let Some(placement) = &inputs.binding.spec.placement else {
            return Self::default();
        };
        let cx = Context::new(&inputs, placement);
        let names = || cx.clusters.iter().map(|it| it.name().to_owned());
        let room = (0..cx.clusters.len()).map(|it| cx.free(it));
        let unknown = cx.unknown_names();
        Self {
            weights: names().zip(filter::filter(&cx).weights).collect(),
            room: names().zip(room).collect(),
            unknown: unknown.into_iter().map(str::to_owned).collect(),
        }
    }
}
