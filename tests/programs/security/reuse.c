/* reuse CASE: where freed memory waits, and who can have it next. */
#define _GNU_SOURCE
#include <assert.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

enum { KIB = 1 << 10, MIB = 1 << 20, PAGE = 4096 };

#ifdef WITHOUT_CLOCK
unsigned long __getauxval(unsigned long key);

/* The allocator reads the time from the vDSO. Without that, no time passes for it. */
unsigned long getauxval(unsigned long key) { return key == AT_SYSINFO_EHDR ? 0 : __getauxval(key); }
#endif

static int faults(const void *address) {
    static int ends[2];
    char byte;
    if (!ends[1]) assert(pipe(ends) == 0);
    return write(ends[1], address, 1) != 1 || read(ends[0], &byte, 1) != 1;
}

static long kib(const char *field) {
    static char report[4096];
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    assert(file && fread(report, 1, sizeof report - 1, file) > 0);
    fclose(file);
    return atol(strstr(report, field) + strlen(field));
}

static int is_zero(const char *block, size_t size) { return !block[0] && !memcmp(block, block + 1, size - 1); }

/* Prints how many blocks took the place of an earlier one, and the fewest frees in between. */
static void churn(void) {
    enum { ROUNDS = 200, SIZE = 600 * KIB };
    char *blocks[ROUNDS];
    int reused = 0, soonest = ROUNDS;
    for (int round = 0; round < ROUNDS; round++) {
        char *block = blocks[round] = malloc(SIZE);
        assert(is_zero(block, SIZE) && faults(block - PAGE) && faults(block + SIZE + 8 + PAGE));
        /* All of it, one end, or one page in the middle. */
        size_t from = round % 4 == 2 ? SIZE - 100 : round % 4 == 3 ? SIZE / 2 : 0;
        memset(block + from, 1, round % 4 ? 100 : SIZE);
        free(block);
        assert(faults(block) && faults(block + SIZE / 2) && faults(block + SIZE - 1));
        for (int earlier = round - 1; earlier >= 0; earlier--) {
            if (labs(blocks[earlier] - block) >= SIZE) continue;
            reused++;
            if (round - earlier - 1 < soonest) soonest = round - earlier - 1;
            break;
        }
    }
    printf("%d %d\n", reused, soonest);
}

static void free_protected(void) {
    for (int round = 0; round < 120; round++) {
        size_t size = round < 60 ? 4 * MIB : 300 * KIB;
        char *block = memset(aligned_alloc(PAGE, size), 1, size);
        assert(mprotect(block, size / 2 / PAGE * PAGE, round % 2 ? PROT_READ : PROT_NONE) == 0);
        free(block);
    }
}

static void keep_protected(void) {
    char *block = aligned_alloc(PAGE, 5000);
    assert(mprotect(block, 5000, PROT_NONE) == 0);
    for (int round = 0; round < 3000000; round++) free(malloc(32));
}

/* Small steps leave padding that can be written. */
static void overflow_then_grow(void) {
    size_t size = 200 * KIB;
    char *block = malloc(size);
    do block = realloc(block, size += PAGE);
    while (faults(block + size + 2 * PAGE) || size < 400 * KIB);
    block[size + 2 * PAGE] = 1;
    free(realloc(block, size + 4 * PAGE));
}

/* Prints the growth of resident memory in KiB. */
static void barely_touch(void) {
    long before = kib("\nRss:");
    for (int round = 0; round < 100; round++) {
        char *kept = malloc(6 * MIB), *shrunk = malloc(4 * MIB), *freed = malloc(3 * MIB);
        *kept = *shrunk = *freed = 1;
        assert(realloc(shrunk, 100));
        free(freed);
    }
    printf("%ld\n", kib("\nRss:") - before);
}

enum { PEAK_BLOCKS = 100000, PEAK_SIZE = 1500 };
static char *peak[PEAK_BLOCKS];

static void peaks(void) {
    for (int round = 0; round < 5; round++) {
        for (int index = 0; index < PEAK_BLOCKS; index++) peak[index] = memset(malloc(PEAK_SIZE), 1, PEAK_SIZE);
        for (int index = 0; index < PEAK_BLOCKS; index++) free(peak[index]);
    }
}

/* Prints the KiB that the kernel cannot take, and those that it can. */
static void rest(void) {
    peaks();
    printf("%ld %ld\n", kib("\nRss:") - kib("\nLazyFree:"), kib("\nLazyFree:"));
}

static void rest_after_big_buffers(void) {
    for (int round = 0; round < 60; round++) free(memset(malloc(20 * MIB), 1, 20 * MIB));
    printf("%ld %ld\n", kib("\nRss:") - kib("\nLazyFree:"), kib("\nLazyFree:"));
}

