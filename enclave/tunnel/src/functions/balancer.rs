//! LB: each new flow to a service's address goes to the next of its targets, and the replies seem to be the service's.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::net::IpAddr;
use core::num::NonZeroUsize;
use core::{fmt, mem};

use lru::LruCache;
use serde::Deserialize;

use crate::packet::{Direction, Flow, Packet};

const MOST_FLOWS: NonZeroUsize = NonZeroUsize::new(1 << 15).unwrap();

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    service: IpAddr,
    targets: Vec<IpAddr>,
}

pub struct Balancer {
    service: IpAddr,
    targets: Vec<IpAddr>,
    turn: usize,
    /// The target of each flow, as the application sees it.
    assigned: LruCache<Flow, IpAddr>,
}

impl Balancer {
    pub fn new(Settings { service, targets }: Settings) -> Result<Self, String> {
        match targets.iter().find(|target| target.is_ipv4() != service.is_ipv4()) {
            Some(target) => Err(format!("the target {target} is not of the IP version of the service {service}")),
            None if targets.is_empty() => Err("`targets` is empty; give at least one address".into()),
            None => Ok(Self { service, targets, turn: 0, assigned: LruCache::new(MOST_FLOWS) }),
        }
    }

    /// Connections outlive a configuration.
    pub fn inherit(&mut self, old: &mut Self) {
        if self.service == old.service {
            mem::swap(&mut self.assigned, &mut old.assigned);
            self.turn = old.turn % self.targets.len();
        }
    }

    pub fn steer(&mut self, packet: &mut Packet<'_>) {
        let (remote, mut served) = (packet.flow.remote.ip(), packet.flow);
        served.remote.set_ip(self.service);
        let assigned = self.assigned.get(&served).copied();
        match packet.direction {
            Direction::In if assigned == Some(remote) => packet.flow = served,
            Direction::Out if remote == self.service => {
                // A connection stays with its target, even one that a new configuration no longer lists.
                let is_under_way = packet.tcp.as_ref().is_some_and(|tcp| tcp.ack());
                let kept = assigned.filter(|target| is_under_way || self.targets.contains(target));
                packet.flow.remote.set_ip(kept.unwrap_or_else(|| self.assign(served)));
            }
            // The application now speaks to the target itself from the same port, and the replies are its own.
            Direction::Out if assigned == Some(remote) => _ = self.assigned.pop(&served),
            _ => {}
        }
    }

    fn assign(&mut self, flow: Flow) -> IpAddr {
        let target = self.targets[self.turn];
        self.turn = (self.turn + 1) % self.targets.len();
        self.assigned.put(flow, target);
        target
    }
}

impl fmt::Display for Balancer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to {:?}", self.service, self.targets)
    }
}
