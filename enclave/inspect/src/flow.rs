//! One flow: its TLS connection, and what has been learnt from each direction's plaintext.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::net::SocketAddr;

use rules::{Matcher, Protocol, Scan, Traffic};
use sha2::{Digest, Sha256};
use streams::Loss;
use tls::{Connection, Fault, Keys};

use crate::{Finding, Status};

/// What all flows share.
pub(crate) struct Tools {
    pub keys: Keys,
    pub matcher: Matcher,
    pub scratch: Vec<u8>,
}

/// How the host saw a flow end.
#[derive(Clone, Copy)]
pub(crate) struct Ending {
    pub losses: [Option<Loss>; 2],
    pub is_cut_off: bool,
}

pub(crate) struct Flow {
    ends: [SocketAddr; 2],
    pub connection: Connection,
    tallies: [Tally; 2],
    /// Set while a flow that has ended waits for its key.
    pub ending: Option<Ending>,
    /// Whether its connection has been used since it last rested.
    pub is_warm: bool,
    is_abandoned: bool,
}

struct Tally {
    bytes: u64,
    scan: Scan,
    hash: Option<Box<Sha256>>,
}

impl Flow {
    pub(crate) fn new(ends: [SocketAddr; 2], digest: bool) -> Self {
        let tallies = [(); 2].map(|()| Tally { bytes: 0, scan: Scan::default(), hash: digest.then(Box::default) });
        Self { ends, connection: Connection::default(), tallies, ending: None, is_warm: false, is_abandoned: false }
    }

    /// With no `bytes`, it goes on with records that have waited.
    pub(crate) fn feed(&mut self, side: usize, bytes: &[u8], tools: &mut Tools, report: &mut dyn FnMut(Finding)) {
        if self.is_abandoned {
            return;
        }
        self.connection.feed(side, bytes, &tools.keys, &mut tools.scratch, |side, plain| {
            let (tally, ends) = (&mut self.tallies[side], [self.ends[side], self.ends[1 - side]]);
            tally.bytes += plain.len() as u64;
            tally.hash.iter_mut().for_each(|hash| hash.update(plain));
            let traffic = Traffic { protocol: Protocol::Tcp, source: ends[0], destination: ends[1] };
            tools.matcher.scan(&mut tally.scan, &traffic, plain, |rule| {
                report(Finding::Alert { ends, sid: rule.sid, action: rule.action, message: rule.message.clone() });
            });
        });
    }

    /// The memory that depends on its traffic.
    pub(crate) fn heap_bytes(&self) -> usize {
        self.connection.heap_bytes() + self.tallies.iter().map(|tally| tally.scan.heap_bytes()).sum::<usize>()
    }

    /// Frees that memory, and inspects no more.
    pub(crate) fn abandon(&mut self) {
        (self.connection, self.is_abandoned) = (Connection::default(), true);
        self.tallies.iter_mut().for_each(|tally| tally.scan = Scan::default());
    }

    pub(crate) fn finish(&mut self, ending: Ending, report: &mut dyn FnMut(Finding)) {
        for side in 0..2 {
            let (status, tally) = (self.status(side, ending), &mut self.tallies[side]);
            let sha256 = tally.hash.take().map(|hash| hash.finalize().into());
            report(Finding::Flow { ends: [self.ends[side], self.ends[1 - side]], bytes: tally.bytes, status, sha256 });
        }
    }

    /// The first cause counts: a record that is cut off by a gap is the gap's doing.
    fn status(&self, side: usize, ending: Ending) -> Status {
        match (self.connection.verdict(side), ending.losses[side]) {
            _ if self.is_abandoned => Status::OutOfMemory,
            (Err(fault), _) if self.connection.fault(side).is_some() => Status::Tls(fault),
            (_, Some(loss)) => Status::Tcp(loss),
            (Ok(()) | Err(Fault::CutOff), None) if ending.is_cut_off => Status::CaptureCutOff,
            (Err(fault), None) => Status::Tls(fault),
            (Ok(()), None) => Status::Inspected,
        }
    }
}
