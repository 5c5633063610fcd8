//! Rules mean what Snort's manual says, and the matcher agrees with a plain search.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rules::{Action, Matcher, Protocol, Rule, Scan, Traffic, parse};

fn valid(text: &str) -> Vec<Rule> {
    let parsed = parse(text);
    assert_eq!(parsed.problems, []);
    parsed.rules
}

fn tcp(source: &str, destination: &str) -> Traffic {
    Traffic { protocol: Protocol::Tcp, source: source.parse().unwrap(), destination: destination.parse().unwrap() }
}

fn sids<'a>(rules: &str, pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<u32> {
    let (matcher, traffic) = (Matcher::new(valid(rules)).unwrap(), tcp("10.0.0.1:5", "10.0.0.2:6"));
    let (mut scan, mut sids) = (Scan::default(), Vec::new());
    pieces.into_iter().for_each(|piece| matcher.scan(&mut scan, &traffic, piece, |rule| sids.push(rule.sid)));
    sids
}

#[test]
fn options_are_read_in_both_dialects() {
    let rules = valid(
        r#"# A comment.
        drop tcp any any -> any any ( msg: "a; \"b\" (c)" ; content:"A|0d 0A00|\;\\)"; \
            content:"b"; nocase; fast_pattern; content:"c",nocase; reference:url,example.org/a_(b); rev:2; sid:9) # end"#,
    );
    let contents = Vec::from_iter(rules[0].contents.iter().map(|content| (&content.bytes[..], content.nocase)));
    assert_eq!(contents, [(&b"A\r\n\0;\\)"[..], false), (b"b", true), (b"c", true)]);
    assert_eq!((rules[0].action, &rules[0].message[..], rules[0].sid), (Action::Drop, "a; \"b\" (c)", 9));
}

#[test]
fn headers_select_traffic() {
    let traffic = tcp("10.1.2.3:5000", "[2001:db8::7]:443");
    for (header, fits) in [
        ("tcp 10.0.0.0/8 1024: -> 2001:db8::/32 [80, 443]", true),
        ("ip $HOME any -> !$HOME $WEB", true),
        ("tcp any 443 <> 10.1.2.3 :5000", true),
        ("tcp [!10.2.0.0/16,!10.3.0.0/16] !80 -> any 440:450", true),
        ("tcp any 443 -> any any", false),
        ("udp any any -> any any", false),
        ("tcp [10.0.0.0/8,!10.1.0.0/16] any -> any any", false),
        ("tcp any any -> any ![80,443]", false),
        ("tcp any any -> 0.0.0.0/0 any", false),
    ] {
        let rules =
            valid(&format!("ipvar HOME [10.0.0.0/8, 192.168.0.0/16]\nportvar WEB 443\nalert {header} (sid:1;)"));
        assert_eq!(rules[0].header.admits(&traffic), fits, "{header}");
    }
}

#[test]
fn a_list_within_a_list_means_what_the_flat_spelling_does() {
    for list in ["[10.0.0.0/8,!10.0.0.1]", "[10.0.0.0/8,$X]", "[[$X],[10.0.0.0/8]]"] {
        let rules = valid(&format!("ipvar X [!10.0.0.1]\nalert tcp {list} any -> any any (sid:1;)"));
        let fits = ["10.0.0.2:1", "10.0.0.1:1", "8.8.8.8:1"].map(|end| rules[0].header.admits(&tcp(end, "1.1.1.1:1")));
        assert_eq!(fits, [true, false, false], "{list}");
    }
}

