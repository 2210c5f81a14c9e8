/* Stray reads, and programs that strain the stock of guarded samples. */
#include "../trap/common.h"

static char *make_block(void) { return memset(malloc(amount), 1, amount); }

static void drop_block(char *block) { free(block); }

static char read_at(const volatile char *block, long offset) { return block[offset]; }

static void past(void) { read_at(make_block(), amount + 16); }

static void before(void) { read_at(make_block(), -1); }

static void after_free(void) {
    char *block = make_block();
    drop_block(block);
    read_at(block, 0);
}

static void one_byte_over(void) {
    char *block = make_block();
    block[amount] = 0;
    drop_block(block);
}

/* How many of 400 blocks fault at each place. */
static void shares(void) {
    int past = 0, before = 0, freed = 0;
    for (int i = 0; i < 400; i++) {
        char *block = make_block();
        CHECK(ravelin_object_size(block) == amount && (uintptr_t)block % 16 == 0);
        past += faults(block + amount + 16);
        before += faults(block - 1);
        drop_block(block);
        freed += faults(block);
    }
    printf("past=%d before=%d freed=%d\n", past, before, freed);
}

static void tight(void) {
    char *block = make_block();
    size_t implied = (amount | 16) & -(amount | 16);
    CHECK((uintptr_t)block % implied == 0 && faults(block + amount));
    drop_block(block);
    block = aligned_alloc(64, amount);
    CHECK((uintptr_t)block % 64 == 0);
    drop_block(block);
    /* This alignment cannot be told from the usual one, so its free must not be held to it. */
    void (*free_aligned)(void *, size_t, size_t) = dlsym(RTLD_DEFAULT, "free_aligned_sized");
    free_aligned(aligned_alloc(16, amount), 16, amount);
}

static void big_churn(void) {
    struct ravelin_stats before = stats();
    churn(500, amount);
    struct ravelin_stats after = stats();
    printf("guarded=%zu mib=%zu\n", after.guarded_blocks - before.guarded_blocks,
           (after.mapped_bytes - before.mapped_bytes) >> 20);
}

static void leave(int signal) { _exit(42); }

/* No block is freed between the program's handler and its bug. */
static void later_handler(void) {
    make_block();
    signal(SIGSEGV, leave);
    for (int i = 0; i < 50; i++) read_at(make_block(), amount + 16);
}

static void going_on(void) {
    char *block = make_block();
    drop_block(block);
    CHECK(read_at(block, 0) == 0);
    block[0] = 1;
    for (int i = 0; i < 1000; i++) {
        char *other = malloc(amount);
        CHECK(labs(other - block) > 4096 && other[0] == 0);
        free(other);
    }
}

static void rate(void) {
    churn(1000000, amount);
    printf("guarded=%zu\n", stats().guarded_blocks);
}

/* Each depth of these two calls is a site of its own. */
static void *from_site(unsigned site, int depth) {
    if (depth == 0) return malloc(40);
    if (site & 1) return from_site(site >> 1, depth - 1);
    return from_site(site >> 1, depth - 1);
}

/* Stands for several sites, by the depth of its call. */
static size_t guarded_of_1000(int depth) {
    size_t before = stats().guarded_blocks;
    for (int i = 0; i < 1000; i++) free(from_site(0, depth));
    return stats().guarded_blocks - before;
}

/* Keeps many blocks from each of `amount` sites. One other site has freed blocks before that, and one has not. */
static void hoard(void) {
    size_t held = 0, known = 0;
    long mappings = figure("/proc/self/maps", NULL);
    for (int round = 0; round < 2; round++) {
        size_t before = stats().guarded_blocks;
        for (unsigned i = 0; i < round * 20000; i++) from_site(i % amount, 6);
        held = stats().guarded_blocks - before;
        known = guarded_of_1000(0);
    }
    /* One site in 4,096 shares its count with the busy one, so two stand for the new site. */
    size_t one = guarded_of_1000(1), other = guarded_of_1000(2), new = one > other ? one : other;
    mappings = figure("/proc/self/maps", NULL) - mappings;
    printf("held=%zu known=%zu new=%zu misses=%zu mappings=%ld\n", held, known, new, stats().guard_misses, mappings);
}

MAIN(CASE(past), CASE(before), CASE(after_free), CASE(one_byte_over), CASE(shares), CASE(later_handler),
     CASE(going_on), CASE(rate), CASE(hoard), CASE(tight), CASE(big_churn))
