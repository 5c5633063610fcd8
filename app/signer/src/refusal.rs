//! A request that gets no result: a status, and the cause as JSON.

use std::fmt::Display;

use axum::Json;
use axum::extract::rejection::{BytesRejection, JsonRejection};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use enclave_calls::{CallError, Ending};
use serde_json::json;

pub struct Refusal(StatusCode, String);

impl Refusal {
    pub fn new(status: StatusCode, cause: impl Display) -> Self {
        Self(status, cause.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}

impl From<CallError> for Refusal {
    fn from(error: CallError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, for_clients(&error, error.ending()))
    }
}

/// The text of `error`, unless that has a panic's, which may quote a key. The service's own log has it.
pub fn for_clients(error: &dyn Display, ending: Option<&Ending>) -> String {
    match ending {
        Some(Ending::Panicked { .. }) => "the enclave panicked".into(),
        _ => error.to_string(),
    }
}

#[test]
fn a_client_is_not_told_a_panics_text() {
    let cause = Ending::Panicked { message: Some("the key is 1234".into()) };
    assert_eq!(Refusal::from(CallError::Ended { cause, may_have_run: true }).1, "the enclave panicked");
}

impl From<BytesRejection> for Refusal {
    fn from(rejection: BytesRejection) -> Self {
        match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                let limit = crate::limits::BODY_BYTES;
                Self(status, format!("the body is over the limit of {limit} bytes; send a digest of it instead"))
            }
            status => Self(status, rejection.body_text()),
        }
    }
}

impl From<JsonRejection> for Refusal {
    fn from(rejection: JsonRejection) -> Self {
        Self(rejection.status(), rejection.body_text())
    }
}
