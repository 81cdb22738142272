//! The `kube` module that scripts can require.

use flotilla_api::quantity;
use mlua::{Error, FromLuaMulti, Function, IntoLuaMulti, Lua, Result, Table};
use serde::Serialize;
use serde_json::Value;

use super::budget::Budget;
use super::convert::{EmptyTables, Reader, to_lua};
use crate::{dependencies, replicas};

pub(super) fn module(lua: &Lua, budget: &Budget) -> Result<Table> {
    let requirements = timed(lua, budget, pod_requirements)?;
    lua.create_table_from([
        ("accuratePodRequirements", requirements),
        ("getPodDependencies", timed(lua, budget, pod_dependencies)?),
        ("resourceAdd", timed(lua, budget, sum)?),
        ("getResourceQuantity", timed(lua, budget, base_units)?),
    ])
}

/// A helper may read megabytes in what counts as one instruction, so each call reads the clock.
fn timed<A: FromLuaMulti + 'static, R: IntoLuaMulti + 'static>(
    lua: &Lua,
    budget: &Budget,
    helper: fn(&Lua, A) -> Result<R>,
) -> Result<Function> {
    let budget = budget.clone();
    lua.create_function(move |lua, arguments| budget.check().and_then(|()| helper(lua, arguments)))
}

fn pod_requirements(lua: &Lua, template: mlua::Value) -> Result<mlua::Value> {
    let requirements = replicas::requirements(&from_lua(&template)?["spec"]);
    into_lua(lua, requirements.map_err(Error::runtime)?)
}

fn pod_dependencies(
    lua: &Lua,
    (template, namespace): (mlua::Value, Option<String>),
) -> Result<mlua::Value> {
    let namespace = namespace.as_deref().filter(|name| !name.is_empty());
    let namespace = namespace.unwrap_or("default");
    let found = dependencies::of_pod(&from_lua(&template)?["spec"], namespace);
    into_lua(lua, (!found.is_empty()).then_some(found))
}

/// The prelude gathers the arguments into one table.
fn sum(_: &Lua, amounts: Table) -> Result<String> {
    let mut total = 0_i128;
    for pair in amounts.pairs::<mlua::Value, mlua::Value>() {
        total = total.saturating_add(nano(&pair?.1)?);
    }
    Ok(quantity::format_nano(total).0)
}

fn base_units(_: &Lua, amount: mlua::Value) -> Result<f64> {
    match nano(&amount)? {
        ..0 => Err(Error::runtime(
            "kube.getResourceQuantity: the quantity is negative",
        )),
        nano if nano % quantity::NANO == 0 => Ok((nano / quantity::NANO) as f64),
        nano => Ok(nano as f64 / quantity::NANO as f64),
    }
}

fn nano(amount: &mlua::Value) -> Result<i128> {
    /// Far above any real quantity, and short enough to parse at once.
    const LONGEST: usize = 256;
    if amount.is_table() {
        let problem = "a quantity must be a string, a number or nil";
        return Err(Error::runtime(problem));
    }
    let text = match from_lua(amount)? {
        Value::Null => return Ok(0),
        Value::String(text) if text.is_empty() => return Ok(0),
        Value::String(text) if text.len() <= LONGEST => text,
        Value::Number(number) => number.to_string(),
        _ => return Err(Error::runtime("the value is not a quantity")),
    };
    quantity::parse_nano(&text).map_err(Error::runtime)
}

fn from_lua(value: &mlua::Value) -> Result<Value> {
    Reader::new(&[], EmptyTables::Drop).read(value)
}

fn into_lua(lua: &Lua, value: impl Serialize) -> Result<mlua::Value> {
    to_lua(lua, &serde_json::to_value(value).map_err(Error::runtime)?)
}
