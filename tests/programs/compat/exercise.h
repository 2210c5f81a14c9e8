/* A workload that reaches every system call of the allocator, and holds whichever of them fail. */
#pragma once
#include "gauge.h"

#include <malloc.h>
#include <ravelin.h>

#pragma weak ravelin_get_stats
#pragma weak ravelin_verify

static inline struct ravelin_stats stats(void) {
    struct ravelin_stats stats = {.size = sizeof stats};
    CHECK(ravelin_get_stats(&stats) == 0);
    return stats;
}

struct item {
    unsigned char *bytes;
    size_t size;
};

static int nulls;

/* Touching a few bytes keeps the big blocks cheap. They include both ends. */
#define EACH_SAMPLE(at, size) for (size_t at = 0; at < (size); at += at + 1 == (size) ? 1 : ((size) - at) / 2)

static inline void resize(struct item *item, size_t size) {
    errno = 0;
    unsigned char *bytes = item->bytes ? realloc(item->bytes, size) : calloc(1, size);
    if (!bytes) {
        CHECK(errno == ENOMEM);
        nulls++;
        return;
    }
    if (item->bytes) {
        EACH_SAMPLE(at, item->size) CHECK(at >= size || bytes[at] == 0x5a);
    } else {
        EACH_SAMPLE(at, size) CHECK(bytes[at] == 0);
    }
    EACH_SAMPLE(at, size) bytes[at] = 0x5a;
    *item = (struct item){bytes, size};
}

static inline void release(struct item *item) {
    EACH_SAMPLE(at, item->size) CHECK(item->bytes[at] == 0x5a);
    errno = EDOM, free(item->bytes);
    CHECK(errno == EDOM);
    *item = (struct item){0};
}

/* Returns how many allocations failed. */
static inline int exercise(void) {
    static const size_t small[] = {24, 3000, 200000};
    static const size_t steps[] = {2 * MIB, 5 * MIB, 6 * MIB, 4 * MIB, 100};
    struct item items[90] = {0}, big = {0};
    /* The second round gets what the first gave back, which must be zero even if a purge failed. */
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < COUNT(items); i++) resize(&items[i], small[i < 2 ? 2 : i < 20]);
        for (size_t i = 0; i < (round ? 1 : COUNT(steps)); i++) resize(&big, steps[i]);
        release(&big);
        for (size_t i = 0; i < COUNT(items); i++) release(&items[i]);
        malloc_trim(0);
    }
    void *aligned = aligned_alloc(8 * MIB, 10);
    CHECK((size_t)aligned % (8 * MIB) == 0);
    nulls += !aligned;
    free(aligned);
    CHECK(ravelin_verify() == 0 && stats().live_bytes < 64 * KIB);
    return nulls;
}
