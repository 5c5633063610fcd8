//! Checks that a new image will serve the hosts that are deployed, as a project's CI might.

use enclave_calls::check_compatible;

mod deployed {
    #[enclave_calls::ecalls]
    pub trait Vault {
        fn sign(&self, key: u32, message: &[u8]) -> Vec<u8>;
    }
}

mod extended {
    #[enclave_calls::ecalls]
    pub trait Vault {
        fn rotate(&self, key: u32);
        fn sign(&self, key: u32, message: &[u8]) -> Vec<u8>;
    }
}

mod changed {
    #[enclave_calls::ecalls]
    pub trait Vault {
        fn sign(&self, key: u64, message: &[u8]) -> Vec<u8>;
    }
}

fn main() {
    assert_eq!(check_compatible::<deployed::VaultProxy, extended::VaultProxy>(), Ok(()));
    let error = check_compatible::<deployed::VaultProxy, changed::VaultProxy>().expect_err("a type has changed");
    println!("{error}");
    assert!(error.to_string().contains("the host has `key: u32` and the enclave has `key: u64`"));
}
