//! The real host, with its threads, against a jail that lies. The test writes the lies into the shared memory,
//! mostly while the jail's own process is stopped.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread;
use std::time::Duration;

use enclave_calls::{Backend, CallError, Ending, Failure, Route, Violation};
use enclave_calls_core::boundary::Geometry;
use enclave_calls_core::boundary::layout::Direction;
use enclave_calls_core::protocol::{Header, Kind, exit_report};
use hostile::{PATIENCE, Tap, eventually, script};
use hostile_enclave::{Honest, Mirror, TargetProxy, Tree};
use liar::payload::encoded;
use liar::{Liar, MESSAGE_LIMIT, SlotId, places};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;

use crate::watch;

struct Scene {
    target: TargetProxy,
    tap: Arc<Tap>,
    liar: Liar,
}

impl Scene {
    fn live(route: Route, script: &[u8]) -> Self {
        watch::assert_no_panic_in_the_library();
        let backend = Backend::jail(Honest).route(route).slots(2).threads(2).message_limit(MESSAGE_LIMIT);
        let (target, tap) = Tap::launch(|| TargetProxy::launch(backend.launch_timeout(PATIENCE), Mirror).unwrap());
        Self { target, liar: Liar::new(tap.region(), Direction::Ocall, script), tap }
    }

    fn stop(self) -> Self {
        let jail = Pid::from_raw(self.target.jail_id().unwrap() as i32);
        kill(jail, Signal::SIGSTOP).unwrap();
        waitid(Id::Pid(jail), WaitPidFlag::WSTOPPED).unwrap();
        self
    }

    fn stopped() -> Self {
        Self::live(Route::Auto, &[]).stop()
    }

    fn wake_host(&self) {
        Tap::wake_host(self.liar.region(), 2);
    }

    /// Makes a call, and meets it with `lie`.
    fn call<T: Send>(
        &mut self,
        call: impl FnOnce(&TargetProxy) -> Result<T, CallError> + Send,
        lie: impl FnOnce(&mut Liar, SlotId),
    ) -> Result<T, CallError> {
        let target = self.target.with_timeout(PATIENCE);
        thread::scope(|scope| {
            let caller = scope.spawn(move || call(&target));
            let place = eventually("the call is posted", || places().find(|&place| self.liar.is_called(place)));
            lie(&mut self.liar, place);
            self.wake_host();
            caller.join().unwrap()
        })
    }

    fn echo(&mut self, lie: impl FnOnce(&mut Liar, SlotId)) -> Result<Vec<u8>, CallError> {
        self.call(|target| target.echo(&[1]), lie)
    }

    /// Whatever the jail has written, the host gets rid of it and of its own threads.
    fn end(self) {
        self.target.shutdown(Duration::ZERO);
        drop(self.target);
        eventually("the host's threads have left", || self.tap.is_released().then_some(()));
        watch::assert_no_panic_in_the_library();
        watch::assert_no_large_allocation();
    }
}

#[test]
fn a_broken_protocol_ends_the_jail_and_every_later_call() {
    type Lie = fn(&mut Liar, SlotId);
    let lies: [(Violation, Lie); 5] = [
        (Violation::OutOfTurn, |liar, place| {
            liar.slot(place).header.store(Header(0).next(Kind::Reply, 1, 4, 0).0 - 1, SeqCst)
        }),
        (Violation::WrongMethod, |liar, place| liar.start(place, Kind::Reply, 0, vec![0; 4])),
        (Violation::UnexpectedKind, |liar, place| liar.respond(place, Kind::Call, vec![0; 4])),
        (Violation::BadReport, |liar, place| liar.respond(place, Kind::Failure, vec![9])),
        (Violation::BadCursor, |liar, place| {
            liar.respond(place, Kind::Reply, vec![0; 400_000]);
            liar.written(place).store(400_008, SeqCst);
        }),
    ];
    for (violation, lie) in lies {
        let (mut scene, cause) = (Scene::stopped(), Ending::Protocol(violation));
        assert_eq!(scene.echo(lie), Err(*cause.clone().after_starting()));
        assert_eq!(scene.target.add(1, 2), Err(*cause.after_starting().never_ran()));
        eventually("the jail is gone", || scene.target.jail_id().is_none().then_some(()));
        scene.end();
    }
}

