//! Sealed keys, and their evidence.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use backends::Kind;
use enclave_calls::attestation::{Expected, Measurement, Verifier, Weakness};
use nix::sys::signal::{Signal, kill};

use crate::service::{Service, wait_until};

/// What a service that must not start prints.
fn refusal(state: &Path, options: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_signer"));
    let output = command.args(["--listen", "127.0.0.1:0", "--state"]).arg(state).args(options).output().unwrap();
    assert!(!output.status.success() && output.stdout.is_empty(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn the_keys_outlast_restarts_and_relaunches_and_have_evidence() {
    for kind in Kind::for_tests() {
        let folder = tempfile::tempdir().unwrap();
        let (state, stand_in) =
            (folder.path().join("state"), if kind.sgx().is_none() { "--development-stand-in" } else { "" });
        let start = || Service::start(&format!("--backend {kind} {stand_in} --state {}", state.display()));
        let (first, stored) = (start().get("/keys"), fs::read(&state).unwrap());
        assert_eq!(
            (fs::read_dir(&folder).unwrap().count(), fs::metadata(&state).unwrap().permissions().mode() & 0o777),
            (1, 0o600)
        );

        let service = start();
        if let Some(jail) = service.jail {
            kill(jail, Signal::SIGKILL).unwrap();
            wait_until(|| service.get("/health").json()["relaunches"] == 1);
        }
        assert_eq!(service.get("/keys").json(), first.json(), "{kind}");
        assert!(crate::verifies(first.bytes("signing"), b"x", &service.post("/sign", b"x")));
        assert_eq!(fs::read(&state).unwrap(), stored);

        let evidence = hex::decode(first.json()["evidence"].as_str().unwrap()).unwrap();
        let code = Measurement(evidence[112..144].try_into().unwrap());
        let claims = Verifier::new().verify(&evidence, &Expected::code(code).accept(Weakness::Simulated)).unwrap();
        assert_eq!(claims.data, [first.bytes::<32>("signing"), first.bytes("handshake")].as_flattened());
    }
}

#[test]
fn a_state_of_version_1_opens() {
    let folder = tempfile::tempdir().unwrap();
    let (state, (key, blob)) = (folder.path().join("state"), include_str!("state_1.hex").split_once('\n').unwrap());
    fs::write(&state, hex::decode(String::from_iter(blob.split_whitespace())).unwrap()).unwrap();
    let service = Service::start(&format!("--development-stand-in --state {}", state.display()));
    assert_eq!(service.get("/keys").json()["signing"], key);
}

#[test]
fn a_damaged_state_is_refused_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let state = folder.path().join("state");
    drop(Service::start(&format!("--development-stand-in --state {}", state.display())));
    let whole = fs::read(&state).unwrap();
    let altered = [&whole[..570], &[!whole[570]], &whole[571..]].concat();
    for (content, cause) in
        [(&whole[..600], "cut short"), (b"", "cut short"), (&altered, "altered"), (b"notes", "not sealed")]
    {
        fs::write(&state, content).unwrap();
        let said = refusal(&state, &["--development-stand-in"]);
        assert!(said.contains("left as it is") && said.contains(cause), "{said}");
        assert_eq!(fs::read(&state).unwrap(), content);
    }
}

#[test]
fn a_jail_neither_seals_nor_attests_unless_it_is_asked_to_pretend() {
    let folder = tempfile::tempdir().unwrap();
    assert!(refusal(&folder.path().join("state"), &[]).contains("pass --development-stand-in"));
    assert!(refusal(&folder.path().join("no/folder"), &["--development-stand-in"]).contains("cannot write the state"));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    let keys = Service::start("").get("/keys").json();
    assert!(keys["evidence"].is_null() && keys["no_evidence"].as_str().unwrap().contains("no SGX"), "{keys}");
}
