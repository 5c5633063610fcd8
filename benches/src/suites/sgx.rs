//! Our switchless calls beside Intel's, with the same SDK and mode.

use anyhow::Result;
use backends::Kind;
use cargo_enclave::{Mode, Sdk};
use enclave_calls::{Route, Sgx};

use super::host::{self, launch};
use super::intel::Intel;
use crate::harness::{Bench, Contender, Pace};

pub fn run(bench: &mut Bench) -> Result<()> {
    let sdk = match Sdk::find() {
        Ok(sdk) => sdk,
        Err(missing) => {
            bench.skip("the suite sgx", missing);
            return Ok(());
        }
    };
    let (mode, kinds, label) = match bench.backend.sgx() {
        Some(Sgx::Hardware) => (Mode::Hardware, [Kind::Sgx, Kind::SgxJail], "hardware"),
        _ => (Mode::Simulation, [Kind::SgxSim, Kind::SgxSimJail], "simulated"),
    };
    let intel = Intel::build(&sdk, mode)?;
    let (ours, jailed, ordinary) = (
        &launch(kinds[0], Route::Switchless)?,
        &launch(kinds[1], Route::Switchless)?,
        &launch(kinds[0], Route::Ordinary)?,
    );

    let next = |name, enclave| {
        let enclave: &workloads::WorkloadsProxy = enclave;
        Contender::each(name, |number| assert_eq!(enclave.next(number), Ok(number + 1)))
            .counting("next", || enclave.stats())
    };
    let contenders = vec![
        next("switchless", ours),
        intel.contender("Intel switchless", "ecall", [1, 0])?,
        next("switchless, jailed", jailed),
        next("ordinary", ordinary),
    ];
    if let Some(rounds) = bench.compare(&format!("ECALL with an integer ({label})"), Pace::BRISK, contenders) {
        bench.ratio("sgx_ecall_speedup", rounds.ratio(1, 0));
        bench.ratio("sgx_jail_vs_sgx", rounds.ratio(2, 0));
    }

    let contenders = vec![
        host::tick_outside("switchless", ours),
        intel.contender("Intel switchless", "ocall", [0, 1])?,
        host::tick_outside("ordinary", ordinary),
    ];
    if let Some(rounds) = bench.compare(&format!("empty OCALL ({label})"), Pace::BRISK, contenders) {
        bench.ratio("sgx_ocall_speedup", rounds.ratio(1, 0));
    }

    let contenders = vec![
        host::pingpong("switchless", ours),
        intel.contender("Intel, both ordinary", "pingpong", [0, 0])?,
        intel.contender("Intel, ECALL switchless", "pingpong", [1, 0])?,
        intel.contender("Intel, OCALL switchless", "pingpong", [0, 1])?,
        intel.contender("Intel, both switchless", "pingpong", [1, 1])?,
    ];
    if let Some(rounds) = bench.compare(&format!("pingpong ({label})"), Pace { rounds: 40, ..Pace::BRISK }, contenders)
    {
        bench.ratio(
            "sgx_pingpong_speedup",
            rounds.median(|round| round[1..].iter().fold(f64::MAX, |a, &b| a.min(b)) / round[0]),
        );
    }

    let mut bytes = [0; 1024];
    let rewritten = move |number| {
        bytes.fill(number as u8);
        assert_eq!(ours.take(&bytes), Ok(workloads::stamp_of(&bytes)));
    };
    let contenders = vec![
        Contender::each("switchless", rewritten).counting("take", || ours.stats()),
        intel.contender("Intel switchless", "bytes", [1, 0])?,
    ];
    if let Some(rounds) = bench.compare(&format!("ECALL with 1 KiB ({label})"), Pace::BRISK, contenders) {
        bench.ratio("sgx_bytes_1k_speedup", rounds.ratio(1, 0));
    }
    Ok(())
}
