//! The part of a rule that names a protocol, addresses and ports.

use alloc::collections::BTreeMap;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::net::{IpAddr, SocketAddr};
use core::ops::RangeInclusive;

use ipnet::IpNet;
use serde::Deserialize;

use crate::Problem;

/// Bounds the stack that a set needs.
const MOST_NESTING: usize = 16;
/// Bounds the time that a set needs, as variables can double it at each step.
const MOST_MEMBERS: usize = 65_536;

/// What an IP packet carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// TCP.
    Tcp,
    /// UDP.
    Udp,
    /// ICMP, of either IP version.
    Icmp,
    /// In a rule, any protocol. In traffic, none of the others.
    #[serde(skip)]
    Ip,
}

/// Where a stream or packet goes. A protocol without ports has port 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Traffic {
    /// Its protocol.
    pub protocol: Protocol,
    /// Its sender.
    pub source: SocketAddr,
    /// Its receiver.
    pub destination: SocketAddr,
}

/// The traffic that a rule is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    protocol: Protocol,
    source: End,
    destination: End,
    either_way: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct End(Set<IpNet>, Set<RangeInclusive<u16>>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Set<T> {
    Any,
    One(T),
    Not(Arc<Self>),
    /// What is in any plain member, if there is one, and is ruled out by no negated member. The members of an
    /// inner list count as its own.
    List(Arc<[Self]>),
}

/// The sets that `var`, `ipvar` and `portvar` have named. `any` is a set of both kinds.
#[derive(Default)]
pub(crate) struct Variables {
    addresses: BTreeMap<String, Set<IpNet>>,
    ports: BTreeMap<String, Set<RangeInclusive<u16>>>,
}

impl Header {
    /// Whether `traffic` fits.
    pub fn admits(&self, traffic: &Traffic) -> bool {
        let goes = |from, to| self.source.admits(from) && self.destination.admits(to);
        (self.protocol == Protocol::Ip || self.protocol == traffic.protocol)
            && (goes(traffic.source, traffic.destination)
                || self.either_way && goes(traffic.destination, traffic.source))
    }

    pub(crate) fn parse(words: &[&str], variables: &Variables) -> Result<Self, Problem> {
        let &[protocol, source, source_ports, arrow, destination, destination_ports] = words else {
            return Err(Problem::new(&words.join(" "), "is not of the form `tcp ADDRESS PORT -> ADDRESS PORT`"));
        };
        let end = |addresses, ports| Ok(End(variables.addresses(addresses)?, variables.ports(ports)?));
        Ok(Self {
            protocol: match protocol {
                "tcp" => Protocol::Tcp,
                "udp" => Protocol::Udp,
                "icmp" => Protocol::Icmp,
                "ip" => Protocol::Ip,
                _ => return Err(Problem::new(protocol, "is not a supported protocol; use tcp, udp, icmp or ip")),
            },
            source: end(source, source_ports)?,
            destination: end(destination, destination_ports)?,
            either_way: match arrow {
                "->" => false,
                "<>" => true,
                _ => return Err(Problem::new(arrow, "is not a direction; use -> or <>")),
            },
        })
    }
}

impl End {
    fn admits(&self, end: SocketAddr) -> bool {
        self.0.holds(&|network| network.contains(&end.ip())) && self.1.holds(&|ports| ports.contains(&end.port()))
    }
}

impl Variables {
    pub(crate) fn define(&mut self, name: &str, value: &str) -> Result<(), Problem> {
        let (addresses, ports) = (self.addresses(value), self.ports(value));
        self.addresses.remove(name);
        self.ports.remove(name);
        self.addresses.extend(addresses.clone().map(|set| (name.to_string(), set)));
        self.ports.extend(ports.clone().map(|set| (name.to_string(), set)));
        ports.map(drop).or(addresses.map(drop))
    }

    fn addresses(&self, text: &str) -> Result<Set<IpNet>, Problem> {
        Set::parse(text, &self.addresses, MOST_NESTING, &|text| {
            let network = text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from));
            network.ok_or_else(|| Problem::new(text, "is not an address such as 10.0.0.1, 10.0.0.0/8 or any"))
        })
    }

    fn ports(&self, text: &str) -> Result<Set<RangeInclusive<u16>>, Problem> {
        Set::parse(text, &self.ports, MOST_NESTING, &|text| {
            let (low, high) = text.split_once(':').unwrap_or((text, text));
            let bound = |text: &str, open| if text.is_empty() { Some(open) } else { text.parse().ok() };
            match (bound(low, 0), bound(high, u16::MAX)) {
                (Some(low), Some(high)) if low <= high && text.len() > usize::from(text == ":") => Ok(low..=high),
                _ => Err(Problem::new(text, "is not a port from 0 to 65535, a range such as 80:90, or any")),
            }
        })
    }
}

