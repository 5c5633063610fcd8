//! Key logs and rule files, as people save them.

use std::fs;

use crate::tool::{RULE, ends, sample};

/// The same text, as editors and shells write it.
fn savings(text: &str) -> Vec<Vec<u8>> {
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    vec![
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.repeat(2).into(),
        text.replace('\n', "\r").into(),
        text.trim_end().into(),
        [&b"# caf\xe9\n\n  "[..], text.replace('\n', " \t\n\n").as_bytes()].concat(),
    ]
}

#[test]
fn encodings_and_line_ends_change_nothing() {
    let (mut folder, session) = sample();
    let keys = fs::read_to_string(folder.path("keys")).unwrap();
    // A secret that is needed comes last.
    let keys = String::from_iter(keys.split_inclusive('\n').filter(|line| !line.starts_with("EXPORTER")));
    for (keys, rules) in savings(&keys).into_iter().zip(savings(RULE)) {
        folder = folder.with("keys", keys).with("rules", rules);
        let report = folder.inspect("--rules rules --digest");
        report.assert_inspected(ends(0), &session);
        assert_eq!((report.sids(), report.errors.lines().count()), (vec![7], 1), "{report:#?}");
    }
}

#[test]
fn a_bad_line_of_a_key_log_is_named_but_never_quoted() {
    let (folder, session) = sample();
    let keys = fs::read_to_string(folder.path("keys")).unwrap();
    let folder = folder.with("keys", format!("\nCLIENT_RANDOM {} 5ec2e7\n{keys}", "ab".repeat(32)));
    let report = folder.inspect("--digest");
    report.assert_inspected(ends(0), &session);
    assert!(report.errors.contains("line 2 is skipped: the secret is not") && !report.errors.contains("5ec2e7"));
    folder.with("keys", RULE).inspect("").assert_failed("is not a key log");
}

#[test]
fn an_unsupported_rule_is_named_and_never_widened() {
    let narrow = "alert tcp any any -> any any (content:\"GET\"; offset:5; sid:8;)";
    let folder = sample().0.with("rules", format!("{RULE}\n{narrow}\n"));
    let refused = folder.inspect("--rules rules");
    refused.assert_failed("line 3: `offset` is not supported");
    assert!(refused.lines.is_empty());
    let report = folder.inspect("--rules rules --skip-unsupported-rules");
    assert_eq!((report.code, report.sids(), report.errors.contains("line 3: `offset`")), (Some(0), vec![7], true));
}

#[test]
fn more_alerts_than_leave_the_enclave_at_once_all_come_out() {
    let rules = String::from_iter((1..=3000).map(|sid| RULE.replace("sid:7", &format!("sid:{sid}"))));
    assert_eq!(sample().0.with("rules", rules).inspect("--rules rules").sids(), Vec::from_iter(1..=3000));
}

#[test]
fn an_endless_rule_file_is_refused() {
    sample().0.inspect("--rules /dev/zero").assert_failed("longer than the limit of 16777216 bytes");
}
