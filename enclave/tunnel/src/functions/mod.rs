//! The chain of middlebox functions, and the TOML file that describes it.

mod balancer;
mod connection;
mod detector;
mod firewall;
mod flood;

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::num::NonZeroU32;
use core::{fmt, mem};

use balancer::Balancer;
use detector::Detector;
use firewall::Firewall;
use flood::Limiter;
use serde::Deserialize;

use crate::link::Millis;
use crate::packet::{Direction, Packet};
use crate::report::{Reason, Report};
use crate::{Bundle, from_toml};

/// Each function has tables of its own, and all have to fit in an enclave.
const MOST_FUNCTIONS: usize = 8;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: u64,
    function: Vec<Placed>,
}

/// Without this layer, `toml` puts an error in any function's fields at the first function.
#[derive(Deserialize)]
struct Placed(Entry);

#[derive(Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
enum Entry {
    #[serde(alias = "NOP")]
    Nop {},
    #[serde(alias = "LB")]
    Lb(balancer::Settings),
    #[serde(alias = "FW")]
    Fw(Firewall),
    #[serde(alias = "IDPS")]
    Idps { rules: String },
    #[serde(alias = "DDoS")]
    Ddos { rules: Option<String>, identical_per_second: NonZeroU32 },
}

enum Function {
    Nop,
    Lb(Balancer),
    Fw(Firewall),
    Idps(Box<Detector>),
    Ddos(Option<Box<Detector>>, Limiter),
}

/// The functions of one configuration. Packets go out through them in order, and come in in reverse.
pub struct Chain {
    pub(crate) version: u64,
    functions: Vec<Function>,
}

impl Function {
    fn kind(&self) -> &'static str {
        match self {
            Self::Nop => "nop",
            Self::Lb(_) => "lb",
            Self::Fw(_) => "fw",
            Self::Idps(_) => "idps",
            Self::Ddos(..) => "ddos",
        }
    }
}

impl File {
    fn parse(text: &str) -> Result<Self, String> {
        let file: Self = from_toml(text)?;
        match file.function.len() {
            1..=MOST_FUNCTIONS => Ok(file),
            count => Err(format!("it has {count} functions, but has to have from 1 to {MOST_FUNCTIONS}")),
        }
    }
}

impl Chain {
    /// The files of rules that a TOML file names.
    pub fn files(toml: &str) -> Result<Vec<String>, String> {
        let rules = |Placed(entry)| match entry {
            Entry::Idps { rules } => Some(rules),
            Entry::Ddos { rules, .. } => rules,
            _ => None,
        };
        Ok(File::parse(toml)?.function.into_iter().filter_map(rules).collect())
    }

    /// Builds all of a configuration, or says what is wrong with it.
    pub fn build(bundle: &Bundle) -> Result<Self, String> {
        let File { version, function: entries } = File::parse(&bundle.toml)?;
        let detector = |name: String| {
            let text = bundle.files.get(&name).ok_or_else(|| format!("{name:?} was not signed with it"))?;
            Detector::new(text).map(Box::new).map_err(|cause| format!("{name:?}: {cause}"))
        };
        let build = |Placed(entry)| match entry {
            Entry::Nop {} => Ok(Function::Nop),
            Entry::Lb(settings) => Balancer::new(settings).map(Function::Lb),
            Entry::Fw(firewall) => Ok(Function::Fw(firewall)),
            Entry::Idps { rules } => detector(rules).map(Function::Idps),
            Entry::Ddos { rules, identical_per_second } => {
                Ok(Function::Ddos(rules.map(detector).transpose()?, Limiter::new(identical_per_second)?))
            }
        };
        let numbered = |(entry, number)| build(entry).map_err(|cause| format!("function {number}: {cause}"));
        Ok(Self { version, functions: entries.into_iter().zip(1..).map(numbered).collect::<Result<_, _>>()? })
    }

    /// Takes the place of `running`, and what that knows of connections. Afterwards `self` is the old chain.
    pub(crate) fn take_over(&mut self, running: &mut Self) {
        for kind in ["idps", "ddos"] {
            self.detectors(kind).zip(running.detectors(kind)).for_each(|(new, old)| new.inherit(old));
        }
        for new in self.balancers() {
            running.balancers().for_each(|old| new.inherit(old));
        }
        mem::swap(self, running);
    }

    fn detectors(&mut self, kind: &'static str) -> impl Iterator<Item = &mut Detector> {
        self.functions.iter_mut().filter(move |function| function.kind() == kind).filter_map(
            |function| match function {
                Function::Idps(detector) | Function::Ddos(Some(detector), _) => Some(&mut **detector),
                _ => None,
            },
        )
    }

    fn balancers(&mut self) -> impl Iterator<Item = &mut Balancer> {
        self.functions.iter_mut().filter_map(|function| match function {
            Function::Lb(balancer) => Some(balancer),
            _ => None,
        })
    }

    /// Whether it passes every packet as it is.
    pub(crate) fn is_idle(&self) -> bool {
        self.functions.iter().all(|function| matches!(function, Function::Nop))
    }

    pub(crate) fn kinds(&self) -> impl Iterator<Item = &'static str> + '_ {
        self.functions.iter().map(Function::kind)
    }

    pub(crate) fn judge(
        &mut self,
        now: Millis,
        packet: &mut Packet<'_>,
        keys: Option<&tls::Keys>,
        report: &mut Report,
    ) -> Result<(), Reason> {
        let (is_out, mut functions) = (packet.direction == Direction::Out, self.functions.iter_mut());
        while let Some(function) = if is_out { functions.next() } else { functions.next_back() } {
            match function {
                Function::Nop => {}
                Function::Lb(balancer) => balancer.steer(packet),
                Function::Fw(firewall) => firewall.judge(packet)?,
                Function::Idps(detector) => detector.judge(packet, keys, report)?,
                Function::Ddos(detector, limiter) => {
                    limiter.judge(now, packet)?;
                    detector.as_mut().map_or(Ok(()), |detector| detector.judge(packet, None, report))?;
                }
            }
        }
        Ok(())
    }
}

impl fmt::Display for Chain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "version {}:", self.version)?;
        self.functions.iter().zip(self.kinds()).try_for_each(|(function, kind)| {
            write!(f, "\n  {kind}")?;
            match function {
                Function::Nop => Ok(()),
                Function::Lb(balancer) => write!(f, ", {balancer}"),
                Function::Fw(firewall) => write!(f, ", {firewall}"),
                Function::Idps(detector) => write!(f, ", {detector}"),
                Function::Ddos(None, limiter) => write!(f, ", {limiter}"),
                Function::Ddos(Some(detector), limiter) => write!(f, ", {limiter}, {detector}"),
            }
        })
    }
}
