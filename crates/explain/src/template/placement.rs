//! Each cluster chosen or rejected, and the arithmetic of its share.

use std::collections::BTreeMap;
use std::sync::Arc;

use flotilla_api::{BindingSpec, ResourceBinding, Strategy, text};
use flotilla_scheduler::{Figures, Rejection, is_ours, schedule};

use super::inputs::Inputs;
use super::ties;
use crate::builder::Builder;
use crate::explanation::{Choice, Placement};

pub(super) fn explain(inputs: &Inputs<'_>, binding: &ResourceBinding, builder: &mut Builder) {
    let spec = &binding.spec;
    if !spec.required_by.is_empty() {
        let parents = text::list(spec.required_by.iter().map(|it| &it.name), usize::MAX);
        let state = format!("goes wherever these bindings need it: {parents}");
        builder.fact("As a dependency", state);
    }
    let Some(placement) = &spec.placement else {
        return;
    };
    let decision = binding.decision().unwrap_or_default();
    if !decision.note.is_empty() && decision.failure.is_none() {
        builder.note(format!("The scheduler says of {}.", decision.note));
    }
    let shared = Arc::new(binding.clone());
    let clusters = inputs.clusters.clone().filter(|_| is_ours(binding));
    // The shares shown are the binding's. Only the reasons come from deciding again.
    let outcome = (clusters.as_ref())
        .and_then(|_| inputs.hub.look(|view| schedule(view, shared.clone())).ok());
    let division = Division {
        spec,
        strategy: spec.has_replicas().then(|| placement.strategy()),
        rejected: outcome.into_iter().flat_map(|it| it.rejected).collect(),
        figures: clusters.map(|clusters| Figures::of(shared, clusters)),
    };
    if let Some(figures) = &division.figures {
        if !figures.unknown.is_empty() {
            let names = figures.unknown.join(", ");
            builder.note(format!(
                "The policy names {names}, and no such cluster has joined."
            ));
        }
        let notes = ties::notes(spec, figures, &division.rejected);
        builder.explanation.notes.extend(notes);
    }
    let term = match decision.affinity_name.as_str() {
        "" => String::new(),
        name => format!(", under the term {name:?}"),
    };
    builder.explanation.placement = Some(Placement {
        summary: format!("{}{term}", division.summary()),
        clusters: division.choices(),
    });
}

struct Division<'a> {
    spec: &'a BindingSpec,
    /// `None` for what is copied whole.
    strategy: Option<Strategy>,
    rejected: BTreeMap<String, Rejection>,
    /// `None` if the clusters are not known, or another scheduler decides.
    figures: Option<Figures>,
}

impl Division<'_> {
    fn share(&self, cluster: &str) -> Option<i32> {
        let mut targets = self.spec.clusters.iter();
        targets.find(|it| it.name == cluster).map(|it| it.replicas)
    }

    fn summary(&self) -> String {
        let replicas = text::count(self.spec.replicas, "replica");
        let limited = match self.spec.extensions().replica_limits[..] {
            [] => "",
            _ => " within replicaLimits",
        };
        match self.strategy {
            None => "a whole copy in each chosen cluster".to_owned(),
            Some(Strategy::Duplicated) => format!("{replicas} in each chosen cluster"),
            Some(Strategy::Static) => format!("{replicas}, divided by weight{limited}"),
            Some(Strategy::Dynamic) => format!("{replicas}, divided by free room{limited}"),
            Some(Strategy::Aggregated) => {
                format!("{replicas}, in as few clusters as have room{limited}")
            }
        }
    }

    /// The chosen clusters, and then the others.
    fn choices(&self) -> Vec<Choice> {
        let chosen = self.spec.clusters.iter().map(|target| &target.name);
        let known = self.figures.iter().flat_map(|it| it.weights.keys());
        let others = known.filter(|name| self.share(name).is_none());
        chosen.chain(others).map(|name| self.choice(name)).collect()
    }

    fn choice(&self, cluster: &str) -> Choice {
        let (share, arithmetic) = (self.share(cluster), self.arithmetic(cluster));
        let rejection = self.rejected.get(cluster);
        let why = match share {
            Some(_) => [arithmetic, rejection.map(|it| format!("cannot grow: {it}"))],
            None => {
                let why = rejection.unwrap_or(&Rejection::NotChosen);
                let is_close = matches!(why, Rejection::NoRoom | Rejection::NotChosen);
                [Some(why.to_string()), arithmetic.filter(|_| is_close)]
            }
        };
        Choice {
            cluster: cluster.to_owned(),
            chosen: share.is_some(),
            replicas: self.strategy.and(share),
            why: text::list_with("; ", why.into_iter().flatten(), usize::MAX),
        }
    }

    fn arithmetic(&self, cluster: &str) -> Option<String> {
        let figures = self.figures.as_ref()?;
        match self.strategy? {
            Strategy::Duplicated => None,
            Strategy::Dynamic | Strategy::Aggregated => {
                Some(format!("room for {} more", figures.room.get(cluster)?))
            }
            Strategy::Static => {
                // Without spread constraints, a cluster that is not chosen was rounded down to 0.
                let placement = self.spec.placement.as_ref()?;
                let takes_part = |name: &str| {
                    self.share(name).is_some()
                        || (placement.spread_constraints.is_empty()
                            && self.rejected.get(name) == Some(&Rejection::NotChosen))
                };
                let weights = figures.weights.iter().filter(|(name, _)| takes_part(name));
                let total = weights.fold(0, |sum: i64, (_, it)| sum.saturating_add(*it));
                let weight = *figures.weights.get(cluster)?;
                (takes_part(cluster) && total > 0).then(|| quota(self.spec.replicas, weight, total))
            }
        }
    }
}

fn quota(replicas: i32, weight: i64, total: i64) -> String {
    let exact = f64::from(replicas) * weight as f64 / total as f64;
    let result = match exact.fract() == 0.0 {
        true => exact.to_string(),
        false => format!("{exact:.2}, rounded"),
    };
    format!("{replicas} x weight {weight} / {total} = {result}")
}
