//! What an enclave is made from: the proxies of its traits, and its constructor.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::convert::Infallible;

use super::Host;
use crate::composition::{Chain, Implements, Interface, Method, Named, Serves, Services, Table, Target};
use crate::error::{CallError, Fallible};
use crate::interface::Call;
use crate::objects::Peer;
use crate::wire::Message;

/// The proxy of a trait marked `#[ocalls]`, or a tuple of those.
pub trait Ocalls: Interface {
    #[doc(hidden)]
    fn new(host: Host) -> Self;
}

/// The proxy of a trait marked `#[ecalls]`.
pub trait Ecalls: Named {
    /// What the enclave calls the host with.
    type Ocalls: Ocalls;
    /// What the host gives the constructor.
    type Arguments: 'static;
    /// The constructor's error.
    type Error: 'static;
    /// What the constructor of a `T` returns: that, or a `Result` of it if the trait names an `error`.
    type Made<T>;
    /// The traits that it `includes`.
    #[doc(hidden)]
    type Included: Interface;
    /// Whether it names `arguments` or an `error`.
    #[doc(hidden)]
    const HAS_CONSTRUCTOR: bool = false;

    #[doc(hidden)]
    fn into_result<T>(made: Self::Made<T>) -> Result<T, Self::Error>;

    /// The constructor as a method, if there is one.
    #[doc(hidden)]
    fn constructor() -> Option<&'static Method> {
        None
    }

    /// The host's end of the call that makes the state.
    #[doc(hidden)]
    fn call_constructor(
        target: Target<'_, impl Peer>,
        _: Self::Arguments,
    ) -> Result<Result<(), Self::Error>, CallError> {
        target.call(0, &Message::new(0), &mut Default::default(), &Default::default())?;
        Ok(Ok(()))
    }

    /// The enclave's end.
    #[doc(hidden)]
    fn serve_constructor(
        construct: &dyn Fn(Self::Arguments) -> Result<(), Self::Error>,
        call: Call<'_>,
        peer: &Arc<dyn Peer>,
    ) -> Fallible;

    /// All the traits of its enclave.
    #[doc(hidden)]
    fn table() -> Table {
        let mut table = Table::default();
        (table.name, table.constructor) = (Self::own().name, Self::constructor());
        <(Self, Self::Included, Self::Ocalls)>::describe(&mut table);
        Self::constructor().into_iter().for_each(|method| table.add_handles_of(method));
        table
    }
}

/// [`Ecalls::serve_constructor`] for one that has no arguments and no error.
pub fn serve_plain_constructor(construct: &dyn Fn(()) -> Result<(), Infallible>, call: Call<'_>) -> Fallible {
    construct(()).unwrap_or_else(|never| match never {});
    (call.reply)(&Message::new(0))
}

/// It stands for "no OCALLs".
impl Interface for Host {
    type Layers<Kind: 'static, Next: Chain> = Next;

    fn describe(_: &mut Table) {}
}

impl Ocalls for Host {
    fn new(host: Host) -> Self {
        host
    }
}

impl Implements<()> for Host {
    fn serve(_: &Arc<()>, _: &mut Services) {}
}

macro_rules! tuple {
    ($($part:ident $_second:ident $_third:ident $_index:tt),*) => {
        impl<$($part: Ocalls),*> Ocalls for ($($part,)*) {
            fn new(host: Host) -> Self {
                ($($part::new(host.clone()),)*)
            }
        }
    };
}

crate::for_tuples!(tuple);

/// Serves the call that makes the state, and passes what serves its traits on before it replies.
type Construct = dyn Fn(Host, Call<'_>, &dyn Fn(Services)) -> Fallible + Send + Sync;

/// An interface and the function that makes its implementation.
pub struct ServiceFactory {
    pub(super) table: fn() -> Table,
    pub(super) construct: Box<Construct>,
    /// The most detailed `log::LevelFilter` that may leave the enclave. Zero lets nothing out.
    pub log_level: usize,
}

impl ServiceFactory {
    /// Serves the interface `I` with what `construct` returns.
    pub fn new<I, T>(construct: impl Fn(I::Ocalls) -> T + Send + Sync + 'static) -> Self
    where
        I: Ecalls + Serves<T>,
        T: Send + Sync + 'static,
    {
        Self::of::<I, T>(move |ocalls, _| Ok(construct(ocalls)))
    }

    /// The same for a constructor that has arguments, or can fail.
    pub fn with<I, T>(construct: impl Fn(I::Ocalls, I::Arguments) -> I::Made<T> + Send + Sync + 'static) -> Self
    where
        I: Ecalls + Serves<T>,
        T: Send + Sync + 'static,
    {
        Self::of::<I, T>(move |ocalls, arguments| I::into_result(construct(ocalls, arguments)))
    }

    fn of<I, T>(construct: impl Fn(I::Ocalls, I::Arguments) -> Result<T, I::Error> + Send + Sync + 'static) -> Self
    where
        I: Ecalls + Serves<T>,
        T: Send + Sync + 'static,
    {
        let construct = move |host: Host, call: Call<'_>, install: &dyn Fn(Services)| {
            let make = |arguments| {
                let (state, mut services) = (construct(Ocalls::new(host.clone()), arguments)?, Services::default());
                <I as Serves<T>>::serve(state, &mut services);
                install(services);
                Ok(())
            };
            I::serve_constructor(&make, call, &host.share(false))
        };
        Self { table: I::table, construct: Box::new(construct), log_level: 0 }
    }
}
