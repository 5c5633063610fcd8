//! `cargo enclave doctor`, as cargo runs it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

/// Whether it succeeded, and its report with single spaces.
fn doctor(sdk: &Path) -> (bool, String) {
    doctor_with_libraries(sdk, "".as_ref())
}

fn doctor_with_libraries(sdk: &Path, libraries: &Path) -> (bool, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cargo-enclave"));
    let output =
        command.args(["enclave", "doctor"]).env("SGX_SDK", sdk).env("LD_LIBRARY_PATH", libraries).output().unwrap();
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
        return skips::skip("it needs Intel's SDK");
    };
    let (is_ready, report) = doctor(&sdk.root);
    assert!(
        is_ready && ["ok SDK", "ok signer", "ok trial link", "To simulate ok"].iter().all(|part| report.contains(part)),
        "{report}"
    );
}

#[test]
fn an_sdk_that_cannot_link_and_its_stub_runtime_are_named() {
    let Ok(sdk) = cargo_enclave::Sdk::find() else {
        return skips::skip("it needs Intel's SDK");
    };
    let broken = tempfile::tempdir().unwrap();
    let libraries = broken.path().join("lib64");
    fs::create_dir(&libraries).unwrap();
    symlink(sdk.root.join("bin"), broken.path().join("bin")).unwrap();
    for library in fs::read_dir(sdk.root.join("lib64")).unwrap().map(Result::unwrap) {
        if library.file_name() != "libsgx_tcrypto.a" {
            symlink(library.path(), libraries.join(library.file_name())).unwrap();
        }
    }
    let (is_ready, report) = doctor(broken.path());
    assert!(!is_ready && report.contains("missing trial link") && report.contains("sgx_tcrypto"), "{report}");

    if !libraries.join("libsgx_urts.so").exists() {
        return skips::skip("this SDK has no stub of the runtime");
    }
    let _ = symlink("libsgx_urts.so", libraries.join("libsgx_urts.so.2"));
    let report = doctor_with_libraries(&sdk.root, &libraries).1;
    assert!(report.contains("missing library path") && report.contains("the SDK's stub"), "{report}");
}

#[test]
fn it_checks_what_quotes_need() {
    let (folder, sdk) = (tempfile::tempdir().unwrap(), Path::new("/no/such/sdk"));
    let library = authority::QuoteLibrary::build(folder.path());
    let report = || doctor_with_libraries(sdk, folder.path()).1;
    assert!(
        report().contains("ok library libsgx_dcap_ql.so.1 loads") && report().contains("ok quoter"),
        "{}",
        report()
    );
    library.fail("sgx_qe_get_target_info", 0xe011, 1);
    let report = report();
    assert!(report.contains("missing quoter") && report.contains("SGX_QL_NO_PLATFORM_CERT_DATA"), "{report}");
}
