//! A constructor that takes the host's settings, and can refuse them.

use enclave_calls::{Backend, Host, TryLaunchError};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Config {
    key_bits: u32,
}

#[derive(Debug, Serialize, Deserialize)]
enum OpenError {
    TooWeak { least: u32 },
}

#[enclave_calls::ecalls(arguments = Config, error = OpenError)]
trait Vault {
    fn key_bits(&self) -> u32;
}

struct Keys(u32);

impl Keys {
    fn open(_: Host, config: Config) -> Result<Self, OpenError> {
        if config.key_bits < 128 {
            return Err(OpenError::TooWeak { least: 128 });
        }
        Ok(Self(config.key_bits))
    }
}

impl Vault for Keys {
    fn key_bits(&self) -> u32 {
        self.0
    }
}

fn main() {
    let launch = |key_bits| VaultProxy::launch(Backend::jail_with(Keys::open), Config { key_bits });
    assert!(matches!(launch(64), Err(TryLaunchError::Constructor(OpenError::TooWeak { least: 128 }))));
    assert_eq!(launch(256).expect("a strong key").key_bits(), Ok(256));
}
