//! The line for slots.

use std::sync::Arc;

use enclave_calls_core::protocol::Lease;

use super::checker::{Outcomes, check, spawn};
use super::world::{Signal, channel};
use crate::channel::{Channel, Ticket};

fn join(channel: &Channel) -> (Ticket, Arc<Signal>) {
    let signal = Arc::new(Signal::default());
    (channel.join_line(signal.waker()), signal)
}

fn wait(channel: &Channel, (ticket, signal): (Ticket, Arc<Signal>)) -> Lease {
    while !channel.line.is_granted(ticket) {
        signal.wait();
    }
    channel.leave_line(ticket).unwrap()
}

fn use_a_slot(channel: &Channel) {
    channel.line.release(channel.line.try_acquire().unwrap_or_else(|| wait(channel, join(channel))));
}

fn assert_empty(channel: &Channel) {
    assert_eq!((channel.line.waiting(), channel.line.leases.in_use()), (0, 0));
}

#[test]
fn three_callers_all_get_the_one_slot() {
    check(2, || {
        let channel = channel(1);
        let others = [(); 2].map(|()| spawn(&channel, use_a_slot));
        use_a_slot(&channel);
        others.into_iter().for_each(|thread| thread.join().unwrap());
        assert_empty(&channel);
    });
}

#[test]
fn two_slots_that_come_free_at_once_go_to_two_waiters() {
    check(2, || {
        let channel = channel(2);
        let leases = [(); 2].map(|()| channel.line.try_acquire().unwrap());
        let holders = leases.map(|lease| spawn(&channel, |channel| channel.line.release(lease)));
        let leases = [join(&channel), join(&channel)].map(|place| wait(&channel, place));
        assert_ne!(leases[0].index(), leases[1].index());
        leases.into_iter().for_each(|lease| channel.line.release(lease));
        holders.into_iter().for_each(|thread| thread.join().unwrap());
        assert_empty(&channel);
    });
}

#[test]
fn a_waiter_that_leaves_as_its_turn_comes_passes_the_slot_on() {
    static WAS_GRANTED: Outcomes = Outcomes::new();
    check(4, || {
        let channel = channel(1);
        let (lease, (first, _), second) = (channel.line.try_acquire().unwrap(), join(&channel), join(&channel));
        let holder = spawn(&channel, |channel| channel.line.release(lease));
        assert!(!channel.line.is_granted(second.0), "the second in line came first");
        let granted = channel.leave_line(first);
        WAS_GRANTED.note(granted.is_some());
        granted.into_iter().for_each(|lease| channel.line.release(lease));
        channel.line.release(wait(&channel, second));
        holder.join().unwrap();
        assert_empty(&channel);
    });
    WAS_GRANTED.assert_both();
}
