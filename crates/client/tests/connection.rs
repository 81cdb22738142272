//! The answers that a real API server cannot be made to give on demand, from a scripted one.

use std::io::{BufRead, BufReader, Write as _};
use std::net::{Shutdown, TcpListener};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use flotilla_client::{
    Action, Cause, Change, Connection, Feed, Form, Kind, Query, Sink, Site, Target, Write, follow,
};
use kube::Config;
use serde_json::json;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

/// The status of an answer that breaks off before its end.
const CUT: &str = "200 Cut";

/// Answers each request with the next of `answers`, a status line and a body, and reports its head.
/// Probes are answered apart.
fn serve(
    answers: Vec<(&'static str, impl Into<Vec<u8>> + Send + 'static)>,
) -> (Config, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
    let url = format!("http://{}", listener.local_addr().expect("its address"));
    let (heads, seen) = channel();
    std::thread::spawn(move || {
        let mut answers = answers
            .into_iter()
            .map(|(status, body)| (status, body.into()));
        for stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            let lines = (&mut reader)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty());
            let head = lines.collect::<Vec<_>>().join("\n");
            let mut answer = Some(("200 OK", Vec::new()));
            if !head.starts_with("GET /readyz") {
                answer = answers.next();
                let _ = heads.send(head);
            }
            let Some((status, body)) = answer else { return };
            let length = body.len() + usize::from(status == CUT);
            let _ = write!(
                &stream,
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n"
            );
            let _ = (&stream).write_all(&body);
            let _ = stream.shutdown(Shutdown::Write);
            let _ = std::io::copy(&mut reader, &mut std::io::sink());
        }
    });
    (Config::new(url.parse().expect("a URL")), seen)
}

fn things() -> Kind {
    Kind::new("example.com/v1", "Thing", "things", false)
}

struct Diary(UnboundedSender<String>);

impl Sink for Diary {
    fn take(&mut self, change: Change<&str>) {
        let _ = self.0.send(match change {
            Change::ListStarted => return,
            Change::Listed(json) => json.to_owned(),
            Change::ListEnded { version } => format!("listed at {version}"),
            Change::Watched(_) => "changed".to_owned(),
            Change::Deleted(_) => "deleted".to_owned(),
            Change::Failed(failure) => format!("{:?}", failure.cause),
        });
    }
}

#[tokio::test]
async fn a_controller_is_passed_a_refusal_to_be_hurried_and_the_create_is_not_repeated() {
    let (config, seen) = serve(vec![
        (
            "429 Too Many Requests\r\nretry-after: 7",
            String::new()
        );
        2
    ]);
    let create = Write::new(
        Target::new(Site::Hub, &things(), "", "one"),
        Action::Create(json!({})),
    );
    let failure = Connection::new(Site::Hub, config)
        .unwrap()
        .without_waiting()
        .perform(&create)
        .await
        .unwrap_err();
    assert_eq!(failure.cause, Cause::Busy(Duration::from_secs(7)));
    assert_eq!(seen.try_iter().count(), 1);
}

#[tokio::test]
async fn a_token_file_is_trimmed_and_read_again_when_it_rotates() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "first\n").unwrap();
    let (mut config, seen) = serve(vec![("200 OK", String::new()); 2]);
    config.auth_info.token_file = Some(file.path().display().to_string());
    let connection = Connection::new(Site::Hub, config).unwrap();
    for token in ["first", "second"] {
        std::fs::write(&file, format!("{token}\n")).unwrap();
        connection.get("/version").await.unwrap();
        let head = seen.recv().unwrap();
        assert!(
            head.lines()
                .any(|line| line == format!("authorization: Bearer {token}")),
            "{head}"
        );
        assert!(head.contains("user-agent: flotilla/"), "{head}");
    }
}

#[tokio::test]
async fn a_list_is_paged_and_handed_over_object_by_object_and_an_expired_watch_lists_again() {
    let page = |metadata, items| {
        (
            "200 OK",
            json!({"metadata": metadata, "items": items}).to_string(),
        )
    };
    let events = [
        json!({"type": "MODIFIED", "object": {"metadata": {"resourceVersion": "6"}}}),
        json!({"type": "ERROR", "object": {"kind": "Status", "code": 410}}),
    ];
    let (config, seen) = serve(vec![
        page(json!({"continue": "a&b"}), json!([1])),
        page(json!({"resourceVersion": "5"}), json!(["not an object"])),
        ("200 OK", events.map(|event| format!("{event}\n")).concat()),
        page(json!({"resourceVersion": "9"}), json!(null)),
    ]);
    let (connection, feed) = (
        Connection::new(Site::Hub, config).unwrap(),
        Feed::hub(&things()),
    );
    let (entries, mut diary) = unbounded_channel();
    tokio::spawn(async move { follow(&connection, &feed, &mut Diary(entries)).await });
    for expected in [
        "1",
        "\"not an object\"",
        "listed at 5",
        "changed",
        "Expired",
        "listed at 9",
    ] {
        assert_eq!(diary.recv().await.unwrap(), expected);
    }
    let heads: Vec<String> = seen.try_iter().collect();
    assert!(
        heads[1].contains("continue=a%26b") && heads[2].contains("resourceVersion=5"),
        "{heads:?}"
    );
}

