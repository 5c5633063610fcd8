//! `cargo enclave`.

use std::process::ExitCode;

use cargo_enclave::Build;
use clap::Parser;

/// Builds SGX images from crates that use enclave-calls, and verifies their quotes.
#[derive(Parser)]
#[command(name = "cargo enclave", bin_name = "cargo enclave", version)]
enum Action {
    /// Compiles, links, checks and signs an enclave crate.
    Build(Box<Build>),
    /// Says what this machine has for SGX, and what to do about each gap.
    Doctor,
    /// Checks a quote, and prints what it says. The exit status is 0 if it is accepted, 1 if it is refused, and 2 if it
    /// could not be checked.
    #[cfg(feature = "verify")]
    Verify(Box<cargo_enclave::verify::Verify>),
}

fn main() -> ExitCode {
    // Cargo passes the subcommand's name on.
    let arguments =
        std::env::args_os().enumerate().filter(|(index, text)| (*index, text.to_str()) != (1, Some("enclave")));
    let outcome = match Action::parse_from(arguments.map(|(_, text)| text)) {
        #[cfg(feature = "verify")]
        Action::Verify(verify) => return print_verdict(&verify),
        Action::Doctor => cargo_enclave::doctor(),
        Action::Build(build) => build.run().map(|image| {
            let is_first_step = build.signing.signing_data.is_some() && build.signing.signature.is_none();
            println!("{} {}", if is_first_step { "To sign  " } else { "Image    " }, image.path.display());
            println!("MRENCLAVE {}", image.measurement);
            image.signer.iter().for_each(|signer| println!("MRSIGNER  {signer}"));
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

#[cfg(feature = "verify")]
fn print_verdict(verify: &cargo_enclave::verify::Verify) -> ExitCode {
    use std::io::Write;

    use enclave_calls::attestation::Refusal;

    // The status is the verdict, whether or not anyone reads the output.
    let print = |text: &dyn std::fmt::Display| _ = write!(std::io::stdout(), "{text}");
    match verify.run() {
        Ok(Ok(claims)) => {
            print(&format_args!("{claims}Accepted\n"));
            ExitCode::SUCCESS
        }
        Ok(Err(refusal)) => {
            refusal.claims().inspect(|claims| print(claims));
            eprintln!("{refusal}{}", if let Refusal::Weak { .. } = refusal { "; see --accept" } else { "" });
            ExitCode::FAILURE
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}
