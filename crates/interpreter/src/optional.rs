//! Tells the dependencies that a workload can start without.

use flotilla_api::Dependency;
use serde_json::Value;

use crate::{Error, Interpreter};

impl Interpreter {
    /// The dependencies that are gone once every reference with `optional: true` is.
    pub fn optional_dependencies(&self, template: &Value) -> Result<Vec<Dependency>, Error> {
        let (mut all, mut rest) = (self.dependencies(template)?, template.clone());
        drop_optional(&mut rest);
        let required = self.dependencies(&rest)?;
        all.retain(|it| !required.contains(it));
        Ok(all)
    }
}

fn drop_optional(value: &mut Value) {
    if value["optional"] == true {
        *value = Value::Null;
    }
    match value {
        Value::Object(fields) => fields.values_mut().for_each(drop_optional),
        Value::Array(items) => items.iter_mut().for_each(drop_optional),
        _ => {}
    }
}
