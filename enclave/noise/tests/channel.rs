//! What a channel refuses.

use noise_channel::{Channel, Initiator, MOST_PAYLOAD_BYTES, PublicKey, Responder, SecretKey};

fn key() -> SecretKey {
    SecretKey::generate().unwrap()
}

fn connect() -> (Channel, Channel) {
    let theirs = key();
    let (initiator, hello) = Initiator::start("test", &key(), &theirs.public(), b"").unwrap();
    let (far, reply) = Responder::read("test", &theirs, &hello).unwrap().0.accept(b"").unwrap();
    (initiator.finish(&reply).ok().unwrap().0, far)
}

#[test]
fn another_key_or_purpose_cannot_read_the_first_message() {
    let theirs = key();
    let (_, hello) = Initiator::start("test", &key(), &theirs.public(), b"hello").unwrap();
    assert_eq!(Responder::read("test", &theirs, &hello).unwrap().1, b"hello");
    assert!(Responder::read("test", &key(), &hello).is_err());
    assert!(Responder::read("other", &theirs, &hello).is_err());
    assert!((0..hello.len()).all(|length| Responder::read("test", &theirs, &hello[..length]).is_err()));
}

#[test]
fn a_damaged_reply_does_not_spoil_the_true_one() {
    let theirs = key();
    let (mut initiator, hello) = Initiator::start("test", &key(), &theirs.public(), b"").unwrap();
    let (mut far, reply) = Responder::read("test", &theirs, &hello).unwrap().0.accept(b"welcome").unwrap();
    for at in [0, 40] {
        let mut damaged = reply.clone();
        damaged[at] ^= 1;
        initiator = initiator.finish(&damaged).err().unwrap().0.unwrap();
    }
    let (mut near, payload) = initiator.finish(&reply).ok().unwrap();
    assert_eq!(payload, b"welcome");
    assert_eq!(near.receive(&far.send(b"more").unwrap()).unwrap(), b"more");
}

#[test]
fn a_stream_takes_each_message_once_and_in_order() {
    let (mut near, mut far) = connect();
    let (first, second) = (near.send(b"1").unwrap(), near.send(b"2").unwrap());
    assert!(far.receive(&second).is_err());
    assert!(far.receive(&first[..5]).is_err());
    assert_eq!(far.receive(&first).unwrap(), b"1");
    assert!(far.receive(&first).is_err());
    assert_eq!(far.receive(&second).unwrap(), b"2");
}

#[test]
fn a_payload_over_the_limit_is_refused_and_the_channel_goes_on() {
    let (mut near, mut far) = connect();
    assert!(near.send(&vec![7; MOST_PAYLOAD_BYTES + 1]).is_err());
    let largest = vec![7; MOST_PAYLOAD_BYTES];
    assert_eq!(far.receive(&near.send(&largest).unwrap()).unwrap(), largest);
}

#[test]
fn keys_match_rfc_7748() {
    let secret: SecretKey = "77076d0a7318a57d3c16c17251b26645df4c2f87ebc0992ab177fba51db92c2a\r\n".parse().unwrap();
    assert_eq!(secret.public().to_string(), "8520f0098930a754748b7ddcb43ef75a0dbf3a0d26381af4eba4a98eaa9b4e6a");
    assert!("8520".parse::<PublicKey>().unwrap_err().to_string().contains("has 4 characters"));
}
