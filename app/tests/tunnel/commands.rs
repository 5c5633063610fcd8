//! The commands that need no privilege, and the files that they read.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use anyhow::Result;
use app::tunnel::Roster;
use testbed::Process;

use crate::pair::key;
use crate::site::Folder;

const CHAIN: &str = "# The café's chain\nversion = 3\n\n[[function]]\nkind = \"idps\"\nrules = \"site.rules\"\n";

fn folder() -> Result<Folder> {
    let folder = Folder::new()?;
    folder.ask("keygen --signer signer.key")?;
    folder.write("site.rules", r#"alert tcp any any -> any any (content:"x"; sid:1;)"#)?;
    Ok(folder)
}

fn refusal(folder: &Folder, arguments: &str) -> Result<String> {
    let (succeeded, output) = Process::spawn(&mut folder.tunnel(arguments))?.finish()?;
    assert!(!succeeded, "{output}");
    Ok(output)
}

#[test]
fn a_key_is_private_and_never_overwritten() -> Result<()> {
    let folder = folder()?;
    let public = folder.ask("keygen a.key")?;
    assert_eq!(fs::metadata(folder.0.path().join("a.key"))?.permissions().mode() & 0o777, 0o600);
    assert!(refusal(&folder, "keygen a.key")?.contains("exists"));
    folder.write("chain.toml", CHAIN)?;
    for output in ["a.key", "chain.toml"] {
        assert!(refusal(&folder, &format!("sign chain.toml --key signer.key --output {output}"))?.contains("exists"));
    }
    assert_eq!(folder.ask("pubkey a.key")?, public);
    Ok(())
}

#[test]
fn a_key_is_read_from_a_pipe() -> Result<()> {
    let (folder, key, (reader, mut writer)) = (Folder::new()?, key(), std::io::pipe()?);
    writeln!(writer, "{}", key.to_hex())?;
    drop(writer);
    let output = folder.tunnel("pubkey /dev/stdin").stdin(reader).output()?;
    assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), key.public().to_string(), "{output:?}");
    Ok(())
}

#[test]
fn a_secret_key_in_place_of_another_file_is_never_printed() -> Result<()> {
    let folder = folder()?;
    let secret = fs::read_to_string(folder.0.path().join("signer.key"))?;
    let messages = [
        refusal(&folder, "sign signer.key --key signer.key")?,
        format!("{:#}", Roster::parse(&secret).err().unwrap()),
        folder.sign(1, "kind = 'idps'\nrules = 'signer.key'").unwrap_err().to_string(),
    ];
    for message in messages {
        assert!(message.contains("line 1") && !message.contains(&secret[..16]), "{message}");
    }
    Ok(())
}

#[test]
fn a_chain_is_read_as_editors_save_it() -> Result<()> {
    let folder = folder()?;
    let utf16 = Vec::from_iter(format!("\u{feff}{CHAIN}").encode_utf16().flat_map(u16::to_le_bytes));
    let latin1 = Vec::from_iter(CHAIN.chars().map(|letter| letter as u8));
    for file in [CHAIN.into(), format!("\u{feff}{CHAIN}").replace('\n', "\r\n").into(), utf16, latin1] {
        folder.write("chain.toml", file)?;
        assert_eq!(folder.ask("sign chain.toml --key signer.key")?, "signed version 3:\n  idps, rules: 1");
    }
    Ok(())
}

#[test]
fn a_chain_with_a_mistake_is_not_signed() -> Result<()> {
    let folder = folder()?;
    folder.write("pcre.rules", "\nalert tcp any any -> any any (pcre:\"/x/\"; sid:1;)")?;
    for (function, cause) in [
        ("kind = 'firewall'", "expected one of"),
        ("kind\u{a0}= 'nop'", "no-break"),
        ("kind = 'nop'\n[[function]]\nkind = 'ddos'\nidentical_per_second = '9'", "line 4, column 1: invalid type"),
        ("kind = 'fw'\nrules = [{ action = 'allow', protocol = 'ip' }]", "expected one of `tcp`, `udp`, `icmp`"),
        ("kind = 'nop' x", "line 3, column 14"),
        ("kind = \"\\u001b[2J\"", "`\\u{1b}[2J`"),
        ("kind = 'nop'\nrules = 'site.rules'", "unknown field `rules`"),
        ("kind = 'fw'\nrules = [{ action = 'allow', port = 80 }]", "unknown field `port`"),
        ("kind = 'fw'\nrules = [{ action = 'allow', remote_port = 70000 }]", "\"70000\" is not a port"),
        ("kind = 'fw'\nrules = [{ action = 'allow', remote = '10.0.0/8' }]", "\"10.0.0/8\" is not an address"),
        ("kind = 'lb'\nservice = '10.0.0.1'\ntargets = []", "`targets` is empty"),
        ("kind = 'lb'\nservice = '10.0.0.1'\ntargets = ['::1']", "IP version"),
        ("kind = 'ddos'\nidentical_per_second = 0", "nonzero"),
        ("kind = 'idps'\nrules = 'missing.rules'", "missing.rules"),
        ("kind = 'idps'\nrules = 'pcre.rules'", "line 2: `pcre`"),
        (&["kind = 'nop'"; 9].join("\n[[function]]\n"), "9 functions"),
    ] {
        let error = folder.sign(1, function).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert!(!folder.0.path().join("chain.signed").exists());
    }
    Ok(())
}

#[test]
fn a_list_of_clients_gives_each_key_and_address_once() {
    let [a, b] = [(); 2].map(|()| key().public());
    let parse = |second, [first_address, second_address]: [&str; 2]| {
        let client = |key, address| format!("[[client]]\nkey = '{key}'\naddresses = ['{address}']\n");
        let clients = client(a, first_address) + &client(second, second_address);
        Roster::parse(&format!("signer = '{a}'\nminimum_version = 0\n{clients}")).map_err(|error| error.to_string())
    };
    let roster = parse(b, ["10.1.0.0/16", "10.0.0.2"]).unwrap();
    let owners =
        ["10.0.0.1", "10.0.0.2", "10.0.0.3", "10.1.255.255", "::1"].map(|ip| roster.owner(ip.parse().unwrap()));
    assert_eq!(owners, [None, Some(1), None, Some(0), None]);
    assert!(parse(a, ["10.0.0.1", "10.0.0.2"]).err().unwrap().contains("listed twice"));
    assert!(parse(b, ["10.0.3.3", "10.0.0.0/16"]).err().unwrap().contains("overlap"));
    assert!(parse(b, ["10.0.0.2/24", "10.1.0.1"]).err().unwrap().contains("all of 10.0.0.0/24"));
}
