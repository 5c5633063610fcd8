/* Goes in front of each C file of an enclave. CPUID faults there, so it becomes a call to the library's stand-in,
   beyond the red zone. */
#ifndef __ASSEMBLER__
__asm__(".macro cpuid\n"
        "lea -128(%rsp), %rsp\n"
        "call enclave_calls_cpuid\n"
        "lea 128(%rsp), %rsp\n"
        ".endm");
#endif
