//! The objects that were decoded last. One that has just changed is read by several planners,
//! several times each.

use std::any::Any;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;

pub(super) type Decoded = Arc<dyn Any + Send + Sync>;

/// Of their JSON. Decoded, they take about five times as much.
const BYTES: usize = 512 << 10;

#[derive(Default)]
struct Recent {
    /// Each with its object's serial number and size, the newest first.
    objects: VecDeque<(usize, usize, Decoded)>,
    bytes: usize,
}

thread_local! {
    static RECENT: RefCell<Recent> = RefCell::default();
}

pub(super) fn find(serial: usize) -> Option<Decoded> {
    RECENT.with_borrow(|recent| {
        let found = recent.objects.iter().find(|(found, ..)| *found == serial);
        found.map(|(.., decoded)| decoded.clone())
    })
}

pub(super) fn keep(serial: usize, size: usize, decoded: Decoded) {
    RECENT.with_borrow_mut(|recent| {
        while recent.bytes + size > BYTES
            && let Some((_, size, _)) = recent.objects.pop_back()
        {
            recent.bytes -= size;
        }
        recent.bytes += size;
        recent.objects.push_front((serial, size, decoded));
    });
}

/// Makes room, once an object has been dropped.
pub(super) fn forget(serial: usize) {
    // An object may outlive its thread's list.
    let _ = RECENT.try_with(|recent| {
        let recent = &mut *recent.borrow_mut();
        let at = recent.objects.iter().position(|(it, ..)| *it == serial);
        if let Some((_, size, _)) = at.and_then(|at| recent.objects.remove(at)) {
            recent.bytes -= size;
        }
    });
}
