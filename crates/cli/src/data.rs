//! Asks members what the gate would: which data depends on a copy. For commands that look ahead.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use flotilla_api::{DataReport, Work};
use flotilla_execution::{Inventory, MemberReader};
use flotilla_runtime::{Answer, Catalog, Connection, Read, Unknown, discover};
use futures::{StreamExt, stream};

use crate::members::{self, Patience};

const PATIENCE: Patience = Patience {
    timeout: Duration::from_secs(15),
};
const AT_ONCE: usize = 16;

/// Each list is read once, however many copies are asked about.
pub(crate) struct Members {
    hub: Connection,
    hub_id: String,
    /// `None` for one that cannot be asked from here.
    known: BTreeMap<String, Option<Member>>,
}

struct Member {
    connection: Connection,
    catalog: Catalog,
    answers: BTreeMap<Read, Answer>,
}

impl Members {
    pub(crate) fn new(hub: &Connection, hub_id: &str) -> Self {
        Self {
            hub: hub.clone(),
            hub_id: hub_id.to_owned(),
            known: BTreeMap::new(),
        }
    }

    /// What shrinking a copy to `replicas` or, given none, deleting it would cost. `None` if its
    /// member cannot be asked from here, as in Pull mode.
    pub(crate) async fn data_of(
        &mut self,
        work: &Work,
        replicas: Option<i32>,
    ) -> Option<DataReport> {
        let name = work.cluster()?;
        if !self.known.contains_key(name) {
            let member = PATIENCE.within(Member::reach(&self.hub, name)).await;
            self.known.insert(name.to_owned(), member.ok());
        }
        let slot = self.known.get_mut(name)?;
        let found = PATIENCE.within(slot.as_mut()?.data_of(&self.hub_id, work, replicas));
        found.await.inspect_err(|_| *slot = None).ok()
    }
}

impl Member {
    async fn reach(hub: &Connection, name: &str) -> Result<Self> {
        let connection = members::connect(hub, &members::named(hub, name).await?).await?;
        Ok(Self {
            catalog: discover(&connection, &Catalog::default()).await?,
            connection,
            answers: BTreeMap::new(),
        })
    }

    async fn data_of(
        &mut self,
        hub_id: &str,
        work: &Work,
        replicas: Option<i32>,
    ) -> Result<DataReport> {
        loop {
            let lacking = match self.look(hub_id, work, replicas) {
                (Err(Unknown::Pending), lacking) => lacking,
                (found, _) => return Ok(found?),
            };
            let connection = &self.connection;
            let read = |read: Read| async move {
                let answer = connection.read(&read).await;
                (read, answer)
            };
            let answers = stream::iter(lacking).map(read).buffer_unordered(AT_ONCE);
            self.answers.extend(answers.collect::<Vec<_>>().await);
        }
    }

    /// Also gives the reads that it lacked.
    fn look(
        &self,
        hub_id: &str,
        work: &Work,
        replicas: Option<i32>,
    ) -> (Result<DataReport, Unknown>, Vec<Read>) {
        let lacking = RefCell::new(Vec::new());
        let reader = MemberReader {
            site: self.connection.site(),
            catalog: &self.catalog,
            hub_id,
            read: &|read| match self.answers.get(&read) {
                Some(answer) => Ok(answer.clone()?),
                None => {
                    lacking.borrow_mut().push(read);
                    Err(Unknown::Pending)
                }
            },
        };
        let found = Inventory::take(reader, &[work]).and_then(|it| it.data_of(work, replicas));
        (found.map(|data| data.report("")), lacking.take())
    }
}
