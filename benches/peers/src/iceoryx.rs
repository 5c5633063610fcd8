//! iceoryx2's request-response, polled, with its single-threaded ports and the fewest buffers.
//!
//! The client copies a request into loaned memory, and the server reads it there without copying it.

use std::os::unix::ffi::OsStrExt;

use anyhow::Result;
use iceoryx2::prelude::*;
use iceoryx2::service::port_factory::request_response::PortFactory;

use crate::pair::{self, Waiting, poll};

pub fn run(words: usize) -> Result<()> {
    set_log_level(LogLevel::Error);
    let (folder, mut config) = (tempfile::tempdir()?, Config::default());
    config.global.set_root_path(&Path::new(folder.path().as_os_str().as_bytes())?);
    let prefix = format!("enclave_calls_peers_{}_", std::process::id());
    config.global.prefix = FileName::new(prefix.as_bytes())?;
    let server = || {
        let server = service(&config)?.server_builder().max_loaned_responses_per_request(1).create()?;
        Ok(move || {
            let request = poll(|| server.receive())?;
            Ok(request.send_copy(crate::reply(request.payload()))?)
        })
    };
    let client = || {
        let client = service(&config)?.client_builder().initial_max_slice_len(words).create()?;
        Ok(move |request: &[u64]| {
            let pending = client.loan_slice_uninit(words)?.write_from_slice(request).send()?;
            Ok(*poll(|| pending.receive())?.payload())
        })
    };
    let outcome = pair::run(words, Waiting::Polling, server, client);
    // iceoryx2 keeps a management segment for later nodes, and this run has none.
    for entry in std::fs::read_dir("/dev/shm")?.flatten() {
        if entry.file_name().as_bytes().starts_with(prefix.as_bytes()) {
            std::fs::remove_file(entry.path())?;
        }
    }
    outcome
}

fn service(config: &Config) -> Result<PortFactory<ipc::Service, [u64], (), u64, ()>> {
    let node = NodeBuilder::new().config(config).signal_handling_mode(SignalHandlingMode::Disabled).create()?;
    let builder = node.service_builder(&"sum".try_into()?).request_response::<[u64], u64>();
    let builder = builder.max_clients(1).max_servers(1).max_response_buffer_size(1).max_loaned_requests(1);
    // The server still holds one request while the next is on its way.
    Ok(builder.max_active_requests_per_client(2).max_borrowed_responses_per_pending_response(1).open_or_create()?)
}
