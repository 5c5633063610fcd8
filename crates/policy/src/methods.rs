//! The methods of both directions in one table, each with the route that was set for it.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Range;

use enclave_calls_core::boundary::clamp;
use enclave_calls_core::boundary::layout::Direction;
use enclave_calls_core::interface::Route;
use enclave_calls_core::interface::reserved;

/// A method as it was declared: its trait's name, its own, and the route in its attribute.
pub type Declared = (&'static str, &'static str, Option<Route>);

/// One method.
pub struct Entry {
    /// Its trait's name.
    pub interface: &'static str,
    /// Its own.
    pub name: &'static str,
    /// The route that was set.
    pub route: Route,
}

/// The ECALL methods, graphs, the library's own calls, and the OCALL methods.
pub struct Methods {
    /// In that order.
    pub entries: Vec<Entry>,
    first_ocall: usize,
}

impl Methods {
    /// For the enclave whose trait is `launched`. One of `by_name` wins over a method's attribute, which wins over
    /// `default`.
    pub fn new(
        launched: &'static str,
        [ecalls, ocalls]: [&[Declared]; 2],
        default: Route,
        by_name: &[(String, Route)],
    ) -> Result<Self, String> {
        let names =
            |wanted: &str, interface, name| wanted == name || wanted.split_once("::") == Some((interface, name));
        let entry = |&(interface, name, route): &Declared| {
            let set = by_name.iter().rfind(|(wanted, _)| names(wanted, interface, name));
            Entry { interface, name, route: set.map(|(_, route)| *route).or(route).unwrap_or(default) }
        };
        let own = [("(graph)", default), ("(launch)", Route::Ordinary)];
        let own = own.map(|(name, route)| Entry { interface: launched, name, route });
        let first_ocall = ecalls.len() + own.len();
        let entries: Vec<_> = ecalls.iter().map(entry).chain(own).chain(ocalls.iter().map(entry)).collect();
        let is_known = |wanted: &str| entries.iter().any(|entry| names(wanted, entry.interface, entry.name));
        if let Some((unknown, _)) = by_name.iter().find(|(wanted, _)| !is_known(wanted)) {
            return Err(format!("`method_route` names `{unknown}`, which is no method of `{launched}` or its OCALLs"));
        }
        Ok(Self { entries, first_ocall })
    }

    /// The index of a method whose number may come from the other side.
    #[inline(always)]
    pub fn index(&self, direction: Direction, method: u16) -> usize {
        match direction {
            Direction::Ecall if matches!(method, reserved::GRAPH | reserved::CONTINUE) => self.first_ocall - 2,
            Direction::Ecall => usize::from(method).min(self.first_ocall - 1),
            Direction::Ocall => clamp(self.first_ocall + usize::from(method), self.entries.len() - 1),
        }
    }

    /// The indices of the ECALL methods, and of graphs.
    pub fn ecalls(&self) -> Range<usize> {
        0..self.first_ocall - 1
    }

    /// The indices of the OCALL methods.
    #[inline(always)]
    pub fn ocalls(&self) -> Range<usize> {
        self.first_ocall..self.entries.len()
    }

    /// Whether ECALL `method` has to run on its caller's thread.
    pub fn is_tied(&self, method: u16) -> bool {
        self.entries[self.index(Direction::Ecall, method)].route == Route::CallerThread
    }

    /// An ECALL method that has to run on its caller's thread.
    pub fn tied(&self) -> Option<&'static str> {
        self.entries[self.ecalls()].iter().find(|entry| entry.route == Route::CallerThread).map(|entry| entry.name)
    }
}
