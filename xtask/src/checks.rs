//! `cargo xtask test` and `cargo xtask lint`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::{cargo, root, run};

/// Workspaces of their own, which ordinary builds leave out.
const OUTLIERS: [&str; 2] = ["fuzz", "benches/peers"];
/// The test targets with loom's models.
const MODELS: [&str; 2] = ["--package enclave-calls-core --test loom", "--package enclave-calls-host --tests"];

/// With `deny_skips`, a test that cannot run here fails.
pub fn test(deny_skips: bool) -> Result<()> {
    let log = tempfile::NamedTempFile::new()?;
    let mut tests = cargo("test --workspace --no-fail-fast");
    tests.env(skips::LOG, log.path()).envs(deny_skips.then_some((skips::DENY, "1")));
    let mut skipped = BTreeSet::new();
    if let Some(tool) = ["c++", "make"].into_iter().find(|tool| Command::new(tool).arg("--version").output().is_err()) {
        skipped.insert(format!("skipped the tests of real libraries in a jail: install `{tool}`"));
        tests.args(["--exclude", "libraries"]);
    }
    let outcome = run(&mut tests).and_then(|()| {
        run_examples()?;
        MODELS.into_iter().try_for_each(|models| run(&mut under_loom("test", models)))?;
        test_under_miri(&mut skipped)
    });
    skipped.extend(fs::read_to_string(log.path())?.lines().map(String::from));
    eprint!("{}", summary(&skipped));
    ensure!(!deny_skips || skipped.is_empty(), "no test may be skipped");
    outcome
}

/// How many were skipped for each reason, and in all.
fn summary(skipped: &BTreeSet<String>) -> String {
    let (mut tests, mut reasons) = (BTreeSet::new(), BTreeMap::new());
    for (test, reason) in skipped.iter().filter_map(|line| line.split_once(": ")) {
        tests.insert(test);
        *reasons.entry(reason).or_insert(0) += 1;
    }
    let lines = String::from_iter(reasons.iter().map(|(reason, count)| format!("{count:6}  {reason}\n")));
    match tests.len() {
        0 => "No test was skipped.\n".into(),
        count => format!(
            "{lines}Tests skipped in whole or in part: {count}. They are listed as ok above, but did not pass.\n"
        ),
    }
}

#[test]
fn each_skipped_test_counts_once() {
    let lines = ["skipped a::b: no SDK: none", "skipped c: no SDK: none", "skipped c: no root"].map(String::from);
    let summary = summary(&lines.into());
    assert!(
        summary.starts_with("     2  no SDK: none\n     1  no root\nTests skipped in whole or in part: 2."),
        "{summary}"
    );
}

/// `cargo test` has built them.
fn run_examples() -> Result<()> {
    let target = std::env::var_os("CARGO_TARGET_DIR").map_or(root().join("target"), PathBuf::from);
    for example in fs::read_dir(root().join("crates/enclave-calls/examples"))? {
        let name = PathBuf::from(example?.file_name()).with_extension("");
        run(&mut Command::new(target.join("debug/examples").join(name)))?;
    }
    Ok(())
}

fn test_under_miri(skipped: &mut BTreeSet<String>) -> Result<()> {
    let miri = || {
        let mut command = Command::new("rustup");
        command.args(["run", "nightly", "cargo", "miri"]).current_dir(root()).env("RUSTUP_AUTO_INSTALL", "0");
        command
    };
    if !miri().arg("--version").output().is_ok_and(|output| output.status.success()) {
        skipped.insert("skipped Miri: for Miri, run `rustup component add --toolchain nightly miri rust-src`".into());
        return Ok(());
    }
    // Shared memory comes from the other side as an integer.
    let arguments = "test --package enclave-calls-core --lib --target-dir target/miri".split(' ');
    run(miri().args(arguments).env("MIRIFLAGS", "-Zmiri-permissive-provenance"))
}

