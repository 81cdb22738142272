//! Kubernetes quantities as integers, and back.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

/// Amounts by resource name, such as `cpu` and `memory`.
pub type ResourceList = BTreeMap<String, Quantity>;

/// Nano-units in one unit.
pub const NANO: i128 = 1_000_000_000;
const NANO_PER_MILLI: i128 = 1_000_000;
/// Kubernetes caps quantities at 2^63-1 units, which leaves room to add billions of them here.
const MAX: i128 = i64::MAX as i128 * NANO;

const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a quantity: write a number with an optional suffix, such as 500m or 2Gi")]
pub struct QuantityError(String);

/// The amount in nano-units, rounded away from zero and capped at 2^63-1 units.
pub fn parse_nano(text: &str) -> Result<i128, QuantityError> {
    let common = read_common(text).map(|milli| i128::from(milli) * NANO_PER_MILLI);
    let nano = common.or_else(|| read(text));
    nano.ok_or_else(|| QuantityError(text.chars().take(64).collect()))
}

/// The amount in milli-units, rounded away from zero.
#[inline]
pub fn parse_milli(text: &str) -> Result<i128, QuantityError> {
    if let Some(milli) = read_common(text) {
        return Ok(milli.into());
    }
    parse_nano(text).map(|nano| (nano + nano.signum() * (NANO_PER_MILLI - 1)) / NANO_PER_MILLI)
}

/// The shortest exact spelling: `1500m`, `2`, `4Gi`, `5G`.
pub fn format_nano(nano: i128) -> Quantity {
    let nano = nano.clamp(-MAX, MAX);
    if nano == 0 {
        return Quantity("0".to_owned());
    }
    let decimal = with_largest_suffix(nano, 1000, &DECIMAL);
    let binary = (nano % NANO == 0).then(|| with_largest_suffix(nano / NANO, 1024, &BINARY));
    Quantity(
        binary
            .filter(|binary| binary.len() < decimal.len())
            .unwrap_or(decimal),
    )
}

fn with_largest_suffix(mut amount: i128, base: i128, suffixes: &[&str]) -> String {
    let mut step = 0;
    while step + 1 < suffixes.len() && amount % base == 0 {
        amount /= base;
        step += 1;
    }
    format!("{amount}{}", suffixes[step])
}

/// A shortcut, in milli-units, for the spellings that clusters report: one scheduling decision over
/// a large fleet reads thousands of them.
#[inline]
fn read_common(text: &str) -> Option<i64> {
    let (digits, suffix) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let unit = match suffix {
        "m" => 1,
        "" => 1000,
        "Ki" => 1000 << 10,
        "Mi" => 1000 << 20,
        "Gi" => 1000 << 30,
        _ => return None,
    };
    digits.parse::<i64>().ok()?.checked_mul(unit)
}

fn read(text: &str) -> Option<i128> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let end = unsigned
        .find(|c: char| !c.is_ascii_digit() && c != '.')
        .unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
        return None;
    }
    let (factor, exponent) = scale(suffix)?;
    let digits: Vec<i128> = whole
        .bytes()
        .chain(fraction.bytes())
        .map(|digit| i128::from(digit - b'0'))
        .collect();
    let point = i64::try_from(whole.len()).ok()? + exponent + 9;
    Some(sign * multiply(&digits, point, factor))
}

/// The binary factor and the power of ten that a suffix stands for.
fn scale(suffix: &str) -> Option<(i128, i64)> {
    if let Some((step, _)) = (0..).zip(BINARY).find(|(_, known)| *known == suffix) {
        return Some((1024i128.pow(step), 0));
    }
    if let Some((step, _)) = (-3..).zip(DECIMAL).find(|(_, known)| *known == suffix) {
        return Some((1, step * 3));
    }
    let exponent: i32 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
    Some((1, exponent.into()))
}

/// `factor` times the number that has `point` of these digits before its point, rounded up.
fn multiply(digits: &[i128], point: i64, factor: i128) -> i128 {
    // Forty more zeros on either side already reach the cap, or round to the smallest amount.
    let padding = |zeros: i64| std::iter::repeat_n(&0, zeros.clamp(0, 40) as usize);
    let (whole, fraction) = digits.split_at(point.clamp(0, digits.len() as i64) as usize);
    let whole = whole.iter().chain(padding(point - digits.len() as i64));
    let whole = whole.fold(0, |sum, digit| (sum * 10 + digit).min(MAX));
    let fraction = fraction.iter().rev().chain(padding(-point));
    let fraction = fraction.fold(0, |carry, digit| (digit * factor + carry + 9) / 10);
    whole
        .saturating_mul(factor)
        .saturating_add(fraction)
        .min(MAX)
}
