//! Answers CPUID's feature leaves from the SDK's feature bits. A host that lies about those can make code take its
//! software path or fault, and nothing else.

const EBX: usize = 1;
const ECX: usize = 2;
const EDX: usize = 3;

/// The SDK's bit (se_cpu_feature_defs_ext.h), and the leaf, register and bits that it stands for.
const FEATURES: &[(u32, u32, usize, u32)] = &[
    (7, 1, ECX, 1 << 0),                       // SSE3
    (8, 1, ECX, 1 << 9),                       // SSSE3
    (9, 1, ECX, 1 << 19),                      // SSE4.1
    (10, 1, ECX, 1 << 20),                     // SSE4.2
    (11, 1, ECX, 1 << 22),                     // MOVBE
    (12, 1, ECX, 1 << 23),                     // POPCNT
    (13, 1, ECX, 1 << 1),                      // PCLMULQDQ
    (14, 1, ECX, 1 << 25),                     // AES
    (16, 1, ECX, 1 << 26 | 1 << 27 | 1 << 28), // XSAVE, OSXSAVE, AVX
    (17, 1, ECX, 1 << 30),                     // RDRAND
    (18, 1, ECX, 1 << 12),                     // FMA
    (19, 7, EBX, 1 << 3 | 1 << 8),             // BMI1, BMI2
    (23, 7, EBX, 1 << 5),                      // AVX2
    (27, 7, EBX, 1 << 16),                     // AVX-512F
    (28, 7, EBX, 1 << 19),                     // ADX
    (29, 7, EBX, 1 << 18),                     // RDSEED
    (35, 7, EBX, 1 << 29),                     // SHA
    (37, 7, EBX, 1 << 30),                     // AVX-512BW
    (38, 7, EBX, 1 << 31),                     // AVX-512VL
    (46, 7, ECX, 1 << 9),                      // VAES
    (47, 7, ECX, 1 << 10),                     // VPCLMULQDQ
];

/// EAX, EBX, ECX and EDX for subleaf 0.
pub fn answer(features: u64, leaf: u32) -> [u32; 4] {
    let mut registers = [0; 4];
    match leaf {
        // The highest leaf, and the vendor of every processor that has SGX.
        0 => registers = [7, u32::from_le_bytes(*b"Genu"), u32::from_le_bytes(*b"ntel"), u32::from_le_bytes(*b"ineI")],
        // FPU, CMOV, MMX, FXSR, SSE and SSE2 are part of x86-64.
        1 => registers[EDX] = 1 | 1 << 15 | 0xf << 23,
        _ => {}
    }
    for &(_, _, register, bits) in FEATURES.iter().filter(|feature| feature.1 == leaf && features >> feature.0 & 1 == 1)
    {
        registers[register] |= bits;
    }
    registers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_reported_features_are_claimed() {
        assert_eq!(answer(1 << 14, 1)[ECX], 1 << 25);
        assert_eq!(answer(1 << 35, 7), [0, 1 << 29, 0, 0]);
        assert_eq!(answer(u64::MAX, 4), [0; 4]);
        assert_eq!(answer(0, 1)[ECX], 0);
    }
}
