//! How lists and counts are written in messages.

use std::fmt::Display;

/// `a, b, c`, or `a, b and 5 more` if there are more than `most`.
pub fn list(items: impl IntoIterator<Item = impl Display>, most: usize) -> String {
    list_with(", ", items, most)
}

/// Like [`list`], for items that another separator suits.
pub fn list_with(
    separator: &str,
    items: impl IntoIterator<Item = impl Display>,
    most: usize,
) -> String {
    let mut items = items.into_iter().fuse();
    let shown: Vec<String> = items.by_ref().take(most).map(|it| it.to_string()).collect();
    and_more(shown.join(separator), items.count())
}

/// Ends a list of which `hidden` items have already been left out.
pub fn and_more(shown: String, hidden: usize) -> String {
    match hidden {
        0 => shown,
        _ => format!("{shown} and {hidden} more"),
    }
}

/// `1 cluster`, `3 clusters`, `2 copies`.
pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    let is_vowel = |c| "aeiou".contains(c);
    match noun.strip_suffix('y') {
        _ if number == "1" => format!("1 {noun}"),
        Some(stem) if !stem.ends_with(is_vowel) => format!("{number} {stem}ies"),
        _ if noun.ends_with('s') => format!("{number} {noun}es"),
        _ => format!("{number} {noun}s"),
    }
}
