//! Every reason that Flotilla writes on a condition or an event, or shows to a person: how bad it
//! is, how long it may last, and what helps.

use std::fmt;

use jiff::SignedDuration;
use serde::{Serialize, Serializer};

use crate::{Condition, ObjectId};

/// How bad a reason is, from the best to the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Severity {
    /// Nothing is wrong.
    #[default]
    Healthy,
    /// It passes by itself. Once it has outlasted [`Reason::grace`], it counts as stalled.
    Underway,
    /// It runs, but not as it was asked to.
    Degraded,
    /// Nothing has failed, and a person has to decide whether it goes on.
    Waiting,
    /// It goes no further until the cause is removed.
    Stalled,
}

/// Makes the enum from groups of `Severity { Reason | Reason => "remedy", ... }`. A variant's name
/// is its spelling in the API, so none may be renamed.
macro_rules! reasons {
    ($($severity:ident { $($($name:ident)|+ => $remedy:expr,)+ })+) => {
        /// One CamelCase word that tells programs why something is so.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub enum Reason {
            $($($($name,)+)+)+
            /// A word from another version of Flotilla or from another writer, kept whole.
            Other(String),
        }

        impl Reason {
            pub const ALL: &[Self] = &[$($($(Self::$name,)+)+)+];

            pub fn as_str(&self) -> &str {
                match self {
                    $($($(Self::$name => stringify!($name),)+)+)+
                    Self::Other(word) => word,
                }
            }

            /// An unknown reason is taken for a fault, so that it is never hidden.
            pub fn severity(&self) -> Severity {
                match self {
                    $($($(Self::$name)|+)|+ => Severity::$severity,)+
                    Self::Other(_) => Severity::Stalled,
                }
            }

            fn remedy_with_blanks(&self) -> &'static str {
                match self {
                    $($($(Self::$name)|+ => $remedy,)+)+
                    Self::Other(_) => REMOVE_THE_CAUSE,
                }
            }
        }

        impl<T: AsRef<str> + ?Sized> From<&T> for Reason {
            fn from(word: &T) -> Self {
                match word.as_ref() {
                    $($($(stringify!($name) => Self::$name,)+)+)+
                    word => Self::Other(word.to_owned()),
                }
            }
        }
    };
}

const REMOVE_THE_CAUSE: &str = "Remove that cause. Flotilla then goes on by itself.";

