//! What each answer proves.

use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use super::*;
use crate::{Site, Typed};

fn read(code: u16, body: &str) -> Failure {
    let target = Target::new(Site::Hub, Secret::kind_in("shop"), "shop", "web");
    Failure::from_response(code, None, body.as_bytes(), Subject::Object(&target))
}

fn status(details: Value) -> String {
    json!({"kind": "Status", "message": "field is immutable: hunter2", "details": details})
        .to_string()
}

#[test]
fn gone_is_a_status_that_names_the_object_or_its_namespace() {
    let unclear = Cause::Unclear(404);
    for (details, expected) in [
        (json!({"name": "web", "kind": "secrets"}), Cause::NotFound),
        (
            json!({"name": "shop", "kind": "namespaces"}),
            Cause::NamespaceMissing,
        ),
        (json!({"name": "web", "kind": "namespaces"}), unclear),
        (json!({"name": "other", "kind": "secrets"}), unclear),
        (json!({"name": "web", "kind": "clusters"}), unclear),
        (
            json!({"name": "web", "kind": "secrets", "group": "a.example"}),
            unclear,
        ),
        (json!({}), unclear),
    ] {
        let body = status(details);
        assert_eq!(read(404, &body).cause, expected, "{body}");
        let list = Subject::Kind(Secret::kind_in("shop"));
        let listed = Failure::from_response(404, None, body.as_bytes(), list);
        assert_eq!(listed.cause, unclear);
    }
}

#[test]
fn a_gateways_answer_proves_nothing_and_is_not_quoted() {
    let lookalike = json!({"message": "hunter2", "details": {"name": "web", "kind": "secrets"}});
    let other_code = json!({"kind": "Status", "code": 200, "details": lookalike["details"]});
    let (lookalike, other_code) = (lookalike.to_string(), other_code.to_string());
    for code in [302, 400, 403, 404, 409, 410, 422, 502, 503] {
        for body in ["<html>hunter2</html>", "", "{}", &lookalike, &other_code] {
            let failure = read(code, body);
            assert_eq!(failure.cause, Cause::Unclear(code), "{body}");
            assert!(!failure.is_routine() && !failure.message.contains("hunter2"));
        }
    }
}

#[test]
fn a_conflict_is_about_the_object_or_its_quota() {
    let cause = |name, kind| read(409, &status(json!({"name": name, "kind": kind}))).cause;
    assert_eq!(cause("web", "secrets"), Cause::Conflict);
    assert_eq!(cause("web", "Secret"), Cause::Conflict);
    assert_eq!(cause("limits", "resourcequotas"), Cause::Conflict);
    assert_eq!(cause("other", "secrets"), Cause::Other);
}

#[test]
fn only_a_cause_with_a_field_counts_as_a_refused_field_whatever_the_words() {
    let cause = |cause| {
        let details = json!({"name": "web", "kind": "Secret", "causes": [cause]});
        read(422, &status(details)).cause
    };
    assert_eq!(cause(json!({"message": "immutable"})), Cause::Invalid);
    assert_eq!(cause(json!({"field": "type"})), Cause::InvalidField);
    assert_eq!(cause(json!({"field": "metadata.uid"})), Cause::Conflict);
}

#[test]
fn a_refusal_of_a_secret_names_the_field_and_not_the_value() {
    let cause = json!({"field": "data[key]", "message": "Invalid value: hunter2"});
    for name in ["web", "other"] {
        let details = json!({"name": name, "kind": "Secret", "causes": [cause]});
        for code in [404, 409, 422] {
            let failure = read(code, &status(details.clone()));
            let is_kubernetes_own_wording = name == "web" && code != 422;
            assert!(is_kubernetes_own_wording || !failure.message.contains("hunter2"));
            assert!(is_kubernetes_own_wording || failure.message.contains("data[key]"));
        }
    }
}

#[test]
fn a_long_message_keeps_both_ends_on_one_line() {
    let failure = Failure::new(Cause::Other, format!("start\n{}\x1b end", "é".repeat(5000)));
    assert!(failure.message.starts_with("start é") && failure.message.ends_with("é  end"));
    assert!(failure.message.chars().count() < 720);
}

#[test]
fn a_refusal_over_size_says_so_even_for_a_secret() {
    let too_long = json!({"name": "web", "kind": "Secret", "causes": [{"field": "data", "reason": "FieldValueTooLong"}]});
    let said = |message: &str| json!({"kind": "Status", "message": message}).to_string();
    for (code, body) in [
        (500, said("etcdserver: request is too large")),
        (
            500,
            said("trying to send message larger than max (3 vs. 2)"),
        ),
        (413, said("limit is 3145728")),
        (422, status(too_long)),
    ] {
        let failure = read(code, &body);
        assert!(failure.message.contains("too large"), "{failure}");
    }
}

#[test]
fn a_refusal_has_fields_only_if_every_cause_gives_one() {
    let fields = |fields: &[&str]| {
        let causes: Vec<_> = fields.iter().map(|it| json!({"field": it})).collect();
        let body = status(json!({"causes": causes}));
        let failure = Failure::from_response(422, None, body.as_bytes(), Subject::Server);
        failure.fields.into_vec()
    };
    assert_eq!(fields(&["spec.a[0]", "spec.b"]), ["spec.a[0]", "spec.b"]);
    assert!(fields(&["spec.a", "<nil>"]).is_empty() && fields(&["patch"]).is_empty());
}
