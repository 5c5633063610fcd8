//! A handle to an object. On the object's own side it holds the object, and on the other its number.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::any::Any;
use core::fmt;
use core::marker::PhantomData;
use core::sync::atomic::Ordering::Relaxed;

use serde::de::{self, Deserialize, Deserializer, Visitor};
use serde::ser::{self, Serialize, Serializer};
use spin::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::boundary::Inbox;
use crate::composition::{Target, Trait, note_handle};
use crate::error::{Failure, Fallible};
use crate::interface::split_number;
use crate::objects::{Crossing, Objects, Peer, Receipt, Release, Step, with_crossing};
use crate::wire::Message;

/// The generated handle of a trait of objects.
pub trait Object: 'static {
    /// The trait as a type.
    type Dyn: ?Sized + AsAny;
    /// The object's side, as the other one calls it.
    type Owner: Peer + Clone;

    /// The trait.
    fn own() -> &'static Trait;
}

/// Lets an object's own side get at its type.
pub trait AsAny: Send + Sync + 'static {
    /// The object.
    fn as_any(&self) -> &dyn Any;
    /// The same.
    fn as_any_mut(&mut self) -> &mut dyn Any;
}

impl<T: Send + Sync + 'static> AsAny for T {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }
}

/// An object, with what keeps `&mut self` exclusive. Nobody waits for that: a handle cannot be cloned, so calls meet
/// only if one was abandoned, or the peer is hostile.
pub struct Guarded<O: Object>(RwLock<Box<O::Dyn>>);

impl<O: Object> Guarded<O> {
    /// The object that a request names first, and the rest of that.
    #[inline(always)]
    pub fn named<'a>(peer: &Arc<dyn Peer>, request: &'a mut [u8]) -> Fallible<(Arc<Self>, &'a mut [u8])> {
        let (number, rest) = split_number(request)?;
        Ok((peer.objects().get(number).map_err(Failure::before_running)?, rest))
    }

    /// For a method that takes `&self`.
    #[inline(always)]
    pub fn read(&self) -> Fallible<RwLockReadGuard<'_, Box<O::Dyn>>> {
        self.0.try_read().ok_or_else(|| Failure::ObjectInUse.before_running())
    }

    /// For one that takes `&mut self`.
    #[inline(always)]
    pub fn write(&self) -> Fallible<RwLockWriteGuard<'_, Box<O::Dyn>>> {
        self.0.try_write().ok_or_else(|| Failure::ObjectInUse.before_running())
    }
}

/// What a generated handle wraps.
pub struct Handle<O: Object> {
    state: State<O>,
    /// The number that it was read as, if it was.
    number: u64,
}

enum State<O: Object> {
    Here(Arc<Guarded<O>>),
    /// With the number of its trait's first method.
    There(O::Owner, u16),
    /// Made up while its type is traced.
    Sample,
}

/// Where a handle's calls go.
pub enum Place<'a, O: Object> {
    /// The object is on this side.
    Here(&'a Guarded<O>),
    /// It is on the other.
    There(Target<'a, O::Owner>),
}

impl<O: Object> Handle<O> {
    /// For an object on this side.
    pub fn new(object: Box<O::Dyn>) -> Self {
        Self { state: State::Here(Arc::new(Guarded(RwLock::new(object)))), number: 0 }
    }

    /// Where its object is.
    #[inline(always)]
    pub fn place(&self) -> Fallible<Place<'_, O>> {
        match &self.state {
            State::Here(object) => Ok(Place::Here(object)),
            &State::There(ref peer, first) => Ok(Place::There(Target { peer, first, object: Some(self.number) })),
            State::Sample => Err(Failure::BadHandle.before_running()),
        }
    }

    fn here(&self) -> Fallible<&Guarded<O>> {
        let Place::Here(object) = self.place()? else { return Err(Failure::BadHandle.before_running()) };
        Ok(object)
    }

    /// Runs `body` with the object, if that is on this side and is a `T`.
    pub fn with<T: Any, R>(&self, body: impl FnOnce(&T) -> R) -> Fallible<R> {
        let object = self.here()?.read()?;
        O::Dyn::as_any(&object).downcast_ref().map(body).ok_or_else(|| Failure::BadHandle.before_running())
    }

    /// The same.
    pub fn with_mut<T: Any, R>(&mut self, body: impl FnOnce(&mut T) -> R) -> Fallible<R> {
        let mut object = self.here()?.write()?;
        O::Dyn::as_any_mut(&mut object).downcast_mut().map(body).ok_or_else(|| Failure::BadHandle.before_running())
    }

    fn number_in(&self, crossing: &Crossing, step: Step) -> Result<u64, Failure> {
        match &self.state {
            // A value that has just been read is being compared with its message.
            _ if step == Step::Reading => Ok(self.number),
            State::Here(object) if !Peer::as_any(&*crossing.peer).is::<O::Owner>() => {
                crossing.send(&(object.clone() as _))
            }
            State::There(owner, _) if core::ptr::eq(owner.objects(), crossing.peer.objects()) => {
                // A result is dropped as soon as it is sent, which would free the object before its owner has read it.
                let is_early =
                    || Failure::Encoding("a handle goes back to its object's side only as an argument".into());
                crossing.is_caller.then_some(self.number).ok_or_else(is_early)
            }
            _ => Err(Failure::BadHandle),
        }
    }

    fn of(number: u64, crossing: &Crossing) -> Result<Self, Failure> {
        let state = match Peer::as_any(&*crossing.peer).downcast_ref::<O::Owner>() {
            Some(owner) => State::There(owner.clone(), owner.first_of(O::own().identity())),
            None => State::Here(crossing.peer.objects().get(number)?),
        };
        Ok(Self { state, number })
    }
}

