//! Awaited calls, and an `async` OCALL handler. It needs the feature `tokio`.

use std::time::Duration;

use enclave_calls::Backend;

#[enclave_calls::ocalls]
trait Rates {
    fn rate(&self, currency: &str) -> u64;
}

#[enclave_calls::ecalls(ocalls = Rates)]
trait Till {
    fn convert(&self, amount: u64, currency: &str) -> Option<u64>;
}

struct Trusted(RatesProxy);

impl Till for Trusted {
    fn convert(&self, amount: u64, currency: &str) -> Option<u64> {
        amount.checked_mul(self.0.rate(currency).ok()?)
    }
}

struct SlowService;

impl AsyncRates for SlowService {
    async fn rate(&self, currency: &str) -> u64 {
        tokio::time::sleep(Duration::from_millis(5)).await;
        currency.len() as u64
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let till = TillProxy::launch_async(Backend::jail(Trusted), SlowService).await?;
    let (first, second) = tokio::join!(till.convert(2, "EUR"), till.convert(5, "CHF"));
    assert_eq!((first?, second?), (Some(6), Some(15)));
    till.shutdown(Duration::from_secs(5)).await;
    Ok(())
}
