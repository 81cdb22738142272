//! What the hub knows of each copy's drift, and how far that can be trusted.

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::conditions::{self, CONTESTED, DRIFTED, FULLY_APPLIED};
use flotilla_api::{Cluster, CopyState, Delivery, DriftReport, ResourceBinding, Work};
use serde::Serialize;

/// A report has the last of these that any copy has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    InSync,
    Unknown,
    Drifted,
}

#[derive(Serialize)]
pub struct Report {
    pub state: State,
    /// What the binding says, where `clusters` cannot tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    pub clusters: Vec<CopyDrift>,
}

#[derive(Serialize)]
pub struct CopyDrift {
    pub cluster: String,
    pub state: State,
    /// Why the copy cannot be compared now. Its fields are then those last reported.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(flatten)]
    pub drift: DriftReport,
}

impl Report {
    pub fn of(binding: &ResourceBinding, works: &[Arc<Work>], clusters: &[Cluster]) -> Self {
        let spec = &binding.spec;
        let targets = spec.targets().into_iter();
        let mut copies: BTreeMap<&str, Option<&Work>> = targets.map(|it| (it, None)).collect();
        for work in works.iter().filter(|work| !work.is_terminating()) {
            let template = work.origin().map(|origin| origin.template.id());
            if let Some(cluster) = work.cluster()
                && template == Some(spec.resource.id())
            {
                copies.insert(cluster, Some(work));
            }
        }
        let is_ready = |name: &str| clusters.iter().any(|it| it.name() == name && it.is_ready());
        let clusters: Vec<CopyDrift> = (copies.into_iter())
            .map(|(name, work)| CopyDrift::new(name, is_ready(name), work))
            .collect();
        let worst = clusters.iter().map(|it| it.state).max();
        Self {
            state: worst.unwrap_or(State::Unknown),
            message: (worst.is_none()).then(|| "no cluster is to have a copy".to_owned()),
            clusters,
        }
    }

    /// For a tenant, who may read no Work.
    pub(super) fn without_works(binding: &ResourceBinding) -> Self {
        let all = binding.conditions();
        let said = |type_| conditions::find(all, type_).map(|it| it.message.clone());
        let (state, message) = match said(DRIFTED) {
            Some(drift) => (State::Drifted, Some(drift)),
            None if conditions::is_true(all, FULLY_APPLIED) => (State::InSync, None),
            None => {
                let why = said(FULLY_APPLIED).unwrap_or("it has no status yet".to_owned());
                (State::Unknown, Some(why))
            }
        };
        Self {
            state,
            message,
            clusters: Vec::new(),
        }
    }
}

impl CopyDrift {
    fn new(cluster: &str, is_ready: bool, work: Option<&Work>) -> Self {
        let message = match work {
            _ if !is_ready => Some("the cluster is not Ready".to_owned()),
            None => Some("its Work is not built yet".to_owned()),
            Some(work) => match CopyState::of(work).delivery {
                Delivery::Unanswered => Some("its Work is not applied yet".to_owned()),
                Delivery::Applied => {
                    conditions::find(work.conditions(), CONTESTED).map(|it| it.message.clone())
                }
                other => other.cause().map(|cause| cause.message.to_owned()),
            },
        };
        let drift = work.and_then(|work| work.report()?.drift.clone());
        let state = match (&drift, &message) {
            (Some(_), _) => State::Drifted,
            (None, Some(_)) => State::Unknown,
            (None, None) => State::InSync,
        };
        Self {
            cluster: cluster.to_owned(),
            state,
            message,
            drift: drift.unwrap_or_default(),
        }
    }
}
