//! Editing a derived schema: adding defaults, bounds and CEL rules at a path.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSON, JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool, ValidationRule,
};
use serde_json::Value;

/// A prefix of 253, a slash and a name of 63.
const MAX_LABEL_KEY: i64 = 317;

/// One place in a schema.
pub(super) struct Node<'a>(pub &'a mut JSONSchemaProps);

impl Node<'_> {
    /// Descends a path such as `placement.clusterAffinities.*.affinityName`, where `*` stands for
    /// the items of a list or the values of a map.
    ///
    /// # Panics
    /// If the types have no such field, which generating `crds/` in the tests would show.
    pub(super) fn at(&mut self, path: &str) -> Node<'_> {
        let found = path
            .split('.')
            .try_fold(&mut *self.0, |schema, step| match step {
                "*" => element(&mut schema.items, &mut schema.additional_properties),
                field => schema.properties.as_mut()?.get_mut(field),
            });
        Node(found.unwrap_or_else(|| panic!("the schema has no {path}")))
    }

    pub(super) fn rule(self, rule: &str, message: &str) -> Self {
        self.0
            .x_kubernetes_validations
            .get_or_insert_default()
            .push(ValidationRule {
                rule: rule.to_owned(),
                message: Some(message.to_owned()),
                ..ValidationRule::default()
            });
        self
    }

    pub(super) fn default_to(self, value: impl Into<Value>) -> Self {
        self.0.default = Some(JSON(value.into()));
        self
    }

    pub(super) fn one_of(self, values: &[&str]) -> Self {
        self.0.enum_ = Some(values.iter().map(|value| JSON((*value).into())).collect());
        self
    }

    pub(super) fn at_least(self, minimum: i32) -> Self {
        self.0.minimum = Some(minimum.into());
        self
    }

    /// Bounds the items of a list, the entries of a map or the characters of a string.
    pub(super) fn max_size(self, size: i64) -> Self {
        match self.0.type_.as_deref() {
            Some("array") => self.0.max_items = Some(size),
            Some("object") => self.0.max_properties = Some(size),
            _ => self.0.max_length = Some(size),
        }
        self
    }

    pub(super) fn non_empty(self) -> Self {
        match self.0.type_.as_deref() {
            Some("array") => self.0.min_items = Some(1),
            _ => self.0.min_length = Some(1),
        }
        self
    }

    /// Refuses a list in which two items agree on all of these required fields.
    pub(super) fn unique_by(self, fields: &[&str]) -> Self {
        let same: Vec<_> = fields
            .iter()
            .map(|field| format!("a.{field} == b.{field}"))
            .collect();
        self.rule(
            &format!("self.all(a, self.exists_one(b, {}))", same.join(" && ")),
            &format!(
                "two items have the same {}: change or remove one",
                fields.join(" and ")
            ),
        )
    }

    pub(super) fn label_key(self) -> Self {
        self.max_size(MAX_LABEL_KEY).rule(
            "!format.qualifiedName().validate(self).hasValue()",
            "must be a label key: an optional DNS prefix and '/', then up to 63 letters, digits, \
             '-', '_' or '.', starting and ending with a letter or digit",
        )
    }

    pub(super) fn label_value(self) -> Self {
        self.max_size(63).rule(
            "!format.labelValue().validate(self).hasValue()",
            "must be a label value: letters, digits, '-', '_' or '.', starting and ending with a \
             letter or digit",
        )
    }

    /// Has the API server track an object's owner as a whole, and not field by field.
    pub(super) fn owned_whole(self) -> Self {
        self.0.x_kubernetes_map_type = Some("atomic".to_owned());
        self
    }

    pub(super) fn without(self, field: &str) {
        self.0.properties.get_or_insert_default().remove(field);
    }
}

/// Makes a derived schema structural, and no wider than the types can decode.
pub(super) fn normalize(schema: &mut JSONSchemaProps) {
    // The API server drops a null that the schema does not allow, so none reaches a decoder.
    schema.nullable = None;
    if let Some(values) = &mut schema.enum_ {
        values.retain(|value| !value.0.is_null());
    }
    // The API server does not hold a number to the range of its format.
    if matches!(schema.format.as_deref(), Some("int32" | "uint32")) {
        schema.format = Some("int32".to_owned());
        schema.minimum.get_or_insert(i32::MIN.into());
        schema.maximum = Some(i32::MAX.into());
    }
    if schema.x_kubernetes_int_or_string == Some(true) {
        schema.description = Some("A quantity, such as 500m or 2Gi.".to_owned());
    } else if schema.type_.is_none() {
        schema.x_kubernetes_preserve_unknown_fields = Some(true);
    }
    for (name, field) in schema.properties.iter_mut().flatten() {
        if name == "conditions" {
            field.x_kubernetes_list_type = Some("map".to_owned());
            field.x_kubernetes_list_map_keys = Some(vec!["type".to_owned()]);
        }
        normalize(field);
    }
    if let Some(element) = element(&mut schema.items, &mut schema.additional_properties) {
        normalize(element);
    }
}

fn element<'a>(
    items: &'a mut Option<JSONSchemaPropsOrArray>,
    values: &'a mut Option<JSONSchemaPropsOrBool>,
) -> Option<&'a mut JSONSchemaProps> {
    match (items, values) {
        (Some(JSONSchemaPropsOrArray::Schema(schema)), _)
        | (_, Some(JSONSchemaPropsOrBool::Schema(schema))) => Some(schema),
        _ => None,
    }
}
