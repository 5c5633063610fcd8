//! The word that announces a message.

/// What a message is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// No message yet, or none that exists.
    None = 0,
    /// A call for any thread that claims it.
    Offer = 1,
    /// A call for a fallback thread to claim: the ordinary route.
    Handoff = 2,
    /// A call for the thread that is already at the other end of the slot.
    Call = 3,
    /// A result.
    Reply = 4,
    /// Why there is no result.
    Failure = 5,
}

/// How a conversation goes. The first three have their bits in a header; the others are known to one end.
#[derive(Clone, Copy)]
#[repr(u64)]
pub enum Flag {
    /// The sender polls for the answer, so the receiver should poll too.
    Eager = 1 << 47,
    /// The caller serves no calls, so those that the method makes have to take another slot.
    ServesNoCalls = 1 << 48,
    /// A worker is serving.
    ByWorker = 1 << 49,
    /// Both ends are one thread, in an ordinary SGX or in-process call. Waiting means handing over.
    Direct = 1,
    /// A message has used the window, whose pages are then resident.
    Windowed = 2,
    /// The running method's reply is out, so the slot is no longer its own.
    Replied = 4,
    /// While the reply was announced, a new call counted on this fallback thread, and woke no other.
    OwesWakeUp = 8,
}

/// From the lowest bit: length (32), method (12), kind (3), flags (3), tag (3), turn (11).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header(pub u64);

impl Header {
    /// The flags that travel.
    pub const FLAGS: u64 = Flag::Eager as u64 | Flag::ServesNoCalls as u64 | Flag::ByWorker as u64;
    /// Three bits tell a call from the seven before it. The model checker keeps too few old values for that many.
    const TAGS: u64 = if cfg!(loom) { 2 } else { 8 };
    const TAG_SHIFT: u32 = 50;
    const TURN_SHIFT: u32 = 53;

    /// The header that follows this one.
    #[inline]
    pub fn next(self, kind: Kind, method: u16, len: usize, flags: u64) -> Self {
        let turn = ((self.0 >> Self::TURN_SHIFT) + 1) << Self::TURN_SHIFT;
        Self(turn | flags | (kind as u64) << 44 | u64::from(method & 0xfff) << 32 | u64::from(len as u32))
    }

    /// The flag bits that tie a call to the ticket that will claim it.
    #[inline]
    pub fn tag(ticket: u64) -> u64 {
        (ticket % Self::TAGS) << Self::TAG_SHIFT
    }

    /// Whether `ticket` is the one that claims this call.
    #[inline]
    pub fn is_tagged(self, ticket: u64) -> bool {
        self.0 & Self::tag(Self::TAGS - 1) == Self::tag(ticket)
    }

    /// Whether this is the turn after `last`.
    #[inline]
    pub fn follows(self, last: Self) -> bool {
        self.0.wrapping_sub(last.0 >> Self::TURN_SHIFT << Self::TURN_SHIFT) >> Self::TURN_SHIFT == 1
    }

    /// Whether this is the turn after `last`, and a reply from `method`.
    #[inline(always)]
    pub fn is_reply_after(self, last: Self, method: u16) -> bool {
        const TURN_KIND_METHOD: u64 = u64::MAX << Header::TURN_SHIFT | 0x7fff << 32;
        self.0 & TURN_KIND_METHOD == last.next(Kind::Reply, method, 0, 0).0
    }

    /// Counts the slot's messages.
    #[inline]
    pub fn turn(self) -> usize {
        (self.0 >> Self::TURN_SHIFT) as usize
    }

    /// Bytes of payload.
    #[inline]
    pub fn size(self) -> usize {
        self.0 as u32 as usize
    }

    /// The method that is called, or that replies.
    #[inline]
    pub fn method(self) -> u16 {
        (self.0 >> 32) as u16 & 0xfff
    }

    /// What the message is.
    #[inline]
    pub fn kind(self) -> Kind {
        match (self.0 >> 44) & 7 {
            1 => Kind::Offer,
            2 => Kind::Handoff,
            3 => Kind::Call,
            4 => Kind::Reply,
            5 => Kind::Failure,
            _ => Kind::None,
        }
    }

    /// Whether a flag is set.
    #[inline]
    pub fn has(self, flag: Flag) -> bool {
        self.0 & Self::FLAGS & flag as u64 != 0
    }
}
