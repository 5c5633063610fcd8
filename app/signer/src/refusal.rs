//! A request that gets no result: a status, and the cause as JSON.

use std::fmt::Display;

use axum::extract::rejection::{BytesRejection, JsonRejection};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::Json;
use enclave_calls::CallError;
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
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
    }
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
