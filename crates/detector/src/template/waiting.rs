//! Everything that the detector waits for, and the condition on the binding that says so.

use std::cmp::Reverse;
use std::fmt;

use flotilla_api::{ObjectId, PolicyRef, Reason, ResourceBinding, Vacancy, conditions};
use flotilla_interpreter::{Error, Operation};
use flotilla_runtime::{Event, View, Write};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Wait {
    Finalizers {
        binding: String,
        finalizers: Vec<String>,
    },
    /// The template is being deleted in the foreground, and has copies in these clusters.
    Copies {
        template: ObjectId,
        clusters: Vec<String>,
    },
    KindMissing,
    Template,
    Refused(String),
    Policy,
    Successor {
        vacancy: Vacancy,
        rival: PolicyRef,
        release: String,
    },
    Administrator {
        vacancy: Vacancy,
        barred: PolicyRef,
        release: String,
    },
    Edit(PolicyRef),
    Overrides(PolicyRef, Vec<String>),
    Interpreter(Error),
    PriorityClass(String),
    Dependencies(Vec<ObjectId>),
    /// Every reference to them has `optional: true`.
    OptionalDependencies(Vec<ObjectId>),
    Unpropagated {
        kind: String,
        because: String,
    },
}

impl Wait {
    pub(super) fn reason(&self) -> Reason {
        match self {
            Self::Finalizers { .. } => Reason::BindingTerminating,
            Self::Copies { .. } => Reason::CopiesRemain,
            Self::KindMissing => Reason::KindMissing,
            Self::Template => Reason::TemplateMissing,
            Self::Refused(_) => Reason::UpdateRefused,
            Self::Policy => Reason::NoPolicy,
            Self::Successor { .. } => Reason::PolicyDeleted,
            Self::Administrator { .. } => Reason::ReservedForAdministrators,
            Self::Edit(_) => Reason::LazyActivation,
            Self::Overrides(..) => Reason::DependentOverrideMissing,
            Self::Interpreter(_) => Reason::InterpretFailed,
            Self::PriorityClass(_) => Reason::PriorityClassMissing,
            Self::Dependencies(_) => Reason::DependencyMissing,
            Self::OptionalDependencies(_) => Reason::OptionalDependencyMissing,
            Self::Unpropagated { .. } => Reason::DependencyNotPropagated,
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Finalizers { binding, finalizers } => write!(
                f,
                "binding {binding} is being deleted and is held by the finalizers {}; a template of its name is bound once they are removed",
                finalizers.join(", ")
            ),
            Self::Copies { template, clusters } => write!(
                f,
                "the foreground deletion of {template} waits for its copies in {} to go. To stop waiting for that, run `kubectl delete {} --cascade=background`",
                clusters.join(", "),
                template.as_arguments()
            ),
            Self::KindMissing => f.write_str("the hub does not serve the template's kind; what runs is kept until its CustomResourceDefinition is back"),
            Self::Template => f.write_str("the template that spec.resource names does not exist"),
            Self::Refused(failure) => write!(f, "the hub refuses to update this binding: {failure}"),
            Self::Policy => f.write_str(
                "no policy claims the template; what runs is kept as it is until one does. To remove the copies, delete this binding or the template",
            ),
            Self::Successor { vacancy, rival, release } => write!(
                f,
                "{} was deleted, and for {} s only a policy of that name can claim the template; what runs is kept as it is. Then {rival} takes it over. To let it do so now, run `{release}`",
                vacancy.policy,
                Vacancy::DURATION.as_secs()
            ),
            Self::Administrator { vacancy, barred, release } => write!(
                f,
                "{} was deleted, and {barred} may not take over what an administrator placed to limit the namespace; what runs is kept as it is. To let it, an administrator runs `{release}`",
                vacancy.policy
            ),
            Self::Edit(policy) => write!(f, "{policy} is Lazy, and takes effect at the next change of the template"),
            Self::Overrides(policy, names) => {
                write!(f, "{policy} takes effect once these dependentOverrides exist: {}", names.join(", "))
            }
            Self::Interpreter(error) => write!(f, "the template cannot be interpreted, and what runs is kept: {error}"),
            Self::PriorityClass(name) => {
                write!(f, "PriorityClass {name} is not to be found on the hub, so the template is scheduled at priority 0")
            }
            Self::Dependencies(missing) | Self::OptionalDependencies(missing) => {
                let missing: Vec<_> = missing.iter().map(ObjectId::to_string).collect();
                write!(f, "the template is propagated without these, which follow once they exist on the hub: {}", missing.join(", "))
            }
            Self::Unpropagated { kind, because } => write!(f, "dependencies of kind {kind} do not follow the template: {because}"),
        }
    }
}

/// The write that makes `Waiting` name these, under the reason of the worst, or removes it.
pub(super) fn say(view: View<'_>, binding: &ResourceBinding, waits: &[Wait]) -> Option<Write> {
    let said = conditions::find(
        binding
            .status
            .as_ref()
            .map_or(&[][..], |status| &status.conditions),
        conditions::WAITING,
    );
    if waits.is_empty() && said.is_none() {
        return None;
    }
    let mut after = binding.clone();
    let list = &mut after.status.get_or_insert_default().conditions;
    let message = waits
        .iter()
        .map(Wait::to_string)
        .collect::<Vec<_>>()
        .join("; ");
    match waits
        .iter()
        .min_by_key(|it| Reverse(it.reason().severity()))
    {
        Some(worst) => conditions::set(
            list,
            conditions::WAITING,
            true,
            worst.reason(),
            &message,
            None,
            view.now(),
        ),
        None => conditions::remove(list, conditions::WAITING),
    }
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
