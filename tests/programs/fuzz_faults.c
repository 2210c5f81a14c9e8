/* A libFuzzer harness that faults on any input. FAULT says how. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { LARGE = 4 << 20 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0) return 0;
    const char *fault = getenv("FAULT");
    char *volatile block = NULL;
    if (strcmp(fault, "null") != 0) free(block = malloc(strcmp(fault, "large") == 0 ? LARGE : 40));
    *block = data[0];
    return 0;
}
