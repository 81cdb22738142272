//! The kinds that one server serves.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;

use crate::Kind;

/// What discovery last knew. A group that cannot be discovered keeps its last known kinds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Catalog {
    /// By group and kind, the preferred version first.
    kinds: BTreeMap<(String, String), Vec<Kind>>,
    /// Kinds that cannot be listed, watched or deleted, such as TokenReview.
    virtual_kinds: BTreeSet<Kind>,
    /// Group versions whose discovery failed.
    gaps: BTreeSet<String>,
    short_names: BTreeMap<Kind, Vec<String>>,
    /// The entity tags of the two documents that it was read from, if the server gave them.
    pub(crate) etags: Option<[http::HeaderValue; 2]>,
}

impl Catalog {
    /// Adds a kind. Of several versions, the first added is the preferred one.
    pub fn add(&mut self, kind: Kind) {
        let key = (kind.group().to_owned(), kind.name().to_owned());
        self.kinds.entry(key).or_default().push(kind);
    }

    /// Adds what discovery lists for one group version.
    pub(crate) fn add_version(&mut self, version: &str, all: impl Iterator<Item = APIResource>) {
        for it in all {
            let kind = Kind::new(version, &it.kind, &it.name, it.namespaced);
            let allows = |verb| it.verbs.iter().any(|allowed| allowed == verb);
            let is_stored = allows("list") && allows("watch") && allows("delete");
            self.add_found(kind, is_stored, it.short_names.unwrap_or_default());
        }
    }

    fn add_found(&mut self, kind: Kind, is_stored: bool, short_names: Vec<String>) {
        if !is_stored {
            self.virtual_kinds.insert(kind.clone());
        }
        if !short_names.is_empty() {
            self.short_names.insert(kind.clone(), short_names);
        }
        self.add(kind);
    }

    /// What else a person may call a kind, such as `deploy`.
    pub fn short_names(&self, kind: &Kind) -> &[String] {
        self.short_names.get(kind).map_or(&[], Vec::as_slice)
    }

    /// Notes that a group version could not be read, and keeps what `earlier` knew of it.
    pub(crate) fn add_gap(&mut self, api_version: &str, earlier: &Self) {
        self.gaps.insert(api_version.to_owned());
        for kind in earlier.all().filter(|it| it.api_version() == api_version) {
            let short_names = earlier.short_names(kind).to_vec();
            self.add_found(kind.clone(), earlier.is_stored(kind), short_names);
        }
    }

    /// The served versions of a kind, the preferred one first.
    pub fn versions(&self, group: &str, kind: &str) -> &[Kind] {
        self.kinds
            .get(&(group.to_owned(), kind.to_owned()))
            .map_or(&[], Vec::as_slice)
    }

    /// Every version of every kind.
    pub fn all(&self) -> impl Iterator<Item = &Kind> {
        self.kinds.values().flatten()
    }

    /// The preferred version of every kind whose objects are stored.
    pub fn stored(&self) -> impl Iterator<Item = &Kind> {
        let preferred = self.kinds.values().filter_map(|versions| versions.first());
        preferred.filter(|kind| self.is_stored(kind))
    }

    /// Whether objects of this kind can be listed, watched and deleted.
    pub fn is_stored(&self, kind: &Kind) -> bool {
        !self.virtual_kinds.contains(kind)
    }

    /// Whether discovery has shown that this version of a kind is not served.
    pub(crate) fn lacks(&self, kind: &Kind) -> bool {
        let is_served = |served: &Kind| {
            (served.api_version(), served.plural()) == (kind.api_version(), kind.plural())
        };
        !self.gaps.contains(kind.api_version()) && !self.all().any(is_served)
    }

    /// Group versions that could not be read.
    pub fn gaps(&self) -> impl Iterator<Item = &str> {
        self.gaps.iter().map(String::as_str)
    }

    /// The groups and kinds that are served differently in `other`.
    pub fn differences<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = &'a (String, String)> {
        let keys = self.kinds.keys().chain(other.kinds.keys());
        keys.filter(|key| self.kinds.get(*key) != other.kinds.get(*key))
    }
}

impl FromIterator<Kind> for Catalog {
    fn from_iter<I: IntoIterator<Item = Kind>>(kinds: I) -> Self {
        let mut catalog = Self::default();
        kinds.into_iter().for_each(|kind| catalog.add(kind));
        catalog
    }
}