// In a remedy, {it} stands for `TYPE/NAME -n NAMESPACE`, {cluster} for the cluster's name, {in} for
// the flag that picks that cluster, and {ask} for the command that says how it is doing.
reasons! {
    Healthy {
        // Conditions that are met.
        Active | AppliedSuccessful | Assumed | ClusterReady | Complete | Dispatching
        | FullyAppliedSuccess | Healthy | Matched | Success | Valid | Watching => "",
        // Remarks on something that runs as its author expects.
        ChangedInMember | LazyActivation | NotActedOn | NoRestoreProtection | NothingMatches
        | OptionalDependencyMissing | OverridesIgnored | Strays
        | OverwriteIgnored | Partial | ReplicasOverridden | ResourceModelsIgnored => "",
        DependencyNotPropagated => "Give those objects a policy of their own.",
        // Events that tell of a step taken.
        AggregateStatusSucceed | ApplyOverridePolicySucceed | ApplyPolicySucceed | CopyReleased
        | CreateExecutionSpaceSucceed | EvictWorkloadFromClusterSucceed | GetComponentsSucceed
        | GetDependenciesSucceed | GetReplicasSucceed | PreemptPolicySucceed
        | RemoveExecutionSpaceSucceed | RolloutComplete | RolloutStarted | ScheduleBindingSucceed
        | SyncScheduleResultToDependenciesSucceed | SyncSucceed | SyncWorkSucceed
        | TaintClusterSucceed | WorkDispatching => "",
        // Why a copy was removed or evicted.
        ApplicationFailure | BindingDeleted | Failback | ImmutableAfterAdoption | NoLongerNeeded
        | NoLongerPlaced | ShareLowered | TaintUntolerated | TemplateDeleted | TemplateOrphaned
        | TemplateReplaced => "",
    }
    Underway {
        Queued | Pending | FullyAppliedFailed | NotPlaced =>
            "Check that `flotilla controller` runs with every role. `flotilla doctor` tells.",
        AgentNotAnswering => "Check that the cluster's agent runs, and read its log. `{ask}` shows whether it reports.",
        NeverProbed => "Check that `flotilla controller` runs, or the cluster's agent in Pull mode. `flotilla doctor` tells.",
        NotSent => "Check that `flotilla controller` runs, and that its --skipped-propagating-namespaces does not cover it.",
        TemplateNotHealthy => "Explain its templates one by one, or get the right to list bindings.",
        NotApplied | AppliedFailed => REMOVE_THE_CAUSE,
        Progressing | Soaking | RollingOut | AwaitsRollout => "Follow it with `flotilla rollout status {it}`.",
        AwaitsDependency | DependencyNotApplied => "Remove what holds up the dependency. This then follows by itself.",
        Waiting | AwaitingSuccessor => "Nothing to do. It goes on by itself.",
        DryRunAccepted | CopyTerminating | CopiesWaiting | Moving => REMOVE_THE_CAUSE,
        WouldShrink => "See `flotilla deletions list`.",
        Terminating => "Have the owner of each finalizer finish. Remove a finalizer whose owner is gone, with `kubectl edit {it}`.",
        NoStatus | StatusBehind => "Check that its operator is installed in the member, runs, and watches this namespace.",
        NotReady | NotReported | Unhealthy | WarningEvent => "Read its status in the member, with `flotilla get {it}{in} -o yaml`.",
    }
    Degraded {
        Contested | FieldFight => "Stop that writer, or take the field out of the template.",
        Flapping | DeletedAndRecreated => "Make that writer update the object, where it now deletes and creates it.",
        PolicyDeleted => "Create the deleted policy again, or wait.",
        PriorityClassMissing => "Create what is missing on the hub, or correct the reference to it.",
        PartlyMatched => "Correct the selector, or create what it names.",
        ClaimLost => "Narrow or delete the policy that holds it. Or give the one that lost a higher priority, `preemption: Always` and a selector with the template's name.",
        AggregateStatusFailed => "Correct the script or the field that it fails on. `kubectl get ric` lists the scripts.",
        NoWork => "See `flotilla doctor`.",
        DataLeftBehind | DependencyPolicyConflict | FieldsIgnored | HubRestored | RecordRefused
        | VersionNotPreferred => REMOVE_THE_CAUSE,
    }
    Waiting {
        AwaitingApproval | RolloutAwaitsApproval => "Run `flotilla rollout approve {it}`, or `flotilla rollout undo {it}`.",
        RevisionNotTried => "Give the first stage a pod to run, by its weight or by `replicaLimits`. Or run `flotilla rollout approve {it}`.",
        RolloutPaused => "Run `flotilla rollout resume {it}`.",
        DeletionsHeld | AwaitsConfirmation | RemovalHeld | TooManyRemovals =>
            "Undo the change, or run `flotilla deletions confirm {cluster} {it}`.",
    }
    Stalled {
        // The controller.
        ControllerNotRunning | NoLeader => "Start `flotilla controller`, or read its log. If it now runs with --leader-elect=false, delete that Lease.",
        ControllerNotAnswering => "Check that `flotilla controller` runs with every role, and read its log.",
        Paused => "Run `flotilla resume`.",
        HubBehind | CopyIsNewer | MemberIsNewer => "Compare with the member, then run `flotilla resume --accept-hub-version`.",
        // Policies, and the templates that they claim.
        NoPolicy => "Apply a PropagationPolicy whose resourceSelectors match it.",
        NoMatch | InvalidSelector | SelectorTypo | UnknownKind | WrongScope => "Correct the selector, or create what it names.",
        NotClaimable | SkippedKind | SkippedNamespace => "Remove what excludes it, or create it in the members directly.",
        ReservedForAdministrators => "Select it in a ClusterPropagationPolicy.",
        BindingTerminating => "Have the owner of each finalizer finish. Remove a finalizer whose owner is gone, with `kubectl edit`.",
        DependencyMissing | DependentOverrideMissing => "Create what is missing on the hub, or correct the reference to it.",
        DependencyRefused => "Remove what holds up the dependency. This then follows by itself.",
        ApplyPolicyFailed | CopiesRemain | DuplicateBinding | DuplicateOperation | Invalid | KindMissing
        | ListFailed | TemplateMissing | UpdateRefused => REMOVE_THE_CAUSE,
        // Scripts.
        CompileFailed | GetComponentsFailed | GetDependenciesFailed | GetReplicasFailed | InterpretFailed
        | InterpretHealthFailed | ReflectStatusFailed | ReviseReplicaFailed | ScriptFailed =>
            "Correct the script or the field that it fails on. `kubectl get ric` lists the scripts.",
        // Scheduling.
        NoClusterFit | InvalidPlacement | NotScheduled | ScheduleBindingFailed | SchedulerError =>
            "Correct the policy's placement, or lift what rules a cluster out. `kubectl get clusters --show-labels` lists them.",
        Unschedulable => "Lower the replicas or their requests, add nodes, or let the policy use more clusters.",
        SchedulingSuspended => "Clear spec.suspension.scheduling on the binding.",
        OtherScheduler => "Start that scheduler, or create the policy anew without schedulerName.",
        // Rendering, and rollouts.
        ApplyOverridePolicyFailed => "Correct that rule of the override policy.",
        Halted | RolledBack | RolloutFailed | RolloutHalted => "Correct the change, or revert it. `flotilla rollout history {it}` lists what changed.",
        CopyRenamed | ExecutionSpaceMissing | NotRendered | RevisionMissing | RevisionNotKept | SyncWorkFailed | VersionNotServed => REMOVE_THE_CAUSE,
        // Applying a manifest in a member.
        Suspended | SuspendDispatching => "Remove `suspension` from the policy when writes may go on.",
        Conflict => "Adopt the member's object as described, or remove it there.",
        KindNotServed => "Install the CRD and its operator in the member, send them there with a ClusterPropagationPolicy, or leave the cluster out of the policy.",
        QuotaExceeded => "Raise the ResourceQuota in the member's namespace, or ask for less there.",
        ImmutableField | SyncFailed => REMOVE_THE_CAUSE,
        // A copy's pods.
        ImagePullFailed => "Correct the image's name or tag, or give the pods a pull secret for its registry.",
        ContainerNotCreated => "Supply what the container refers to. With `propagateDeps: true` in the policy, Secrets and ConfigMaps follow from the hub.",
        CrashLoop => "Read the container's log, with `flotilla logs {it}{in} --previous`.",
        PodUnschedulable => "Lower the pod's requests or loosen its constraints, add nodes, or place it elsewhere.",
        PodsRefused => "Change the pod template so that the member admits its pods.",
        RunFailed => "Read its pods' logs, with `flotilla logs {it}{in}`. To run it again, create it anew.",
        // Clusters.
        ClusterNotReady => "Bring the cluster back; `{ask}` says what is wrong with it.",
        ClusterDown | ClusterNotReachable | ClusterStatusNeverUpdated | ClusterStatusUnknown | StatusCollectionFailed =>
            "Check the member's API server and the way to it, or its agent in Pull mode. `flotilla join` renews credentials.",
        ClusterNotFound | DryRunRefused | DuplicateCluster | IdentityMismatch | InvalidNamespaceSelector
        | WritesRefused => REMOVE_THE_CAUSE,
    }
}

