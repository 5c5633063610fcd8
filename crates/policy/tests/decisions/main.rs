//! Routing decisions, on made-up and on recorded samples.

mod poll_delay;
mod tuner;
