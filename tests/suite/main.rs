//! The conformance suite. A test is named `topic::behaviour::backend`, and runs in a process of its own.

#[macro_use]
mod rig;

mod async_handlers;
mod attested;
mod awaiting;
mod blocking_in_tasks;
mod builder;
mod call_backs;
mod composed;
#[path = "../fixtures/counter.rs"]
#[allow(dead_code)]
mod counter;
mod data;
mod existing_app;
mod graph_turns;
mod graphs;
mod images;
mod jails;
mod life_cycle;
mod macros;
mod memory;
mod mismatch;
mod recovery;
mod reproducible;
mod scheduling;
mod settings;
mod spans;
mod supervision;
mod tasks;
mod teaclave;
mod threads;
mod unpolled;
mod values;
mod waiting;
