//! The client's side of the protocol: it gets a session, renews it, and notices when the server is gone.

use noise_channel::{Initiator, PublicKey, SecretKey};

use super::{Datagram, Evidence, HELLO, Hello, Millis, PURPOSE, Session, Welcome, decode, encode};
use crate::batch::{Batch, SERVER};
use crate::report::{Event, Reason, Report};

const RENEW_AFTER: Millis = 120_000;
/// The host's clock may stand still, so keys also wear out by use.
const RENEW_AFTER_MESSAGES: u64 = 1 << 24;
/// Twice that, and they are not used again.
const MOST_MESSAGES: u64 = 2 * RENEW_AFTER_MESSAGES;
/// After this much silence, the client asks for a sign of life. That also keeps a NAT's mapping.
const PROBE_AFTER: Millis = 2_000;
const PROBE_EVERY: Millis = 1_000;
const GIVE_UP_AFTER: Millis = 5_000;
const FIRST_RETRY: Millis = 500;
const LONGEST_RETRY: Millis = 4_000;

pub struct Dialer {
    key: SecretKey,
    evidence: Option<Evidence>,
    /// The piece of that which the server has asked for.
    wanted: Option<usize>,
    server: PublicKey,
    /// The last one sent.
    hello: Hello,
    handshake: Option<Initiator>,
    /// Handshakes since the last session, and when the next may go.
    attempts: u32,
    retry_at: Millis,
    is_outdated: bool,
    current: Option<Session>,
    /// For packets that were on their way when the session was renewed.
    previous: Option<Session>,
    heard_at: Millis,
    probed_at: Millis,
    /// The last news of the link, so that the log does not repeat it.
    news: Option<Event>,
}

impl Dialer {
    pub fn new(
        (key, evidence): (SecretKey, Option<Evidence>),
        server: PublicKey,
        signer: PublicKey,
        version: u64,
    ) -> Self {
        Self {
            key,
            evidence,
            wanted: None,
            server,
            hello: Hello { time: 0, signer, version },
            handshake: None,
            attempts: 0,
            retry_at: 0,
            is_outdated: true,
            current: None,
            previous: None,
            heard_at: 0,
            probed_at: 0,
            news: None,
        }
    }

    pub fn is_connected(&self) -> bool {
        self.news == Some(Event::Connected)
    }

    /// Has the next tick tell the server, in a new handshake.
    pub fn announce(&mut self, version: u64) {
        (self.hello.version, self.is_outdated, self.handshake, self.retry_at) = (version, true, None, 0);
    }

    pub fn send(&mut self, packet: &[u8], output: &mut Batch) -> Result<(), Reason> {
        let session = self.current.as_mut().filter(|session| session.messages() < MOST_MESSAGES);
        session.ok_or(Reason::NoSession)?.seal(packet, SERVER, output)
    }

    /// The packet in `datagram`, which is empty if there is none. It is put in the room of `scratch`.
    pub fn receive<'a>(
        &mut self,
        now: Millis,
        datagram: &[u8],
        scratch: &'a mut Batch,
        output: &mut Batch,
        report: &mut Report,
    ) -> Result<&'a [u8], Reason> {
        let sealed = match Datagram::parse(datagram)? {
            Datagram::Hello(_) => return Err(Reason::Malformed),
            Datagram::Welcome(message) => return self.welcome(now, message, output, report).map(|()| &[][..]),
            Datagram::Data(sealed) => sealed,
        };
        match (&mut self.current, &mut self.previous) {
            (Some(session), _) if session.id == sealed.session => {
                let is_first = self.heard_at < session.born;
                let packet = session.open(&sealed, scratch)?;
                self.heard_at = now.max(session.born);
                if is_first {
                    report.counters.handshakes += 1;
                    self.tell(Event::Connected, report);
                }
                Ok(packet)
            }
            (_, Some(session)) if session.id == sealed.session => session.open(&sealed, scratch),
            _ => Err(Reason::Forged),
        }
    }

    fn welcome(&mut self, now: Millis, message: &[u8], output: &mut Batch, report: &mut Report) -> Result<(), Reason> {
        let (channel, payload) =
            self.handshake.take().ok_or(Reason::Forged)?.finish(message).map_err(|(kept, _)| {
                self.handshake = kept;
                Reason::Forged
            })?;
        (self.attempts, self.wanted) = (0, None);
        match decode::<Welcome>(&payload)? {
            Welcome::Evidence(from) => {
                (self.wanted, self.retry_at) = (Some(from), 0);
                Ok(())
            }
            Welcome::Session(id) => {
                self.previous = self.current.replace(Session::new(id, channel, now));
                (self.is_outdated, self.heard_at, self.probed_at) = (false, 0, now);
                // The server sends nothing under the new keys until it has seen them used.
                self.send(&[], output)
            }
            Welcome::Refused(reason) => {
                self.retry_at = now.saturating_add(LONGEST_RETRY);
                self.tell(Event::Refused(reason), report);
                Ok(())
            }
        }
    }

    pub fn tick(&mut self, now: Millis, output: &mut Batch, report: &mut Report) {
        if let Some(session) = &self.current {
            let silence = now.saturating_sub(self.heard_at.max(session.born));
            self.is_outdated |= silence >= GIVE_UP_AFTER
                || now.saturating_sub(session.born) >= RENEW_AFTER
                || session.messages() >= RENEW_AFTER_MESSAGES;
            if silence >= PROBE_AFTER && now.saturating_sub(self.probed_at) >= PROBE_EVERY {
                self.probed_at = now;
                report.counters.count(self.send(&[], output));
            }
        }
        if self.is_outdated && now >= self.retry_at {
            if self.attempts == 3 {
                self.tell(Event::Silent, report);
            }
            self.retry_at = now.saturating_add(LONGEST_RETRY.min(FIRST_RETRY << self.attempts.min(8)));
            self.attempts = self.attempts.saturating_add(1);
            self.hello.time = now.max(self.hello.time.saturating_add(1));
            let mut payload = encode(&self.hello);
            payload.extend(self.evidence.iter().flat_map(|evidence| encode(&evidence.piece(self.wanted))));
            // This fails only if the processor has no random number just now, and then the retry is soon enough.
            if let Ok((handshake, message)) = Initiator::start(PURPOSE, &self.key, &self.server, &payload) {
                self.handshake = Some(handshake);
                output.push(SERVER, &[&HELLO, &message[..]].concat());
            }
        }
    }

    fn tell(&mut self, news: Event, report: &mut Report) {
        if self.news.as_ref() != Some(&news) {
            report.log(|| news.clone());
            self.news = Some(news);
        }
    }
}
