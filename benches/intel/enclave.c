#include "peer_t.h"

uint64_t next(uint64_t value) { return value + 1; }

uint64_t take(const uint8_t *bytes, size_t len) { return bytes[0] + bytes[len - 1] + len; }

void tick_outside(uint64_t count) {
    while (count-- > 0 && tick() == SGX_SUCCESS) {
    }
}

uint64_t pingpong_ordinary(uint64_t value, int switchless_ocall) {
    uint64_t result = 0;
    (switchless_ocall ? next_switchless : next_ordinary)(&result, value);
    return result;
}

uint64_t pingpong_switchless(uint64_t value, int switchless_ocall) { return pingpong_ordinary(value, switchless_ocall); }
