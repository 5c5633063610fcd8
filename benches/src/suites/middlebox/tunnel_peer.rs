//! User-space OpenVPN with AES-256-GCM, on the same kind of link as the tunnel.

use std::process::Command;

use anyhow::{Result, ensure};
use tempfile::TempDir;
use testbed::{Namespace, Process};

use super::tunnel_ends::{LINK_MTU, SERVER};

/// Whole packets, deep queues, and no poll before a write.
const FASTEST: &str = "--mssfix 0 --sndbuf 4194304 --rcvbuf 4194304 --txqueuelen 1000 --fast-io";

pub struct OpenVpn {
    pub near: Namespace,
    pub far: Namespace,
    _ends: [Process; 2],
    _keys: TempDir,
}

impl OpenVpn {
    pub const PROGRAMS: [&str; 2] = ["openvpn", "openssl"];

    pub fn start(mtu: u16) -> Result<Self> {
        let (near, far, keys) = (Namespace::new()?, Namespace::new()?, TempDir::new()?);
        far.link(&near, 0, LINK_MTU)?;
        let start = |place: &Namespace, program, arguments: String| {
            place.spawn(Command::new(program).current_dir(&keys).args(arguments.split_whitespace()))
        };
        let request = "req -x509 -newkey ed25519 -nodes -subj /CN=benchmark -keyout key -out certificate";
        let (succeeded, output) = start(&far, "openssl", request.into())?.finish()?;
        ensure!(succeeded, "openssl: {output}");
        let both = format!(
            "--dev tun --disable-dco --data-ciphers AES-256-GCM --tun-mtu {mtu} {FASTEST} --verb 3 \
             --ca certificate --cert certificate --key key"
        );
        let server = start(&far, "openvpn", format!("{both} --tls-server --dh none --ifconfig {SERVER} 10.8.0.2"))?;
        server.expect("link local")?;
        let client =
            start(&near, "openvpn", format!("{both} --tls-client --remote 198.18.0.1 --ifconfig 10.8.0.2 {SERVER}"))?;
        for end in [&server, &client] {
            end.expect("Initialization Sequence Completed")?;
            end.expect("cipher 'AES-256-GCM'")?;
        }
        Ok(Self { near, far, _ends: [server, client], _keys: keys })
    }
}
