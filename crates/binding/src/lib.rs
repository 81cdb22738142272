//! Turns a binding into Works, and holds the delete gate.
