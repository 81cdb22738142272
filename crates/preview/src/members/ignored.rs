//! Fields that a policy leaves to the member, which no change on the hub reaches.

use std::rc::Rc;

use serde_json::Value;

use super::Copy;

impl Copy {
    /// This copy as it turns out where another already runs.
    pub(crate) fn written_over(&self, running: Option<&Self>) -> Self {
        let mut copy = self.clone();
        if let Some(running) = running {
            for pointer in &self.ignored {
                keep(Rc::make_mut(&mut copy.manifest), &running.manifest, pointer);
            }
        }
        copy
    }
}

/// A field comes and goes with what encloses it.
fn keep(manifest: &mut Value, running: &Value, pointer: &str) -> Option<()> {
    let (parent, name) = pointer.rsplit_once('/')?;
    running.pointer(parent)?;
    let name = name.replace("~1", "/").replace("~0", "~");
    match (manifest.pointer_mut(parent)?, running.pointer(pointer)) {
        (Value::Object(fields), Some(kept)) => drop(fields.insert(name, kept.clone())),
        (Value::Object(fields), None) => drop(fields.remove(&name)),
        (list, kept) => *list.get_mut(name.parse::<usize>().ok()?)? = kept?.clone(),
    }
    Some(())
}
