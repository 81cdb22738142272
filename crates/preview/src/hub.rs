//! One run's copy of the hub: a model, filled from the snapshot as it is read.

use std::collections::BTreeSet;

use flotilla_model::{Cascade, Model, Response};
use flotilla_runtime::{Action, Catalog, Feed, Kind, Site, Target, Write};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;

use crate::edits::Edit;
use crate::snapshot::Snapshot;
use crate::{Error, kinds};

pub(crate) struct HubCopy<'a> {
    pub(crate) model: Model,
    snapshot: &'a Snapshot<'a>,
    loaded: BTreeSet<(Kind, String)>,
    /// The objects that are in the model already, or were. A later, wider list must not put them back.
    taken_in: BTreeSet<Target>,
    deleted_namespaces: BTreeSet<String>,
}

impl<'a> HubCopy<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot<'a>, now: Timestamp) -> Self {
        Self {
            model: Model::empty(now),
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
                self.model.preload(target.clone(), stored.clone());
                if self.deleted_namespaces.contains(&target.namespace) {
                    self.model.delete(target, Cascade::Background);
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
            if let Some(mut object) = after.clone().or(self.model.get(target).cloned()) {
                object["apiVersion"] = kind.api_version().into();
                self.model.put_at(&other, object);
            }
            if after.is_none() {
                self.model.delete(&other, Cascade::Background);
            }
            self.taken_in.insert(other);
        }
        self.taken_in.insert(target.clone());
        match after {
            Some(object) => self.model.put_at(target, object.clone()),
            None => {
                self.delete_contents(target)?;
                self.model.delete(target, Cascade::Background);
            }
        }
        Ok(())
    }

    pub(crate) fn perform(
        &mut self,
        Write { target, action, .. }: &Write,
    ) -> Result<Response, Error> {
        self.load(&target.kind, &target.namespace)?;
        let response = self.model.perform(target, action);
        if response.is_ok() && matches!(action, Action::Delete { .. }) {
            self.delete_contents(target)?;
        }
        Ok(response)
    }

    /// Kubernetes deletes what a Namespace holds, and the objects of a CustomResourceDefinition.
    fn delete_contents(&mut self, owner: &Target) -> Result<(), Error> {
        let mut contents: Vec<Target> = Vec::new();
        if owner.kind.is::<Namespace>() {
            self.deleted_namespaces.insert(owner.name.clone());
            let all = self.model.all().map(|(target, _)| target);
            contents.extend(all.filter(|it| it.namespace == owner.name).cloned());
        } else if owner.kind == Feed::definitions().kind {
            let defined = self.model.get(owner).map(kinds::defined_by);
            for kind in defined.unwrap_or_default() {
                self.load(&kind, "")?;
                let listed = self.model.list(&Site::Hub, &kind);
                contents.extend(listed.map(|(target, _)| target.clone()));
            }
        }
        for target in contents {
            self.model.delete(&target, Cascade::Background);
        }
        Ok(())
    }
}