#[test]
fn an_old_reply_is_not_taken_for_a_new_one() {
    let (mut scene, mut old) = (Scene::stopped(), 0);
    let first = scene.echo(|liar, place| {
        liar.respond(place, Kind::Reply, encoded(&vec![1u8]));
        old = liar.header(place).0;
    });
    assert_eq!(first, Ok(vec![1]));
    let second = scene.echo(|liar, place| liar.slot(place).header.store(old, SeqCst));
    assert_eq!(second, Err(*Ending::Protocol(Violation::OutOfTurn).after_starting()));
    scene.end();
}

#[test]
fn a_bad_result_fails_its_call_and_changes_no_buffer() {
    let mut scene = Scene::stopped();
    let huge = scene.echo(|liar, place| {
        liar.written(place).store(u32::MAX.into(), SeqCst);
        liar.slot(place).claim.ticket.fetch_add(1, SeqCst);
        let header = liar.header(place);
        liar.slot(place).header.store(header.next(Kind::Reply, header.method(), u32::MAX as usize, 0).0, SeqCst);
    });
    assert_eq!(huge, Err(*Failure::TooLarge { size: u32::MAX.into(), limit: MESSAGE_LIMIT as u64 }.after_starting()));
    let (mut first, mut second) = ([7; 4], [7; 4]);
    let overlong = [encoded(&Ok::<(), ()>(())), encoded(&vec![0u8; 4]), encoded(&vec![0u8; 5])].concat();
    let outcome = scene.call(
        |target| target.reverse(&mut first, &mut second),
        |liar, place| liar.respond(place, Kind::Reply, overlong),
    );
    assert!(matches!(outcome.unwrap_err().failure(), Some(Failure::Encoding(_))));
    assert_eq!((first, second, scene.target.ending()), ([7; 4], [7; 4], None));
    scene.end();
}

#[test]
fn a_jail_that_stalls_holds_no_call_past_its_deadline() {
    let mut scene = Scene::stopped();
    let hurried = scene.target.with_timeout(Duration::from_millis(20));
    assert_eq!(hurried.add(1, 2), Err(*Failure::TimedOut.before_running()));
    let callers: Vec<_> = [10, 400_000].map(|size| (hurried.clone(), size)).into();
    let callers: Vec<_> =
        callers.into_iter().map(|(target, size)| thread::spawn(move || target.echo(&vec![0; size]))).collect();
    eventually("the callers give up", || {
        for place in places().filter(|&place| scene.liar.is_called(place)).collect::<Vec<_>>() {
            scene.liar.respond(place, Kind::Reply, vec![0; 400_000]);
        }
        scene.wake_host();
        callers.iter().all(|caller| caller.is_finished()).then_some(())
    });
    assert!(callers.into_iter().all(|caller| caller.join().unwrap().is_err()));
    drop(hurried);
    scene.end();
}

#[test]
fn a_jail_cannot_put_control_characters_in_the_hosts_messages() {
    const TEXT: &str = "\x1b[2J\r\x07";
    let mut scene = Scene::stopped();
    let mut errors = Vec::from([Failure::Encoding(TEXT.into()), Failure::Rejected(TEXT.into())].map(|reason| {
        scene.echo(|liar, place| liar.respond(place, Kind::Failure, liar::payload::failure(reason, true))).unwrap_err()
    }));
    scene.end();
    for cause in [Ending::Setup(TEXT.into()), Ending::Sgx(TEXT.into()), Ending::Panicked { message: Some(TEXT.into()) }]
    {
        let mut scene = Scene::stopped();
        errors.push(scene.echo(|liar, _| exit_report::write(liar.region().control(), &cause)).unwrap_err());
        scene.end();
    }
    for text in errors.iter().map(CallError::to_string) {
        assert!(text.contains("[2J") && !text.contains(char::is_control), "{text:?}");
    }
}

#[test]
fn a_jail_cannot_pass_its_end_off_as_the_hosts_doing() {
    for cause in [Ending::ShutDown, Ending::Forked] {
        let mut scene = Scene::stopped();
        let error = scene.echo(|liar, _| exit_report::write(liar.region().control(), &cause)).unwrap_err();
        assert_eq!(error.ending(), Some(&Ending::Protocol(Violation::BadReport)));
        scene.end();
    }
}

