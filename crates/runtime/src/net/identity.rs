//! Makes sure that the server behind a connection is still the member that joined.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use flotilla_api::Uid;
use k8s_openapi::api::core::v1::Namespace;
use tokio::sync::Mutex;

use super::connection::{Call, Delivery};
use super::requests::object;
use crate::{Cause, Connection, Failure, Site, Subject, Target, Typed};

/// Counts what may have put another server behind an address: new sockets, and odd answers.
#[derive(Clone, Default)]
pub(super) struct Doubts(Arc<AtomicU64>);

impl Doubts {
    pub(super) fn note(&self) {
        self.0.fetch_add(1, Ordering::AcqRel);
    }

    fn count(&self) -> u64 {
        self.0.load(Ordering::Acquire)
    }
}

pub(super) struct Expected {
    id: Uid,
    /// The count of [`Doubts`] at which the server last showed that ID. Held during a check, so
    /// that all who wait share its answer.
    confirmed_at: Mutex<Option<u64>>,
}

impl Connection {
    /// The same connection, which sends no request and passes on no answer unless the server has
    /// shown this ID since the connection last changed. An empty one is not checked.
    pub fn expecting(&self, id: &str) -> Self {
        let mut checked = self.clone();
        checked.expected = (!id.is_empty()).then(|| {
            Arc::new(Expected {
                id: id.into(),
                confirmed_at: Mutex::default(),
            })
        });
        checked
    }

    /// Asks the server for the UID of its `kube-system`, which is a Cluster's `spec.id`.
    pub async fn identify(&self) -> Result<Uid, Failure> {
        self.guarded(|| async {
            let Some(expected) = &self.expected else {
                return self.read_id().await;
            };
            let compared = self.compare_id(&expected.id).await;
            compared.inspect_err(|_| self.doubts().note())?;
            Ok(expected.id.clone())
        })
        .await
    }

    /// Costs no request while the connection has not changed.
    pub(super) async fn confirm_identity(&self) -> Result<(), Failure> {
        let Some(expected) = &self.expected else {
            return Ok(());
        };
        let mut confirmed_at = expected.confirmed_at.lock().await;
        // The first question may itself open a socket.
        for _ in 0..2 {
            let count = self.doubts().count();
            if *confirmed_at == Some(count) {
                break;
            }
            self.outage().map_or(Ok(()), Err)?;
            self.compare_id(&expected.id).await?;
            *confirmed_at = Some(count);
        }
        Ok(())
    }

    /// Its failure is given for another request, so it must say nothing of that one's object.
    async fn compare_id(&self, expected: &Uid) -> Result<(), Failure> {
        use Cause::{Busy, NotFound, Unauthorized, Unclear, Unreachable};
        let found = match self.read_id().await {
            Ok(found) if found == *expected => return Ok(()),
            Ok(found) => format!("the UID {:?}", found.as_str()),
            Err(failure) => match failure.cause {
                NotFound => "no UID".to_owned(),
                Unreachable | Busy(_) | Unauthorized | Unclear(_) => return Err(failure),
                _ => {
                    let message = format!(
                        "cannot tell whether this is the cluster that joined, for which the namespace kube-system must be readable: {failure}"
                    );
                    return Err(Failure::new(Cause::Other, message));
                }
            },
        };
        let name = match self.site() {
            Site::Member(name) => name,
            Site::Hub => "NAME",
        };
        let message = format!(
            "another cluster than the one that joined as {name} answers: its kube-system has {found}, and spec.id is {:?}. \
             Correct the Cluster's endpoint and credentials. If the cluster was rebuilt, run `flotilla unjoin {name} --force` and join it again",
            expected.as_str()
        );
        Err(Failure::new(Cause::WrongCluster, message))
    }

    async fn read_id(&self) -> Result<Uid, Failure> {
        let kind = Namespace::kind_in("");
        let system = Target::new(self.site().clone(), kind, "", "kube-system");
        let call = Call::get(system.path()?, Subject::Object(&system));
        let answer = self
            .open(&self.client(), &call, Delivery::Whole, || ready(Ok(())))
            .await?;
        let body = self.collect(answer).await?.into_body();
        Ok(object(&system, &body)?.uid().clone())
    }
}
