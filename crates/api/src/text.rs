//! How lists, counts, durations and paragraphs are written in messages.

use std::fmt::Display;

use jiff::SignedDuration;
use textwrap::core::Word;
use textwrap::{Options, WordSeparator, WordSplitter};

/// Text for people is laid out for a terminal of this many columns.
const WIDTH: usize = 80;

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

/// Whether a terminal would obey it: a control character, or one that reorders the text around it.
pub fn is_obeyed(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Someone else's text, which cannot start a line of its own.
pub fn one_line(text: &str) -> String {
    text.replace(is_obeyed, " ")
}

/// A paragraph of anyone's text, whose first line starts with `first` and whose others with `rest`.
/// A long name is never cut in two.
pub fn wrap(first: &str, rest: &str, text: &str) -> String {
    let options = Options::new(WIDTH)
        .initial_indent(first)
        .subsequent_indent(rest)
        .break_words(false)
        .word_separator(WordSeparator::Custom(|line| {
            Box::new(words(line).map(Word::from))
        }))
        .word_splitter(WordSplitter::NoHyphenation);
    textwrap::fill(&one_line(text), options)
}

/// The words of a text, each with the spaces after it. A command between backticks is one word,
/// so that it can be pasted.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let (mut is_quoted, mut has_ended) = (false, false);
        let next = rest.find(|c| {
            let begins_the_next = has_ended && c != ' ';
            is_quoted ^= c == '`';
            has_ended = c == ' ' && !is_quoted;
            begins_the_next
        });
        let word;
        (word, rest) = rest.split_at(next.unwrap_or(rest.len()));
        (!word.is_empty()).then_some(word)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_command_is_never_broken() {
        let words: Vec<_> = super::words("run `a b`, then  c").collect();
        assert_eq!(words, ["run ", "`a b`, ", "then  ", "c"]);
    }
}
