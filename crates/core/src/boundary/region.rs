//! Turns an address from the other side into checked parts.

use alloc::boxed::Box;
use core::mem::size_of;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use super::layout::{Control, Direction, MAX_SLOTS, QueueHead, Slot, ThreadState, WINDOW_WORDS};
use super::word::check_range;
use super::{Word, clamp};

const PAGE: usize = 4096;

/// The number of slots in each direction, which fixes where everything in a region lies.
#[derive(Clone, Copy, Debug)]
pub struct Geometry(pub [usize; 2]);

impl Geometry {
    /// Bytes of the whole region.
    pub fn size(self) -> usize {
        self.window(Direction::Ocall, self.0[1]).start
    }

    /// The bytes of the region that are one slot's window.
    pub fn window(self, direction: Direction, index: usize) -> Range<usize> {
        let first = self.slot(Direction::Ocall, self.0[1]).next_multiple_of(PAGE);
        let start = first + self.ordinal(direction, index) * WINDOW_WORDS * 8;
        start..start + WINDOW_WORDS * 8
    }

    fn slot(self, direction: Direction, index: usize) -> usize {
        size_of::<Control>() + self.ordinal(direction, index) * size_of::<Slot>()
    }

    fn ordinal(self, direction: Direction, index: usize) -> usize {
        direction as usize * self.0[0] + index
    }
}

/// The slots of one direction.
pub struct Queue<'a> {
    /// The words about its threads.
    pub head: &'a QueueHead,
    slots: &'a [Slot],
    windows: &'a [Word],
}

impl<'a> Queue<'a> {
    /// All slots.
    #[inline]
    pub fn slots(&self) -> &'a [Slot] {
        self.slots
    }

    /// The slots that the caller says it has used, and at least the first.
    #[inline]
    pub fn used_slots(&self) -> &'a [Slot] {
        &self.slots[..clamp(self.head.reach.load(Relaxed).max(1) as usize, self.slots.len())]
    }

    /// The window of slot `index`.
    #[inline(always)]
    pub fn window(&self, index: usize) -> &'a [Word] {
        &self.windows[index * WINDOW_WORDS..][..WINDOW_WORDS]
    }

    /// The state of thread `number`, which may come from the other side.
    #[inline]
    pub fn thread(&self, number: usize) -> &'a ThreadState {
        let threads = &self.head.threads.0;
        &threads[clamp(number, threads.len() - 1)]
    }

    /// Whether a worker says that it is polling.
    #[inline]
    pub fn is_polled(&self) -> bool {
        self.head.polling.load(Relaxed) != 0
    }
}

/// The memory that host and enclave share.
pub struct Region {
    // `'static` stands for "while `_owner` lives". Accessors shorten it to a borrow of the region.
    control: &'static Control,
    queues: [Queue<'static>; 2],
    _owner: Box<dyn Send + Sync>,
}

impl Region {
    /// Checks the region at `address`, reading its geometry once. `is_shared` says whether an address and a
    /// length lie wholly in memory that the other side may own.
    ///
    /// # Safety
    /// Any range that `is_shared` accepts stays mapped while `owner` lives, and is no Rust object of this side.
    pub unsafe fn open(
        address: usize,
        is_shared: impl Fn(usize, usize) -> bool,
        owner: Box<dyn Send + Sync>,
    ) -> Option<Self> {
        let check = |len| check_range(address, len, PAGE, &is_shared);
        check(size_of::<Control>())?;
        // SAFETY: the range was just checked, and any bytes are a valid `Control`, which is all atomics.
        let control = unsafe { &*(address as *const Control) };
        let counts = [0, 1].map(|direction| control.queues[direction].slot_count.load(Relaxed) as usize);
        if !counts.iter().all(|count| (1..=MAX_SLOTS).contains(count)) {
            return None;
        }
        let geometry = Geometry(counts);
        check(geometry.size())?;
        let queues = [Direction::Ecall, Direction::Ocall].map(|direction| {
            let count = counts[direction as usize];
            let slots = (address + geometry.slot(direction, 0)) as *const Slot;
            let windows = (address + geometry.window(direction, 0).start) as *const Word;
            // SAFETY: both arrays lie within `geometry.size()`, are aligned, and are all atomics.
            let (slots, windows) = unsafe {
                (core::slice::from_raw_parts(slots, count), core::slice::from_raw_parts(windows, count * WINDOW_WORDS))
            };
            Queue { head: &control.queues[direction as usize], slots, windows }
        });
        Some(Self { control, queues, _owner: owner })
    }

    /// Writes `geometry` into the new memory at `address`, for [`Region::open`] to read.
    ///
    /// # Safety
    /// `address` is the start of a mapping of `geometry.size()` bytes, which are no Rust object.
    pub unsafe fn format(address: usize, geometry: Geometry) {
        // SAFETY: a mapping is aligned to a page, and any bytes are a valid `Control`.
        let control = unsafe { &*(address as *const Control) };
        for (queue, count) in control.queues.iter().zip(geometry.0) {
            queue.slot_count.store(count as u64, Relaxed);
        }
    }

    /// A region of the model checker's atomics.
    #[cfg(loom)]
    pub fn modelled(slots: usize) -> Self {
        use alloc::{sync::Arc, vec::Vec};
        fn keep<T: Default + Send + Sync>(owner: &mut Vec<Box<dyn Send + Sync>>, count: usize) -> &'static [T] {
            let words: Arc<[T]> = core::iter::repeat_with(T::default).take(count).collect();
            owner.push(Box::new(words.clone()));
            // SAFETY: the region holds `owner`, and lends its parts for no longer than it lives.
            unsafe { &*Arc::as_ptr(&words) }
        }
        let mut owner = Vec::new();
        let control = &keep::<Control>(&mut owner, 1)[0];
        let queues = [0, 1].map(|side| Queue {
            head: &control.queues[side],
            slots: keep(&mut owner, slots),
            windows: keep(&mut owner, slots * WINDOW_WORDS),
        });
        Self { control, queues, _owner: Box::new(owner) }
    }

    /// The words that belong to no slot.
    #[inline]
    pub fn control(&self) -> &Control {
        self.control
    }

    /// Tells this view of the region from all others in the process, for as long as it does not move.
    #[inline(always)]
    pub fn identity(&self) -> usize {
        self as *const Self as usize
    }

    /// How many slots it has.
    pub fn geometry(&self) -> Geometry {
        Geometry([0, 1].map(|direction| self.queues[direction].slots.len()))
    }

    /// The slots of one direction.
    #[inline]
    pub fn queue(&self, direction: Direction) -> &Queue<'_> {
        &self.queues[direction as usize]
    }
}
