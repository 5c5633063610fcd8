//! IDPS: Snort rules over each TCP stream, and over each packet of other protocols.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::num::NonZeroUsize;
use core::{fmt, mem};

use etherparse::TcpSlice;
use lru::LruCache;
use rules::{Action, Matcher, Rule, Scan, Traffic};

use super::connection::Connection;
use crate::packet::{Direction, Flow, Packet};
use crate::report::{Event, Reason, Report};

const MOST_CONNECTIONS: NonZeroUsize = NonZeroUsize::new(1 << 13).unwrap();
/// For bytes that wait behind a hole or for a key.
const MOST_HELD_BYTES: usize = 32 << 20;
const PROBLEMS_SHOWN: usize = 20;

pub struct Detector {
    matcher: Matcher,
    table: Table,
}

/// What outlives a configuration.
struct Table {
    open: LruCache<(Flow, Claim), Box<Connection>>,
    held: usize,
    /// Connections that a rule has stopped, each with the first sequence numbers that it had.
    stopped: LruCache<Flow, [Option<u32>; 2]>,
    /// Counts the changes of rules.
    edition: u64,
    plaintext: Vec<u8>,
}

/// How a connection stands to its addresses and ports.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Claim {
    Holder,
    /// A SYN for those of another connection. It may be a stray, so it takes them only once it is answered.
    Rival,
}

/// Matches the bytes of one flow, and notes whether a rule calls for a drop.
pub struct Inspector<'a> {
    matcher: &'a Matcher,
    flow: Flow,
    report: &'a mut Report,
    is_intrusion: bool,
}

impl Detector {
    /// A rule that cannot be followed exactly fails the whole file: a client must not run less than was signed.
    pub fn new(text: &str) -> Result<Self, String> {
        let parsed = rules::parse(text);
        if !parsed.problems.is_empty() {
            let lines = parsed.problems.iter().take(PROBLEMS_SHOWN).map(|problem| format!("\n  {problem}"));
            return Err(format!("{} of its rules cannot be used:{}", parsed.problems.len(), String::from_iter(lines)));
        }
        if parsed.rules.is_empty() {
            return Err("it has no rules".into());
        }
        let (open, stopped) = (LruCache::unbounded(), LruCache::new(MOST_CONNECTIONS));
        let table = Table { open, held: 0, stopped, edition: 0, plaintext: Vec::new() };
        Ok(Self { matcher: Matcher::new(parsed.rules).map_err(|error| error.to_string())?, table })
    }

    pub fn inherit(&mut self, old: &mut Self) {
        mem::swap(&mut self.table, &mut old.table);
        if self.matcher.rules() == old.matcher.rules() {
            mem::swap(&mut self.matcher, &mut old.matcher);
        } else {
            self.table.edition += 1;
        }
    }

    pub fn judge(&mut self, packet: &Packet<'_>, keys: Option<&tls::Keys>, report: &mut Report) -> Result<(), Reason> {
        let (table, flow) = (&mut self.table, packet.flow);
        let mut inspector = Inspector { matcher: &self.matcher, flow, report, is_intrusion: false };
        let Some(tcp) = &packet.tcp else {
            inspector.scan(&mut Scan::default(), packet.direction, packet.payload, |_| true);
            return if inspector.is_intrusion { Err(Reason::Intrusion) } else { Ok(()) };
        };
        // The receiver would ignore it, and take other bytes in its place.
        if !packet.has_true_checksum() {
            return Err(Reason::Malformed);
        }
        let claim = if tcp.syn() { table.settle(flow, packet.direction, tcp) } else { Claim::Holder };
        if claim == Claim::Holder && table.stopped.get(&flow).is_some() {
            // A peer that still has the stopped connection answers a new SYN with an ACK, and is then reset.
            let is_challenge = !tcp.syn() && !tcp.fin() && table.open.contains(&(flow, Claim::Rival));
            let may_pass = packet.payload.is_empty() && (tcp.rst() || is_challenge);
            return if may_pass { Ok(()) } else { Err(Reason::Intrusion) };
        }
        let key = (flow, claim);
        let connection = table.open.get_or_insert_mut(key, || Connection::new(keys.is_some()).into());
        table.held -= connection.held();
        connection.follow_edition(table.edition);
        let outcome = connection.take(packet, tcp, keys, &mut table.plaintext, &mut inspector);
        table.held += connection.held();
        let outcome = if inspector.is_intrusion {
            if claim == Claim::Holder {
                table.stopped.put(flow, connection.origins());
            }
            table.close(&key);
            Err(Reason::Intrusion)
        } else {
            if connection.is_over() {
                table.open.demote(&key);
            }
            outcome
        };
        table.trim(report);
        outcome
    }
}

impl Table {
    /// Which connection a SYN or a SYN-ACK belongs to. The answer to a rival makes it the holder.
    fn settle(&mut self, flow: Flow, direction: Direction, syn: &TcpSlice<'_>) -> Claim {
        let (holder, rival) = ((flow, Claim::Holder), (flow, Claim::Rival));
        if syn.ack() {
            if self.open.peek(&rival).is_some_and(|rival| rival.is_answered(direction, syn.acknowledgment_number())) {
                self.stopped.pop(&flow);
                self.close(&holder);
                self.open.pop(&rival).map(|connection| self.open.put(holder, connection));
            }
            return Claim::Holder;
        }
        let is_other =
            |origins: [Option<u32>; 2]| origins[direction as usize] != Some(syn.sequence_number().wrapping_add(1));
        let origins = |key| self.open.peek(key).map(|connection| connection.origins());
        if !self.stopped.peek(&flow).copied().or(origins(&holder)).is_some_and(is_other) {
            return Claim::Holder;
        }
        if origins(&rival).is_some_and(is_other) {
            self.close(&rival);
        }
        Claim::Rival
    }

    fn close(&mut self, key: &(Flow, Claim)) -> Option<Box<Connection>> {
        self.open.pop(key).inspect(|connection| self.held -= connection.held())
    }

    /// A connection that is forgotten goes on, and is matched from its next segment.
    fn trim(&mut self, report: &mut Report) {
        while self.open.len() > MOST_CONNECTIONS.get() || self.held > MOST_HELD_BYTES {
            let Some((&idlest, _)) = self.open.peek_lru() else { return };
            if self.close(&idlest).is_some_and(|connection| connection.is_decrypting() && !connection.is_over()) {
                report.uninspected(idlest.0, "IDPS was full, and this connection had been idle the longest");
            }
        }
    }
}

impl Inspector<'_> {
    /// Goes on through `bytes`, and heeds the rules that `counts`.
    pub fn scan(&mut self, scan: &mut Scan, direction: Direction, bytes: &[u8], counts: impl Fn(&Rule) -> bool) {
        let protocol = self.flow.named_protocol();
        let (source, destination) = direction.orient(self.flow.local, self.flow.remote);
        self.matcher.scan(scan, &Traffic { protocol, source, destination }, bytes, |rule| {
            if counts(rule) {
                let dropped = rule.action == Action::Drop;
                self.is_intrusion |= dropped;
                self.report.counters.alerts += 1;
                let (sid, message) = (rule.sid, &rule.message);
                self.report.log(|| Event::Alert { sid, message: message.clone(), source, destination, dropped });
            }
        });
    }

    pub fn is_intrusion(&self) -> bool {
        self.is_intrusion
    }

    pub fn uninspected(&mut self, reason: impl fmt::Display) {
        self.report.uninspected(self.flow, reason);
    }
}

impl fmt::Display for Detector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rules: {}", self.matcher.rules().len())
    }
}
