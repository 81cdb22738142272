//! Tests of the crate's public surface, in one binary so that it links once.

mod conditions;
mod generated;
mod names;
mod objects;
mod quantity;
mod selectors;
mod state;
mod words;

use serde::de::DeserializeOwned;

fn yaml<T: DeserializeOwned>(text: &str) -> T {
    let json: serde_json::Value = serde_saphyr::from_str(text).expect("the test's YAML is valid");
    serde_json::from_value(json).unwrap_or_else(|error| panic!("{text} does not decode: {error}"))
}
