/* Usage: host IMAGE CASE TRUSTED_WORKERS UNTRUSTED_WORKERS
 * Reads counts from standard input, makes that many calls, and prints their nanoseconds. After those come the
 * SDK's own counts of all calls so far that a worker served, and of all that fell back. A wrong result ends it. */
#define _GNU_SOURCE
#include <inttypes.h>
#include <sched.h>
#include <sgx_urts.h>
#include <sgx_uswitchless.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "peer_u.h"

static sgx_enclave_id_t enclave;
static volatile uint64_t ticks;

/* By the type of worker. The SDK shows its counters only to a callback. */
static const volatile sgx_uswitchless_worker_stats_t *volatile counters[2];

static void keep_counters(sgx_uswitchless_worker_type_t type, sgx_uswitchless_worker_event_t event,
                          const sgx_uswitchless_worker_stats_t *stats) {
    (void)event;
    counters[type] = stats;
}

void tick(void) { ticks++; }
uint64_t next_switchless(uint64_t value) { return value + 1; }
uint64_t next_ordinary(uint64_t value) { return value + 1; }

static bool call(char kind, bool trusted_worker, bool untrusted_worker, uint64_t number) {
    static uint8_t bytes[1024] __attribute__((aligned(64)));
    uint64_t result = 0;
    if (kind == 'e') return next(enclave, &result, number) == SGX_SUCCESS && result == number + 1;
    if (kind == 'b') {
        for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = (uint8_t)number;
        return take(enclave, &result, bytes, sizeof bytes) == SGX_SUCCESS && result == 2 * (number & 255) + sizeof bytes;
    }
    sgx_status_t status = (trusted_worker ? pingpong_switchless : pingpong_ordinary)(enclave, &result, number, untrusted_worker);
    return status == SGX_SUCCESS && result == number + 1;
}

static uint64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

int main(int argc, char **argv) {
    if (argc != 5) return 2;
    const char kind = argv[2][0];
    sgx_uswitchless_config_t config = SGX_USWITCHLESS_CONFIG_INITIALIZER;
    config.num_tworkers = (uint64_t)atoi(argv[3]);
    config.num_uworkers = (uint64_t)atoi(argv[4]);
    config.callback_func[SGX_USWITCHLESS_WORKER_EVENT_START] = keep_counters;
    const void *features[32] = {[SGX_CREATE_ENCLAVE_EX_SWITCHLESS_BIT_IDX] = &config};
    const uint32_t wanted = config.num_tworkers + config.num_uworkers > 0 ? SGX_CREATE_ENCLAVE_EX_SWITCHLESS : 0;
    if (!wanted) features[SGX_CREATE_ENCLAVE_EX_SWITCHLESS_BIT_IDX] = NULL;

    /* Its best placement: the workers inherit every core but the one that the caller then keeps. */
    cpu_set_t others, own;
    CPU_ZERO(&own);
    CPU_SET((size_t)sched_getcpu(), &own);
    sched_getaffinity(0, sizeof others, &others);
    CPU_XOR(&others, &others, &own);
    sched_setaffinity(0, sizeof others, &others);
    sgx_status_t status = sgx_create_enclave_ex(argv[1], 0, NULL, NULL, &enclave, NULL, wanted, features);
    if (status != SGX_SUCCESS) return fprintf(stderr, "sgx_create_enclave_ex: %#x\n", status), 1;
    /* The first call starts the workers. */
    if (!call('p', config.num_tworkers, config.num_uworkers, 0)) return 1;
    sched_setaffinity(0, sizeof own, &own);

    for (uint64_t count; scanf("%" SCNu64, &count) == 1;) {
        const uint64_t ticks_before = ticks, start = nanoseconds();
        if (kind == 'o' && (tick_outside(enclave, count) != SGX_SUCCESS || ticks != ticks_before + count)) return 1;
        for (uint64_t number = 0; kind != 'o' && number < count; number++) {
            if (!call(kind, config.num_tworkers, config.num_uworkers, number)) return 1;
        }
        const uint64_t time = nanoseconds() - start;
        uint64_t served = 0, missed = 0;
        for (size_t type = 0; type < 2; type++) {
            if (counters[type]) served += counters[type]->processed, missed += counters[type]->missed;
        }
        printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", time, served, missed);
        fflush(stdout);
    }
    return 0;
}
