//! Remembers what a join has created, so that one that fails leaves nothing behind.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use flotilla_client::{Action, Connection, Object, Target};
use serde_json::Value;

use crate::{builtin, objects};

#[derive(Default)]
pub(super) struct Created(Vec<(Connection, Arc<Object>)>);

impl Created {
    pub(super) async fn create(
        &mut self,
        server: &Connection,
        target: &Target,
        body: Value,
    ) -> Result<Arc<Object>> {
        let action = Action::Create(builtin::whole(target, body));
        let created = objects::write(server, target, action).await?;
        self.0.push((server.clone(), created.clone()));
        Ok(created)
    }

    /// Creates the object, or else gives the one that is there these fields.
    pub(super) async fn ensure(
        &mut self,
        server: &Connection,
        target: &Target,
        body: Value,
    ) -> Result<()> {
        match objects::find(server, target).await? {
            Some(_) => objects::patch(server, target, body).await?,
            None => self.create(server, target, body).await?,
        };
        Ok(())
    }

    /// Deletes what was created, last first, and returns the error to report.
    pub(super) async fn undo(self, error: anyhow::Error) -> anyhow::Error {
        let mut left = Vec::new();
        for (server, object) in self.0.iter().rev() {
            if server.delete(object).await.is_err() {
                left.push(object.target(server.site()).to_string());
            }
        }
        match left.join(", ") {
            left if left.is_empty() => error,
            left => anyhow!(
                "{error:#}; these could not be removed again, so delete them or join again: {left}"
            ),
        }
    }
}
