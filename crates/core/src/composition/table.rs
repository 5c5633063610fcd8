//! Numbers the methods of all the traits that one half has.

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::cell::RefCell;

use super::{Handles, Method, Trait};
use crate::boundary::layout::Direction;
use crate::error::Fallible;
use crate::interface::{Call, no_such_method};
use crate::objects::{ABSENT, Peer, Release};
use crate::protocol::frame::{self, Activity};
use crate::wire::{Message, mix, mix_bytes};

/// The owner of the frames that tracing runs in. No side has this address.
const TRACING: usize = 5;

/// The traits of the handles that tracing has met.
#[derive(Default)]
struct Found(RefCell<Vec<&'static Trait>>);

/// For a handle that is being read or written: says whether that is only its type being traced.
pub fn note_handle(interface: &'static Trait) -> bool {
    let note = |_, Found(found): &Found| {
        let is_new = !found.borrow().iter().any(|known| known.identity() == interface.identity());
        found.borrow_mut().extend(is_new.then_some(interface));
    };
    frame::with_context(note).is_some()
}

static RELEASE_METHOD: [Method; 1] = [Method { name: "release", route: None, values: &[], handles: Handles::new() }];
static LOG_METHOD: [Method; 1] = [Method { name: "record", route: None, values: &[], handles: Handles::new() }];

/// For each direction, the library's own trait that frees the callee's objects.
pub static RELEASE: [Trait; 2] = [
    Trait { name: "(objects)", direction: Direction::Ecall, methods: &RELEASE_METHOD, serve: Some(release) },
    Trait { name: "(objects)", direction: Direction::Ocall, methods: &RELEASE_METHOD, serve: Some(release) },
];
/// The one that carries `log` records.
pub static LOG: Trait = Trait { name: "(log)", direction: Direction::Ocall, methods: &LOG_METHOD, serve: None };

fn release(call: Call<'_>, peer: &Arc<dyn Peer>) -> Fallible {
    peer.objects().release(Release::decode(call.arguments).ok_or_else(no_such_method)?);
    (call.reply)(&Message::new(0))
}

/// Traits in the order that they were met. In each direction, their methods are numbered through.
#[derive(Default)]
pub struct Table {
    /// The name of the trait that is launched.
    pub name: &'static str,
    /// The constructor, if it has arguments or can fail.
    pub constructor: Option<&'static Method>,
    /// Each with the number of its first method.
    traits: Vec<(&'static Trait, usize)>,
    counts: [usize; 2],
}

impl Table {
    /// Adds a trait, and those of the handles that it carries.
    pub fn add(&mut self, interface: &'static Trait) {
        if self.first_of(interface.identity()) != ABSENT {
            return;
        }
        let count = &mut self.counts[interface.direction as usize];
        self.traits.push((interface, core::mem::replace(count, *count + interface.methods.len())));
        if interface.serve.is_some() {
            self.add(&RELEASE[interface.direction as usize]);
        }
        interface.methods.iter().for_each(|method| self.add_handles_of(method));
    }

    /// Traces the method's types, and adds the traits of the handles in them.
    pub fn add_handles_of(&mut self, method: &'static Method) {
        let trace = || {
            let found = Found::default();
            frame::within(TRACING, Activity::Context(&found), || method.fingerprint());
            found.0.into_inner()
        };
        method.handles.0.call_once(trace).iter().for_each(|interface| self.add(interface));
    }

    /// The number of the first method of the trait with this identity, or [`ABSENT`].
    #[inline]
    pub fn first_of(&self, interface: usize) -> u16 {
        let entry = self.traits.iter().find(|(known, _)| known.identity() == interface);
        entry.map_or(ABSENT, |&(_, first)| first.min(usize::from(ABSENT) - 1) as u16)
    }

    /// In the order of their numbers, each method of one direction with its trait and its index there.
    pub fn methods(&self, direction: Direction) -> impl Iterator<Item = (&'static Trait, u16, &'static Method)> + '_ {
        let traits =
            self.traits.iter().map(|&(interface, _)| interface).filter(move |each| each.direction == direction);
        traits.flat_map(|interface| (0..).zip(interface.methods).map(move |(index, method)| (interface, index, method)))
    }

    /// In the same order, each method as `Trait::method`. One that `#[cfg]` has removed has no name.
    pub(super) fn names(&self, direction: Direction) -> impl Iterator<Item = (String, &'static Method)> + '_ {
        self.methods(direction).map(|(interface, _, method)| match method.name {
            "" => (String::new(), method),
            name => (alloc::format!("{}::{name}", interface.name), method),
        })
    }
}

impl Method {
    /// A hash of its arguments' names and of all its types. It catches honest differences, and is no defence.
    pub(super) fn fingerprint(&self) -> u64 {
        self.values
            .iter()
            .fold(0, |hash, value| mix(mix_bytes(hash, value.name.as_bytes()), value.traced.trace(&value.probe)))
    }
}
