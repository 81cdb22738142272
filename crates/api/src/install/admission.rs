//! The rules that a CRD cannot hold, as ValidatingAdmissionPolicies.
//!
//! A CRD's rules cannot see an object's namespace, labels or annotations, or a field of no fixed
//! type. They are also priced by their worst case, which rules out maps inside nested lists.

use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, MatchResources, NamedRuleWithOperations, ValidatingAdmissionPolicy,
    ValidatingAdmissionPolicyBinding, ValidatingAdmissionPolicyBindingSpec,
    ValidatingAdmissionPolicySpec, Validation, Variable,
};

use super::metadata;
use super::overrides::MAX_ANNOTATION_BYTES;
use crate::names::{AGENT_ACCOUNT, CONTROLLER_USER, EXECUTION_PREFIX};
use crate::tenancy::LIMITS;
use crate::{LabelSelector, keys};

const POLICY_GROUP: &str = "policy.karmada.io";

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
        .map(|(name, spec)| enforced(&format!("{name}.flotilla.dev"), spec))
        .unzip()
}

fn selector_namespace() -> ValidatingAdmissionPolicySpec {
    let checks = [check(
        "object.spec.?resourceSelectors.orValue([]).all(s, s.?namespace.orValue('') in ['', request.namespace])",
        "spec.resourceSelectors[].namespace must be the policy's own: remove it, or use a cluster-scoped policy",
    )];
    on_write(
        POLICY_GROUP,
        &["propagationpolicies", "overridepolicies"],
        &[],
        &checks,
    )
}

/// The controller cannot tell who wrote a policy, and acts on it with its own rights. The old
/// selectors count too, or a tenant could edit or delete an administrator's policy.
fn namespace_limits() -> ValidatingAdmissionPolicySpec {
    let selectors_of = |object: &str| {
        format!("({object} == null ? [] : {object}.spec.?resourceSelectors.orValue([]))")
    };
    let selectors = format!("{} + {}", selectors_of("object"), selectors_of("oldObject"));
    let checks = LIMITS.map(|(group, kind, resource)| {
        let may = |verb: &str| {
            format!(
                "authorizer.group('{group}').resource('{resource}').namespace(request.namespace).check('{verb}').allowed()"
            )
        };
        let expression = format!(
            "!variables.selectors.exists(s, s.kind == '{kind}' \
             && (s.apiVersion.contains('/') ? s.apiVersion.startsWith('{group}/') : {})) \
             || (request.operation == 'DELETE' ? {} : {} || {})",
            group.is_empty(),
            may("delete"),
            may("patch"),
            may("update"),
        );
        let message = format!(
            "this policy selects the kind {kind}, and you may not change {resource} in this namespace: \
             ask an administrator to make this change"
        );
        Validation {
            reason: Some("Forbidden".to_owned()),
            ..check(&expression, &message)
        }
    });
    let policies = ["propagationpolicies", "overridepolicies"];
    ValidatingAdmissionPolicySpec {
        match_constraints: Some(requests(
            &["CREATE", "UPDATE", "DELETE"],
            POLICY_GROUP,
            &policies,
        )),
        // It removes the finalizers of policies that were exported from Karmada.
        match_conditions: Some(vec![MatchCondition {
            name: "not-the-controller".to_owned(),
            expression: format!("request.userInfo.?username.orValue('') != '{CONTROLLER_USER}'"),
        }]),
        ..on_write(
            POLICY_GROUP,
            &policies,
            &[("selectors", &selectors)],
            &checks,
        )
    }
}

