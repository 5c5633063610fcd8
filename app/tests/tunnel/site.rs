//! The program itself: a folder of keys and configurations, and a server and a client in a namespace each.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use backends::Kind;
use serde_json::Value;
use tempfile::TempDir;
use testbed::{Namespace, Process};

pub struct Folder(pub TempDir);

pub struct Site {
    pub folder: Folder,
    /// The client's namespace. Its tunnel has 10.8.0.2 and fd08::2.
    pub near: Namespace,
    /// The server's, with 10.8.0.1 and fd08::1.
    pub far: Namespace,
    pub server: Process,
    server_key: String,
    signer: String,
}

impl Folder {
    pub fn new() -> Result<Self> {
        Ok(Self(TempDir::new()?))
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
        Ok(fs::write(self.0.path().join(name), content)?)
    }

    /// A program that runs in the folder.
    pub fn command(&self, program: &str, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.0).args(arguments.split_whitespace());
        command
    }

    pub fn tunnel(&self, arguments: &str) -> Command {
        self.command(env!("CARGO_BIN_EXE_app"), &format!("tunnel {arguments}"))
    }

    /// What a command that has to succeed prints.
    pub fn ask(&self, arguments: &str) -> Result<String> {
        let (succeeded, output) = Process::spawn(&mut self.tunnel(arguments))?.finish()?;
        ensure!(succeeded, "{arguments}: {output}");
        Ok(output.trim().into())
    }

    /// Writes chain.signed.
    pub fn sign(&self, version: u64, function: &str) -> Result<()> {
        self.write("chain.toml", format!("version = {version}\n[[function]]\n{function}"))?;
        self.ask("sign chain.toml --key signer.key").map(drop)
    }
}

impl Site {
    /// A running server, or nothing if this machine cannot run the test.
    pub fn new(programs: &[&str]) -> Result<Option<Self>> {
        if let Some(obstacle) = testbed::obstacle(programs) {
            skips::skip(obstacle);
            return Ok(None);
        }
        let (folder, near, far) = (Folder::new()?, Namespace::new()?, Namespace::new()?);
        far.link(&near, 0, 1500)?;
        let (server_key, signer) = (folder.ask("keygen server.key")?, folder.ask("keygen --signer signer.key")?);
        folder.write("clients.toml", roster(&signer, &folder.ask("keygen client.key")?))?;
        let arguments = "server --listen [::]:4500 --key server.key --clients clients.toml";
        let server =
            far.spawn(&mut folder.tunnel(&format!("{arguments} --address 10.8.0.1/24 --address fd08::1/64")))?;
        server.expect("listens on")?;
        Ok(Some(Self { folder, near, far, server, server_key, signer }))
    }

    /// Starts a client with chain.signed.
    pub fn client(&self, backend: Kind, options: &str) -> Result<Process> {
        let mut command = self.folder.tunnel(&format!(
            "client 198.18.0.1:4500 --backend {backend} --server-key {} --signer {} --config chain.signed \
             --address 10.8.0.2/24 --address fd08::2/64 {options}",
            self.server_key, self.signer
        ));
        if let Some(mode) = backend.sgx() {
            command.arg("--image").arg(backends::development_image("tunnel-enclave", mode)?);
        }
        self.near.spawn(&mut command)
    }

    /// A client in the jail that has reached the server.
    pub fn connect(&self, function: &str, options: &str) -> Result<Process> {
        self.folder.sign(1, function)?;
        let client = self.client(Kind::Jail, &format!("--key client.key {options}"))?;
        client.expect("connected")?;
        Ok(client)
    }

    /// Has the server take this key in place of any other.
    pub fn admit(&self, key: &str) -> Result<()> {
        self.folder.write("clients.toml", roster(&self.signer, key))?;
        let (succeeded, output) = self.ask(&self.far, "load clients.toml")?;
        ensure!(succeeded, output);
        Ok(())
    }

    pub fn ask(&self, place: &Namespace, arguments: &str) -> Result<(bool, String)> {
        place.spawn(&mut self.folder.tunnel(arguments))?.finish()
    }

    pub fn status(&self, place: &Namespace) -> Result<Value> {
        Ok(serde_json::from_str(&self.ask(place, "status")?.1)?)
    }
}

fn roster(signer: &str, key: &str) -> String {
    format!("signer = '{signer}'\nminimum_version = 1\n[[client]]\nkey = '{key}'\naddresses = ['10.8.0.2', 'fd08::2']")
}
