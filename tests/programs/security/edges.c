/* Bugs at the edges of blocks, wherever the block and its neighbours happen to lie: edges CASE SIZE */
#define _GNU_SOURCE
#include <malloc.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "../compat/check.h"

__attribute__((weak)) size_t ravelin_verify(void);

enum { FRONT = 8, CROWD = 400 };

static size_t size(void) { return strtoul(getenv("SIZE"), NULL, 10); }

/* Commits one bug in a process of its own, and returns the signal that ended it. */
static int signal_from(void (*bug)(char *, long), char *block, long number) {
    int status;
    if (fork() == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        bug(block, number);
        _exit(0);
    }
    CHECK(wait(&status) > 0);
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

static void flip_and_free(char *block, long distance) {
    block[-distance] ^= 1;
    free(block);
}

static void flip_and_resize(char *block, long distance) {
    block[-distance] ^= 1;
    free(realloc(block, size() + 1));
}

/* The neighbours are live, freed or unused. */
static void underflows(void) {
    static char *blocks[CROWD];
    for (int i = 0; i < CROWD; i++) blocks[i] = malloc(size());
    for (int i = 1; i < CROWD; i += 4) free(blocks[i]);
    for (int i = 0; i < 64; i++)
        CHECK(signal_from(i % 16 < FRONT ? flip_and_free : flip_and_resize, blocks[2 * i], 1 + i % FRONT) == SIGABRT);
}

/* Two blocks with only a canary between them. Their size fills a slot to its end. */
static void touching(char **lower, char **upper) {
    static char *blocks[CROWD];
    for (int i = 0; i < CROWD; i++) blocks[i] = malloc(size());
    for (int i = 0; i < CROWD * CROWD; i++) {
        *lower = blocks[i / CROWD], *upper = blocks[i % CROWD];
        if (*lower + size() + FRONT == *upper) return (void)dprintf(1, "%p %p\n", (void *)*lower, (void *)*upper);
    }
    CHECK(!"two blocks touch");
}

static void shared_bytes_then_upper(void) {
    char *lower, *upper;
    touching(&lower, &upper);
    memset(upper - FRONT, 0, FRONT);
    free(upper);
}

static void shared_bytes_then_lower(void) {
    char *lower, *upper;
    touching(&lower, &upper);
    memset(upper - FRONT, 0, FRONT);
    free(lower);
}

static void shared_bytes_then_both(void) {
    char *lower, *upper;
    touching(&lower, &upper);
    memset(upper - FRONT, 0, FRONT);
    free(upper);
    free(lower);
}

static void spill_and_allocate(char *block, long is_zeroed) {
    memset(block, 'S', size() + size() / 2 + 64);
    for (int i = 0; i < 200; i++)
        if (memchr(is_zeroed ? calloc(1, size()) : malloc(size()), 'S', size())) raise(SIGUSR1);
}

/* An overflow may be reported or may fault, but no new block holds it. */
static void spills(void) {
    for (int i = 0; i < 8; i++) CHECK(signal_from(spill_and_allocate, malloc(size()), i % 2) != SIGUSR1);
}

static void read_at(char *block, long offset) { (void)((volatile char *)block)[offset]; }
static void write_at(char *block, long offset) { ((volatile char *)block)[offset] = 0; }

static void empty_blocks_fault(void) {
    char *blocks[] = {
        malloc(0),           calloc(0, 8),         calloc(8, 0),        realloc(NULL, 0), reallocarray(NULL, 0, 8),
        aligned_alloc(64, 0), memalign(4 * KIB, 0), memalign(64 * KIB, 0), memalign(4 * MIB, 0), valloc(0),
    };
    for (size_t i = 0; i < COUNT(blocks); i++) {
        CHECK(blocks[i] && malloc_usable_size(blocks[i]) == 0);
        CHECK(signal_from(read_at, blocks[i], 0) == SIGSEGV && signal_from(write_at, blocks[i], 7) == SIGSEGV);
        free(memset(realloc(blocks[i], 5), 1, 5));
    }
}

static void empty_block_written(void) { write_at(malloc(0), 0); }

static void empty_block_freed_twice(void) {
    char *block = malloc(0);
    free(block);
    free(block);
}

static long count_of(const char *path, int wanted) {
    FILE *file = fopen(path, "r");
    long count = 0;
    for (int byte; (byte = getc(file)) != EOF;) count += byte == wanted;
    return fclose(file), count;
}

static int by_address(const void *one, const void *other) {
    return (*(char *const *)one > *(char *const *)other) - (*(char *const *)one < *(char *const *)other);
}

static void empty_blocks_are_cheap(void) {
    static char *blocks[100000];
    free(malloc(0));
    long mappings = count_of("/proc/self/maps", '\n');
    for (int round = 0; round < 3; round++) {
        for (size_t i = 0; i < COUNT(blocks); i++) CHECK((blocks[i] = round ? calloc(0, 1) : malloc(0)));
        CHECK(count_of("/proc/self/maps", '\n') < mappings + 100);
        qsort(blocks, COUNT(blocks), sizeof *blocks, by_address);
        for (size_t i = 0; i < COUNT(blocks); i++) {
            unsigned char resident;
            CHECK(i == 0 || blocks[i] != blocks[i - 1]);
            CHECK(i % 100 || (mincore(blocks[i] - (uintptr_t)blocks[i] % getpagesize(), 1, &resident) == 0 && !resident));
        }
        CHECK(ravelin_verify() == 0);
        for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
        malloc_trim(0);
    }
}

/* The kernel rounds the protection up to a page, over the canary. */
static void protected_block_is_not_read(void) {
    char *block = aligned_alloc(getpagesize(), size());
    CHECK(mprotect(block, size(), PROT_NONE) == 0);
    for (int i = 0; i < 200000; i++) free(malloc(100));
    CHECK(ravelin_verify() == 0);
}

CASES(CASE(underflows), CASE(shared_bytes_then_upper), CASE(shared_bytes_then_lower), CASE(shared_bytes_then_both),
      CASE(spills), CASE(empty_blocks_fault), CASE(empty_block_written), CASE(empty_block_freed_twice),
      CASE(empty_blocks_are_cheap), CASE(protected_block_is_not_read))
