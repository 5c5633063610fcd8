//! What the attributes accept, what they refuse, and what they carry over.

use std::collections::BTreeSet;

use enclave_calls::Backend;

use crate::rig::assert_mentions;
use crate::rig::project::{Project, fixture};

/// The compiler's wording changes between versions, so only the lines are checked.
#[test]
fn a_type_that_cannot_cross_or_does_not_fit_is_an_error_at_the_offending_line() {
    let source = fixture("mistyped.rs");
    let project = Project::new("mistyped", "", &format!("[lib]\npath = {source:?}"));
    let errors = project.cargo("check --message-format=short").unwrap_err();
    let line_of = |error: &str| error.split_once("mistyped.rs:")?.1.split(':').next()?.parse::<usize>().ok();
    let blamed = BTreeSet::from_iter(errors.lines().filter(|line| line.contains(": error")).filter_map(line_of));
    let text = std::fs::read_to_string(source).unwrap();
    let marked = (1..).zip(text.lines()).filter(|(_, line)| line.ends_with("// blamed")).map(|(number, _)| number);
    assert_eq!(blamed, marked.collect(), "{errors}");
}

#[test]
fn doc_comments_carry_over_to_the_proxies() {
    let project = Project::new("documented", "", &format!("[lib]\npath = {:?}", fixture("counter.rs")));
    project.cargo("doc --no-deps").unwrap();
    let page =
        |name| std::fs::read_to_string(project.path(&format!("target/doc/documented/struct.{name}.html"))).unwrap();
    for name in ["CounterProxy", "CounterGraph"] {
        assert_mentions(page(name), &["counted by nested calls", "The sum, which has to fit"]);
    }
    assert_mentions(page("StepsProxy"), &["Asked once for each level", "Counts the levels below"]);
}

/// Nothing that generated code might take for granted is in scope here, or means what it usually does.
#[no_implicit_prelude]
#[allow(dead_code, non_camel_case_types, clippy::too_many_arguments)]
mod shadowed {
    struct Result;
    struct Option;
    struct Vec;
    struct Send;
    struct FnOnce;
    struct Message;
    struct Ok;
    mod core {}
    mod enclave_calls {}

    #[::enclave_calls::ocalls]
    pub trait Outer {
        fn call(&self, method: u8, arguments: &mut [u8], target: u8, limit: u8) -> u8;
    }

    #[::enclave_calls::ecalls(ocalls = Outer)]
    pub trait Inner {
        fn call(&self, request: u8, inbox: u8, outcome: u8, values: u8, result: u8, reply: u8, node: u8) -> [u8; 7];
        fn r#match(&self, r#type: u8, buffers: &mut [u8], send: &str, _: u8, print: &[u16]) -> u8;
        fn stats(&self) -> u8;
        fn clone(&self) -> u8;
        fn shutdown(&self) -> u8;
        fn with_default(&self) -> u8 {
            9
        }
    }
}

impl shadowed::Outer for () {
    fn call(&self, method: u8, arguments: &mut [u8], target: u8, limit: u8) -> u8 {
        arguments.copy_from_slice(&[method, target]);
        limit
    }
}

struct Relay(shadowed::OuterProxy);

impl shadowed::Inner for Relay {
    fn call(&self, a: u8, b: u8, c: u8, d: u8, e: u8, f: u8, g: u8) -> [u8; 7] {
        [a, b, c, d, e, f, g]
    }

    fn r#match(&self, first: u8, buffer: &mut [u8], text: &str, last: u8, numbers: &[u16]) -> u8 {
        self.0.call(first, buffer, (text.len() + numbers.len()) as u8, last).unwrap()
    }

    fn stats(&self) -> u8 {
        1
    }

    fn clone(&self) -> u8 {
        2
    }

    fn shutdown(&self) -> u8 {
        3
    }
}

