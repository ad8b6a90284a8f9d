//! Workloads for Steward's benchmarks. They use the public API alone.

mod counting;
mod shape;

pub use counting::Counting;
pub use shape::{Shape, Timing, goal, order, prepare};
