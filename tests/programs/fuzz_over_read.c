/* A harness whose over-read stays within the alignment of its block, so that only a traced load shows it. */
#include <ravelin.h>
#include <stdlib.h>

static int test(const unsigned char *data, size_t size) {
    volatile char *table = calloc(13, 1);
    if (size > 0 && data[0] <= 13) (void)table[data[0]];
    free((void *)table);
    return 0;
}

RAVELIN_FUZZ_TARGET(test);
RAVELIN_FUZZ_TRACE_ACCESSES