fn overriders() -> ValidatingAdmissionPolicySpec {
    let each = |list: &str, test: &str| {
        format!("variables.rules.all(r, r.overriders.?{list}.orValue([]).all(o, {test}))")
    };
    let valid =
        |format: &str, text: &str| format!("!format.{format}().validate({text}).hasValue()");
    let patches = |test: &str| {
        each(
            "fieldOverrider",
            &format!("(o.?json.orValue([]) + o.?yaml.orValue([])).all(p, {test})"),
        )
    };
    let fault = |text: &str| format!("spec.overrideRules[].overriders.{text}");
    let key_syntax =
        "an optional DNS prefix and '/', then up to 63 letters, digits, '-', '_' or '.'";
    let checks = [
        check(
            &each(
                "labelsOverrider",
                &format!("o.value.all(k, {})", valid("qualifiedName", "k")),
            ),
            &fault(&format!(
                "labelsOverrider has an invalid key: use {key_syntax}"
            )),
        ),
        check(
            &each(
                "labelsOverrider",
                &format!(
                    "o.value.all(k, {} || (variables.expands && o.value[k].contains('${{{{')))",
                    valid("labelValue", "o.value[k]")
                ),
            ),
            &fault(&format!(
                "labelsOverrider has an invalid value: use up to 63 letters, digits, '-', '_' or '.'; \
                 cluster variables need the annotation {}: \"true\"",
                keys::VARIABLES
            )),
        ),
        check(
            &each(
                "annotationsOverrider",
                &format!(
                    "o.value.all(k, {})",
                    valid("qualifiedName", "k.lowerAscii()")
                ),
            ),
            &fault(&format!(
                "annotationsOverrider has an invalid key: use {key_syntax}"
            )),
        ),
        check(
            &each(
                "annotationsOverrider",
                &format!(
                    "o.value.map(k, size(k) + size(o.value[k])).sum() <= {MAX_ANNOTATION_BYTES}"
                ),
            ),
            &fault("annotationsOverrider is too large: keep its keys and values within 256 KiB"),
        ),
        check(
            &patches("p.operator == 'remove' || has(p.value)"),
            &fault("fieldOverrider has an add or replace without a value: give one"),
        ),
        check(
            &patches("p.operator != 'remove' || !has(p.value)"),
            &fault("fieldOverrider has a remove with a value: drop the value"),
        ),
    ];
    let expands = format!(
        "object.metadata.?annotations[?'{}'].orValue('') == 'true'",
        keys::VARIABLES
    );
    let variables = [
        ("rules", "object.spec.?overrideRules.orValue([])"),
        ("expands", expands.as_str()),
    ];
    on_write(
        POLICY_GROUP,
        &["overridepolicies", "clusteroverridepolicies"],
        &variables,
        &checks,
    )
}

fn bindings() -> ValidatingAdmissionPolicySpec {
    let annotation = format!(
        "object.metadata.?annotations[?'{}'].orValue('[]').trim()",
        keys::DEPENDENCIES
    );
    let checks = [
        check(
            "variables.dependencies == 'null' \
             || (variables.dependencies.startsWith('[') && variables.dependencies.endsWith(']'))",
            &format!(
                "the annotation {} must hold a JSON array: correct or remove it",
                keys::DEPENDENCIES
            ),
        ),
        check(
            "object.spec.resource.?namespace.orValue('') == request.namespace",
            "spec.resource.namespace must be the binding's own: a ResourceBinding acts only on a template beside it",
        ),
    ];
    on_write(
        "work.karmada.io",
        &["resourcebindings"],
        &[("dependencies", &annotation)],
        &checks,
    )
}

/// Karmada sorts the grades and opens both ends before it checks them. Nothing is rewritten
/// here, so the rules take the grades in any order and pass over the two outer bounds.
fn resource_models() -> ValidatingAdmissionPolicySpec {
    let variables = [
        ("models", "object.spec.?resourceModels.orValue([])"),
        ("grades", "variables.models.map(m, int(m.grade))"),
        (
            "readable",
            "variables.models.all(m, m.ranges.all(r, isQuantity(string(r.min)) && isQuantity(string(r.max))))",
        ),
    ];
    let checks = [
        check(
            "variables.readable",
            "spec.resourceModels has a min or max that is not a quantity: write it like 500m or 2Gi",
        ),
        check(
            "variables.models.all(m, m.ranges.map(r, r.name) == variables.models[0].ranges.map(r, r.name))",
            "spec.resourceModels must list the same resources, in the same order, in every grade",
        ),
        check(
            "!variables.readable || variables.models.all(m, m.grade == variables.grades.max() || m.ranges.all(r, \
             quantity(string(r.max)).isGreaterThan(quantity(m.grade == variables.grades.min() ? '0' : string(r.min)))))",
            "spec.resourceModels has a range whose max is not above its min: raise the max",
        ),
        check(
            "!variables.readable || variables.models.all(a, variables.models.all(b, a.grade >= b.grade \
             || variables.grades.exists(g, a.grade < g && g < b.grade) \
             || a.ranges.all(r, b.ranges.all(s, r.name != s.name \
             || quantity(string(r.max)).compareTo(quantity(string(s.min))) == 0))))",
            "spec.resourceModels has a gap or an overlap: make each min equal the max of the grade below",
        ),
    ];
    on_write("cluster.karmada.io", &["clusters"], &variables, &checks)
}

/// RBAC cannot limit a verb to the names that have a prefix.
fn controller_namespaces() -> ValidatingAdmissionPolicySpec {
    let only_its_own = check(
        &format!(
            "(request.operation == 'DELETE' ? oldObject : object).metadata.name.startsWith('{EXECUTION_PREFIX}')"
        ),
        &format!("the controller may create and delete only {EXECUTION_PREFIX}* namespaces"),
    );
    for_users(
        format!("request.userInfo.?username.orValue('') == '{CONTROLLER_USER}'"),
        requests(&["CREATE", "DELETE"], "", &["namespaces"]),
        only_its_own,
    )
}

