/* The three functions of Intel's sgx_dcap_ql_wrapper.h that make a quote, with the errors that Intel documents for them.
   Their answers come from files in FOLDER. */

#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { SUCCESS = 0, INVALID_PARAMETER = 0xe002, ATT_KEY_NOT_INITIALIZED = 0xe00f, ENCLAVE_LOST = 0xe014 };
enum { TARGET_BYTES = 512, REPORT_BYTES = 432 };

/* Only asking for the target makes the key, at the start and after the quoting enclave was lost. */
static int has_key;

static FILE *open_file(const char *name, const char *mode) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", FOLDER, name);
    return fopen(path, mode);
}

static size_t read_file(const char *name, void *buffer, size_t room) {
    FILE *file = open_file(name, "rb");
    size_t size = file ? fread(buffer, 1, room, file) : 0;
    if (file) fclose(file);
    return size;
}

static void write_file(const char *name, const void *bytes, size_t size) {
    FILE *file = open_file(name, "wb");
    fwrite(bytes, 1, size, file);
    fclose(file);
}

/* The failure that the test has asked of this function, if any. */
static uint32_t planned(const char *function) {
    char text[32] = {0};
    unsigned status = SUCCESS, times = 0;
    read_file(function, text, sizeof text - 1);
    if (sscanf(text, "%u %u", &status, &times) != 2 || times == 0) return SUCCESS;
    write_file(function, text, snprintf(text, sizeof text, "%u %u", status, times - 1));
    if (status == ENCLAVE_LOST) has_key = 0;
    return status;
}

uint32_t sgx_qe_get_target_info(void *target) {
    uint32_t status = target ? planned(__func__) : INVALID_PARAMETER;
    if (status != SUCCESS) return status;
    memset(target, 0, TARGET_BYTES);
    read_file("target", target, TARGET_BYTES);
    has_key = 1;
    return SUCCESS;
}

static uint32_t quote_size(void) {
    static uint8_t quote[1 << 20];
    return read_file("quote", quote, sizeof quote);
}

uint32_t sgx_qe_get_quote_size(uint32_t *size) {
    uint32_t status = !size ? INVALID_PARAMETER : !has_key ? ATT_KEY_NOT_INITIALIZED : planned(__func__);
    if (status == SUCCESS) *size = quote_size();
    return status;
}

uint32_t sgx_qe_get_quote(const void *report, uint32_t size, uint8_t *quote) {
    if (!report || !quote || size < quote_size()) return INVALID_PARAMETER;
    uint32_t status = has_key ? planned(__func__) : ATT_KEY_NOT_INITIALIZED;
    if (status != SUCCESS) return status;
    write_file("report", report, REPORT_BYTES);
    read_file("quote", quote, size);
    return SUCCESS;
}
