//! `[package.metadata.enclave]`.

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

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
    /// Has the SDK defend against single-stepping. The processor has to support it. Default: off.
    pub aex_notify: bool,
    /// Key Separation and Sharing: sealing keys also depend on the next two. The processor has to support it.
    /// Default: off.
    pub key_separation: bool,
    /// ISVFAMILYID, in up to 32 hexadecimal digits. Default: 0.
    #[serde(deserialize_with = "hexadecimal")]
    pub family_id: u128,
    /// ISVEXTPRODID, likewise.
    #[serde(deserialize_with = "hexadecimal")]
    pub extended_product_id: u128,
}

fn hexadecimal<'de, D: Deserializer<'de>>(text: D) -> Result<u128, D::Error> {
    let text = String::deserialize(text)?;
    let refusal = |_| D::Error::custom(format!("{text:?} is not an id of up to 32 hexadecimal digits"));
    u128::from_str_radix(&text, 16).map_err(refusal)
}

impl Default for Config {
    fn default() -> Self {
        Self {
            heap: ByteSize::mib(64),
            stack: ByteSize::kib(512),
            threads: 8,
            product_id: 0,
            security_version: 0,
            aex_notify: false,
            key_separation: false,
            family_id: 0,
            extended_product_id: 0,
        }
    }
}

impl Config {
    pub(crate) fn check(&self) -> Result<()> {
        ensure!((1..=224).contains(&self.threads), "`threads` is {}, but has to be from 1 to 224", self.threads);
        ensure!(self.heap >= ByteSize::mib(1), "`heap` is {}, but has to be at least 1 MiB", self.heap);
        ensure!(self.stack >= ByteSize::kib(64), "`stack` is {}, but has to be at least 64 KiB", self.stack);
        let has_ids = (self.family_id, self.extended_product_id) != (0, 0);
        ensure!(self.key_separation || !has_ids, "`family-id` and `extended-product-id` need `key-separation = true`");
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
            ("EnableAEXNotify", self.aex_notify.into()),
            ("EnableKSS", self.key_separation.into()),
            ("ISVFAMILYID_H", (self.family_id >> 64) as u64),
            ("ISVFAMILYID_L", self.family_id as u64),
            ("ISVEXTPRODID_H", (self.extended_product_id >> 64) as u64),
            ("ISVEXTPRODID_L", self.extended_product_id as u64),
        ];
        // Zero is the default of each, and an older signer refuses the tags that it does not know.
        let tags =
            tags.iter().filter(|(_, value)| *value != 0).map(|(tag, value)| format!("  <{tag}>{value}</{tag}>\n"));
        format!("<EnclaveConfiguration>\n{}</EnclaveConfiguration>\n", String::from_iter(tags))
    }
}
