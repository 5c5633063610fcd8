//! Sealed keys, and a server that asks for evidence.

use std::fs;

use anyhow::Result;
use app::tunnel::{Client, End, Managed, Roster, Server};
use authority::{Authority, Terms, report_body};
use backends::{Choice, Kind};
use noise_channel::Initiator;
use testbed::Process;
use tunnel_enclave::link::{self, Evidence, HELLO, Hello, PURPOSE, Welcome};
use tunnel_enclave::{Identity, Key, signer};

use crate::pair::{Keys, NOP, Pair, exchange, key, path, signed};
use crate::site::Folder;

fn requiring(roster: &str, [code, signer]: [&str; 2], accept: &str) -> String {
    format!(
        "{roster}\n[evidence]\nmrenclave = ['{}', '{code}']\nmrsigner = '{signer}'\naccept = [{accept}]",
        "ee".repeat(32)
    )
}

impl Pair {
    /// Loads a roster, lets a retry's time pass, and returns the last line of the client's log.
    fn under(&mut self, roster: &str) -> String {
        self.server.load(roster.as_bytes()).unwrap();
        [6000, 0, 0].into_iter().for_each(|millis| self.wait(millis));
        self.log.last().unwrap().clone()
    }

    fn has_session(&self) -> bool {
        self.server.status().unwrap()["clients"][0]["session"] == true
    }
}

#[test]
fn a_sealed_key_connects_only_from_a_listed_image() -> Result<()> {
    for backend in Kind::for_tests() {
        let (folder, mut pair) = (Folder::new()?, Pair::new(Kind::Jail, NOP, ""));
        let image = backend.sgx().map(|mode| backends::development_image("tunnel-enclave", mode)).transpose()?;
        let options = format!("--backend {backend} --development-stand-in");
        let options = image.iter().fold(options, |options, image| format!("{options} --image {}", image.display()));
        let public = folder.ask(&format!("keygen --sealed client.key {options}"))?;
        assert_eq!(folder.ask(&format!("pubkey client.key {options}"))?, public);
        let file = fs::read(folder.0.path().join("client.key"))?;
        let sealed = Key::Sealed(file.strip_prefix(b"enclave-calls tunnel sealed key 1\n").unwrap().into());
        let identity = Identity { key: sealed, server: pair.keys.server.public(), signer: signer(&pair.keys.signer) };
        let choice = Choice { backend, image, development_stand_in: true };
        pair.client = Client::launch(&choice, path().remote, identity, &signed(&pair.keys.signer, 1, NOP, ""), None)?;

        let (plain, other) =
            (pair.keys.roster(1).replace(&pair.keys.client.public().to_string(), &public), "09".repeat(32));
        let refusal = pair.under(&requiring(&plain, [&other; 2].map(|hex| &hex[..]), "'Simulated'"));
        let own = ["its MRENCLAVE is ", "its MRSIGNER is "].map(|words| &refusal.split_once(words).unwrap().1[..64]);
        assert!(pair.under(&requiring(&plain, [own[0], &other], "'Simulated'")).contains("its MRSIGNER"));
        assert!(pair.under(&requiring(&plain, own, "")).contains("only by name: Simulated") && !pair.has_session());
        assert!(
            pair.under(&requiring(&plain, own, "'Simulated'")).contains("connected") && pair.has_session(),
            "{backend}"
        );

        pair.server.load(requiring(&plain, own, "'simulated', 'debuggable'").as_bytes())?;
        assert!(pair.has_session());
        pair.server.load(requiring(&plain, [&other, own[1]], "'Simulated'").as_bytes())?;
        assert!(!pair.has_session(), "a session outlasts its image's place on the list");
        assert!(pair.under(&plain).contains("connected"), "its key alone still serves");
    }
    Ok(())
}

#[test]
fn a_key_that_the_host_has_gets_no_evidence_and_connects_only_if_it_is_pinned() {
    let (mut pair, zeros) = (Pair::connected(NOP, ""), "00".repeat(32));
    let roster = pair.keys.roster(1);
    assert!(
        pair.under(&requiring(&roster, [&zeros, &zeros], "'Simulated'")).contains("keygen --sealed")
            && !pair.has_session()
    );
    assert!(pair.under(&requiring(&format!("{roster}\npinned = true"), [&zeros, &zeros], "")).contains("connected"));
    for (table, cause) in
        [("mrenclave = []\nmrsigner = 'ZEROS'", "lists no image"), ("mrenclave = ['ZEROS']", "mrsigner")]
    {
        let refusal =
            Roster::parse(&format!("{roster}\n[evidence]\n{}", table.replace("ZEROS", &zeros))).err().unwrap();
        assert!(refusal.to_string().contains(cause), "{refusal}");
    }
}

