//! JSON to Lua values and back, by the rules that scripts written for Karmada expect.

use std::collections::{BTreeMap, HashMap};

use mlua::{Error, Lua, Result, Table};
use serde_json::{Map, Number, Value};

use crate::json::is_empty;

/// Within the nesting that JSON readers accept. It also ends a table that holds itself.
const DEEPEST: usize = 100;
/// Twice the largest request that an API server takes.
const LARGEST: usize = 6 << 20;
/// What a value counts toward [`LARGEST`], besides its text.
const VALUE_SIZE: usize = 8;
/// Above this, a Lua number cannot tell neighbouring integers apart.
const LARGEST_EXACT: f64 = (1_u64 << 53) as f64;

/// What becomes of an empty table inside a result, which could mean either `{}` or `[]`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum EmptyTables {
    Drop,
    /// Kept where an input has an empty value at that path, list positions disregarded.
    AsInInputs,
}

pub(super) fn to_lua(lua: &Lua, value: &Value) -> Result<mlua::Value> {
    Ok(match value {
        Value::Null => mlua::Nil,
        Value::Bool(flag) => mlua::Value::Boolean(*flag),
        Value::Number(number) => number.as_f64().map_or(mlua::Nil, mlua::Value::Number),
        Value::String(text) => mlua::Value::String(lua.create_string(text)?),
        Value::Array(items) => {
            let table = lua.create_table_with_capacity(items.len(), 0)?;
            for (index, item) in items.iter().enumerate() {
                table.raw_set(index + 1, to_lua(lua, item)?)?;
            }
            mlua::Value::Table(table)
        }
        Value::Object(fields) => {
            let table = lua.create_table_with_capacity(0, fields.len())?;
            for (key, field) in fields {
                table.raw_set(key.as_str(), to_lua(lua, field)?)?;
            }
            mlua::Value::Table(table)
        }
    })
}

/// What the inputs hold at one path and below it, with the items of a list laid over each other.
#[derive(Default)]
struct Shape<'a> {
    empty: Option<&'a Value>,
    fields: BTreeMap<&'a str, Shape<'a>>,
    items: Option<Box<Shape<'a>>>,
}

impl<'a> Shape<'a> {
    fn learn(&mut self, value: &'a Value) {
        match value {
            Value::Array(_) | Value::Object(_) if is_empty(value) => {
                self.empty = self.empty.or(Some(value))
            }
            Value::Array(items) => items
                .iter()
                .for_each(|item| self.items.get_or_insert_default().learn(item)),
            Value::Object(fields) => fields
                .iter()
                .for_each(|(key, field)| self.fields.entry(key).or_default().learn(field)),
            _ => {}
        }
    }
}

