//! What a command has to say before it ends.

#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    /// What is under way, or worth knowing.
    Info(String),
    /// Something is amiss, and the command goes on.
    Warning(String),
    /// Part of the result. It holds even if the command then fails.
    Done(String),
}

pub type Notify<'a> = &'a (dyn Fn(Notice) + Sync);
