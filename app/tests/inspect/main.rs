//! `app inspect` and `app share-keys`, as their users run them.

mod captures;
mod decryption;
mod enclave;
mod faults;
mod files;
mod live;
mod memory;
mod other_programs;
mod tool;
