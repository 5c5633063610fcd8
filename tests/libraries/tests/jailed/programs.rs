//! Ordinary code, as it would be written for any machine.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::io::IsTerminal;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use nix::libc;
use rayon::prelude::*;
use rusqlite::Connection;

static CONSTRUCTED: AtomicU32 = AtomicU32::new(0);

#[ctor::ctor(unsafe)]
fn construct() {
    CONSTRUCTED.fetch_add(1, Relaxed);
}

struct Plugin(u32);
inventory::collect!(Plugin);
inventory::submit!(Plugin(7));

/// What the C++ library's, `ctor`'s and `inventory`'s constructors have left.
pub fn constructed() -> (i32, u32, u32) {
    let plugins = inventory::iter::<Plugin>.into_iter().map(|plugin| plugin.0).sum();
    (libraries::statics_answer(), CONSTRUCTED.load(Relaxed), plugins)
}

pub fn decode(file: &[u8]) -> Result<Vec<u8>, String> {
    image::load_from_memory(file).map(|image| image.into_rgb8().into_raw()).map_err(|error| error.to_string())
}

/// Sorts so many random rows, and returns how many came out in order.
pub fn sort_rows(rows: u32, temp_store: &str) -> rusqlite::Result<u32> {
    let database = Connection::open_in_memory()?;
    database.pragma_update(None, "temp_store", temp_store)?;
    let numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?1)";
    database
        .execute(&format!("CREATE TABLE t AS {numbers} SELECT random() AS r, zeroblob(200) AS b FROM n"), [rows])?;
    let mut sorted = database.prepare("SELECT r, b FROM t ORDER BY r")?;
    let keys = sorted.query_map([], |row| row.get(0))?.collect::<Result<Vec<i64>, _>>()?;
    Ok(1 + keys.windows(2).filter(|pair| pair[0] < pair[1]).count() as u32)
}

pub fn sum_in_parallel(count: u64) -> u64 {
    (0..count).into_par_iter().map(|number| number * number).sum()
}

/// Sorts by the high half alone. The low halves show whether glibc got the buffer for its stable sort.
pub fn qsort(mut items: Vec<u32>) -> Vec<u32> {
    unsafe extern "C" fn compare(a: *const c_void, b: *const c_void) -> c_int {
        // SAFETY: both point to items.
        unsafe { (*a.cast::<u32>() >> 16).cmp(&(*b.cast::<u32>() >> 16)) as c_int }
    }
    // SAFETY: these are the vector's own address and sizes.
    unsafe { libc::qsort(items.as_mut_ptr().cast(), items.len(), 4, Some(compare)) };
    items
}

/// Blocks of many sizes that live for a while, and a gigabyte that is only reserved.
pub fn churn(seed: u8) -> u64 {
    let reserved = std::hint::black_box(Vec::<u8>::with_capacity(if seed == 0 { 1 << 30 } else { 0 }));
    let mut blocks = vec![Vec::new(); 64];
    for turn in 0..2000usize {
        blocks[turn * 7 % 64] = vec![seed; 1 << (turn % if turn % 50 == 0 { 23 } else { 15 })];
    }
    (reserved.len() + blocks.iter().filter(|block| block.last() == Some(&seed)).count()) as u64
}

/// What the code learns about its machine.
pub fn look_around() -> Vec<String> {
    // SAFETY: zeros are a valid `tm`, which the function fills.
    let year = unsafe { 1900 + (*libc::gmtime_r(&1_000_000_000, &mut std::mem::zeroed())).tm_year };
    std::thread::sleep(std::time::Duration::from_millis(1));
    vec![
        format!("year {year}"),
        format!("zone {}", chrono::Local::now().offset()),
        format!("cores {:?}", std::thread::available_parallelism().map(usize::from).ok()),
        format!("terminal {}", std::io::stdout().is_terminal()),
        format!("input {:?}", std::io::read_to_string(std::io::stdin()).ok()),
        format!("file {:?}", std::fs::read("settings.toml").map_err(|error| error.kind())),
        format!("thread {:?}", std::thread::Builder::new().spawn(|| ()).map(drop).map_err(|error| error.kind())),
        format!("process {}", std::process::Command::new("/bin/true").status().is_ok()),
        format!("socket {}", std::net::UdpSocket::bind("127.0.0.1:0").is_ok()),
    ]
}
