//! The user's limits on threads, cores and scheduling hold.

use std::fs;
use std::sync::mpsc;
use std::time::Duration;

use enclave_calls::{MethodStats, Reason, Route};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use crate::rig::isolation::skip;
use crate::rig::{Case, Client, PATIENCE, Place, eventually, join_all};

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

fn only(core: usize) -> CpuSet {
    let mut set = CpuSet::new();
    set.set(core).unwrap();
    set
}

/// This thread's cores, if there are several.
fn several_cores() -> Option<Vec<usize>> {
    let all = scheduling().0;
    let cores = Vec::from_iter((0..CpuSet::count()).filter(|&core| all.is_set(core) == Ok(true)));
    let are_several = std::thread::available_parallelism().unwrap().get() > 1;
    are_several.then_some(cores).or_else(|| {
        skip("there is only one core");
        None
    })
}

fn call_densely(client: &Client) -> MethodStats {
    (0..500).for_each(|value| assert_eq!(client.add(value, 1), Ok(value + 1)));
    client.stats().method("add").unwrap().clone()
}

on! { jails:
    fn a_sparse_call_runs_on_its_callers_core_and_wakes_no_worker(place: &Place) {
        let Some(cores) = several_cores() else { return };
        let client = place.launch(|backend| backend);
        for core in [cores[0], cores[1], cores[0]] {
            sched_setaffinity(Pid::from_raw(0), &only(core)).unwrap();
            let jailed = threads_of(&client).into_iter().filter(|id| fs::metadata(format!("/proc/self/task/{id}")).is_err());
            let switches = |id: &Pid| fs::read_to_string(format!("/proc/{id}/schedstat")).unwrap();
            client.assert_uses_no_cpu();
            let before = Vec::from_iter(jailed.filter(|id| Some(id.as_raw() as u32) != client.jail_id()).map(|id| (id, switches(&id))));
            assert_eq!(client.add(1, 2), Ok(3));
            client.assert_uses_no_cpu();
            let mut woken = before.iter().filter(|(id, before)| switches(id) != *before);
            assert!(woken.any(|&(id, _)| sched_getaffinity(id) == Ok(only(core))));
        }
        assert_eq!(client.stats().method("add").unwrap().switchless, 0);
    }

    fn enclaves_share_the_cores_for_polling_and_follow_the_affinity_mask(place: &Place) {
        let Some(cores) = several_cores() else { return };
        let (all, mut two) = (scheduling().0, only(cores[0]));
        two.set(cores[1]).unwrap();
        sched_setaffinity(Pid::from_raw(0), &two).unwrap();
        // Its worker would poll for tens of milliseconds, which outlasts the other enclave's calls.
        let [first, second] = [(); 2].map(|()| place.launch(|backend| backend.worker_retries(1 << 20)));
        let gets_a_worker = |client: &Client| call_densely(client).switchless < call_densely(client).switchless;
        let is_polling = |client: &Client| client.stats().enclave_pool.spinning == 1;
        eventually("the second has gone without a worker while the first had one", || {
            second.assert_uses_no_cpu();
            let has_one = gets_a_worker(&first);
            let before = second.stats().method("add").unwrap().switchless;
            (0..20).for_each(|value| assert_eq!(second.add(value, 1), Ok(value + 1)));
            assert!(!(is_polling(&second) && is_polling(&first) && is_polling(&second)));
            has_one && is_polling(&first) && second.stats().method("add").unwrap().switchless == before
        });
        eventually("the second has the core that the first has left", || gets_a_worker(&second));

        let allow = |cores| threads_of(&second).into_iter().for_each(|thread| _ = sched_setaffinity(thread, &cores));
        allow(only(cores[0]));
        eventually("nobody polls on one core", || call_densely(&second).reason == Reason::NoWorker);
        allow(all);
        eventually("a worker polls again", || gets_a_worker(&second));
    }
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
        let (all, Some(cores)) = (scheduling().0, several_cores()) else { return };
        for &core in &cores[..2] {
            sched_setaffinity(Pid::from_raw(0), &all).unwrap();
            let (client, only) = (place.launch(|backend| backend.route(Route::Switchless)), only(core));
            let calls = || {
                for value in 0..50 {
                    assert_eq!(client.double_outside(value), Ok(Ok(2 * value)));
                    std::thread::sleep(Duration::from_micros(300));
                }
            };
            calls();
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
