//! Checks a manifest against its kind's OpenAPI schema, and fills in the schema's defaults.

mod names;

use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use base64::{Engine, alphabet};
use flotilla_api::ObjectMeta;
use flotilla_interpreter::Json;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

pub(crate) use names::check_names;

use crate::error::Quoted;
use crate::input::Step;
use crate::{Manifest, Problem};

const QUANTITY: &str = ".Quantity";
/// The generated schemas call these objects, though they hold any JSON.
const FREE_FORM: [&str; 3] = [".JSON", ".RawExtension", ".FieldsV1"];
/// Of the fields that built-in kinds call required, those that no server fills in or overlooks.
const ALWAYS_REQUIRED: [&str; 6] = [
    "name",
    "template",
    "containers",
    "port",
    "containerPort",
    "mountPath",
];
const OBJECT_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

pub(crate) struct Schema {
    root: Value,
    is_built_in: bool,
}

/// Whether a manifest is all of an object, or may leave out what the hub already has.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    Whole,
    Part,
}

impl Schema {
    pub(crate) fn built_in<T: JsonSchema>() -> Self {
        let schema = SchemaGenerator::default().into_root_schema_for::<T>();
        Self {
            root: schema.to_value(),
            is_built_in: true,
        }
    }

    /// Of one version of a CustomResourceDefinition.
    pub(crate) fn custom(definition: &Value, api_version: &str) -> Option<Self> {
        let name = api_version.rsplit('/').next()?;
        let mut versions = definition["spec"]["versions"].as_array()?.iter();
        let version = versions.find(|version| version["name"] == name)?;
        let mut root = version["schema"]["openAPIV3Schema"].as_object()?.clone();
        let mut generator = SchemaGenerator::default();
        let metadata = generator.subschema_for::<ObjectMeta>().to_value();
        let fields = root.entry("properties").or_insert(json!({}));
        fields.as_object_mut()?.insert("metadata".into(), metadata);
        root.insert("$defs".into(), generator.take_definitions(false).into());
        root.insert("x-kubernetes-embedded-resource".into(), true.into());
        Some(Self {
            root: root.into(),
            is_built_in: false,
        })
    }

    pub(crate) fn check(&self, manifest: &Manifest, extent: Extent) -> Vec<Problem> {
        let mut check = Check {
            schema: self,
            manifest,
            extent,
            path: Vec::new(),
            problems: Vec::new(),
        };
        check.value(&manifest.value, &self.root);
        check.problems
    }

    /// Adds the defaults, and writes quantities as strings.
    pub(crate) fn complete(&self, object: &mut Value) {
        self.complete_at(object, &self.root);
    }

    fn complete_at(&self, value: &mut Value, schema: &Value) {
        let (schema, name) = self.resolve(schema);
        match value {
            Value::Number(number) if name.ends_with(QUANTITY) => *value = number.to_string().into(),
            Value::Array(items) => items
                .iter_mut()
                .for_each(|item| self.complete_at(item, &schema["items"])),
            Value::Object(fields) => {
                for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                    if let Some(default) = field.get("default") {
                        fields.entry(name).or_insert_with(|| default.clone());
                    }
                }
                for (name, field) in fields {
                    self.complete_at(field, field_of(schema, name).unwrap_or(&Value::Null));
                }
            }
            _ => {}
        }
    }

    /// What a schema refers to, and under which name.
    fn resolve<'s>(&'s self, schema: &'s Value) -> (&'s Value, &'s str) {
        let name = schema.text("/$ref");
        let target = name.strip_prefix('#').and_then(|it| self.root.pointer(it));
        (target.unwrap_or(schema), name)
    }
}

fn field_of<'s>(schema: &'s Value, name: &str) -> Option<&'s Value> {
    let any = schema
        .get("additionalProperties")
        .filter(|it| **it != false);
    schema["properties"].get(name).or(any)
}

struct Check<'a> {
    schema: &'a Schema,
    manifest: &'a Manifest,
    extent: Extent,
    path: Vec<Step<'a>>,
    problems: Vec<Problem>,
}

