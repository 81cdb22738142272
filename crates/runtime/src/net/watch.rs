//! Follows one feed for good: a paged list, then a watch, and a list again after any doubt.

use std::borrow::Cow;
use std::convert::Infallible;
use std::time::Duration;

use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::connection::Call;
use super::requests::garbled;
use crate::engine::backoff;
use crate::kind::escape;
use crate::{Cause, Connection, Failure, Feed, Subject};

/// The server is asked to end a watch after five to ten minutes, and given this much longer.
const WATCH_GRACE: Duration = Duration::from_secs(30);
const LEAST_BETWEEN_WATCHES: Duration = Duration::from_secs(1);
/// Ten times the largest object that etcd stores by default.
pub(super) const MAX_EVENT_BYTES: usize = 16 << 20;

/// Receives a feed's objects as JSON. What a list does not show between its start and its end
/// has been deleted.
pub trait Sink: Send {
    fn list_started(&mut self);
    fn listed(&mut self, json: &str);
    fn list_ended(&mut self, resource_version: &str);
    fn changed(&mut self, json: &str);
    fn deleted(&mut self, json: &str);
    fn failed(&mut self, failure: &Failure);

    /// Whether it has this version of a changed object already, and has taken note of the event.
    fn skips(&mut self, _: &Header<'_>) -> bool {
        false
    }
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Position<'a> {
    #[serde(borrow)]
    metadata: Header<'a>,
}

/// Which version of which object an event is about.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Header<'a> {
    #[serde(borrow)]
    pub(crate) namespace: Cow<'a, str>,
    #[serde(borrow)]
    pub(crate) name: Cow<'a, str>,
    #[serde(borrow)]
    pub(crate) resource_version: Cow<'a, str>,
}

#[derive(Deserialize)]
struct Code {
    code: u16,
}

pub async fn follow(connection: &Connection, feed: &Feed, sink: &mut impl Sink) -> Infallible {
    let mut failures = 0;
    let mut logged = None;
    loop {
        let began = Instant::now();
        // A server that was away may be back with older data, which a watch would never tell.
        let failure = tokio::select! {
            Err(failure) = list_and_watch(connection, feed, sink) => failure,
            () = connection.recovered() => continue,
        };
        if began.elapsed() > WATCH_GRACE {
            (failures, logged) = (0, None);
        }
        failures += 1;
        let is_told_elsewhere = matches!(
            failure.cause,
            Cause::KindMissing | Cause::Unauthorized | Cause::WrongCluster
        );
        if !failure.is_routine()
            && !is_told_elsewhere
            && logged.replace(failure.cause) != Some(failure.cause)
        {
            tracing::warn!("cannot watch {feed}: {failure}");
        }
        sink.failed(&failure);
        tokio::select! {
            () = sleep(backoff(failures + 2, &failure)) => {}
            () = connection.recovered() => failures = 0,
        }
    }
}

async fn list_and_watch(
    connection: &Connection,
    feed: &Feed,
    sink: &mut impl Sink,
) -> Result<Infallible, Failure> {
    let url = feed.url()?;
    sink.list_started();
    let list = Call::get(url.clone(), Subject::Kind(&feed.kind));
    let mut version = connection.list(&list, |json| sink.listed(json)).await?;
    sink.list_ended(&version);
    loop {
        let (began, seconds) = (Instant::now(), fastrand::u64(300..600));
        let from = escape(&version);
        let url = format!(
            "{url}watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={from}"
        );
        let deadline = began + Duration::from_secs(seconds) + WATCH_GRACE;
        let call = Call::get(url, Subject::Kind(&feed.kind));
        match timeout_at(deadline, watch(connection, &call, &mut version, sink)).await {
            Ok(ended) => ended?,
            Err(_) => return Err(connection.unreachable("a watch went silent")),
        }
        sleep_until(began + LEAST_BETWEEN_WATCHES).await;
    }
}

async fn watch(
    connection: &Connection,
    call: &Call<'_>,
    version: &mut String,
    sink: &mut impl Sink,
) -> Result<(), Failure> {
    let (mut body, _pool) = connection.stream(call).await?;
    let mut line = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|_| {
            connection.suspect();
            connection.unreachable("a watch broke off")
        })?;
        for piece in frame
            .data_ref()
            .iter()
            .flat_map(|data| data.split_inclusive(|byte| *byte == b'\n'))
        {
            line.extend_from_slice(piece);
            if line.len() > MAX_EVENT_BYTES {
                return Err(garbled());
            }
            if line.ends_with(b"\n") {
                deliver(&std::mem::take(&mut line), version, sink)?;
            }
        }
    }
    // Every event ends its line, and a page may not.
    line.is_empty().then_some(()).ok_or_else(garbled)
}

fn deliver(line: &[u8], version: &mut String, sink: &mut impl Sink) -> Result<(), Failure> {
    let event: WatchEvent = serde_json::from_slice(line).map_err(|_| garbled())?;
    let json = event.object.get();
    if event.r#type == "ERROR" {
        let Code { code } = serde_json::from_str(json).map_err(|_| garbled())?;
        return Err(Failure::from_response(
            code,
            None,
            json.as_bytes(),
            Subject::Server,
        ));
    }
    let Position { metadata } = serde_json::from_str(json).map_err(|_| garbled())?;
    if metadata.resource_version.is_empty() {
        return Err(garbled());
    }
    match event.r#type {
        "ADDED" | "MODIFIED" if !sink.skips(&metadata) => sink.changed(json),
        "DELETED" => sink.deleted(json),
        _ => {}
    }
    *version = metadata.resource_version.into_owned();
    Ok(())
}
