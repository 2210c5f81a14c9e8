/* glibc's allocation functions, at their edges. */
#define _GNU_SOURCE
#include "gauge.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdint.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#define FIND(type, name) ((type)dlsym(RTLD_DEFAULT, name))

static volatile size_t most = SIZE_MAX;

static void aliases_share_the_heap(void) {
    typedef void *(*Make)(size_t, size_t);
    typedef void (*Release)(void *, size_t, size_t);
    const char *makers[] = {"__libc_malloc", "__libc_calloc", "__libc_memalign", "__libc_valloc", "valloc"};
    const size_t sizes[] = {32, 32 * 3, 3, 32, 32};
    for (size_t i = 0; i < COUNT(makers); i++) {
        void *block = FIND(Make, makers[i])(32, 3);
        CHECK(malloc_usable_size(block) == sizes[i]);
        free(block);
    }
    const char *releasers[] = {"cfree", "__libc_free", "free_sized", "free_aligned_sized"};
    for (size_t i = 0; i < COUNT(releasers); i++) {
        void *block = FIND(void *(*)(void *, size_t), "__libc_realloc")(aligned_alloc(64, 64), 64);
        if (i == 3) free(block), block = aligned_alloc(64, 64);
        FIND(Release, releasers[i])(block, 64, 64);
        CHECK(malloc_usable_size(block) == 0);
        FIND(Release, releasers[i])(NULL, 64, 64);
    }
}

static void zero_sizes(void) {
    void *blocks[300];
    for (size_t i = 0; i < COUNT(blocks); i++) {
        CHECK((blocks[i] = i % 3 == 0 ? malloc(0) : i % 3 == 1 ? calloc(0, 5) : realloc(NULL, 0)));
        for (size_t j = 0; j < i; j++) CHECK(blocks[i] != blocks[j]);
    }
    for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
    void *block = malloc(9);
    CHECK(!realloc(block, 0) && malloc_usable_size(block) == 0 && malloc_usable_size(NULL) == 0);
}

static void any_alignment_with_any_size(void) {
    const size_t page = sysconf(_SC_PAGESIZE), sizes[] = {0, 1, 1000, 4097, 1500000};
    void *block = NULL;
    for (size_t align = sizeof block; align <= 32 * MIB; align *= 2) {
        for (size_t i = 0; i < COUNT(sizes); i++) {
            CHECK(posix_memalign(&block, align, sizes[i]) == 0);
            void *blocks[] = {block, aligned_alloc(align, sizes[i]), memalign(align - 1, sizes[i])};
            for (size_t j = 0; j < COUNT(blocks); j++) {
                CHECK(blocks[j] && (uintptr_t)blocks[j] % align == 0);
                CHECK(malloc_usable_size(blocks[j]) == sizes[i]);
                free(memset(blocks[j], 1, sizes[i] < 5000 ? sizes[i] : 5000));
            }
        }
    }
    block = NULL;
    CHECK(posix_memalign(&block, 24, 1) == EINVAL && posix_memalign(&block, 4, 1) == EINVAL && !block);
    CHECK(!memalign(most, 1) && errno == EINVAL);
    CHECK((uintptr_t)valloc(1) % page == 0 && malloc_usable_size(pvalloc(page + 1)) == 2 * page);
}

#define FAILS(call) CHECK((errno = 0, !(call)) && errno == ENOMEM)

static void failure_sets_errno_and_keeps_the_block(void) {
    const size_t hopeless[] = {most, most - 8, most - 4096, most / 2 + 1, most / 2, 1UL << 48, 1UL << 47};
    char *blocks[] = {filled(50), filled(3 * MIB)};
    for (size_t i = 0; i < COUNT(hopeless); i++) {
        size_t size = hopeless[i];
        FAILS(malloc(size));
        FAILS(calloc(size, 2));
        FAILS(aligned_alloc(MIB, size));
        FAILS(valloc(size));
        FAILS(pvalloc(size));
        CHECK(posix_memalign((void **)&blocks[0], 64, size) == ENOMEM);
        for (size_t j = 0; j < COUNT(blocks); j++) {
            FAILS(realloc(blocks[j], size));
            FAILS(reallocarray(blocks[j], size, 2));
        }
    }
    FAILS(memalign(most / 2 + 1, 1));
    CHECK(blocks[0][49] == 0x5a && blocks[1][3 * MIB - 1] == 0x5a && malloc_usable_size(blocks[0]) == 50);
    free(blocks[0]), free(blocks[1]);
}

