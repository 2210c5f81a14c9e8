/* Shared by the scaling programs. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* The harness shows this status as "out of memory" instead of failing. */
enum { OUT_OF_MEMORY = 3 };

static inline double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static inline uint32_t below(uint64_t *state, uint32_t limit) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (*state >> 32) * limit >> 32;
}

static inline void *written_block(size_t size) {
    volatile char *block = malloc(size);
    if (!block)
        _Exit(OUT_OF_MEMORY);
    block[0] = block[size - 1] = 1;
    return (void *)block;
}