#[test]
fn what_cannot_be_matched_exactly_is_named_and_left_out() {
    let deep = format!("alert tcp any {}1{} -> any any (sid:2;)", "[".repeat(9999), "]".repeat(9999));
    let headers = [
        ("include other.rules", "include"),
        ("alert http any any -> any any (sid:2;)", "http"),
        ("alert tcp $HOME_NET any -> any any (sid:2;)", "$HOME_NET"),
        ("alert tcp any 65536 -> any any (sid:2;)", "65536"),
        ("alert tcp any [] -> any any (sid:2;)", ""),
        ("alert tcp any any <- any any (sid:2;)", "<-"),
        ("alert tcp any any -> any any", "("),
        (&deep, &"[".repeat(60)),
    ];
    let options = [
        (r#"content:"a"; depth:3; sid:2;)"#, "depth"),
        (r#"content:"a",within 3; sid:2;)"#, "within"),
        (r#"content:"a"; fast_pattern:only; sid:2;)"#, "fast_pattern"),
        (r#"pcre:"/a;/"; sid:2;)"#, "pcre"),
        (r#"flow:to_server; sid:2;)"#, "flow"),
        (r#"content:!"a"; sid:2;)"#, "content"),
        (r#"content:"|4 1|"; sid:2;)"#, "content"),
        (r#"content:"|41"; sid:2;)"#, "content"),
        (r#"content:"a\n"; sid:2;)"#, "content"),
        (r#"content:""; sid:2;)"#, "content"),
        (r#"content:“a”; sid:2;)"#, "content"),
        ("content:\"caf\u{fffd}\"; sid:2;)", "content"),
        (r#"msg:"m" content:"a"; sid:2;)"#, "msg"),
        (r#"rev:1 content:"a"; sid:2;)"#, "rev"),
        (r#"content:"a"; rev:1 depth:3; sid:2;)"#, "rev"),
        (r#"content:"a"; classtype:misc-attack http_uri; sid:2;)"#, "classtype"),
        (r#"nocase; sid:2;)"#, "nocase"),
        (r#"content:"a";)"#, "sid"),
        (r#"content:"other"; sid:1;)"#, "sid"),
        (r#"sid:2;"#, ")"),
        (r#"sid:2;) content:"a";"#, r#"content:"a";"#),
    ]
    .map(|(options, keyword)| (format!("alert tcp any any -> any any ({options}"), keyword));
    for (rule, keyword) in headers.into_iter().chain(options.iter().map(|(rule, keyword)| (&rule[..], *keyword))) {
        let parsed = parse(&format!("alert ip any any -> any any (sid:1;)\r\n\r\n{rule}\r\n"));
        let problems = Vec::from_iter(parsed.problems.iter().map(|problem| (problem.line, &problem.keyword[..])));
        assert_eq!((parsed.rules.len(), problems), (1, vec![(3, keyword)]), "{rule}");
    }
}

#[test]
fn a_description_that_lacks_its_semicolon_does_not_swallow_a_content() {
    for (keyword, value) in [("reference", "url,a.com "), ("metadata", "service http "), ("rev", "1")] {
        let parsed = parse(&format!(r#"drop tcp any any -> any any ({keyword}:{value}content:"http://evil"; sid:1;)"#));
        assert_eq!((parsed.rules.len(), &parsed.problems[0].keyword[..]), (0, keyword));
    }
    valid(r#"drop tcp any any -> any any (rem:"a: b"; reference:url, http://a.com; sid:1;)"#);
}

#[test]
fn variables_cannot_grow_without_bound() {
    let doublings = "ipvar A [$A,$A,$A,$A]\n".repeat(30);
    assert_eq!(parse(&format!("ipvar A 10.0.0.1\n{doublings}")).problems[0].line, 10);
}

#[test]
fn a_pass_rule_silences_what_is_completed_with_it_or_later() {
    let rule = |action, content, sid| format!("{action} tcp any any -> any any (content:\"{content}\"; sid:{sid};)\n");
    let rules = [rule("alert", "one", 1), rule("alert", "wo", 2), rule("pass", "two", 3), rule("alert", "three", 4)];
    assert_eq!(sids(&rules.concat(), [&b"one two three"[..]]), [1]);
    assert_eq!(sids(&rules.concat(), [&b"three wo one"[..]]), [4, 2, 1]);
}

#[test]
fn a_long_content_is_found_wherever_the_stream_is_cut() {
    let content = String::from_iter((0..150).map(|number| number.to_string()));
    let (rule, text) =
        (format!("log tcp any any -> any any (content:\"{content}\"; sid:1;)"), format!("0123 {content}."));
    for cut in 0..text.len() {
        assert_eq!(sids(&rule, <[_; 2]>::from(text.as_bytes().split_at(cut))), [1], "{cut}");
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 1000, ..Config::default() })]

    #[test]
    fn the_matcher_agrees_with_a_plain_search(
        rules in prop::collection::vec(prop::collection::vec(("[abAB@`]{1,12}", any::<bool>()), 0..3), 1..8),
        parts in prop::collection::vec(("[abAB@` ]{0,9}-{0,20}", any::<prop::sample::Index>(), any::<bool>()), 1..9),
        size in 1..90usize,
    ) {
        let contents = rules.concat();
        let text = String::from_iter(parts.iter().map(|(filler, index, shouts)| {
            let content = if contents.is_empty() { "." } else { &index.get(&contents).0 };
            format!("{filler}{}", if *shouts { content.to_uppercase() } else { content.into() })
        }));
        let (mut file, mut expected) = (String::new(), Vec::new());
        for (sid, contents) in (0..).zip(&rules) {
            let option = |(text, nocase): &(String, bool)| format!("content:\"{text}\"{};", if *nocase { ",nocase" } else { "" });
            file += &format!("alert tcp any any -> any any ({} sid:{sid};)\n", String::from_iter(contents.iter().map(option)));
            let is_found = |(content, nocase): &(String, bool)| {
                text.contains(content) || *nocase && text.to_lowercase().contains(&content.to_lowercase())
            };
            expected.extend(contents.iter().all(is_found).then_some(sid));
        }
        let mut found = sids(&file, text.as_bytes().chunks(size));
        found.sort();
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn no_text_causes_a_panic(header in r"[ \[\]!$,:1é\\]{0,9}", options in r#"(content:|sid:1|msg:|[ ;"|\\é,()a\n]){0,14}"#) {
        let parsed = parse(&format!("alert tcp any {header} -> any any (sid:1;)\nalert tcp any any -> any any ({options}"));
        prop_assert!(parsed.rules.len() + parsed.problems.len() > 0);
    }
}
