//! Timeouts, load shedding and the body limit, as ordinary tower layers.

use std::time::Duration;

use axum::error_handling::HandleErrorLayer;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::{BoxError, Router};
use clap::value_parser;
use tower::ServiceBuilder;
use tower::limit::GlobalConcurrencyLimitLayer;
use tower::load_shed::error::Overloaded;

use crate::refusal::Refusal;

pub const BODY_BYTES: usize = 1 << 20;

/// What the service takes on.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Limits {
    /// Requests in progress at once. Further ones get 503.
    #[arg(long, default_value_t = Self::default().concurrency, value_parser = value_parser!(u16).range(1..))]
    pub concurrency: u16,
    /// Milliseconds that a request may take from its headers on. Then it gets 504.
    #[arg(long, default_value_t = Self::default().timeout_ms, value_parser = value_parser!(u32).range(1..))]
    pub timeout_ms: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self { concurrency: 256, timeout_ms: 5000 }
    }
}

impl Limits {
    /// The longest that a request takes.
    pub fn timeout(self) -> Duration {
        Duration::from_millis(self.timeout_ms.into())
    }

    /// Puts all of `routes` under one set of limits. A timeout drops the handler's future, which withdraws its call.
    pub fn apply(self, routes: Router) -> Router {
        let refuse = move |error: BoxError| async move {
            let Self { concurrency, timeout_ms } = self;
            if error.is::<Overloaded>() {
                let cause = format!("the limit of {concurrency} requests in progress is reached; try again");
                Refusal::new(StatusCode::SERVICE_UNAVAILABLE, cause)
            } else {
                Refusal::new(StatusCode::GATEWAY_TIMEOUT, format!("the request took over {timeout_ms} ms"))
            }
        };
        let layers = ServiceBuilder::new()
            .layer(HandleErrorLayer::new(refuse))
            .load_shed()
            .layer(GlobalConcurrencyLimitLayer::new(self.concurrency.into()))
            .timeout(self.timeout())
            .layer(DefaultBodyLimit::max(BODY_BYTES));
        routes.route_layer(layers)
    }
}
