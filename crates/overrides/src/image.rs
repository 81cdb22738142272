//! Changes one part of an image reference.

use std::fmt;
use std::sync::LazyLock;

use flotilla_api::{ImageComponent, ImageOverrider, OverrideOperator};
use regex_lite::Regex;
use serde_json::Value;

use crate::error::Problem;
use crate::{container, patch};

static REGISTRY: LazyLock<Regex> =
    LazyLock::new(|| whole(r"([A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:]+\])(:\d+)?"));
static REPOSITORY: LazyLock<Regex> = LazyLock::new(|| whole(r"[a-z0-9]+(([./_]|__|-+)[a-z0-9]+)*"));
static TAG: LazyLock<Regex> = LazyLock::new(|| whole(r"\w[\w.-]{0,127}"));
static DIGEST: LazyLock<Regex> =
    LazyLock::new(|| whole(r"[A-Za-z][A-Za-z0-9]*([-_+.][A-Za-z][A-Za-z0-9]*)*:[0-9A-Fa-f]{32,}"));

fn whole(pattern: &str) -> Regex {
    Regex::new(&format!("^(?:{pattern})$")).expect("the patterns in this crate are valid")
}

/// Visits each image that the overrider is for, with its path.
pub(crate) fn for_each(
    manifest: &mut Value,
    change: &ImageOverrider,
    mut visit: impl FnMut(&str, &mut String) -> Result<(), Problem>,
) -> Result<(), Problem> {
    match &change.predicate {
        Some(predicate) => {
            let path = patch::locate(manifest, &predicate.path)?;
            visit(&path, patch::string_at(manifest, &predicate.path)?)
        }
        None => container::for_each(manifest, |path, container| {
            match container.get_mut("image") {
                Some(Value::String(image)) => visit(&format!("{path}/image"), image),
                _ => Ok(()),
            }
        }),
    }
}

pub(crate) fn part(text: &str, component: ImageComponent) -> Option<String> {
    let image = Image::parse(text)?;
    Some(match component {
        ImageComponent::Registry => image.registry,
        ImageComponent::Repository => image.repository,
        ImageComponent::Tag => format!("{}@{}", image.tag, image.digest),
    })
}

pub(crate) fn validate(change: &ImageOverrider) -> Result<(), Problem> {
    if let Some(predicate) = &change.predicate {
        patch::parse(&predicate.path)?;
    }
    let sets_tag =
        change.component == ImageComponent::Tag && change.operator == OverrideOperator::Replace;
    if sets_tag && !TAG.is_match(&change.value) && !DIGEST.is_match(&change.value) {
        return Err(Problem::Tag);
    }
    Ok(())
}

/// Checks a value whose variables are filled in. A bad tag leaves the image as it is, and the
/// policy's status cannot warn of one that comes from a cluster, so here it is an error.
pub(crate) fn validate_expanded(change: &ImageOverrider) -> Result<(), Problem> {
    let extends_tag =
        change.component == ImageComponent::Tag && change.operator == OverrideOperator::Add;
    if extends_tag && !TAG.is_match(&format!("v{}", change.value)) {
        return Err(Problem::Tag);
    }
    validate(change)
}

pub(crate) fn rewrite(
    text: &mut String,
    path: &str,
    change: &ImageOverrider,
) -> Result<(), Problem> {
    let mut image = Image::parse(text).ok_or_else(|| Problem::Image(path.to_owned()))?;
    let changed = |part: &str| match change.operator {
        OverrideOperator::Add => format!("{part}{}", change.value),
        OverrideOperator::Replace => change.value.clone(),
        OverrideOperator::Remove => String::new(),
    };
    match change.component {
        ImageComponent::Registry => image.registry = changed(&image.registry),
        ImageComponent::Repository => image.repository = changed(&image.repository),
        ImageComponent::Tag if change.operator == OverrideOperator::Remove => {
            image.version().clear()
        }
        ImageComponent::Tag => {
            let version = changed(image.version());
            image.set_version(version);
        }
    }
    *text = image.to_string();
    Image::parse(text)
        .map(drop)
        .ok_or_else(|| Problem::BrokenImage(path.to_owned()))
}

/// The parts as written. Nothing is implied, and an absent part is empty.
struct Image {
    registry: String,
    repository: String,
    tag: String,
    digest: String,
}

impl Image {
    fn parse(text: &str) -> Option<Self> {
        let (registry, rest) = match text.split_once('/') {
            Some((host, rest)) if host.contains(['.', ':']) || host == "localhost" => {
                (Some(host), rest)
            }
            _ => (None, text),
        };
        let (rest, digest) = split_suffix(rest, '@');
        let (repository, tag) = split_suffix(rest, ':');
        let checked = |part: Option<&str>, syntax: &Regex| match part {
            Some(part) => syntax.is_match(part).then(|| part.to_owned()),
            None => Some(String::new()),
        };
        Some(Self {
            registry: checked(registry, &REGISTRY)?,
            repository: checked(Some(repository), &REPOSITORY)?,
            tag: checked(tag, &TAG)?,
            digest: checked(digest, &DIGEST)?,
        })
    }

    /// What the `Tag` component means: the tag, or the digest of an image that has no tag.
    fn version(&mut self) -> &mut String {
        if self.tag.is_empty() {
            &mut self.digest
        } else {
            &mut self.tag
        }
    }

    /// An image with both a tag and a digest keeps the other one.
    fn set_version(&mut self, version: String) {
        let has_both = !self.tag.is_empty() && !self.digest.is_empty();
        let (part, other) = if TAG.is_match(&version) {
            (&mut self.tag, &mut self.digest)
        } else if DIGEST.is_match(&version) {
            (&mut self.digest, &mut self.tag)
        } else {
            return;
        };
        *part = version;
        if !has_both {
            other.clear();
        }
    }
}

fn split_suffix(text: &str, separator: char) -> (&str, Option<&str>) {
    let parts = text.split_once(separator);
    parts.map_or((text, None), |(head, suffix)| (head, Some(suffix)))
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.registry.is_empty() {
            write!(f, "{}/", self.registry)?;
        }
        f.write_str(&self.repository)?;
        for (separator, part) in [(':', &self.tag), ('@', &self.digest)] {
            if !part.is_empty() {
                write!(f, "{separator}{part}")?;
            }
        }
        Ok(())
    }
}