impl<T: Clone> Set<T> {
    fn holds(&self, test: &impl Fn(&T) -> bool) -> bool {
        match self {
            Self::Any => true,
            Self::One(member) => test(member),
            Self::Not(set) => !set.holds(test),
            Self::List(_) => {
                let is_plain = |set: &Self| !matches!(set, Self::Not(_));
                (self.has_member(&|set| is_plain(set) && set.holds(test)) || !self.has_member(&is_plain))
                    && !self.has_member(&|set| !is_plain(set) && !set.holds(test))
            }
        }
    }

    /// Looks through inner lists. They are not copied flat, as many rules can share one long variable.
    fn has_member(&self, fits: &impl Fn(&Self) -> bool) -> bool {
        match self {
            Self::List(sets) => sets.iter().any(|set| set.has_member(fits)),
            member => fits(member),
        }
    }

    /// How many members it has, if it nests no deeper than `depth`.
    fn size(&self, depth: usize) -> Option<usize> {
        match self {
            Self::Any | Self::One(_) => Some(1),
            Self::Not(set) => set.size(depth.checked_sub(1)?),
            Self::List(sets) => sets.iter().try_fold(0, |sum, set| {
                Some(sum + set.size(depth.checked_sub(1)?)?).filter(|&sum| sum <= MOST_MEMBERS)
            }),
        }
    }

    fn parse(
        text: &str,
        variables: &BTreeMap<String, Self>,
        depth: usize,
        member: &impl Fn(&str) -> Result<T, Problem>,
    ) -> Result<Self, Problem> {
        let text = text.trim();
        let too_large = || Problem::new(text, "nests more than 16 deep or has more than 65,536 members");
        let inner = |text| Self::parse(text, variables, depth.checked_sub(1).ok_or_else(too_large)?, member);
        if let Some(name) = text.strip_prefix('$') {
            let cause = "is not defined; put a line such as `ipvar NAME 10.0.0.0/8` or `portvar NAME 443` before it";
            return variables.get(name).cloned().ok_or_else(|| Problem::new(text, cause));
        }
        let set = if text == "any" {
            Self::Any
        } else if let Some(negated) = text.strip_prefix('!') {
            match inner(negated)? {
                Self::Any => return Err(Problem::new(text, "rules out everything")),
                set => Self::Not(Arc::new(set)),
            }
        } else if let Some(list) = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')) {
            Self::List(split_outside_brackets(list, |each| each == ',').map(inner).collect::<Result<_, _>>()?)
        } else {
            Self::One(member(text)?)
        };
        set.size(depth).map(|_| set).ok_or_else(too_large)
    }
}

/// The words of a header. A list is one word, though it may hold spaces.
pub(crate) fn words(text: &str) -> Vec<&str> {
    split_outside_brackets(text, char::is_whitespace).filter(|word| !word.is_empty()).collect()
}

fn split_outside_brackets(text: &str, separates: fn(char) -> bool) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    text.split(move |each| {
        depth += isize::from(each == '[') - isize::from(each == ']');
        depth == 0 && separates(each)
    })
}
