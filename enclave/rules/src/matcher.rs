//! Finds the rules that a stream matches, however it is cut into pieces.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;
use core::fmt;

use aho_corasick::Anchored;
use aho_corasick::automaton::{Automaton, StateID};
use aho_corasick::nfa::contiguous::NFA;
use aho_corasick::nfa::noncontiguous;

use crate::sieve::Sieve;
use crate::{Action, Content, Rule, Traffic};

/// The most bytes that the different contents of a rule set may have together.
const MOST_CONTENT_BYTES: usize = 1 << 20;

/// The contents of a rule set have this many bytes, which is too many.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TooLarge(pub usize);

impl fmt::Display for TooLarge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the rules' contents have {} bytes, and the limit is {MOST_CONTENT_BYTES}; use fewer rules", self.0)
    }
}

impl core::error::Error for TooLarge {}

/// A compiled rule set. It is immutable; each stream's progress is in a [`Scan`].
pub struct Matcher {
    rules: Vec<Rule>,
    /// For each rule, the numbers of its contents.
    needs: Vec<Vec<u32>>,
    /// For each content, the rules that have it.
    users: Vec<Vec<usize>>,
    without_content: Vec<usize>,
    /// For exact contents and for `nocase` ones. With two, a match needs no look back into an earlier piece.
    searchers: [Searcher; 2],
    sieve: Sieve,
}

struct Searcher {
    automaton: NFA,
    start: StateID,
    /// The number of each of the automaton's patterns.
    contents: Vec<u32>,
}

/// How far one stream has got. It belongs to one [`Matcher`]; take a new one for each packet that stands alone.
#[derive(Clone, Debug, Default)]
pub struct Scan {
    /// The automata's states, while a content may be under way.
    states: Option<[StateID; 2]>,
    /// For how many more bytes that is so.
    reach: usize,
    found: BTreeSet<u32>,
    has_begun: bool,
    has_passed: bool,
}

impl Scan {
    /// About how much memory it has allocated.
    pub fn heap_bytes(&self) -> usize {
        self.found.len().next_multiple_of(6) * 12
    }
}

impl Matcher {
    /// Compiles `rules`.
    pub fn new(rules: Vec<Rule>) -> Result<Self, TooLarge> {
        let (mut numbers, mut users) = (BTreeMap::<&Content, u32>::new(), Vec::<Vec<usize>>::new());
        let mut needs = Vec::with_capacity(rules.len());
        for (index, rule) in rules.iter().enumerate() {
            let own = rule.contents.iter().map(|content| {
                let next = numbers.len() as u32;
                *numbers.entry(content).or_insert(next)
            });
            let own = Vec::from_iter(BTreeSet::from_iter(own));
            users.resize(numbers.len(), Vec::new());
            own.iter().for_each(|&number| users[number as usize].push(index));
            needs.push(own);
        }
        let bytes = numbers.keys().map(|content| content.bytes.len()).sum();
        if bytes > MOST_CONTENT_BYTES {
            return Err(TooLarge(bytes));
        }
        let searcher = |nocase| Searcher::new(&numbers, nocase).ok_or(TooLarge(bytes));
        Ok(Self {
            searchers: [searcher(false)?, searcher(true)?],
            sieve: Sieve::new(numbers.keys().map(|content| &content.bytes[..])),
            without_content: (0..rules.len()).filter(|&index| needs[index].is_empty()).collect(),
            needs,
            users,
            rules,
        })
    }

    /// The rules that it was made from.
    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// Goes on through the next `bytes` of a stream. A rule is reported once, at the byte that completes it, and one
    /// without contents at the first call.
    pub fn scan<'a>(&'a self, scan: &mut Scan, traffic: &Traffic, bytes: &[u8], mut report: impl FnMut(&'a Rule)) {
        if !core::mem::replace(&mut scan.has_begun, true) {
            self.conclude(scan, traffic, &self.without_content, &mut report);
        }
        if scan.has_passed || self.users.is_empty() {
            return;
        }
        let starts = self.searchers.each_ref().map(|searcher| searcher.start);
        // The automata run only up to `until`: no content that has started so far can end later.
        let (mut states, mut until, mut index) = (scan.states.unwrap_or(starts), scan.reach, 0);
        while index < bytes.len() {
            if index >= until {
                index += self.sieve.clear_places(&bytes[index..]);
                states = starts;
            }
            until = until.max(index + self.sieve.reach(&bytes[index..]));
            let mut completed = Vec::new();
            for (searcher, state) in self.searchers.iter().zip(&mut states) {
                *state = searcher.automaton.next_state(Anchored::No, *state, bytes[index]);
                if searcher.automaton.is_match(*state) {
                    searcher.ending_at(*state).for_each(|content| self.note(scan, content, &mut completed));
                }
            }
            if !completed.is_empty() {
                self.conclude(scan, traffic, &completed, &mut report);
            }
            index += 1;
        }
        // Automata that are back at their starts have no content under way.
        scan.reach = if states == starts { 0 } else { until.saturating_sub(bytes.len()) };
        scan.states = Some(states);
    }

    fn note(&self, scan: &mut Scan, content: u32, completed: &mut Vec<usize>) {
        if scan.found.insert(content) {
            let is_complete = |&&rule: &&usize| self.needs[rule].iter().all(|need| scan.found.contains(need));
            completed.extend(self.users[content as usize].iter().filter(is_complete));
        }
    }

    /// Of rules that are completed together, `pass` goes first.
    fn conclude<'a>(&'a self, scan: &mut Scan, traffic: &Traffic, rules: &[usize], report: &mut impl FnMut(&'a Rule)) {
        let matched = rules.iter().map(|&index| &self.rules[index]).filter(|rule| rule.header.admits(traffic));
        scan.has_passed |= matched.clone().any(|rule| rule.action == Action::Pass);
        if !scan.has_passed {
            matched.for_each(report);
        }
    }
}

impl Searcher {
    fn new(numbers: &BTreeMap<&Content, u32>, nocase: bool) -> Option<Self> {
        let own = numbers.iter().filter(|(content, _)| content.nocase == nocase);
        let patterns = own.clone().map(|(content, _)| &content.bytes);
        // The draft's default of three dense levels would take a kilobyte or two for each content.
        let mut builder = noncontiguous::NFA::builder();
        let draft = builder.ascii_case_insensitive(nocase).prefilter(false).dense_depth(1).build(patterns).ok()?;
        let automaton = NFA::builder().build_from_noncontiguous(&draft).ok()?;
        let start = automaton.start_state(Anchored::No).ok()?;
        Some(Self { automaton, start, contents: own.map(|(_, &number)| number).collect() })
    }

    fn ending_at(&self, state: StateID) -> impl Iterator<Item = u32> + '_ {
        (0..self.automaton.match_len(state)).map(move |index| self.contents[self.automaton.match_pattern(state, index)])
    }
}
