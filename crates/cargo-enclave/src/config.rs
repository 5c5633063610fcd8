//! `[package.metadata.enclave]`.

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use serde::Deserialize;

/// The size and identity of an enclave. All of it is part of the signature.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    /// Default: 64 MiB.
    pub heap: ByteSize,
    /// For each thread. Default: 512 KiB.
    pub stack: ByteSize,
    /// How many threads can be inside at once. Default: 8.
    pub threads: u32,
    /// ISVPRODID. Default: 0.
    pub product_id: u16,
    /// ISVSVN. Default: 0.
    pub security_version: u16,
}

impl Default for Config {
    fn default() -> Self {
        Self { heap: ByteSize::mib(64), stack: ByteSize::kib(512), threads: 8, product_id: 0, security_version: 0 }
    }
}

impl Config {
    pub(crate) fn check(&self) -> Result<()> {
        ensure!((1..=224).contains(&self.threads), "`threads` is {}, but has to be from 1 to 224", self.threads);
        ensure!(self.heap >= ByteSize::mib(1), "`heap` is {}, but has to be at least 1 MiB", self.heap);
        ensure!(self.stack >= ByteSize::kib(64), "`stack` is {}, but has to be at least 64 KiB", self.stack);
        Ok(())
    }

    /// Equal least and most sizes commit every page at load, so a running enclave needs nothing of the driver.
    /// TCS policy 1 frees a thread's TCS when its ECALL returns.
    pub(crate) fn to_xml(&self, debuggable: bool) -> String {
        let [heap, stack] = [self.heap, self.stack].map(|size| size.as_u64().next_multiple_of(4096));
        let threads = u64::from(self.threads);
        let tags = [
            ("ProdID", self.product_id.into()),
            ("ISVSVN", self.security_version.into()),
            ("StackMinSize", stack),
            ("StackMaxSize", stack),
            ("HeapMinSize", heap),
            ("HeapInitSize", heap),
            ("HeapMaxSize", heap),
            ("TCSNum", threads),
            ("TCSMinPool", threads),
            ("TCSMaxNum", threads),
            ("TCSPolicy", 1),
            ("DisableDebug", (!debuggable).into()),
        ];
        let tags = tags.map(|(tag, value)| format!("  <{tag}>{value}</{tag}>\n"));
        format!("<EnclaveConfiguration>\n{}</EnclaveConfiguration>\n", tags.concat())
    }
}
