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
            let is_odd_space = |letter: char| letter.is_whitespace() && !letter.is_ascii();
            let has_odd_space = text.lines().nth(line - 1).is_some_and(|line| line.contains(is_odd_space));
            let hint = if has_odd_space { "; the line has a no-break or other Unicode space" } else { "" };
            format!("line {line}, column {column}: {}{hint}", error.message())
        }
        None => error.message().into(),
    })
}
