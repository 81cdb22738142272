//! Makes sure that the server behind a connection is still the member that joined.

use flotilla_api::Uid;
use k8s_openapi::api::core::v1::Namespace;
use tokio::sync::Mutex;

use crate::server::Server;
use crate::{Cause, Failure, Object, Site, Subject, Target, Typed, path};

pub(crate) struct Expected {
    id: Uid,
    /// The server's count of doubts when it last showed that ID. Held during a check, so that all
    /// who wait share its answer.
    confirmed_at: Mutex<Option<u64>>,
}

impl Expected {
    pub(crate) fn new(id: &str) -> Self {
        Self {
            id: id.into(),
            confirmed_at: Mutex::default(),
        }
    }

    /// Costs no request while the connection has not changed.
    pub(crate) async fn confirm(&self, server: &Server) -> Result<(), Failure> {
        let mut confirmed_at = self.confirmed_at.lock().await;
        // The first question may itself open a socket.
        for _ in 0..2 {
            let count = server.doubts.count();
            if *confirmed_at == Some(count) {
                break;
            }
            server.is_there()?;
            self.compare(server).await?;
            *confirmed_at = Some(count);
        }
        Ok(())
    }

    /// Asks whatever is known. If this fails, every request asks again.
    pub(crate) async fn check_anew(&self, server: &Server) -> Result<Uid, Failure> {
        let compared = self.compare(server).await;
        compared.inspect_err(|_| server.doubts.note())?;
        Ok(self.id.clone())
    }

    /// Its failure is given for another request, so it must say nothing of that one's object.
    async fn compare(&self, server: &Server) -> Result<(), Failure> {
        use Cause::{Busy, NotFound, Unauthorized, Unclear, Unreachable};
        let found = match read(server).await {
            Ok(found) if found == self.id => return Ok(()),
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
        let name = match &server.site {
            Site::Member(name) => name,
            Site::Hub => "NAME",
        };
        let message = format!(
            "another cluster than the one that joined as {name} answers: its kube-system has {found}, and spec.id is {:?}. \
             Correct the Cluster's endpoint and credentials. If the cluster was rebuilt, run `flotilla unjoin {name} --force` and join it again",
            self.id.as_str()
        );
        Err(Failure::new(Cause::WrongCluster, message))
    }
}

/// The UID of a server's `kube-system`.
pub(crate) async fn read(server: &Server) -> Result<Uid, Failure> {
    let kind = Namespace::kind_in("");
    let system = Target::new(server.site.clone(), kind, "", "kube-system");
    let url = path::object(&system)?;
    let body = server.fetch(&url, Subject::Object(&system)).await?;
    Ok(Object::answering(&system, &body)?.uid().clone())
}
