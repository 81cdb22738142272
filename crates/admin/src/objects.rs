//! Reads and writes of objects, whose errors say which object it was.

use std::sync::Arc;

use flotilla_client::Connection;
use flotilla_runtime::{Object, Target, Typed};

use crate::error::{Context, Result};

pub(crate) async fn find(server: &Connection, target: &Target) -> Result<Option<Arc<Object>>> {
    let found = server.find(target).await;
    found.context(format_args!("cannot read {target}"))
}

/// The namespace is empty for a cluster-scoped object.
pub(crate) async fn get<T: Typed>(
    server: &Connection,
    namespace: &str,
    name: &str,
) -> Result<Option<T>> {
    let target = Target::new(
        server.site().clone(),
        T::kind_in(namespace),
        namespace,
        name,
    );
    let found = find(server, &target).await?;
    Ok(found.map(|object| object.decode()).transpose()?)
}
