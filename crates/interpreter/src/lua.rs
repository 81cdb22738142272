//! Runs one function of a user's script in a fresh Lua 5.1 state, within caps.

mod budget;
mod convert;
mod failure;
mod kube;
mod overruns;
mod pattern;
mod sandbox;

use std::cell::LazyCell;
use std::time::Instant;

use mlua::chunk::ChunkMode;
use mlua::{Function, Lua, LuaOptions, MultiValue, StdLib};
use serde_json::Value;

use self::budget::{Budget, Limit};
pub(crate) use self::convert::EmptyTables;
use self::convert::{Reader, to_lua};
pub(crate) use self::failure::Failure;
use self::overruns::OVERRUNS;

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
    if OVERRUNS.has_any(&script) {
        time = OVERRUNS.check(&script, &input, Instant::now())?;
    }

    let budget = Budget::start(time);
    let outcome = run(source, function, arguments, empty, &budget);
    let outcome = budget.exceeded().map_or(outcome, |limit| Err(limit.into()));
    match outcome {
        Err(Failure::Exceeded(limit)) => OVERRUNS.overran(script, &input, limit, Instant::now()),
        _ => OVERRUNS.finished(script, Instant::now()),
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
    let inputs = arguments.iter().map(|argument| to_lua(&lua, argument));
    let inputs = inputs.collect::<Result<MultiValue, _>>()?;
    budget.restart_clock();

    load(&lua, source)?.call::<()>(())?;
    let mlua::Value::Function(entry) = lua.globals().raw_get(function)? else {
        let problem = format!("the script defines no global function {function}");
        return Err(Failure::Raised(problem));
    };
    let (first, second) = entry.call::<(mlua::Value, mlua::Value)>(inputs)?;
    let mut reader = Reader::new(arguments, empty);
    Ok([reader.read(&first)?, reader.read(&second)?])
}

/// Lua does not verify bytecode, so only text is accepted.
fn load(lua: &Lua, source: &str) -> Result<Function, Failure> {
    if source.starts_with('\x1b') {
        let problem = "the script is bytecode; give its source";
        return Err(Failure::Raised(problem.into()));
    }
    let chunk = lua.load(source).set_name("=script");
    Ok(chunk.set_mode(ChunkMode::Text).into_function()?)
}
