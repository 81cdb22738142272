//! One run's copy of the hub: the model server, filled from the snapshot as it is read.

use std::collections::BTreeSet;
use std::sync::Arc;

use flotilla_runtime::{
    Answer, Catalog, Cause, Failure, Feed, Kind, Object, Read, Site, Target, Write,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use serde_json::json;

use crate::edit::Edit;
use crate::server::{Cascade, Servers};
use crate::snapshot::Snapshot;
use crate::{Error, kinds};

pub(crate) struct HubCopy<'a> {
    pub(crate) servers: Servers,
    snapshot: &'a Snapshot<'a>,
    loaded: BTreeSet<(Kind, String)>,
    /// A wider list must not undo what became of these.
    taken_in: BTreeSet<Target>,
    deleted_namespaces: BTreeSet<String>,
}

impl<'a> HubCopy<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot<'a>, now: Timestamp) -> Self {
        Self {
            servers: Servers::new(now),
            snapshot,
            loaded: BTreeSet::new(),
            taken_in: BTreeSet::new(),
            deleted_namespaces: BTreeSet::new(),
        }
    }

    pub(crate) fn load(&mut self, kind: &Kind, namespace: &str) -> Result<(), Error> {
        if self.loaded.contains(&(kind.clone(), String::new()))
            || !self.loaded.insert((kind.clone(), namespace.to_owned()))
        {
            return Ok(());
        }
        for (target, stored) in self.snapshot.list(kind, namespace)?.iter() {
            if self.taken_in.insert(target.clone()) {
                self.servers.restore(target.clone(), stored.clone());
                if self.deleted_namespaces.contains(&target.namespace) {
                    self.servers.delete(target, Cascade::Background);
                }
            }
        }
        Ok(())
    }

    /// The planners may read any version of a kind, so all are changed, with no conversion.
    pub(crate) fn edit(
        &mut self,
        Edit { target, after, .. }: &Edit,
        catalog: &Catalog,
    ) -> Result<(), Error> {
        self.load(&target.kind, &target.namespace)?;
        let versions = catalog.versions(target.kind.group(), target.kind.name());
        for kind in versions.iter().filter(|kind| **kind != target.kind) {
            let other = Target::new(Site::Hub, kind, &target.namespace, &target.name);
            if let Some(mut object) = after.clone().or(self.servers.get(target).cloned()) {
                object["apiVersion"] = kind.api_version().into();
                self.servers.put(&other, object);
            }
            if after.is_none() {
                self.servers.delete(&other, Cascade::Background);
            }
            self.taken_in.insert(other);
        }
        self.taken_in.insert(target.clone());
        match after {
            Some(object) => self.servers.put(target, object.clone()),
            None => {
                self.delete_contents(target)?;
                self.servers.delete(target, Cascade::Background);
            }
        }
        Ok(())
    }

    pub(crate) fn read(&mut self, read: &Read) -> Result<Answer, Error> {
        let parse = |kind: &Kind, json: &str| Object::whole(kind, json).map(Arc::new);
        Ok(match read {
            Read::Get(target) => {
                self.load(&target.kind, &target.namespace)?;
                let stored = self.servers.stored(target);
                stored.and_then(|stored| Ok(vec![parse(&target.kind, &stored.json)?]))
            }
            Read::List {
                site,
                kind,
                namespace,
            } => {
                self.load(kind, namespace)?;
                let listed = self.servers.list(site, kind);
                listed
                    .filter(|(target, _)| namespace.is_empty() || target.namespace == *namespace)
                    .map(|(_, stored)| json!({"metadata": stored.value["metadata"]}))
                    .map(|metadata| parse(kind, &metadata.to_string()))
                    .collect()
            }
            Read::Select(_) => Err(Failure::new(Cause::Other, "a plan reads no member")),
        })
    }

    pub(crate) fn perform(
        &mut self,
        Write { target, action, .. }: &Write,
    ) -> Result<Result<Option<Arc<Object>>, Failure>, Error> {
        self.load(&target.kind, &target.namespace)?;
        let response = self.servers.perform(target, action);
        if response.is_ok() && matches!(action, flotilla_runtime::Action::Delete { .. }) {
            self.delete_contents(target)?;
        }
        Ok(response.and_then(|stored| {
            let object = stored.map(|stored| Object::whole(&target.kind, &stored.json));
            Ok(object.transpose()?.map(Arc::new))
        }))
    }

    /// Kubernetes deletes what a Namespace holds, and the objects of a CustomResourceDefinition.
    fn delete_contents(&mut self, owner: &Target) -> Result<(), Error> {
        let mut contents: Vec<Target> = Vec::new();
        if owner.kind.is::<Namespace>() {
            self.deleted_namespaces.insert(owner.name.clone());
            let all = self.servers.all().map(|(target, _)| target);
            contents.extend(all.filter(|it| it.namespace == owner.name).cloned());
        } else if owner.kind == Feed::definitions().kind {
            let defined = self.servers.get(owner).map(kinds::defined_by);
            for kind in defined.unwrap_or_default() {
                self.load(&kind, "")?;
                let listed = self.servers.list(&Site::Hub, &kind);
                contents.extend(listed.map(|(target, _)| target.clone()));
            }
        }
        for target in contents {
            self.servers.delete(&target, Cascade::Background);
        }
        Ok(())
    }
}
