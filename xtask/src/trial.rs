//! `cargo xtask trial`: does what the README says, as a new user would, in an empty folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{cargo, root, run};

const CRATES: [&str; 7] = [
    "enclave-calls",
    "enclave-calls-core",
    "enclave-calls-host",
    "enclave-calls-macros",
    "enclave-calls-policy",
    "enclave-calls-sgx",
    "cargo-enclave",
];
const SGX_HEADING: &str = "## Run it on SGX";

pub fn trial() -> Result<()> {
    let mut readme = fs::read_to_string(root().join("README.md"))?;
    let sdk = std::env::var_os("SGX_SDK").map_or("/opt/intel/sgxsdk".into(), PathBuf::from);
    if !sdk.exists() {
        eprintln!("SKIPPED the README's SGX steps: there is no SGX SDK in {}", sdk.display());
        readme.truncate(readme.find(SGX_HEADING).context("the README has no SGX steps")?);
    }
    // An optimised builder would take minutes to compile, and do the same.
    let script = script_of(&readme).replace("cargo install", "cargo install --debug");

    follow(&script, tempfile::tempdir()?.path())?;
    let folder = tempfile::tempdir()?;
    follow(&use_packaged_crates(script, folder.path())?, folder.path())
}

/// The README's commands, with each program written to the file that its first line names.
fn script_of(readme: &str) -> String {
    let step = |block: &str| {
        let (language, text) = block.split_once('\n')?;
        let file = text.lines().next()?.strip_prefix("// ").filter(|_| language.starts_with("rust"));
        file.map(|file| format!("cat > {file} <<'END'\n{text}END\n")).or((language == "sh").then(|| text.to_owned()))
    };
    readme.split("```").skip(1).step_by(2).filter_map(step).collect()
}

fn use_packaged_crates(mut script: String, folder: &Path) -> Result<String> {
    let mut package = cargo("package --no-verify --allow-dirty");
    run(package.args(CRATES.map(|name| format!("--package={name}"))).arg("--target-dir").arg(folder))?;
    let mut patches = String::from("[patch.crates-io]\n");
    for name in CRATES {
        let unpacked = folder.join(format!("{name}-{}", env!("CARGO_PKG_VERSION")));
        let archive = folder.join("package").join(format!("{name}-{}.crate", env!("CARGO_PKG_VERSION")));
        run(Command::new("tar").arg("-xf").arg(archive).current_dir(folder))?;
        patches += &format!("{name} = {{ path = {unpacked:?} }}\n");
        script = script.replace(&format!("{name} --git \"$REPOSITORY\""), &format!("{name} --path {unpacked:?}"));
    }
    fs::create_dir(folder.join(".cargo"))?;
    fs::write(folder.join(".cargo/config.toml"), patches)?;
    Ok(script)
}

fn follow(script: &str, folder: &Path) -> Result<()> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut shell = Command::new("sh");
    shell.args(["-euc", script]).current_dir(folder).stderr(std::io::stderr());
    shell
        .env("REPOSITORY", format!("file://{}", root().display()))
        .env("CARGO_INSTALL_ROOT", folder)
        .env_remove("CARGO_TARGET_DIR");
    shell.env("PATH", std::env::join_paths([folder.join("bin")].into_iter().chain(std::env::split_paths(&path)))?);
    // Both trials compile the same dependencies.
    shell.env("CARGO_BUILD_BUILD_DIR", root().join("target/trial")).env("CARGO_TERM_QUIET", "true");
    let output = shell.output()?;
    let (printed, programs) = (String::from_utf8_lossy(&output.stdout), script.matches("cargo run").count());
    print!("{printed}");
    ensure!(output.status.success(), "a step of the README failed");
    ensure!(
        programs > 0 && printed.matches("2 + 3 = 5\n").count() == programs,
        "a program of the README printed no sum"
    );
    Ok(())
}
