//! `cargo enclave build`, on a project outside this workspace.

use std::fs;
use std::process::Command;

use cargo_enclave::{Build, Mode, Sdk, run};
use enclave_calls::{Backend, Ending, LaunchError, Sgx};

use crate::counter::{CounterProxy, Stepper};
use crate::rig::assert_mentions;
use crate::rig::isolation::has_sdk;
use crate::rig::project::{Project, fixture};

const MISTAKES: &str = "[features]\nreads_the_clock = []\nexports_nothing = []\nlinks_std = []";

fn build(project: &Project, mode: Mode) -> Build {
    Build::new(mode, project.path("Cargo.toml"), project.name)
}

fn refusal(build: &Build) -> String {
    format!("{:#}", build.run().unwrap_err())
}

fn output(project: &Project, program: impl AsRef<std::ffi::OsStr>, arguments: &str) -> String {
    let output = run(Command::new(program).args(arguments.split(' ')).current_dir(&project.folder));
    String::from_utf8(output.unwrap()).unwrap()
}

macro_rules! with_sdk {
    ($(fn $name:ident() $body:block)*) => {$(
        #[test]
        fn $name() {
            if has_sdk() $body
        }
    )*};
}

with_sdk! {
    fn bad_metadata_is_refused_with_the_key_and_the_file() {
        let mistakes = [
            ("threads = 0", "`threads` is 0"),
            ("threads = \"many\"", "many"),
            ("heap = \"12 KiB\"", "`heap` is 12"),
            ("heap = \"lots\"", "lots"),
            ("stack = 1", "`stack` is 1"),
            ("family-id = \"1\"", "need `key-separation = true`"),
            ("family-id = \"xyz\"", "hexadecimal"),
            ("heep = \"4 MiB\"", "unknown field `heep`"),
        ];
        for (line, cause) in mistakes {
            let project =
                Project::enclave("misdescribed", "enclave.rs", &format!("[package.metadata.enclave]\n{line}"));
            assert_mentions(
                refusal(&build(&project, Mode::Simulation)),
                &[cause, "[package.metadata.enclave]", "Cargo.toml"],
            );
        }
        let project = Project::new("with_host", "", &format!("[lib]\npath = {:?}", fixture("enclave.rs")));
        assert_mentions(refusal(&build(&project, Mode::Simulation)), &["default-features = false"]);
    }

    fn code_that_cannot_be_an_enclave_is_refused_with_the_cause() {
        let project = Project::enclave("mistaken", "enclave.rs", MISTAKES);
        let mistakes = [
            ("reads_the_clock", "RDTSC in mistaken::reads_the_clock"),
            ("exports_nothing", "enclave_calls::export!"),
            ("links_std", "#![no_std]"),
        ];
        for (feature, cause) in mistakes {
            assert_mentions(
                refusal(&Build { features: vec![feature.into()], ..build(&project, Mode::Simulation) }),
                &[cause],
            );
        }
    }

    fn a_debuggable_image_runs_with_its_metadata_and_shows_its_panics() {
        let metadata = "[package.metadata.enclave]\nheap = \"2 MiB\"\nthreads = 3";
        let project = Project::enclave("debuggable", "enclave.rs", metadata);
        let image = Build { debuggable: true, ..build(&project, Mode::Simulation) }.run().unwrap();
        let backend = Backend::sgx_jail(&image.path, Sgx::Simulation).debuggable(true);
        assert_mentions(
            CounterProxy::launch_with(backend.clone().threads(4), Stepper).unwrap_err(),
            &["the image has 3"],
        );
        let counter = CounterProxy::launch_with(backend, Stepper).unwrap();
        assert_eq!(counter.count(3), Ok(3));
        assert_mentions(counter.sum(&vec![0; 3 << 20]).unwrap_err(), &["does not fit in the free heap"]);
        assert_mentions(counter.sum(&[255; 999]).unwrap_err(), &["the sum does not fit", "counter.rs"]);
    }

    fn a_jail_confines_an_images_initialiser() {
        let project = Project::enclave("intruder", "intruder.rs", "[package.metadata.enclave]\nheap = \"1 MiB\"");
        let made = project.path("made");
        fs::write(project.path("path.txt"), made.to_str().unwrap()).unwrap();
        let image = build(&project, Mode::Simulation).run().unwrap().path;
        let jail = Backend::sgx_jail(&image, Sgx::Simulation);
        let counter = CounterProxy::launch_with(jail.clone(), Stepper).unwrap();
        assert_eq!((counter.count(3), counter.stats().refused_syscalls), (Ok(3), [("openat".into(), 1)].into()));
        let refusal = CounterProxy::launch_with(jail.strict_syscalls(true), Stepper).unwrap_err();
        assert_eq!(refusal, LaunchError::Ended(Ending::ForbiddenSyscall { number: nix::libc::SYS_openat as u32 }));
        assert!(!made.exists());

        CounterProxy::launch_with(Backend::sgx(&image, Sgx::Simulation), Stepper).unwrap();
        assert!(made.exists(), "without a jail, the initialiser succeeds");
    }

    fn a_hardware_release_needs_a_key_and_signs_alike_in_one_step_or_two() {
        let project = Project::enclave("released", "enclave.rs", "[package.metadata.enclave]\nheap = \"1 MiB\"");
        let mut release = build(&project, Mode::Hardware);
        assert_mentions(refusal(&release), &["--key", "--signing-data"]);
        release.signing.key = Some(project.path("key.pem"));
        output(&project, "openssl", "genrsa -out key.pem 2048");
        assert_mentions(refusal(&release), &["3072"]);
        output(&project, "openssl", "genrsa -3 -out key.pem 3072");
        let in_one = release.run().unwrap();
        fs::copy(&in_one.path, project.path("in_one.so")).unwrap();

        (release.signing.key, release.signing.signing_data) = (None, Some(project.path("data")));
        assert_eq!(release.run().unwrap().measurement, in_one.measurement);
        output(&project, "openssl", "dgst -sha256 -sign key.pem -out signature data");
        output(&project, "openssl", "rsa -in key.pem -pubout -out public.pem");
        release.signing.signature = Some(project.path("signature"));
        release.signing.public_key = Some(project.path("public.pem"));
        let in_two = release.run().unwrap();
        assert_eq!(in_two.measurement, in_one.measurement);
        fs::copy(&in_two.path, project.path("in_two.so")).unwrap();

        // What Intel's signer reads back: the measurement, and the signer's identity.
        let [in_one_step, in_two_steps] = ["in_one", "in_two"].map(|name| {
            output(&project, Sdk::find().unwrap().tool("sgx_sign"), &format!("dump -enclave {name}.so -dumpfile dump"));
            let dump = fs::read_to_string(project.path("dump")).unwrap().replace("0x", "").replace([' ', '\n'], "");
            assert!(dump.contains(&format!("enclave_hash.m:{}", in_one.measurement)), "{dump}");
            dump.split_once("mrsigner->value:").unwrap().1[..64].to_owned()
        });
        assert_eq!(in_one_step, in_two_steps);
        let refused = CounterProxy::launch_with(Backend::sgx_jail(in_two.path, Sgx::Simulation), Stepper);
        assert_mentions(refused.unwrap_err(), &["built for hardware", "--mode simulation"]);
    }

    fn aex_notify_is_signed_into_an_image_for_hardware_and_the_same_project_still_simulates() {
        let metadata = "[package.metadata.enclave]\nheap = \"1 MiB\"\naex-notify = true";
        let project = Project::enclave("notified", "enclave.rs", metadata);
        let [hardware, simulation] = [Mode::Hardware, Mode::Simulation].map(|mode| {
            let mut build = build(&project, mode);
            build.signing.development_key = true;
            build.run().unwrap().path
        });
        let sigstruct = fs::read(hardware.with_extension("").with_extension("sigstruct")).unwrap();
        assert_eq!(sigstruct[929] & 4, 4, "bit 10 of the attributes");
        assert_eq!(CounterProxy::launch_with(Backend::sgx_jail(simulation, Sgx::Simulation), Stepper).unwrap().count(3), Ok(3));
    }

    fn lvi_hardening_fences_the_code_and_it_still_runs() {
        let project = Project::enclave("hardened", "enclave.rs", "[package.metadata.enclave]\nheap = \"1 MiB\"");
        let [plain, hardened] =
            [false, true].map(|lvi| Build { lvi, ..build(&project, Mode::Simulation) }.run().unwrap().path);
        let fences = |image| fs::read(image).unwrap().windows(3).filter(|code| code == &[0x0f, 0xae, 0xe8]).count();
        assert!(fences(&hardened) > fences(&plain) + 1000, "{} fences, against {}", fences(&hardened), fences(&plain));
        let counter = CounterProxy::launch_with(Backend::sgx_jail(hardened, Sgx::Simulation), Stepper).unwrap();
        assert_eq!(counter.count(3), Ok(3));
    }
}
