/* Preloaded on glibc, it counts blocks of up to 1 KiB by call site, as `buckets` tells sites apart.
 * For programs with one thread. At exit it prints the number of sites, the busiest one's share, and the chance
 * that two blocks are in the same one of eight buckets. */
#include <execinfo.h>
#include <stdint.h>
#include <stdio.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);

enum { PLACES = 1 << 18, BUCKETS = 8, ONE_IN = 61 };

static struct {
    uintptr_t site;
    double blocks;
} table[PLACES];

static inline __attribute__((always_inline)) void count(size_t size, int depth) {
    static int calls, is_inside;
    void *frames[3] = {0};
    if (size > 1024 || is_inside || ++calls % ONE_IN) return;
    is_inside = 1;
    backtrace(frames, 1 + depth);
    is_inside = 0;
    uintptr_t site = (uintptr_t)frames[1] * 31 + (uintptr_t)frames[2], place = site % PLACES;
    while (table[place].site && table[place].site != site) place = (place + 1) % PLACES;
    table[place].site = site;
    table[place].blocks++;
}

void *malloc(size_t size) { return count(size, 2), __libc_malloc(size); }
void *calloc(size_t items, size_t size) { return count(items * size, 2), __libc_calloc(items, size); }
void *realloc(void *block, size_t size) { return count(size, 1), __libc_realloc(block, size); }

__attribute__((destructor)) static void print(void) {
    double all = 0, most = 0, squares = 0;
    int sites = 0;
    for (int place = 0; place < PLACES; place++) {
        double blocks = table[place].blocks;
        all += blocks, squares += blocks * blocks, sites += blocks > 0, most = blocks > most ? blocks : most;
    }
    double same_site = squares / all / all;
    if (all > 1000)
        fprintf(stderr, "%d sites, busiest %.0f%%, same bucket %.0f%%\n", sites, 100 * most / all,
                100 * (same_site + (1 - same_site) / BUCKETS));
}
