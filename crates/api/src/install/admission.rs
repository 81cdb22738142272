//! The rules that a CRD cannot hold, as ValidatingAdmissionPolicies.
//!
//! A CRD's rules cannot see an object's namespace, labels or annotations, or a field of no fixed
//! type. They are also priced by their worst case, which rules out maps inside nested lists.

use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, NamedRuleWithOperations, ValidatingAdmissionPolicy,
    ValidatingAdmissionPolicyBinding, ValidatingAdmissionPolicyBindingSpec,
    ValidatingAdmissionPolicySpec, Validation, Variable,
};

use super::metadata;
use super::overrides::MAX_ANNOTATION_BYTES;
use crate::keys::{DELETION_PROTECTED, DEPENDENCIES, VARIABLES, WORK_FINALIZER};
use crate::names::{AGENT_ACCOUNT, CONTROLLER_USER, EXECUTION_PREFIX};
use crate::tenancy::LIMITS;

const POLICY_GROUP: &str = "policy.karmada.io";
const TENANTS_POLICIES: &[&str] = &["propagationpolicies", "overridepolicies"];
const WRITES: &[&str] = &["CREATE", "UPDATE"];
const USER: &str = "request.userInfo.?username.orValue('')";

/// Every admission policy, and the binding that enforces each, in the order to create them.
pub fn admission() -> (
    Vec<ValidatingAdmissionPolicy>,
    Vec<ValidatingAdmissionPolicyBinding>,
) {
    let policies = [
        ("selector-namespace", selector_namespace()),
        ("namespace-limits", namespace_limits()),
        ("overriders", overriders()),
        ("bindings", bindings()),
        ("resource-models", resource_models()),
        ("controller-namespaces", controller_namespaces()),
        ("agent-works", agent_works()),
        ("deletion-protection", deletion_protection()),
    ];
    policies
        .into_iter()
        .map(|(name, policy)| policy.enforced(&format!("{name}.flotilla.dev")))
        .unzip()
}

fn selector_namespace() -> Policy {
    Policy::on(WRITES, POLICY_GROUP, TENANTS_POLICIES).check(
        "object.spec.?resourceSelectors.orValue([]).all(s, s.?namespace.orValue('') in ['', request.namespace])",
        "spec.resourceSelectors[].namespace must be the policy's own: remove it, or use a cluster-scoped policy",
    )
}

/// The controller cannot tell who wrote a policy, and acts on it with its own rights. The old
/// selectors count too, or a tenant could edit or delete an administrator's policy.
fn namespace_limits() -> Policy {
    let [new, old] = ["object", "oldObject"]
        .map(|it| format!("({it} == null ? [] : {it}.spec.?resourceSelectors.orValue([]))"));
    let operations = ["CREATE", "UPDATE", "DELETE"];
    let mut policy = Policy::on(&operations, POLICY_GROUP, TENANTS_POLICIES)
        // It removes the finalizers of policies that were exported from Karmada.
        .only_if(
            "not-the-controller",
            format!("{USER} != '{CONTROLLER_USER}'"),
        )
        .variable("selectors", format!("{new} + {old}"));
    for (group, kind, resource) in LIMITS {
        let [may_delete, may_patch, may_update] = ["delete", "patch", "update"].map(|verb| {
            format!(
                "authorizer.group('{group}').resource('{resource}').namespace(request.namespace).check('{verb}').allowed()"
            )
        });
        let expression = format!(
            "!variables.selectors.exists(s, s.kind == '{kind}' \
             && (s.apiVersion.contains('/') ? s.apiVersion.startsWith('{group}/') : {})) \
             || (request.operation == 'DELETE' ? {may_delete} : {may_patch} || {may_update})",
            group.is_empty(),
        );
        let message = format!(
            "this policy selects the kind {kind}, and you may not change {resource} in this namespace: \
             ask an administrator to make this change"
        );
        policy = policy.check(expression, message);
    }
    policy.forbidding()
}

