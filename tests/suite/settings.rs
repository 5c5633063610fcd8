//! Settings take effect, or are refused with the reason.

use std::fs;
use std::time::Duration;

use conformance_enclave::SubjectProxy;
use enclave_calls::{Affinity, Backend, Ending, LaunchError, Reason, Route, Stats};

use crate::rig::{Case, Place, assert_mentions, eventually};

type Setting = fn(Backend<SubjectProxy>) -> Backend<SubjectProxy>;

fn route_of(stats: &Stats, method: &str) -> (Route, Reason) {
    stats.method(method).map(|stats| (stats.route, stats.reason)).unwrap()
}

fn allowed_cores() -> String {
    let status = fs::read_to_string("/proc/thread-self/status").unwrap();
    status.lines().find(|line| line.starts_with("Cpus_allowed_list")).unwrap().into()
}

on! { every_backend:
    fn a_setting_out_of_range_is_refused_with_its_name_and_range(place: &Place) {
        let mistakes: [(Setting, &[&str]); 9] = [
            (|backend| backend.threads(0), &["`threads` is 0", "1 to 224"]),
            (|backend| backend.threads(225), &["`threads` is 225"]),
            (|backend| backend.workers(33), &["`workers` is 33", "0 to 32"]),
            (|backend| backend.host_workers(usize::MAX), &["`host_workers`"]),
            (|backend| backend.slots(0), &["`slots` is 0", "1 to 4096"]),
            (|backend| backend.message_limit(1023), &["`message_limit` is 1023", "1024"]),
            (|backend| backend.message_limit(1 << 30), &["`message_limit`"]),
            (|backend| backend.task_limit(0), &["`task_limit` is 0"]),
            (|backend| backend.method_route("Subject::ad", Route::Ordinary), &["Subject::ad"]),
        ];
        for (mistake, parts) in mistakes {
            assert_mentions(place.refusal(mistake), parts);
        }
    }

    fn settings_at_the_ends_of_their_ranges_work(case: &Case) {
        let extremes: [Setting; 4] = [
            |backend| backend.workers(0).host_workers(0),
            |backend| backend.threads(1).slots(1).message_limit(1024).task_limit(1),
            |backend| backend.caller_retries(0).worker_retries(0).launch_timeout(Duration::MAX),
            |backend| backend.slots(4096).message_limit((1 << 30) - 1).memory_limit(usize::MAX).workers(8),
        ];
        for extreme in extremes {
            let client = case.launch_with(extreme);
            (0..20).for_each(|value| assert_eq!(call!(client.double_outside(value)), Ok(Ok(2 * value))));
            assert_eq!(call!(client.chain(10)).unwrap().map(|(last, _)| last), Ok(10));
        }
    }

    fn a_methods_setting_wins_over_its_attribute_which_wins_over_the_enclaves(place: &Place) {
        let routes = |configure: Setting| {
            let client = place.launch(configure);
            assert_eq!(
                (client.add(1, 2), client.add_ordinarily(1, 2), client.double_outside(1)),
                (Ok(3), Ok(3), Ok(Ok(2)))
            );
            ["add", "add_ordinarily", "double"].map(|method| route_of(&client.stats(), method))
        };
        let [switchless, ordinary] = [Route::Switchless, Route::Ordinary].map(|route| (route, Reason::Explicit));
        assert_eq!(routes(|backend| backend.route(Route::Switchless)), [switchless, ordinary, switchless]);
        let overridden = routes(|backend| {
            let backend = backend.route(Route::Switchless).method_route("add_ordinarily", Route::Switchless);
            backend.method_route("Subject::add", Route::Ordinary).method_route("Outside::double", Route::Ordinary)
        });
        assert_eq!(overridden, [ordinary, switchless, ordinary]);
    }

    fn calls_take_the_route_that_was_set(case: &Case) {
        let client = case.launch_with(|backend| backend.caller_retries(1 << 20).worker_retries(1 << 20));
        let counts = || client.stats().method("add").map(|add| (add.switchless, add.fallbacks)).unwrap();
        let calls = || (0..20).for_each(|value| assert_eq!(call!(client.add(value, 1)), Ok(value + 1)));
        calls();
        match case.route {
            Route::Ordinary => assert_eq!(counts(), (0, 0)),
            Route::Switchless => eventually("a worker serves a call", || (calls(), counts()).1 .0 > 0),
            _ => assert_ne!(route_of(&client.stats(), "add").1, Reason::Explicit),
        }
    }

    fn a_switchless_call_that_finds_no_worker_falls_back(place: &Place) {
        let client = place.launch(|backend| backend.route(Route::Switchless).workers(0));
        (1..=20).for_each(|count| assert_eq!(client.bump(), Ok(count)));
        assert_eq!(
            client.stats().method("bump").map(|bump| (bump.switchless, bump.ordinary, bump.fallbacks)),
            Some((0, 20, 20))
        );
    }

    fn the_callers_thread_is_pinned_only_on_request(place: &Place) {
        let (cores, before) = (std::thread::available_parallelism().unwrap().get(), allowed_cores());
        for affinity in [Affinity::Floating, Affinity::Grouping, Affinity::Pairing, Affinity::Sharing] {
            let client = place.launch(|backend| backend.affinity(affinity).route(Route::Switchless));
            (0..100).for_each(|value| assert_eq!(client.add(value, 1), Ok(value + 1)));
            assert_eq!(allowed_cores(), before);
            let pinned =
                client.spawn(|client| client.pin_this_thread().map(|()| allowed_cores())).join().unwrap().unwrap();
            assert!(cores == 1 || (pinned == before) == (affinity == Affinity::Floating), "{affinity:?}: {pinned}");
        }
    }

    fn a_jail_that_shares_its_callers_core_stays_there_and_never_polls(place: &Place) {
        let client = place.launch(|backend| backend.affinity(Affinity::Sharing));
        let core = client.spawn(|client| client.pin_this_thread().map(|()| allowed_cores())).join().unwrap().unwrap();
        (0..100).for_each(|value| assert_eq!(client.add(value, 1), Ok(value + 1)));
        assert_eq!(client.stats().method("add").map(|add| add.switchless), Some(0));
        for thread in client.jail_id().into_iter().flat_map(|jail| fs::read_dir(format!("/proc/{jail}/task")).unwrap()) {
            let status = fs::read_to_string(thread.unwrap().path().join("status")).unwrap();
            assert!(status.contains("enclave-jail") || status.contains(&format!("{core}\n")), "{core} in {status}");
        }
    }

    fn statistics_count_each_call_and_serialise_and_print(case: &Case) {
        let client = case.launch();
        (0..70).for_each(|value| assert_eq!(call!(client.add(value, 1)), Ok(value + 1)));
        (0..30).for_each(|value| assert_eq!(call!(client.double_outside(value)), Ok(Ok(2 * value))));
        let total = |stats: &Stats, name| stats.method(name).map(|method| method.switchless + method.ordinary).unwrap();
        // An OCALL is counted after its reply has gone.
        eventually("the last OCALL is counted", || total(&client.stats(), "double") == 30);
        let stats: Stats = serde_json::from_str(&serde_json::to_string(&client.stats()).unwrap()).unwrap();
        assert_eq!(["add", "double_outside", "double", "bump"].map(|name| total(&stats, name)), [70, 30, 30, 0]);
        assert_eq!((&*stats.backend, stats.in_flight, stats.waiting), (&*case.place.kind.to_string(), 0, 0));
        assert!(!stats.transition.is_zero());
        let table = stats.to_string();
        assert_mentions(&table, &["switchless", "fall-backs", "Subject::add ", "Outside::double ", "asleep"]);
        assert!(!table.contains("bump"), "{table}");
    }

    fn statistics_show_a_call_that_is_running(place: &Place) {
        let client = place.launch(|backend| backend);
        let holder = client.through(client.with_timeout(crate::rig::PATIENCE)).hold_at(1);
        let stats = client.stats();
        assert!(stats.in_flight == 1 && stats.enclave_pool.busy >= 1 && stats.host_pool.busy >= 1, "{stats}");
        client.desk.open(1);
        assert_eq!(holder.join().unwrap(), Ok(Ok(vec![])));
    }
}

