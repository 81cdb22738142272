//! Asks members which data depends on a copy, as the delete gate would, for commands that look ahead.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use flotilla_api::{DataReport, Work};
use flotilla_client::{Answer, Catalog, Connection, Read};
use flotilla_execution::{Inventory, MemberReader};
use flotilla_runtime::Unknown;

use crate::hub::Fleet;
use crate::{kinds, members, objects, wait};

/// Time to list a large namespace. A member that takes longer is not asked again.
const TIMEOUT: Duration = Duration::from_secs(15);

/// Each list is read once, however many copies are asked about.
pub(crate) struct MemberData {
    fleet: Fleet,
    /// `None` for a member that cannot be asked from here.
    known: BTreeMap<String, Option<Member>>,
}

struct Member {
    connection: Connection,
    catalog: Catalog,
    answers: BTreeMap<Read, Answer>,
}

impl MemberData {
    pub(crate) fn new(fleet: &Fleet) -> Self {
        let (fleet, known) = (fleet.clone(), BTreeMap::new());
        Self { fleet, known }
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
            let member = wait::within(TIMEOUT, Member::reach(&self.fleet.hub, name)).await;
            self.known.insert(name.to_owned(), member.ok());
        }
        let slot = self.known.get_mut(name)?;
        let found = slot.as_mut()?.data_of(&self.fleet.hub_id, work, replicas);
        let found = wait::within(TIMEOUT, found).await;
        found.inspect_err(|_| *slot = None).ok()
    }
}

impl Member {
    async fn reach(hub: &Connection, name: &str) -> Result<Self> {
        let connection = members::connect(hub, &members::named(hub, name).await?).await?;
        Ok(Self {
            catalog: kinds::served(&connection).await?,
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
            let lacking = RefCell::new(Vec::new());
            let found = {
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
                Inventory::take(reader, &[work]).and_then(|it| it.data_of(work, replicas))
            };
            match found {
                Ok(data) => return Ok(data.report("")),
                Err(Unknown::Failed(failure)) => return Err(failure.into()),
                Err(Unknown::Pending) => {}
            }
            let answers = objects::read_all(&self.connection, lacking.into_inner()).await;
            self.answers.extend(answers);
        }
    }
}
