//! The host's way to call one enclave, whatever its traits. Every proxy, graph and handle has one.

use std::any::Any;
use std::borrow::Cow;
use std::sync::{Arc, Weak};

use enclave_calls_core::boundary::Inbox;
use enclave_calls_core::boundary::layout::Direction;
use enclave_calls_core::composition::{RELEASE, Target};
use enclave_calls_core::error::{Ending, Fallible};
use enclave_calls_core::interface::no_such_method;
use enclave_calls_core::objects::{Objects, Peer, Receipt, Release};
use enclave_calls_core::wire::Message;

use crate::blocking;
use crate::call::Options;
use crate::connection::Connection;
use crate::lifecycle::{Exports, Instance, Owner};

/// What a proxy dereferences to last. It has no methods for users.
#[derive(Clone)]
pub struct Endpoint {
    reference: Reference,
    exports: Arc<Exports>,
    pub(crate) options: Options,
    message_limit: usize,
}

enclave_calls_core::ends_chains!(Endpoint);

#[derive(Clone)]
enum Reference {
    Owning(Arc<Owner>),
    /// For what the enclave itself keeps, such as its OCALL handler.
    Weak(Weak<Instance>),
}

impl Endpoint {
    pub(crate) fn owning(owner: Arc<Owner>) -> Self {
        Self { options: Options::default(), reference: Reference::Owning(owner.clone()), ..Self::for_handler(&owner.0) }
    }

    pub(crate) fn for_handler(instance: &Arc<Instance>) -> Self {
        Self {
            reference: Reference::Weak(Arc::downgrade(instance)),
            exports: instance.exports.clone(),
            options: Options { is_handlers: true, ..Options::default() },
            message_limit: instance.reactor.connection.channel.message_limit,
        }
    }

    #[inline(always)]
    pub(crate) fn instance(&self) -> Fallible<Cow<'_, Arc<Instance>>> {
        match &self.reference {
            Reference::Owning(owner) => Ok(Cow::Borrowed(&owner.0)),
            // Until the handler is installed, nothing drives calls or serves OCALLs.
            Reference::Weak(instance) => match instance.upgrade() {
                Some(instance) if instance.reactor.connection.handler.get().is_some() => Ok(Cow::Owned(instance)),
                Some(_) => Err(no_such_method()),
                None => Err(Ending::ShutDown.after_starting().never_ran()),
            },
        }
    }

    #[inline(always)]
    pub(crate) fn with_connection<R>(&self, body: impl FnOnce(&Connection) -> R) -> Fallible<R> {
        self.instance().map(|instance| body(&instance.reactor.connection))
    }

    pub(crate) fn with_options(&self, change: impl FnOnce(&mut Options)) -> Self {
        let mut changed = self.clone();
        change(&mut changed.options);
        changed
    }

    #[inline(always)]
    pub(crate) fn call_with(
        &self,
        options: &Options,
        method: u16,
        request: &Message<'_>,
        inbox: &mut Inbox,
    ) -> Fallible {
        match &self.reference {
            Reference::Owning(owner) => blocking::call(&owner.0.reactor, options, method, request, inbox),
            Reference::Weak(_) => blocking::call(&self.instance()?.reactor, options, method, request, inbox),
        }
    }

    /// The options of a call that has this receipt.
    #[inline(always)]
    pub(crate) fn options_for(&self, receipt: Option<&Arc<Receipt>>) -> Cow<'_, Options> {
        let keeping = |receipt: &Arc<Receipt>| Cow::Owned(Options { receipt: Some(receipt.clone()), ..self.options });
        receipt.map_or(Cow::Borrowed(&self.options), keeping)
    }

    /// Whether this thread would wait for any call to its end.
    fn may_wait(&self) -> bool {
        #[cfg(feature = "tokio")]
        if tokio::runtime::Handle::try_current().is_ok() {
            return false;
        }
        self.options.are_plain() && !self.options.refuses_when_busy
    }
}

impl Peer for Endpoint {
    #[inline(always)]
    fn message_limit(&self) -> usize {
        self.message_limit
    }

    #[inline]
    fn first_of(&self, interface: usize) -> u16 {
        self.exports.table.first_of(interface)
    }

    #[inline(always)]
    fn call(&self, method: u16, request: &Message<'_>, inbox: &mut Inbox, receipt: Option<&Arc<Receipt>>) -> Fallible {
        self.call_with(&self.options_for(receipt), method, request, inbox)
    }

    #[inline]
    fn objects(&self) -> &Objects {
        &self.exports.objects
    }

    fn release(&self, release: Release) {
        let Ok(method) = Target::of(self, &RELEASE[Direction::Ecall as usize]).number(0) else { return };
        let bytes = release.encode();
        let call = || self.call_with(&self.options, method, &Message::of(&bytes), &mut Inbox::default());
        if !(self.may_wait() && call().is_ok()) {
            let _ = self.instance().map(|instance| instance.reactor.send(method, &bytes));
        }
    }

    fn share(&self, is_weak: bool) -> Arc<dyn Peer> {
        Arc::new(match &self.reference {
            Reference::Owning(owner) if is_weak => Self::for_handler(&owner.0),
            _ => self.clone(),
        })
    }

    fn as_any(&self) -> &dyn Any {
        self
    }
}

impl std::fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let state = self.with_connection(|Connection { channel, .. }| (channel.backend, channel.check().err()));
        let (backend, error) =
            state.map_or_else(|error| (None, Some(error)), |(backend, error)| (Some(backend), error));
        let ending = error.as_ref().and_then(|error| error.ending());
        f.debug_struct("Enclave").field("backend", &backend).field("ending", &ending).finish()
    }
}
