//! Follows one feed for good: a paged list, then watches that each resume where the last ended, and
//! a list again after any doubt.

use std::borrow::Cow;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::failure::decode;
use crate::path::escape;
use crate::{
    Cause, Connection, Failure, Feed, Form, LONGEST_RETRY, Lines, Object, Query, RETRY_PAUSE,
    Subject, backoff,
};

/// A server that is too busy for this many watches in a row is listed again.
const REFUSALS: u32 = 10;

/// What a feed tells its cache. What a list does not show between its start and its end has been
/// deleted.
#[derive(Debug)]
pub enum Change<T = Arc<Object>> {
    ListStarted,
    Listed(T),
    ListEnded { version: u64 },
    Watched(T),
    Deleted(T),
    Failed(Failure),
}

impl Change<&str> {
    /// Reads its object for the cache of this feed.
    pub fn decode(self, feed: &Feed) -> Result<Change, Failure> {
        Ok(match self {
            Self::ListStarted => Change::ListStarted,
            Self::Listed(json) => Change::Listed(feed.decode(json)?),
            Self::ListEnded { version } => Change::ListEnded { version },
            Self::Watched(json) => Change::Watched(feed.decode(json)?),
            Self::Deleted(json) => Change::Deleted(feed.decode(json)?),
            Self::Failed(failure) => Change::Failed(failure),
        })
    }
}

/// Receives a feed's objects as JSON.
pub trait Sink: Send {
    fn take(&mut self, change: Change<&str>);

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
    pub namespace: Cow<'a, str>,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    #[serde(borrow)]
    pub resource_version: Cow<'a, str>,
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

impl Connection {
    /// One watch event to a line, until the server ends the watch.
    pub async fn changes(&self, query: &Query, form: Form, since: &str) -> Result<Lines, Failure> {
        let more = format!("watch=true&resourceVersion={}", escape(since));
        self.lines(&query.call(form, &more)?).await
    }
}

/// Keeps a sink up to date with a feed, through every failure.
pub async fn follow(connection: &Connection, feed: &Feed, sink: &mut impl Sink) -> Infallible {
    let (query, mut failures, mut logged) = (feed.query(), 0, None);
    loop {
        let began = Instant::now();
        // A server that was away may be back with older data, which a watch would never tell.
        let failure = tokio::select! {
            Err(failure) = list_and_watch(connection, &query, sink) => failure,
            () = connection.recovered() => continue,
        };
        if began.elapsed() > LONGEST_RETRY {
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
        sink.take(Change::Failed(failure.clone()));
        tokio::select! {
            () = sleep(pause(failures, &failure)) => {}
            () = connection.recovered() => failures = 0,
        }
    }
}

/// Lists and watches are heavy, so their backoff starts two steps up.
fn pause(failures: u32, last: &Failure) -> Duration {
    backoff(failures + 2, last, fastrand::f64())
}

async fn list_and_watch(
    connection: &Connection,
    query: &Query,
    sink: &mut impl Sink,
) -> Result<Infallible, Failure> {
    sink.take(Change::ListStarted);
    let listed = |json: &str| sink.take(Change::Listed(json));
    let mut version = (connection.walk(query, Form::Objects, |_| {}, listed)).await?;
    sink.take(Change::ListEnded {
        version: version.parse().unwrap_or_default(),
    });
    let (mut is_interrupted, mut refusals) = (false, 0);
    loop {
        let began = Instant::now();
        let resumed = async {
            if is_interrupted {
                confirm_position(connection, query, &version).await?;
            }
            watch_for_a_while(connection, query, &mut version, sink).await
        };
        match resumed.await {
            Ok(end) => (is_interrupted, refusals) = (end == End::Broken, 0),
            // A list would be the heaviest thing to ask of a server that is busy.
            Err(failure) if matches!(failure.cause, Cause::Busy(_)) && refusals < REFUSALS => {
                (is_interrupted, refusals) = (true, refusals + 1);
                sleep(pause(refusals, &failure)).await;
            }
            Err(failure) => return Err(failure),
        }
        sleep_until(began + RETRY_PAUSE).await;
    }
}

/// A server that was restored meanwhile would accept a watch from its future, and say nothing.
async fn confirm_position(
    connection: &Connection,
    query: &Query,
    version: &str,
) -> Result<(), Failure> {
    let call = query.call(Form::Objects, "limit=1")?;
    let body = connection.call(&call).await?;
    let Position { metadata } = decode(&body)?;
    let number = |version: &str| version.parse::<u64>().ok();
    match number(&metadata.resource_version).zip(number(version)) {
        Some((present, known)) if present >= known => Ok(()),
        _ => Err(Failure::new(
            Cause::Expired,
            "the server is behind what it has told",
        )),
    }
}

/// The server is asked to end the watch after five to ten minutes, as client-go does. One that
/// outlives that has lost its server.
async fn watch_for_a_while(
    connection: &Connection,
    query: &Query,
    version: &mut String,
    sink: &mut impl Sink,
) -> Result<End, Failure> {
    let (from, seconds) = (escape(version), fastrand::u64(300..600));
    let more = format!(
        "watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={from}"
    );
    let watch = async {
        let mut lines = connection.lines(&query.call(Form::Objects, &more)?).await?;
        loop {
            match lines.next_line().await {
                Ok(Some(line)) => deliver(&line, version, sink)?,
                Ok(None) => return Ok(End::Closed),
                Err(_) => {
                    connection.server.suspect_an_outage();
                    return Ok(End::Broken);
                }
            }
        }
    };
    let ended = timeout(Duration::from_secs(seconds) + LONGEST_RETRY, watch).await;
    ended.unwrap_or_else(|_| Err(connection.server.unreachable("a watch went silent")))
}

fn deliver(line: &[u8], version: &mut String, sink: &mut impl Sink) -> Result<(), Failure> {
    let event: WatchEvent = decode(line)?;
    let json = event.object.get();
    if event.r#type == "ERROR" {
        let Code { code } = decode(json.as_bytes())?;
        let failure = Failure::from_response(code, None, json.as_bytes(), Subject::Server);
        return Err(failure);
    }
    let Position { metadata } = serde_json::from_str(json).map_err(|_| Failure::garbled())?;
    if metadata.resource_version.is_empty() {
        return Err(Failure::garbled());
    }
    match event.r#type {
        "ADDED" | "MODIFIED" if !sink.skips(&metadata) => sink.take(Change::Watched(json)),
        "DELETED" => sink.take(Change::Deleted(json)),
        _ => {}
    }
    *version = metadata.resource_version.into_owned();
    Ok(())
}
