//! Compiles the enclave crate to a static library.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::{Build, Config, run};

const TARGET: &str = "x86_64-unknown-linux-gnu";
const CPUID_HEADER: &str = include_str!("cpuid.h");
const WRAPPER: &str = include_str!("rustc.sh");
/// An `assert` in C would put the path of its file in the image.
const C_FILE_NAMES: &str = "-Wno-builtin-macro-redefined -U__FILE__ '-D__FILE__=\"C source\"'";

pub struct Project {
    manifest: PathBuf,
    /// What the package calls its dependency on `enclave-calls`.
    dependency: String,
    pub library: String,
    pub config: Config,
    pub target: PathBuf,
    pub workspace: PathBuf,
}

/// The parts of `cargo metadata` that matter here.
#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
    target_directory: PathBuf,
    workspace_root: PathBuf,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    manifest_path: PathBuf,
    targets: Vec<Target>,
    dependencies: Vec<Dependency>,
    metadata: serde_json::Value,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    kind: Vec<String>,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
    rename: Option<String>,
    kind: Option<String>,
    uses_default_features: bool,
}

fn cargo() -> Command {
    Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()))
}

/// Writes a file only if it differs, as cargo goes by its time.
fn install(folder: &Path, name: &str, content: &str) -> Result<PathBuf> {
    let path = folder.join(name);
    if !fs::read_to_string(&path).is_ok_and(|text| text == content) {
        fs::create_dir_all(folder)?;
        // Another process writes it. If this one did, a child that a thread forked meanwhile would have the file open,
        // and the kernel would refuse to run it.
        let script = r#"printf %s "$1" > "$0" && chmod +x "$0""#;
        run(Command::new("sh").args(["-c", script]).arg(&path).arg(content))?;
    }
    Ok(path)
}

/// With the component `rust-src` installed, the compiler names the standard library's files by their local paths.
fn remap_standard_library() -> Result<String> {
    let ask = |argument| run(Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into())).arg(argument));
    let (sysroot, version) = (String::from_utf8(ask("--print=sysroot")?)?, String::from_utf8(ask("-vV")?)?);
    let commit = version.lines().find_map(|line| line.strip_prefix("commit-hash: ")).unwrap_or("unknown");
    Ok(format!("--remap-path-prefix={}/lib/rustlib/src/rust=/rustc/{commit}", sysroot.trim_end()))
}

impl Project {
    pub fn find(build: &Build) -> Result<Self> {
        let mut command = cargo();
        command.args(["metadata", "--no-deps", "--format-version=1"]);
        build.manifest_path.iter().for_each(|path| _ = command.arg("--manifest-path").arg(path));
        let metadata: Metadata = serde_json::from_slice(&run(&mut command)?)?;
        let here = build.manifest_path.as_deref().unwrap_or(Path::new("Cargo.toml")).canonicalize().unwrap_or_default();
        let package = match &build.package {
            Some(name) => metadata.packages.iter().find(|package| package.name == *name),
            None => metadata.packages.iter().find(|package| package.manifest_path == here),
        };
        let package = package.context("cannot find the enclave's package; name it with --package")?;
        let (name, manifest) = (&package.name, package.manifest_path.display());
        let library = package.targets.iter().find(|target| target.kind.iter().any(|kind| kind.ends_with("lib")));
        let library =
            library.with_context(|| format!("`{name}` has no src/lib.rs; an enclave is a `no_std` library"))?;
        let dependency = package.dependencies.iter().find(|each| each.name == "enclave-calls" && each.kind.is_none());
        let dependency = dependency.with_context(|| format!("`{name}` does not depend on enclave-calls"))?;
        ensure!(!dependency.uses_default_features, "in {manifest}, give enclave-calls `default-features = false`");
        let config = serde_json::from_value::<Option<Config>>(package.metadata["enclave"].clone()).map_err(Into::into);
        let config = config.map(Option::unwrap_or_default).and_then(|config| config.check().map(|()| config));
        Ok(Self {
            config: config.with_context(|| format!("in [package.metadata.enclave] of {manifest}"))?,
            manifest: package.manifest_path.clone(),
            dependency: dependency.rename.clone().unwrap_or_else(|| dependency.name.clone()),
            library: library.name.replace('-', "_"),
            target: metadata.target_directory,
            workspace: metadata.workspace_root,
        })
    }

    /// This is a cargo run of its own, as building a whole workspace would turn on the host's `std` features.
    pub fn compile(&self, build: &Build, target: &Path) -> Result<PathBuf> {
        // There is no system call to ask for randomness.
        let mut flags = vec![r#"--cfg=getrandom_backend="rdrand""#];
        let remapped = remap_standard_library()?;
        flags.push(&remapped);
        if build.lvi {
            flags.push("-Ctarget-feature=+lvi-cfi,+lvi-load-hardening");
            flags.push("-Cllvm-args=--x86-experimental-lvi-inline-asm-hardening");
        }
        let mut cargo = cargo();
        cargo.args(["rustc", "--quiet", "--lib", "--release", "--crate-type=staticlib", "--target", TARGET]);
        cargo.arg("--manifest-path").arg(&self.manifest).arg("--target-dir").arg(target);
        cargo.args(
            build
                .features
                .iter()
                .chain([&format!("{}/sgx-image", self.dependency)])
                .flat_map(|name| ["--features", name]),
        );
        cargo.arg("--config").arg(format!("target.{TARGET}.rustflags={}", serde_json::to_string(&flags)?));
        // These would replace the flags above, and make the measurement depend on the shell.
        for name in ["RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "CFLAGS", "TARGET_CFLAGS", "HOST_CFLAGS"] {
            cargo.env_remove(name);
        }
        cargo.env("RUSTC_WRAPPER", install(target, "rustc.sh", WRAPPER)?).env("RUSTC_WORKSPACE_WRAPPER", "");
        cargo.env("CARGO_INCREMENTAL", "0");
        cargo.env("CARGO_PROFILE_RELEASE_PANIC", "abort").env("CARGO_PROFILE_RELEASE_LTO", "fat");
        cargo.env("CARGO_PROFILE_RELEASE_DEBUG_ASSERTIONS", build.debuggable.to_string());
        // The `cc` crate reads these when a dependency, such as `ring`, has C code.
        let quoted = install(target, "cpuid.h", CPUID_HEADER)?.display().to_string().replace('\'', r"'\''");
        cargo.env("CC_SHELL_ESCAPED_FLAGS", "1");
        cargo.env(format!("CFLAGS_{TARGET}"), format!("-include '{quoted}' {C_FILE_NAMES}"));
        cargo.env("ENCLAVE_CALLS_THREADS", self.config.threads.to_string());
        ensure!(
            cargo.status().context("cannot run cargo")?.success(),
            "the enclave does not compile. If `panic_impl` is duplicated, it links `std`: mark it `#![no_std]`, and \
             give its dependencies `default-features = false`"
        );
        Ok(target.join(TARGET).join("release").join(format!("lib{}.a", self.library)))
    }
}
