//! Prints findings, as text or as JSON.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use indicatif::ProgressBar;
use inspect_enclave::{Finding, Reports, Status};
use rules::Action;
use serde::Serialize;
use tls::Fault;
use tls_parser::TlsCipherSuite;

/// The enclave's handler of findings.
#[derive(Clone)]
pub struct Printer {
    json: bool,
    progress: ProgressBar,
    totals: Arc<Totals>,
}

#[derive(Default)]
struct Totals {
    alerts: AtomicU64,
    directions: AtomicU64,
    inspected: AtomicU64,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Line<'a> {
    Alert {
        source: SocketAddr,
        destination: SocketAddr,
        sid: u32,
        action: Action,
        msg: &'a str,
    },
    Flow {
        source: SocketAddr,
        destination: SocketAddr,
        bytes: u64,
        status: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        sha256: Option<String>,
    },
}

impl Printer {
    pub fn new(json: bool, progress: ProgressBar) -> Self {
        Self { json, progress, totals: Arc::default() }
    }

    pub fn summary(&self) -> String {
        let Totals { alerts, directions, inspected } = &*self.totals;
        let [alerts, directions, inspected] = [alerts, directions, inspected].map(|count| count.load(Relaxed));
        format!("alerts: {alerts}; directions fully inspected: {inspected} of {directions}")
    }

    /// Also counts the finding.
    fn line<'a>(&self, finding: &'a Finding) -> Line<'a> {
        match *finding {
            Finding::Alert { ends: [source, destination], sid, action, ref message } => {
                self.totals.alerts.fetch_add(1, Relaxed);
                Line::Alert { source, destination, sid, action, msg: message }
            }
            Finding::Flow { ends: [source, destination], bytes, status, sha256 } => {
                self.totals.directions.fetch_add(1, Relaxed);
                self.totals.inspected.fetch_add((status == Status::Inspected).into(), Relaxed);
                let reason = (status != Status::Inspected).then(|| reason(status));
                Line::Flow {
                    source,
                    destination,
                    bytes,
                    status: status.name(),
                    reason,
                    sha256: sha256.map(hex::encode),
                }
            }
        }
    }

    fn print(&self, findings: &[Finding]) -> io::Result<()> {
        let mut text = Vec::new();
        for finding in findings {
            match self.line(finding) {
                line if self.json => serde_json::to_writer(&mut text, &line)?,
                Line::Alert { source, destination, sid, msg, .. } => {
                    write!(text, "alert {source} -> {destination}  sid {sid}  {msg:?}")?;
                }
                Line::Flow { source, destination, bytes, reason, sha256, .. } => {
                    let status = reason.map_or("inspected".into(), |reason| format!("NOT fully inspected: {reason}"));
                    let hash = sha256.map_or(String::new(), |hash| format!("  sha256 {hash}"));
                    write!(text, "flow  {source} -> {destination}  {bytes} bytes{hash}  {status}")?;
                }
            }
            text.push(b'\n');
        }
        self.progress.suspend(|| io::stdout().write_all(&text))
    }
}

/// The enclave knows cipher suites only by number.
fn reason(status: Status) -> String {
    let suite = if let Status::Tls(Fault::Suite(id)) = status { TlsCipherSuite::from_id(id) } else { None };
    suite.map_or_else(|| status.to_string(), |suite| format!("the cipher suite {} is not supported", suite.name))
}

impl Reports for Printer {
    fn report(&self, findings: Vec<Finding>) -> Result<(), String> {
        self.print(&findings).map_err(|error| format!("cannot write the findings: {error}"))
    }
}