fn overriders() -> Policy {
    let each = |list: &str, test: &str| {
        format!("variables.rules.all(r, r.overriders.?{list}.orValue([]).all(o, {test}))")
    };
    let valid =
        |format: &str, text: &str| format!("!format.{format}().validate({text}).hasValue()");
    let entries = |test: String| format!("o.value.all(k, {test})");
    let patches = |test| format!("(o.?json.orValue([]) + o.?yaml.orValue([])).all(p, {test})");
    let invalid_key = "has an invalid key: use an optional DNS prefix and '/', then up to 63 letters, digits, '-', '_' or '.'";
    let is_label_value = valid("labelValue", "o.value[k]");
    let checks = [
        (
            "labelsOverrider",
            entries(valid("qualifiedName", "k")),
            invalid_key,
        ),
        (
            "labelsOverrider",
            entries(format!(
                "{is_label_value} || (variables.expands && o.value[k].contains('${{{{'))"
            )),
            &format!(
                "has an invalid value: use up to 63 letters, digits, '-', '_' or '.'; \
                 cluster variables need the annotation {VARIABLES}: \"true\""
            ),
        ),
        (
            "annotationsOverrider",
            entries(valid("qualifiedName", "k.lowerAscii()")),
            invalid_key,
        ),
        (
            "annotationsOverrider",
            format!("o.value.map(k, size(k) + size(o.value[k])).sum() <= {MAX_ANNOTATION_BYTES}"),
            "is too large: keep its keys and values within 256 KiB",
        ),
        (
            "fieldOverrider",
            patches("p.operator == 'remove' || has(p.value)"),
            "has an add or replace without a value: give one",
        ),
        (
            "fieldOverrider",
            patches("p.operator != 'remove' || !has(p.value)"),
            "has a remove with a value: drop the value",
        ),
    ];
    let expands = format!("object.metadata.?annotations[?'{VARIABLES}'].orValue('') == 'true'");
    let resources = ["overridepolicies", "clusteroverridepolicies"];
    let mut policy = Policy::on(WRITES, POLICY_GROUP, &resources)
        .variable("rules", "object.spec.?overrideRules.orValue([])")
        .variable("expands", expands);
    for (list, test, fault) in checks {
        let message = format!("spec.overrideRules[].overriders.{list} {fault}");
        policy = policy.check(each(list, &test), message);
    }
    policy
}

fn bindings() -> Policy {
    let listed = format!("object.metadata.?annotations[?'{DEPENDENCIES}'].orValue('[]').trim()");
    Policy::on(WRITES, "work.karmada.io", &["resourcebindings"])
        .variable("dependencies", listed)
        .check(
            "variables.dependencies == 'null' \
             || (variables.dependencies.startsWith('[') && variables.dependencies.endsWith(']'))",
            format!("the annotation {DEPENDENCIES} must hold a JSON array: correct or remove it"),
        )
        .check(
            "object.spec.resource.?namespace.orValue('') == request.namespace",
            "spec.resource.namespace must be the binding's own: a ResourceBinding acts only on a template beside it",
        )
}

/// Karmada sorts the grades and opens both ends before it checks them. Nothing is rewritten
/// here, so the rules take the grades in any order and pass over the two outer bounds.
fn resource_models() -> Policy {
    Policy::on(WRITES, "cluster.karmada.io", &["clusters"])
        .variable("models", "object.spec.?resourceModels.orValue([])")
        .variable("grades", "variables.models.map(m, int(m.grade))")
        .variable(
            "readable",
            "variables.models.all(m, m.ranges.all(r, isQuantity(string(r.min)) && isQuantity(string(r.max))))",
        )
        .check(
            "variables.readable",
            "spec.resourceModels has a min or max that is not a quantity: write it like 500m or 2Gi",
        )
        .check(
            "variables.models.all(m, m.ranges.map(r, r.name) == variables.models[0].ranges.map(r, r.name))",
            "spec.resourceModels must list the same resources, in the same order, in every grade",
        )
        .check(
            "!variables.readable || variables.models.all(m, m.grade == variables.grades.max() || m.ranges.all(r, \
             quantity(string(r.max)).isGreaterThan(quantity(m.grade == variables.grades.min() ? '0' : string(r.min)))))",
            "spec.resourceModels has a range whose max is not above its min: raise the max",
        )
        .check(
            "!variables.readable || variables.models.all(a, variables.models.all(b, a.grade >= b.grade \
             || variables.grades.exists(g, a.grade < g && g < b.grade) \
             || a.ranges.all(r, b.ranges.all(s, r.name != s.name \
             || quantity(string(r.max)).compareTo(quantity(string(s.min))) == 0))))",
            "spec.resourceModels has a gap or an overlap: make each min equal the max of the grade below",
        )
}

