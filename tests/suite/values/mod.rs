//! Any serde value crosses unchanged, within its limit, or fails its own call.

mod bounds;
mod long_requests;
mod shapes;
mod signatures;

use backends::Choice;
use enclave_calls::Backend;
use values_enclave::family::Member;
use values_enclave::{CarrierProxy, Echo, Mirror};

use crate::rig::Place;

impl Mirror for Place {
    fn reflect(&self, member: &Member) -> Member {
        member.clone()
    }
}

fn launch(place: &Place, configure: impl FnOnce(Backend<CarrierProxy>) -> Backend<CarrierProxy>) -> CarrierProxy {
    let backend = Choice { image: place.image.clone(), ..place.kind.into() }.of("values-enclave", Echo).unwrap();
    CarrierProxy::launch(configure(backend), place.clone()).unwrap()
}