#[test]
fn a_quote_arrives_in_small_datagrams_and_has_to_be_for_this_key_and_this_start() -> Result<()> {
    let (folder, authority, keys) =
        (Folder::new()?, Authority::default(), Keys { client: key(), server: key(), signer: key() });
    folder.write("root", authority.root())?;
    folder.write("collateral", authority.collateral(Terms::default()))?;
    let [root, collateral] = ["root", "collateral"].map(|name| folder.0.path().join(name));
    let files = cargo_enclave::verify::Authority { collateral: vec![collateral], test_root: Some(root) };
    let roster = requiring(&keys.roster(1), [&"01".repeat(32), &"02".repeat(32)], "");
    let (server, mut time) = (Server::new(keys.server.clone(), Roster::parse(&roster)?, files)?, 0);
    // Returns the number of handshakes that it took, and any refusal.
    let mut connect = |evidence: &Evidence| {
        let (mut wanted, start) = (None, time);
        loop {
            time += 1;
            let hello = Hello { time, signer: signer(&keys.signer), version: 1 };
            let payload = [link::encode(&hello), link::encode(&evidence.piece(wanted))].concat();
            let (initiator, message) =
                Initiator::start(PURPOSE, &keys.client, &keys.server.public(), &payload).unwrap();
            assert!(HELLO.len() + message.len() <= 1232);
            let reply = exchange(&server, time, &[], &[[&HELLO, &message[..]].concat()]).datagrams.remove(0);
            match link::decode(&initiator.finish(&reply[4..]).ok().unwrap().1).unwrap() {
                Welcome::Evidence(from) => wanted = Some(from),
                Welcome::Session(_) => return (time - start, String::new()),
                Welcome::Refused(reason) => return (time - start, reason),
            }
        }
    };
    let quote = |key, run| authority.quote(&report_body(&link::report_data(&key, &[run; 32]), false));
    let genuine = Evidence { run: [1; 32], bytes: quote(keys.client.public(), 1) };
    assert_eq!(connect(&genuine), (1 + genuine.bytes.len().div_ceil(1000) as u64, String::new()));
    assert_eq!(connect(&genuine), (1, String::new()));
    assert!(connect(&Evidence { run: [2; 32], bytes: genuine.bytes.clone() }).1.contains("binds other data"));
    assert!(connect(&Evidence { run: [3; 32], bytes: quote(key().public(), 3) }).1.contains("binds other data"));
    assert!(connect(&Evidence { run: [4; 32], bytes: vec![0; 1 << 20] }).1.contains("the evidence is refused"));

    folder.write("collateral", authority.collateral(Terms { status: "OutOfDate", ..Terms::default() }))?;
    server.load(roster.as_bytes())?;
    assert!(connect(&genuine).1.contains("only by name: OutOfDate"));
    assert!(server.tick(0)?.1.iter().any(|line| line.starts_with("refused") && line.contains("OutOfDate")));
    Ok(())
}

#[test]
fn a_sealed_key_of_version_1_opens_and_serves_nothing_else() -> Result<()> {
    let (folder, (public, file)) = (Folder::new()?, include_str!("sealed_key_1.hex").split_once('\n').unwrap());
    folder.write("client.key", hex::decode(String::from_iter(file.split_whitespace()))?)?;
    assert_eq!(folder.ask("pubkey client.key --development-stand-in")?, public);
    for (arguments, cause) in [
        ("pubkey client.key", "pass --development-stand-in"),
        ("keygen --sealed new.key", "pass --development-stand-in"),
        ("pubkey --signer client.key", "can only be a client's"),
    ] {
        let (succeeded, output) = Process::spawn(&mut folder.tunnel(arguments))?.finish()?;
        assert!(!succeeded && output.contains(cause), "{output}");
    }
    assert!(!folder.0.path().join("new.key").exists());
    Ok(())
}
