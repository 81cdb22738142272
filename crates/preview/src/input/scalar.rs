//! What a YAML scalar means to kubectl, which reads YAML 1.1 with Go's syntax for numbers.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

pub(super) enum Scalar {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
}

impl Scalar {
    pub(super) fn plain(text: &str) -> Result<Self, &'static str> {
        Ok(match text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
                Self::Bool(true)
            }
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False"
            | "FALSE" => Self::Bool(false),
            _ if is_not_finite(text) => {
                return Err("JSON has no infinity and no NaN: put the value in quotes");
            }
            _ => numeric(text).unwrap_or_else(|| Self::Text(text.to_owned())),
        })
    }

    /// `tag` is the name after `!!`, and empty for any other tag.
    pub(super) fn tagged(text: &str, tag: &str) -> Result<Self, &'static str> {
        const MISFIT: &str = "the value is not of the type that its tag names";
        match tag {
            "binary" => {
                let compact: String = text.split_whitespace().collect();
                let bytes = BASE64_STANDARD.decode(compact).map_err(|_| MISFIT)?;
                Ok(Self::Text(String::from_utf8_lossy(&bytes).into_owned()))
            }
            "null" | "bool" | "int" | "float" => match (tag, Self::plain(text)?) {
                ("null", fit @ Self::Null)
                | ("bool", fit @ Self::Bool(_))
                | ("int" | "float", fit @ Self::Integer(_))
                | ("float", fit @ Self::Float(_)) => Ok(fit),
                _ => Err(MISFIT),
            },
            _ => Ok(Self::Text(text.to_owned())),
        }
    }

    pub(super) fn into_value(self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => value.into(),
            Self::Integer(value) => value.into(),
            Self::Float(value) => number(value),
            Self::Text(text) => text.into(),
        }
    }

    pub(super) fn into_key(self) -> Option<String> {
        Some(match self {
            Self::Null => return None,
            Self::Bool(value) => value.to_string(),
            Self::Integer(value) => value.to_string(),
            Self::Float(value) => float_key(value as f32),
            Self::Text(text) => text,
        })
    }
}

/// kubectl sends a whole number with no fraction, so `3.0` and `1e3` are integers to a server.
pub(super) fn number(value: f64) -> Value {
    if value.fract() == 0.0 && value.abs() < i64::MAX as f64 {
        Value::from(value as i64)
    } else {
        value.into()
    }
}

fn is_not_finite(text: &str) -> bool {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    matches!(unsigned, ".inf" | ".Inf" | ".INF") || matches!(text, ".nan" | ".NaN" | ".NAN")
}

fn numeric(text: &str) -> Option<Scalar> {
    let may_be_one = match text.strip_prefix('.') {
        Some(rest) => !rest.split('_').any(str::is_empty),
        None => text.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-'),
    };
    if !may_be_one {
        return None;
    }
    let text = text.replace('_', "");
    match integer(&text).map(|wide| (i64::try_from(wide), u64::try_from(wide))) {
        Some((Ok(value), _)) => Some(Scalar::Integer(value)),
        Some((_, Ok(large))) => Some(Scalar::Float(large as f64)),
        _ => {
            let value = text.parse().ok();
            value.filter(|it: &f64| it.is_finite()).map(Scalar::Float)
        }
    }
}

fn integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let size = i128::from_str_radix(digits, radix).ok();
    let size = size.filter(|_| !digits.starts_with(['+', '-']))?;
    Some(if text.starts_with('-') { -size } else { size })
}

/// Go's `%g`.
fn float_key(value: f32) -> String {
    let scientific = format!("{value:e}");
    let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
    match exponent.parse::<i32>() {
        Ok(exponent) if !(-4..6).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        _ => value.to_string(),
    }
}
