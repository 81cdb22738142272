//! No two files of a crate need each other, directly or through others.

use std::collections::{BTreeMap, BTreeSet};

use crate::source::{File, Parts, Source};
use crate::workspace::crates;

/// For each module, those that it needs, each with one name that shows it.
type Needs<'s> = BTreeMap<&'s Parts, BTreeMap<&'s Parts, String>>;

/// The module that defines what `path` names in `from`, unless another crate does.
fn resolve<'s>(source: &'s Source, from: &Parts, path: &[String]) -> Option<&'s Parts> {
    let (module, file) = source.modules().get_key_value(from)?;
    let Some((first, rest)) = path.split_first() else {
        return Some(module);
    };
    let child = [from.as_slice(), &path[..1]].concat();
    let import = file.imports.iter().find(|(name, _)| name == first);
    match (first.as_str(), import) {
        ("crate", _) => resolve(source, &Parts::new(), rest),
        ("self", _) => resolve(source, from, rest),
        ("super", _) => resolve(source, &from.split_last()?.1.to_vec(), rest),
        // A function may have the name of a module, but nothing follows it in a path.
        _ if !rest.is_empty() && source.modules().contains_key(&child) => {
            resolve(source, &child, rest)
        }
        (_, Some((_, target))) if is_local(source, from, target) => {
            resolve(source, from, &[target.as_slice(), rest].concat())
        }
        (_, Some(_)) => None,
        (_, None) if source.modules().contains_key(&child) => resolve(source, &child, rest),
        (_, None) => Some(module),
    }
}

fn is_local(source: &Source, from: &Parts, path: &[String]) -> bool {
    let child = [from.as_slice(), &path[..1]].concat();
    ["crate", "self", "super"].contains(&path[0].as_str()) || source.modules().contains_key(&child)
}

/// The paths into its own crate that a file's code depends on. To pass a name on is not to need it.
fn used<'f>(source: &Source, module: &Parts, file: &'f File) -> Vec<&'f Parts> {
    let is_imported = |path: &Parts| file.imports.iter().any(|(name, _)| *name == path[0]);
    let is_bare_module = |path: &Parts| path.len() == 1 && is_local(source, module, path);
    let in_code = file.paths.iter().filter(|path| !is_bare_module(path));
    let in_code = in_code.filter(|path| is_imported(path) || is_local(source, module, path));
    // What only calls the methods of a trait, or uses a glob, does not name what it imported.
    let from_above = file.imports.iter().map(|(_, path)| path);
    let from_above = from_above.filter(|path| ["crate", "super"].contains(&path[0].as_str()));
    in_code.chain(from_above).collect()
}

fn needs(source: &Source) -> Needs<'_> {
    let mut needs = Needs::new();
    for (module, file) in source.modules() {
        let needed = needs.entry(module).or_default();
        for path in used(source, module, file) {
            if let Some(definer) = resolve(source, module, path) {
                needed.entry(definer).or_insert_with(|| path.join("::"));
            }
        }
        for call in file.own_calls.difference(&file.methods) {
            let mut modules = source.modules().iter();
            if let Some((definer, _)) = modules.find(|(_, other)| other.methods.contains(call)) {
                needed.insert(definer, format!("{}::{}", call.0, call.1));
            }
        }
        needed.remove(module);
    }
    needs
}

fn reaches(needs: &Needs<'_>, from: &Parts, to: &Parts) -> bool {
    let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
    while let Some(module) = next.pop() {
        if seen.insert(module) {
            next.extend(needs[module].keys());
        }
    }
    seen.contains(to)
}

/// One line for each need that is part of a circle.
fn circles(source: &Source) -> Vec<String> {
    let needs = needs(source);
    let name = |module: &Parts| match module.as_slice() {
        [] => "the root".to_owned(),
        parts => parts.join("/"),
    };
    let mut lines = Vec::new();
    for (user, needed) in &needs {
        for (definer, item) in needed.iter().filter(|(it, _)| reaches(&needs, it, user)) {
            lines.push(format!("{} needs {} for {item}", name(user), name(definer)));
        }
    }
    lines
}

#[test]
fn no_files_of_a_crate_need_each_other() {
    let mut report = String::new();
    for it in crates() {
        for line in circles(&Source::read(&it.root)) {
            report += &format!("\n{}: {line}", it.name);
        }
    }
    assert!(report.is_empty(), "these form circles:{report}");
}

#[test]
fn a_circle_is_found_through_re_exports_and_split_impl_blocks() {
    let source = Source::of(&[
        ("", "mod a; mod b; pub use a::A; pub use b::{B as Bee};"),
        ("a", "use crate::Bee; pub struct A(Bee);"),
        ("b", "pub struct B; fn make() { vec![super::A::new()]; }"),
    ]);
    let expected = ["a needs b for Bee", "b needs a for super::A::new"];
    assert_eq!(circles(&source), expected);

    let source = Source::of(&[
        ("", "mod a;  struct T; impl T { fn f(&self) { self.g(); } }"),
        ("a", "use crate::T; impl T { pub fn g(&self) {} }"),
    ]);
    let expected = ["the root needs a for T::g", "a needs the root for T"];
    assert_eq!(circles(&source), expected);
}

#[test]
fn tests_and_names_that_are_only_passed_on_form_no_circle() {
    let source = Source::of(&[
        ("", "mod a; mod b; pub use a::A; pub const LIMIT: u8 = 1;"),
        ("a", "use crate::{LIMIT, b}; pub struct A(b::B);"),
        (
            "b",
            "pub struct B; #[cfg(test)] mod tests { use crate::A; }",
        ),
    ]);
    assert_eq!(circles(&source), [""; 0]);
}