#[tokio::test]
async fn a_table_is_paged_like_any_list_and_a_status_is_no_page() {
    let page = |page: serde_json::Value| ("200 OK", page.to_string());
    let (config, _seen) = serve(vec![
        page(json!({"metadata": {"continue": "a"}, "rows": [{"cells": []}]})),
        page(json!({"metadata": {"resourceVersion": "5"}, "rows": null})),
        page(json!({"kind": "Status", "metadata": {}})),
    ]);
    let connection = Connection::new(Site::Hub, config).unwrap();
    let query = Query::new(&things(), "");
    let table = connection.listing(&query, Form::Table).await.unwrap();
    assert_eq!((table.pages.len(), &*table.resource_version), (2, "5"));
    let failure = connection.list(&query).await.unwrap_err();
    assert_eq!(failure.cause, Cause::Unclear(200));
}

const BUSY: &str = "429 Too Many Requests\r\nretry-after: 0";

#[tokio::test]
async fn a_command_waits_ten_times_for_a_server_that_asks_it_to() {
    for (refusal, times, is_answered) in [
        (BUSY, 10, true),
        (BUSY, 11, false),
        ("503 Service Unavailable\r\nretry-after: 0", 1, true),
        ("503 Service Unavailable", 1, false),
        ("429 Too Many Requests\r\nretry-after: 86400", 1, false),
    ] {
        let (config, _seen) = serve([vec![(refusal, ""); times], vec![("200 OK", "")]].concat());
        let answer = Connection::new(Site::Hub, config)
            .unwrap()
            .get("/version")
            .await;
        assert_eq!(answer.is_ok(), is_answered, "{refusal}, {times} times");
    }
}

#[tokio::test]
async fn an_answer_may_be_compressed_unless_the_kubeconfig_says_no() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(b"plain").unwrap();
    let (whole, status) = (gzip.finish().unwrap(), "200 OK\r\ncontent-encoding: gzip");
    let cut = whole[..whole.len() - 1].to_vec();
    let (mut config, seen) = serve(vec![(status, whole), (status, cut), ("200 OK", vec![])]);
    let connection = Connection::new(Site::Hub, config.clone()).unwrap();
    assert_eq!(connection.get("/").await.unwrap(), "plain");
    assert_eq!(
        connection.get("/").await.unwrap_err().cause,
        Cause::Unclear(200)
    );
    config.disable_compression = true;
    Connection::new(Site::Hub, config)
        .unwrap()
        .get("/")
        .await
        .unwrap();
    let offers = seen
        .try_iter()
        .map(|head| head.contains("accept-encoding: gzip"));
    assert_eq!(Vec::from_iter(offers), [true, true, false]);
}

#[tokio::test]
async fn a_watch_that_breaks_or_is_put_off_resumes_unless_the_server_has_gone_back() {
    let at = |version: &str| json!({"metadata": {"resourceVersion": version}, "items": []});
    let list = |version| ("200 OK", at(version).to_string());
    let cut_after = |version| {
        let event = json!({"type": "MODIFIED", "object": at(version)});
        (CUT, format!("{event}\n{{\"type"))
    };
    let (config, seen) = serve(vec![
        list("5"),
        cut_after("6"),
        list("7"),
        (BUSY, String::new()),
        list("7"),
        cut_after("8"),
        list("3"),
        list("3"),
    ]);
    let connection = Connection::new(Site::Hub, config)
        .unwrap()
        .without_waiting();
    let (entries, mut diary) = unbounded_channel();
    tokio::spawn(
        async move { follow(&connection, &Feed::hub(&things()), &mut Diary(entries)).await },
    );
    for expected in [
        "listed at 5",
        "changed",
        "changed",
        "Expired",
        "listed at 3",
    ] {
        assert_eq!(diary.recv().await.unwrap(), expected);
    }
    let (whole, one, from) = ("limit=250&", "limit=1 ", "resourceVersion=6 ");
    let expected = [
        whole,
        "resourceVersion=5 ",
        one,
        from,
        one,
        from,
        one,
        whole,
    ];
    for (words, head) in expected.into_iter().zip(seen) {
        assert!(head.contains(words), "{words}: {head}");
        assert_eq!(
            head.contains("gzip"),
            !head.contains("watch=true"),
            "{head}"
        );
    }
}

#[tokio::test]
async fn a_404_means_a_missing_kind_only_if_well_formed_discovery_lacks_it() {
    let namespaces = json!({"resource": "namespaces", "responseKind": {"kind": "Namespace"}});
    let core = json!({"versions": [{"version": "v1", "resources": [namespaces]}]});
    let stale = json!({"metadata": {"name": "example.com"}, "versions": [{"version": "v1", "freshness": "Stale"}]});
    let document = |items| json!({"kind": "APIGroupDiscoveryList", "items": items});
    for (discovery, is_missing) in [
        (document(json!([core])), true),
        (document(json!([core, stale])), false),
        (document(json!([])), false),
        (json!({}), false),
    ] {
        let page = ("404 Not Found", "404 page not found".to_owned());
        let found = ("200 OK", discovery.to_string());
        let (config, _seen) = serve(vec![page, found.clone(), found.clone(), found]);
        let target = Target::new(Site::Hub, &things(), "", "one");
        let failure = Connection::new(Site::Hub, config)
            .unwrap()
            .find(&target)
            .await
            .unwrap_err();
        assert_eq!(
            failure.cause == Cause::KindMissing,
            is_missing,
            "{discovery}: {failure}"
        );
    }
}
