//! What a planner remembers of one key between plans.

use std::any::Any;

/// A restart loses it, so it may only hold what saves work or damps a loop.
#[derive(Default)]
pub struct Memo(Option<Box<dyn Any + Send>>);

impl Memo {
    /// Runs `act` on the remembered value. One that is left at its default takes no memory.
    pub fn with<T, R>(&mut self, act: impl FnOnce(&mut T) -> R) -> R
    where
        T: Any + Send + Default + PartialEq,
    {
        let mut value: Box<T> = self
            .0
            .take()
            .and_then(|any| any.downcast().ok())
            .unwrap_or_default();
        let result = act(&mut value);
        if *value != T::default() {
            self.0 = Some(value);
        }
        result
    }
}
