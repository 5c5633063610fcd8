//! The part of a rule that is in parentheses.

use alloc::string::String;
use alloc::vec::Vec;

use crate::{Content, Problem};

/// These describe a rule, and do not change what it matches.
const DESCRIPTIVE: [&str; 7] = ["classtype", "gid", "metadata", "priority", "reference", "rem", "rev"];

#[derive(Default)]
pub(crate) struct Options {
    pub contents: Vec<Content>,
    pub message: String,
    pub sid: Option<u32>,
}

impl Options {
    /// `text` follows the opening parenthesis.
    pub(crate) fn parse(mut text: &str) -> Result<Self, Problem> {
        let mut options = Self::default();
        loop {
            text = text.trim_start();
            if let Some(after) = text.strip_prefix(')').map(str::trim) {
                let is_end = after.is_empty() || after.starts_with('#');
                return is_end.then_some(options).ok_or_else(|| Problem::new(after, "follows the end of the rule"));
            }
            let length = option_length(text)?;
            options.apply(text[..length].trim_end())?;
            text = text[length..].strip_prefix(';').unwrap_or(&text[length..]);
        }
    }

    fn apply(&mut self, option: &str) -> Result<(), Problem> {
        let (keyword, value) = option.split_once(':').map_or((option, ""), |(key, value)| (key.trim(), value.trim()));
        let problem = |cause| Problem::new(keyword, cause);
        match (keyword, value) {
            ("content", _) if value.starts_with('!') => return Err(problem("with ! is not supported")),
            ("content", _) => {
                let (text, modifiers) = quoted(value).map_err(problem)?;
                self.contents.push(Content { bytes: content(text).map_err(problem)?, nocase: false });
                // Snort 3 puts modifiers after commas.
                let mut modifiers = modifiers.split(',').map(str::trim);
                if modifiers.next() != Some("") {
                    return Err(problem("has text after its closing quote; is a ; missing?"));
                }
                for modifier in modifiers {
                    self.modify(modifier.split(' ').next().unwrap_or_default(), modifier)?;
                }
            }
            ("msg", _) => match quoted(value).map_err(problem)? {
                (text, "") => self.message = unescaped(text).map(|(each, _)| each).collect(),
                _ => return Err(problem("has text after its closing quote; is a ; missing?")),
            },
            ("sid", _) if self.sid.is_some() => return Err(problem("is given twice")),
            ("sid", _) => self.sid = Some(value.parse().map_err(|_| problem("needs a number below 2^32"))?),
            _ if DESCRIPTIVE.contains(&keyword) && has_swallowed(keyword, value) => {
                return Err(problem("runs into another option; is a ; missing?"));
            }
            _ if DESCRIPTIVE.contains(&keyword) => {}
            ("", "") => {}
            _ => self.modify(keyword, option)?,
        }
        Ok(())
    }

    fn modify(&mut self, keyword: &str, modifier: &str) -> Result<(), Problem> {
        match (modifier, self.contents.last_mut()) {
            ("nocase", Some(content)) => content.nocase = true,
            // Only a hint for Snort's own matcher.
            ("fast_pattern", Some(_)) => {}
            ("nocase" | "fast_pattern", None) => return Err(Problem::new(keyword, "has to follow a content")),
            _ => return Err(Problem::new(keyword, "is not supported; rules can use content, nocase, msg and sid")),
        }
        Ok(())
    }
}

/// Without its semicolon, a descriptive option would take in the next one, and so widen the rule.
fn has_swallowed(keyword: &str, value: &str) -> bool {
    match keyword {
        "rem" => !matches!(quoted(value), Ok((_, ""))),
        _ if value.contains('"') => true,
        "metadata" | "reference" => {
            value.split_whitespace().skip(1).any(|word| word.contains(':') && !word.contains("://"))
        }
        _ => value.contains(char::is_whitespace),
    }
}

/// Up to the semicolon, or to the rule's closing parenthesis if the last option has none.
fn option_length(text: &str) -> Result<usize, Problem> {
    let (mut is_quoted, mut is_escaped, mut parenthesis) = (false, false, None);
    for (index, each) in text.char_indices() {
        match each {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '"' => is_quoted = !is_quoted,
            ';' if !is_quoted => return Ok(index),
            ')' if !is_quoted => parenthesis = parenthesis.or(Some(index)),
            _ => {}
        }
    }
    parenthesis.ok_or_else(|| match is_quoted {
        true => Problem::new(text.split(':').next().unwrap_or_default(), "has a quote that is never closed"),
        false => Problem::new(")", "is missing; end a line with \\ to continue the rule on the next"),
    })
}

/// What is between the quotes, and what follows them.
fn quoted(value: &str) -> Result<(&str, &str), &'static str> {
    let text = value.strip_prefix('"').ok_or("needs its text in straight double quotes")?;
    let mut is_escaped = false;
    text.split_once(|each| {
        let closes = each == '"' && !is_escaped;
        is_escaped = each == '\\' && !is_escaped;
        closes
    })
    .ok_or("has a quote that is never closed")
}

/// Each character, and whether a backslash was before it.
fn unescaped(text: &str) -> impl Iterator<Item = (char, bool)> + '_ {
    let mut characters = text.chars();
    core::iter::from_fn(move || match characters.next()? {
        '\\' => characters.next().map(|each| (each, true)),
        each => Some((each, false)),
    })
}

fn content(text: &str) -> Result<Vec<u8>, &'static str> {
    let (mut bytes, mut digits) = (Vec::new(), None::<String>);
    for (each, is_escaped) in unescaped(text) {
        match (each, is_escaped, &mut digits) {
            ('|', false, None) => digits = Some(String::new()),
            ('|', false, Some(run)) => {
                for group in run.split_whitespace() {
                    bytes.extend(hex::decode(group).map_err(|_| "needs pairs of hex digits between | and |")?);
                }
                digits = None;
            }
            (_, _, Some(run)) => run.push(each),
            (char::REPLACEMENT_CHARACTER, ..) => return Err("is not UTF-8; write such bytes in hex, as in |E9|"),
            (_, true, _) if each.is_alphanumeric() => {
                return Err("has an unknown escape; write a backslash as \\\\ and a line break as |0D 0A|");
            }
            _ => bytes.extend(each.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    match digits {
        Some(_) => Err("has a | that is never closed; write that character as |7C|"),
        None if bytes.is_empty() => Err("is empty"),
        None => Ok(bytes),
    }
}
