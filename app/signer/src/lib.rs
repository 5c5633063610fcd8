//! An HTTP signing service whose keys stay in an enclave. To axum, the enclave is one more async client.

#![forbid(unsafe_code)]

mod limits;
mod metrics;
mod refusal;
mod routes;

use enclave_calls::Supervised;
pub use limits::Limits;
pub use routes::{router, sign_route};
use signer_enclave::SignerAsyncProxy;

/// The enclave, which is launched again if it dies.
pub type Enclave = std::sync::Arc<Supervised<SignerAsyncProxy>>;