/// RBAC cannot limit a patch to one finalizer. An agent that could write a Work's marks or its
/// origin could mislead the delete gate about other clusters.
fn agent_works() -> ValidatingAdmissionPolicySpec {
    let same = |part: &str| format!("object.{part} == oldObject.{part}");
    let kept = [
        same("?spec.orValue({})"),
        same("metadata.?labels.orValue({})"),
        same("metadata.?annotations.orValue({})"),
        same("metadata.?ownerReferences.orValue([])"),
        same(&format!(
            "metadata.?finalizers.orValue([]).filter(f, f != '{}')",
            keys::WORK_FINALIZER
        )),
    ];
    let only_its_finalizer = check(
        &kept.join(" && "),
        &format!(
            "an agent may change only a Work's status and the finalizer {}",
            keys::WORK_FINALIZER
        ),
    );
    for_users(
        format!(
            "request.userInfo.?username.orValue('') == 'system:serviceaccount:' + request.namespace + ':{AGENT_ACCOUNT}'"
        ),
        requests(&["UPDATE"], "work.karmada.io", &["works"]),
        only_its_finalizer,
    )
}

/// Narrows what RBAC allows the users that `who` is true of.
fn for_users(
    who: String,
    what: MatchResources,
    check: Validation,
) -> ValidatingAdmissionPolicySpec {
    ValidatingAdmissionPolicySpec {
        match_constraints: Some(what),
        match_conditions: Some(vec![MatchCondition {
            name: "user".to_owned(),
            expression: who,
        }]),
        validations: Some(vec![Validation {
            reason: Some("Forbidden".to_owned()),
            ..check
        }]),
        ..ValidatingAdmissionPolicySpec::default()
    }
}

/// The object selector does the choosing, so no other deletion runs an expression or can fail.
fn deletion_protection() -> ValidatingAdmissionPolicySpec {
    let key = keys::DELETION_PROTECTED;
    let protected = LabelSelector {
        match_labels: Some([(key.to_owned(), "Always".to_owned())].into()),
        match_expressions: None,
    };
    let message = format!(
        "This resource is protected by the label {key}: Always; remove the label to delete it"
    );
    ValidatingAdmissionPolicySpec {
        match_constraints: Some(MatchResources {
            object_selector: Some(protected),
            ..requests(&["DELETE"], "*", &["*"])
        }),
        validations: Some(vec![Validation {
            reason: Some("Forbidden".to_owned()),
            ..check("false", &message)
        }]),
        ..ValidatingAdmissionPolicySpec::default()
    }
}

fn on_write(
    group: &str,
    resources: &[&str],
    variables: &[(&str, &str)],
    checks: &[Validation],
) -> ValidatingAdmissionPolicySpec {
    let variable = |(name, expression): &(&str, &str)| Variable {
        name: (*name).to_owned(),
        expression: (*expression).to_owned(),
    };
    ValidatingAdmissionPolicySpec {
        match_constraints: Some(requests(&["CREATE", "UPDATE"], group, resources)),
        variables: (!variables.is_empty()).then(|| variables.iter().map(variable).collect()),
        validations: Some(checks.to_vec()),
        ..ValidatingAdmissionPolicySpec::default()
    }
}

fn requests(operations: &[&str], group: &str, resources: &[&str]) -> MatchResources {
    let list = |items: &[&str]| Some(items.iter().map(|item| (*item).to_owned()).collect());
    let rule = NamedRuleWithOperations {
        operations: list(operations),
        api_groups: list(&[group]),
        api_versions: list(&["*"]),
        resources: list(resources),
        ..NamedRuleWithOperations::default()
    };
    MatchResources {
        resource_rules: Some(vec![rule]),
        ..MatchResources::default()
    }
}

fn check(expression: &str, message: &str) -> Validation {
    Validation {
        expression: expression.to_owned(),
        message: Some(message.to_owned()),
        ..Validation::default()
    }
}

fn enforced(
    name: &str,
    spec: ValidatingAdmissionPolicySpec,
) -> (ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding) {
    let binding = ValidatingAdmissionPolicyBindingSpec {
        policy_name: Some(name.to_owned()),
        validation_actions: Some(vec!["Deny".to_owned()]),
        ..ValidatingAdmissionPolicyBindingSpec::default()
    };
    (
        ValidatingAdmissionPolicy {
            metadata: metadata(name),
            spec: Some(spec),
            status: None,
        },
        ValidatingAdmissionPolicyBinding {
            metadata: metadata(name),
            spec: Some(binding),
        },
    )
}
