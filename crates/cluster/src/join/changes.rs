//! Makes the writes of a join, and remembers what they created so that it can be removed again.

use std::sync::Arc;

use flotilla_api::keys;
use flotilla_api::names::CLUSTER_NAMESPACE;
use flotilla_runtime::{Action, Cause, Connection, Failure, Object, Target, Typed, Write};
use k8s_openapi::api::core::v1::Namespace;
use serde_json::{Value, json};

use super::JoinError;

#[derive(Default)]
pub(super) struct Changes {
    created: Vec<(Connection, Arc<Object>)>,
}

impl Changes {
    pub(super) async fn create(
        &mut self,
        server: &Connection,
        target: Target,
        body: Value,
    ) -> Result<Arc<Object>, JoinError> {
        let body = named(&target, body);
        let created = perform(server, Write::new(target, Action::Create(body))).await?;
        self.created.push((server.clone(), created.clone()));
        Ok(created)
    }

    /// Creates the object, or else gives the one that is there these fields.
    pub(super) async fn ensure(
        &mut self,
        server: &Connection,
        target: Target,
        body: Value,
    ) -> Result<(), JoinError> {
        match find(server, &target).await? {
            Some(_) => perform(server, Write::new(target, Action::Patch(body)))
                .await
                .map(drop),
            None => self.create(server, target, body).await.map(drop),
        }
    }

    pub(super) async fn ensure_namespace(&mut self, server: &Connection) -> Result<(), JoinError> {
        let target = Target::new(
            server.site().clone(),
            Namespace::kind_in(""),
            "",
            CLUSTER_NAMESPACE,
        );
        self.ensure(
            server,
            target,
            json!({"metadata": {"labels": {keys::SYSTEM: "true"}}}),
        )
        .await
    }

    /// Deletes what was created, last first, and returns the error to report.
    pub(super) async fn undo(self, cause: JoinError) -> JoinError {
        let mut objects = Vec::new();
        for (server, object) in self.created.iter().rev() {
            if server.delete(object).await.is_err() {
                objects.push(object.target(server.site()).to_string());
            }
        }
        if objects.is_empty() {
            cause
        } else {
            JoinError::LeftBehind {
                cause: cause.into(),
                objects,
            }
        }
    }
}

pub(super) async fn find(
    server: &Connection,
    target: &Target,
) -> Result<Option<Arc<Object>>, JoinError> {
    server
        .find(target)
        .await
        .map_err(JoinError::during(format!("read {target}")))
}

pub(super) async fn perform(server: &Connection, write: Write) -> Result<Arc<Object>, JoinError> {
    let written = server.perform(&write).await;
    let written = written
        .and_then(|object| object.ok_or_else(|| Failure::new(Cause::NotFound, "it is gone")));
    written.map_err(JoinError::during(format!("write {}", write.target)))
}

/// A merge patch as a whole object, with the type and name of its target.
pub(super) fn named(target: &Target, mut body: Value) -> Value {
    flotilla_api::drop_nulls(&mut body);
    body["apiVersion"] = target.kind.api_version().into();
    body["kind"] = target.kind.name().into();
    body["metadata"]["name"] = target.name.as_str().into();
    body
}
