//! Builds `dcap_ql.c`, and tells it what to answer.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A stand-in for Intel's `libsgx_dcap_ql`, which takes its answers from the files beside it.
pub struct QuoteLibrary {
    /// It has the name of Intel's.
    pub path: PathBuf,
}

impl QuoteLibrary {
    /// Compiles one into `folder`.
    pub fn build(folder: &Path) -> Self {
        let path = folder.join("libsgx_dcap_ql.so.1");
        let mut compiler = Command::new("cc");
        compiler.args(["-shared", "-fPIC", "-Wall", "-Werror", "-o"]).arg(&path).arg(format!("-DFOLDER={folder:?}"));
        assert!(compiler.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/src/dcap_ql.c")).status().unwrap().success());
        Self { path }
    }

    /// The next so many calls of `function` fail with `status`.
    pub fn fail(&self, function: &str, status: u32, times: u32) {
        fs::write(self.path.with_file_name(function), format!("{status} {times}")).unwrap();
    }

    /// The `sgx_target_info_t` that it gives.
    pub fn set_target(&self, target: &[u8]) {
        fs::write(self.path.with_file_name("target"), target).unwrap();
    }

    /// The quote that it gives, whatever the report.
    pub fn set_quote(&self, quote: &[u8]) {
        fs::write(self.path.with_file_name("quote"), quote).unwrap();
    }

    /// The last `sgx_report_t` that it was given.
    pub fn report(&self) -> Vec<u8> {
        fs::read(self.path.with_file_name("report")).unwrap()
    }
}
