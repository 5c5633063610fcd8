//! The service's routes.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::extract::rejection::{BytesRejection, JsonRejection};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use enclave_calls::CallError;
use serde::Deserialize;
use serde_json::{Value, json};
use signer_enclave::Signed;
use tokio::sync::Mutex;

use crate::refusal::Refusal;
use crate::{Enclave, Limits, metrics};

type Answer = Result<Json<Value>, Refusal>;

/// The whole service. Health and metrics are outside the limits, so that they answer under overload.
pub fn router(enclave: Enclave, limits: Limits) -> Router {
    let keys = get(keys).with_state((enclave.clone(), Attested::default()));
    let work = Router::new().route("/keys", keys).route("/handshake", post(handshake)).with_state(enclave.clone());
    let watch = Router::new().route("/health", get(health)).route("/metrics", get(metrics::scrape));
    let watch = watch.with_state(enclave.clone());
    let sign = sign_route(move |message| {
        let signer = enclave.current();
        async move { signer.sign(&message).await }
    });
    limits.apply(work.merge(sign)).merge(watch)
}

/// `POST /sign`, answered by `sign`. The benchmarks put other ways of signing behind it.
pub fn sign_route<F>(sign: impl Fn(Bytes) -> F + Clone + Send + Sync + 'static) -> Router
where
    F: Future<Output = Result<Signed, CallError>> + Send,
{
    let handler = |body: Result<Bytes, BytesRejection>| async move { Answer::Ok(Json(signature(&sign(body?).await?))) };
    Router::new().route("/sign", post(handler))
}

fn signature(signed: &Signed) -> Value {
    json!({ "public_key": hex::encode(signed.public_key), "signature": hex::encode(&signed.signature) })
}

/// The latest keys that have evidence, and that. A quote takes long and holds an enclave thread, so one is made at a time.
type Attested = Arc<Mutex<Option<([u8; 32], String)>>>;

async fn keys(State((enclave, attested)): State<(Enclave, Attested)>) -> Answer {
    let (mut attested, signer) = (attested.lock().await, enclave.current());
    let keys = signer.public_keys().await?;
    let mut answer = json!({ "signing": hex::encode(keys.signing), "handshake": hex::encode(keys.handshake) });
    if attested.as_ref().is_none_or(|(key, _)| *key != keys.signing) {
        *attested = match signer.evidence().await? {
            Ok(evidence) => Some((keys.signing, hex::encode(evidence))),
            Err(error) => {
                answer["no_evidence"] = backends::in_options(error).into();
                None
            }
        };
    }
    answer["evidence"] = attested.as_ref().map(|(_, evidence)| &evidence[..]).into();
    Ok(Json(answer))
}

#[derive(Deserialize)]
struct Hello {
    client_key: String,
}

async fn handshake(State(enclave): State<Enclave>, hello: Result<Json<Hello>, JsonRejection>) -> Answer {
    let unusable = |cause| Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, format!("`client_key` {cause}"));
    let client_key = hex::FromHex::from_hex(&hello?.client_key);
    let client_key = client_key.map_err(|_| unusable("has to be an X25519 public key as 64 hexadecimal digits"))?;
    let reply = enclave.current().handshake(client_key).await?;
    let reply = reply.ok_or_else(|| unusable("is of low order, so the secret would be none; make a random key"))?;
    let mut answer = signature(&reply.transcript);
    answer["ephemeral_key"] = hex::encode(reply.ephemeral_key).into();
    answer["confirmation"] = hex::encode(reply.confirmation).into();
    Ok(Json(answer))
}

async fn health(State(enclave): State<Enclave>) -> (StatusCode, Json<Value>) {
    let relaunches = enclave.relaunches();
    match enclave.current().ending() {
        None => (StatusCode::OK, Json(json!({ "status": "up", "relaunches": relaunches }))),
        Some(cause) => {
            let error = crate::refusal::for_clients(&cause, Some(&cause));
            let report = json!({ "status": "down", "relaunches": relaunches, "error": error });
            (StatusCode::SERVICE_UNAVAILABLE, Json(report))
        }
    }
}