static void write_while_resting(void) {
    peaks();
    peak[PEAK_BLOCKS / 4][9] = 1;
    for (int index = 0; index < 2 * PEAK_BLOCKS; index++) assert(malloc(PEAK_SIZE));
}

static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t all_have_worked;

static void *work_and_wait(void *unused) {
    pthread_mutex_lock(&one_at_a_time);
    for (size_t index = 0; index < 10000; index++) free(memset(malloc(index % 97 * 100), 1, index % 97 * 100));
    pthread_mutex_unlock(&one_at_a_time);
    pthread_barrier_wait(&all_have_worked);
    pause();
    return unused;
}

/* Prints the resident KiB for each thread. */
static void pool(void) {
    enum { THREADS = 150 };
    pthread_t thread;
    pthread_barrier_init(&all_have_worked, NULL, THREADS + 1);
    for (int index = 0; index < THREADS; index++) assert(pthread_create(&thread, NULL, work_and_wait, NULL) == 0);
    pthread_barrier_wait(&all_have_worked);
    printf("%ld\n", kib("\nRss:") / THREADS);
}

enum { SITE_BYTES = 40 };
#define SITE(number) \
    static void *site##number(void) { return malloc(SITE_BYTES); }
SITE(0) SITE(1) SITE(2) SITE(3) SITE(4) SITE(5) SITE(6) SITE(7) SITE(8) SITE(9) SITE(10) SITE(11)
SITE(12) SITE(13) SITE(14) SITE(15) SITE(16) SITE(17) SITE(18) SITE(19)
/* So many fall into only two of four buckets for one key in 170,000. */
static void *(*const sites[])(void) = {site0,  site1,  site2,  site3,  site4,  site5,  site6,  site7,  site8,  site9,
                                       site10, site11, site12, site13, site14, site15, site16, site17, site18, site19};
enum { SITES = sizeof sites / sizeof *sites, SPRAY = 3000 };

static int by_address(const void *one, const void *other) {
    return (*(const intptr_t *)one > *(const intptr_t *)other) - (*(const intptr_t *)one < *(const intptr_t *)other);
}

/* Both lists are sorted. */
static int share_a_byte(const intptr_t *one, const intptr_t *other) {
    for (int i = 0, j = 0; i < SPRAY && j < SPRAY; one[i] < other[j] ? i++ : j++)
        if (labs(one[i] - other[j]) < SITE_BYTES) return 1;
    return 0;
}

/* Each site in turn sprays and frees. Prints for each the first site whose addresses it got. */
static void spray(void) {
    static intptr_t seen[SITES][SPRAY];
    for (int site = 0; site < SITES; site++) {
        for (int index = 0; index < SPRAY; index++) seen[site][index] = (intptr_t)sites[site]();
        for (int index = 0; index < SPRAY; index++) free((void *)seen[site][index]);
        qsort(seen[site], SPRAY, sizeof **seen, by_address);
    }
    for (int site = 0; site < SITES; site++) {
        int first = 0;
        while (first < site && !share_a_byte(seen[first], seen[site])) first++;
        printf("%d ", first);
    }
}

static void write_then_allocate_elsewhere(void) {
    char *stale = site0();
    free(stale);
    stale[9] = 1;
    for (int round = 0; round < 3000; round++) free(site1());
}

/* Prints the KiB of blocks between two guards, on average. */
static void guard_distance(void) {
    enum { BLOCKS = 100000, SIZE = 200, GRANULE = 64 * KIB };
    static uintptr_t granules[BLOCKS];
    long count = 0, guards = 0;
    for (int index = 0; index < BLOCKS; index++) {
        uintptr_t granule = (uintptr_t)malloc(SIZE) / GRANULE;
        int is_new = 1;
        for (long known = count - 1; known >= 0 && is_new; known--) is_new = granules[known] != granule;
        if (is_new) granules[count++] = granule, guards += faults((void *)((granule + 1) * GRANULE));
    }
    printf("%ld\n", guards ? count * 64 / guards : -1);
}

#define CASE(name) if (strcmp(argv[1], #name) == 0) return name(), 0

int main(int argc, char **argv) {
    assert(argc == 2);
    CASE(churn);
    CASE(barely_touch);
    CASE(free_protected);
    CASE(keep_protected);
    CASE(overflow_then_grow);
    CASE(rest);
    CASE(rest_after_big_buffers);
    CASE(write_while_resting);
    CASE(pool);
    CASE(spray);
    CASE(write_then_allocate_elsewhere);
    CASE(guard_distance);
    return 2;
}
