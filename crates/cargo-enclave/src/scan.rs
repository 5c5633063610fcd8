//! Finds the instructions that fault in an enclave on hardware, and that the simulator lets pass.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::Path;

use anyhow::{Result, bail};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic};
use object::read::archive::ArchiveFile;
use object::{File, Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};

/// Intel SDM volume 3D, "Illegal Instructions Inside an Enclave". RDTSC is legal only from SGX2 on.
fn faults(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    let is_far = instruction.is_call_far_indirect() || instruction.is_jmp_far_indirect();
    let loads_segment = matches!(instruction.mnemonic(), Mov | Pop) && instruction.op0_register().is_segment_register();
    is_far
        || loads_segment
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

/// A symbol in the image's code. It names all up to the next one.
struct Stretch<'a> {
    name: &'a str,
    /// The bytes from it to the end of its section.
    bytes: &'a [u8],
    /// How many of them a function has declared to be its own. Plain assembly declares none.
    size: usize,
    /// Whether it is from the archive, and not declared to be data.
    is_ours: bool,
    /// Whether it is a function, or a label that other files can call.
    is_entry: bool,
}

/// Scans the code of `image` that came from `archive`; the SDK's own is Intel's concern. CPUID in Rust
/// code has been replaced by then, so one that is found is from C or assembly.
pub fn check(archive: &Path, image: &Path) -> Result<()> {
    let (archive, bytes) = (fs::read(archive)?, fs::read(image)?);
    let problems = problems(&stretches(&archive, &bytes)?);
    if !problems.is_empty() {
        fs::remove_file(image)?;
        bail!(
            "these instructions fault in an enclave; ask the host through an OCALL instead:{}",
            String::from_iter(problems)
        );
    }
    Ok(())
}

/// By address.
fn stretches<'a>(archive: &[u8], image: &'a [u8]) -> Result<BTreeMap<u64, Stretch<'a>>> {
    // Each name that the archive defines, and whether it is global there. The linker makes them all local.
    let mut ours = HashMap::new();
    for member in ArchiveFile::parse(archive)?.members() {
        // Some members are Rust metadata.
        let Ok(object) = File::parse(member?.data(archive)?) else { continue };
        for symbol in object.symbols().filter(|symbol| symbol.section_index().is_some()) {
            *ours.entry(symbol.name()?).or_insert(false) |= symbol.is_global();
        }
    }
    let (file, mut stretches) = (File::parse(image)?, Vec::new());
    for symbol in file.symbols().filter(|symbol| symbol.kind() != SymbolKind::Section) {
        let Some(section) = symbol.section_index() else { continue };
        let (name, section) = (symbol.name()?, file.section_by_index(section)?);
        if section.kind() != SectionKind::Text {
            continue;
        }
        let bytes =
            section.data()?.get(symbol.address().wrapping_sub(section.address()) as usize..).unwrap_or_default();
        let is_function = symbol.kind() == SymbolKind::Text;
        let size = if is_function { bytes.len().min(symbol.size() as usize) } else { 0 };
        let is_ours = ours.contains_key(name) && symbol.kind() != SymbolKind::Data;
        let is_entry = is_ours && (is_function || ours[name]);
        stretches.push((symbol.address(), Stretch { name, bytes, size, is_ours, is_entry }));
    }
    // Of several names for one address, the last one stays.
    stretches.sort_by_key(|(_, stretch)| (stretch.is_ours, stretch.is_entry, stretch.size));
    let mut by_address = BTreeMap::new();
    by_address.extend(stretches);
    Ok(by_address)
}

/// A function with a size is read whole. Other assembly may have tables among its code, so it is read only as far as
/// control can flow from an entry.
fn problems(stretches: &BTreeMap<u64, Stretch>) -> BTreeSet<String> {
    let (mut problems, mut seen, mut pending) = (BTreeSet::new(), HashSet::new(), Vec::new());
    let mut note = |instruction: &Instruction, name| {
        if faults(instruction) {
            let mnemonic = format!("{:?}", instruction.mnemonic()).to_uppercase();
            let target = Some(instruction.op0_register()).filter(|register| register.is_segment_register());
            let mnemonic = target.map_or(mnemonic.clone(), |register| format!("{mnemonic} {register:?}"));
            problems.insert(format!("\n  {mnemonic} in {:#}", rustc_demangle::demangle(name)));
        }
        Some(instruction.near_branch_target()).filter(|&target| target != 0)
    };
    for (&start, entry) in stretches.iter().filter(|(_, stretch)| stretch.is_entry) {
        pending.push(start);
        for instruction in Decoder::with_ip(64, &entry.bytes[..entry.size], start, DecoderOptions::NONE) {
            pending.extend(note(&instruction, entry.name));
        }
    }
    while let Some(address) = pending.pop() {
        let Some((start, stretch)) = stretches.range(..=address).next_back() else { continue };
        let offset = (address - start) as usize;
        let is_unread = stretch.is_ours && offset >= stretch.size && seen.insert(address);
        let Some(bytes) = stretch.bytes.get(offset..).filter(|_| is_unread) else { continue };
        let instruction = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode();
        pending.extend(note(&instruction, stretch.name));
        use FlowControl::*;
        if !matches!(instruction.flow_control(), Return | UnconditionalBranch | IndirectBranch | Interrupt | Exception)
        {
            pending.push(instruction.next_ip());
        }
    }
    problems
}

#[test]
fn plain_assembly_is_scanned_but_not_its_tables_or_the_sdk() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let ours = "
        .globl plain, clean, table, segments
        segments: mov %ax, %ds; pop %fs; mov %es, %ax; push %gs; mov %fs:0, %rax; ret
        plain: cpuid; ret
        clean: call foreign; jmp 1f; .byte 0x0f, 0x05; 1: ret
        constants: .byte 0x0f, 0x05
        .type table, @object; table: .byte 0x0f, 0x05
        .type sized, @function; sized: call helper; ret; .size sized, . - sized
        helper: jz 1f; ret; 1: rdtsc; ret
    ";
    fs::write(folder.path().join("ours.s"), ours)?;
    fs::write(folder.path().join("sdk.s"), ".globl foreign; .hidden foreign; foreign: syscall; ret\n")?;
    for line in ["cc -c ours.s sdk.s", "ar rc ours.a ours.o", "cc -shared -nostdlib -o image ours.o sdk.o"] {
        let words = Vec::from_iter(line.split(' '));
        crate::run(std::process::Command::new(words[0]).args(&words[1..]).current_dir(&folder))?;
    }
    let refusal = check(&folder.path().join("ours.a"), &folder.path().join("image")).unwrap_err().to_string();
    assert_eq!(
        Vec::from_iter(refusal.lines().skip(1)),
        ["  CPUID in plain", "  MOV DS in segments", "  POP FS in segments", "  RDTSC in helper"]
    );
    Ok(())
}
