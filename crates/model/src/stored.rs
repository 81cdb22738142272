//! One version of one object. It never changes, so servers, watches and backups share it, and
//! each form of it is made at most once.

use std::sync::{Arc, OnceLock};

use flotilla_runtime::{Failure, Feed, Kind, Object, Scope};
use serde_json::{Value, json};

type Parsed = Result<Arc<Object>, Failure>;

pub struct Stored {
    pub value: Value,
    json: OnceLock<String>,
    whole: OnceLock<Parsed>,
    metadata: OnceLock<Parsed>,
    /// As a cache holds it: in full, and as an outline.
    cached: [OnceLock<Parsed>; 2],
}

impl Stored {
    pub fn new(value: Value) -> Arc<Self> {
        let (json, whole, metadata, cached) = Default::default();
        Arc::new(Self {
            value,
            json,
            whole,
            metadata,
            cached,
        })
    }

    fn json(&self) -> &str {
        let encode = || serde_json::to_string(&self.value).expect("loose JSON can be written");
        self.json.get_or_init(encode)
    }

    /// As the answer to a read or a write.
    pub fn whole(&self, kind: &Kind) -> Parsed {
        let parse = || Object::whole(kind, self.json()).map(Arc::new);
        self.whole.get_or_init(parse).clone()
    }

    /// As an item of a list that asks for metadata only.
    pub(crate) fn metadata(&self, kind: &Kind) -> Parsed {
        let json = || json!({"metadata": self.value["metadata"]}).to_string();
        let parse = || Object::whole(kind, &json()).map(Arc::new);
        self.metadata.get_or_init(parse).clone()
    }

    pub(crate) fn cached(&self, feed: &Feed) -> Parsed {
        let may_be_outlined = matches!(feed.scope, Scope::Outline | Scope::Named { .. });
        let parse = || feed.decode(self.json());
        let slot = &self.cached[usize::from(may_be_outlined)];
        slot.get_or_init(parse).clone()
    }
}
