//! The fields that a member's refusals name.
//!
//! They are read from its messages, so they prove nothing. They only choose which write is tried
//! next, and the member judges that write for itself.

use flotilla_runtime::Failure;

#[derive(Default)]
pub(crate) struct RefusedFields {
    /// The messages, without the position or key of any list item.
    text: String,
}

impl RefusedFields {
    pub(crate) fn of<'a>(refusals: impl IntoIterator<Item = &'a Failure>) -> Self {
        let mut text = String::new();
        for refusal in refusals {
            let mut is_in_a_key = false;
            text.push(' ');
            for c in refusal.message.chars() {
                match c {
                    '[' if text.ends_with(char::is_alphanumeric) => is_in_a_key = true,
                    ']' if is_in_a_key => is_in_a_key = false,
                    _ if is_in_a_key => {}
                    _ => text.push(c),
                }
            }
        }
        Self { text }
    }

    /// Whether exactly this field is named. A path is like `spec.ports.name`.
    pub(crate) fn names(&self, path: &str) -> bool {
        self.text.match_indices(path).any(|(at, _)| {
            let before = &self.text[..at];
            let before = before.strip_suffix('.').unwrap_or(before);
            before.ends_with([' ', '[', '"'])
                && self.text[at + path.len()..].starts_with([':', '"'])
        })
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
