//! The jail keeps its promises.

// The jailed code makes raw system calls, and the tests start copies of themselves under limits.
#![allow(unsafe_code)]

mod endings;
mod filter;
mod inmate;
mod output;
mod process;
