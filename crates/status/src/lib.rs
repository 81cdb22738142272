//! Carries status from Works to bindings and templates.
