//! Links between the pages, and to files of the repository.

use std::path::Path;

use anyhow::Result;
use flotilla_e2e::repository;

use super::pages::Page;

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let is_kept = |c: &char| c.is_alphanumeric() || "-_".contains(*c);
    let dashed = heading.to_lowercase().replace(' ', "-");
    dashed.chars().filter(is_kept).collect()
}

fn resolves(page: &Page, link: &str) -> bool {
    let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
    let mut target = repository().join(&page.path);
    if !file.is_empty() {
        target.pop();
        target.push(file);
    }
    if fragment.is_empty() {
        return target.exists();
    }
    let markdown = std::fs::read_to_string(&target).unwrap_or_default();
    let headings = Page::parse(&target, &markdown).headings;
    headings.iter().any(|heading| anchor(heading) == fragment)
}

#[test]
fn every_link_and_anchor_resolves() -> Result<()> {
    let mut broken = Vec::new();
    for page in Page::all()? {
        let local = page.links.iter().filter(|link| !link.contains("://"));
        let unresolved = local.filter(|link| !resolves(&page, link));
        broken.extend(unresolved.map(|link| format!("{}: {link}", page.path.display())));
    }
    assert!(broken.is_empty(), "{broken:#?}");
    Ok(())
}

#[test]
fn a_missing_file_or_heading_is_noticed() {
    let page = Page::parse(Path::new("docs/README.md"), "");
    assert!(resolves(&page, "tutorial.md#start-a-fleet"));
    assert!(!resolves(&page, "tutorial.md#no-such-heading"));
    assert!(!resolves(&page, "no-such-page.md"));
}

#[test]
fn the_index_lists_every_page() -> Result<()> {
    let pages = Page::all()?;
    let index = pages.iter().find(|page| page.path == *"docs/README.md");
    let listed = &index.expect("an index").links;
    for page in &pages {
        if let Some(name) = page.path.to_string_lossy().strip_prefix("docs/") {
            let is_listed = listed.iter().any(|link| link == name);
            assert!(is_listed || name == "README.md", "{name}");
        }
    }
    Ok(())
}
