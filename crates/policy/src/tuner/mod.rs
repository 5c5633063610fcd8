//! Decides the route of one lane: the calls of one method with requests of about one size.
//!
//! Kim's switchless efficiency says where a worker could pay. Where it could, the other route gets a short trial
//! now and then, and the measurement decides.

mod reason;

pub use reason::Reason;

use crate::constants::*;

/// One timed call. Times are in nanoseconds.
#[derive(Clone, Copy, Default)]
pub struct Sample {
    /// When the call began.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// The calls that it stands for.
    pub calls: u64,
    /// Those, and the calls of other lanes on the same slot meanwhile. All of them keep a worker busy.
    pub all_calls: u64,
    /// Counts the calls on its slot.
    pub serial: u64,
    /// The round trips that it needed.
    pub transitions: u32,
    /// How many idle cores it may have had to wake.
    pub cores_woken: u32,
    /// Whether a worker served it.
    pub switchless: bool,
    /// A message was longer than the window. A worker then also saves time by copying while its caller does.
    pub streamed: bool,
    /// Whether the lane's choice decided its route. An OCALL of a switchless ECALL is switchless in any case.
    pub was_routed: bool,
}

/// What differs between lanes.
#[derive(Clone, Copy)]
pub struct Traits {
    /// The cost of an ordinary round trip.
    pub transition: u64,
    /// The longest idle time between calls that a worker should poll through.
    pub longest_gap: u64,
    /// Samples time the handler alone, so only the rate shows what a route costs.
    pub is_ocall: bool,
}

#[derive(Default)]
struct Epoch {
    wall: u64,
    calls: u64,
    all_calls: u64,
    latencies: [u64; 15],
    samples: usize,
}

/// What an epoch showed.
#[derive(Clone, Copy, Default)]
struct Figures {
    latency: f64,
    /// Wall time per call.
    interval: f64,
    /// Idle time from one call on the slot to the next.
    gap: f64,
}

impl Figures {
    /// Whether several callers were in a call at once.
    fn is_concurrent(self) -> bool {
        self.latency > SIGNIFICANT * self.interval
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Settled,
    Trial,
}

/// The state of one lane's decision.
pub struct Tuner {
    /// The route for now, which during a trial is not the chosen one.
    pub switchless: bool,
    /// Why it has its chosen route.
    pub reason: Reason,
    /// The method's own time, without transitions.
    pub duration: f64,
    /// Kim's switchless efficiency.
    pub efficiency: f64,
    /// Calls a second.
    pub rate: f64,
    latency: f64,
    /// The round trips that a call needs.
    pub transitions: f64,
    stage: Stage,
    warm_at: u64,
    last_end: u64,
    followed_pause: bool,
    epoch: Epoch,
    /// The latest figures of the ordinary and the switchless route.
    figures: [Figures; 2],
    /// The chosen route's interval at the last trial.
    tried_at: f64,
    pause: u64,
    last_trial: u64,
    /// What is left of [`GRACE`].
    grace: u8,
}

impl Tuner {
    /// Starts on a route. With [`Reason::Explicit`] or [`Reason::NoWorker`], it keeps that.
    pub fn new(switchless: bool, reason: Reason) -> Self {
        Self {
            switchless,
            reason,
            duration: 0.0,
            efficiency: 0.0,
            rate: 0.0,
            latency: 0.0,
            transitions: 1.0,
            stage: Stage::Settled,
            warm_at: 0,
            last_end: 0,
            followed_pause: false,
            epoch: Epoch::default(),
            figures: Default::default(),
            tried_at: 0.0,
            pause: 0,
            last_trial: 0,
            grace: 0,
        }
    }

    /// The route that the lane has settled on.
    pub fn chosen(&self) -> bool {
        self.switchless != (self.stage == Stage::Trial)
    }

    /// Whether a task's thread can spare its core for a call. In a queue a call's time is mostly waiting, but the
    /// time from one call to the next still bounds the method's.
    pub fn is_short(&self) -> bool {
        self.duration.min(1e9 / self.rate) <= TASK_POLLING as f64
    }

    /// One call in so many should be sampled.
    pub fn period(&self) -> u8 {
        SAMPLE_SPACING.checked_div(self.latency as u64).unwrap_or(1).clamp(1, 255) as u8
    }

    /// Learns from one timed call.
    pub fn observe(&mut self, sample: &Sample, traits: Traits) {
        let latency = sample.end.saturating_sub(sample.start);
        self.estimate(sample, latency as f64, traits);
        let idle = sample.start.saturating_sub(self.last_end);
        let since_last = sample.end.saturating_sub(self.last_end);
        self.last_end = self.last_end.max(sample.end);
        let adapts = !matches!(self.reason, Reason::Explicit | Reason::NoWorker);
        let follows_pause = idle > PAUSE_IN_CALLS + sample.all_calls * latency;
        let was_alone = core::mem::replace(&mut self.followed_pause, follows_pause) && follows_pause;
        if was_alone || !sample.was_routed {
            self.rate = sample.calls as f64 * 1e9 / since_last.max(1) as f64;
            self.reason = match self.reason {
                Reason::Unmeasured if !sample.was_routed => Reason::Efficient,
                _ if was_alone && adapts => Reason::Sparse,
                reason => reason,
            };
        }
        // A pause says nothing about either route, and neither does the start of a burst. The epoch goes on after.
        if follows_pause {
            self.warm_at = sample.end + WARM_UP;
        }
        if !sample.was_routed || sample.start < self.warm_at {
            return;
        }
        let epoch = &mut self.epoch;
        // An ECALL counts once more for each of its OCALLs, as their number can vary widely from call to call.
        let transitions = u64::from(sample.transitions);
        epoch.latencies[epoch.samples % epoch.latencies.len()] = latency / transitions;
        (epoch.wall, epoch.calls, epoch.samples) =
            (epoch.wall + since_last, epoch.calls + sample.calls * transitions, epoch.samples + 1);
        epoch.all_calls += sample.all_calls * transitions;
        let interval = epoch.wall as f64 / epoch.calls as f64;
        // A trial that is clearly lost ends early, unless its worker has yet to come, or its callers to take turns.
        let other = self.figures[usize::from(!self.switchless)];
        let is_ready = !self.switchless || (sample.switchless && !other.is_concurrent());
        let is_lost = self.stage == Stage::Trial && is_ready && interval > LOST * other.interval;
        if epoch.samples < FEWEST_SAMPLES || epoch.wall < if is_lost { EPOCH / 8 } else { EPOCH } {
            return;
        }
        let latencies = &mut epoch.latencies[..epoch.samples.min(15)];
        latencies.sort_unstable();
        let latency = latencies[latencies.len() / 2] as f64;
        let figures = Figures { latency, interval, gap: epoch.wall as f64 / epoch.all_calls as f64 - latency };
        self.epoch = Epoch::default();
        (self.figures[usize::from(self.switchless)], self.rate) = (figures, 1e9 / interval / self.transitions);
        if adapts {
            self.decide(figures, sample, traits);
        }
    }

