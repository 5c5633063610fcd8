//! TLS sessions, with all that each side wrote to the wire.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ClientConfig, ClientConnection, Connection, HandshakeKind, KeyLog, RootCertStore};
use rustls::{ServerConfig, ServerConnection};

use crate::Suite;

const NAME: &str = "localhost";

/// A client and a server. Each session after the first resumes an earlier one.
pub struct Peers {
    client: Arc<ClientConfig>,
    server: Arc<ServerConfig>,
    log: Arc<Log>,
}

#[derive(Debug, Default)]
struct Log(Mutex<String>);

impl KeyLog for Log {
    fn log(&self, label: &str, random: &[u8], secret: &[u8]) {
        *self.0.lock().unwrap() += &format!("{label} {} {}\n", hex::encode(random), hex::encode(secret));
    }
}

/// One connection.
pub struct Session {
    ends: [Connection; 2],
    /// Each write to the wire, with its side.
    pub wire: Vec<(usize, Vec<u8>)>,
    /// The application data of each side.
    pub plain: [Vec<u8>; 2],
}

impl Peers {
    /// They have only `suite`.
    pub fn new(suite: Suite) -> Self {
        Self::with(suite, false)
    }

    /// The server lacks the client's first key share, and so sends a HelloRetryRequest.
    pub fn retrying(suite: Suite) -> Self {
        Self::with(suite, true)
    }

    #[allow(deprecated, reason = "it warns that `ring` has no post-quantum key exchange, which no test needs")]
    fn with(suite: Suite, retries: bool) -> Self {
        let provider = || CryptoProvider { cipher_suites: vec![suite], ..ring::default_provider() };
        let mut servers = provider();
        servers.kx_groups.drain(..usize::from(retries));
        let identity = rcgen::generate_simple_self_signed([NAME.into()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        let mut roots = RootCertStore::empty();
        roots.add(identity.cert.der().clone()).unwrap();

        let client = ClientConfig::builder_with_provider(provider().into()).with_protocol_versions(&[suite.version()]);
        let mut client = client.unwrap().with_root_certificates(roots).with_no_client_auth();
        let server = ServerConfig::builder_with_provider(servers.into()).with_protocol_versions(&[suite.version()]);
        let server = server.unwrap().with_no_client_auth();
        let mut server = server.with_single_cert(vec![identity.cert.der().clone()], key.into()).unwrap();
        let log = Arc::new(Log::default());
        (client.key_log, client.enable_early_data, server.max_early_data_size) = (log.clone(), true, 4096);
        Self { client: client.into(), server: server.into(), log }
    }

    /// The key log of all sessions so far.
    pub fn keylog(&self) -> String {
        self.log.0.lock().unwrap().clone()
    }

    /// A session whose handshake is done.
    pub fn connect(&self) -> Session {
        self.connect_with(b"")
    }

    /// The same, with `early` as 0-RTT data.
    pub fn connect_with(&self, early: &[u8]) -> Session {
        let mut client = ClientConnection::new(self.client.clone(), NAME.try_into().unwrap()).unwrap();
        if !early.is_empty() {
            client.early_data().expect("it resumes TLS 1.3").write_all(early).unwrap();
        }
        let ends = [client.into(), ServerConnection::new(self.server.clone()).unwrap().into()];
        let mut session = Session { ends, wire: Vec::new(), plain: [early.into(), Vec::new()] };
        session.settle();
        assert!(!session.ends.iter().any(|end| end.is_handshaking()));
        session
    }
}

impl Session {
    /// Sends `bytes` in one record, or in several if they are over 16 KiB.
    pub fn say(&mut self, side: usize, bytes: &[u8]) -> &mut Self {
        for record in bytes.chunks(1 << 14) {
            self.ends[side].writer().write_all(record).unwrap();
            self.settle();
        }
        self.plain[side].extend(bytes);
        self
    }

    /// Sends a TLS 1.3 KeyUpdate, which asks the peer for one too.
    pub fn update_keys(&mut self, side: usize) -> &mut Self {
        self.ends[side].refresh_traffic_keys().unwrap();
        self.settle();
        self
    }

    /// Sends both close_notify alerts.
    pub fn close(&mut self) -> &mut Self {
        self.ends.iter_mut().for_each(|end| end.send_close_notify());
        self.settle();
        self
    }

    /// Whether it skipped the certificate.
    pub fn is_resumed(&self) -> bool {
        self.ends[0].handshake_kind() == Some(HandshakeKind::Resumed)
    }

    /// Whether it had a HelloRetryRequest.
    pub fn was_retried(&self) -> bool {
        self.ends[0].handshake_kind() == Some(HandshakeKind::FullWithHelloRetryRequest)
    }

    fn settle(&mut self) {
        while let Some(side) = (0..2).find(|&side| self.ends[side].wants_write()) {
            let mut bytes = Vec::new();
            self.ends[side].write_tls(&mut bytes).unwrap();
            let (peer, mut rest) = (&mut self.ends[1 - side], &bytes[..]);
            while !rest.is_empty() {
                peer.read_tls(&mut rest).unwrap();
                let length = peer.process_new_packets().unwrap().plaintext_bytes_to_read();
                peer.reader().read_exact(&mut vec![0; length]).unwrap();
            }
            self.wire.push((side, bytes));
        }
    }
}
