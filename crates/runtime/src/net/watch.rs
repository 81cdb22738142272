//! Follows one feed for good: a paged list, then watches that each resume where the last ended, and
//! a list again after any doubt.

use std::borrow::Cow;
use std::convert::Infallible;
use std::time::Duration;

use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::connection::Call;
use super::requests::garbled;
use crate::engine::backoff;
use crate::kind::escape;
use crate::{Cause, Connection, Failure, Feed, Subject};

/// The server is asked to end a watch after five to ten minutes, and given this much longer.
const WATCH_GRACE: Duration = Duration::from_secs(30);
const LEAST_BETWEEN_WATCHES: Duration = Duration::from_secs(1);
/// A server that is too busy for this many watches in a row is listed again.
const REFUSALS: u32 = 10;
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

/// How a watch that can be resumed came to its end.
#[derive(PartialEq)]
enum End {
    Closed,
    Broken,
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
    let (mut is_interrupted, mut refusals) = (false, 0);
    loop {
        let began = Instant::now();
        let resumed = async {
            if is_interrupted {
                confirm_position(connection, &list, &version).await?;
            }
            watch_for_a_while(connection, &list, &mut version, sink).await
        };
        match resumed.await {
            Ok(end) => (is_interrupted, refusals) = (end == End::Broken, 0),
            // A list would be the heaviest thing to ask of a server that is busy.
            Err(failure) if matches!(failure.cause, Cause::Busy(_)) && refusals < REFUSALS => {
                (is_interrupted, refusals) = (true, refusals + 1);
                sleep(backoff(refusals + 2, &failure)).await;
            }
            Err(failure) => return Err(failure),
        }
        sleep_until(began + LEAST_BETWEEN_WATCHES).await;
    }
}

/// A server that was restored meanwhile would accept a watch from its future, and say nothing.
async fn confirm_position(
    connection: &Connection,
    list: &Call<'_>,
    version: &str,
) -> Result<(), Failure> {
    let call = Call::get(format!("{}limit=1", list.url), list.subject);
    let body = connection.call(&call).await?;
    let Position { metadata } = serde_json::from_slice(&body).map_err(|_| garbled())?;
    let number = |version: &str| version.parse::<u64>().ok();
    match number(&metadata.resource_version).zip(number(version)) {
        Some((present, known)) if present >= known => Ok(()),
        _ => Err(Failure::new(
            Cause::Expired,
            "the server is behind what it has told",
        )),
    }
}

async fn watch_for_a_while(
    connection: &Connection,
    list: &Call<'_>,
    version: &mut String,
    sink: &mut impl Sink,
) -> Result<End, Failure> {
    let (url, from, seconds) = (&list.url, escape(version), fastrand::u64(300..600));
    let url = format!(
        "{url}watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={from}"
    );
    let call = Call::get(url, list.subject);
    let longest = Duration::from_secs(seconds) + WATCH_GRACE;
    let ended = timeout(longest, watch(connection, &call, version, sink)).await;
    ended.unwrap_or_else(|_| Err(connection.unreachable("a watch went silent")))
}

async fn watch(
    connection: &Connection,
    call: &Call<'_>,
    version: &mut String,
    sink: &mut impl Sink,
) -> Result<End, Failure> {
    let (mut body, _pool) = connection.stream(call).await?;
    let mut line = Vec::new();
    while let Some(frame) = body.frame().await {
        let Ok(frame) = frame else {
            connection.suspect();
            return Ok(End::Broken);
        };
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
    line.is_empty().then_some(End::Closed).ok_or_else(garbled)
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
