//! The one place where tracing needs the type itself.

use core::cell::Cell;

use super::pass::Pass;
use crate::wire::adapters::{Adapted, Reads};
use crate::wire::message::Message;
use crate::wire::schema::Schema;
use crate::wire::value::{self, Reader};

/// A question to a type. Generated code runs it, as the type may borrow from what it is asked.
pub struct Probe<'p>(pub(super) Question<'p>);

pub(super) enum Question<'p> {
    Pass(&'p Pass<'p>),
    /// Whether the sample, once read, is written as it was.
    RoundTrip {
        schema: &'p Schema,
        sample: &'p [u8],
        answer: &'p Cell<bool>,
    },
}

impl<'de> Probe<'de> {
    /// Asks `T`.
    pub fn run<T>(self, adapter: impl Reads<'de, T>) {
        match self.0 {
            Question::Pass(pass) => drop(pass.run(0, adapter.seed())),
            Question::RoundTrip { schema, sample, answer } => {
                let mut again = Message::new(usize::MAX);
                if let Ok(read) = Reader::of(sample, usize::MAX).unchecked(schema, adapter.seed()) {
                    value::write(&mut again, schema, false, &Adapted(adapter, &read.value));
                    answer.set(again.check().is_ok() && again.copied_bytes() == sample);
                }
            }
        }
    }
}
