//! Takes the place of `os::memory`. A region is made of loom's atomics, and has one view.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use enclave_calls_core::boundary::{Geometry, Region};

pub struct Mapping(Geometry);

impl Mapping {
    pub fn create(geometry: Geometry) -> io::Result<(Arc<Self>, OwnedFd)> {
        Ok((Arc::new(Self(geometry)), File::open("/dev/null")?.into()))
    }

    pub fn of(_: impl AsFd) -> io::Result<Arc<Self>> {
        unreachable!("a model has no jail")
    }

    pub fn address(&self) -> usize {
        unreachable!("a model has no SGX enclave")
    }

    pub fn region(self: &Arc<Self>) -> io::Result<Region> {
        Ok(Region::modelled(self.0.0[0]))
    }

    pub fn release(&self, _: Range<usize>) {}
}
