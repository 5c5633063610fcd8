//! The user's limits on threads, cores and scheduling hold.

use std::fs;
use std::sync::mpsc;
use std::time::Duration;

use enclave_calls::Route;
use nix::sched::{sched_getaffinity, sched_setaffinity, CpuSet};
use nix::unistd::Pid;

use crate::rig::isolation::skip;
use crate::rig::{eventually, join_all, Case, Client, Place, PATIENCE};

/// This thread's cores and scheduling policy.
fn scheduling() -> (CpuSet, String) {
    let stat = fs::read_to_string("/proc/thread-self/stat").unwrap();
    let policy = stat.rsplit_once(") ").unwrap().1.split(' ').nth(38).unwrap().to_owned();
    (sched_getaffinity(Pid::from_raw(0)).unwrap(), policy)
}

fn threads_of(client: &Client) -> Vec<Pid> {
    let entries = [std::process::id()]
        .into_iter()
        .chain(client.jail_id())
        .flat_map(|id| fs::read_dir(format!("/proc/{id}/task")).unwrap());
    entries.map(|entry| Pid::from_raw(entry.unwrap().file_name().to_str().unwrap().parse().unwrap())).collect()
}

on! { every_backend:
    fn a_thread_that_a_handler_spawns_is_scheduled_like_the_users_own(place: &Place) {
        let client = place.launch(|backend| backend.route(Route::Ordinary).method_route("call_back", Route::Switchless).caller_retries(1 << 20).worker_retries(1 << 16));
        let (report, reports) = mpsc::channel();
        client.desk.on_call_back(move |_, _| Ok(report.send(std::thread::spawn(scheduling).join().unwrap()).map_or(0, |()| 1)));
        // With a timeout, the host's own threads serve the OCALLs.
        eventually("a worker has run the handler", || {
            assert_eq!(client.with_timeout(PATIENCE).descend(1), Ok(Ok(2)));
            assert_eq!(reports.recv().unwrap(), scheduling());
            client.stats().method("call_back").unwrap().switchless >= 3 || std::thread::available_parallelism().unwrap().get() == 1
        });
    }

    fn cores_that_are_taken_from_all_threads_after_the_launch_stay_taken(place: &Place) {
        let all = scheduling().0;
        let cores = Vec::from_iter((0..CpuSet::count()).filter(|&core| all.is_set(core) == Ok(true)));
        if cores.len() == 1 {
            return skip("there is only one core");
        }
        for &core in &cores[..2] {
            sched_setaffinity(Pid::from_raw(0), &all).unwrap();
            let (client, mut only) = (place.launch(|backend| backend.route(Route::Switchless)), CpuSet::new());
            let calls = || {
                for value in 0..50 {
                    assert_eq!(client.double_outside(value), Ok(Ok(2 * value)));
                    std::thread::sleep(Duration::from_micros(300));
                }
            };
            calls();
            only.set(core).unwrap();
            threads_of(&client).into_iter().for_each(|thread| _ = sched_setaffinity(thread, &only));
            calls();
            assert!(threads_of(&client).into_iter().flat_map(sched_getaffinity).all(|cores| cores == only));
        }
    }

    fn no_more_calls_run_at_once_than_the_enclave_has_threads(case: &Case) {
        let client = case.launch_with(|backend| backend.threads(4));
        let callers = Vec::from_iter((0..100).map(|_| client.spawn(|client| call!(client.hold(1, 0)))));
        eventually("every call is in flight", || client.stats().in_flight == 100 && client.desk.arrivals().len() >= 4);
        client.assert_uses_no_cpu();
        assert_eq!(client.desk.arrivals().len(), 4);
        client.desk.open(1);
        assert_eq!(join_all(callers), vec![Ok(Ok(vec![])); 100]);
    }
}
