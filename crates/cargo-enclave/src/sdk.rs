//! Intel's SDK, and linking against it.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, anyhow, ensure};

use crate::{Mode, run};

/// The symbols that the signer and the untrusted runtime look up.
const EXPORTS: &str = "{ global: g_global_data_sim; g_global_data; enclave_entry; g_peak_heap_used; \
    g_peak_rsrv_mem_committed; local: *; };";

/// An installed SGX SDK.
pub struct Sdk {
    /// Its folder.
    pub root: PathBuf,
}

impl Sdk {
    /// The SDK that `SGX_SDK` names, or else the one in Intel's default folder.
    pub fn find() -> Result<Self> {
        let root = enclave_calls_host::sgx::sdk();
        let advice = "install it from Intel, or set SGX_SDK to its folder";
        ensure!(root.join("lib64/libsgx_tstdc.a").exists(), "there is no SGX SDK in {}; {advice}", root.display());
        Ok(Self { root })
    }

    /// One of its programs.
    pub fn tool(&self, name: &str) -> PathBuf {
        self.root.join("bin/x64").join(name)
    }

    /// Links objects, archives and linker flags into an unsigned image.
    pub fn link(&self, mode: Mode, lvi: bool, inputs: &[&OsStr], image: &Path) -> Result<()> {
        let (exports, mut linker) = (image.with_extension("lds"), Command::new("cc"));
        fs::write(&exports, EXPORTS)?;
        if lvi && mode == Mode::Hardware {
            let hardened = self.root.join("lib64/cve_2020_0551_load");
            ensure!(hardened.exists(), "--lvi needs the SDK's hardened libraries in {}", hardened.display());
            linker.arg("-L").arg(hardened);
        }
        let suffix = if mode == Mode::Simulation { "_sim" } else { "" };
        linker.arg("-L").arg(self.root.join("lib64")).arg("-o").arg(image).args(["-nostdlib", "-nostartfiles"]);
        linker.args([
            "-Wl,--whole-archive",
            &format!("-lsgx_trts{suffix}"),
            "-Wl,--no-whole-archive",
            "-Wl,--start-group",
        ]);
        linker.args(inputs).args(["-lsgx_tstdc", "-lsgx_tcxx", "-lsgx_tcrypto", &format!("-lsgx_tservice{suffix}")]);
        linker.args([
            "-Wl,--end-group",
            "-Wl,-z,relro,-z,now,-z,noexecstack",
            "-Wl,-Bstatic,-Bsymbolic,--no-undefined",
        ]);
        linker.args(["-Wl,-pie,-eenclave_entry,--export-dynamic,--defsym,__ImageBase=0,--gc-sections,--build-id=none"]);
        linker.args(["-Xlinker", "--version-script", "-Xlinker"]).arg(exports);
        run(&mut linker).map(drop).map_err(|error| match error.to_string().contains("enclave_calls_service_factory") {
            true => anyhow!("the enclave exports nothing; add `enclave_calls::export!(YourProxy, YourType::new);`"),
            false => error.context("cannot link the enclave, which has no C library but the SDK's"),
        })
    }
}
