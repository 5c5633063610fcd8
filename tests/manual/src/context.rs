// What the manual's excerpts take for granted.

use std::time::Duration;

use enclave_calls::*;
use serde::{Deserialize, Serialize};

#[ocalls]
trait Files {
    fn read(&self, path: &str) -> Result<Vec<u8>, String>;
}

#[ecalls(ocalls = Files)]
trait Vault {
    fn load_keys(&self) {}
    fn sign(&self, _key: u32, message: &[u8]) -> Vec<u8> {
        message.to_vec()
    }
}

#[ecalls]
trait Health {}
#[ecalls]
trait Versioned {}
#[ocalls]
trait Storage {}
#[ocalls]
trait Clock {}

struct Keys;

impl Keys {
    fn new(_: FilesProxy) -> Self {
        Self
    }
}

impl Vault for Keys {}

#[derive(Serialize, Deserialize)]
struct Config {
    key_bits: u32,
}

#[derive(Debug, Serialize, Deserialize)]
enum OpenError {
    TooWeak,
}

struct Disk;

impl Files for Disk {
    fn read(&self, path: &str) -> Result<Vec<u8>, String> {
        Err(path.into())
    }
}

impl Disk {
    fn allowed<'a>(&self, path: &'a str) -> Result<&'a str, String> {
        Ok(path)
    }
}

struct KeyPair([u8; 32], [u8; 32]);

impl KeyPair {
    fn generate() -> Self {
        Self([0; 32], [0; 32])
    }
}

impl zeroize::Zeroize for KeyPair {
    fn zeroize(&mut self) {
        self.0.zeroize();
    }
}

fn send(_: Vec<u8>) {}
fn try_elsewhere() {}
fn report(_: CallError) {}
