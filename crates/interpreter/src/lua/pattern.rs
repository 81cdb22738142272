//! Lua's string patterns. Lua 5.1's own matcher can neither be interrupted while it backtracks
//! nor stopped from overflowing the stack, so scripts get this one.

use mlua::{Error, Function, IntoLua, Lua, LuaString, MultiValue, Result};

use super::budget::Budget;

/// No string in an object that an API server stores is much longer.
const LONGEST_INPUT: usize = 1_000_000;
/// These two are Lua's own limits on recursion and captures.
const DEEPEST: usize = 200;
const MOST_CAPTURES: usize = 32;
/// Reading the clock costs far more than a step.
const STEPS_PER_CHECK: usize = 4096;

/// A function that behaves as `string.find`.
pub(super) fn searcher(lua: &Lua, budget: &Budget) -> Result<Function> {
    let budget = budget.clone();
    lua.create_function(
        move |lua, (text, pattern, from, plain): (LuaString, LuaString, Option<f64>, bool)| {
            let (text, pattern) = (text.as_bytes(), pattern.as_bytes());
            if text.len().max(pattern.len()) > LONGEST_INPUT {
                let problem = format!("a string to search is longer than {LONGEST_INPUT} bytes");
                return Err(Error::runtime(problem));
            }
            let from = match from.unwrap_or(1.0) {
                from if from < 0.0 => text.len().saturating_sub(-from as usize),
                from => (from as usize).saturating_sub(1).min(text.len()),
            };
            let mut matcher = Matcher {
                text: &text,
                captures: Vec::new(),
                budget: &budget,
                steps: 0,
            };
            let found = if plain {
                matcher.find_plain(&pattern, from)?
            } else {
                matcher.find(&pattern, from)?
            };
            let Some((start, end)) = found else {
                return Ok(MultiValue::from_iter([mlua::Nil]));
            };
            let captures = matcher.captures.iter().map(|capture| match *capture {
                Capture::Position(at) => (at + 1).into_lua(lua),
                Capture::Closed(start, end) => {
                    lua.create_string(matcher.slice(start, end))?.into_lua(lua)
                }
                Capture::Open(_) => Err(malformed("a ( is not closed")),
            });
            let bounds = [(start + 1).into_lua(lua), end.into_lua(lua)];
            bounds.into_iter().chain(captures).collect()
        },
    )
}

#[derive(Clone, Copy)]
enum Capture {
    Open(usize),
    Closed(usize, usize),
    Position(usize),
}

struct Matcher<'a> {
    text: &'a [u8],
    captures: Vec<Capture>,
    budget: &'a Budget,
    steps: usize,
}

impl<'a> Matcher<'a> {
    fn find_plain(&mut self, needle: &[u8], from: usize) -> Result<Option<(usize, usize)>> {
        for start in from..=self.text.len() {
            self.spend(needle.len())?;
            if self.slice(start, self.text.len()).starts_with(needle) {
                return Ok(Some((start, start + needle.len())));
            }
        }
        Ok(None)
    }

    fn find(&mut self, pattern: &[u8], from: usize) -> Result<Option<(usize, usize)>> {
        let (pattern, last) = pattern
            .strip_prefix(b"^")
            .map_or((pattern, self.text.len()), |anchored| (anchored, from));
        for start in from..=last {
            if let Some(end) = self.matches(start, pattern, 0)? {
                return Ok(Some((start, end)));
            }
        }
        Ok(None)
    }

