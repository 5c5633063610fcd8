//! Spreads one function over backends, routes and proxies.

/// Makes a test for each backend of a set from each function. One that takes a [`Case`] runs on each route through
/// each proxy; one that takes a [`Place`] runs once.
macro_rules! on {
    (every_backend: $($tests:tt)*) => {
        on!([jail Jail, in_process InProcess, sgx_sim SgxSim, sgx_sim_jail SgxSimJail] $($tests)*);
    };
    (isolating_backends: $($tests:tt)*) => { on!([jail Jail, sgx_sim SgxSim, sgx_sim_jail SgxSimJail] $($tests)*); };
    (jails: $($tests:tt)*) => { on!([jail Jail, sgx_sim_jail SgxSimJail] $($tests)*); };
    (plain_jail: $($tests:tt)*) => { on!([jail Jail] $($tests)*); };
    (unjailed_backends: $($tests:tt)*) => { on!([in_process InProcess, sgx_sim SgxSim] $($tests)*); };
    (native_backends: $($tests:tt)*) => { on!([jail Jail, in_process InProcess] $($tests)*); };
    (sgx_backends: $($tests:tt)*) => { on!([sgx_sim SgxSim, sgx_sim_jail SgxSimJail] $($tests)*); };
    (@test $name:ident $input:ident [$($backend:ident $kind:ident),*]) => {
        mod $name {$(
            #[test]
            fn $backend() {
                crate::rig::isolation::on_backend(backends::Kind::$kind, |place| super::$input::each(place, super::$name));
            }
        )*}
    };
    ($backends:tt $($(#[$doc:meta])* fn $name:ident($argument:ident: &$input:ident) $body:block)*) => {$(
        $(#[$doc])*
        fn $name($argument: &$input) $body
        on!(@test $name $input $backends);
    )*};
}

/// Makes a call through the proxy that the client's case names: `call!(client.add(1, 2))`.
macro_rules! call {
    ($client:ident.$method:ident($($argument:expr),*)) => {
        match $client.runtime() {
            None => $client.$method($($argument),*),
            Some(runtime) => runtime.block_on($client.to_async().$method($($argument),*)),
        }
    };
}
