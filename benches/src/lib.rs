//! The benchmark harness, the floors and the suites.

pub mod floors;
pub mod harness;
pub mod report;
pub mod suites;
