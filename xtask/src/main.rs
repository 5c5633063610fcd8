//! The workspace's commands.

#![forbid(unsafe_code)]

mod checks;
mod trial;

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use clap::Parser;

/// The workspace's commands.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Runs every test, and says how many were skipped.
    Test {
        /// Fails each test that cannot run here, such as for want of Intel's SDK.
        #[arg(long)]
        no_skips: bool,
    },
    /// Runs rustfmt, cargo check, clippy and rustdoc, with warnings as errors.
    Lint,
    /// Follows the README in an empty folder, from the last commit and from packaged crates.
    Trial,
    /// Runs benchmark suites. `cargo xtask bench --help` lists them.
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Makes 100 million calls to a jail that is stopped and killed at random. `--help` lists the options.
    #[command(disable_help_flag = true)]
    Soak {
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Test { no_skips } => checks::test(no_skips),
        Task::Lint => checks::lint(),
        Task::Trial => trial::trial(),
        Task::Bench { arguments } => bench(&arguments),
        Task::Soak { arguments } => run(cargo("run --release --package hostile").arg("--").args(arguments)),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Builds only what the suites among `arguments` need. A report with no suite named runs them all.
fn bench(arguments: &[OsString]) -> Result<()> {
    let has = |word: &str| arguments.iter().any(|argument| argument.to_string_lossy().split('=').next() == Some(word));
    let mut command = cargo("run --profile bench --package benches");
    let features =
        [("showcase", &["sgx", "async", "middlebox"][..]), ("pools", &["pools", "gaps"]), ("values", &["values"])];
    for (feature, suites) in features {
        if suites.iter().any(|suite| has(suite)) || (has("--report") && !has("--from")) {
            command.args(["--features", feature]);
        }
    }
    run(command.arg("--").args(arguments))
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is in the workspace")
}

/// Cargo with these arguments, on this workspace.
fn cargo(arguments: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(arguments.split(' ')).arg("--manifest-path").arg(root().join("Cargo.toml"));
    cargo
}

fn run(command: &mut Command) -> Result<()> {
    let words = || [command.get_program()].into_iter().chain(command.get_args()).map(|word| word.to_string_lossy());
    let line = words().collect::<Vec<_>>().join(" ");
    ensure!(command.status().with_context(|| format!("cannot run `{line}`"))?.success(), "`{line}` failed");
    Ok(())
}
