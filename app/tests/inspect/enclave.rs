//! The enclave's own guards, which hold whatever the host's half does.

use enclave_calls::Backend;
use inspect_enclave::{Event, Finding, InspectProxy, Inspector, PURPOSE, Parcel, Reports};
use noise_channel::{Channel, Initiator, PublicKey, SecretKey};

use crate::tool::{RULE, ends};

struct Unheard;

impl Reports for Unheard {
    fn report(&self, _: Vec<Finding>) -> Result<(), String> {
        Ok(())
    }
}

fn launch() -> InspectProxy {
    InspectProxy::launch(
        Backend::in_process(Inspector::new),
        (Unheard, enclave_calls::attestation::QuotingEnclave::new()),
    )
    .unwrap()
}

fn connect(enclave: &InspectProxy, key: &PublicKey) -> Result<Channel, String> {
    let (initiator, hello) = Initiator::start(PURPOSE, &SecretKey::generate().unwrap(), key, &[]).unwrap();
    Ok(initiator.finish(&enclave.greet(&hello).unwrap()?).map_err(|(_, error)| error).unwrap().0)
}

#[test]
fn with_a_sender_the_host_can_add_no_rule_and_ask_for_no_digest() {
    let enclave = launch();
    let key = enclave.listen().unwrap().unwrap();
    let host_is_refused = || {
        for parcel in [Parcel::Rules(RULE.into()), Parcel::Start { digest: true }] {
            assert!(enclave.provide(parcel).unwrap().unwrap_err().contains("only from its sender"));
        }
        assert!(enclave.listen().unwrap().is_err());
    };
    host_is_refused();
    let (mut host, mut sender) = (connect(&enclave, &key).unwrap(), connect(&enclave, &key).unwrap());
    let first = sender.send(&Parcel::Rules("# none\n".into()).to_bytes()).unwrap();
    enclave.receive(&first).unwrap().unwrap();

    host_is_refused();
    assert!(connect(&enclave, &key).is_err());
    assert!(enclave.receive(&host.send(&Parcel::Start { digest: true }.to_bytes()).unwrap()).unwrap().is_err());
    assert!(enclave.receive(&first).unwrap().is_err());
    enclave.receive(&sender.send(&Parcel::Start { digest: false }.to_bytes()).unwrap()).unwrap().unwrap();
}

#[test]
fn a_host_that_gets_its_rules_in_first_gets_no_sender() {
    let (directly, posing) = (launch(), launch());
    directly.provide(Parcel::Rules(RULE.into())).unwrap().unwrap();
    assert!(directly.listen().unwrap().is_err());

    let key = posing.listen().unwrap().unwrap();
    let [mut sender, mut host] = [(); 2].map(|()| connect(&posing, &key).unwrap());
    posing.receive(&host.send(&Parcel::Start { digest: true }.to_bytes()).unwrap()).unwrap().unwrap();
    assert!(connect(&posing, &key).is_err());
    assert!(posing.receive(&sender.send(&Parcel::Keys(Vec::new()).to_bytes()).unwrap()).unwrap().is_err());
}

#[test]
fn calls_out_of_order_and_events_that_lie_are_errors() {
    let enclave = launch();
    assert!(enclave.inspect(&[], b"").unwrap().is_err());
    assert!(enclave.provide(Parcel::CaughtUp).unwrap().is_err());
    enclave.provide(Parcel::Start { digest: false }).unwrap().unwrap();
    assert!(enclave.provide(Parcel::Start { digest: true }).unwrap().is_err());
    assert!(enclave.provide(Parcel::Rules(RULE.into())).unwrap().is_err());
    assert_eq!(enclave.inspect(&[Event::Open(1, ends(0))], b"").unwrap(), Ok(false));
    for lie in [Event::Open(1, ends(0)), Event::Data(1, true, 4), Event::Data(2, true, 3)] {
        assert!(enclave.inspect(&[lie], b"abc").unwrap().is_err());
    }
    assert_eq!(enclave.inspect(&[Event::Close(1, [None; 2], false)], b"").unwrap(), Ok(false));
}
