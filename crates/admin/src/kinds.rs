//! `TYPE`, `TYPE/NAME` and `TYPE NAME`, read as kubectl reads them.

use std::str::FromStr;

use anyhow::{Context, Result, bail};
use displaydoc::Display;
use flotilla_api::ObjectId;
use flotilla_client::{Catalog, Connection, Kind, Site, Target};

/// What a server serves.
pub(crate) async fn served(server: &Connection) -> Result<Catalog> {
    let catalog = server.discover(&Catalog::default()).await;
    catalog.with_context(|| format!("cannot list the kinds of {}", server.site()))
}

/// A kind, plural or short name in lower case, then perhaps `.GROUP` or `.VERSION.GROUP`.
#[derive(Clone, Debug, PartialEq, Display)]
#[displaydoc("{0}")]
pub struct TypeName(String);

impl TypeName {
    /// The type and any name, from `TYPE`, `TYPE/NAME` or `TYPE NAME`.
    pub fn with_name(first: &str, second: Option<&str>) -> Result<(Self, Option<String>)> {
        let (type_, name) = match (first.split_once('/'), second) {
            (Some(_), Some(_)) => bail!("write either TYPE/NAME or TYPE NAME, not both"),
            (Some((type_, name)), None) => (type_, Some(name)),
            (None, name) => (first, name),
        };
        if type_.is_empty() || name.is_some_and(|name| name.is_empty() || name.contains('/')) {
            bail!("write it as TYPE/NAME, such as deploy/web");
        }
        if type_.contains(',') {
            bail!("{type_:?} has several types: give one at a time");
        }
        Ok((Self(type_.to_lowercase()), name.map(String::from)))
    }

    /// The word, and what follows its first dot.
    fn parts(&self) -> (&str, Option<&str>) {
        let parts = self.0.split_once('.');
        parts.map_or((self.0.as_str(), None), |(word, rest)| (word, Some(rest)))
    }

    /// How well this fits a kind; the least is the best. Kubernetes' own groups go first.
    fn fit(&self, kind: &Kind, catalog: &Catalog) -> Option<(bool, bool, u8)> {
        let ((word, qualifier), group) = (self.parts(), kind.group());
        let version = kind.api_version().rsplit('/').next().unwrap_or_default();
        let is_by_prefix = match qualifier {
            None => false,
            Some(text) if text == group || text.split_once('.') == Some((version, group)) => false,
            Some(text) if !text.is_empty() && group.starts_with(text) => true,
            Some(_) => return None,
        };
        let is_full = word == kind.plural() || word.eq_ignore_ascii_case(kind.name());
        let is_short = catalog.short_names(kind).iter().any(|name| name == word);
        let rank = match group {
            "" => 0,
            _ if !group.contains('.') => 1,
            _ if group.ends_with(".k8s.io") => 2,
            _ => 3,
        };
        (is_full || is_short).then_some((is_by_prefix, !is_full, rank))
    }

    /// The kind, in its preferred version unless this names another.
    pub(crate) fn find(&self, catalog: &Catalog) -> Option<Kind> {
        let fit = |kind| Some((self.fit(kind, catalog)?, kind));
        let best = catalog.all().filter_map(fit).min_by_key(|(fit, _)| *fit)?;
        Some(best.1.clone())
    }

    /// Like [`TypeName::find`], with an error that offers the nearest type that `site` has.
    pub(crate) fn among(&self, catalog: &Catalog, site: &Site) -> Result<Kind> {
        self.find(catalog).with_context(|| {
            let word = self.parts().0;
            let nearest = catalog
                .all()
                .flat_map(|kind| [kind.plural().to_owned(), kind.name().to_lowercase()])
                .map(|name| (strsim::osa_distance(word, &name), name))
                .filter(|(distance, _)| (1..=2).contains(distance) && word.len() > 3)
                .min();
            let advice = match nearest {
                Some((_, name)) => format!("is it {name}?"),
                None => "`kubectl api-resources` lists its types".to_owned(),
            };
            format!("{site} has no type {:?}: {advice}", self.0)
        })
    }

    /// Whether this can mean a kind. One that the catalog lacks is known by its own name only.
    pub fn names(&self, group: &str, kind: &str, catalog: &Catalog) -> bool {
        let (word, qualifier) = self.parts();
        let fits = |kind| self.fit(kind, catalog).is_some();
        (word.eq_ignore_ascii_case(kind) && qualifier.is_none_or(|text| text == group))
            || catalog.versions(group, kind).iter().any(fits)
    }
}

/// `TYPE/NAME`.
#[derive(Clone, Debug, PartialEq, Display)]
#[displaydoc("{type_}/{name}")]
pub struct ObjectName {
    pub type_: TypeName,
    pub name: String,
}

impl ObjectName {
    /// Where the object would be on the hub or on a member. A cluster-scoped one has no namespace.
    pub async fn target(&self, server: &Connection, namespace: &str) -> Result<Target> {
        let kind = self.type_.among(&served(server).await?, server.site())?;
        let site = server.site().clone();
        Ok(Target::new(site, &kind, namespace, &self.name))
    }

    /// Whether this can mean an object, in whatever namespace.
    pub fn names(&self, object: &ObjectId, catalog: &Catalog) -> bool {
        object.name == self.name && self.type_.names(&object.group, &object.kind, catalog)
    }
}

impl FromStr for ObjectName {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (type_, name) = TypeName::with_name(text, None)?;
        let name = name.context("write it as TYPE/NAME, such as deploy/web")?;
        Ok(Self { type_, name })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(text: &str) -> Result<String> {
        let catalog = Catalog::from_iter([
            Kind::new("a.example/v2", "Deployment", "deployments", true),
            Kind::new("a.example/v1", "Deployment", "deployments", true),
            Kind::new("apps/v1", "Deployment", "deployments", true),
        ]);
        let kind = TypeName::with_name(text, None)?
            .0
            .among(&catalog, &Site::Hub)?;
        Ok(kind.api_version().to_owned())
    }

    #[test]
    fn a_type_is_narrowed_by_its_group_and_version() {
        for (text, api_version) in [
            ("Deployment", "apps/v1"),
            ("deployments.a.example", "a.example/v2"),
            ("deployments.a.ex/web", "a.example/v2"),
            ("deployment.v1.a.example", "a.example/v1"),
        ] {
            assert_eq!(resolve(text).unwrap(), api_version, "{text}");
        }
        assert!(resolve("deployment.batch").is_err());
        let typo = resolve("deploymnet").unwrap_err().to_string();
        assert!(typo.ends_with("is it deployment?"), "{typo}");
    }

    #[test]
    fn a_name_follows_a_slash_or_a_space_but_not_both() {
        assert_eq!(
            TypeName::with_name("po/a", None).unwrap(),
            TypeName::with_name("po", Some("a")).unwrap()
        );
        for (first, second) in [
            ("po/a", Some("b")),
            ("po/", None),
            ("/a", None),
            ("po/a/b", None),
            ("po,svc", None),
        ] {
            assert!(TypeName::with_name(first, second).is_err(), "{first}");
        }
    }
}
