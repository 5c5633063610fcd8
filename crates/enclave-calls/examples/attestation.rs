//! An enclave proves that a key is its own, and a remote party checks that.

use enclave_calls::Backend;
use enclave_calls::attestation::{
    EvidenceError, Expected, Measurement, QuotesProxy, QuotingEnclave, Verifier, Weakness,
};

#[enclave_calls::ecalls(ocalls = enclave_calls::attestation::Quotes)]
trait Vault {
    fn evidence(&self) -> Result<Vec<u8>, EvidenceError>;
}

struct Keys {
    quotes: QuotesProxy,
    public_key: [u8; 64],
}

impl Vault for Keys {
    fn evidence(&self) -> Result<Vec<u8>, EvidenceError> {
        self.quotes.evidence(&self.public_key)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let backend = Backend::jail(|quotes| Keys { quotes, public_key: [7; 64] }).development_stand_in(true);
    let evidence = VaultProxy::launch(backend, QuotingEnclave::new())?.evidence()??;

    // The stand-in's MRENCLAVE is all zeros, and its evidence is simulated.
    let (verifier, expected) = (Verifier::new(), Expected::code(Measurement([0; 32])));
    println!("{}", verifier.verify(&evidence, &expected).expect_err("nobody has accepted simulated evidence"));
    assert_eq!(verifier.verify(&evidence, &expected.accept(Weakness::Simulated))?.data, [7; 64]);
    Ok(())
}