    /// Where a match of `pattern` that starts at `at` ends. A failure leaves the captures as they were.
    fn matches(
        &mut self,
        mut at: usize,
        mut pattern: &[u8],
        depth: usize,
    ) -> Result<Option<usize>> {
        if depth > DEEPEST {
            return Err(malformed("it is too complex"));
        }
        loop {
            self.spend(1)?;
            let (next, rest) = match pattern {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == self.text.len()).then_some(at)),
                [b'(', b')', rest @ ..] => {
                    return self.open(Capture::Position(at), at, rest, depth);
                }
                [b'(', rest @ ..] => return self.open(Capture::Open(at), at, rest, depth),
                [b')', rest @ ..] => return self.close(at, rest, depth),
                [b'%', b'b', open, close, rest @ ..] => (self.balanced(at, *open, *close)?, rest),
                [b'%', b'b', ..] => return Err(malformed("%b needs two characters")),
                [b'%', b'f', rest @ ..] => self.frontier(at, rest)?,
                [b'%', digit @ b'0'..=b'9', rest @ ..] => (self.repeated(at, *digit)?, rest),
                _ => match self.split_item(pattern)? {
                    (item, [repeat @ (b'?' | b'*' | b'+' | b'-'), rest @ ..]) => {
                        return self.repetition(at, item, *repeat, rest, depth);
                    }
                    (item, rest) => (self.accepts(item, at)?.then_some(at + 1), rest),
                },
            };
            let Some(next) = next else { return Ok(None) };
            (at, pattern) = (next, rest);
        }
    }

    fn repetition(
        &mut self,
        at: usize,
        item: &[u8],
        repeat: u8,
        rest: &[u8],
        depth: usize,
    ) -> Result<Option<usize>> {
        let mut end = at;
        if repeat == b'-' {
            loop {
                let found = self.matches(end, rest, depth + 1)?;
                if found.is_some() || !self.accepts(item, end)? {
                    return Ok(found);
                }
                end += 1;
            }
        }
        while (repeat != b'?' || end == at) && self.accepts(item, end)? {
            end += 1;
        }
        for end in (at + usize::from(repeat == b'+')..=end).rev() {
            if let Some(found) = self.matches(end, rest, depth + 1)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    fn open(
        &mut self,
        capture: Capture,
        at: usize,
        rest: &[u8],
        depth: usize,
    ) -> Result<Option<usize>> {
        if self.captures.len() == MOST_CAPTURES {
            return Err(malformed("it has too many captures"));
        }
        self.captures.push(capture);
        let found = self.matches(at, rest, depth + 1)?;
        if found.is_none() {
            self.captures.pop();
        }
        Ok(found)
    }

    fn close(&mut self, at: usize, rest: &[u8], depth: usize) -> Result<Option<usize>> {
        let mut captures = self.captures.iter().enumerate().rev();
        let innermost = captures.find_map(|(index, capture)| match capture {
            Capture::Open(start) => Some((index, *start)),
            _ => None,
        });
        let (index, start) = innermost.ok_or_else(|| malformed("a ) closes nothing"))?;
        self.captures[index] = Capture::Closed(start, at);
        let found = self.matches(at, rest, depth + 1)?;
        if found.is_none() {
            self.captures[index] = Capture::Open(start);
        }
        Ok(found)
    }

    fn balanced(&mut self, at: usize, open: u8, close: u8) -> Result<Option<usize>> {
        if self.text.get(at) != Some(&open) {
            return Ok(None);
        }
        let mut unclosed = 1_usize;
        for (index, &byte) in self.text.iter().enumerate().skip(at + 1) {
            self.spend(1)?;
            if byte == close {
                unclosed -= 1;
                if unclosed == 0 {
                    return Ok(Some(index + 1));
                }
            } else if byte == open {
                unclosed += 1;
            }
        }
        Ok(None)
    }

    fn frontier<'p>(&mut self, at: usize, pattern: &'p [u8]) -> Result<(Option<usize>, &'p [u8])> {
        if !pattern.starts_with(b"[") {
            return Err(malformed("%f needs a [set]"));
        }
        let (set, rest) = self.split_item(pattern)?;
        let byte = |at: Option<usize>| at.and_then(|at| self.text.get(at)).copied().unwrap_or(0);
        let enters = !item_has(set, byte(at.checked_sub(1))) && item_has(set, byte(Some(at)));
        Ok((enters.then_some(at), rest))
    }

    fn repeated(&mut self, at: usize, digit: u8) -> Result<Option<usize>> {
        let index = digit.checked_sub(b'1').map(usize::from);
        let capture = index.and_then(|index| self.captures.get(index));
        let Some(&Capture::Closed(start, end)) = capture else {
            return Err(malformed("it refers to no closed capture"));
        };
        self.spend(end - start)?;
        let (rest, captured) = (self.slice(at, self.text.len()), self.slice(start, end));
        Ok(rest.starts_with(captured).then_some(at + captured.len()))
    }

    /// Splits off what matches one character: a literal, `.`, a class or a set.
    fn split_item<'p>(&mut self, pattern: &'p [u8]) -> Result<(&'p [u8], &'p [u8])> {
        let width = |at: usize| if pattern.get(at) == Some(&b'%') { 2 } else { 1 };
        let mut end = width(0);
        if pattern.starts_with(b"[") {
            end += usize::from(pattern.get(1) == Some(&b'^'));
            end += width(end);
            let unclosed = || malformed("a [ is not closed");
            while *pattern.get(end).ok_or_else(unclosed)? != b']' {
                end += width(end);
            }
            end += 1;
        }
        self.spend(end)?;
        pattern
            .split_at_checked(end)
            .ok_or_else(|| malformed("it ends with %"))
    }

    fn accepts(&mut self, item: &[u8], at: usize) -> Result<bool> {
        self.spend(item.len())?;
        Ok(self.text.get(at).is_some_and(|byte| item_has(item, *byte)))
    }

    fn slice(&self, start: usize, end: usize) -> &'a [u8] {
        self.text.get(start..end).unwrap_or_default()
    }

    fn spend(&mut self, steps: usize) -> Result<()> {
        self.steps += steps;
        if self.steps < STEPS_PER_CHECK {
            return Ok(());
        }
        self.steps = 0;
        self.budget.check()
    }
}

