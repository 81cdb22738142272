//! Why there is no plan.

use std::fmt;

use flotilla_api::text;
use flotilla_model::Restless;
use flotilla_runtime::Failure;

/// The problems that one error names. The rest are counted.
const SHOWN: usize = 10;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", text::list_with("\n", .0, SHOWN))]
    Manifests(Vec<Problem>),
    #[error("cannot read {what} on the hub: {failure}")]
    Unreadable { what: String, failure: Failure },
    #[error(
        "--offline needs the fleet's Cluster manifests among the files: save them with `kubectl get clusters -o yaml`"
    )]
    NoClusters,
    #[error("the planners do not come to rest, so the outcome cannot be told")]
    Restless,
}

/// A fault at one line of a file. It never quotes a value that may be a Secret's.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{file}:{line}: {message}")]
pub struct Problem {
    pub file: String,
    pub line: usize,
    pub message: String,
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Manifests(vec![problem])
    }
}

impl From<Restless> for Error {
    fn from(_: Restless) -> Self {
        Self::Restless
    }
}

/// A user's word, in quotes and cut to a length that fits a message.
pub(crate) struct Quoted<'a>(pub(crate) &'a str);

impl Quoted<'_> {
    fn head(&self) -> &str {
        &self.0[..self.0.floor_char_boundary(100)]
    }

    /// The name that differs least from this word, and by how many letters. Case does not count.
    pub(crate) fn nearest<'n>(
        &self,
        names: impl IntoIterator<Item = &'n str>,
    ) -> Option<(usize, &'n str)> {
        let word = self.head().to_lowercase();
        let distance = |name: &str| strsim::osa_distance(&word, &name.to_lowercase());
        names.into_iter().map(|name| (distance(name), name)).min()
    }

    /// The end of a message about this word.
    pub(crate) fn hint<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> String {
        self.nearest(names).map_or_else(String::new, |(_, name)| {
            format!("; the nearest valid name is {}", Quoted(name))
        })
    }
}

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.head())
    }
}
