//! The namespaces that are never propagated, and neither are their contents.

use regex_lite::Regex;

use crate::names;

/// Flotilla's reserved namespaces, and those that match one of some regular expressions in full.
#[derive(Clone, Debug)]
pub struct SkippedNamespaces(Vec<Regex>);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{pattern:?} is not a regular expression for namespaces, such as kube-.*: {cause}")]
pub struct InvalidNamespacePattern {
    pattern: String,
    cause: String,
}

impl SkippedNamespaces {
    pub const DEFAULT_PATTERN: &str = "kube-.*";

    /// Empty patterns are left out.
    pub fn new(patterns: &[String]) -> Result<Self, InvalidNamespacePattern> {
        let given = patterns.iter().filter(|pattern| !pattern.is_empty());
        let compiled: Result<_, _> = given.map(|pattern| anchored(pattern)).collect();
        compiled.map(Self)
    }

    /// Whether a Namespace of this name and with these labels goes to members with no policy.
    pub fn sends(&self, name: &str, labels: &std::collections::BTreeMap<String, String>) -> bool {
        let skip = labels.get(crate::keys::SKIP_AUTO_PROPAGATION);
        name != "default"
            && !self.covers(name)
            && !skip.is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The empty namespace of a cluster-scoped object is never covered.
    pub fn covers(&self, namespace: &str) -> bool {
        !namespace.is_empty()
            && (names::is_reserved_namespace(namespace)
                || self.0.iter().any(|pattern| pattern.is_match(namespace)))
    }
}

fn anchored(pattern: &str) -> Result<Regex, InvalidNamespacePattern> {
    // Compiled alone first, or `a)|(b` would pass by closing the group around it.
    Regex::new(pattern)
        .and_then(|_| Regex::new(&format!("^(?:{pattern})$")))
        .map_err(|cause| InvalidNamespacePattern {
            pattern: pattern.to_owned(),
            cause: cause.to_string(),
        })
}

impl Default for SkippedNamespaces {
    fn default() -> Self {
        Self::DEFAULT_PATTERN
            .parse()
            .expect("the default pattern is valid")
    }
}

/// Reads patterns separated by commas.
impl std::str::FromStr for SkippedNamespaces {
    type Err = InvalidNamespacePattern;

    fn from_str(list: &str) -> Result<Self, Self::Err> {
        // A namespace has no comma, so one can only mean something inside a count such as {1,3}.
        let mut in_count = false;
        let separates = |c: char| {
            in_count = c == '{' || (in_count && c != '}');
            c == ',' && !in_count
        };
        let patterns: Vec<_> = list.split(separates).map(|p| p.trim().to_owned()).collect();
        Self::new(&patterns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_whole_names_and_reserved_namespaces_are_always_covered() {
        for (list, namespace, covered) in [
            ("kube-.*", "kube-system", true),
            ("kube-.*", "my-kube-system", false),
            ("a|b", "ab", false),
            ("a{1,2}, b", "aa", true),
            ("a{1,2}, b", "b", true),
            ("", "kube-system", false),
            ("", "karmada-es-one", true),
            (".*", "", false),
        ] {
            let skipped: SkippedNamespaces = list.parse().unwrap();
            assert_eq!(skipped.covers(namespace), covered, "{list} {namespace}");
        }
    }

    #[test]
    fn a_malformed_pattern_is_named() {
        let error = "ok,a)|(b".parse::<SkippedNamespaces>().unwrap_err();
        assert!(error.to_string().starts_with(r#""a)|(b" is not"#));
    }
}
