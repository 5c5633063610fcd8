//! `cargo enclave doctor`.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use enclave_calls_host::sgx::{Sgx, check_runtime};

use crate::{Sdk, run};

/// Prints what is present, and what to do about each gap. Fails if this machine cannot build an image.
pub fn doctor() -> Result<()> {
    let sdk = Sdk::find().map_err(|error| error.to_string());
    let program = |name: &str, argument: &str, advice: &str| {
        run(Command::new(name).arg(argument))
            .map(|_| name.to_owned())
            .map_err(|_| format!("cannot run `{name}`; {advice}"))
    };
    let signer = sdk.as_ref().map_err(|_| "it comes with the SDK".to_owned());
    let signer =
        signer.and_then(|sdk| program(&sdk.tool("sgx_sign").to_string_lossy(), "-version", "install the SDK again"));
    let can_build = section(
        "To build",
        [
            ("SDK", sdk.as_ref().map(|sdk| sdk.root.display().to_string()).map_err(String::clone)),
            ("signer", signer),
            ("linker", program("cc", "--version", "install gcc")),
            ("key maker", program("openssl", "version", "install OpenSSL, or pass --key")),
        ],
    );
    let loads = |mode, how: &str| check_runtime(mode).map(|()| how.to_owned());
    section(
        "To simulate",
        [("library path", loads(Sgx::Simulation, "the simulator loads from the SDK; nothing to set"))],
    );
    let has_sgx = fs::read_to_string("/proc/cpuinfo").unwrap_or_default().split_whitespace().any(|flag| flag == "sgx");
    let cpu = has_sgx
        .then(|| "SGX is on".to_owned())
        .ok_or("no SGX; turn it on in the firmware, or use the simulator".to_owned());
    let driver =
        fs::File::options().read(true).write(true).open("/dev/sgx_enclave").map(|_| "/dev/sgx_enclave".to_owned());
    let driver =
        driver.map_err(|error| format!("/dev/sgx_enclave: {error}; it needs SGX, Linux 5.11, and the group `sgx`"));
    section(
        "To run on hardware",
        [("CPU", cpu), ("driver", driver), ("library path", loads(Sgx::Hardware, "libsgx_urts loads"))],
    );
    ensure!(can_build, "this machine cannot build an image yet");
    Ok(())
}

fn section<const N: usize>(title: &str, findings: [(&str, Result<String, String>); N]) -> bool {
    println!("{title}");
    for (name, finding) in &findings {
        let (Ok(text) | Err(text)) = finding;
        println!("  {:7}  {name:12}  {text}", if finding.is_ok() { "ok" } else { "missing" });
    }
    findings.iter().all(|(_, finding)| finding.is_ok())
}
