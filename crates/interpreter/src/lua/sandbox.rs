//! Builds the state that a script runs in.

use std::sync::LazyLock;

use mlua::chunk::ChunkMode;
use mlua::{HookTriggers, Lua, LuaOptions, StdLib, VmState};

use super::budget::{Budget, Limit, MEMORY};
use super::failure::Failure;
use super::{kube, pattern};

/// One instruction can copy megabytes, so the clock is read often.
const INSTRUCTIONS_PER_CHECK: u32 = 50;

/// Compiled once, since compiling it takes as long as all the rest of a typical call.
static PRELUDE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let lua = Lua::new();
    let chunk = lua.load(include_str!("prelude.lua")).set_name("=library");
    chunk.into_function().expect("it is valid Lua").dump(false)
});

pub(super) fn new(budget: &Budget) -> mlua::Result<Lua> {
    let libraries = StdLib::TABLE | StdLib::STRING | StdLib::MATH | StdLib::OS;
    let lua = Lua::new_with(libraries, LuaOptions::new())?;

    let caught = budget.clone();
    let on_caught = lua.create_function(move |_, error: mlua::Value| {
        if is_out_of_memory(&error) {
            caught.exceed(Limit::Memory);
        }
        caught.check()
    })?;
    let host = (
        on_caught,
        pattern::searcher(&lua, budget)?,
        kube::module(&lua, budget)?,
    );
    lua.load(&PRELUDE[..])
        .set_mode(ChunkMode::Binary)
        .call::<()>(host)?;

    lua.set_memory_limit(MEMORY)?;
    let running = budget.clone();
    let triggers = HookTriggers::new().every_nth_instruction(INSTRUCTIONS_PER_CHECK);
    lua.set_hook(triggers, move |_, _| {
        running.check().map(|()| VmState::Continue)
    })?;
    Ok(lua)
}

/// Lua 5.1's `pcall` gives no code, only this text. A script that raises it fails itself alone.
fn is_out_of_memory(error: &mlua::Value) -> bool {
    match error {
        mlua::Value::String(message) => *message.as_bytes() == *b"not enough memory",
        mlua::Value::Error(error) => matches!((**error).clone().into(), Failure::Exceeded(_)),
        _ => false,
    }
}
