//! Values of many types in both forms, whole or corrupted, and any bytes as one.

use std::fmt::Debug;

use arbitrary::{Arbitrary, Unstructured};
use enclave_calls_core::interface::owned_reply;
use enclave_calls_core::wire::Message;
use serde::Serialize;
use serde::de::DeserializeOwned;
use values_enclave::Around;
use values_enclave::family::{Compact, Member};
use values_enclave::hungry::{Deep, Hungry, Noted};

use crate::{Script, payload};

/// Small, so that a short input can reach it.
const LIMIT: usize = 256 << 10;

/// The first bytes pick a type and what is done to it. Says whether a value was decoded.
pub fn play(input: &[u8]) -> bool {
    let Some(([case, moves @ ..], rest)) = input.split_first_chunk::<9>() else { return false };
    let script = &mut Script::new(moves);
    match case % 8 {
        0 | 1 => made_up::<Member>(script, rest),
        2 => made_up::<Compact>(script, rest),
        3 => decoded::<Member>(rest).is_some(),
        4 => decoded::<Around>(rest).is_some(),
        5 => decoded::<Noted<Deep>>(rest).is_some(),
        6 => decoded::<Result<serde_json::Value, Compact>>(rest).is_some(),
        _ => {
            let content = Hungry::make(script.below(Hungry::KINDS), 1 + script.below(20));
            corrupted(script, &Noted { note: (case & 8 == 0).then_some(0), content })
        }
    }
}

fn made_up<T>(script: &mut Script, bytes: &[u8]) -> bool
where
    T: for<'a> Arbitrary<'a> + Debug + Serialize + DeserializeOwned + 'static,
{
    T::arbitrary(&mut Unstructured::new(bytes)).is_ok_and(|value| corrupted(script, &value))
}

fn corrupted<T: Debug + Serialize + DeserializeOwned + 'static>(script: &mut Script, value: &T) -> bool {
    let mut message = Message::new(LIMIT);
    payload::codec::<T>().put(value, &mut message);
    let Ok(mut bytes) = owned_reply(&message) else { return false };
    if let Some(arrived) = decoded::<T>(&bytes) {
        assert_eq!(format!("{arrived:?}"), format!("{value:?}"), "a value changed on its way");
    }
    (0..1 + script.below(2)).for_each(|_| payload::corrupt(script, &mut bytes));
    decoded::<T>(&bytes).is_some()
}

fn decoded<T: Serialize + DeserializeOwned + 'static>(bytes: &[u8]) -> Option<T> {
    payload::codec::<T>().decode(bytes, LIMIT).ok()
}
