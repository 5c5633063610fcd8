//! The server's TOML file: which clients it takes, and what they have to run.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::net::IpAddr;
use std::str::FromStr;

use anyhow::{Error, Result, bail, ensure};
use enclave_calls::attestation::{Expected, Measurement, Weakness};
use ipnet::IpNet;
use noise_channel::PublicKey;
use serde::{Deserialize, Deserializer};
use tunnel_enclave::{Network, PRODUCT_ID, from_toml};

/// A checked file.
pub struct Roster {
    /// Whose configurations clients have to run.
    pub signer: PublicKey,
    /// The oldest that they may run.
    pub minimum_version: u64,
    /// The clients.
    pub keys: Vec<PublicKey>,
    /// What their evidence has to show, if the file asks for any.
    expected: Option<Expected>,
    /// The clients that need none even so.
    pinned: HashSet<PublicKey>,
    /// By first address, each network and the place of its client in `keys`. None overlap.
    routes: BTreeMap<IpAddr, (IpNet, usize)>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    signer: Parsed<PublicKey>,
    minimum_version: u64,
    evidence: Option<Evidence>,
    #[serde(default)]
    client: Vec<Client>,
}

/// A key is sealed to its image's signer, who could therefore supply one. So the signer has to be named too.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Evidence {
    mrenclave: Vec<Parsed<Measurement>>,
    mrsigner: Parsed<Measurement>,
    #[serde(default)]
    accept: Vec<Parsed<Weakness>>,
}

impl Evidence {
    fn expected(self) -> Result<Expected> {
        ensure!(!self.mrenclave.is_empty(), "`mrenclave` lists no image");
        // The development stand-in has no signer and no product.
        let product_id = if self.mrsigner.0 == Measurement([0; 32]) { 0 } else { PRODUCT_ID };
        let expected = Expected::signer(self.mrsigner.0, product_id);
        let expected = self.mrenclave.into_iter().fold(expected, |expected, code| expected.or_code(code.0));
        Ok(self.accept.into_iter().fold(expected, |expected, weakness| expected.accept(weakness.0)))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Client {
    key: Parsed<PublicKey>,
    addresses: Vec<Network>,
    #[serde(default)]
    pinned: bool,
}

/// A value that is written as text.
struct Parsed<T>(T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(text: D) -> Result<Self, D::Error> {
        String::deserialize(text)?.parse().map(Self).map_err(serde::de::Error::custom)
    }
}

impl Roster {
    /// Reads the file's text.
    pub fn parse(text: &str) -> Result<Self> {
        let File { signer: Parsed(signer), minimum_version, evidence, client: clients } =
            from_toml(text).map_err(Error::msg)?;
        let (mut seen, mut networks) = (HashSet::new(), Vec::new());
        for (index, Client { key: Parsed(key), addresses, .. }) in clients.iter().enumerate() {
            ensure!(seen.insert(key), "the key {key} is listed twice; give each client a key of its own");
            networks.extend(addresses.iter().map(|network| (network.0.trunc(), index)));
            if let Some(Network(wide)) = addresses.iter().find(|network| network.0 != network.0.trunc()) {
                bail!("{wide} would give the client all of {}; write that, or {} alone", wide.trunc(), wide.addr());
            }
        }
        networks.sort();
        if let Some([(wide, _), (narrow, _)]) = networks.windows(2).find(|pair| pair[0].0.contains(&pair[1].0)) {
            bail!("{wide} and {narrow} overlap; an address belongs to one client");
        }
        let routes = networks.into_iter().map(|(network, index)| (network.addr(), (network, index))).collect();
        let keys = clients.iter().map(|client| client.key.0).collect();
        let pinned = clients.iter().filter(|client| client.pinned).map(|client| client.key.0).collect();
        Ok(Self {
            signer,
            minimum_version,
            keys,
            expected: evidence.map(Evidence::expected).transpose()?,
            pinned,
            routes,
        })
    }

    /// What this client's evidence has to show, if it needs any.
    pub fn expected_of(&self, key: &PublicKey) -> Option<&Expected> {
        self.expected.as_ref().filter(|_| !self.pinned.contains(key))
    }

    /// The place in `keys` of the client that has `address`.
    pub fn owner(&self, address: IpAddr) -> Option<usize> {
        let (_, (network, index)) = self.routes.range(..=address).next_back()?;
        network.contains(&address).then_some(*index)
    }
}
