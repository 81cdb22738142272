//! A crate's files, and the paths that each of them names. Tests are left out.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A path such as `crate::gate::Approval`, by its parts. Also names a module, from the crate's root.
pub(crate) type Parts = Vec<String>;

pub(crate) struct Source(BTreeMap<Parts, File>);

#[derive(Default)]
pub(crate) struct File {
    pub(crate) path: PathBuf,
    /// The paths in its code, those of `use` declarations aside.
    pub(crate) paths: BTreeSet<Parts>,
    /// What each `use` brings in, under the name that it has here.
    pub(crate) imports: Vec<(String, Parts)>,
    /// The methods that it defines, with their type.
    pub(crate) methods: BTreeSet<(String, String)>,
    /// What it calls on `self` or `Self`, with the type.
    pub(crate) own_calls: BTreeSet<(String, String)>,
    children: Vec<String>,
}

impl Source {
    pub(crate) fn read(root: &Path) -> Self {
        let directory = root.parent().expect("a directory");
        let mut files = BTreeMap::new();
        let mut unread = vec![(Parts::new(), root.to_owned())];
        while let Some((module, path)) = unread.pop() {
            let file = File::parse(&path, &fs::read_to_string(&path).expect("a source file"));
            for child in &file.children {
                let child = [module.as_slice(), std::slice::from_ref(child)].concat();
                let base = directory.join(child.join("/"));
                let paths = [base.with_extension("rs"), base.join("mod.rs")];
                let path = paths.into_iter().find(|it| it.exists());
                unread.push((child, path.expect("a file for each module")));
            }
            files.insert(module, file);
        }
        Self(files)
    }

    /// From modules' names, such as `a/b`, and their text.
    pub(crate) fn of(modules: &[(&str, &str)]) -> Self {
        let parse = |(name, text): &(&str, &str)| {
            let module = name.split_terminator('/').map(str::to_owned).collect();
            (module, File::parse(Path::new(name), text))
        };
        Self(modules.iter().map(parse).collect())
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &File> {
        self.0.values()
    }

    pub(crate) fn modules(&self) -> &BTreeMap<Parts, File> {
        &self.0
    }
}

impl File {
    fn parse(path: &Path, text: &str) -> Self {
        let mut file = Self {
            path: path.to_owned(),
            ..Self::default()
        };
        file.scan(text.parse().expect("Rust source"), "");
        file
    }

    /// Whether it names an item of another crate, directly or under an alias of that crate.
    pub(crate) fn names_from(&self, other: &str, item: &str) -> bool {
        let imported = self.imports.iter().map(|(_, path)| path);
        let is_other = |name: &String| {
            let is_alias = |(alias, path): &(String, Parts)| alias == name && path[0] == other;
            name == other || self.imports.iter().any(is_alias)
        };
        let mut paths = self.paths.iter().chain(imported);
        paths.any(|path| is_other(&path[0]) && path.get(1).is_some_and(|it| it == item))
    }

