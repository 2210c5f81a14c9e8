/* A program that is linked with jemalloc, and passes blocks between its extensions and the standard functions. */
#include "check.h"

#include <malloc.h>
#include <stdint.h>

void *mallocx(size_t size, int flags);
void *rallocx(void *block, size_t size, int flags);
size_t xallocx(void *block, size_t size, size_t extra, int flags);
size_t sallocx(const void *block, int flags);
void dallocx(void *block, int flags);
void sdallocx(void *block, size_t size, int flags);
size_t nallocx(size_t size, int flags);
int mallctl(const char *name, void *old, size_t *old_size, void *new, size_t new_size);

enum { ZERO = 0x40, NO_CACHE = 1 << 8, FIRST_ARENA = 1 << 20 };

static int holds(const unsigned char *block, size_t from, size_t to, int byte) {
    while (from < to && block[from] == byte) from++;
    return from >= to;
}

static void blocks_cross(void) {
    for (size_t size = 1; size < 8 * MIB; size = size * 5 + 1) {
        for (int shift = 0; shift <= 16; shift += 4) {
            int flags = shift | ZERO | NO_CACHE | FIRST_ARENA;
            unsigned char *block = mallocx(size, flags);
            size_t usable = nallocx(size, flags);
            CHECK(block && (uintptr_t)block % (1 << shift) == 0 && holds(block, 0, size, 0));
            CHECK(usable >= size && sallocx(block, 0) == usable && malloc_usable_size(block) == usable);
            memset(block, 7, usable);

            CHECK(!rallocx(block, SIZE_MAX / 2, flags) && holds(block, 0, usable, 7));
            block = rallocx(block, 3 * usable, flags);
            CHECK(block && (uintptr_t)block % (1 << shift) == 0);
            CHECK(holds(block, 0, usable, 7) && holds(block, usable, 3 * usable, 0));
            block = rallocx(block, size, flags);
            CHECK(block && holds(block, 0, size, 7));

            size_t resized = xallocx(block, size + 1, 100, flags);
            CHECK(resized >= size && resized == sallocx(block, 0));
            memset(block, 8, resized);
            free(block);
        }
        sdallocx(malloc(size), size, 0);
        dallocx(realloc(mallocx(size, 0), 2 * size), NO_CACHE);
    }
    CHECK(nallocx(SIZE_MAX, 0) == 0 && !mallocx(SIZE_MAX, 0) && !mallocx(1, 63));
}

/* Prints what jemalloc says that it has handed out. */
static void controls_answer(void) {
    uint64_t epoch = 1;
    size_t allocated, size = sizeof allocated;
    void *block = mallocx(64 * MIB, 0);
    CHECK(mallctl("epoch", NULL, NULL, &epoch, sizeof epoch) == 0);
    CHECK(mallctl("stats.allocated", &allocated, &size, NULL, 0) == 0);
    CHECK(mallctl("arena.4096.purge", NULL, NULL, NULL, 0) == 0);
#ifdef LOOKS_UP
    unsigned arena;
    CHECK(mallctl("arenas.lookup", &arena, &(size_t){sizeof arena}, &block, sizeof block) == 0);
#endif
    printf("%zu MiB\n", allocated / MIB);
    free(block);
}

static void overflows(void) {
    char *block = mallocx(20, 0);
    block[nallocx(20, 0)] ^= 1;
    sdallocx(block, 20, 0);
}

CASES(CASE(blocks_cross), CASE(controls_answer), CASE(overflows))
