//! `cargo enclave verify`, against a test authority and against a real quote.

#![cfg(feature = "verify")]

use std::fs;
use std::path::Path;
use std::process::Command;

use authority::{Authority, Terms, report_body};
use tempfile::TempDir;

/// The exit status, and all that it printed with single spaces.
fn verify(folder: &Path, arguments: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cargo-enclave"));
    let output =
        command.args(["enclave", "verify"]).args(arguments.split_whitespace()).current_dir(folder).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), Vec::from_iter(text.split_whitespace()).join(" "))
}

#[track_caller]
fn assert_verdict((status, text): (i32, String), expected: i32, part: &str) {
    assert!(status == expected && text.contains(part), "{status}: {text}");
}

struct Files(TempDir, Authority);

impl Files {
    fn new(terms: Terms) -> Self {
        let files = Self(TempDir::new().unwrap(), Authority::default());
        files.write("root", files.1.root());
        files.write("collateral", files.1.collateral(terms));
        files.write("quote", files.1.quote(&report_body(&[0xab; 64], false)));
        files
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), content).unwrap();
    }

    /// CODE and SIGNER stand for the enclave's, and OTHER for neither.
    fn verify(&self, options: &str) -> (i32, String) {
        let names = [("CODE", "01"), ("SIGNER", "02"), ("OTHER", "09")];
        let options = names.iter().fold(options.to_owned(), |text, (name, byte)| text.replace(name, &byte.repeat(32)));
        verify(self.0.path(), &format!("quote --collateral collateral --test-root root {options}"))
    }
}

#[test]
fn a_quote_has_to_be_of_the_enclave_that_is_named() {
    let files = Files::new(Terms::default());
    let said = "Product id 3 Security version 4 Debuggable no Simulated no Report data abab";
    assert_verdict(files.verify("--mrenclave CODE"), 0, said);
    assert_verdict(
        files.verify("--mrenclave OTHER --mrenclave CODE --mrsigner SIGNER"),
        0,
        "Platform UpToDate Accepted",
    );
    assert_verdict(files.verify("--mrsigner SIGNER --product-id 3 --security-version 4"), 0, "Accepted");
    assert_verdict(files.verify(&format!("--mrenclave CODE --data {}", "AB".repeat(64))), 0, "Accepted");
    for (options, cause) in [
        ("--mrenclave OTHER", "its MRENCLAVE is 0101"),
        ("--mrenclave CODE --mrsigner OTHER", "its MRSIGNER is 0202"),
        ("--mrsigner OTHER --product-id 3", "its MRSIGNER is 0202"),
        ("--mrsigner SIGNER --product-id 2", "its product id is 3, and not 2"),
        ("--mrsigner SIGNER --product-id 3 --security-version 5", "its security version is 4, below 5"),
        ("--mrenclave CODE --data abab", "it binds other data"),
    ] {
        assert_verdict(files.verify(options), 1, cause);
        assert_verdict(files.verify(options), 1, said);
    }
    for options in ["", "--mrsigner SIGNER", "--product-id 3", "--accept debuggable", "--mrenclave 01"] {
        assert_verdict(files.verify(options), 2, "--mr");
    }
}

#[test]
fn each_weakness_is_accepted_by_its_own_name_alone() {
    let statuses = [
        "SWHardeningNeeded",
        "ConfigurationNeeded",
        "ConfigurationAndSWHardeningNeeded",
        "OutOfDate",
        "OutOfDateConfigurationNeeded",
    ];
    let all = [&statuses[..], &["Debuggable", "ExpiredCollateral", "Simulated"]].concat();
    let debuggable = Files::new(Terms::default());
    debuggable.write("quote", debuggable.1.quote(&report_body(&[0; 64], true)));
    let others = [("Debuggable", debuggable), ("ExpiredCollateral", Files::new(Terms { age: 31, ..Terms::default() }))];
    for (name, files) in
        statuses.map(|status| (status, Files::new(Terms { status, ..Terms::default() }))).into_iter().chain(others)
    {
        let rest = Vec::from_iter(all.iter().copied().filter(|&other| other != name)).join(",");
        assert_verdict(files.verify("--mrenclave CODE"), 1, &format!("only by name: {name};"));
        assert_verdict(
            files.verify(&format!("--mrenclave CODE --accept {rest}")),
            1,
            &format!("only by name: {name};"),
        );
        assert_verdict(files.verify(&format!("--mrenclave CODE --accept {}", name.to_lowercase())), 0, "Accepted");
    }
}

