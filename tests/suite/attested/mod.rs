//! Sealing and attestation.

mod evidence;
mod other_enclaves;
mod sealing;

use std::path::{Path, PathBuf};

use attested_enclave::{AttestedProxy, State};
use backends::Choice;
use cargo_enclave::{Config, Image, Sdk, Signing};
use enclave_calls::Backend;
use enclave_calls::attestation::QuotingEnclave;
use tempfile::TempDir;

use crate::rig::{Place, development_key, unsigned_twin};

fn backend(place: &Place, image: Option<PathBuf>) -> Backend<AttestedProxy> {
    Choice { image, ..place.kind.into() }.of("attested-enclave", State).unwrap()
}

/// With the development stand-in, which SGX ignores.
fn launch(place: &Place) -> AttestedProxy {
    let backend = backend(place, place.image.clone()).development_stand_in(true);
    AttestedProxy::launch(backend, QuotingEnclave::new()).unwrap()
}

/// What the enclave's manifest says.
fn config() -> Config {
    Config {
        heap: (32 << 20).to_string().parse().unwrap(),
        threads: 2,
        product_id: 3,
        security_version: 4,
        ..Config::default()
    }
}

/// The image signed again. Another `stack` gives other code, as it is measured.
fn variant(place: &Place, config: Config, debuggable: bool, key: Option<&Path>) -> (AttestedProxy, Image) {
    let folder = TempDir::new().unwrap();
    let unsigned = folder.path().join("variant.so");
    std::fs::copy(unsigned_twin(place.image.as_ref().unwrap()), &unsigned).unwrap();
    let key = key.map_or_else(development_key, PathBuf::from);
    let image = Sdk::find().unwrap().sign(&unsigned, &config, debuggable, &Signing::default(), &key).unwrap();
    let backend = backend(place, Some(image.path.clone())).debuggable(debuggable);
    (AttestedProxy::launch(backend, QuotingEnclave::new()).unwrap(), image)
}

fn other_code() -> Config {
    let mut config = config();
    config.stack.0 *= 2;
    config
}