#[test]
fn names_in_a_trait_and_around_it_never_collide_with_generated_code() {
    let inner = shadowed::InnerProxy::launch(Backend::in_process(Relay), ()).unwrap();
    assert_eq!(inner.call(1, 2, 3, 4, 5, 6, 7), Ok([1, 2, 3, 4, 5, 6, 7]));
    let mut buffer = [0; 2];
    assert_eq!((inner.r#match(4, &mut buffer, "abc", 6, &[1, 1]), buffer), (Ok(6), [4, 5]));
    assert_eq!([inner.stats(), inner.clone(), inner.shutdown(), inner.with_default()], [1, 2, 3, 9].map(Ok));
    assert!((*inner).stats().method("match").is_some());
}

/// The attributes, the trait and its methods each come from another macro's scope.
macro_rules! declare {
    ($(#[$attribute:meta])* trait $name:ident { $($methods:tt)* }) => {
        $(#[$attribute])*
        pub trait $name { $($methods)* }
    };
    ($name:ident: $($method:ident($argument:ident: $kind:ty)),*) => {
        #[enclave_calls::ecalls(ocalls = Echo)]
        pub trait $name: Plain + core::fmt::Debug {
            $(fn $method(&self, $argument: $kind) -> $kind { $argument })*
        }
    };
}

#[forbid(unused_must_use, unused_imports, unused_variables, unused_mut, deprecated)]
mod awkward {
    use std::rc::Rc;

    use Word::*;

    #[allow(non_camel_case_types, dead_code)]
    enum Word {
        method(u8),
        arguments(u8),
        request(u8),
        target(u8),
        limit(u8),
        reply(u8),
        result(u8),
        inbox(u8),
        values(u8),
        buffers(u8),
        handler(u8),
        backend(u8),
        enclave(u8),
        call(u8),
    }

    /// Not an interface, so it stays inside.
    pub trait Plain {}

    declare!(
        #[enclave_calls::ocalls]
        trait Echo {
            /// With `tokio` on, this is still a type that blocking code may use.
            fn echo(&self, text: Rc<str>) -> Rc<str> {
                text
            }
            #[cfg(any())]
            fn gone(&self, value: NoSuchType);
        }
    );
    declare!(Runner: run(count: u8), keep(text: Rc<str>), shutdown(flag: bool));

    #[enclave_calls::ecalls]
    pub trait Starter {
        #[cfg(not(test))]
        fn gone(&self) -> NoSuchType;
        #[cfg(test)]
        fn run(&self) -> u8 {
            7
        }
    }

    impl Plain for () {}
    impl Echo for () {}
    impl Runner for () {}
    impl Starter for () {}

    pub fn uses_a_variant() -> bool {
        matches!(call(0), call(_))
    }
}

#[test]
fn the_attributes_work_in_macros_under_forbid_beside_variants_and_with_cfg() {
    use enclave_calls::{Enclave, Graph};
    assert!(awkward::uses_a_variant());
    let runner = awkward::RunnerProxy::launch(Backend::in_process(|_| ()), ()).unwrap();
    assert_eq!((runner.run(1), runner.keep("a".into()), runner.shutdown(true)), (Ok(1), Ok("a".into()), Ok(true)));
    let mut graph = runner.graph();
    let (first, kept) = (graph.run(2), graph.call_keep(std::rc::Rc::from("b")));
    graph.call_run(first);
    graph.keep(first);
    let results = Graph::run(&mut graph).unwrap();
    assert_eq!((results.get(first), results.get(kept)), (Ok(2), Ok("b".into())));
    assert!(Enclave::shutdown(&runner, crate::rig::PATIENCE));

    let mut graph = awkward::StarterProxy::fake(()).graph();
    let seven = graph.call_run();
    assert_eq!(graph.run().unwrap().get(seven), Ok(7));
}

#[test]
fn public_types_have_debug() {
    use enclave_calls::*;
    fn has_debug<T: std::fmt::Debug>() {}
    type Starter = awkward::StarterProxy;
    has_debug::<(Backend<Starter>, Graph<Starter>, awkward::StarterGraph, awkward::EchoProxy, Supervised<()>)>();
    has_debug::<(Host, Tasks, Task<Opaque>, Supplier<Opaque>, Stock<u8>, Node<Opaque>, OkOf<Opaque>, Results)>();
    has_debug::<(sync::Mutex<u8>, sync::RwLock<u8>, sync::Condvar, AsyncEnclave<Starter>, Backoff, Sgx, Stats)>();
    struct Opaque;
    assert_eq!(format!("{:?}", Backend::<Starter>::in_process(|_| ())), "Backend { .. }");
}
