//! Everything that the detector waits for, and the condition on the binding that says so.

use std::cmp::Reverse;

use flotilla_api::{ObjectId, PolicyRef, Reason, ResourceBinding, Vacancy, conditions, text};
use flotilla_interpreter::{Error, Operation};
use flotilla_runtime::{Event, View, Write};

/// Few enough that a command after the list is not cut off.
const CLUSTERS_NAMED: usize = 8;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(super) enum Wait {
    #[error(
        "binding {} is being deleted and is held by the finalizers {}; a template of its name is bound once they are removed",
        .0, .1.join(", ")
    )]
    Finalizers(String, Vec<String>),
    #[error(
        "the foreground deletion of {} waits for its copies in {} to go. To stop waiting for that, run `kubectl delete {} --cascade=background`",
        .0, text::list(.1, CLUSTERS_NAMED), .0.as_arguments()
    )]
    Copies(ObjectId, Vec<String>),
    #[error(
        "the hub does not serve the template's kind; what runs is kept until its CustomResourceDefinition is back"
    )]
    KindMissing,
    #[error("the template that spec.resource names does not exist")]
    Template,
    #[error("the hub refuses to update this binding: {0}")]
    Refused(String),
    #[error(
        "no policy claims the template; what runs is kept as it is until one does. To remove the copies, delete this binding or the template: `kubectl delete {0}`"
    )]
    Policy(String),
    #[error(
        "{} was deleted, and for {} s only a policy of that name can claim the template; what runs is kept as it is. Then {} takes it over. To let it do so now, run `{}`",
        .0, Vacancy::DURATION.as_secs(), .1, .2
    )]
    Successor(PolicyRef, PolicyRef, String),
    #[error(
        "{0} was deleted, and {1} may not take over what an administrator placed to limit the namespace; what runs is kept as it is. To let it, an administrator runs `{2}`"
    )]
    Administrator(PolicyRef, PolicyRef, String),
    #[error("{0} is Lazy, and takes effect at the next change of the template")]
    Edit(PolicyRef),
    #[error("{} takes effect once these dependentOverrides exist: {}", .0, .1.join(", "))]
    Overrides(PolicyRef, Vec<String>),
    #[error("the template cannot be interpreted, and what runs is kept: {0}")]
    Interpreter(Error),
    #[error("the hub has no PriorityClass {0}, so the template is scheduled at priority 0")]
    PriorityClass(String),
    #[error("the hub lacks what it depends on: {}", text::list(.0, usize::MAX))]
    Dependencies(Vec<ObjectId>),
    /// Every reference to them has `optional: true`.
    #[error("the hub lacks what it depends on: {}", text::list(.0, usize::MAX))]
    OptionalDependencies(Vec<ObjectId>),
    #[error("dependencies of kind {0} do not follow the template: {1}")]
    Unpropagated(String, String),
}

impl Wait {
    pub(super) fn reason(&self) -> Reason {
        match self {
            Self::Finalizers(..) => Reason::BindingTerminating,
            Self::Copies(..) => Reason::CopiesRemain,
            Self::KindMissing => Reason::KindMissing,
            Self::Template => Reason::TemplateMissing,
            Self::Refused(_) => Reason::UpdateRefused,
            Self::Policy(_) => Reason::NoPolicy,
            Self::Successor(..) => Reason::PolicyDeleted,
            Self::Administrator(..) => Reason::ReservedForAdministrators,
            Self::Edit(_) => Reason::LazyActivation,
            Self::Overrides(..) => Reason::DependentOverrideMissing,
            Self::Interpreter(_) => Reason::InterpretFailed,
            Self::PriorityClass(_) => Reason::PriorityClassMissing,
            Self::Dependencies(_) => Reason::DependencyMissing,
            Self::OptionalDependencies(_) => Reason::OptionalDependencyMissing,
            Self::Unpropagated(..) => Reason::DependencyNotPropagated,
        }
    }
}

/// The write that makes `Waiting` name these, under the reason of the worst, or removes it.
pub(super) fn report(view: View<'_>, binding: &ResourceBinding, waits: &[Wait]) -> Option<Write> {
    let worst = (waits.iter().map(Wait::reason)).min_by_key(|it| Reverse(it.severity()));
    if worst.is_none() && conditions::find(binding.conditions(), conditions::WAITING).is_none() {
        return None;
    }
    let (mut after, now) = (binding.clone(), view.now());
    let list = &mut after.status.get_or_insert_default().conditions;
    let message = text::list_with("; ", waits, usize::MAX);
    let cause = worst.map(|reason| (reason, message.clone()));
    conditions::Writer::new(list, None, now).set_or_remove(conditions::WAITING, true, cause);
    let write = Write::status(binding, &after)?.because(message);
    Some(write.with_notices(waits.iter().filter_map(|it| warning(binding, it))))
}

fn warning(binding: &ResourceBinding, wait: &Wait) -> Option<Event> {
    let reason = match wait {
        Wait::Interpreter(Error::Script { operation, .. }) => match operation {
            Operation::GetDependencies => Reason::GetDependenciesFailed,
            Operation::GetComponents => Reason::GetComponentsFailed,
            _ => Reason::GetReplicasFailed,
        },
        Wait::Interpreter(_) => Reason::GetReplicasFailed,
        Wait::Overrides(..) => Reason::ApplyPolicyFailed,
        _ => return None,
    };
    Some(Event::on_template_of(binding, reason, wait.to_string()).as_warning())
}
