//! An enclave that is built with Teaclave 2.0 takes the library in, by the steps of docs/migration.md.

use std::env::var_os;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use attested_enclave::{AttestedProxy, State};
use backends::Kind;
use cargo_enclave::{Sdk, run};
use enclave_calls::attestation::QuotingEnclave;

use crate::rig::development_key;
use crate::rig::isolation::{has_sdk, skip};
use crate::rig::project::{Project, fixture, library_folder, target_folder};

const EXPORTS: &str = "{ global: g_global_data_sim; g_global_data; enclave_entry; local: *; };";

/// Each of the library's threads and of the host's callers keeps a TCS under policy 0, which is Teaclave's default.
fn configuration(policy: u8, threads: u8) -> String {
    let tags = format!("<TCSPolicy>{policy}</TCSPolicy><TCSNum>{threads}</TCSNum><ProdID>3</ProdID><ISVSVN>4</ISVSVN>");
    format!("<EnclaveConfiguration>{tags}<HeapMaxSize>0x2000000</HeapMaxSize></EnclaveConfiguration>")
}

/// The enclave's static library. Rust 1.75 stands in for the nightly compiler of that month, which Teaclave pins.
fn compile(teaclave: &Path, compilers: &Path, folder: &Path) -> PathBuf {
    let (source, library) = (fixture("teaclave/enclave.rs"), library_folder());
    let [std, trts, seal] = ["sgx_tstd", "sgx_trts", "sgx_tseal"].map(|name| teaclave.join(name));
    let manifest = format!(
        r#"workspace = {{}}
        package = {{ name = "teaclave-enclave", version = "0.0.0", edition = "2021", rust-version = "1.75" }}
        lib = {{ path = {source:?}, crate-type = ["staticlib"] }}
        # Optimised, its simulated EREPORT faults on a struct that Intel's simulator aligns to only 8 bytes.
        profile.release.package.sgx_trts.opt-level = 0
        [dependencies]
        enclave-calls = {{ path = {library:?}, default-features = false, features = ["sgx"] }}
        sgx_trts = {{ path = {trts:?}, features = ["sim"] }}
        sgx_tseal = {{ path = {seal:?} }}
        sgx_tstd = {{ path = {std:?} }}"#
    );
    fs::write(folder.join("Cargo.toml"), manifest).unwrap();
    let mut resolve = Command::new(env!("CARGO"));
    run(resolve.arg("vendor").current_dir(folder).env("CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS", "fallback"))
        .unwrap();
    let mut build = Command::new(compilers.join("cargo"));
    build.args([
        "build",
        "--release",
        "--config=source.crates-io.replace-with='vendor'",
        "--config=source.vendor.directory='vendor'",
    ]);
    run(build.current_dir(folder).env("RUSTC", compilers.join("rustc")).env("RUSTC_BOOTSTRAP", "1")).unwrap();
    folder.join("target/release/libteaclave_enclave.a")
}

#[test]
fn a_teaclave_enclave_keeps_its_own_calls_and_shares_sealed_data_with_ours() {
    let (Some(teaclave), Some(compilers)) = (var_os("TEACLAVE_SDK").map(PathBuf::from), var_os("RUST_1_75")) else {
        return skip("set TEACLAVE_SDK to a checkout of Teaclave 2.0, and RUST_1_75 to that compiler's bin folder");
    };
    if !has_sdk() {
        return;
    }
    let (sdk, folder) = (Sdk::find().unwrap(), target_folder().join("teaclave"));
    fs::create_dir_all(&folder).unwrap();
    let command = |program: &Path, arguments: &str| {
        let mut command = Command::new(program);
        command.current_dir(&folder).args(arguments.split(' '));
        command
    };
    let archive = compile(&teaclave, compilers.as_ref(), &folder);
    let (include, edl, libraries) = (teaclave.join("common/inc"), teaclave.join("sgx_edl/edl"), sdk.root.join("lib64"));
    let mut generate = Command::new(sdk.tool("sgx_edger8r"));
    generate
        .current_dir(&folder)
        .args([&library_folder(), &include, &edl].map(|path| ["--search-path".as_ref(), path.as_os_str()]).concat());
    run(generate.arg(fixture("teaclave/app.edl"))).unwrap();
    let headers = |folders: [&Path; 3]| folders.map(|folder| format!("-I{}", folder.display()));
    let trusted = "-c -fpie -ffreestanding -nostdinc -fvisibility=hidden app_t.c";
    run(command("cc".as_ref(), trusted).args(headers([&include, &include.join("tlibc"), &edl]))).unwrap();
    run(command("cc".as_ref(), "-c -fPIC app_u.c").args(headers([&sdk.root.join("include"), &include, &edl]))).unwrap();
    fs::write(folder.join("exports"), EXPORTS).unwrap();
    let link = "-o app.so -nostdlib -nostartfiles -Wl,-z,relro,-z,now,-z,noexecstack,-Bstatic,-Bsymbolic,--no-undefined \
        -Wl,-pie,-eenclave_entry,--export-dynamic,--gc-sections,--version-script=exports app_t.o";
    run(command("cc".as_ref(), link).arg(archive)).unwrap();

    let (source, urts) = (fixture("teaclave/host.rs"), teaclave.join("sgx_urts"));
    let rest = format!("sgx_urts = {{ path = {urts:?} }}\n[[bin]]\nname = \"teaclave_host\"\npath = {source:?}");
    let host = Project::new("teaclave_host", "", &rest);
    let mut build = command(env!("CARGO").as_ref(), "rustc --target-dir host --manifest-path");
    build.arg(host.path("Cargo.toml")).args(["--", "-lsgx_urts_sim", "-L"]).arg(&libraries).env("RUSTC_BOOTSTRAP", "1");
    run(build.arg(format!("-Clink-arg={}", folder.join("app_u.o").display()))).unwrap();

    let ours =
        AttestedProxy::launch(Kind::SgxSim.of("attested-enclave", State).unwrap(), QuotingEnclave::new()).unwrap();
    fs::write(folder.join("blob"), ours.seal(false, b"a key", b"its use").unwrap().unwrap()).unwrap();
    // A signer signs only for its own version of the runtime, and Teaclave's says 2.17.
    let signer = var_os("TEACLAVE_SGX_SIGN").map_or(sdk.tool("sgx_sign"), PathBuf::from);
    for (policy, threads) in [(1, 4), (0, 16)] {
        fs::write(folder.join("app.xml"), configuration(policy, threads)).unwrap();
        run(command(&signer, "sign -enclave app.so -config app.xml -out app.signed.so -key").arg(development_key()))
            .unwrap();
        let mut application =
            command("timeout".as_ref(), "--signal=KILL 300 host/debug/teaclave_host app.signed.so blob");
        let resealed = run(application.env("LD_LIBRARY_PATH", &libraries)).unwrap();
        assert_eq!(ours.unseal(false, &resealed, b"its use"), Ok(Ok(b"yek a".into())));
    }
}
