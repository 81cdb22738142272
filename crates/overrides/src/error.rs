//! Why an override could not be applied.

use crate::PolicyName;

/// Names the policy, the place in it, and the cause. It never quotes a value, of the manifest or
/// of the policy, since either may belong to a Secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{policy}: {place}: {problem}")]
pub struct Error {
    policy: PolicyName,
    place: String,
    problem: Problem,
}

impl Error {
    pub(crate) fn new(policy: PolicyName, place: String, problem: Problem) -> Self {
        Self {
            policy,
            place,
            problem,
        }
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
    #[error("{0:?} would nest the object more than {deepest} deep", deepest = crate::patch::DEEPEST)]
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
    #[error("variables would add more than {most} MiB", most = crate::variables::MOST_INSERTED_MIB)]
    TooMuchInserted,
    #[error(
        "with its variables filled in, the label {0:?} is not valid: it takes up to 63 letters, digits, '-', '_' or '.'"
    )]
    Label(String),
    #[error("no override may change {0}")]
    Fixed(&'static str),
    #[error("only a ClusterOverridePolicy may change {0}")]
    Reserved(&'static str),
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
