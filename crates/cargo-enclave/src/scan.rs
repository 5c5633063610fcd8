//! Finds the instructions that fault in an enclave on hardware, and that the simulator lets pass.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::Path;

use anyhow::{bail, Result};
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};
use object::read::archive::ArchiveFile;
use object::{File, Object, ObjectSection, ObjectSymbol, SymbolKind};

/// Intel SDM volume 3D, "Illegal Instructions Inside an Enclave". RDTSC is legal only from SGX2 on.
fn faults(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    let is_far = instruction.is_call_far_indirect() || instruction.is_jmp_far_indirect();
    is_far
        || matches!(
            instruction.mnemonic(),
            Getsec
                | Rdpmc
                | Sgdt
                | Sidt
                | Sldt
                | Str
                | Vmcall
                | Vmfunc
                | Rdtsc
                | Rdtscp
                | Cpuid
                | In
                | Insb
                | Insw
                | Insd
                | Out
                | Outsb
                | Outsw
                | Outsd
                | Int
                | Iret
                | Iretd
                | Iretq
                | Retf
                | Lfs
                | Lgs
                | Lss
                | Lar
                | Syscall
                | Sysenter
        )
}

/// Scans the functions of `image` that came from `archive`; the SDK's own are Intel's concern. CPUID in Rust
/// code has been replaced by then, so one that is found is from C or assembly.
pub fn check(archive: &Path, image: &Path) -> Result<()> {
    let (archive, bytes) = (fs::read(archive)?, fs::read(image)?);
    let mut ours = HashSet::new();
    for member in ArchiveFile::parse(&*archive)?.members() {
        // Some members are Rust metadata.
        let Ok(object) = File::parse(member?.data(&*archive)?) else { continue };
        ours.extend(object.symbols().filter(ObjectSymbol::is_definition).filter_map(|symbol| symbol.name().ok()));
    }
    let (file, mut problems) = (File::parse(&*bytes)?, BTreeSet::new());
    for function in file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text) {
        let (name, Some(section)) = (function.name()?, function.section_index()) else { continue };
        let section = file.section_by_index(section)?;
        let code = section.data_range(function.address(), function.size())?.filter(|_| ours.contains(name));
        for instruction in Decoder::new(64, code.unwrap_or_default(), DecoderOptions::NONE) {
            if faults(&instruction) {
                let mnemonic = format!("{:?}", instruction.mnemonic()).to_uppercase();
                problems.insert(format!("\n  {mnemonic} in {:#}", rustc_demangle::demangle(name)));
            }
        }
    }
    if !problems.is_empty() {
        fs::remove_file(image)?;
        bail!(
            "these instructions fault in an enclave; ask the host through an OCALL instead:{}",
            String::from_iter(problems)
        );
    }
    Ok(())
}