impl<'a> Check<'a> {
    fn value(&mut self, value: &'a Value, schema: &'a Value) {
        let (schema, name) = self.schema.resolve(schema);
        let is_free = FREE_FORM.iter().any(|free| name.ends_with(free));
        if value.is_null() || is_free || (value.is_number() && name.ends_with(QUANTITY)) {
            return;
        }
        let complaint = misfit(value, schema)
            .or_else(|| out_of_range(value, schema))
            .or_else(|| unencoded(value, schema));
        if let Some(complaint) = complaint {
            return self.report(format!("{} {complaint}", self.place()));
        }
        match value {
            Value::Object(fields) => self.fields(fields, schema),
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.path.push(Step::Item(index));
                    self.value(item, &schema["items"]);
                    self.path.pop();
                }
            }
            _ => {}
        }
    }

    fn fields(&mut self, fields: &'a Map<String, Value>, schema: &'a Value) {
        let is_closed =
            schema["type"] == "object" && schema["x-kubernetes-preserve-unknown-fields"] != true;
        let own = match schema["x-kubernetes-embedded-resource"].as_bool() {
            Some(true) => &OBJECT_FIELDS[..],
            _ => &[],
        };
        let mut has_unknown = false;
        for (name, field) in fields {
            let parent = self.path.len();
            self.path.push(Step::Field(name));
            match field_of(schema, name) {
                Some(schema) => self.value(field, schema),
                None if is_closed && !own.contains(&name.as_str()) => {
                    let known = schema["properties"].as_object().into_iter().flatten();
                    let hint = Quoted(name).hint(known.map(|(name, _)| name.as_str()));
                    let place = match describe(&self.path[..parent]) {
                        place if place.is_empty() => place,
                        place => format!(" in {place}"),
                    };
                    self.report(format!("unknown field {}{place}{hint}", Quoted(name)));
                    has_unknown = true;
                }
                None => {}
            }
            self.path.pop();
        }
        let is_status = matches!(self.path.first(), Some(Step::Field("status")));
        // A misspelt field is most likely the one that is missing.
        if has_unknown || is_status || self.extent == Extent::Part {
            return;
        }
        for name in schema.list("/required").iter().filter_map(Value::as_str) {
            let has_default = schema["properties"][name].get("default").is_some();
            let is_missing = match fields.get(name) {
                _ if self.schema.is_built_in && !ALWAYS_REQUIRED.contains(&name) => false,
                Some(field) => field.is_null() || (self.schema.is_built_in && *field == ""),
                None => true,
            };
            if is_missing && !has_default {
                self.report(format!("{} needs the field {name:?}", self.place()));
            }
        }
    }

    fn place(&self) -> String {
        match self.path.as_slice() {
            [] => "it".to_owned(),
            path => describe(path),
        }
    }

    fn report(&mut self, message: String) {
        let name = self.manifest.value.text("/metadata/name");
        let message = format!("{} {name}: {message}", self.manifest.kind());
        let problem = self.manifest.problem(&self.path, message);
        self.problems.push(problem);
    }
}

fn describe(path: &[Step<'_>]) -> String {
    let step = |step: &Step<'_>| match step {
        Step::Field(name) => format!(".{name}"),
        Step::Item(index) => format!("[{index}]"),
    };
    let text: String = path.iter().map(step).collect();
    text.trim_start_matches('.').to_owned()
}

/// Names types and never the value, which may be a Secret's.
fn misfit(value: &Value, schema: &Value) -> Option<String> {
    let (fits, wanted) = match schema.text("/type") {
        _ if schema["x-kubernetes-int-or-string"] == true => (
            value.is_i64() || value.is_string(),
            "a whole number or a string",
        ),
        "object" => (value.is_object(), "a map"),
        "array" => (value.is_array(), "a list"),
        "string" => (value.is_string(), "a string"),
        "integer" => (value.is_i64(), "a whole number"),
        "number" => (value.is_number(), "a number"),
        "boolean" => (value.is_boolean(), "true or false"),
        _ => return None,
    };
    let (found, is_bare) = match value {
        Value::Object(_) => ("a map", false),
        Value::Array(_) => ("a list", false),
        Value::Bool(_) => ("a boolean", true),
        Value::Number(_) => ("a number", true),
        _ => ("a string", false),
    };
    let fix = if is_bare && wanted.ends_with("string") {
        ": put it in quotes"
    } else if wanted.ends_with("number")
        && value.as_str().is_some_and(|it| it.parse::<i64>().is_ok())
    {
        ": take it out of its quotes"
    } else {
        ""
    };
    (!fits).then(|| format!("must be {wanted}, and reads as {found}{fix}"))
}

/// As lenient as the server, which skips line breaks and spare bits.
fn unencoded(value: &Value, schema: &Value) -> Option<String> {
    let text = value.as_str().filter(|_| schema["format"] == "byte")?;
    let lenient = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    let decoded =
        GeneralPurpose::new(&alphabet::STANDARD, lenient).decode(text.replace(['\r', '\n'], ""));
    decoded
        .is_err()
        .then(|| "must be encoded in base64".to_owned())
}

fn out_of_range(value: &Value, schema: &Value) -> Option<String> {
    if let Some(allowed) = schema["enum"].as_array().filter(|all| !all.contains(value)) {
        let names = allowed.iter().filter_map(Value::as_str);
        let hint = Quoted(value.as_str().unwrap_or_default()).hint(names);
        return Some(format!("is none of its allowed values{hint}"));
    }
    let (size, bounds, unit) = match value {
        Value::Number(number) => (number.as_f64()?, ["minimum", "maximum"], ""),
        Value::Array(items) => (items.len() as f64, ["minItems", "maxItems"], " in length"),
        Value::String(text) => {
            let length = text.chars().count() as f64;
            (length, ["minLength", "maxLength"], " in length")
        }
        _ => return None,
    };
    match bounds.map(|bound| schema[bound].as_f64()) {
        [Some(least), _] if size < least => Some(format!("must be at least {least}{unit}")),
        [_, Some(most)] if size > most => Some(format!("must be at most {most}{unit}")),
        _ => None,
    }
}