/// The flag changes every crate, so it gets a target folder of its own.
fn under_loom(action: &str, models: &str) -> Command {
    let mut command = cargo(&format!("{action} {models}"));
    command.arg("--target-dir").arg(root().join("target/loom")).env("RUSTFLAGS", "--cfg loom");
    command
}

pub fn lint() -> Result<()> {
    const STRICT: [&str; 3] = ["--", "-D", "warnings"];
    run(cargo("fmt --all").args(["--", "--check"]))?;
    run(&mut cargo("check --workspace"))?;
    run(cargo("clippy --workspace --all-targets").args(STRICT))?;
    run(cargo("clippy --package benches --all-targets --all-features").args(STRICT))?;
    // Alone, so that no other crate turns on `std` or `tokio` for them.
    run(cargo("clippy --package enclave-calls").args(STRICT))?;
    run(cargo("clippy --package enclave-calls --no-default-features --features sgx-image").args(STRICT))?;
    run(cargo("clippy --package enclave-calls --no-default-features --features sgx,sealing,attestation").args(STRICT))?;
    MODELS.into_iter().try_for_each(|models| run(under_loom("clippy", models).args(STRICT)))?;
    run(cargo("doc --workspace --no-deps").env("RUSTDOCFLAGS", "-D warnings"))?;
    for folder in OUTLIERS {
        let there = |arguments: &str| {
            let mut command = Command::new(env!("CARGO"));
            command
                .args(arguments.split(' '))
                .current_dir(root().join(folder))
                .env("CARGO_TARGET_DIR", root().join("target"));
            command
        };
        run(&mut there("fmt -- --check"))?;
        run(there("clippy --all-targets").args(STRICT))?;
    }
    check_on_rust_1_75()
}

/// Teaclave 2.0 pins a compiler of that age. Today's cargo fetches versions that suit it.
fn check_on_rust_1_75() -> Result<()> {
    let from_rustup = || {
        let found = Command::new("rustup")
            .args(["which", "--toolchain", "1.75", "rustc"])
            .env("RUSTUP_AUTO_INSTALL", "0")
            .output();
        found
            .ok()
            .filter(|found| found.status.success())
            .map(|found| String::from_utf8_lossy(&found.stdout).trim().into())
    };
    let Some(rustc) = std::env::var_os("RUST_1_75").map(|bin| PathBuf::from(bin).join("rustc")).or_else(from_rustup)
    else {
        eprintln!("SKIPPED the check on Rust 1.75: install it with rustup, or set RUST_1_75 to its bin folder");
        return Ok(());
    };
    let folder = root().join("target/rust-1.75");
    let manifest = r#"
        workspace = {}
        package = { name = "old-enclave", version = "0.0.0", edition = "2021", rust-version = "1.75" }
        lib = { path = "../../tests/composed/src/lib.rs" }
        [dependencies]
        composed-library = { path = "../../tests/composed/library" }
        log = "0.4"
        serde = { version = "1", default-features = false, features = ["alloc", "derive"] }
        enclave-calls = { path = "../../crates/enclave-calls", default-features = false, features = ["attestation", "log", "sealing", "sgx-image"] }
    "#;
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("Cargo.toml"), manifest)?;
    let mut resolve = Command::new(env!("CARGO"));
    run(resolve
        .args(["vendor", "--quiet"])
        .current_dir(&folder)
        .env("CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS", "fallback"))?;
    // The old cargo reads each vendored manifest, also those of the host's crates, which it does not build. If it did
    // build one that is changed here, that would fail its checksum.
    for package in fs::read_dir(folder.join("vendor"))? {
        let manifest = package?.path().join("Cargo.toml");
        let text = fs::read_to_string(&manifest)?.replace("edition = \"2024\"", "edition = \"2021\"");
        fs::write(manifest, text.replace("resolver = \"3\"", "resolver = \"2\""))?;
    }
    let mut check = Command::new(rustc.with_file_name("cargo"));
    check.args([
        "check",
        "--config",
        "source.crates-io.replace-with='vendor'",
        "--config",
        "source.vendor.directory='vendor'",
    ]);
    run(check.current_dir(&folder).env("RUSTC", rustc))
}