    /// Moving averages that one call, held up by the scheduler, cannot drag far.
    fn estimate(&mut self, sample: &Sample, latency: f64, traits: Traits) {
        let blend = |old: f64, new: f64| if old == 0.0 { new } else { old + (new.min(4.0 * old) - old) / 4.0 };
        self.latency = blend(self.latency, latency);
        self.transitions = blend(self.transitions, sample.transitions.into());
        let saved = self.transitions * traits.transition as f64;
        let waking = (u64::from(sample.cores_woken) * WAKING_A_CORE) as f64;
        let paid = if sample.switchless || traits.is_ocall { 0.0 } else { saved + waking };
        self.duration = blend(self.duration, (latency - paid).max(latency / 16.0));
        self.efficiency = saved / self.duration.max(1.0);
    }

    fn decide(&mut self, figures: Figures, &Sample { end: now, streamed, .. }: &Sample, traits: Traits) {
        let is_sparse = figures.gap > traits.longest_gap as f64;
        let better = self.switchless_is_better(traits);
        if self.stage == Stage::Trial {
            let may_still_win = !self.switchless && figures.interval < LOST * self.figures[1].interval;
            if better && may_still_win && now < self.warm_at + SPREADING {
                return;
            }
            let is_upset = better == self.switchless;
            // A close trial costs little, and is easily overturned.
            let [first, second] = self.figures.map(|figures| figures.interval);
            let longest = (LONGEST_PAUSE as f64 * (first.max(second) / first.min(second) - 1.0)) as u64;
            let longest = longest.clamp(16 * FIRST_PAUSE, LONGEST_PAUSE);
            self.pause = if is_upset { FIRST_PAUSE } else { (self.pause * 4).clamp(FIRST_PAUSE, longest) };
            (self.stage, self.reason, self.last_trial) = (Stage::Settled, Reason::Measured, now);
            self.tried_at = self.figures[usize::from(better)].interval;
            return self.take(better, now);
        }
        // With callers queueing for a worker, latency is mostly waiting; the interval still bounds the method's time.
        let efficiency = traits.transition as f64 / figures.interval.min(self.duration / self.transitions);
        let has_changed = figures.interval.max(self.tried_at) > SIGNIFICANT * figures.interval.min(self.tried_at);
        // Ordinary calls cannot follow each other this closely, so there is nothing to try.
        let is_quick =
            self.switchless && !traits.is_ocall && figures.latency + figures.gap < traits.transition as f64 / 4.0;
        self.grace = if is_quick { GRACE } else { self.grace.saturating_sub(1) };
        let rested = now.saturating_sub(self.last_trial);
        if is_sparse && !self.switchless {
            self.reason = Reason::Sparse;
        } else if efficiency < EFFICIENT && !streamed {
            self.reason = Reason::Long;
            self.take(false, now);
        } else if self.switchless && !is_sparse && self.grace > 0 {
            self.reason = if self.reason == Reason::Measured { Reason::Measured } else { Reason::Efficient };
        } else if rested >= self.pause || ((has_changed || better != self.switchless) && rested >= 4 * FIRST_PAUSE) {
            if self.reason != Reason::Measured {
                self.reason = Reason::Efficient;
            }
            // What earlier trials showed no longer holds, and one trial can be wrong.
            self.pause = if has_changed { self.pause.min(FIRST_PAUSE) } else { self.pause };
            self.stage = Stage::Trial;
            self.take(!self.switchless, now);
        } else if self.reason == Reason::Sparse {
            self.reason = Reason::Measured;
        }
    }

    /// Throughput decides. Where that is the same, as when calls come at their own rate, latency does.
    fn switchless_is_better(&self, traits: Traits) -> bool {
        let [ordinary, switchless] = self.figures;
        let is_as_fast = switchless.interval < MARGIN * ordinary.interval && !traits.is_ocall;
        switchless.interval * MARGIN < ordinary.interval
            || (is_as_fast
                && switchless.latency * SIGNIFICANT < ordinary.latency
                && switchless.gap <= traits.longest_gap as f64)
    }

    fn take(&mut self, switchless: bool, now: u64) {
        if core::mem::replace(&mut self.switchless, switchless) != switchless {
            self.warm_at = now + WARM_UP;
            // Sample densely until the new route's latency is known.
            self.latency = self.latency.max(SAMPLE_SPACING as f64 / 10.0);
        }
    }
}
