//! What a peer can do to shared memory, in either role.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use enclave_calls::{CallError, Ending};
use enclave_calls_core::boundary::layout::{Demand, Direction, INLINE_WORDS, MAX_WORKERS, Slot};
use enclave_calls_core::boundary::{Inbox, Region, Word};
use enclave_calls_core::error::Fallible;
use enclave_calls_core::interface::{Call, no_such_method};
use enclave_calls_core::protocol::{self, Header, Kind, Link, Role, Side, Watch};
use enclave_calls_core::wire::Message;

use crate::{Script, payload};

const DIRECTIONS: [Direction; 2] = [Direction::Ecall, Direction::Ocall];
/// The liar keeps to the slots that callers take first.
const SLOTS: usize = 2;

/// A slot, by its queue and its index.
pub type SlotId = (Direction, usize);

/// A peer whose moves are mostly honest, so that its lies come at every stage of a call.
pub struct Liar {
    /// Its choices.
    pub script: Script,
    /// Whether it corrupts payloads and words. If not, it still calls and answers at any time.
    pub lies: bool,
    writer: Writer,
    /// The direction of the calls that it makes.
    calls: Direction,
    /// For each slot, the last message that it sent and how much of that is out.
    sending: BTreeMap<(usize, usize), (Header, Vec<u8>, usize)>,
    /// Headers to replay.
    seen: Vec<u64>,
}

/// Lets the liar write with the library's own code.
struct Writer(Region);

impl Liar {
    /// A peer that makes calls in the direction `calls`, and answers the others.
    pub fn new(region: Region, calls: Direction, script: &[u8]) -> Self {
        let (script, writer) = (Script::new(script), Writer(region));
        Self { script, lies: true, writer, calls, sending: BTreeMap::new(), seen: vec![0] }
    }

    /// The shared memory.
    pub fn region(&self) -> &Region {
        &self.writer.0
    }

    /// A slot's words.
    pub fn slot(&self, (direction, index): SlotId) -> &Slot {
        &self.region().queue(direction).slots()[index]
    }

    /// A slot's latest header.
    pub fn header(&self, place: SlotId) -> Header {
        Header(self.slot(place).header.load(SeqCst))
    }

    /// The count of bytes that the sender of a long message has written.
    pub fn written(&self, place: SlotId) -> &Word {
        &self.slot(place).inline.0[0]
    }

    /// Announces a message in turn, and writes its first chunk.
    pub fn start(&mut self, place: SlotId, kind: Kind, method: u16, bytes: Vec<u8>) {
        let (queue, last) = (self.writer.0.queue(place.0), self.header(place));
        queue.head.reach.fetch_max(place.1 as u64 + 1, Relaxed);
        let tag = Header::tag(self.slot(place).claim.ticket.load(Relaxed).wrapping_add(1));
        let link = Link::new(queue, place.1, Role::Caller, last);
        let sent = link.start(kind, method, tag, &Message::of(&bytes));
        self.seen.extend([last.0, link.last().0]);
        self.sending.insert((place.0 as usize, place.1), (link.last(), bytes, sent));
    }

    /// Writes more of the liar's message, or makes room for more of the other side's.
    pub fn stream(&mut self, place: SlotId) {
        let header = self.header(place);
        match self.sending.get_mut(&(place.0 as usize, place.1)).filter(|(ours, ..)| *ours == header) {
            Some((_, bytes, sent)) if *sent < bytes.len() => {
                let link = Link::new(self.writer.0.queue(place.0), place.1, Role::Caller, header);
                let _ = link.push(&self.writer, &Message::of(bytes), 0, sent);
            }
            Some(_) => {}
            None => self.slot(place).waits.read.store(self.written(place).load(SeqCst), SeqCst),
        }
    }

