//! `cargo enclave`.

use std::process::ExitCode;

use cargo_enclave::Build;
use clap::Parser;

/// Builds SGX images from crates that use enclave-calls.
#[derive(Parser)]
#[command(name = "cargo enclave", bin_name = "cargo enclave", version)]
enum Action {
    /// Compiles, links, checks and signs an enclave crate.
    Build(Box<Build>),
    /// Says what this machine has for SGX, and what to do about each gap.
    Doctor,
}

fn main() -> ExitCode {
    // Cargo passes the subcommand's name on.
    let arguments =
        std::env::args_os().enumerate().filter(|(index, text)| (*index, text.to_str()) != (1, Some("enclave")));
    let outcome = match Action::parse_from(arguments.map(|(_, text)| text)) {
        Action::Doctor => cargo_enclave::doctor(),
        Action::Build(build) => build.run().map(|image| {
            let is_first_step = build.signing.signing_data.is_some() && build.signing.signature.is_none();
            println!("{} {}", if is_first_step { "To sign  " } else { "Image    " }, image.path.display());
            println!("MRENCLAVE {}", image.measurement);
        }),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
