//! Matches two halves' methods by name, so that one half can gain methods, or declare them in another order.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use super::{Method, Table};
use crate::boundary::layout::{Direction, MAX_METHODS};
use crate::error::LaunchError;
use crate::objects::ABSENT;
use crate::wire::outline;

const DIRECTIONS: [Direction; 2] = [Direction::Ecall, Direction::Ocall];
const CONSTRUCTOR: &str = "the constructor";
/// So many lines of an outline fit in a greeting's reply.
const MOST_LINES: usize = 2000;

/// The host's greeting. For each direction it has each method's name and fingerprint, in the order of their numbers.
#[derive(Serialize, Deserialize)]
pub struct Listing {
    constructor: Option<u64>,
    methods: [Vec<(String, u64)>; 2],
}

/// How the enclave's numbers for methods and the host's, which messages carry, belong together.
pub struct Binding {
    /// For each of the host's ECALLs the enclave's number, or [`ABSENT`].
    pub ecalls: Vec<u16>,
    /// For each of the enclave's OCALLs the host's number, or [`ABSENT`].
    pub ocalls: Vec<u16>,
}

/// The enclave's answer to a greeting: its trait's name, and why it refuses.
#[derive(Serialize, Deserialize)]
pub struct Refusal(String, Difference);

#[derive(Serialize, Deserialize)]
enum Difference {
    /// The enclave lacks this ECALL.
    Missing(String),
    /// The host has the first of these OCALLs, and the enclave the second, so neither is only newer.
    Diverged(String, String),
    /// Both have this method, and this is the outline of the enclave's.
    Changed { is_ocall: bool, name: String, outline: Vec<String> },
    /// Two of its traits have one name, and this method.
    Twice(String),
}

impl Listing {
    /// Fails if the table could not be matched with any other.
    pub fn of(table: &Table) -> Result<Self, LaunchError> {
        let fingerprints = |direction| table.names(direction).map(|(name, method)| (name, method.fingerprint()));
        let methods = DIRECTIONS.map(|direction| Vec::from_iter(fingerprints(direction)));
        for side in &methods {
            if side.len() > MAX_METHODS {
                let count = side.len();
                return Err(LaunchError::Setup(format!("its traits have {count} methods, and may have {MAX_METHODS}")));
            }
            by_name(side).map_err(|name| LaunchError::Setup(twice(name)))?;
        }
        Ok(Self { constructor: table.constructor.map(Method::fingerprint), methods })
    }
}

fn twice(name: &str) -> String {
    format!("two different traits have a method `{name}`; rename one of them")
}

/// Each method's number, or else a name that comes twice.
fn by_name<T>(methods: &[(String, T)]) -> Result<BTreeMap<&str, u16>, &str> {
    let mut numbers = BTreeMap::new();
    for (number, (name, _)) in (0..).zip(methods).filter(|(_, (name, _))| !name.is_empty()) {
        numbers.insert(&name[..], number).map_or(Ok(()), |_| Err(&name[..]))?;
    }
    Ok(numbers)
}

/// The enclave's part. It has to have all of the host's ECALLs. Of the OCALLs either half may have more, because the
/// enclave has to allow for an OCALL that fails in any case.
pub fn bind(own: &Table, host: &Listing) -> Result<Binding, Refusal> {
    let refuse = |difference| Refusal(own.name.into(), difference);
    let changed = |is_ocall, name: &str, method| {
        refuse(Difference::Changed { is_ocall, name: name.into(), outline: outline_of(method) })
    };
    let (mut binding, mut host_only) = (Binding { ecalls: Vec::new(), ocalls: Vec::new() }, None);
    for (direction, theirs) in DIRECTIONS.into_iter().zip(&host.methods) {
        let (methods, is_ocall) = (Vec::from_iter(own.names(direction)), direction == Direction::Ocall);
        let numbers = by_name(&methods).map_err(|name| refuse(Difference::Twice(name.into())))?;
        binding.ocalls = alloc::vec![ABSENT; methods.len()];
        for (theirs, (name, fingerprint)) in (0..MAX_METHODS as u16).zip(theirs) {
            let number = numbers.get(&name[..]).copied();
            match number.map(|number| (usize::from(number), methods[usize::from(number)].1)) {
                Some((_, method)) if method.fingerprint() != *fingerprint => {
                    return Err(changed(is_ocall, name, Some(method)));
                }
                Some((number, _)) => binding.ocalls[number] = theirs,
                None if !is_users(name) => {}
                None if is_ocall => host_only = host_only.or(Some(name)),
                None => return Err(refuse(Difference::Missing(name.clone()))),
            }
            binding.ecalls.extend((!is_ocall).then_some(number.unwrap_or(ABSENT)));
        }
        let own_only = methods.iter().zip(&binding.ocalls).find(|((name, _), &to)| to == ABSENT && is_users(name));
        if let Some((theirs, ((own, _), _))) = host_only.zip(own_only) {
            return Err(refuse(Difference::Diverged(theirs.clone(), own.clone())));
        }
    }
    if own.constructor.map(Method::fingerprint) != host.constructor {
        return Err(changed(false, CONSTRUCTOR, own.constructor));
    }
    Ok(binding)
}

/// The names of the library's own traits start with a bracket.
fn is_users(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('(')
}

fn outline_of(method: Option<&Method>) -> Vec<String> {
    let values = method.into_iter().flat_map(|method| method.values);
    values.flat_map(|value| outline(value.name, &value.probe)).take(MOST_LINES).collect()
}

impl Refusal {
    /// The host's part.
    pub fn explain(self, host: &Table) -> LaunchError {
        let difference = match self.1 {
            Difference::Missing(name) => format!("it has no method `{name}`"),
            Difference::Diverged(own, theirs) => {
                format!("only the host has the OCALL `{own}`, and only the enclave has `{theirs}`")
            }
            Difference::Twice(name) => twice(&name),
            Difference::Changed { name, outline, .. } if name == CONSTRUCTOR => {
                format!("in {name}, {}", compare(&outline_of(host.constructor), &outline))
            }
            Difference::Changed { is_ocall, name, outline } => {
                let own = host.names(DIRECTIONS[usize::from(is_ocall)]).find(|(own, _)| *own == name);
                format!("in `{name}`, {}", compare(&outline_of(own.map(|(_, method)| method)), &outline))
            }
        };
        let enclave = format!("`{}`: {difference}", self.0).chars().take(1000).collect();
        LaunchError::Mismatch { host: host.name, enclave }
    }
}

fn compare(host: &[String], enclave: &[String]) -> String {
    let first_only_in = |one: &[String], other| {
        let other = BTreeSet::from_iter(other);
        one.iter().find(|line| !other.contains(line)).cloned()
    };
    match (first_only_in(host, enclave), first_only_in(enclave, host)) {
        (Some(own), Some(theirs)) => format!("the host has `{own}` and the enclave has `{theirs}`"),
        (Some(own), None) => format!("only the host has `{own}`"),
        (None, Some(theirs)) => format!("only the enclave has `{theirs}`"),
        (None, None) => match host.iter().zip(enclave).find(|(own, theirs)| own != theirs) {
            Some((own, theirs)) => format!("the host has `{own}` before `{theirs}`, and the enclave after it"),
            None => "a type differs; build both halves from the same source".into(),
        },
    }
}
