//! Why a value cannot be written or read.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use core::fmt::{self, Display};

use serde::de::{Expected, Unexpected};

use crate::error::Failure;

pub type Done = Result<(), WireError>;
pub type Read<T> = Result<T, WireError>;

/// How the text starts once it names a type.
const NAMED: &str = "in `";
/// serde quotes the offending value, which can be as long as the message.
const LONGEST_TEXT: usize = 200;

/// A [`Failure`] in a box, so that results stay in registers.
#[derive(Debug)]
pub struct WireError(pub Box<Failure>);

impl WireError {
    #[cold]
    pub(super) fn new(cause: &str) -> Self {
        Failure::Encoding(cause.into()).into()
    }

    #[cold]
    pub(super) fn cut_short() -> Self {
        Self::new("it is longer than its message")
    }

    #[cold]
    pub(super) fn no_stack() -> Self {
        Self::new("it needs more stack than this thread has left; nest it less, or keep large arrays in a `Vec`")
    }

    /// A type has written or asked for something other than its schema has.
    #[cold]
    pub(super) fn off_schema() -> Self {
        Self::disagreement(format_args!("it is not read as it was written"))
    }

    #[cold]
    pub(super) fn disagreement(symptom: fmt::Arguments<'_>) -> Self {
        Self::new(&format!("{}; its `Serialize` and `Deserialize` have to agree", clipped(&symptom)))
    }

    /// Adds the name of the type that was being read, unless one inside it has been named.
    #[cold]
    pub(super) fn name(&mut self, name: &str) {
        match &mut *self.0 {
            Failure::Encoding(text) if !text.starts_with(NAMED) => {
                *text = format!("{NAMED}{}`, {text}", clipped(&name))
            }
            _ => {}
        }
    }
}

fn clipped(text: &dyn Display) -> String {
    struct Clipped(String);
    impl fmt::Write for Clipped {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0.extend(text.chars().take(LONGEST_TEXT.saturating_sub(self.0.len())));
            (self.0.len() < LONGEST_TEXT).then_some(()).ok_or(fmt::Error)
        }
    }
    let mut clipped = Clipped(String::new());
    // The only error is the clipping.
    let _ = fmt::write(&mut clipped, format_args!("{text}"));
    clipped.0
}

impl From<Failure> for WireError {
    #[cold]
    fn from(failure: Failure) -> Self {
        Self(Box::new(failure))
    }
}

impl Display for WireError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl serde::ser::StdError for WireError {}

impl serde::ser::Error for WireError {
    #[cold]
    fn custom<T: Display>(cause: T) -> Self {
        Failure::Rejected(clipped(&cause)).into()
    }
}

/// A type may reject a value, but not the shape that it wrote itself.
impl serde::de::Error for WireError {
    #[cold]
    fn custom<T: Display>(cause: T) -> Self {
        serde::ser::Error::custom(cause)
    }

    #[cold]
    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::disagreement(format_args!("{expected} was written as {found}"))
    }

    #[cold]
    fn invalid_length(len: usize, expected: &dyn Expected) -> Self {
        Self::disagreement(format_args!("{expected} was written with a length of {len}"))
    }

    #[cold]
    fn unknown_variant(name: &str, _: &'static [&'static str]) -> Self {
        Self::disagreement(format_args!("there is no such variant as `{name}`"))
    }

    #[cold]
    fn unknown_field(name: &str, _: &'static [&'static str]) -> Self {
        Self::disagreement(format_args!("there is no such field as `{name}`"))
    }

    #[cold]
    fn missing_field(name: &'static str) -> Self {
        Self::disagreement(format_args!("the field `{name}` was not written"))
    }

    #[cold]
    fn duplicate_field(name: &'static str) -> Self {
        Self::disagreement(format_args!("the field `{name}` was written twice"))
    }
}
