//! Builds and drives the program in `benches/intel`, which uses the installed SDK's own switchless calls.

use std::cell::Cell;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use cargo_enclave::{Config, Mode, Sdk, Signing, run};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::harness::Contender;

pub struct Intel {
    folder: tempfile::TempDir,
    image: PathBuf,
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Intel {
    pub fn build(sdk: &Sdk, mode: Mode) -> Result<Self> {
        let (folder, source) = (tempfile::tempdir()?, Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/intel")));
        let (here, include, libraries) = (folder.path(), sdk.root.join("include"), sdk.root.join("lib64"));
        run(Command::new(sdk.tool("sgx_edger8r"))
            .arg(source.join("peer.edl"))
            .arg("--search-path")
            .arg(&include)
            .current_dir(here))?;
        let compiler = || {
            let mut compiler = Command::new("cc");
            compiler.args(["-O3", "-I.", "-I"]).arg(&include).current_dir(here);
            compiler
        };
        run(compiler()
            .args(["-c", "-fPIC", "-nostdinc", "-fvisibility=hidden", "-I"])
            .arg(include.join("tlibc"))
            .arg(source.join("enclave.c"))
            .arg("peer_t.c"))?;
        let [own, stubs, unsigned, key] = ["enclave.o", "peer_t.o", "peer.so", "key.pem"].map(|name| here.join(name));
        let switchless = "-Wl,--whole-archive,-lsgx_tswitchless,--no-whole-archive".as_ref();
        sdk.link(mode, false, &[own.as_os_str(), stubs.as_os_str(), switchless], &unsigned)?;
        let image = sdk.sign(&unsigned, &Config::default(), false, &Signing::default(), &key)?.path;
        let mut host = compiler();
        host.args(["-o", "host", "peer_u.c"]).arg(source.join("host.c")).arg("-L").arg(&libraries);
        host.args(["-Wl,--whole-archive,-lsgx_uswitchless,--no-whole-archive", "-lpthread"]);
        match mode {
            Mode::Simulation => {
                host.args(["-lsgx_urts_sim", "-Wl,--disable-new-dtags,-rpath", "-Xlinker"]).arg(&libraries)
            }
            Mode::Hardware => host.arg("-lsgx_urts"),
        };
        run(&mut host)?;
        Ok(Self { folder, image })
    }

    /// `case` is `ecall`, `ocall`, `pingpong` or `bytes`. A direction is switchless if it has a worker. The process
    /// is stopped between its turns, as its workers never rest for long.
    pub fn contender(&self, name: &str, case: &str, [trusted, untrusted]: [u8; 2]) -> Result<Contender<'static>> {
        let mut command = Command::new(self.folder.path().join("host"));
        command.arg(&self.image).args([case, &trusted.to_string(), &untrusted.to_string()]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (mut counts, times) = child.stdin.take().zip(child.stdout.take()).context("pipes were asked for")?;
        let (id, process, mut times) =
            (Pid::from_raw(child.id() as i32), Process(child), BufReader::new(times).lines());
        let latest = Rc::new(Cell::new([0; 2]));
        let counted = latest.clone();
        let mut batch = move |count: u64| {
            counts.write_all(format!("{count}\n").as_bytes()).ok()?;
            let numbers: Vec<u64> = times.next()?.ok()?.split(' ').flat_map(str::parse).collect();
            let [nanos, served, missed] = numbers.try_into().ok()?;
            latest.set([served, missed]);
            Some(Duration::from_nanos(nanos))
        };
        batch(1).context("Intel's switchless program failed")?;
        let switch = move |on| {
            let _keeps_its_id = &process;
            kill(id, if on { Signal::SIGCONT } else { Signal::SIGSTOP }).expect("the process is not reaped");
        };
        switch(false);
        Ok(Contender::batch(name, move |count| batch(count).expect("a right result from Intel's program"))
            .around(switch)
            .counted_by(move || counted.get()))
    }
}
