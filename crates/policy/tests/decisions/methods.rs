//! Which setting gives a method its route.

use enclave_calls_core::boundary::layout::Direction;
use enclave_calls_core::interface::Route;
use enclave_calls_policy::methods::{Declared, Methods};

const VAULT: &[Declared] = &[("Vault", "sign", Some(Route::Ordinary)), ("Vault", "read", None)];
const FILES: &[Declared] = &[("Files", "read", None)];

fn methods(by_name: &[(&str, Route)]) -> Result<Methods, String> {
    Methods::new(
        "Vault",
        [VAULT, FILES],
        Route::Auto,
        &Vec::from_iter(by_name.iter().map(|&(name, route)| (name.into(), route))),
    )
}

/// Those of `Vault::sign`, `Vault::read` and `Files::read`.
fn routes(by_name: &[(&str, Route)]) -> [Route; 3] {
    let methods = methods(by_name).unwrap();
    [(Direction::Ecall, 0), (Direction::Ecall, 1), (Direction::Ocall, 0)]
        .map(|(direction, method)| methods.entries[methods.index(direction, method)].route)
}

#[test]
fn a_name_wins_over_an_attribute_which_wins_over_the_default() {
    use Route::*;
    assert_eq!(routes(&[]), [Ordinary, Auto, Auto]);
    assert_eq!(routes(&[("sign", Switchless)]), [Switchless, Auto, Auto]);
    assert_eq!(routes(&[("read", Ordinary), ("Files::read", Switchless)]), [Ordinary, Ordinary, Switchless]);
}

#[test]
fn an_unknown_name_is_refused() {
    assert!(methods(&[("Files::sign", Route::Auto)]).is_err_and(|error| error.contains("`Files::sign`")));
}

#[test]
fn any_number_from_the_enclave_stays_among_the_ocalls() {
    let methods = methods(&[]).unwrap();
    assert!(methods.ocalls().contains(&methods.index(Direction::Ocall, u16::MAX)));
}
