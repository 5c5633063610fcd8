//! `cargo enclave doctor`.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use enclave_calls_host::sgx::quoting::{LIBRARY, QuoteLibrary};
use enclave_calls_host::sgx::{Sgx, check_runtime};
use nix::sys::statvfs::{FsFlags, statvfs};

use crate::{Mode, Sdk, run};

/// What is there, or else what to do.
type Finding = Result<String, String>;

/// The least that an enclave has to define. It also asks for sealing, and so for the SDK's cryptography.
const EMPTY_ENCLAVE: &str = "
    void sgx_seal_data(void);
    const unsigned long g_ecall_table[3] = {1, (unsigned long)sgx_seal_data}, g_dyn_entry_table[2] = {0};
";

/// Prints what is present, and what to do about each gap. Fails if this machine cannot build an image.
pub fn doctor() -> Result<()> {
    let sdk = Sdk::find().map_err(|error| error.to_string());
    let program = |name: &str, argument: &str, advice: &str| {
        run(Command::new(name).arg(argument))
            .map(|_| name.to_owned())
            .map_err(|_| format!("cannot run `{name}`; {advice}"))
    };
    let with_sdk = |lack: &str, check: &dyn Fn(&Sdk) -> Finding| sdk.as_ref().map_or(Err(lack.into()), check);
    let signer = |sdk: &Sdk| program(&sdk.tool("sgx_sign").to_string_lossy(), "-version", "install the SDK again");
    let can_build = section(
        "To build",
        [
            ("SDK", sdk.as_ref().map(|sdk| sdk.root.display().to_string()).map_err(String::clone)),
            ("signer", with_sdk("it comes with the SDK", &signer)),
            ("linker", program("cc", "--version", "install gcc")),
            ("trial link", with_sdk("it needs the SDK", &|sdk| link(sdk, Mode::Simulation))),
            ("key maker", program("openssl", "version", "install OpenSSL, or pass --key")),
        ],
    );
    let loads = |mode, how: &str| check_runtime(mode).map(|()| how.to_owned());
    section(
        "To simulate",
        [("library path", loads(Sgx::Simulation, "the simulator loads from the SDK; nothing to set"))],
    );
    section(
        "To run on hardware",
        [
            ("trial link", with_sdk("it needs the SDK", &|sdk| link(sdk, Mode::Hardware))),
            ("CPU", cpu(&fs::read_to_string("/proc/cpuinfo").unwrap_or_default())),
            ("driver", device("/dev/sgx_enclave", "it needs SGX, Linux 5.11, and the group `sgx`")),
            ("/dev", mounting(statvfs("/dev").map_or(FsFlags::empty(), |mount| mount.flags()))),
            ("library path", loads(Sgx::Hardware, "libsgx_urts loads")),
        ],
    );
    let library = QuoteLibrary::with(LIBRARY.as_ref(), |_| Ok(()));
    let privilege = match std::env::var_os("SGX_AESM_ADDR") {
        Some(_) => present("/var/run/aesmd/aesm.socket", "SGX_AESM_ADDR selects the service, so start aesmd"),
        None => device("/dev/sgx_provision", "join the group `sgx_prv`, or set SGX_AESM_ADDR=1 to use aesmd"),
    };
    // This has the quoting enclave load, and fetch the machine's certificate.
    let quoting = library.clone().map_err(|_| "it needs the library".to_owned()).and_then(|()| {
        QuoteLibrary::with(LIBRARY.as_ref(), |library| library.target().map(|_| "it has its key".to_owned()))
    });
    section(
        "To make quotes",
        [
            ("library", library.map(|()| format!("{LIBRARY} loads"))),
            ("privilege", privilege),
            (
                "certificates",
                present("/etc/sgx_default_qcnl.conf", "install libsgx-dcap-default-qpl, and name your PCCS there"),
            ),
            ("quoter", quoting),
        ],
    );
    ensure!(can_build, "this machine cannot build an image yet");
    Ok(())
}

fn link(sdk: &Sdk, mode: Mode) -> Finding {
    let attempt = || {
        let folder = tempfile::tempdir()?;
        let source = folder.path().join("empty.c");
        fs::write(&source, EMPTY_ENCLAVE)?;
        sdk.link(mode, false, &["-fpie".as_ref(), source.as_os_str()], &folder.path().join("empty.so"))
    };
    attempt().map(|()| format!("an image for {} links", mode.name())).map_err(|error| {
        let said = error.root_cause().to_string();
        format!("the SDK does not link; install it again: {}", Vec::from_iter(said.lines().take(4)).join(" "))
    })
}

fn cpu(cpuinfo: &str) -> Finding {
    let has = |flag| cpuinfo.split_whitespace().any(|word| word == flag);
    match (has("sgx"), has("sgx_lc")) {
        (true, true) => Ok("SGX is on".into()),
        (true, false) => {
            Err("it has SGX but not `sgx_lc`, the flexible launch control that Linux's driver needs; unlock \
                              that in the firmware, if the processor has it"
                .into())
        }
        (false, _) => Err("no SGX; turn it on in the firmware, or use the simulator".into()),
    }
}

fn mounting(flags: FsFlags) -> Finding {
    match flags.contains(FsFlags::ST_NOEXEC) {
        true => {
            Err("it is mounted noexec, so no enclave's code can be mapped; run `mount -o remount,exec /dev`".into())
        }
        false => Ok("code can be mapped from it".into()),
    }
}

fn device(path: &str, advice: &str) -> Finding {
    let opened = fs::File::options().read(true).write(true).open(path);
    opened.map(|_| path.to_owned()).map_err(|error| format!("{path}: {error}; {advice}"))
}

fn present(path: &str, advice: &str) -> Finding {
    Path::new(path).exists().then(|| path.to_owned()).ok_or_else(|| format!("there is no {path}; {advice}"))
}

fn section<const N: usize>(title: &str, findings: [(&str, Finding); N]) -> bool {
    println!("{title}");
    for (name, finding) in &findings {
        let (Ok(text) | Err(text)) = finding;
        println!("  {:7}  {name:12}  {text}", if finding.is_ok() { "ok" } else { "missing" });
    }
    findings.iter().all(|(_, finding)| finding.is_ok())
}

#[test]
fn a_processor_without_launch_control_and_a_noexec_dev_are_named() {
    assert!(cpu("flags : fpu sgx sgx_lc").is_ok() && mounting(FsFlags::ST_NOSUID).is_ok());
    assert!(cpu("flags : fpu sgx smep").unwrap_err().contains("sgx_lc"));
    assert!(cpu("flags : fpu sgx_lc").unwrap_err().contains("no SGX"));
    assert!(mounting(FsFlags::ST_NOSUID | FsFlags::ST_NOEXEC).unwrap_err().contains("remount,exec"));
}
