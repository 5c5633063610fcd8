//! Addresses and ports as a TOML file gives them.

use alloc::format;
use alloc::string::{String, ToString};
use core::net::IpAddr;
use core::ops::RangeInclusive;
use core::str::FromStr;

use ipnet::IpNet;
use serde::Deserialize;

/// `10.8.0.0/24`, or one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Network(pub IpNet);

/// `443` or `"8000-8099"`.
#[derive(Deserialize)]
#[serde(try_from = "toml::Value")]
pub(crate) struct Ports(pub RangeInclusive<u16>);

impl FromStr for Network {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let network = text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
        network.map(Self).map_err(|_| format!("{text:?} is not an address or a network, such as 10.8.0.0/24"))
    }
}

impl TryFrom<String> for Network {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl TryFrom<toml::Value> for Ports {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let text = match value {
            toml::Value::Integer(port) => port.to_string(),
            toml::Value::String(text) => text,
            other => other.type_str().into(),
        };
        let (first, last) = text.split_once('-').unwrap_or((&text, &text));
        match (first.trim().parse(), last.trim().parse()) {
            (Ok(first), Ok(last)) if first <= last => Ok(Self(first..=last)),
            _ => Err(format!("{text:?} is not a port from 0 to 65535, or a range such as \"8000-8099\"")),
        }
    }
}
