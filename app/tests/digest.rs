//! `app digest` prints what `sha256sum` prints.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Output};

use backends::Kind;
use digest_enclave::BLOCK_BYTES;
use tempfile::TempDir;

/// Runs both tools in `folder`, on every backend, with the file `input` as standard input. Returns our outputs.
fn assert_agree(folder: &TempDir, arguments: &[OsString]) -> Vec<Output> {
    fs::write(folder.path().join("input"), "from standard input").unwrap();
    let run = |command: &mut Command| {
        let input = File::open(folder.path().join("input")).unwrap();
        command.arg("--").args(arguments).current_dir(folder).stdin(input).output().unwrap()
    };
    let expected = run(&mut Command::new("sha256sum"));
    let check = |kind: Kind| {
        let ours = run(Command::new(env!("CARGO_BIN_EXE_app")).args(["digest", "--backend", &kind.to_string()]));
        assert_eq!(
            (ours.status, ours.stdout.escape_ascii().to_string()),
            (expected.status, expected.stdout.escape_ascii().to_string()),
            "{kind}: {ours:?}"
        );
        ours
    };
    Kind::for_tests().into_iter().map(check).collect()
}

#[test]
fn files_of_any_size_and_name_get_the_same_lines() {
    let (folder, block) = (TempDir::new().unwrap(), BLOCK_BYTES as usize);
    let names: [&[u8]; 7] =
        [b"empty", b"a space", b"back\\slash", b"new\nline", b"not \xff UTF-8", b"--dashes", "é".as_bytes()];
    let names = names.map(|name| OsStr::from_bytes(name).to_owned());
    for (name, len) in names.iter().zip([0, 1, 64, block - 1, block, block + 1, 5 * block + 7]) {
        fs::write(folder.path().join(name), Vec::from_iter((0..len).map(|index| (index % 251) as u8))).unwrap();
    }
    for output in assert_agree(&folder, &[&names[..], &["-".into()]].concat()) {
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}

#[test]
fn a_missing_or_unreadable_file_fails_the_run_but_not_the_other_files() {
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join("folder")).unwrap();
    for output in assert_agree(&folder, &["missing", "input", "folder", "input"].map(OsString::from)) {
        let errors = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(errors.contains("missing: No such file") && errors.contains("folder: Is a directory"), "{errors}");
    }
}
