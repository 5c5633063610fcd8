//! Types in a method's signature that serde has no impls for, or only for their owned forms.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;

use super::launch;
use crate::rig::Place;

type Result<T> = std::result::Result<T, String>;

#[enclave_calls::ecalls]
trait Files {
    fn read(&self, name: &OsStr) -> io::Result<Vec<u8>>;
    fn digest(&self, bytes: &[u8]) -> std::io::Result<[u8; 48]>;
    fn explain(&self, error: io::Error) -> Result<[String; 40]>;
}

impl Files for () {
    fn read(&self, name: &OsStr) -> io::Result<Vec<u8>> {
        match name.as_bytes() {
            b"missing" => Err(io::Error::from_raw_os_error(2)),
            b"odd" => Err(io::Error::new(ErrorKind::InvalidData, "it is odd")),
            name => Ok(name.into()),
        }
    }

    fn digest(&self, bytes: &[u8]) -> io::Result<[u8; 48]> {
        Ok([bytes.len() as u8; 48])
    }

    fn explain(&self, error: io::Error) -> Result<[String; 40]> {
        Ok(std::array::from_fn(|_| format!("{:?}: {error}", error.kind())))
    }
}

on! { every_backend:
    fn long_arrays_and_c_strings_cross_in_each_kind_of_call(place: &Place) {
        let (enclave, signature) = (launch(place, |backend| backend), std::array::from_fn(|index| index as u8));
        assert_eq!(enclave.signature(signature), Ok(Some(signature.into())));
        assert_eq!(enclave.signed(&[1; 33], &[signature; 2], c"good"), Ok(Ok(([1; 33], vec![signature; 2]))));
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        assert_eq!(runtime.block_on(enclave.to_async().signed(&[1; 33], &[], c"bad")), Ok(Err(3)));
        let mut graph = enclave.graph();
        let (first, second) = (graph.signature(signature), graph.signed(&[1; 33], &[signature], c""));
        let results = graph.run().unwrap();
        assert_eq!((results.get(first), results.get(second)), (Ok(Some(signature.into())), Ok(Err(0))));
    }
}

on! { native_backends:
    fn an_io_error_keeps_its_number_or_its_kind_and_its_text(place: &Place) {
        let files = FilesProxy::launch(place.kind.of("", |_| ()).unwrap()).unwrap();
        let read = |name: &[u8]| files.read(OsStr::from_bytes(name)).unwrap();
        assert_eq!(read(b"\xff is not UTF-8").unwrap(), b"\xff is not UTF-8");
        let (missing, odd) = (read(b"missing").unwrap_err(), read(b"odd").unwrap_err());
        assert_eq!((missing.raw_os_error(), missing.kind()), (Some(2), ErrorKind::NotFound));
        assert_eq!(files.explain(odd).unwrap().unwrap()[39], "InvalidData: it is odd");
        let mut graph = files.graph();
        let content = graph.read(OsStr::new("three"));
        let digest = graph.digest(content.ok());
        assert_eq!(graph.run().unwrap().get(digest).unwrap().unwrap(), [5; 48]);
    }
}
