//! Why an override could not be applied.

use crate::applied::PolicyName;
use crate::limits::*;

/// Names the policy, the place in it, and the cause. It never quotes a value, of the manifest or
/// of the policy, since either may belong to a Secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{policy}: {place}: {problem}")]
pub struct Error {
    policy: PolicyName,
    place: String,
    problem: Box<Problem>,
}

impl Error {
    pub(crate) fn new(policy: PolicyName, place: String, problem: Problem) -> Self {
        Self {
            policy,
            place,
            problem: problem.into(),
        }
    }

    /// Whether a limit was passed, which is costly to find out again.
    pub(crate) fn is_an_overrun(&self) -> bool {
        matches!(
            *self.problem,
            Problem::TooSlow
                | Problem::TooMuchWritten
                | Problem::TooLarge
                | Problem::YamlTooLarge(_)
        )
    }

    pub fn policy(&self) -> &PolicyName {
        &self.policy
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Problem {
    #[error(
        "{0:?} is not a JSON pointer: start it with /, and write ~1 for / and ~0 for ~ in a key"
    )]
    Pointer(String),
    #[error("there is nothing at {0:?}; use add to create a field")]
    Missing(String),
    #[error("{0:?} has no parent, or is past the end of its list; add the parent first")]
    NoParent(String),
    #[error("{0:?} would nest the object more than {DEEPEST} deep")]
    TooDeep(String),
    #[error("{path:?} must hold {expected}")]
    Type {
        path: String,
        expected: &'static str,
    },
    #[error("the text at {path:?} is not one valid {format} document")]
    Syntax { path: String, format: &'static str },
    #[error("inside {0:?}: {1}")]
    Inside(String, Box<Problem>),
    #[error("the image at {0:?} is not a valid image reference")]
    Image(String),
    #[error("the image at {0:?} would no longer be a valid image reference")]
    BrokenImage(String),
    #[error("the value is neither a tag nor a digest, so the image is left as it is")]
    Tag,
    #[error(
        "a variable is malformed: write cluster.name, cluster.region, cluster.provider, \
         cluster.labels.KEY or cluster.annotations.KEY between ${{{{ and }}}}, or '${{{{' there for that text itself"
    )]
    Variable,
    #[error("kubectl's last-applied annotation may hold credentials, and is not a variable")]
    PrivateVariable,
    #[error("the cluster has no {0}: set it, or leave the cluster out of the rule's targetCluster")]
    MissingVariable(String),
    #[error("variables would add more than {MOST_INSERTED_MIB} MiB")]
    TooMuchInserted,
    #[error(
        "with its variables filled in, the label {0:?} is not valid: it takes up to 63 letters, digits, '-', '_' or '.'"
    )]
    Label(String),
    #[error("no override may change {0}")]
    Fixed(&'static str),
    #[error("only a ClusterOverridePolicy may change {0}")]
    Reserved(&'static str),
    #[error(
        "it would change {path:?}, which {by} has set: in a namespace that has tenants, what a ClusterOverridePolicy sets is final"
    )]
    Final { path: String, by: PolicyName },
    #[error(
        "it would make the pods break the rule {rule:?} of the Pod Security level {level}, which the namespace enforces on the hub"
    )]
    PodSecurity { rule: &'static str, level: String },
    #[error(
        "the overrides of this object need more than their limit of {} s of CPU time, plus {} ms for each cluster: use fewer rules, or a smaller object",
        TIME.as_secs(),
        TIME_PER_COPY.as_millis()
    )]
    TooSlow,
    #[error("the overrides write more than their limit of {MOST_WRITTEN_MIB} MiB into one copy")]
    TooMuchWritten,
    #[error("the overrides make the object larger than the limit of {LARGEST_MIB} MiB")]
    TooLarge,
    #[error(
        "with its aliases expanded, the YAML at {0:?} passes the limit of {MOST_YAML_VALUES} values, {MOST_YAML_MIB} MiB, {DEEPEST_YAML} levels or 50000 aliases"
    )]
    YamlTooLarge(String),
    #[error(transparent)]
    Selector(#[from] flotilla_api::SelectorError),
}

impl Problem {
    pub(crate) fn expected(expected: &'static str, path: &str) -> Self {
        Self::Type {
            path: path.to_owned(),
            expected,
        }
    }
}
