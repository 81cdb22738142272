//! The contract of each scripted operation: what it is given, and what it must return.

use std::collections::BTreeSet;
use std::fmt::Display;

use flotilla_api::{Component, Dependency, ResourceInterpreterCustomization, quantity};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::json::{COUNT, Json, as_count, is_empty, plain_text};
use crate::lua::{self, EmptyTables, Failure};
use crate::{Error, Operation, Replicas, dependencies};

/// A script chooses its own error text, which ends up in conditions and events.
const LONGEST_MESSAGE: usize = 400;

/// Compiles every script of a customization, and runs none.
pub fn check_scripts(customization: &ResourceInterpreterCustomization) -> Result<(), Error> {
    let find = |operation| Script::find(customization, operation);
    for script in Operation::ALL.into_iter().filter_map(find) {
        lua::compile(script.source).map_err(|failure| script.error(failure))?;
    }
    Ok(())
}

pub(crate) struct Script<'a> {
    customization: &'a ResourceInterpreterCustomization,
    operation: Operation,
    source: &'a str,
}

impl<'a> Script<'a> {
    pub(crate) fn find(
        customization: &'a ResourceInterpreterCustomization,
        operation: Operation,
    ) -> Option<Self> {
        let source = operation.source(&customization.spec.customizations)?;
        Some(Self {
            customization,
            operation,
            source,
        })
    }

    pub(crate) fn replicas(&self, template: &Value) -> Result<Replicas, Error> {
        let [count, mut needs] = self.call(&[template], EmptyTables::Drop)?;
        let count = as_count(&count)
            .ok_or_else(|| self.error(format!("the first result must be {COUNT}")))?;
        self.normalize_quantities(&mut needs)?;
        let problem = "the second result is not shaped like replicaRequirements";
        let requirements = match is_empty(&needs) {
            true => None,
            false => Some(self.typed(needs, problem)?),
        };
        Ok(Replicas {
            count,
            requirements,
        })
    }

    pub(crate) fn components(&self, template: &Value) -> Result<Vec<Component>, Error> {
        let [mut list, _] = self.call(&[template], EmptyTables::Drop)?;
        if is_empty(&list) {
            return Ok(Vec::new());
        }
        for component in list.items_mut("") {
            if let Some(needs) = component.get_mut("replicaRequirements") {
                self.normalize_quantities(needs)?;
            }
        }
        let components: Vec<Component> =
            self.typed(list, "the result is not a list of components")?;
        let mut names = BTreeSet::new();
        let is_valid = |it: &Component| (1..=32).contains(&it.name.len()) && it.replicas >= 0;
        if !(components.iter()).all(|it| is_valid(it) && names.insert(&it.name)) {
            return Err(self.error("every component needs a unique name of 1 to 32 characters, and at least 0 replicas"));
        }
        Ok(components)
    }

    /// Runs `Retain` or `ReviseReplica`, which return the object that they were given.
    pub(crate) fn rewrite(&self, object: &Value, argument: &Value) -> Result<Value, Error> {
        let [result, _] = self.call(&[object, argument], EmptyTables::AsInInputs)?;
        let keeps = |pointer| result.at(pointer) == object.at(pointer);
        let keeps_type = keeps("/apiVersion") && keeps("/kind");
        if !(keeps_type
            && keeps("/metadata/namespace")
            && keeps("/metadata/name")
            && result.is_object())
        {
            return Err(self.error("the result must be the whole object, with its apiVersion, kind, namespace and name unchanged"));
        }
        Ok(result)
    }

    pub(crate) fn reflect(&self, copy: &Value) -> Result<Value, Error> {
        match self.call(&[copy], EmptyTables::Drop)? {
            [status @ Value::Object(_), _] => Ok(status),
            _ => Err(self.error("the result must be a table of named fields")),
        }
    }

    pub(crate) fn aggregate(
        &self,
        template: &Value,
        items: &Value,
    ) -> Result<Option<Value>, Error> {
        match self.call(&[template, items], EmptyTables::Drop)? {
            [Value::Object(mut object), _] => Ok(object.remove("status")),
            _ => Err(self.error("the result must be the whole object")),
        }
    }

    pub(crate) fn is_healthy(&self, copy: &Value) -> Result<bool, Error> {
        match self.call(&[copy], EmptyTables::Drop)? {
            [Value::Bool(is_healthy), _] => Ok(is_healthy),
            _ => Err(self.error("the result must be true or false")),
        }
    }

    pub(crate) fn dependencies(&self, template: &Value) -> Result<Vec<Dependency>, Error> {
        let listed: Vec<Dependency> = match self.call(&[template], EmptyTables::Drop)? {
            // Nil too, since scripts return `kube.getPodDependencies` as it is.
            [list, _] if is_empty(&list) => Vec::new(),
            [list, _] => self.typed(list, "the result is not a list of dependencies")?,
        };
        let complete = |it| dependencies::from_script(it, template.text("/metadata/namespace"));
        let completed: Result<_, String> = listed.into_iter().map(complete).collect();
        completed.map_err(|problem| self.quoting_error(problem))
    }

    fn call(&self, arguments: &[&Value], empty: EmptyTables) -> Result<[Value; 2], Error> {
        lua::call(self.source, &self.operation.to_string(), arguments, empty).map_err(|failure| {
            match failure {
                Failure::Raised(message) => self.quoting_error(message),
                limit => self.error(limit),
            }
        })
    }

    /// Checks the amounts in `resourceRequest`, and spells each as Kubernetes does: 0.05 as `50m`.
    fn normalize_quantities(&self, needs: &mut Value) -> Result<(), Error> {
        let request = needs.get_mut("resourceRequest");
        for (name, amount) in request.and_then(Value::as_object_mut).into_iter().flatten() {
            let nano = flotilla_api::parse_amount(name, &plain_text(amount));
            let nano = nano.map_err(|error| self.quoting_error(error))?;
            *amount = quantity::format_nano(nano).0.into();
        }
        Ok(())
    }

    fn typed<T: DeserializeOwned>(&self, result: Value, problem: &str) -> Result<T, Error> {
        serde_json::from_value(result)
            .map_err(|error| self.quoting_error(format!("{problem}: {error}")))
    }

    /// An error whose text may quote the object, and so is withheld for a Secret.
    fn quoting_error(&self, problem: impl Display) -> Error {
        if self.customization.spec.target.kind == "Secret" {
            self.error("the script failed; its message is withheld because it may quote the Secret")
        } else {
            self.error(problem)
        }
    }

    fn error(&self, problem: impl Display) -> Error {
        let problem: String = problem.to_string().chars().take(LONGEST_MESSAGE).collect();
        Error::Script {
            customization: self.customization.metadata.name.clone().unwrap_or_default(),
            operation: self.operation,
            problem: problem.replace(char::is_control, " "),
        }
    }
}