static void free_keeps_errno(void) {
    for (size_t size = 1; size < 512 * MIB; size *= 3) {
        for (int i = 0; i < 50; i++) {
            void *block = malloc(size);
            errno = EDOM, free(block);
            CHECK(errno == EDOM);
        }
    }
}

/* Built with _FORTIFY_SOURCE=3, memset aborts if the usable size is more than was asked for. */
static void usable_size_is_the_requested_size(void) {
    for (size_t size = 0; size < 5 * MIB; size += 1 + size / 9) {
        char *block = __builtin_malloc(size);
        CHECK(malloc_usable_size(block) == size);
        __builtin_memset(block, 0xff, malloc_usable_size(block));
        CHECK(malloc_usable_size(block = realloc(block, size + 3)) == size + 3);
        free(block);
    }
}

static void growth_copies_each_byte_a_few_times(void) {
    const size_t final = 24 * MIB;
    size_t copied = 0;
    char *block = NULL;
    for (size_t size = 0; size < final; size += 256) {
        uintptr_t before = (uintptr_t)block;
        CHECK((block = realloc(block, size + 256)));
        copied += (uintptr_t)block == before ? 0 : size;
        block[size] = size >> 8;
    }
    for (size_t at = 0; at < final; at += 256) CHECK(block[at] == (char)(at >> 8));
    AT_MOST(copied, 4 * final);
}

static void untouched_calloc_takes_no_memory(void) {
    long before = resident();
    char *big = calloc(1024, MIB);
    CHECK(big && !big[0] && !big[500 * MIB]);
    for (int i = 0; i < 500; i++) CHECK(calloc(1, 512 * KIB));
    AT_MOST(resident() - before, 16 * MIB);
    /* In a slot of three pages, only the one with the canary is written. */
    before = resident();
    for (int i = 0; i < 2000; i++) CHECK(calloc(1, 12000));
    AT_MOST(resident() - before, 2000 * getpagesize() * 2);
}

static void statistics_follow_the_heap(void) {
    static void *blocks[10000];
    const size_t total = COUNT(blocks) * 500 + 8 * MIB, before = mallinfo2().uordblks;
    void *large = malloc(8 * MIB);
    for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = malloc(500);
    struct mallinfo2 full = mallinfo2();
    CHECK(full.uordblks - before >= total && full.uordblks - before < 2 * total);
    CHECK(full.arena == full.uordblks + full.fordblks && (size_t)mallinfo().uordblks == full.uordblks);
    free(large);
    for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
    CHECK(mallinfo2().uordblks < before + MIB && mallinfo2().fordblks > 0);
    CHECK(malloc_trim(0) == 1 && mallinfo2().fordblks == 0 && malloc_trim(0) == 0);
    CHECK(mallopt(M_ARENA_MAX, 1) == 1 && mallopt(M_MMAP_THRESHOLD, 4096) == 1);
    CHECK(malloc_info(1, stdout) == EINVAL && malloc_info(0, stdout) == 0);
    malloc_stats();
}

static void header_functions(void) {
    size_t (*object_size)(const void *) = FIND(size_t(*)(const void *), "ravelin_object_size");
    char *block = filled(100);
    CHECK(object_size(block + 40) == 60 && object_size(&block) == SIZE_MAX);
    free(block);
    CHECK(object_size(block) == 0 && FIND(size_t(*)(void), "ravelin_verify")() == 0);
    CHECK(FIND(int (*)(void), "ravelin_trim")() == 1);
}

CASES(CASE(aliases_share_the_heap), CASE(zero_sizes), CASE(any_alignment_with_any_size),
      CASE(failure_sets_errno_and_keeps_the_block), CASE(free_keeps_errno),
      CASE(usable_size_is_the_requested_size), CASE(growth_copies_each_byte_a_few_times),
      CASE(untouched_calloc_takes_no_memory), CASE(statistics_follow_the_heap), CASE(header_functions))
