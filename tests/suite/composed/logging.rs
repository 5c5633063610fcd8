//! `log` records from inside.

use backends::Kind;
use log::{Level, LevelFilter};

use super::Running;
use crate::rig::logger::{collect, take};
use crate::rig::{Case, Place};

on! { every_backend:
    fn records_reach_the_hosts_logger_up_to_the_level_that_both_sides_allow(case: &Case) {
        collect(LevelFilter::Debug);
        let vault = Running::launch(case, |backend| backend);
        call!(vault.say("hello".into(), 1)).unwrap();
        let (most, target) = match case.place.kind {
            Kind::InProcess => (Level::Debug, "keys"),
            Kind::Jail => (Level::Debug, "enclave::keys"),
            _ => (Level::Info, "enclave::keys"),
        };
        let expected = Level::iter().filter(|&level| level <= most).map(|level| (level, target.into(), "hello".into()));
        assert_eq!(take(), Vec::from_iter(expected));
        let sent = vault.stats().method("record").map(|record| record.switchless + record.ordinary);
        assert_eq!(sent, Some(if case.place.kind == Kind::InProcess { 0 } else { most as u64 }), "the filter is inside");
    }
}

on! { isolating_backends:
    fn records_are_escaped_and_bounded_in_size_and_rate(place: &Place) {
        collect(LevelFilter::Warn);
        let case = Case { place: place.clone(), route: Default::default(), is_awaited: false };
        let vault = Running::launch(&case, |backend| backend);
        vault.say("a\n\u{1b}[2Jb".into(), 1).unwrap();
        assert_eq!(take()[0].2, "a\\n\\u{1b}[2Jb");
        vault.say("é".repeat(100_000), 1000).unwrap();
        let records = take();
        assert!(records[0].2.len() <= 4096 && records[0].2.ends_with("é…"));
        assert!(records.len() < 2000 && records.iter().any(|record| record.2.contains("dropped")));
    }
}
