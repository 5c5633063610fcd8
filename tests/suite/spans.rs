//! What `tracing` is told.

use conformance_enclave::shapes::Even;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::rig::{Case, Place, assert_mentions};

on! { every_backend:
    fn spans_and_events_name_methods_but_hold_no_argument_or_result(place: &Place) {
        const SECRET: u64 = 987_654_321_012;
        let log = tempfile::NamedTempFile::new().unwrap();
        let subscriber =
            tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_span_events(FmtSpan::FULL);
        subscriber.without_time().with_writer(log.reopen().unwrap()).init();
        Case::each(place, |case| {
            let (client, start) = (case.launch(), std::fs::read_to_string(&log).unwrap().len());
            assert_eq!(call!(client.double_outside(SECRET)), Ok(Ok(2 * SECRET)));
            assert_eq!(call!(client.echo_borrowed("hunter2", &[], (), vec![])).unwrap().0, "hunter2");
            call!(client.halve(Even(SECRET + 1))).unwrap_err();
            call!(client.panic()).unwrap_err();
            let text = std::fs::read_to_string(&log).unwrap();
            assert_mentions(&text, &["has started"]);
            assert_mentions(&text[start..], &["ecall", "Subject", "double_outside", "echo_borrowed"]);
            for secret in ["98765432101", &(2 * SECRET).to_string(), "hunter2", "104, 117"] {
                assert!(!text.contains(secret), "{text}");
            }
        });
    }
}
