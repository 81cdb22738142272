//! An explanation as text: the verdict and the next step first, then the path as a tree.

use std::fmt;

use flotilla_api::text::{self, wrap};
use flotilla_api::{Health, ObjectId, PolicyRef, Severity};
use jiff::Timestamp;

use crate::explanation::{
    Choice, CopySummary, Explanation, Fact, Finding, Outcome, PolicyMatch, Source,
};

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
        let mut lines = vec![wrap("", "", &headline)];
        for (index, finding) in self.findings.iter().take(FINDINGS).enumerate() {
            let label = if index == 0 { "Why:  " } else { "Also: " };
            let located = text::in_clusters(&finding.clusters, &finding.message);
            lines.push(wrap(label, "      ", &located));
            let is_repeated = |it: &Finding| it.next_step == finding.next_step;
            if !self.findings[..index].iter().any(is_repeated) {
                lines.push(wrap("Next: ", "      ", &finding.next_step));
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
            lines.push(wrap("", "  ", &root.text));
            draw(&root.branches, "", &mut lines);
        }
        if !self.notes.is_empty() {
            lines.push(String::new());
        }
        for note in &self.notes {
            lines.push(wrap("Note: ", "      ", note));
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
            let choices = by_cluster(&placement.clusters, |it| (&it.cluster, choice(it)));
            node(format!("Placement: {}", placement.summary), choices)
        });
        let copies = by_cluster(&self.copies, |it| (&it.cluster, copy(it, self.observed_at)));
        let section = |title: &str, branches: Vec<Node>| {
            (!branches.is_empty()).then(|| node(title, branches))
        };
        let sections = [
            section("Policies", self.policies.iter().map(policy).collect()),
            placement,
            section("Dependencies", self.dependencies.iter().map(fact).collect()),
            section("Copies", copies),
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
    let mut details = Vec::new();
    for name in &copy.overrides {
        details.push(format!("overridden by {name}"));
    }
    if let Some(why) = &copy.unread {
        details.push(format!("live state unknown: {why}"));
    }
    if let Some(at) = copy.reported_at {
        let holder = match copy.source {
            Source::Work => "Work",
            _ => "binding",
        };
        let age = text::duration(now.duration_since(at));
        details.push(format!(
            "from its {holder}'s report, last changed {age} ago"
        ));
    }
    node(line, details.into_iter().map(|it| node(it, [])))
}

/// Clusters of which the same is said share a line.
fn by_cluster<'a, T>(all: &'a [T], tell: impl Fn(&'a T) -> (&'a str, Node)) -> Vec<Node> {
    let mut groups: Vec<(Vec<&str>, Node)> = Vec::new();
    for (cluster, said) in all.iter().map(tell) {
        match groups.iter_mut().find(|(_, known)| *known == said) {
            Some((clusters, _)) => clusters.push(cluster),
            None => groups.push((vec![cluster], said)),
        }
    }
    let titled = |(clusters, said): (Vec<&str>, Node)| Node {
        text: format!("{}: {}", text::list(clusters, NAMES), said.text),
        ..said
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
        lines.push(wrap(&format!("{indent}{twig}"), &below, &branch.text));
        draw(&branch.branches, &below, lines);
    }
}
