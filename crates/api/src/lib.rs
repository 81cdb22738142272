//! Resource types, keys, names, conditions and selectors.