    /// Claims the other side's call and starts to answer it. If the request is not all out yet, it only asks the
    /// sender to skip the rest.
    pub fn respond(&mut self, place: SlotId, kind: Kind, bytes: Vec<u8>) {
        let (header, slot) = (self.header(place), self.slot(place));
        if header.size() > INLINE_WORDS * 8 && self.written(place).load(SeqCst) < header.size() as u64 {
            return slot.waits.read.store(header.size() as u64, SeqCst);
        }
        slot.claim.ticket.fetch_add((header.kind() != Kind::Call).into(), SeqCst);
        self.start(place, kind, header.method(), bytes);
    }

    /// The message in a slot, which has to fit in the window.
    pub fn read(&self, place: SlotId) -> Vec<u8> {
        let (link, mut inbox) =
            (Link::new(self.region().queue(place.0), place.1, Role::Caller, self.header(place)), <Inbox>::default());
        protocol::receive(&self.writer, &link, &mut inbox)
            .expect("the message is sound")
            .expect("the message is whole");
        inbox.bytes().to_vec()
    }

    /// Makes a call in some slot of its own queue, and returns the slot's index.
    pub fn call(&mut self) -> usize {
        let (index, kind) = (self.script.below(SLOTS), self.script.pick(&[Kind::Offer, Kind::Offer, Kind::Handoff]));
        self.request((self.calls, index), kind);
        index
    }

    /// Makes a call in a slot where the other side waits for an answer, and returns that slot.
    pub fn nest(&mut self) -> SlotId {
        let place = self.waiting_place();
        self.request(place, Kind::Call);
        place
    }

    /// Makes one move.
    pub fn step(&mut self) {
        let place = self.waiting_place();
        match self.script.below(16) {
            0..=7 => self.answer(place),
            8 => _ = self.call(),
            9 => _ = self.nest(),
            10 if self.lies => {
                let old = self.seen[self.seen.len() - 1 - self.script.below(self.seen.len().min(8))];
                self.slot(place).header.store(old, SeqCst);
            }
            11 if self.lies => self.poke_slot(place),
            12 if self.lies => self.poke_control(),
            13 => self.change_mood(place),
            _ => places().for_each(|place| self.stream(place)),
        }
    }

    fn request(&mut self, place: SlotId, kind: Kind) {
        let method = payload::method(&mut self.script, self.calls);
        let bytes = payload::request(&mut self.script, self.calls, method);
        let bytes = self.perhaps_corrupted(bytes);
        self.start(place, kind, method, bytes);
        self.perhaps_stream(place);
    }

    fn answer(&mut self, place: SlotId) {
        if !self.is_called(place) {
            return places().for_each(|place| self.stream(place));
        }
        let (method, direction) = (self.header(place).method(), DIRECTIONS[1 - self.calls as usize]);
        let (kind, bytes) = match self.script.once_in(8) {
            true => (Kind::Failure, payload::report(&mut self.script)),
            false => (Kind::Reply, payload::reply(&mut self.script, direction, method)),
        };
        let bytes = self.perhaps_corrupted(bytes);
        self.respond(place, kind, bytes);
        self.perhaps_stream(place);
    }

    fn perhaps_corrupted(&mut self, mut bytes: Vec<u8>) -> Vec<u8> {
        if self.lies && self.script.once_in(5) {
            payload::corrupt(&mut self.script, &mut bytes);
        }
        bytes
    }

    fn perhaps_stream(&mut self, place: SlotId) {
        if !self.script.once_in(3) {
            self.stream(place);
        }
    }

    /// Whether the slot holds a call from the other side.
    pub fn is_called(&self, place: SlotId) -> bool {
        let header = self.header(place);
        let is_ours = self.sending.get(&(place.0 as usize, place.1)).is_some_and(|(ours, ..)| *ours == header);
        !is_ours && matches!(header.kind(), Kind::Offer | Kind::Handoff | Kind::Call)
    }

    /// Whether the slot holds a message of the liar's that is not all out.
    fn is_unfinished(&self, place: SlotId) -> bool {
        let sending = self.sending.get(&(place.0 as usize, place.1));
        sending.is_some_and(|(ours, bytes, sent)| *ours == self.header(place) && *sent < bytes.len())
    }

