//! kubectl's JSONPath templates.

use flotilla_interpreter::json_path;

use crate::yaml;

#[test]
fn fills_in_templates_or_says_why_not() {
    let status = yaml(
        "{count: 3, job: {job-id: abc, a.b/c: d}, list: [{type: A, size: 1}, {type: 'B]', size: 2}]}",
    );
    for (template, expected) in [
        ("{.count}", Ok("3")),
        ("id-{ .job.job-id }-{$.count}{'}'}", Ok("id-abc-3}")),
        (r"{.job.a\.b/c}{.job['job-id']}", Ok("dabc")),
        ("{.list[0].size}{.list[-1].size}", Ok("12")),
        ("{.list[*].size},{.list[1:].size},{..size}", Ok("1 2,2,1 2")),
        (r#"{.list[?(@.type=="B]")].size}"#, Ok("2")),
        ("{.list[?(@.size < 2)].type}", Ok("A")),
        ("{.list[0]}", Ok(r#"{"size":1,"type":"A"}"#)),
        ("{.status.count}", Err("without .status")),
        ("{.list[-9]}", Err("has nothing")),
        ("{.count", Err("not closed")),
        ("{.list[x]}", Err("not an index")),
        (
            "{range .list[*]}{.size}{end}",
            Err("range is not supported"),
        ),
    ] {
        match (json_path(&status, template), expected) {
            (Err(error), Err(cause)) => assert!(error.to_string().contains(cause), "{error}"),
            (found, expected) => assert_eq!(found.as_deref().ok(), expected.ok(), "{template}"),
        }
    }
}
