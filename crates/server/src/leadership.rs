//! Runs a process's work while it is the leader. Each unbroken stretch of that is a *term*.

use std::convert::Infallible;

use flotilla_client::Fence;
use flotilla_runtime::Election;

use crate::endpoints::Endpoints;

/// Runs one term after another until `stop`, and then releases the Lease. `term` gets the names of
/// the roles that were won. Without an election there is one term, with no names.
pub(crate) async fn lead_until<T: Future<Output = Infallible>>(
    stop: impl Future<Output = ()>,
    election: Option<Election>,
    endpoints: &Endpoints,
    term: impl Fn(Fence, Vec<&'static str>) -> T,
) {
    let work = async {
        match &election {
            Some(election) => {
                endpoints.stand_by();
                election.lead(term).await
            }
            None => term(Fence::open(), Vec::new()).await,
        }
    };
    tokio::select! {
        never = work => match never {},
        () = stop => {}
    }
    if let Some(election) = election {
        election.release().await;
    }
    tracing::info!("stopped");
}
