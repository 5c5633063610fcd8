//! A user's own cargo project, outside this workspace.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

pub fn library_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("crates").join("enclave-calls")
}

pub fn target_folder() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap()
}

pub struct Project {
    pub name: &'static str,
    pub folder: TempDir,
}

impl Project {
    /// `options` go to the dependency on enclave-calls, and `rest` ends the manifest. It shares this workspace's
    /// versions and target folder, so that most of its dependencies are compiled already.
    pub fn new(name: &'static str, options: &str, rest: &str) -> Self {
        let (project, library) = (Self { name, folder: TempDir::new().unwrap() }, library_folder());
        let package = format!("[workspace]\n[package]\nname = {name:?}\nversion = \"0.1.0\"\nedition = \"2024\"");
        let manifest =
            format!("{package}\n[dependencies]\nenclave-calls = {{ path = {library:?}, {options} }}\n{rest}");
        fs::write(project.path("Cargo.toml"), manifest).unwrap();
        fs::copy(library.join("../../Cargo.lock"), project.path("Cargo.lock")).unwrap();
        std::os::unix::fs::symlink(target_folder(), project.path("target")).unwrap();
        let keys = super::development_key().with_file_name("");
        fs::create_dir_all(&keys).unwrap();
        std::os::unix::fs::symlink(keys, project.path(".enclave")).unwrap();
        project
    }

    /// A `no_std` library whose source is a fixture.
    pub fn enclave(name: &'static str, source: &str, rest: &str) -> Self {
        Self::new(name, "default-features = false", &format!("[lib]\npath = {:?}\n{rest}", fixture(source)))
    }

    /// All that cargo printed is in the error.
    pub fn cargo(&self, arguments: &str) -> Result<(), String> {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(arguments.split(' ')).arg("--target-dir=target").current_dir(&self.folder);
        cargo_enclave::run(&mut cargo).map(drop).map_err(|error| error.to_string())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}
