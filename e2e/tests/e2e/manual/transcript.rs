//! The commands in a block, and what the page says that they print.

use super::pages::Block;

/// Shell commands, with the lines of their output that the page shows.
pub(super) struct Step {
    pub(super) script: String,
    pub(super) shown: Vec<String>,
}

/// A `sh` block is one step. A `console` block has one for each prompt.
pub(super) fn steps(block: &Block) -> Vec<Step> {
    let step = |script: &str| Step {
        script: script.into(),
        shown: Vec::new(),
    };
    let mut steps: Vec<Step> = Vec::new();
    match block.info.split(' ').next() {
        Some("sh") => steps.push(step(&block.text)),
        Some("console") => {
            for line in block.text.lines() {
                match (line.strip_prefix("$ "), steps.last_mut()) {
                    (Some(command), _) => steps.push(step(command)),
                    (None, Some(last)) if last.script.ends_with('\\') => {
                        last.script = format!("{}\n{line}", last.script);
                    }
                    (None, Some(last)) => last.shown.push(line.into()),
                    (None, None) => panic!("a console block starts with a prompt: {line}"),
                }
            }
        }
        _ => {}
    }
    steps
}

impl Step {
    pub(super) fn exit_code(&self) -> i32 {
        let comment = self.script.split_once("# exits with ");
        comment.map_or(0, |(_, code)| code.parse().expect("an exit code"))
    }

    /// The first shown line that `output` lacks, or has out of order.
    pub(super) fn missing_from(&self, output: &str) -> Option<&String> {
        let mut printed = output.lines();
        let mut shown = self.shown.iter().filter(|line| !line.trim().is_empty());
        shown.find(|shown| !printed.any(|line| matches(shown, line)))
    }
}

/// Spacing does not count, and `...` stands for any text.
fn matches(shown: &str, line: &str) -> bool {
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let (shown, line) = (squeezed(shown), squeezed(line));
    let Some((before, end)) = shown.rsplit_once("...") else {
        return shown == line;
    };
    let (start, middle) = before.split_once("...").unwrap_or((before, ""));
    let rest = line.strip_prefix(start).and_then(|it| it.strip_suffix(end));
    let mut parts = middle.split("...");
    rest.and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)))
        .is_some()
}

#[test]
fn shown_lines_must_be_printed_whole_and_in_order() {
    let block = Block {
        info: "console".into(),
        text: "$ get \\\n  all  # exits with 1\none   2/2 ...\n\ntwo ... b ... c\nend\n".into(),
    };
    let [step] = &steps(&block)[..] else {
        panic!("it has one prompt");
    };
    assert_eq!(step.exit_code(), 1);
    let missing = |output| step.missing_from(output).map(String::as_str);
    assert_eq!(missing("NAME\none 2/2 5s\ntwo a b c\nend"), None);
    assert_eq!(missing("one 1/2\ntwo b c\nend"), Some("one   2/2 ..."));
    assert_eq!(missing("two b c\none 2/2\nend"), Some("two ... b ... c"));
    assert_eq!(missing("one 2/2\ntwo a c\nend"), Some("two ... b ... c"));
    assert_eq!(missing("one 2/2\ntwo b c\nending"), Some("end"));
}
