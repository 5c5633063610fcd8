//! Sends the enclave's `log` records to the host.

use alloc::string::String;
use alloc::sync::{Arc, Weak};
use core::fmt::{self, Write};
use core::sync::atomic::Ordering::Relaxed;

use log::{LevelFilter, Log, Metadata, Record};
use spin::Once;

use super::{Host, Runtime};
use crate::composition::{LOG, Target};
use crate::protocol::Side;
use crate::wire::Message;

/// A longer text is cut.
const LONGEST_TEXT: usize = 4096;

/// A jail and an image each hold one enclave.
struct Forwarder(Once<Weak<Runtime>>);

static FORWARDER: Forwarder = Forwarder(Once::new());

/// Becomes the logger, for records that both the host wants and the enclave lets out.
pub fn start(runtime: &Runtime, ceiling: usize) {
    let level = ceiling.min(runtime.region().control().settings.log_level.load(Relaxed) as usize);
    if level != 0 && log::set_logger(&FORWARDER).is_ok() {
        FORWARDER.0.call_once(|| Arc::downgrade(&runtime.shared()));
        log::set_max_level(LevelFilter::iter().nth(level).unwrap_or(LevelFilter::Trace));
    }
}

impl Log for Forwarder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= log::max_level()
    }

    fn log(&self, record: &Record<'_>) {
        let runtime = self.0.get().and_then(Weak::upgrade).filter(|_| self.enabled(record.metadata()));
        let Some(host) = runtime.map(Host::of) else { return };
        let target = Target::of(&host, &LOG);
        let (text, name) = (cut(record.args(), LONGEST_TEXT.min(target.limit() / 2)), cut(&record.target(), 128));
        let place = (record.file().map(|file| cut(&file, 256)), record.line());
        let request = Message::own(target.limit(), &(record.level() as u8, name, text, place));
        // A record that cannot be sent is lost, as with any logger.
        let _ = target.call(0, &request, &mut Default::default(), &Default::default());
    }

    fn flush(&self) {}
}

/// At most `bytes` of `text`. The rest is never formatted.
fn cut(text: &dyn fmt::Display, bytes: usize) -> String {
    struct Start(String, usize);
    impl Write for Start {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            text.chars()
                .try_for_each(|c| (self.0.len() + c.len_utf8() <= self.1).then(|| self.0.push(c)).ok_or(fmt::Error))
        }
    }
    let mut start = Start(String::new(), bytes - '…'.len_utf8());
    if write!(start, "{text}").is_err() {
        start.0.push('…');
    }
    start.0
}
