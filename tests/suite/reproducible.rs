//! What an image depends on, and what its dependencies may do.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use cargo_enclave::{Build, DEVELOPMENT_KEY, Image, Mode, run};
use enclave_calls::{Backend, Sgx};
use tempfile::TempDir;

use crate::counter::{CounterProxy, Stepper};
use crate::rig::development_key;
use crate::rig::isolation::{has_sdk, this_test};
use crate::rig::project::{Project, fixture, library_folder};

/// Set in a process that only builds the project there.
const PROJECT: &str = "CONFORMANCE_PROJECT";

fn build(project: &Path) -> Image {
    Build::new(Mode::Simulation, project.join("Cargo.toml"), "demanding").run().unwrap()
}

/// Copies the library and a project that depends on it, which is not in the library's workspace.
fn copy_to(folder: &Path) -> PathBuf {
    let (workspace, library) = (library_folder().join("../.."), folder.join("library"));
    fs::create_dir_all(&library).unwrap();
    run(Command::new("cp").arg("-r").args(["Cargo.toml", "crates"].map(|name| workspace.join(name))).arg(&library))
        .unwrap();
    run(Command::new("cp").arg("-r").args([fixture("demanding"), fixture("counter.rs")]).arg(folder)).unwrap();
    let project = folder.join("demanding");
    fs::rename(project.join("manifest.toml"), project.join("Cargo.toml")).unwrap();
    fs::copy(workspace.join("Cargo.lock"), project.join("Cargo.lock")).unwrap();
    project
}

#[test]
fn a_project_with_c_and_old_crates_works_and_measures_the_same_anywhere() {
    if let Some(project) = std::env::var_os(PROJECT) {
        return drop(build(project.as_ref()));
    } else if !has_sdk() {
        return;
    }
    let folder = TempDir::new().unwrap();
    let [here, there] = ["a", "another folder/deeper"].map(|name| copy_to(&folder.path().join(name)));
    let first = build(&here);
    let counter = CounterProxy::launch_with(Backend::sgx_jail(&first.path, Sgx::Simulation), Stepper).unwrap();
    assert_eq!(
        counter.count(3),
        Ok(3),
        "its constructor has had random bytes, and one in C has seen the CPU's features"
    );

    let home =
        std::env::var_os("CARGO_HOME").map_or_else(|| std::env::home_dir().unwrap().join(".cargo"), PathBuf::from);
    symlink(home, folder.path().join("home")).unwrap();
    let mut elsewhere = this_test();
    elsewhere.env(PROJECT, &there).env("CARGO_HOME", folder.path().join("home")).env("CFLAGS", "-O0");
    run(elsewhere.env("RUSTFLAGS", "-Copt-level=1")).unwrap();
    let signed = |project: &Path| project.join(first.path.strip_prefix(&here).unwrap());
    let measurement = |project| {
        hex::encode(&fs::read(signed(project).with_extension("").with_extension("sigstruct")).unwrap()[960..992])
    };
    assert_eq!([measurement(&here), measurement(&there)], [&first.measurement; 2].map(String::clone));
    let name = folder.path().file_name().unwrap().as_encoded_bytes();
    assert!(!fs::read(&first.path).unwrap().windows(name.len()).any(|part| part == name), "a path is in the image");

    // Data that is sealed to the signer lasts as long as the key.
    let key = fs::read(here.join(DEVELOPMENT_KEY)).unwrap();
    assert_eq!(fs::metadata(here.join(DEVELOPMENT_KEY)).unwrap().permissions().mode() & 0o777, 0o600);
    run(Command::new(env!("CARGO")).arg("clean").current_dir(&here)).unwrap();
    assert!(!first.path.exists() && fs::read(here.join(DEVELOPMENT_KEY)).unwrap() == key);
}

#[test]
fn a_development_key_of_the_first_release_is_kept() {
    if !has_sdk() {
        return;
    }
    let project = Project::enclave("released_earlier", "enclave.rs", "[package.metadata.enclave]\nheap = \"1 MiB\"");
    let build = || Build::new(Mode::Simulation, project.path("Cargo.toml"), project.name).run().unwrap().signer;
    let signer = build();
    // A target folder of its own, which has only the compiled code in common with the others.
    let shared = fs::read_link(project.path("target")).unwrap();
    [".enclave", "target"].iter().for_each(|link| fs::remove_file(project.path(link)).unwrap());
    fs::create_dir_all(project.path("target/enclave")).unwrap();
    ["build", "lock"].iter().for_each(|name| {
        symlink(shared.join("enclave").join(name), project.path("target/enclave").join(name)).unwrap()
    });
    fs::copy(development_key(), project.path("target/enclave/development-key.pem")).unwrap();
    assert_eq!(build(), signer);
    fs::remove_file(project.path("target/enclave/development-key.pem")).unwrap();
    assert_eq!(build(), signer);
}
