//! The fields that a member's refusals name.
//!
//! Validation gives them as causes. For a field that the schema lacks or types otherwise, Kubernetes
//! gives only a message, which is read here alone. Either way they only choose which write is tried
//! next, and the member judges that write for itself.

use flotilla_runtime::Failure;

/// Without the position or key of any list item.
#[derive(Default)]
pub(crate) struct RefusedFields {
    paths: Vec<String>,
    /// Those of the refusals that have no causes.
    messages: Vec<String>,
}

impl RefusedFields {
    pub(crate) fn of<'a>(refusals: impl IntoIterator<Item = &'a Failure>) -> Self {
        let mut refused = Self::default();
        for refusal in refusals {
            let paths = refusal.fields.iter().map(|it| without_keys(it));
            refused.paths.extend(paths);
            if refusal.fields.is_empty() {
                refused.messages.push(without_keys(&refusal.message));
            }
        }
        refused
    }

    /// Whether exactly this field is named. A path is like `spec.ports.name`.
    pub(crate) fn names(&self, path: &str) -> bool {
        self.paths.iter().any(|it| it == path) || self.messages.iter().any(|it| mentions(it, path))
    }

    /// Whether the field at a JSON pointer is named, or one that holds it.
    pub(crate) fn covers(&self, pointer: &str) -> bool {
        let mut path = String::new();
        let mut names = pointer.split('/').skip(1);
        names.any(|name| {
            if name.parse::<usize>().is_err() {
                path = joined(&path, &name.replace("~1", "/").replace("~0", "~"));
            }
            self.names(&path)
        })
    }
}

fn without_keys(text: &str) -> String {
    let (mut kept, mut is_in_a_key) = (String::new(), false);
    for c in text.chars() {
        match c {
            '[' if kept.ends_with(char::is_alphanumeric) => is_in_a_key = true,
            ']' if is_in_a_key => is_in_a_key = false,
            _ if is_in_a_key => {}
            _ => kept.push(c),
        }
    }
    kept
}

fn mentions(message: &str, path: &str) -> bool {
    message.match_indices(path).any(|(at, _)| {
        let before = &message[..at];
        let before = before.strip_suffix('.').unwrap_or(before);
        (before.is_empty() || before.ends_with([' ', '[', '"']))
            && message[at + path.len()..].starts_with([':', '"'])
    })
}

pub(super) fn joined(path: &str, name: &str) -> String {
    match path {
        "" => name.to_owned(),
        _ => format!("{path}.{name}"),
    }
}

#[cfg(test)]
mod tests {
    use flotilla_runtime::Cause;

    use super::*;

    #[test]
    fn a_refusal_that_has_causes_is_not_read_for_its_words() {
        let refusal = Failure {
            fields: ["spec.taps[0].bore".to_owned()].into(),
            ..Failure::new(Cause::InvalidField, r#"Invalid value: "spec.lid""#)
        };
        let refused = RefusedFields::of([&refusal]);
        assert!(refused.names("spec.taps.bore") && !refused.names("spec.lid"));
    }

    #[test]
    fn a_field_is_found_in_each_way_that_a_server_names_it() {
        for message in [
            r#"failed to create typed patch object: .spec.taps[name="a"].bore: field not declared"#,
            r#"strict decoding error: unknown field "spec.lid", unknown field "spec.taps[3].bore""#,
            r#"is invalid: [spec.lid: Required value, spec.taps[0].bore: Unsupported value: "x"]"#,
        ] {
            let refused = RefusedFields::of([&Failure::new(Cause::Other, message)]);
            assert!(refused.covers("/spec/taps/1/bore/inner"), "{message}");
            assert!(!refused.covers("/spec/taps/1/bo") && !refused.names("taps.bore"));
        }
    }
}
