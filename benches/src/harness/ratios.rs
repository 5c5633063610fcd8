//! What each ratio compares.

/// The ratio `id` in words. One from a saved run that is no longer known keeps its id.
pub fn in_words(id: &str) -> &str {
    match id {
        "small_ecall_vs_floor" => "A small ECALL, over a bare round trip",
        "small_ocall_vs_floor" => "A small OCALL, over a bare round trip",
        "pingpong_vs_floor" => "pingpong, over a bare round trip",
        "bytes_1k_vs_copy_floor" => "An ECALL with 1 KiB, over a bare copy",
        "bytes_100k_vs_copy_floor" => "An ECALL with 100 KB, over a bare copy",
        "unaligned_vs_aligned" => "100 KB at an odd address, over aligned",
        "fileread_vs_limit" => "fileread, over native plus a bare copy",
        "handle_vs_plain" => "A call on a handle, over a plain one",
        "ordinary_vs_futex" => "An ordinary call, over a futex round trip on one core",
        "sgx_ecall_speedup" => "Intel's switchless ECALL, over ours",
        "sgx_ocall_speedup" => "Intel's switchless OCALL, over ours",
        "sgx_pingpong_speedup" => "Intel's best pingpong, over ours",
        "sgx_bytes_1k_speedup" => "Intel's switchless ECALL with 1 KiB, over ours",
        "sgx_jail_vs_sgx" => "An SGX call in a jail, over one without",
        "digest_sgx_vs_native" => "Throughput of app digest on SGX, over native",
        "auto_vs_best_fixed" => "The default route, over the better fixed one, in the worst case",
        "callers_64_vs_1" => "Throughput of 64 callers, over one",
        "sparse_vs_same_core" => "A call every 200 µs, over an ordinary one with both sides on one core",
        "eight_enclaves_vs_same_core" => "Calls to eight enclaves in turn, over ordinary ones on one core",
        "one_core_vs_futex" => "A call with only one core, over a futex round trip",
        "idle_cpu_percent" => "Percent of a core that an idle enclave uses",
        "cpu_at_1k_vs_ordinary" => "CPU time at 1,000 calls a second, over the ordinary route",
        "preexecution_speedup" => "Latency on demand, over pre-executed",
        "chain_speedup" => "16 dependent calls one by one, over one graph",
        "batched_vs_floor" => "A call in a batch of 64, over a bare round trip",
        "async_vs_blocking" => "An awaited call, over a blocking one",
        "async_64_tasks_vs_blocking" => "Time for each call of 64 tasks, over a blocking call",
        "async_vs_spawn_blocking_speedup" => "A call in spawn_blocking, over an awaited one",
        "sparse_async_speedup" => "After idleness, an empty spawn_blocking over an awaited call",
        "sparse_methods_vs_spawn_blocking" => {
            "After idleness, an awaited method over its work in spawn_blocking, at worst"
        }
        "service_vs_no_enclave" => "Throughput of the signing service, over no enclave",
        "service_vs_spawn_blocking_speedup" => "Throughput of the signing service, over calls in spawn_blocking",
        "inspect_vs_native" => "Inspection throughput, over no boundary",
        "inspect_speedup" => "Inspection throughput, over a modelled ECALL for each record",
        "tunnel_vs_native" => "Tunnel throughput, over no boundary, for the worst function",
        "tunnel_vs_openvpn" => "Tunnel throughput, over OpenVPN",
        "iceoryx2_speedup" => "iceoryx2's round trip, over ours",
        "ipc_queue_speedup" => "The round trip of Fortanix's ipc-queue, over ours",
        "ocall_sweep_overhead_percent" => "Percent that 50,000 OCALLs a second add",
        "arrays_vs_bytes" => "Vectors of arrays and flags, over as many bytes",
        "flat_structs_speedup" => "The fastest other codec, over a call with structs of numbers",
        "records_speedup" => "The fastest other codec, over a call with records",
        "json_value_speedup" => "serde_json, over a call with a JSON value",
        _ => id,
    }
}
