//! Every number that routing rests on. Times are in nanoseconds.

/// A microsecond.
pub const MICRO: u64 = 1_000;
/// A millisecond.
pub const MILLI: u64 = 1_000_000;

// Which route a method takes.

/// The largest request of the two smaller size classes. The third ends at the size of a window.
pub const SIZE_CLASSES: [usize; 2] = [256, 8 << 10];
/// Kim's threshold (Applied Sciences 11, 8379). Below it, transitions are too small a part of a call for a trial.
pub const EFFICIENT: f64 = 0.09;
/// A transition below this is about as cheap as reaching a worker.
pub const CHEAP_TRANSITION: u64 = 300;
/// About what it costs to wake an idle core.
pub const WAKING_A_CORE: u64 = 20 * MICRO;
/// A method that needs this many round trips is a dense burst of calls by itself.
pub const MANY_TRANSITIONS: f64 = 16.0;
/// An ordinary ECALL that has made more OCALLs than this is likely to make more.
pub const FEW_OCALLS: u32 = 3;
/// About this much calling goes by between two samples, which keeps their cost near 1%.
pub const SAMPLE_SPACING: u64 = 25 * MICRO;
/// A gap between calls that is this much longer than the calls is a pause.
pub const PAUSE_IN_CALLS: u64 = MILLI / 2;

// Trials of the other route.

/// How long a route runs before it is measured: a worker has to wake, and queues have to form.
pub const WARM_UP: u64 = 400 * MICRO;
/// A route is measured for this long.
pub const EPOCH: u64 = 2 * MILLI;
/// An epoch has at least so many samples.
pub const FEWEST_SAMPLES: usize = 5;
/// The kernel takes several epochs to spread callers over a core that a worker has left.
pub const SPREADING: u64 = 5 * EPOCH;
/// A surge of callers jams the workers until they take turns. A method that was quick gets so many epochs for that.
pub const GRACE: u8 = 25;
/// The time between the first two trials.
pub const FIRST_PAUSE: u64 = 8 * MILLI;
/// What that time grows to. The cores are counted again just as often.
pub const LONGEST_PAUSE: u64 = 1000 * MILLI;
/// A worker costs a core, so it has to win by this factor.
pub const MARGIN: f64 = 1.05;
/// Two figures that differ by more than this factor really differ.
pub const SIGNIFICANT: f64 = 1.4;
/// A trial that is slower by this factor is lost.
pub const LOST: f64 = 1.7;

// Workers.

/// An enclave has no more workers unless the user asks.
pub const MOST_DEFAULT_WORKERS: usize = 8;
/// Calls this close together are worth a worker.
pub const DENSE_GAP: u64 = 50 * MICRO;
/// So many dense calls in a row wake one.
pub const DENSE_STREAK: u32 = 3;
/// The least and the most that a caller polls for a worker.
pub const PICKUP_POLLING: [u64; 2] = [3 * MICRO, 10 * MICRO];
/// How long a thread in a switchless call polls for the next message.
pub const REPLY_POLLING: u64 = 250 * MICRO;
/// Longer than it takes a sleeping caller to wake and call again, or a worker would never see two calls.
pub const WORKER_POLLING: u64 = 100 * MICRO;
/// How long a task waits for a reply without parking: it polls between other tasks, or lends its core to the method.
pub const TASK_POLLING: u64 = 60 * MICRO;
/// The time between two attempts to move or add workers.
pub const REBALANCE_EVERY: u64 = 500 * MICRO;

// Callers that take turns.

/// How long a thread calls while few others wait. A turn that has seen no call for half as long is over.
pub const TURN: u64 = MILLI;
/// No thread waits for longer. Among many, turns are shorter.
pub const LONGEST_WAIT: u64 = 4 * MILLI;
/// A thread that spends less than this between calls does nothing else.
pub const BACK_TO_BACK: u64 = 1_500;
/// So many samples have to show that.
pub const CONVINCING: u32 = 6;

// The delay before the first poll.

/// The step of the delay for calls that stay in their slot's line, and for those that use its window.
pub const DELAY_STEPS: [u64; 2] = [5, 10];
/// Delays to try, in steps. The gain comes only once the delay is long enough, so neighbours may show no slope.
pub const DELAY_LADDER: [u64; 6] = [9, 13, 0, 18, 6, 25];
/// No delay is longer.
pub const LONGEST_DELAY: u64 = 600;
/// A delay is tuned on at least so many calls.
pub const DELAY_CALLS: u64 = 8;
/// They come at most this far apart.
pub const DELAY_INTERVAL: u64 = 2 * MICRO;
/// Samples in one measurement.
pub const DELAY_SAMPLES: usize = 7;
/// Measurements from one try to the next.
pub const DELAY_CYCLE: u32 = 12;

// Graphs.

/// Calls that together take longer than this are worth waking other threads for.
pub const WORTH_SHARING: u64 = 100 * MICRO;
/// A call that is shorter than this is never worth handing to another thread.
pub const TINY_CALL: u64 = 2 * MICRO;
/// Reading the clock would cost a graph of tiny calls a tenth of its time, so one in so many is timed.
pub const TINY_GRAPHS_PER_SAMPLE: u32 = 16;

// Calls from OCALL handlers that wait for a thread.

/// How often such a call asks again whether a thread can come free.
pub const DEADLOCK_CHECK: u64 = 20 * MILLI;
/// How long no call may finish while every thread is in a handler, and handlers' calls form a cycle.
pub const STALL_IN_A_CYCLE: u64 = 100 * MILLI;
/// How long no call may finish while any handler runs.
pub const LONGEST_STALL: u64 = 2000 * MILLI;