on! { unjailed_backends:
    fn a_method_tied_to_its_caller_waits_for_a_thread_rather_than_hand_over(place: &Place) {
        let client = place
            .launch(|backend| backend.threads(1).route(Route::Switchless).method_route("hold", Route::CallerThread));
        client.desk.open(2);
        let holder = client.hold_at(1);
        let pool = || client.stats().enclave_pool;
        eventually("no thread of the library's is in the enclave", || pool().busy + pool().spinning == 0);
        let second = client.spawn(|client| client.hold(2, 0));
        eventually("the second call has come", || client.stats().in_flight == 2 || second.is_finished());
        assert_eq!(pool().busy, 0);
        client.desk.open(1);
        assert_eq!([holder, second].map(|caller| caller.join().unwrap()), [Ok(Ok(vec![])), Ok(Ok(vec![]))]);
        assert_eq!(client.stats().method("hold").map(|hold| (hold.switchless, hold.ordinary)), Some((0, 2)));
    }
}

on! { jails:
    fn a_jail_refuses_a_method_that_is_tied_to_its_caller(place: &Place) {
        assert_mentions(
            place.refusal(|backend| backend.method_route("add", Route::CallerThread)),
            &["add", "cannot enter a jail"],
        );
    }
}

on! { isolating_backends:
    fn a_modelled_transition_is_refused_where_there_is_a_real_one(place: &Place) {
        assert_mentions(
            place.refusal(|backend| backend.transition_cost(Duration::from_micros(2))),
            &["transition_cost"],
        );
    }
}

#[enclave_calls::ecalls]
trait Empty {}

impl Empty for () {}

on! { native_backends:
    fn a_constructor_that_panics_fails_the_launch(place: &Place) {
        let error = EmptyProxy::launch(place.kind.of::<_, ()>("", |_| panic!("no state")).unwrap()).unwrap_err();
        assert!(matches!(error, LaunchError::Ended(Ending::Panicked { .. })), "{error}");
    }

    fn a_constructor_that_never_returns_times_out(place: &Place) {
        let (backend, timeout) = (
            place
                .kind
                .of::<_, ()>("", |_| loop {
                    std::thread::park()
                })
                .unwrap(),
            Duration::from_millis(50),
        );
        assert_eq!(EmptyProxy::launch(backend.launch_timeout(timeout)).unwrap_err(), LaunchError::TimedOut(timeout));
    }
}

on! { every_backend:
    fn an_image_lets_no_log_record_out_unless_it_asks_to(place: &Place) {
        crate::rig::logger::collect(log::LevelFilter::Trace);
        place.launch(|backend| backend).log_an_error().unwrap();
        assert_eq!(crate::rig::logger::take().len(), usize::from(place.kind.sgx().is_none()));
    }
}
