//! Pauses a hub whose objects were restored into a new API server.
//!
//! UIDs and generations start again there, so no copy can be seen to be newer than the backup.

use flotilla_api::{ObjectId, Reason};
use flotilla_lookup as lookup;
use flotilla_lookup::Hub;
use flotilla_runtime::{Controller, Event, Feed, Lane, Memo, Object, Plan, Unknown, View, Write};
use k8s_openapi::api::core::v1::ConfigMap;

pub(crate) struct HubRestore;

impl Controller for HubRestore {
    fn name(&self) -> &'static str {
        "relocation"
    }

    fn sources(&self) -> Vec<Feed> {
        vec![Feed::within::<ConfigMap>(Hub::NAMESPACE)]
    }

    fn key_for(&self, feed: &Feed, object: &Object) -> Option<(ObjectId, Lane)> {
        let is_settings = object.name() == Hub::NAME && self.sources().contains(feed);
        is_settings.then(|| (object.id(), Lane::default()))
    }

    /// The controller stops writing at the sight of the difference. The stored pause is for agents,
    /// and for `flotilla resume` to end.
    fn plan(&self, key: &ObjectId, view: View<'_>, _: &mut Memo) -> Result<Plan, Unknown> {
        let Some(before) = view.get_within::<ConfigMap>(&key.namespace, &key.name)? else {
            return Ok(Plan::gone());
        };
        let mut after = (*before).clone();
        let data = after.data.get_or_insert_default();
        let Some(recorded) = data.get(Hub::API_SERVER_KEY) else {
            return Ok(Plan::idle());
        };
        let present = lookup::hub(view)?.api_server_uid;
        if recorded == present.as_str() {
            return Ok(Plan::idle());
        }
        data.insert(Hub::API_SERVER_KEY.to_owned(), present.to_string());
        data.insert(Hub::PAUSED_KEY.to_owned(), "true".to_owned());
        let why = "paused all writes to members, as the hub's objects were restored into a new API \
            server and may be older than the copies. Bring the templates up to date, then run `flotilla resume`";
        let event = Event::on(&*before, Reason::HubRestored, why).as_warning();
        let write = Write::update(&*before, &after);
        Ok(Plan::of(write.map(|it| it.because(why).with_event(event))))
    }
}
