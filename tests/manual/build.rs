//! Joins the README and every page of the manual into one file of doc tests. A Rust block with no `main` is an excerpt:
//! it is compiled, and not run, as the body of an `async fn` that has `src/context.rs` around it.

use std::fs;
use std::path::{Path, PathBuf};

const BEFORE: &str = concat!(
    "```no_run\n",
    include_str!("src/context.rs"),
    "fn main() {}\nasync fn excerpt(backend: Backend<VaultProxy>, vault: VaultAsyncProxy, host: Host) -> anyhow::Result<()> {\n",
    "let (key, message) = (1, &b\"text\"[..]);\n",
);

fn main() -> std::io::Result<()> {
    let (docs, readme) = (Path::new("../../docs"), PathBuf::from("../../README.md"));
    println!("cargo::rerun-if-changed={}\ncargo::rerun-if-changed={}", docs.display(), readme.display());
    let pages = fs::read_dir(docs)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    let mut tests = String::new();
    for page in pages.iter().filter(|page| page.extension() == Some("md".as_ref())).chain([&readme]) {
        let text = fs::read_to_string(page)?;
        let blocks = text.split("\n```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
        for (index, (language, code)) in blocks.filter(|(language, _)| language.starts_with("rust")).enumerate() {
            let test = match language {
                "rust" if code.contains("fn main") => format!("```\n{code}\n```"),
                "rust" => format!("{BEFORE}{code}\nOk(())\n}}\n```"),
                // They need two crates, which `cargo xtask trial` makes of them.
                "rust,ignore" if *page == readme => continue,
                _ => panic!("{} has a Rust block that nothing compiles", page.display()),
            };
            let name = page.file_stem().unwrap_or_default().to_string_lossy().replace('-', "_").to_lowercase();
            tests += &format!("#[doc = {test:?}]\nmod {name}_{index} {{}}\n");
        }
    }
    fs::write(Path::new(&std::env::var_os("OUT_DIR").expect("cargo sets it")).join("blocks.rs"), tests)
}