    /// `implemented` is the type whose `impl` block these tokens are in, if any.
    fn scan(&mut self, tokens: TokenStream, implemented: &str) {
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        let mut rest = tokens.as_slice();
        while let [first, tail @ ..] = rest {
            let text = |at: usize| match tail.get(at) {
                Some(TokenTree::Group(_)) | None => String::new(),
                Some(token) => token.to_string(),
            };
            rest = match first {
                TokenTree::Group(group) => {
                    self.scan(group.stream(), implemented);
                    tail
                }
                TokenTree::Punct(_) if is_test_only(rest) => after_item(&tail[1..]),
                // A field or a method is no path.
                TokenTree::Punct(dot) if dot.as_char() == '.' && is_name(tail.first()) => {
                    if text(1) == ":" { tail } else { &tail[1..] }
                }
                TokenTree::Ident(word) => match word.to_string().as_str() {
                    "mod" if text(1) == ";" => {
                        self.children.push(text(0));
                        &tail[1..]
                    }
                    "use" => tree(tail, Parts::new(), &mut |name, path| {
                        self.imports.push((name, path));
                    }),
                    "impl" if implemented.is_empty() => self.scan_impl(tail),
                    "fn" if !implemented.is_empty() => {
                        self.methods.insert((implemented.to_owned(), text(0)));
                        tail
                    }
                    "self" if text(0) == "." && text(2).is_empty() && tail.len() > 2 => {
                        self.own_calls.insert((implemented.to_owned(), text(1)));
                        tail
                    }
                    _ => tree(rest, Parts::new(), &mut |_, path| {
                        if let [own, method] = path.as_slice()
                            && own == "Self"
                        {
                            self.own_calls
                                .insert((implemented.to_owned(), method.clone()));
                        }
                        self.paths.insert(path);
                    }),
                },
                TokenTree::Punct(_) | TokenTree::Literal(_) => tail,
            };
        }
    }

    /// Scans an inherent `impl` block, whose type is its first name outside angle brackets.
    fn scan_impl<'t>(&mut self, tokens: &'t [TokenTree]) -> &'t [TokenTree] {
        let Some(at) = tokens.iter().position(is_block) else {
            return tokens;
        };
        let (mut depth, mut names) = (0, Vec::new());
        for token in &tokens[..at] {
            match token {
                TokenTree::Punct(it) if it.as_char() == '<' => depth += 1,
                TokenTree::Punct(it) if it.as_char() == '>' => depth -= 1,
                TokenTree::Ident(name) if depth == 0 => names.push(name.to_string()),
                _ => {}
            }
        }
        let [name] = names.as_slice() else {
            return tokens;
        };
        self.scan(tokens[..=at].iter().cloned().collect(), name);
        &tokens[at + 1..]
    }
}

/// Reads a path, or a tree of them as in `a::{b, c as d}`, and returns the tokens after it.
fn tree<'t>(
    tokens: &'t [TokenTree],
    mut path: Parts,
    found: &mut impl FnMut(String, Parts),
) -> &'t [TokenTree] {
    use TokenTree::{Group, Ident, Punct};
    match tokens {
        [Ident(part), Punct(a), Punct(b), rest @ ..]
            if a.as_char() == ':' && b.as_char() == ':' =>
        {
            path.push(part.to_string());
            tree(rest, path, found)
        }
        [Group(group), rest @ ..] if group.delimiter() == Delimiter::Brace => {
            let inner: Vec<TokenTree> = group.stream().into_iter().collect();
            for branch in inner.split(|token| token.to_string() == ",") {
                if !branch.is_empty() {
                    tree(branch, path.clone(), found);
                }
            }
            rest
        }
        [Ident(last), rest @ ..] => {
            if last != "self" || path.is_empty() {
                path.push(last.to_string());
            }
            let name = match rest {
                [Ident(word), Ident(alias), ..] if word == "as" => alias.to_string(),
                _ => path[path.len() - 1].clone(),
            };
            found(name, path);
            rest
        }
        // A glob, or generic arguments.
        _ => {
            if !path.is_empty() {
                found("*".to_owned(), path);
            }
            tokens
        }
    }
}

fn is_test_only(tokens: &[TokenTree]) -> bool {
    matches!(tokens, [TokenTree::Punct(hash), TokenTree::Group(attribute), ..]
        if hash.as_char() == '#' && attribute.to_string().replace(' ', "") == "[cfg(test)]")
}

fn after_item(tokens: &[TokenTree]) -> &[TokenTree] {
    let is_end = |token: &TokenTree| is_block(token) || token.to_string() == ";";
    let end = tokens.iter().position(is_end);
    end.map_or(&[], |end| &tokens[end + 1..])
}

fn is_block(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}

fn is_name(token: Option<&TokenTree>) -> bool {
    matches!(token, Some(TokenTree::Ident(_)))
}