#[test]
fn a_jail_that_overwrites_everything_strands_no_thread_of_the_host() {
    for filling in [0, u64::MAX] {
        let scene = Scene::stopped();
        let windows =
            Geometry([2, scene.liar.region().queue(Direction::Ocall).slots().len()]).window(Direction::Ecall, 0);
        scene.tap.words()[..windows.start / 8].iter().for_each(|word| word.store(filling, SeqCst));
        assert!(scene.target.with_timeout(Duration::from_millis(20)).add(1, 2).is_err());
        scene.target.stats();
        scene.end();
    }
}

#[test]
fn text_that_changes_while_it_is_read_is_checked_as_it_was_copied() {
    let scene = Scene::live(Route::Auto, &[]);
    let (text, done) = ("a".repeat(200_000), AtomicBool::new(false));
    let geometry = Geometry([2, scene.liar.region().queue(Direction::Ocall).slots().len()]);
    let words = [0, 1].map(|slot| &scene.tap.words()[(geometry.window(Direction::Ecall, slot).start + 100_000) / 8]);
    let mut outcomes = [0, 0];
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                for byte in [0xff, b'b'] {
                    words.iter().for_each(|word| word.store(u64::from_le_bytes([byte; 8]), Relaxed));
                    thread::sleep(Duration::from_micros(20));
                }
            }
        });
        let caller = scope.spawn(|| {
            eventually("changed text has been both delivered and refused", || {
                match scene.target.inspect(Tree::Text(text.clone()), "").and_then(|grafted| grafted) {
                    Ok(tree) => outcomes[0] += usize::from(valid(tree) != Tree::Text(text.clone())),
                    Err(error) if error.to_string().contains("not UTF-8") => outcomes[1] += 1,
                    Err(error) => panic!("{error}"),
                }
                outcomes.iter().all(|&count| count >= 5).then_some(())
            });
        });
        let outcome = caller.join();
        done.store(true, Relaxed);
        outcome.unwrap();
    });
    scene.end();
}

fn valid(tree: Tree) -> Tree {
    tree.assert_valid();
    tree
}

/// Calls of every kind, until the enclave ends.
fn call_until_the_end(target: &TargetProxy) {
    while target.ending().is_none() {
        let _ = target.add(1, 2);
        let _ = target.relay(&[1; 300_000]);
        let _ = target.inspect(Tree::Leaf, "").map(|grafted| grafted.map(valid));
        let mut graph = target.graph();
        let echoed = graph.echo(&[1u8; 100][..]);
        let _ = graph.run().map(|results| results.get(echoed));
    }
}

#[test]
fn the_host_outlasts_a_scripted_jail() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    for seed in 0..120 {
        println!("seed {seed}");
        let scene = Scene::live([Route::Auto, Route::Switchless, Route::Ordinary][seed % 3], &script(seed as u64, 500));
        // A jail that runs is lied to as well.
        let mut scene = if seed % 4 == 0 { scene } else { scene.stop() };
        let (patient, hurried) = (scene.target.clone(), scene.target.with_timeout(Duration::from_millis(3)));
        thread::scope(|scope| {
            let awaiting = async {
                while patient.ending().is_none() {
                    let _ = hurried.to_async().echo(&[1; 9000]).await;
                }
            };
            let callers = [
                scope.spawn(|| call_until_the_end(&patient)),
                scope.spawn(|| call_until_the_end(&hurried)),
                scope.spawn(|| runtime.block_on(awaiting)),
            ];
            while !scene.liar.script.is_over() && patient.ending().is_none() {
                scene.liar.step();
                scene.wake_host();
                thread::sleep(Duration::from_micros(100));
            }
            let ending = patient.ending();
            patient.shutdown(Duration::ZERO);
            eventually("every caller has returned", || callers.iter().all(|caller| caller.is_finished()).then_some(()));
            assert!(!matches!(ending, Some(Ending::Panicked { .. } | Ending::Killed { .. })), "{ending:?}");
        });
        drop((patient, hurried));
        scene.end();
    }
}