/// RBAC cannot limit a verb to the names that have a prefix.
fn controller_namespaces() -> Policy {
    let name = "(request.operation == 'DELETE' ? oldObject : object).metadata.name";
    Policy::on(&["CREATE", "DELETE"], "", &["namespaces"])
        .only_if("user", format!("{USER} == '{CONTROLLER_USER}'"))
        .check(
            format!("{name}.startsWith('{EXECUTION_PREFIX}')"),
            format!("the controller may create and delete only {EXECUTION_PREFIX}* namespaces"),
        )
        .forbidding()
}

/// RBAC cannot limit a patch to one finalizer. An agent that could write a Work's marks or its
/// origin could mislead the delete gate about other clusters.
fn agent_works() -> Policy {
    let kept = [
        "?spec.orValue({})",
        "metadata.?labels.orValue({})",
        "metadata.?annotations.orValue({})",
        "metadata.?ownerReferences.orValue([])",
        &format!("metadata.?finalizers.orValue([]).filter(f, f != '{WORK_FINALIZER}')"),
    ]
    .map(|part| format!("object.{part} == oldObject.{part}"));
    let agent = format!("'system:serviceaccount:' + request.namespace + ':{AGENT_ACCOUNT}'");
    Policy::on(&["UPDATE"], "work.karmada.io", &["works"])
        .only_if("user", format!("{USER} == {agent}"))
        .check(
            kept.join(" && "),
            format!("an agent may change only a Work's status and the finalizer {WORK_FINALIZER}"),
        )
        .forbidding()
}

/// The object selector does the choosing, so no other deletion runs an expression or can fail.
fn deletion_protection() -> Policy {
    let message = format!(
        "This resource is protected by the label {DELETION_PROTECTED}: Always; remove the label to delete it"
    );
    let mut policy = Policy::on(&["DELETE"], "*", &["*"]).check("false", message);
    let requests = policy.0.match_constraints.get_or_insert_default();
    let selector = requests.object_selector.get_or_insert_default();
    selector.match_labels = Some([(DELETION_PROTECTED.to_owned(), "Always".to_owned())].into());
    policy.forbidding()
}

#[derive(Default)]
struct Policy(ValidatingAdmissionPolicySpec);

impl Policy {
    fn on(operations: &[&str], group: &str, resources: &[&str]) -> Self {
        let list = |items: &[&str]| Some(items.iter().map(|item| (*item).to_owned()).collect());
        let mut policy = Self::default();
        let requests = policy.0.match_constraints.get_or_insert_default();
        requests.resource_rules = Some(vec![NamedRuleWithOperations {
            operations: list(operations),
            api_groups: list(&[group]),
            api_versions: list(&["*"]),
            resources: list(resources),
            ..NamedRuleWithOperations::default()
        }]);
        policy
    }

    fn only_if(mut self, name: &str, expression: String) -> Self {
        let name = name.to_owned();
        self.0.match_conditions = Some(vec![MatchCondition { name, expression }]);
        self
    }

    fn variable(mut self, name: &str, expression: impl Into<String>) -> Self {
        let (name, expression) = (name.to_owned(), expression.into());
        (self.0.variables.get_or_insert_default()).push(Variable { name, expression });
        self
    }

    fn check(mut self, expression: impl Into<String>, message: impl Into<String>) -> Self {
        self.0.validations.get_or_insert_default().push(Validation {
            expression: expression.into(),
            message: Some(message.into()),
            ..Validation::default()
        });
        self
    }

    /// Its checks narrow what RBAC allows, so they refuse a request as Forbidden and not as Invalid.
    fn forbidding(mut self) -> Self {
        for check in self.0.validations.iter_mut().flatten() {
            check.reason = Some("Forbidden".to_owned());
        }
        self
    }

    fn enforced(self, name: &str) -> (ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding) {
        let policy = ValidatingAdmissionPolicy {
            metadata: metadata(name),
            spec: Some(self.0),
            status: None,
        };
        let spec = Some(ValidatingAdmissionPolicyBindingSpec {
            policy_name: Some(name.to_owned()),
            validation_actions: Some(vec!["Deny".to_owned()]),
            ..ValidatingAdmissionPolicyBindingSpec::default()
        });
        let metadata = metadata(name);
        (policy, ValidatingAdmissionPolicyBinding { metadata, spec })
    }
}
