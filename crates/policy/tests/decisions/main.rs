//! Routing decisions, on made-up and on recorded samples.

mod caller;
mod deadlock;
mod graphs;
mod lanes;
mod methods;
mod placement;
mod poll_delay;
mod recorded;
mod tuner;
mod workers;