impl Reason {
    pub fn of(condition: &Condition) -> Self {
        Self::from(&condition.reason)
    }

    /// For how long something that is merely starting may look like this.
    pub fn grace(&self) -> SignedDuration {
        match self {
            // A rollout takes as long as its stages say, and fails by its own deadline.
            Self::Progressing | Self::Soaking | Self::RollingOut | Self::AwaitsRollout => {
                SignedDuration::MAX
            }
            // What these wait for has a deadline of its own, or is reported where it stalls.
            Self::Waiting
            | Self::AwaitingSuccessor
            | Self::DependencyNotApplied
            | Self::TemplateNotHealthy => SignedDuration::MAX,
            // A program that runs at all answers within seconds, and a namespace reaches a member
            // a moment after its contents may.
            Self::NeverProbed
            | Self::NotSent
            | Self::NoStatus
            | Self::NotApplied
            | Self::AppliedFailed => SignedDuration::from_secs(10),
            // The member hints at a fault, which a start can show too.
            Self::NotReady | Self::StatusBehind | Self::WarningEvent => {
                SignedDuration::from_mins(1)
            }
            // Nothing shows a fault: long enough for a large image, or for a queue of thousands.
            _ if self.severity() == Severity::Underway => SignedDuration::from_mins(5),
            _ => SignedDuration::ZERO,
        }
    }

    /// What a person can do about it, with each command ready to paste. `object` is the template
    /// or the Cluster, and `cluster` is where the trouble is, if that is known.
    pub fn remedy(&self, object: &ObjectId, cluster: Option<&str>) -> String {
        let remedy = self.remedy_with_blanks();
        let flag = cluster.map(|name| format!(" --cluster {name}"));
        let ask = cluster.map(|name| format!("flotilla explain cluster/{name}"));
        // The object's name goes in last, as it may hold anything.
        (remedy.replace("{in}", &flag.unwrap_or_default()))
            .replace("{ask}", ask.as_deref().unwrap_or("flotilla doctor"))
            .replace("{cluster}", cluster.unwrap_or("CLUSTER"))
            .replace("{it}", &object.as_arguments())
    }
}

/// Lets `condition.reason == Reason::NoPolicy` be written.
impl PartialEq<Reason> for String {
    fn eq(&self, reason: &Reason) -> bool {
        self == reason.as_str()
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl Serialize for Reason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}
