//! The mark on a copy that a hub has let go of, and takes back when it wants it again.

use kube::core::ObjectMeta;

use crate::{digest, keys};

const CREATED: &str = ".created";

/// Its label is a digest of the hub's ID and the object's UID, so it means nothing to another hub,
/// and nothing on an object that was made from this one's manifest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Released {
    /// Flotilla had created the object, as opposed to adopting it.
    pub created: bool,
}

impl Released {
    pub fn read(object: &ObjectMeta, hub_id: &str) -> Option<Self> {
        let label = object.labels.as_ref()?.get(keys::RELEASED)?;
        let rest = label.strip_prefix(&digest(&(hub_id, &object.uid)))?;
        Some(Self {
            created: rest == CREATED,
        })
    }

    pub fn write(self, object: &mut ObjectMeta, hub_id: &str) {
        let label = digest(&(hub_id, &object.uid)) + if self.created { CREATED } else { "" };
        let labels = object.labels.get_or_insert_default();
        labels.insert(keys::RELEASED.to_owned(), label);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mark_holds_only_for_the_hub_and_the_object_that_it_was_made_for() {
        for created in [true, false] {
            let mut object = ObjectMeta {
                uid: Some("first".to_owned()),
                ..ObjectMeta::default()
            };
            Released { created }.write(&mut object, "hub");
            assert_eq!(Released::read(&object, "hub"), Some(Released { created }));
            assert_eq!(Released::read(&object, "another"), None);
            object.uid = Some("second".to_owned());
            assert_eq!(Released::read(&object, "hub"), None);
        }
    }
}
