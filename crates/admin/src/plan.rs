//! Previews what applying or deleting manifests would do, by running the planners on what a hub has.

use std::cell::RefCell;

use anyhow::Result;
use flotilla_api::{DataReport, Work};
use flotilla_client::{Catalog, Connection, Failure, Kind, Query, Write};
use flotilla_preview::{Preview, Request, Source, preview, preview_offline};
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use crate::hub::Fleet;
use crate::member_data::MemberData;

/// Without a fleet, the Clusters among the manifests are the fleet, and run nothing yet.
pub async fn plan(fleet: Option<Fleet>, request: Request) -> Result<Preview> {
    let hub = fleet.map(|fleet| LiveHub {
        members: MemberData::new(&fleet).into(),
        hub: fleet.hub,
        runtime: Handle::current(),
    });
    let planned = spawn_blocking(move || match hub {
        Some(hub) => preview(&hub, &request),
        None => preview_offline(&request),
    });
    Ok(planned.await??)
}

/// Answers the planners, which are synchronous, from a thread that may wait.
struct LiveHub {
    hub: Connection,
    members: RefCell<MemberData>,
    runtime: Handle,
}

impl Source for LiveHub {
    fn catalog(&self) -> Result<Catalog, Failure> {
        self.runtime
            .block_on(self.hub.discover(&Catalog::default()))
    }

    fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<Value>, Failure> {
        let query = Query::new(kind, namespace);
        let objects = self.runtime.block_on(self.hub.list(&query))?;
        // One that cannot be decoded is beyond the controllers too.
        Ok(objects.iter().filter_map(|it| it.value().ok()).collect())
    }

    fn rehearse(&self, write: &Write, manager: &str) -> Result<Option<Value>, Failure> {
        let stored = self.runtime.block_on(self.hub.rehearse(write, manager))?;
        stored.map(|object| object.value()).transpose()
    }

    fn data_of(&self, work: &Work, replicas: Option<i32>) -> Option<DataReport> {
        (self.runtime).block_on(self.members.borrow_mut().data_of(work, replicas))
    }
}
