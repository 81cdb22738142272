//! What lies between a process and a server, and how a write reads in a trace.

use flotilla_client::Subject;
use flotilla_model::Response;
use flotilla_runtime::{Answer, Cause, Failure, Read, Site, Write};
use serde_json::Value;

use crate::fleet::{Fleet, Member};
use crate::objects::cluster_at;
use crate::sabotage::Sabotage;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Route {
    Open,
    Cut,
    /// A gateway answers in the server's place.
    Intercepted,
}

/// From the hub's controller or, given its cluster, from an agent.
pub(crate) fn route(members: &[Member; 3], agent: Option<usize>, site: &Site) -> Route {
    match (agent, cluster_at(site)) {
        (Some(own), None) if members[own].is_down => Route::Cut,
        (_, Some(cluster)) if members[cluster].is_behind_a_gateway => Route::Intercepted,
        (None, Some(cluster)) if members[cluster].is_down => Route::Cut,
        _ => Route::Open,
    }
}

pub(crate) fn lost() -> Failure {
    Failure::new(Cause::Unreachable, "lost")
}

pub(crate) fn gateway_page(fleet: &Fleet, subject: Subject<'_>) -> Failure {
    match fleet.sabotage {
        Sabotage::BelievedGateway => Failure::new(Cause::NotFound, "404"),
        _ => Failure::from_response(404, None, b"<html>404 Not Found</html>", subject),
    }
}

pub(crate) fn read(fleet: &Fleet, route: Route, read: &Read) -> Answer {
    match (route, read) {
        (Route::Cut, _) => Err(lost()),
        (Route::Intercepted, Read::Get(at)) => Err(gateway_page(fleet, Subject::Object(at))),
        (Route::Intercepted, _) => Err(gateway_page(fleet, Subject::Kind(read.place().0))),
        (Route::Open, Read::List(_, query))
            if fleet.sabotage == Sabotage::HiddenClaims
                && query.kind == fleet.objects.claim_kind =>
        {
            Ok(Vec::new())
        }
        (Route::Open, _) => fleet.model.read(read),
    }
}

pub(crate) fn describe(write: &Write, response: &Response) -> String {
    const FACTS: [&str; 14] = [
        "/metadata/uid",
        "/metadata/annotations/flotilla.dev~1removal",
        "/spec/replicas",
        "/spec/clusters",
        "/spec/gracefulEvictionTasks/0/fromCluster",
        "/spec/flotilla/template/uid",
        "/spec/flotilla/share",
        "/spec/flotilla/standby",
        "/spec/flotilla/staged/revision",
        "/status/rollout/revision",
        "/status/rollout/summary",
        "/status/flotilla/epoch/number",
        "/status/flotilla/provenReplicas",
        "/status/manifestStatuses/0/health",
    ];
    let outcome = match response {
        Err(failure) => format!("FAILED: {failure}"),
        Ok(object) => {
            let object = object
                .as_ref()
                .and_then(|it| it.value().ok())
                .unwrap_or_default();
            let show = |fact: &Value| fact.as_str().map_or(fact.to_string(), str::to_owned);
            let facts = FACTS.iter().filter_map(|pointer| object.pointer(pointer));
            facts.map(show).collect::<Vec<_>>().join(" ")
        }
    };
    format!("{} {}: {outcome}", write.action.verb(), write.target)
}