fn item_has(item: &[u8], byte: u8) -> bool {
    match item {
        [b'.'] => true,
        [b'%', class] => class_has(*class, byte),
        [b'[', b'^', set @ .., b']'] => !set_has(set, byte),
        [b'[', set @ .., b']'] => set_has(set, byte),
        literal => literal == [byte],
    }
}

fn set_has(mut set: &[u8], byte: u8) -> bool {
    loop {
        let (has, rest) = match set {
            [] => return false,
            [b'%', class, rest @ ..] => (class_has(*class, byte), rest),
            [low, b'-', high, rest @ ..] => ((*low..=*high).contains(&byte), rest),
            [literal, rest @ ..] => (*literal == byte, rest),
        };
        if has {
            return true;
        }
        set = rest;
    }
}

fn class_has(class: u8, byte: u8) -> bool {
    let has = match class.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => byte.is_ascii_whitespace() || byte == 0x0b,
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return class == byte,
    };
    has != class.is_ascii_uppercase()
}

fn malformed(problem: &str) -> Error {
    Error::runtime(format!("malformed pattern: {problem}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_the_matcher_of_lua() {
        let (lua, budget) = (Lua::new(), Budget::start(crate::lua::budget::Limit::Time));
        let ours = searcher(&lua, &budget).unwrap();
        let theirs: Function = lua.load("string.find").eval().unwrap();
        let pieces = [
            "a", "b", ".", "%d", "%A", "%.", "[a-c]", "[^%d]", "[]a-]", "*", "+", "-", "?", "^",
            "$", "(a+)", "(.-)", "()", "%1", "%b()", "%f[%w]", "(%d(b?))", "[", "%",
        ];
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..20_000 {
            let pattern: String = (0..random.usize(0..5))
                .filter_map(|_| random.choice(pieces))
                .collect();
            let text: String = (0..random.usize(0..9))
                .filter_map(|_| random.choice(b"aab1.()- ]").map(|byte| char::from(*byte)))
                .collect();
            let (from, plain) = (random.i32(-3..4), random.u8(..8) == 0);
            budget.restart_clock();
            let find = |with: &Function| {
                let found = with
                    .call::<MultiValue>((text.as_str(), pattern.as_str(), from, plain))
                    .ok()?;
                Some(
                    found
                        .iter()
                        .map(|value| value.to_string().unwrap())
                        .collect::<Vec<_>>(),
                )
            };
            // Lua reports a malformed pattern only if matching gets that far.
            if let (Some(ours), Some(theirs)) = (find(&ours), find(&theirs)) {
                assert_eq!(ours, theirs, "{pattern:?} in {text:?} from {from}");
            } else {
                assert!(
                    ["[", "%"].iter().any(|piece| pattern.contains(piece)),
                    "{pattern:?} failed"
                );
            }
        }
    }
}