    /// Mostly a slot where the other side waits, if there is one.
    fn waiting_place(&mut self) -> SlotId {
        let called: Vec<_> = places().filter(|&place| self.is_called(place) || self.is_unfinished(place)).collect();
        let any = called.is_empty() || self.script.once_in(8);
        self.script.pick(&if any { places().collect() } else { called })
    }

    /// Says whether it sleeps or polls, whether calls are waiting, and how it would like OCALLs to travel.
    fn change_mood(&mut self, place: SlotId) {
        let [waiting, polling, demand, hint] = [3, 2, 2, 3].map(|count| self.script.below(count) as u64);
        let (control, role) =
            (self.region().control(), if place.0 == self.calls { Role::Caller } else { Role::Callee });
        self.slot(place).waits.ends[role as usize].0.store(waiting, SeqCst);
        control.queues[1 - self.calls as usize].polling.store(polling, SeqCst);
        control.demand.for_slots.store(demand, SeqCst);
        control.ocall_hints.0[..3].iter().for_each(|word| word.store(hint, SeqCst));
    }

    fn poke_slot(&mut self, (direction, index): SlotId) {
        let Slot { header, inline, held, claim, waits, .. } = &self.writer.0.queue(direction).slots()[index];
        let [first, second, ..] = &inline.0;
        let [near, far] = waits.ends.each_ref().map(|end| &end.0);
        let words = [header, header, first, first, second, held, &claim.ticket, &claim.thread, near, far, &waits.read];
        let word = self.script.pick(&words);
        word.store(self.script.word(word.load(SeqCst)), SeqCst);
    }

    fn poke_control(&mut self) {
        let control = self.writer.0.control();
        let (settings, head) = (&control.settings, &control.queues[self.script.below(2)]);
        let thread = &head.threads.0[self.script.pick(&[0, MAX_WORKERS])];
        if self.script.once_in(8) {
            // Polling for as long as the honest side allows would only make a run slow.
            let word = self.script.pick(&[&settings.pickup_retries, &settings.reply_retries, &settings.worker_retries]);
            return word.store(self.script.below(64) as u64, SeqCst);
        }
        let Demand { for_slots, for_entry, saturated, ticks } = &*control.demand;
        let words: [&[&Word]; 5] = [
            &[&settings.phase, &settings.message_limit, &settings.task_limit, &settings.workers, &settings.threads],
            &[&head.slot_count, &head.reach, &head.polling, &head.polling, &head.make_room, &head.fallback.0.0],
            &[&thread.wait.0, &thread.activity, &thread.id, &control.reactor.0.0, &control.task_events.0.0],
            &[for_slots, for_entry, saturated, ticks, &head.next_slot],
            &[
                &control.exit_report.0[0],
                &control.exit_report.0[1],
                &control.ocall_hints.0[0],
                &control.ocall_hints.0[1],
            ],
        ];
        let word = self.script.pick(&words.concat());
        word.store(self.script.word(word.load(SeqCst)), SeqCst);
    }
}

/// The slots that a liar uses.
pub fn places() -> impl Iterator<Item = SlotId> {
    DIRECTIONS.into_iter().flat_map(|direction| (0..SLOTS).map(move |index| (direction, index)))
}

impl Side for Writer {
    fn region(&self) -> &Region {
        &self.0
    }

    fn message_limit(&self) -> usize {
        usize::MAX
    }

    fn dispatch(&self, _: &Link<'_>, _: Call<'_>) -> Fallible {
        Err(no_such_method())
    }

    fn check(&self) -> Fallible {
        Ok(())
    }

    fn wait(&self, _: &Link<'_>, _: Watch<'_>) -> Fallible {
        unreachable!("a liar never waits")
    }

    fn wake(&self, _: &Word) {}

    fn end(&self, cause: Ending) -> Box<CallError> {
        cause.after_starting()
    }
}
