//! Reads the repository's Markdown pages.

use std::path::{Path, PathBuf};

use anyhow::Result;
use flotilla_e2e::repository;
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub(super) const TUTORIAL: &str = "docs/tutorial.md";

#[derive(Default)]
pub(super) struct Page {
    /// From the root of the checkout.
    pub(super) path: PathBuf,
    pub(super) headings: Vec<String>,
    pub(super) links: Vec<String>,
    pub(super) inline_code: Vec<String>,
    pub(super) blocks: Vec<Block>,
}

/// A fenced block of code.
pub(super) struct Block {
    /// What follows the opening fence, such as `sh not-run`.
    pub(super) info: String,
    pub(super) text: String,
}

impl Page {
    /// The pages in the root of the checkout, and all under `docs/`.
    pub(super) fn all() -> Result<Vec<Self>> {
        let mut pages = Vec::new();
        let mut directories = vec![PathBuf::new()];
        while let Some(directory) = directories.pop() {
            for entry in repository().join(&directory).read_dir()? {
                let entry = entry?;
                let path = directory.join(entry.file_name());
                if entry.file_type()?.is_dir() && path.starts_with("docs") {
                    directories.push(path);
                } else if path.extension().is_some_and(|it| it == "md") {
                    pages.push(Self::parse(&path, &std::fs::read_to_string(entry.path())?));
                }
            }
        }
        Ok(pages)
    }

    pub(super) fn parse(path: &Path, markdown: &str) -> Self {
        let mut page = Self {
            path: path.into(),
            ..Self::default()
        };
        // The text since the last heading or block began.
        let (mut info, mut text) = (String::new(), String::new());
        for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => page.headings.push(text.clone()),
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    if let CodeBlockKind::Fenced(words) = kind {
                        info = words.into_string();
                    }
                }
                Event::End(TagEnd::CodeBlock) => page.blocks.push(Block {
                    info: std::mem::take(&mut info),
                    text: text.clone(),
                }),
                Event::Start(Tag::Link { dest_url, .. }) => page.links.push(dest_url.into_string()),
                Event::Code(code) => {
                    text.push_str(&code);
                    page.inline_code.push(code.into_string());
                }
                Event::Text(more) => text.push_str(&more),
                _ => {}
            }
        }
        page
    }

    /// Whether the commands in `block` are meant for the sandbox.
    pub(super) fn runs(&self, block: &Block) -> bool {
        let is_a_guide = self.path == *TUTORIAL || self.path.starts_with("docs/guides");
        is_a_guide && !block.info.ends_with(" not-run")
    }

    pub(super) fn yaml(&self) -> impl Iterator<Item = Yaml<'_>> {
        let blocks = self.blocks.iter().filter(|block| block.info == "yaml");
        blocks.map(|block| {
            let text = block.text.as_str();
            let mut lines = text.lines().filter(|line| !line.starts_with('#'));
            match lines.next().and_then(|line| line.split(':').next()) {
                Some("apiVersion") => Yaml::Manifest(text),
                Some("spec") => Yaml::PolicySpec(text),
                Some("overriders") => Yaml::OverrideRule(text),
                _ => Yaml::ChartValues(text),
            }
        })
    }
}

/// What a block of YAML is, going by its first key.
pub(super) enum Yaml<'a> {
    Manifest(&'a str),
    PolicySpec(&'a str),
    OverrideRule(&'a str),
    ChartValues(&'a str),
}
