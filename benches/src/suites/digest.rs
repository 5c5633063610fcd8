//! `app digest` beside the same code with no boundary, on the user's file or on 1 GB in the page cache.

use std::io::Read;
use std::time::Duration;

use anyhow::Result;
use app::digest::Digester;
use backends::{Choice, Kind};

use crate::harness::{Bench, Contender, Pace};

pub fn run(bench: &mut Bench) -> Result<()> {
    const GROUP: &str = "app digest, one file";
    let sgx = Some(bench.backend).filter(|asked| asked.sgx().is_some());
    let Some(sgx) = sgx.or(Kind::at_hand().into_iter().find(|kind| kind.sgx().is_some())) else { return Ok(()) };
    if !bench.wants(GROUP) {
        return Ok(());
    }
    let mut made = tempfile::NamedTempFile::new()?;
    std::io::copy(&mut std::io::repeat(7).take(if bench.file.is_some() { 0 } else { 1_000_000_000 }), &mut made)?;
    let path = bench.file.clone().unwrap_or(made.path().into());
    let open = || std::fs::File::open(&path).expect("the file is there");
    let native = || {
        let file = open();
        digest_enclave::sha256(|| app::digest::read_block(&file, digest_enclave::BLOCK_BYTES))
    };
    let expected = &native();
    let inside = |backend: Kind| {
        let mut digester = Digester::launch(&Choice::from(backend))?;
        let hash = move |_| assert_eq!(digester.sha256(open()).ok().as_ref(), Some(expected));
        anyhow::Ok(Contender::batch(backend.to_string(), timed(hash)))
    };
    let native = Contender::batch("native", timed(|_| assert_eq!(&native(), expected))).floor();
    let pace = Pace { rounds: 5, turn: Duration::from_nanos(1), lead_in: Duration::ZERO };
    if let Some(rounds) = bench.compare(GROUP, pace, vec![inside(sgx)?, inside(Kind::Jail)?, native]) {
        bench.ratio("digest_sgx_vs_native", rounds.ratio(2, 0));
    }
    Ok(())
}

/// A call takes a second, so none is timed a second time for percentiles.
fn timed(mut call: impl FnMut(u64)) -> impl FnMut(u64) -> Duration {
    move |calls| {
        let start = std::time::Instant::now();
        (0..calls).for_each(&mut call);
        start.elapsed()
    }
}
