//! Runs one function of a user's script in a fresh Lua 5.1 state, within caps.

mod budget;
mod convert;
mod kube;
mod pattern;
mod quarantine;
mod sandbox;

use std::cell::LazyCell;
use std::time::Instant;

use mlua::chunk::ChunkMode;
use mlua::{Function, Lua, LuaOptions, MultiValue, StdLib};
use serde_json::Value;

use self::budget::{Budget, Limit};
pub(crate) use self::convert::EmptyTables;
use self::convert::{Reader, to_lua};
use self::quarantine::QUARANTINE;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Exceeded(#[from] Limit),
    /// The text comes from the script, and may quote its input.
    #[error("{0}")]
    Raised(String),
}

impl From<mlua::Error> for Failure {
    fn from(error: mlua::Error) -> Self {
        match error {
            mlua::Error::MemoryError(_) => Limit::Memory.into(),
            mlua::Error::CallbackError { cause, .. } => Self::from(mlua::Error::clone(&cause)),
            mlua::Error::RuntimeError(message) | mlua::Error::SyntaxError { message, .. } => {
                Self::Raised(
                    message
                        .split("\nstack traceback:")
                        .next()
                        .unwrap_or_default()
                        .to_owned(),
                )
            }
            other => Self::Raised(other.to_string()),
        }
    }
}

pub(crate) fn compile(source: &str) -> Result<(), Failure> {
    let lua = Lua::new_with(StdLib::NONE, LuaOptions::new())?;
    lua.set_memory_limit(budget::MEMORY)?;
    load(&lua, source)?;
    Ok(())
}

/// Returns the function's first two results; nil is null.
pub(crate) fn call(
    source: &str,
    function: &str,
    arguments: &[&Value],
    empty: EmptyTables,
) -> Result<[Value; 2], Failure> {
    let script = flotilla_api::digest(&(function, source));
    let input = LazyCell::new(|| flotilla_api::digest_of_json(arguments));
    let mut time = Limit::Time;
    if QUARANTINE.holds_any(&script) {
        time = QUARANTINE.check(&script, &input, Instant::now())?;
    }

    let budget = Budget::start(time);
    let outcome = run(source, function, arguments, empty, &budget);
    let outcome = budget.exceeded().map_or(outcome, |limit| Err(limit.into()));
    match outcome {
        Err(Failure::Exceeded(limit)) => QUARANTINE.overran(script, &input, limit, Instant::now()),
        _ => QUARANTINE.finished(script, Instant::now()),
    }
    outcome
}

fn run(
    source: &str,
    function: &str,
    arguments: &[&Value],
    empty: EmptyTables,
    budget: &Budget,
) -> Result<[Value; 2], Failure> {
    let lua = sandbox::new(budget)?;
    let inputs = arguments
        .iter()
        .map(|argument| to_lua(&lua, argument))
        .collect::<Result<MultiValue, _>>()?;
    budget.restart_clock();

    load(&lua, source)?.call::<()>(())?;
    let mlua::Value::Function(entry) = lua.globals().raw_get(function)? else {
        return Err(Failure::Raised(format!(
            "the script defines no global function {function}"
        )));
    };
    let (first, second) = entry.call::<(mlua::Value, mlua::Value)>(inputs)?;
    let mut reader = Reader::new(arguments, empty);
    Ok([reader.read(&first)?, reader.read(&second)?])
}

/// Lua does not verify bytecode, so only text is accepted.
fn load(lua: &Lua, source: &str) -> Result<Function, Failure> {
    if source.starts_with('\x1b') {
        return Err(Failure::Raised(
            "the script is bytecode; give its source".into(),
        ));
    }
    Ok(lua
        .load(source)
        .set_name("=script")
        .set_mode(ChunkMode::Text)
        .into_function()?)
}
