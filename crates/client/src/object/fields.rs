//! Reads and writes one level of a JSON object, and leaves the values inside it unparsed.

use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Result;
use serde_json::value::RawValue;

/// The members of a JSON object, in order of name. Names and values are as they were written.
#[derive(Default)]
pub(super) struct Fields<'a>(pub(super) Vec<(&'a str, &'a str)>);

impl<'a> Fields<'a> {
    /// The default for one that is absent or null.
    pub(super) fn get<T: Default + Deserialize<'a>>(&self, name: &str) -> Result<T> {
        let found = self.0.iter().find(|(found, _)| *found == name);
        decode(found.map(|(_, value)| *value))
    }

    pub(super) fn take(&mut self, name: &str) -> Option<&'a str> {
        let taken = self.0.extract_if(.., |(found, _)| *found == name);
        taken.last().map(|(_, value)| value)
    }

    pub(super) fn except(&self, name: &str) -> Vec<&(&'a str, &'a str)> {
        self.0.iter().filter(|(found, _)| *found != name).collect()
    }

    /// As JSON, with `replaced` in place of the members of their names.
    pub(super) fn with(mut self, replaced: &[(&'a str, &'a str)]) -> String {
        for (name, value) in replaced {
            self.take(name);
            self.0.push((name, value));
        }
        let mut json = String::from("{");
        push_fields(&mut json, self.0);
        json + "}"
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Fields<'a> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
        struct Members;

        impl<'de> Visitor<'de> for Members {
            type Value = Fields<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A>(self, mut map: A) -> std::result::Result<Self::Value, A::Error>
            where
                A: MapAccess<'de>,
            {
                let mut fields = Vec::with_capacity(12);
                while let Some((name, value)) = map.next_entry::<&RawValue, &RawValue>()? {
                    let quoted = name.get().strip_prefix('"');
                    let name = quoted.and_then(|name| name.strip_suffix('"'));
                    fields.push((name.unwrap_or_default(), value.get()));
                }
                fields.sort_unstable();
                Ok(Fields(fields))
            }
        }

        from.deserialize_map(Members)
    }
}

pub(super) fn decode<'a, T: Default + Deserialize<'a>>(json: Option<&'a str>) -> Result<T> {
    let value: Option<Option<T>> = json.map(serde_json::from_str).transpose()?;
    Ok(value.flatten().unwrap_or_default())
}

pub(super) fn push_fields<'a>(
    json: &mut String,
    fields: impl IntoIterator<Item = (&'a str, &'a str)>,
) {
    for (name, value) in fields {
        let separator = if json.ends_with('{') { "" } else { "," };
        json.extend([separator, "\"", name, "\":", value]);
    }
}
