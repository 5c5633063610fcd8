//! A rule file: comments, continued lines, variables and rules.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;

use serde::{Deserialize, Serialize};

use crate::header::{Header, Variables, words};
use crate::options::Options;
use crate::{Action, Rule};

/// What a rule file holds.
#[derive(Debug, Default)]
pub struct Parsed {
    /// The rules that can be matched exactly as they are written.
    pub rules: Vec<Rule>,
    /// One for each other rule. The caller has to show them.
    pub problems: Vec<Problem>,
}

/// Why a rule was left out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// Where the rule starts, counted from 1.
    pub line: usize,
    /// The word at fault.
    pub keyword: String,
    /// What is wrong with it.
    pub cause: String,
}

impl Problem {
    pub(crate) fn new(keyword: &str, cause: &str) -> Self {
        // The file may be a secret key that was given by mistake.
        let has_key = keyword.split(|each: char| !each.is_ascii_hexdigit()).any(|run| run.len() >= 32);
        let keyword = if has_key { "(what may be a key)" } else { keyword };
        Self { line: 0, keyword: keyword.chars().take(60).collect(), cause: cause.to_string() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: `{}` {}", self.line, self.keyword.escape_debug(), self.cause)
    }
}

/// Reads a rule file. A rule that needs more than this crate does becomes a problem, never a wider rule.
pub fn parse(text: &str) -> Parsed {
    let (mut parsed, mut variables, mut lines_by_sid) = (Parsed::default(), Variables::default(), BTreeMap::new());
    for (line, statement) in statements(text) {
        let rule = parse_statement(&statement, &mut variables).and_then(|rule| {
            let Some(rule) = rule else { return Ok(None) };
            match *lines_by_sid.entry(rule.sid).or_insert((line, parsed.rules.len())) {
                (first, _) if first == line => Ok(Some(rule)),
                (_, index) if parsed.rules[index] == rule => Ok(None),
                (first, _) => Err(Problem::new("sid", &format!("{} is taken by the rule on line {first}", rule.sid))),
            }
        });
        match rule {
            Ok(rule) => parsed.rules.extend(rule),
            Err(problem) => parsed.problems.push(Problem { line, ..problem }),
        }
    }
    parsed
}

/// Joins the lines that end in a backslash, and drops comments. Each comes with the number of its first line.
fn statements(text: &str) -> impl Iterator<Item = (usize, String)> + '_ {
    // Files that were joined have byte order marks in the middle.
    let lines = text.lines().flat_map(|line| line.split('\r')).map(|line| line.trim_start_matches('\u{feff}'));
    let mut lines = (1..).zip(lines).filter(|(_, line)| !line.trim_start().starts_with('#'));
    core::iter::from_fn(move || {
        let (number, mut line) = lines.find(|(_, line)| !line.trim().is_empty())?;
        let mut statement = String::new();
        while let Some(start) = line.trim_end().strip_suffix('\\') {
            statement.push_str(start);
            line = lines.next().map_or("", |(_, line)| line);
        }
        Some((number, statement + line))
    })
}

fn parse_statement(statement: &str, variables: &mut Variables) -> Result<Option<Rule>, Problem> {
    let (head, options) = statement.split_once('(').unzip();
    let head = words(head.unwrap_or(statement));
    let action = match head[..] {
        ["var" | "ipvar" | "portvar", name, value] => return variables.define(name, value).map(|()| None),
        ["alert" | "log", ..] => Action::Alert,
        ["drop" | "sdrop" | "block" | "reject", ..] => Action::Drop,
        ["pass", ..] => Action::Pass,
        _ => {
            let word = head.first().unwrap_or(&"(");
            return Err(Problem::new(word, "is not an action; a rule starts with alert, log, drop, reject or pass"));
        }
    };
    let header = Header::parse(&head[1..], variables)?;
    let options = options.ok_or_else(|| Problem::new("(", "is missing; a rule ends with (options; sid:N;)"))?;
    let Options { contents, message, sid } = Options::parse(options)?;
    let sid = sid.ok_or_else(|| Problem::new("sid", "is missing; give each rule a number"))?;
    Ok(Some(Rule { action, header, contents, message, sid }))
}
