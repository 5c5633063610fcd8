//! `cargo xtask bench`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use backends::Kind;
use benches::harness::Bench;
use benches::suites::Suite;
use clap::{Parser, ValueEnum};

/// Runs benchmark suites, and ends with one table.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Arguments {
    /// The suites to run. Default: `calls`, or all of them with --report.
    #[arg(value_enum)]
    suites: Vec<Suite>,
    /// Where the enclave's code runs. The suite `sgx` takes the simulator unless this names hardware.
    #[arg(long, value_enum, default_value_t)]
    backend: Kind,
    /// Has the file workloads read this file.
    #[arg(long)]
    file: Option<PathBuf>,
    /// Writes the machine, the rows and the ratios to this file.
    #[arg(long)]
    json: Option<PathBuf>,
    /// Runs only the groups whose name contains this.
    #[arg(long)]
    only: Option<String>,
    #[command(flatten)]
    outputs: benches::report::Options,
}

fn main() -> Result<()> {
    let mut arguments = Arguments::parse();
    if arguments.suites.is_empty() {
        arguments.suites.extend(if arguments.outputs.report.is_some() {
            Suite::value_variants()
        } else {
            &[Suite::Calls]
        });
    }
    let Some(report) = arguments.outputs.prepare()? else { return Ok(()) };
    // Found out now, rather than after the run.
    if let Some(path) = &arguments.json {
        let opened = std::fs::File::options().append(true).create(true).open(path);
        opened.with_context(|| format!("cannot write {}", path.display()))?;
    }
    let mut bench = Bench::new(arguments.backend, arguments.file, arguments.only)?;
    bench.probe = benches::floors::probe();
    for suite in arguments.suites {
        suite.run(&mut bench)?;
        // After each suite, so that a later failure loses nothing.
        if let Some(path) = &arguments.json {
            std::fs::write(path, serde_json::to_string_pretty(&bench.results)?)?;
        }
    }
    println!("\n{}", bench.results);
    report.write(&bench.results)
}