/// Reads a script's results. Tables may be cyclic or shared, so depth and size are both capped.
pub(super) struct Reader<'a> {
    inputs: &'a [&'a Value],
    empty: EmptyTables,
    /// The inputs' integers that Lua rounds, by the bits of what it rounds them to.
    rounded: HashMap<u64, &'a Number>,
    size: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn new(inputs: &'a [&'a Value], empty: EmptyTables) -> Self {
        let mut reader = Self {
            inputs,
            empty,
            rounded: HashMap::new(),
            size: 0,
        };
        inputs.iter().for_each(|input| reader.note_rounded(input));
        reader
    }

    /// A wholly empty table is read as `{}`.
    pub(super) fn read(&mut self, value: &mlua::Value) -> Result<Value> {
        let mut shape = Shape::default();
        if self.empty == EmptyTables::AsInInputs && value.is_table() {
            self.inputs.iter().for_each(|input| shape.learn(input));
        }
        let read = self.value(value, Some(&shape), 0)?;
        Ok(read.unwrap_or_else(|| Map::new().into()))
    }

    fn note_rounded(&mut self, value: &'a Value) {
        match value {
            Value::Number(number) => {
                let rounded = number.as_f64().filter(|float| float.abs() >= LARGEST_EXACT);
                self.rounded
                    .extend(rounded.map(|float| (float.to_bits(), number)));
            }
            Value::Array(items) => items.iter().for_each(|item| self.note_rounded(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.note_rounded(field)),
            _ => {}
        }
    }

    /// `None` for an empty table that is dropped.
    fn value(
        &mut self,
        value: &mlua::Value,
        shape: Option<&Shape>,
        depth: usize,
    ) -> Result<Option<Value>> {
        self.grow(VALUE_SIZE)?;
        Ok(Some(match value {
            mlua::Value::Nil => Value::Null,
            mlua::Value::Boolean(flag) => (*flag).into(),
            mlua::Value::Integer(integer) => self.number(*integer as f64)?,
            mlua::Value::Number(number) => self.number(*number)?,
            mlua::Value::String(text) => self.text(text)?.into(),
            mlua::Value::Table(table) => return self.table(table, shape, depth),
            other => {
                let name = other.type_name();
                return Err(invalid(&format!("holds a {name}, which has no JSON form")));
            }
        }))
    }

    fn number(&self, number: f64) -> Result<Value> {
        if let Some(&original) = self.rounded.get(&number.to_bits()) {
            Ok(original.clone().into())
        } else if number.fract() == 0.0 && number.abs() < i64::MAX as f64 {
            Ok((number as i64).into())
        } else {
            let finite = Number::from_f64(number).map(Value::from);
            finite.ok_or_else(|| invalid("holds a number that is not finite"))
        }
    }

    fn text(&mut self, text: &mlua::LuaString) -> Result<String> {
        self.grow(text.as_bytes().len())?;
        Ok(text.to_string_lossy())
    }

    fn table(
        &mut self,
        table: &Table,
        shape: Option<&Shape>,
        depth: usize,
    ) -> Result<Option<Value>> {
        if depth == DEEPEST {
            let problem = format!("is nested more than {DEEPEST} deep; does a table hold itself?");
            return Err(invalid(&problem));
        }
        let (mut fields, mut items) = (BTreeMap::new(), BTreeMap::new());
        for pair in table.pairs::<mlua::Value, mlua::Value>() {
            match pair? {
                (mlua::Value::String(key), value) => {
                    let key = self.text(&key)?;
                    let shape = shape.and_then(|shape| shape.fields.get(key.as_str()));
                    fields.insert(key, self.value(&value, shape, depth + 1)?);
                }
                (mlua::Value::Integer(index), value) => {
                    let shape = shape.and_then(|shape| shape.items.as_deref());
                    items.insert(index, self.value(&value, shape, depth + 1)?);
                }
                _ => {
                    let problem = "has a key that is neither a string nor a list position";
                    return Err(invalid(problem));
                }
            }
        }
        let has_no_gap = items.keys().zip(1..).all(|(index, next)| *index == next);
        let kept = |(key, field): (String, Option<Value>)| Some((key, field?));
        let problem = match (fields.is_empty(), items.is_empty()) {
            (true, true) => return Ok(shape.and_then(|shape| shape.empty).cloned()),
            (false, true) => return Ok(Some(fields.into_iter().filter_map(kept).collect())),
            (true, false) if has_no_gap => {
                return Ok(Some(items.into_values().flatten().collect()));
            }
            (true, false) => "has a list with a gap; lists run from 1 with no nil",
            (false, false) => "has a table with both names and list positions as keys",
        };
        Err(invalid(problem))
    }

    fn grow(&mut self, size: usize) -> Result<()> {
        self.size = self.size.saturating_add(size);
        if self.size > LARGEST {
            return Err(invalid(&format!("is larger than {} MiB", LARGEST >> 20)));
        }
        Ok(())
    }
}

fn invalid(problem: &str) -> Error {
    Error::runtime(format!("the result {problem}"))
}
