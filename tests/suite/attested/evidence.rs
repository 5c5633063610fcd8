//! Identities, reports and quotes.

use attested_enclave::AttestedProxy;
use authority::{Authority, QuoteLibrary, Terms};
use enclave_calls::attestation::Weakness::{Debuggable, Simulated};
use enclave_calls::attestation::*;

use super::{backend, config, launch, other_code, variant};
use crate::rig::{Place, assert_mentions};

on! { every_backend:
    fn evidence_without_hardware_is_accepted_only_as_simulated(place: &Place) {
        let enclave = launch(place);
        let (identity, mut evidence) = (enclave.identity().unwrap().unwrap(), enclave.evidence([7; 64]).unwrap().unwrap());
        let (verifier, expected) = (Verifier::new(), Expected::code(identity.mrenclave).data([7; 64]));
        let claims = verifier.verify(&evidence, &expected.clone().accept(Simulated)).unwrap();
        assert!(identity.is_simulated && !identity.is_debuggable && claims.identity == identity && claims.platform.is_none());
        // Nobody has signed it, so it stays simulated whatever its body says.
        evidence[48..64].fill(1);
        let refusal = verifier.verify(&evidence, &expected.accept(Debuggable)).unwrap_err();
        assert!(matches!(&refusal, Refusal::Weak { weaknesses, .. } if weaknesses == &[Simulated]), "{refusal}");
    }

    fn a_report_convinces_its_target_and_no_change_goes_unnoticed(place: &Place) {
        let (prover, checker) = (launch(place), launch(place));
        let code = prover.identity().unwrap().unwrap().mrenclave;
        let report = prover.report_for(checker.target().unwrap().unwrap(), [7; 64]).unwrap().unwrap();
        let verify = |report: &Report, code, accepted| checker.verify_report(report.clone(), code, accepted).unwrap();
        assert_eq!(verify(&report, code, vec![Simulated]), Ok(7));
        assert_mentions(verify(&report, code, vec![]).unwrap_err(), &["only by name: Simulated"]);
        assert_mentions(verify(&report, Measurement([9; 32]), vec![Simulated]).unwrap_err(), &["its MRENCLAVE"]);
        for at in 0..report.0.len() {
            let mut altered = report.clone();
            altered.0[at] ^= 1;
            assert_mentions(verify(&altered, code, vec![Simulated]).unwrap_err(), &["the report is altered"]);
        }
    }
}

on! { sgx_backends:
    fn an_enclave_is_who_the_builder_said_and_reports_to_one_target(place: &Place) {
        let (enclave, (other, image)) = (launch(place), variant(place, other_code(), true, None));
        let identity = other.identity().unwrap().unwrap();
        assert_eq!((identity.mrenclave.to_string(), Some(identity.mrsigner.to_string())), (image.measurement, image.signer));
        assert_eq!((identity.product_id, identity.security_version, identity.is_debuggable), (3, 4, true));

        let report = other.report_for(enclave.target().unwrap().unwrap(), [7; 64]).unwrap().unwrap();
        let verify = |checker: &AttestedProxy, accepted| checker.verify_report(report.clone(), identity.mrenclave, accepted);
        assert_eq!(verify(&variant(place, config(), false, None).0, vec![Simulated, Debuggable]), Ok(Ok(7)));
        assert_mentions(verify(&enclave, vec![Simulated]).unwrap().unwrap_err(), &["only by name: Debuggable"]);
        assert_mentions(verify(&other, vec![Simulated, Debuggable]).unwrap().unwrap_err(), &["another enclave"]);
    }

    fn a_quote_comes_from_intels_library_and_its_errors_say_what_to_do(place: &Place) {
        let (folder, authority) = (tempfile::tempdir().unwrap(), Authority::default());
        let through = |path| AttestedProxy::launch(backend(place, place.image.clone()), QuotingEnclave::with_library(path));
        let missing = through(folder.path().join("none.so")).unwrap().evidence([7; 64]).unwrap();
        assert_mentions(missing.unwrap_err(), &["none.so", "libsgx-dcap-ql"]);

        // Another enclave plays the quoting enclave, and the authority signs what that would.
        let (library, quoting) = (QuoteLibrary::build(folder.path()), variant(place, other_code(), false, None).0);
        let (enclave, target) = (through(library.path.clone()).unwrap(), quoting.target().unwrap().unwrap());
        let quote = authority.quote(&enclave.report_for(target.clone(), [7; 64]).unwrap().unwrap().0[..384]);
        library.set_target(&target.0);
        library.set_quote(&quote);
        assert_eq!(enclave.evidence([7; 64]), Ok(Ok(quote.clone())));
        let code = enclave.identity().unwrap().unwrap().mrenclave;
        assert_eq!(quoting.verify_report(library.report().try_into().unwrap(), code, vec![Simulated]), Ok(Ok(7)));
        let collateral = Collateral::from_json(&authority.collateral(Terms::default())).unwrap();
        let verifier = Verifier::new().root(authority.root()).collateral(collateral);
        let claims = verifier.verify(&quote, &Expected::code(code).accept(Simulated)).unwrap();
        assert_eq!((claims.data, claims.platform.as_deref()), ([7; 64], Some("UpToDate")));

        let refusal = |data| enclave.evidence(data).unwrap().unwrap_err();
        assert_mentions(refusal([8; 64]), &["not of this enclave's report"]);
        library.fail("sgx_qe_get_quote", 0xe014, 1);
        assert_eq!(enclave.evidence([7; 64]), Ok(Ok(quote)), "a lost quoting enclave is loaded again");
        for (function, status, times, parts) in [
            ("sgx_qe_get_target_info", 0xe035, 1, ["INVALID_PRIVILEGE", "sgx_prv"]),
            ("sgx_qe_get_target_info", 0xe011, 1, ["NO_PLATFORM_CERT_DATA", "sgx_default_qcnl.conf"]),
            ("sgx_qe_get_quote_size", 0xe012, 1, ["OUT_OF_EPC", "doctor"]),
            ("sgx_qe_get_quote", 0xe015, 1, ["INVALID_REPORT", "this processor"]),
            ("sgx_qe_get_quote", 0xe014, 2, ["ENCLAVE_LOST", "0xe014"]),
            ("sgx_qe_get_quote", 0xefff, 1, ["unknown", "0xefff"]),
        ] {
            library.fail(function, status, times);
            assert_mentions(refusal([7; 64]), &parts);
        }
    }
}
