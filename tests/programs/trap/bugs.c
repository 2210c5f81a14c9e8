/* One heap bug a case. */
#include "common.h"

static char *make_block(void) { return memset(malloc(amount), 1, amount); }

static void drop_block(char *block) { free(block); }

static char *dangling(void) {
    char *block = make_block();
    drop_block(block);
    return block;
}

static void *read_last(void *block) { return (void *)(intptr_t)((volatile char *)block)[amount - 1]; }

static void reading(void) { read_last(dangling()); }

static void writing(void) { dangling()[0] = 1; }

static void other_thread(void) { pthread_join(spawn(read_last, dangling()), NULL); }

static void aligned(void) {
    char *block = aligned_alloc(amount, amount);
    CHECK((uintptr_t)block % amount == 0);
    free(block);
    read_last(block);
}

/* The padding before the block is not locked, so the kernel takes a marker for part of the cell only. */
static void partly_locked(void) {
    char *block = aligned_alloc(amount, amount);
    CHECK(mlock(block, amount) == 0);
    free(block);
    fputs("freed\n", stderr);
    read_last(block);
}

static void after_realloc(void) {
    char *block = make_block(), *moved = realloc(block, amount + 1);
    CHECK(moved[amount - 1] == 1);
    read_last(block);
}

static void forked_child(void) {
    char *block = dangling();
    pid_t child = fork();
    if (child == 0) read_last(block), _exit(0);
    int status = status_of(child);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    fputs("the parent's turn\n", stderr);
    block[0] = 1;
}

static void after_reclaims(void) {
    char *block = dangling();
    while (stats().trap_reclaims < 3) churn(100, amount);
    CHECK(stats().trap_misses == 0);
    read_last(block);
}

/* The blocks in between have the stale one's size, so each could take its address. */
static void after_ten_million(void) {
    char *block = dangling();
    churn(10000000, amount);
    CHECK(stats().trap_reclaims >= 100 && stats().trap_misses == 0);
    read_last(block);
}

static void overflow(void) {
    char *block = make_block();
    block[amount] = 0;
    free(block);
}

static void underflow(void) {
    char *block = make_block();
    block[-1] = 1;
    free(block);
}

/* Jumps over the canary into a free slot of the same page, and then fills the heap. */
static void stray(void) {
    *(char *)((uintptr_t)make_block() ^ 2048) = 1;
    for (int i = 0; i < 200000; i++) make_block();
}

static void twice(void) { free(dangling()); }

static void interior(void) { free(make_block() + 16); }

static void wrong_size(void) {
    void (*sized)(void *, size_t) = (void (*)(void *, size_t))dlsym(RTLD_DEFAULT, "free_sized");
    sized(make_block(), amount + 1);
}

static void wrong_kind(void) {
    void *(*operator_new)(size_t) = (void *(*)(size_t))dlsym(RTLD_DEFAULT, "_Znwm");
    free(operator_new(amount));
}

static void verified(void) {
    char *block = make_block();
    CHECK(ravelin_verify() == 0);
    block[amount] = 0;
    ravelin_verify();
}

static void runaway(void) {
    for (char *place = make_block();; place++) read_last(place);
}

/* With `abort` off. */
static void going_on(void) {
    char *stale = dangling(), *damaged = make_block();
    stale[0] = 7;
    CHECK(stale[0] == 7);
    damaged[amount] = 0;
    char *rescued = realloc(damaged, amount + 1);
    CHECK(rescued[amount - 1] == 1);
    while (stats().trap_reclaims < 2) free(make_block());
    pid_t child = fork();
    if (child == 0) memset(stale, 9, amount), _exit((int)ravelin_verify());
    CHECK(status_of(child) == 0 && stale[0] == 7 && stats().violations == 2);
}

/* A block that is allocated, freed and read again, `amount` times. */
static void repeated_read(void) {
    for (size_t round = 0; round < amount; round++) {
        volatile char *block = malloc(48);
        free((char *)block);
        (void)block[8];
    }
}

MAIN(CASE(reading), CASE(writing), CASE(other_thread), CASE(aligned), CASE(after_realloc), CASE(forked_child),
     CASE(after_reclaims), CASE(overflow), CASE(underflow), CASE(twice), CASE(interior), CASE(wrong_size),
     CASE(wrong_kind), CASE(verified), CASE(runaway), CASE(going_on), CASE(repeated_read),
     CASE(after_ten_million), CASE(partly_locked), CASE(stray))
