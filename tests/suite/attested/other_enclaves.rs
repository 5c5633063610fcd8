//! Blobs pass between an image of ours and an enclave in C.

use std::fs;
use std::process::Command;

use cargo_enclave::{Mode, Sdk, Signing, run};
use enclave_calls::{Backend, LaunchError};

use super::{config, launch};
use crate::rig::project::fixture;
use crate::rig::{Place, assert_mentions, development_key};

on! { sgx_backends:
    fn an_enclave_in_c_opens_our_blobs_and_we_open_its(place: &Place) {
        let (sdk, folder, ours) = (Sdk::find().unwrap(), tempfile::tempdir().unwrap(), launch(place));
        let (path, include, libraries) = (|name| folder.path().join(name), sdk.root.join("include"), sdk.root.join("lib64"));
        let cc = |arguments: &str| {
            let mut command = Command::new("cc");
            command.current_dir(&folder).args(["-I.", "-I"]).arg(&include).args(arguments.split(' '));
            command
        };
        run(Command::new(sdk.tool("sgx_edger8r")).arg(fixture("sealer/sealer.edl")).current_dir(&folder)).unwrap();
        let mut trusted = cc("-c -fpie -nostdinc -fvisibility=hidden sealer_t.c -I");
        run(trusted.arg(include.join("tlibc")).arg(fixture("sealer/enclave.c"))).unwrap();
        let objects = ["sealer_t.o", "enclave.o"].map(path);
        sdk.link(Mode::Simulation, false, &objects.each_ref().map(|each| each.as_os_str()), &path("sealer.so")).unwrap();
        let image = sdk.sign(&path("sealer.so"), &config(), false, &Signing::default(), &development_key()).unwrap().path;
        let mut host = cc("-o host sealer_u.c");
        run(host.arg(fixture("sealer/host.c")).arg("-L").arg(&libraries).args(["-lsgx_urts_sim", "-lsgx_uae_service_sim"])).unwrap();

        for (data, associated) in [(&b"a key"[..], &b"its use"[..]), (b"a key", b""), (b"", b"its use")] {
            fs::write(path("blob"), ours.seal(false, data, associated).unwrap().unwrap()).unwrap();
            let mut host = Command::new(path("host"));
            host.arg(&image).stdin(fs::File::open(path("blob")).unwrap()).env("LD_LIBRARY_PATH", &libraries);
            let reversed = Vec::from_iter(data.iter().rev().copied());
            assert_eq!(ours.unseal(false, &run(&mut host).unwrap(), associated), Ok(Ok(reversed)));
        }

        // Its first ECALL would abort, and take a host in the simulator with it.
        let backend: Backend<attested_enclave::AttestedProxy> = super::backend(place, Some(image));
        let refusal = attested_enclave::AttestedProxy::launch(backend, enclave_calls::attestation::QuotingEnclave::new());
        let Err(LaunchError::Setup(cause)) = refusal else { panic!("{refusal:?}") };
        assert_mentions(cause, &["`cargo enclave build` did not make it", "attach!"]);
    }
}
