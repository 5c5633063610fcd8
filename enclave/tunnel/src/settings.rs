//! Reads the TOML files of both ends.

use alloc::format;
use alloc::string::String;

use serde::de::DeserializeOwned;

/// An error gives its place but does not quote the line, as the file may be a secret key that was given by mistake.
pub fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    toml::from_str(text).map_err(|error| match error.span().and_then(|span| text.get(..span.start)) {
        Some(before) => {
            let line = before.split('\n').count();
            let column = before.chars().rev().take_while(|&letter| letter != '\n').count() + 1;
            format!("line {line}, column {column}: {}", error.message())
        }
        None => error.message().into(),
    })
}
