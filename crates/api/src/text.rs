//! How lists, counts and durations are written in messages.

use std::fmt::Display;

use jiff::SignedDuration;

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

/// `a, b: message`, or the message alone if it is about no cluster in particular.
pub fn in_clusters(clusters: &[String], message: &str) -> String {
    match clusters {
        [] => message.to_owned(),
        clusters => format!("{}: {message}", list(clusters, 6)),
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

/// In one unit and never negative, as kubectl shows an age.
pub fn duration(duration: SignedDuration) -> String {
    let seconds = duration.as_secs().max(0);
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let fitting = units.into_iter().find(|(size, _)| seconds >= 2 * size);
    let (size, unit) = fitting.unwrap_or((1, 's'));
    format!("{}{unit}", seconds / size)
}
