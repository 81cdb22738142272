//! Holds the workspace to its architecture: crates stand on floors, and files form no circles.

mod circles;
mod floors;
mod source;
mod workspace;
