//! An explanation as text: the verdict and the next step first, then the path as a tree.

use std::fmt;

use flotilla_api::{Health, ObjectId, PolicyRef, Severity, text, words};
use jiff::Timestamp;
use textwrap::core::Word;
use textwrap::{Options, WordSeparator, WordSplitter};

use crate::explanation::{
    Choice, CopySummary, Explanation, Fact, Finding, Outcome, PolicyMatch, Source,
};

const WIDTH: usize = 80;
/// The most findings, names in a list, and branches of a node. The JSON form has all.
const FINDINGS: usize = 5;
const NAMES: usize = 6;
const BRANCHES: usize = 12;

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = &self.subject;
        let id = ObjectId::new("", &subject.kind, &subject.namespace, &subject.name);
        let verdict = match self.verdict {
            Severity::Healthy => "is healthy",
            Severity::Underway => "is on its way",
            Severity::Degraded => "needs attention",
            Severity::Waiting => "waits for a decision",
            Severity::Stalled => "is stalled",
        };
        let headline = (self.headline.clone()).unwrap_or_else(|| format!("{id} {verdict}."));
        let mut lines = wrapped("", "", &headline);
        for (index, finding) in self.findings.iter().take(FINDINGS).enumerate() {
            let label = if index == 0 { "Why:  " } else { "Also: " };
            lines.extend(wrapped(
                label,
                "      ",
                &text::in_clusters(&finding.clusters, &finding.message),
            ));
            let is_repeated = |it: &Finding| it.next_step == finding.next_step;
            if !self.findings[..index].iter().any(is_repeated) {
                lines.extend(wrapped("Next: ", "      ", &finding.next_step));
            }
        }
        if self.findings.len() > FINDINGS {
            let hidden = self.findings.len() - FINDINGS;
            lines.push(format!("Also: {hidden} more, which -o json lists"));
        }
        let path = self.path();
        if !path.is_empty() {
            lines.push(String::new());
        }
        for root in path {
            lines.extend(wrapped("", "  ", &root.text));
            draw(&root.branches, "", &mut lines);
        }
        if !self.notes.is_empty() {
            lines.push(String::new());
        }
        for note in &self.notes {
            lines.extend(wrapped("Note: ", "      ", note));
        }
        f.write_str(&lines.join("\n"))
    }
}

#[derive(PartialEq)]
struct Node {
    text: String,
    branches: Vec<Node>,
}

fn node(text: impl Into<String>, branches: impl IntoIterator<Item = Node>) -> Node {
    Node {
        text: text.into(),
        branches: branches.into_iter().collect(),
    }
}

impl Explanation {
    fn path(&self) -> Vec<Node> {
        let fact = |fact: &Fact| node(format!("{}: {}", fact.name, fact.state), []);
        let placement = self.placement.as_ref().map(|placement| {
            let choices = placement
                .clusters
                .iter()
                .map(|it| (it.cluster.as_str(), choice(it)));
            node(
                format!("Placement: {}", placement.summary),
                by_cluster(choices),
            )
        });
        let copies = self.copies.iter();
        let copies = copies.map(|it| (it.cluster.as_str(), copy(it, self.observed_at)));
        let section = |title: &str, branches: Vec<Node>| {
            (!branches.is_empty()).then(|| node(title, branches))
        };
        let sections = [
            section("Policies", self.policies.iter().map(policy).collect()),
            placement,
            section("Dependencies", self.dependencies.iter().map(fact).collect()),
            section("Copies", by_cluster(copies)),
            section("Not healthy", self.templates.iter().map(fact).collect()),
        ];
        let facts = self.facts.iter().map(fact);
        facts.chain(sections.into_iter().flatten()).collect()
    }
}

fn policy(found: &PolicyMatch) -> Node {
    let name = PolicyRef {
        namespace: found.namespace.clone(),
        name: found.name.clone(),
    };
    let outcome = match found.outcome {
        Outcome::Claims => "claims it,",
        Outcome::Lost => "lost it:",
        Outcome::NearMiss => "nearly matches:",
        Outcome::NoMatch => "does not match:",
    };
    node(format!("{name} {outcome} {}", found.why), [])
}

fn choice(choice: &Choice) -> Node {
    let share = match choice.replicas {
        _ if !choice.chosen => "left out".to_owned(),
        Some(replicas) => text::count(replicas, "replica"),
        None => "chosen".to_owned(),
    };
    match choice.why.as_str() {
        "" => node(share, []),
        why if !choice.chosen => node(format!("{share}: {why}"), []),
        why => node(format!("{share} ({why})"), []),
    }
}

fn copy(copy: &CopySummary, now: Timestamp) -> Node {
    let state = match copy.health {
        _ if !copy.applied => copy.previous_version.as_deref().unwrap_or("not applied"),
        Health::Healthy => "applied, healthy",
        Health::Unhealthy => "applied, not healthy",
        Health::Unknown => "applied, health unknown",
    };
    let line = match copy.message.as_str() {
        "" => state.to_owned(),
        message => format!("{state}: {message}"),
    };
    let overrides = copy
        .overrides
        .iter()
        .map(|name| format!("overridden by {name}"));
    let unread = copy
        .unread
        .iter()
        .map(|why| format!("live state unknown: {why}"));
    let holder = if copy.source == Source::Work {
        "Work"
    } else {
        "binding"
    };
    let age = copy.reported_at.map(|at| {
        format!(
            "from its {holder}'s report, last changed {} ago",
            text::duration(now.duration_since(at))
        )
    });
    node(
        line,
        overrides.chain(unread).chain(age).map(|it| node(it, [])),
    )
}

/// Clusters of which the same is said share a line.
fn by_cluster<'a>(entries: impl Iterator<Item = (&'a str, Node)>) -> Vec<Node> {
    let mut groups: Vec<(Vec<&str>, Node)> = Vec::new();
    for (cluster, said) in entries {
        match groups.iter_mut().find(|(_, known)| *known == said) {
            Some((clusters, _)) => clusters.push(cluster),
            None => groups.push((vec![cluster], said)),
        }
    }
    let titled = |(clusters, said): (Vec<&str>, Node)| {
        node(
            format!("{}: {}", text::list(clusters, NAMES), said.text),
            said.branches,
        )
    };
    groups.into_iter().map(titled).collect()
}

fn draw(branches: &[Node], indent: &str, lines: &mut Vec<String>) {
    for (index, branch) in branches.iter().enumerate() {
        if index == BRANCHES {
            let hidden = branches.len() - index;
            return lines.push(format!("{indent}└─ {hidden} more, which -o json lists"));
        }
        let (twig, below) = match index + 1 == branches.len() {
            true => ("└─ ", "   "),
            false => ("├─ ", "│  "),
        };
        let below = format!("{indent}{below}");
        lines.extend(wrapped(&format!("{indent}{twig}"), &below, &branch.text));
        draw(&branch.branches, &below, lines);
    }
}

/// The text may be anyone's, so it starts no line of its own. A long name is never cut in two.
fn wrapped(first: &str, rest: &str, text: &str) -> Vec<String> {
    let options = Options::new(WIDTH)
        .initial_indent(first)
        .subsequent_indent(rest)
        .break_words(false)
        .word_separator(WordSeparator::Custom(|line| {
            Box::new(words(line).map(Word::from))
        }))
        .word_splitter(WordSplitter::NoHyphenation);
    let text = text.replace(char::is_control, " ");
    textwrap::wrap(&text, options)
        .into_iter()
        .map(String::from)
        .collect()
}
