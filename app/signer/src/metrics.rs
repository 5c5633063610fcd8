//! The enclave's statistics, in Prometheus's text format.

use std::time::Duration;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use enclave_calls::{MethodStats, Stats};

use crate::Enclave;

/// How long a scrape waits for the one figure that only the enclave knows.
const PATIENCE: Duration = Duration::from_millis(250);

pub async fn scrape(State(enclave): State<Enclave>) -> impl IntoResponse {
    let signer = enclave.current();
    let ready = signer.with_timeout(PATIENCE).key_pairs_ready().await.ok();
    let up = u8::from(signer.ending().is_none());
    let page = [
        family("enclave_up", "Whether the enclave runs.", plain(up.into())),
        family("enclave_relaunches_total", "Launches after the first.", plain(enclave.relaunches() as f64)),
        family("signer_key_pairs_ready", "Ephemeral key pairs in stock.", ready.into_iter().flat_map(count)),
        statistics(&signer.stats()),
    ];
    ([(CONTENT_TYPE, "text/plain; version=0.0.4")], page.concat())
}

/// Label values are Rust identifiers, so none needs escaping.
fn statistics(stats: &Stats) -> String {
    let calls = stats.ecalls.iter().flat_map(|MethodStats { method, switchless, ordinary, .. }| {
        [("switchless", switchless), ("ordinary", ordinary)]
            .map(|(route, calls)| (format!(r#"{{method="{method}",route="{route}"}}"#), *calls as f64))
    });
    let by_method = |figure: fn(&MethodStats) -> f64| {
        stats.ecalls.iter().map(move |each| (format!(r#"{{method="{}"}}"#, each.method), figure(each)))
    };
    let pool = &stats.enclave_pool;
    let threads = [("busy", pool.busy), ("spinning", pool.spinning), ("asleep", pool.asleep)]
        .map(|(state, threads)| (format!(r#"{{state="{state}"}}"#), threads as f64));
    [
        family("enclave_calls_total", "Calls, by the route that they took.", calls),
        family("enclave_fallbacks_total", "Calls that found no worker.", by_method(|each| each.fallbacks as f64)),
        family("enclave_call_seconds", "A typical call's time.", by_method(|each| each.duration.as_secs_f64())),
        family("enclave_calls_in_flight", "Calls that hold a slot.", count(stats.in_flight)),
        family("enclave_calls_waiting", "Calls that wait for a slot.", count(stats.waiting)),
        family("enclave_threads", "The enclave's threads.", threads),
        family("enclave_tasks_preexecuted_total", "Tasks run by idle workers.", plain(pool.tasks_preexecuted as f64)),
    ]
    .concat()
}

/// A sample's labels, and its value.
type Sample = (String, f64);

fn plain(value: f64) -> [Sample; 1] {
    [(String::new(), value)]
}

fn count(value: usize) -> [Sample; 1] {
    plain(value as f64)
}

fn family(name: &str, help: &str, samples: impl IntoIterator<Item = Sample>) -> String {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    let lines: String = samples.into_iter().map(|(labels, value)| format!("{name}{labels} {value}\n")).collect();
    format!("# HELP {name} {help}\n# TYPE {name} {kind}\n{lines}")
}
