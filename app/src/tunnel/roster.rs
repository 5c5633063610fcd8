//! The server's TOML file: which clients it takes, and what they have to run.

use std::collections::{BTreeMap, HashSet};
use std::net::IpAddr;

use anyhow::{Error, Result, bail, ensure};
use ipnet::IpNet;
use noise_channel::PublicKey;
use serde::{Deserialize, Deserializer};
use tunnel_enclave::{Network, from_toml};

/// A checked file.
pub struct Roster {
    /// Whose configurations clients have to run.
    pub signer: PublicKey,
    /// The oldest that they may run.
    pub minimum_version: u64,
    /// The clients.
    pub keys: Vec<PublicKey>,
    /// By first address, each network and the place of its client in `keys`. None overlap.
    routes: BTreeMap<IpAddr, (IpNet, usize)>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(deserialize_with = "key")]
    signer: PublicKey,
    minimum_version: u64,
    #[serde(default)]
    client: Vec<Client>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Client {
    #[serde(deserialize_with = "key")]
    key: PublicKey,
    addresses: Vec<Network>,
}

fn key<'de, D: Deserializer<'de>>(text: D) -> Result<PublicKey, D::Error> {
    String::deserialize(text)?.parse().map_err(serde::de::Error::custom)
}

impl Roster {
    /// Reads the file's text.
    pub fn parse(text: &str) -> Result<Self> {
        let File { signer, minimum_version, client: clients } = from_toml(text).map_err(Error::msg)?;
        let (mut seen, mut networks) = (HashSet::new(), Vec::new());
        for (index, Client { key, addresses }) in clients.iter().enumerate() {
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
        Ok(Self { signer, minimum_version, keys: clients.iter().map(|client| client.key).collect(), routes })
    }

    /// The place in `keys` of the client that has `address`.
    pub fn owner(&self, address: IpAddr) -> Option<usize> {
        let (_, (network, index)) = self.routes.range(..=address).next_back()?;
        network.contains(&address).then_some(*index)
    }
}