impl<O: Object> Drop for Handle<O> {
    fn drop(&mut self) {
        if let State::There(owner, _) = &self.state {
            owner.objects().dropped.fetch_add(1, Relaxed);
            owner.release(Release { object: self.number, call: 0 });
        }
    }
}

/// Runs `body` for a handle that is written or read in a call, and turns its failure into serde's error.
fn in_call<T, E>(error: fn(Failure) -> E, mut body: impl FnMut(&Crossing, Step) -> Result<T, Failure>) -> Result<T, E> {
    const ELSEWHERE: &str = "a handle crosses only in a call, and not under `untagged`, `tag` or `flatten`";
    let outcome = with_crossing(|crossing, step| {
        body(crossing, step).map_err(|failure| {
            crossing.fail(&failure);
            failure
        })
    });
    outcome.unwrap_or_else(|| Err(Failure::Encoding(ELSEWHERE.into()))).map_err(error)
}

impl<O: Object> Serialize for Handle<O> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let number = match note_handle(O::own()) {
            true => self.number,
            false => in_call(ser::Error::custom, |crossing, step| self.number_in(crossing, step))?,
        };
        serializer.serialize_newtype_struct(O::own().name, &number)
    }
}

impl<'de, O: Object> Deserialize<'de> for Handle<O> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Number<O>(PhantomData<O>);
        impl<'de, O> Visitor<'de> for Number<O> {
            type Value = u64;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a handle")
            }

            fn visit_newtype_struct<D: Deserializer<'de>>(self, content: D) -> Result<u64, D::Error> {
                u64::deserialize(content)
            }
        }
        let is_traced = note_handle(O::own());
        let number = deserializer.deserialize_newtype_struct(O::own().name, Number::<O>(PhantomData))?;
        match is_traced {
            true => Ok(Self { state: State::Sample, number }),
            false => in_call(de::Error::custom, |crossing, _| Self::of(number, crossing)),
        }
    }
}

impl<O: Object> fmt::Debug for Handle<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.state {
            State::There(..) => write!(f, "#{}", self.number),
            _ => f.write_str("on this side"),
        }
    }
}

/// The owner of an enclave's objects in a build that has no host, and so never holds a handle to one elsewhere.
#[derive(Clone, Debug)]
pub enum Nobody {}

impl Peer for Nobody {
    fn message_limit(&self) -> usize {
        match *self {}
    }

    fn first_of(&self, _: usize) -> u16 {
        match *self {}
    }

    fn call(&self, _: u16, _: &Message<'_>, _: &mut Inbox, _: Option<&Arc<Receipt>>) -> Fallible {
        match *self {}
    }

    fn objects(&self) -> &Objects {
        match *self {}
    }

    fn release(&self, _: Release) {}

    fn share(&self, _: bool) -> Arc<dyn Peer> {
        match *self {}
    }

    fn as_any(&self) -> &dyn Any {
        self
    }
}
