//! The showcase: real tools whose trusted halves run in an enclave.

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Tools whose trusted halves run in an enclave.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(flatten)]
    choice: backends::Choice,
    #[command(subcommand)]
    tool: Tool,
}

#[derive(Subcommand)]
enum Tool {
    Digest(app::digest::Arguments),
    Inspect(app::inspect::Arguments),
    ShareKeys(app::inspect::share::Arguments),
    Tunnel(app::tunnel::Arguments),
}

fn main() -> ExitCode {
    let Arguments { choice, tool } = Arguments::parse();
    let outcome = match tool {
        Tool::Digest(arguments) => app::digest::run(&choice, &arguments),
        Tool::Inspect(arguments) => app::inspect::run(&choice, &arguments),
        Tool::ShareKeys(arguments) => app::inspect::share::run(&arguments),
        Tool::Tunnel(arguments) => app::tunnel::run(&choice, &arguments),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("app: {}", backends::in_options(format_args!("{error:#}")));
        ExitCode::FAILURE
    })
}
