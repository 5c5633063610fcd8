//! `cargo xtask test` and `cargo xtask lint`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::{cargo, root, run};

/// Workspaces of their own, which ordinary builds leave out.
const OUTLIERS: [&str; 2] = ["fuzz", "benches/peers"];
/// The test targets with loom's models.
const MODELS: [&str; 2] = ["--package enclave-calls-core --test loom", "--package enclave-calls-host --tests"];

pub fn test() -> Result<()> {
    let mut tests = cargo("test --workspace --no-fail-fast");
    if let Some(tool) = ["c++", "make"].into_iter().find(|tool| Command::new(tool).arg("--version").output().is_err()) {
        eprintln!("SKIPPED the tests of real libraries in a jail: install `{tool}`");
        tests.args(["--exclude", "libraries"]);
    }
    run(&mut tests)?;
    run_examples()?;
    MODELS.into_iter().try_for_each(|models| run(&mut under_loom("test", models)))?;
    test_under_miri()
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

fn test_under_miri() -> Result<()> {
    let miri = || {
        let mut command = Command::new("rustup");
        command.args(["run", "nightly", "cargo", "miri"]).current_dir(root()).env("RUSTUP_AUTO_INSTALL", "0");
        command
    };
    if !miri().arg("--version").output().is_ok_and(|output| output.status.success()) {
        eprintln!("SKIPPED the tests under Miri: run `rustup component add --toolchain nightly miri rust-src`");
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
        enclave-calls = { path = "../../crates/enclave-calls", default-features = false, features = ["log", "sgx-image"] }
    "#;
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("Cargo.toml"), manifest)?;
    let mut resolve = Command::new(env!("CARGO"));
    run(resolve
        .args(["vendor", "--quiet"])
        .current_dir(&folder)
        .env("CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS", "fallback"))?;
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
