//! Files that the command line names.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

/// Opens a file to read. `-` is standard input.
pub fn open(path: &Path) -> io::Result<File> {
    if path == Path::new("-") { io::stdin().as_fd().try_clone_to_owned().map(File::from) } else { File::open(path) }
}
