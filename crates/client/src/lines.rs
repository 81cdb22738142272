//! Reads an answer line by line, as it arrives: a watch, or a container's log.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::BodyExt;
use kube::Client;
use kube::client::Body;

use crate::Failure;
use crate::server::Server;

/// Ten times the largest object that etcd stores by default.
const MAX_LINE_BYTES: usize = 16 << 20;

pub struct Lines {
    server: Arc<Server>,
    /// `None` once it has ended.
    body: Option<Body>,
    unread: Bytes,
    line: Vec<u8>,
    /// Keeps its place in the pool taken.
    _pool: Arc<Client>,
}

impl Lines {
    pub(crate) fn new(server: &Arc<Server>, body: Body, pool: Arc<Client>) -> Self {
        Self {
            server: server.clone(),
            body: Some(body),
            unread: Bytes::new(),
            line: Vec::new(),
            _pool: pool,
        }
    }

    /// The next line without its end. One of over 16 MiB comes in pieces.
    pub async fn next_line(&mut self) -> Result<Option<Vec<u8>>, Failure> {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                self.line
                    .extend_from_slice(&self.unread.split_to(end + 1)[..end]);
                return Ok(Some(std::mem::take(&mut self.line)));
            }
            self.line
                .extend_from_slice(&std::mem::take(&mut self.unread));
            let has_room = self.line.len() < MAX_LINE_BYTES;
            let Some(body) = self.body.as_mut().filter(|_| has_room) else {
                return Ok(Some(std::mem::take(&mut self.line)).filter(|line| !line.is_empty()));
            };
            match body.frame().await {
                Some(Ok(frame)) => self.unread = frame.into_data().unwrap_or_default(),
                Some(Err(_)) => return Err(self.server.unreachable("its answer broke off")),
                None => self.body = None,
            }
        }
    }
}
