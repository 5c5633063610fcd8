//! `cargo xtask soak`.

use clap::Parser;
use hostile::soak::{self, Plan};

fn main() -> anyhow::Result<()> {
    println!("{}", soak::run(Plan::parse(), |line| println!("{line}"))?);
    Ok(())
}
