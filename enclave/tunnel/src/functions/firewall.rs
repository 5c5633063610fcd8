//! FW: the first rule that fits a packet decides. Rules name the local and the remote end, so one serves both ways.

use alloc::vec::Vec;
use core::fmt;

use rules::Protocol;
use serde::Deserialize;

use crate::network::{Network, Ports};
use crate::packet::{Direction, Packet};
use crate::report::Reason;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Firewall {
    #[serde(default)]
    rules: Vec<Rule>,
    /// For a packet that no rule fits.
    #[serde(default)]
    default: Action,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    action: Action,
    direction: Option<Direction>,
    protocol: Option<Protocol>,
    local: Option<Network>,
    local_port: Option<Ports>,
    remote: Option<Network>,
    remote_port: Option<Ports>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Allow,
    #[default]
    Drop,
}

impl Firewall {
    pub fn judge(&self, packet: &Packet<'_>) -> Result<(), Reason> {
        let protocol = packet.flow.named_protocol();
        match self.rules.iter().find(|rule| rule.fits(packet, protocol)).map_or(self.default, |rule| rule.action) {
            Action::Allow => Ok(()),
            Action::Drop => Err(Reason::Firewall),
        }
    }
}

impl Rule {
    fn fits(&self, packet: &Packet<'_>, protocol: Protocol) -> bool {
        let has_ports = matches!(protocol, Protocol::Tcp | Protocol::Udp);
        let ends = [
            (&self.remote, &self.remote_port, &packet.flow.remote),
            (&self.local, &self.local_port, &packet.flow.local),
        ];
        self.direction.is_none_or(|direction| direction == packet.direction)
            && self.protocol.is_none_or(|own| own == protocol)
            && ends.into_iter().all(|(network, ports, end)| {
                ports.as_ref().is_none_or(|ports| has_ports && ports.0.contains(&end.port()))
                    && network.as_ref().is_none_or(|network| network.0.contains(&end.ip()))
            })
    }
}

impl fmt::Display for Firewall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let default = match self.default {
            Action::Allow => "allow",
            Action::Drop => "drop",
        };
        write!(f, "rules: {}, then {default}", self.rules.len())
    }
}
