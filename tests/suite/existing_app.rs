//! A C enclave with an EDL of its own takes the library in, by the steps of docs/migration.md.

use std::process::Command;

use cargo_enclave::{Config, Mode, Sdk, Signing, run};

use crate::rig::isolation::has_sdk;
use crate::rig::project::{Project, fixture, library_folder, target_folder};
use crate::rig::{assert_mentions, development_key};

#[test]
fn an_edger8r_enclave_keeps_its_own_calls_beside_ours() {
    if !has_sdk() {
        return;
    }
    let sdk = Sdk::find().unwrap();
    let trusted = Project::enclave("existing_enclave", "enclave.rs", "[profile.release]\npanic = \"abort\"");
    let main = format!("[[bin]]\nname = \"existing_host\"\npath = {:?}", fixture("existing_app/host.rs"));
    let host = Project::new("existing_host", "", &main);
    let command = |program: &std::path::Path, arguments: &str| {
        let mut command = Command::new(program);
        command.current_dir(&trusted.folder).args(arguments.split(' '));
        command
    };
    let (cargo, include, libraries) = (env!("CARGO").as_ref(), sdk.root.join("include"), sdk.root.join("lib64"));

    run(command(&sdk.tool("sgx_edger8r"), "--search-path").arg(library_folder()).arg(fixture("existing_app/app.edl")))
        .unwrap();
    run(command("cc".as_ref(), "-c -fPIC app_u.c -I").arg(&include)).unwrap();
    let mut compile = command("cc".as_ref(), "-c -fpie -nostdinc -fvisibility=hidden -I. app_t.c -I");
    run(compile.arg(&include).arg("-I").arg(include.join("tlibc")).arg(fixture("existing_app/enclave.c"))).unwrap();
    let build = "rustc --release --crate-type=staticlib --features=enclave-calls/sgx-runtime";
    let target = target_folder().join("enclave/build");
    run(command(cargo, build).args(["--target=x86_64-unknown-linux-gnu", "--target-dir"]).arg(&target)).unwrap();

    let archive = target.join("x86_64-unknown-linux-gnu/release/libexisting_enclave.a");
    let [stubs, own, unsigned] = ["app_t.o", "enclave.o", "app.so"].map(|name| trusted.path(name));
    sdk.link(Mode::Simulation, false, &[stubs.as_os_str(), own.as_os_str(), archive.as_os_str()], &unsigned).unwrap();
    let (config, key) = (Config { threads: 3, ..Config::default() }, development_key());
    let image = sdk.sign(&unsigned, &config, false, &Signing::default(), &key).unwrap().path;

    let mut build = command(cargo, "rustc --manifest-path");
    build.arg(host.path("Cargo.toml")).arg("--target-dir").arg(target_folder());
    build.args(["--", "-lsgx_urts_sim", "-L"]).arg(&libraries);
    run(build.arg(format!("-Clink-arg={}", trusted.path("app_u.o").display()))).unwrap();
    let mut application = command("timeout".as_ref(), "--signal=KILL 300");
    application.arg(target_folder().join("debug/existing_host")).arg(&image).env("LD_LIBRARY_PATH", libraries);
    let output = String::from_utf8(run(&mut application).unwrap()).unwrap();
    // The runtime says that the enclave is lost if one of its threads was in an OCALL when it was destroyed.
    let status = if output.contains("LOST") { "SGX_ERROR_ENCLAVE_LOST" } else { "SGX_ERROR_INVALID_ENCLAVE_ID" };
    assert_mentions(
        output,
        &["again: cannot launch the enclave: this enclave has been attached before", "gone: ", status],
    );

    let place = crate::rig::Place::new(backends::Kind::SgxSim, Some(image));
    assert_mentions(place.refusal(|backend| backend), &["attach!"]);
}
