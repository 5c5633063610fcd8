//! The jobs that the reactor has to look at, and when.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;

use enclave_calls_core::boundary::Waiter;
use enclave_calls_core::sync::Mutex;
use enclave_calls_policy::constants::DEADLOCK_CHECK;
use waker_fn::waker_fn;

use crate::channel::{Channel, Ticket};
use crate::os::clock::now;

/// In nanoseconds: how long a call may go without a look, if its future has said that it will poll. It is also the
/// time for which a graph that has paused keeps its thread again.
pub const TICK: u64 = 2_000_000;
const NEVER: u64 = u64::MAX;

pub struct Agenda<J> {
    channel: Arc<Channel>,
    lists: Mutex<Lists<J>>,
}

struct Lists<J> {
    /// By slot, with whether the enclave has been asked to wake the reactor for it.
    posted: Vec<Option<(Arc<J>, bool)>>,
    in_line: BTreeMap<Ticket, Arc<J>>,
    /// When every posted job gets a look, and whether those in line do too.
    due: u64,
    rechecks_line: bool,
}

impl<J> Agenda<J> {
    pub fn new(channel: Arc<Channel>) -> Self {
        let posted = channel.ecalls().slots().iter().map(|_| None).collect();
        Self {
            channel,
            lists: Mutex::new(Lists { posted, in_line: BTreeMap::new(), due: NEVER, rechecks_line: false }),
        }
    }

    /// Wakes the reactor, which waits in line in place of the futures.
    pub fn waker(&self) -> Waker {
        let channel = self.channel.clone();
        waker_fn(move || channel.wake_reactor())
    }

    pub fn add_in_line(&self, ticket: Ticket, job: &Arc<J>) {
        self.lists.lock().in_line.insert(ticket, job.clone());
    }

    pub fn remove_in_line(&self, ticket: Ticket) {
        self.lists.lock().in_line.remove(&ticket);
    }

    /// This has to come before the slot's wait word is armed, or the reactor could be woken and find nothing.
    pub fn add_posted(&self, slot: usize, job: &Arc<J>, is_armed: bool) {
        self.lists.lock().posted[slot] = Some((job.clone(), is_armed));
        if !is_armed {
            self.look_within(TICK, false);
        }
    }

    /// This has to come before the slot is freed.
    pub fn remove_posted(&self, slot: usize) {
        self.lists.lock().posted[slot] = None;
    }

    /// For a job that may be waiting in a deadlock.
    pub fn recheck_soon(&self) {
        self.look_within(DEADLOCK_CHECK, true);
    }

    pub fn look_within(&self, nanos: u64, rechecks_line: bool) {
        let (due, mut lists) = (now() + nanos, self.lists.lock());
        lists.rechecks_line |= rechecks_line;
        if due < lists.due {
            lists.due = due;
            drop(lists);
            self.channel.wake_reactor();
        }
    }

    pub fn due(&self) -> Option<u64> {
        Some(self.lists.lock().due).filter(|&due| due != NEVER)
    }

    /// Adds the jobs that need a look to `jobs`, and says whether it was time to look at all.
    pub fn collect(&self, jobs: &mut Vec<Arc<J>>) -> bool {
        let (has_ended, is_open, mut lists) = (self.channel.has_ended(), self.channel.is_open(), self.lists.lock());
        let is_due = lists.due != NEVER && lists.due <= now();
        for (posted, slot) in lists.posted.iter().zip(self.channel.ecalls().slots()) {
            let is_woken = |is_armed: bool| is_armed && !slot.waits.ends[0].is(Waiter::Reactor);
            jobs.extend(
                posted
                    .iter()
                    .filter(|(_, is_armed)| has_ended || is_due || is_woken(*is_armed))
                    .map(|(job, _)| job.clone()),
            );
        }
        if !is_open || (is_due && lists.rechecks_line) {
            jobs.extend(lists.in_line.values().cloned());
        }
        if is_due {
            (lists.due, lists.rechecks_line) = (NEVER, false);
        }
        is_due
    }

    /// The first job in line, if it has been granted a slot. Those behind it get theirs later.
    pub fn next_granted(&self) -> Option<Arc<J>> {
        let first = self.lists.lock().in_line.first_key_value().map(|(&ticket, job)| (ticket, job.clone()));
        first.filter(|&(ticket, _)| self.channel.line.is_granted(ticket)).map(|(_, job)| job)
    }
}