#[test]
fn nothing_accepts_what_is_revoked_forged_or_not_yet_valid() {
    let lenient = "--mrenclave CODE --accept debuggable,simulated,expired-collateral,out-of-date";
    for (terms, cause) in [
        (Terms { status: "Revoked", ..Terms::default() }, "Revoked"),
        (Terms { is_revoked: true, ..Terms::default() }, "Revoked"),
        (Terms { is_revoked: true, age: 40, ..Terms::default() }, "Revoked"),
        (Terms { age: -2, ..Terms::default() }, "not valid until"),
    ] {
        assert_verdict(Files::new(terms).verify(lenient), 1, cause);
    }
    let files = Files::new(Terms { status: "OutOfDate", ..Terms::default() });
    assert_verdict(files.verify(&format!("{lenient} --accept revoked")), 2, "has to be one of");
    let code = format!("--mrenclave {}", "01".repeat(32));
    assert_verdict(verify(files.0.path(), &format!("quote --collateral collateral {code}")), 1, "not genuine");
    assert_verdict(
        verify(files.0.path(), &format!("quote {code}")),
        1,
        "no collateral for its platform, whose FMSPC is 00906ED50000",
    );

    let quote = files.1.quote(&report_body(&[0; 64], false));
    for at in [48 + 48, 48 + 258, 48 + 383, 440, 510, 700] {
        let mut altered = quote.clone();
        altered[at] ^= 2;
        files.write("quote", altered);
        assert_verdict(files.verify(lenient), 1, "not genuine");
    }
    for (content, cause) in
        [(&quote[..quote.len() - 1], "cut short"), (b"no\0quote", "not a DCAP quote"), (&[0; 40_000], "limit")]
    {
        files.write("quote", content);
        assert_verdict(files.verify(lenient), 1, cause);
    }
    files.write("quote", "null\n");
    assert_verdict(files.verify(lenient), 2, "neither evidence nor");
    files.write("quote", &quote);
    assert_verdict(
        verify(files.0.path(), &format!("quote --test-root collateral {code}")),
        2,
        "not a certificate in DER",
    );
    files.write(
        "collateral",
        files.1.collateral(Terms { status: "OutOfDate", ..Terms::default() }).replace("OutOfDate", "UpToDate"),
    );
    assert_verdict(files.verify(lenient), 1, "not genuine");
    files.write("collateral", "{}");
    assert_verdict(files.verify(lenient), 2, "the collateral cannot be read");
}

#[test]
fn the_newest_collateral_decides_and_files_may_be_saved_as_editors_do() {
    let files = Files::new(Terms { age: 9, ..Terms::default() });
    files.write("newer", files.1.collateral(Terms { status: "OutOfDate", ..Terms::default() }));
    assert_verdict(files.verify("--mrenclave CODE --collateral newer"), 1, "OutOfDate Advisories TEST-SA-1");

    let utf16 = |text: &str| Vec::from_iter(format!("\u{feff}{text}\r\n").encode_utf16().flat_map(u16::to_le_bytes));
    files.write("collateral", utf16(&files.1.collateral(Terms::default())));
    files.write("quote", utf16(&hex::encode_upper(files.1.quote(&report_body(&[0; 64], false)))));
    assert_verdict(files.verify("--mrenclave CODE"), 0, "Accepted");
}

#[test]
fn a_real_quote_is_genuine_and_its_platform_needs_work() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/quotes");
    if !folder.exists() {
        return skips::skip("../shared/quotes is not beside the checkout");
    }
    let code = "--mrenclave 33d8736db756ed4997e04ba358d27833188f1932ff7b1d156904d3f560452fbb";
    let verify = |options: &str| verify(&folder, &format!("quote.bin --collateral collateral.json {code} {options}"));
    let accept = "--accept ConfigurationAndSWHardeningNeeded";
    assert_verdict(verify("--at 2025-07-01"), 1, "only by name: ConfigurationAndSWHardeningNeeded;");
    assert_verdict(
        verify(&format!("--at 2025-07-01 {accept}")),
        0,
        "MRSIGNER 815f42f11cf64430c30bab7816ba596a1da0130c",
    );
    assert_verdict(
        verify(&format!("--at 2025-07-01T08:00:00+02:00 {accept} --data {}", hex::encode("Hello, world!"))),
        0,
        "Debuggable no",
    );
    assert_verdict(verify(accept), 1, "only by name: ExpiredCollateral;");
    assert_verdict(verify(&format!("{accept} --accept expired-collateral")), 0, "Accepted");
    assert_verdict(
        verify(&format!("--at 2025-06-01 {accept} --accept expired-collateral")),
        1,
        "not valid until 2025-06-19",
    );
    assert_verdict(verify("--at 1/7/2025"), 2, "write it as 2025-07-01");
}
