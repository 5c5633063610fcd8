//! `cargo enclave doctor`, as cargo runs it.

use std::io::Write;
use std::process::Command;

/// Whether it succeeded, and its report with single spaces.
fn doctor(sdk: &std::path::Path) -> (bool, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cargo-enclave"));
    let output = command.args(["enclave", "doctor"]).env("SGX_SDK", sdk).output().unwrap();
    (output.status.success(), Vec::from_iter(String::from_utf8(output.stdout).unwrap().split_whitespace()).join(" "))
}

#[test]
fn without_an_sdk_it_fails_and_says_what_to_do() {
    let (is_ready, report) = doctor("/no/such/sdk".as_ref());
    assert!(!is_ready);
    for part in ["missing SDK there is no SGX SDK in /no/such/sdk", "set SGX_SDK", "missing signer", "CPU", "driver"] {
        assert!(report.contains(part), "{report}");
    }
}

#[test]
fn with_an_sdk_it_can_build_and_simulate() {
    let Ok(sdk) = cargo_enclave::Sdk::find() else {
        return writeln!(std::io::stderr(), "skipped the doctor's check of an SDK: there is none").unwrap();
    };
    let (is_ready, report) = doctor(&sdk.root);
    assert!(is_ready && ["ok SDK", "ok signer", "To simulate ok"].iter().all(|part| report.contains(part)), "{report}");
}
