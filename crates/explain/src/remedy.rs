//! The next step for each reason.

use flotilla_api::conditions;
use flotilla_execution::Ailment;

use crate::Verdict;
use crate::liveness::{LAPSED, UNANSWERED};

pub(crate) const CLAIM_LOST: &str = "ClaimLost";
pub(crate) const DEPENDENCY_MISSING: &str = "DependencyMissing";
pub(crate) const KIND_NOT_SERVED: &str = "KindNotServed";
pub(crate) const NOT_PROPAGATED: &str = "DependencyNotPropagated";
pub(crate) const SUSPENDED: &str = "Suspended";

pub(crate) fn next_step(verdict: Verdict, reason: &str, cluster: Option<&str>) -> String {
    let step = match Ailment::from_reason(reason) {
        _ if verdict == Verdict::Progressing => "Wait a moment, and ask again.",
        Some(ailment) => for_ailment(ailment),
        None => for_reason(reason),
    };
    step.replace("CLUSTER", cluster.unwrap_or("CLUSTER"))
}

/// A member words its own refusals, and execution gives most of them one reason.
pub(crate) fn reason_of_refusal(message: &str) -> Option<&'static str> {
    let known = [
        ("conflict: ", "Conflict"),
        ("quota: ", "QuotaExceeded"),
        ("does not serve", KIND_NOT_SERVED),
        ("dispatching is suspended", SUSPENDED),
        ("are paused", "Paused"),
    ];
    let found = known.into_iter().find(|(words, _)| message.contains(words));
    found.map(|(_, reason)| reason)
}

fn for_ailment(ailment: Ailment) -> &'static str {
    match ailment {
        Ailment::ImagePullFailed => {
            "Correct the image's name or tag, or give the pods a pull secret for its registry."
        }
        Ailment::ContainerNotCreated => {
            "Supply what the container refers to. With `propagateDeps: true` in the policy, Secrets and ConfigMaps follow from the hub."
        }
        Ailment::CrashLoop => {
            "Read the container's log in the member, with `kubectl logs --previous`."
        }
        Ailment::PodUnschedulable => {
            "Lower the pod's requests or loosen its constraints, add nodes, or place it elsewhere."
        }
        Ailment::QuotaExceeded => {
            "Raise the ResourceQuota in the member's namespace, or ask for less there."
        }
        Ailment::PodsRefused => "Change the pod template so that the member admits its pods.",
        Ailment::RunFailed => "Read its pods' logs in the member. To run it again, create it anew.",
        Ailment::NoStatus | Ailment::StatusBehind => {
            "Check that its operator is installed in the member, runs, and watches this namespace."
        }
        Ailment::WarningEvent | Ailment::NotReady => "Run `kubectl describe` on it in the member.",
    }
}

fn for_reason(reason: &str) -> &'static str {
    match reason {
        LAPSED => {
            "Start `flotilla controller`, or read its log. If it now runs with --leader-elect=false, delete that Lease."
        }
        UNANSWERED => "Check that `flotilla controller` runs with every role, and read its log.",
        "NoPolicy" => "Apply a PropagationPolicy whose resourceSelectors match it.",
        "NotSent" => {
            "Check that `flotilla controller` runs, and that its --skipped-propagating-namespaces does not cover it."
        }
        "NoMatch" | "PartlyMatched" => "Correct the selector, or create what it names.",
        CLAIM_LOST => {
            "Narrow or delete the policy that holds it. Or give the one that lost a higher priority, `preemption: Always` and a selector with the template's name."
        }
        "NotClaimable" | "SkippedKind" | "SkippedNamespace" => {
            "Remove what excludes it, or create it in the members directly."
        }
        "BindingTerminating" | "Terminating" => {
            "Have the owner of each finalizer finish. Remove a finalizer whose owner is gone, with `kubectl edit`."
        }
        DEPENDENCY_MISSING | conditions::DEPENDENT_OVERRIDE_MISSING | "PriorityClassMissing" => {
            "Create what is missing on the hub, or correct the reference to it."
        }
        conditions::DEPENDENCY_REFUSED | conditions::AWAITS_DEPENDENCY => {
            "Run `flotilla explain` on what it waits for, and remove that cause. It then follows by itself."
        }
        NOT_PROPAGATED => "Give those objects a policy of their own.",
        "InterpretFailed"
        | "ReviseReplicaFailed"
        | "AggregateStatusFailed"
        | "ScriptFailed"
        | "InterpretHealthFailed"
        | "ReflectStatusFailed" => {
            "Correct the script or the field that it fails on. `kubectl get ric` lists the scripts."
        }
        "NoClusterFit" | "SchedulerError" | "InvalidPlacement" => {
            "Correct the policy's placement, or lift what rules a cluster out. `kubectl get clusters --show-labels` lists them."
        }
        "Unschedulable" => {
            "Lower the replicas or their requests, add nodes, or let the policy use more clusters."
        }
        "SchedulingSuspended" => "Clear spec.suspension.scheduling on the binding.",
        "OtherScheduler" => {
            "Start that scheduler, or create the policy anew without schedulerName."
        }
        KIND_NOT_SERVED => {
            "Install the CRD and its operator in the member, or leave the cluster out of the policy."
        }
        "ApplyOverridePolicyFailed" => "Correct that rule of the override policy.",
        "Conflict" => "Adopt the member's object as described, or remove it there.",
        SUSPENDED => "Remove `suspension` from the policy when writes may go on.",
        "Paused" => "Run `flotilla resume`.",
        "ClusterNotReady" => {
            "Bring the cluster back; `flotilla explain cluster/CLUSTER` says what is wrong with it."
        }
        "ClusterDown" => {
            "Check the member's API server and the way to it, or its agent in Pull mode. `flotilla join` renews credentials."
        }
        "DeletionsHeld" => {
            "See `flotilla deletions list CLUSTER`. Then undo the change, or run `flotilla deletions confirm CLUSTER`."
        }
        "Flapping" => "Make that writer update the object, where it now deletes and creates it.",
        "HubBehind" => "Compare with the member, then run `flotilla resume --accept-hub-version`.",
        "Unhealthy" => "Run `kubectl describe` on it in the member.",
        _ => "Remove that cause. Flotilla then goes on by itself.",
    }
}
