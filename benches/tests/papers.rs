//! The published workloads give the right results on every backend, and the host's mitigation is applied.

use std::collections::BTreeSet;

use backends::Kind;
use benches::harness::Bench;
use benches::suites::Suite;
use benches::suites::micro_host::{Fixture, Workload, call, swept};
use benches::suites::papers::isolation::Isolated;
use benches::suites::papers::sgxjail::decrypt;
use enclave_calls::Route;
use micro_enclave::Mitigation;
use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;

fn fixture_of(content: &[u8]) -> anyhow::Result<Fixture> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, content)?;
    Fixture::new(Some(file.path()))
}

#[test]
fn every_workload_is_right_under_every_setting_on_every_backend() {
    let fixture = Fixture::new(None).unwrap();
    for kind in Kind::for_tests() {
        for route in [Route::Switchless, Route::Ordinary] {
            let enclave = fixture.launch(kind, |backend| backend.route(route)).unwrap();
            let is_legal = |setting: Mitigation| kind.sgx().is_none() || setting.not_on_sgx().is_none();
            for (setting, _) in Mitigation::NAMED.into_iter().filter(|named| is_legal(named.0)) {
                for (workload, name) in Workload::NAMED {
                    let expected = fixture.expected(workload, 9);
                    assert_eq!(call(&enclave, workload, setting, 9), expected, "{name}, {setting:?}, {kind}");
                }
            }
            assert_eq!(enclave.sweep(3, 10, 50), Ok(Ok(swept(3, 10, 50))));
            let payload: Vec<u8> = (0..10_000).map(|index| (index % 251) as u8).collect();
            assert_eq!(enclave.protect([5; 16], &payload), Ok(Ok(())));
            assert_eq!(decrypt([5; 16], &std::fs::read(fixture.protected_file()).unwrap()), payload);
        }
    }
}

#[test]
fn a_users_file_is_read_whole_or_refused() {
    for length in [0, 1, 8, 63, 64, 65, 300_001] {
        let fixture = fixture_of(&(0..length).map(|index| (index % 253) as u8 + 1).collect::<Vec<_>>()).unwrap();
        let enclave = fixture.launch(Kind::Jail, |backend| backend).unwrap();
        for workload in [Workload::Fileread, Workload::Sgxread] {
            assert_eq!(call(&enclave, workload, Mitigation::None, 0), fixture.expected(workload, 0), "{length}");
        }
    }
    assert_eq!(fixture_of(&[1, 0, 0, 0, 0, 0, 0, 0, 5]).unwrap().expected(Workload::Fileread, 0), 9 + 2 + 5);
    let refusal = fixture_of(&vec![0; (16 << 20) + 1]).err().unwrap().to_string();
    assert!(refusal.contains("limit of 16777216 bytes"), "{refusal}");
}

#[test]
fn cpuid_has_a_reason_and_no_time_on_sgx() {
    if !Kind::at_hand().contains(&Kind::SgxSim) {
        return skips::skip("the settings on SGX: Intel's SDK is not installed");
    }
    let mut bench = Bench::new(Kind::SgxSim, None, Some("pingpong by mitigation, ordinary".into())).unwrap();
    Suite::Papers.run(&mut bench).unwrap();
    let (timed, untimed): (Vec<_>, Vec<_>) = bench.results.rows.iter().partition(|row| row.median.is_some());
    assert_eq!(timed.iter().filter(|row| row.interval.is_some()).count(), 8);
    let settings: Vec<_> = untimed.iter().map(|row| row.name.split_once(": CPUID is illegal").unwrap().0).collect();
    assert_eq!(settings, ["cpuid", "all_speculation", "all"]);
}

fn cpus_of(thread: i32) -> Vec<usize> {
    let allowed = sched_getaffinity(Pid::from_raw(thread)).unwrap();
    (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu).unwrap()).collect()
}

#[test]
fn hyperthreading_keeps_every_thread_off_the_siblings() {
    let (fixture, all) = (Fixture::new(None).unwrap(), cpus_of(0));
    if all.len() < 2 {
        return skips::skip("the hyperthreading setting: it takes two processors");
    }
    // As if they were all hyperthreads of one core.
    let isolated = Isolated::launch(&fixture, Kind::Jail, Route::Switchless, |_| Ok("one core".into())).unwrap();
    isolated.join(true);
    assert_eq!(call(&isolated.enclave, Workload::Pingpong, Mitigation::Hyperthreading, 1), 2);
    let threads = std::fs::read_dir(format!("/proc/{}/task", isolated.enclave.jail_id().unwrap())).unwrap();
    let threads = threads.map(|thread| thread.unwrap().file_name().to_str().unwrap().parse().unwrap());
    assert_eq!(threads.chain([0]).flat_map(cpus_of).collect::<BTreeSet<_>>(), [all[0]].into());
    isolated.join(false);
    assert_eq!(cpus_of(0), all);
}
