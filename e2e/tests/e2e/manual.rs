//! Holds the manual to the product: its links resolve, its commands parse, and its guides run.
//! "Writing the manual" in CONTRIBUTING.md says how a page's code blocks are read.

mod guides;
mod links;
mod pages;
mod syntax;
mod transcript;
