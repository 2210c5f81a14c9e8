/* Programs that never touch a freed block, and check what the allocator does with their memory. */
#include "../race.h"
#include "common.h"

#include <sys/resource.h>
#include <sys/syscall.h>

static size_t next_size(unsigned *seed) {
    unsigned scale = rand_r(seed) % 1000;
    return 1 + rand_r(seed) % (scale < 900 ? 200 : scale < 995 ? 6000 : 400000);
}

/* Replaces blocks at random. Each must arrive as zeroes, and keep its contents. */
static void *shuffle(void *number) {
    enum { LIVE = 300 };
    unsigned seed = (unsigned)(uintptr_t)number;
    char *blocks[LIVE] = {0};
    size_t sizes[LIVE] = {0};
    for (size_t round = 0; round < amount; round++) {
        size_t i = rand_r(&seed) % (round % 8 ? 8 : LIVE);
        CHECK(!blocks[i] || (blocks[i][0] == (char)i && blocks[i][sizes[i] - 1] == (char)i));
        IN_RACE(free(blocks[i]), blocks[i] = calloc(1, sizes[i] = next_size(&seed)));
        CHECK(blocks[i] && blocks[i][0] == 0 && blocks[i][sizes[i] - 1] == 0);
        blocks[i][0] = blocks[i][sizes[i] - 1] = (char)i;
    }
    for (size_t i = 0; i < LIVE; i++) free(blocks[i]);
    return NULL;
}

static void threads(void) {
    pthread_t workers[3];
    for (int attempt = 0; attempt < 100 && meetings == 0; attempt++) {
        for (size_t i = 0; i < 3; i++) workers[i] = spawn(shuffle, (void *)i);
        for (size_t i = 0; i < 3; i++) pthread_join(workers[i], NULL);
    }
    CHECK(meetings > 0);
    CHECK(ravelin_verify() == 0 && stats().trap_reclaims + stats().guarded_blocks > 0);
}

static void *fork_often(void *unused) {
    for (int round = 0; round < 20; round++) {
        char *block = strcpy(malloc(16), "parent");
        FILE *file = fopen("/dev/null", "w");
        flockfile(file);
        look_for_window();
        pid_t child = fork();
        if (child == 0) {
            CHECK(strcmp(block, "parent") == 0);
            strcpy(block, "child");
            free(block);
            churn(600, 16);
            _exit(!faults(block) || ravelin_verify());
        }
        CHECK(status_of(child) == 0 && strcmp(block, "parent") == 0);
        /* libc resets the locks of all streams in the child. That must not reach the parent. */
        CHECK(*(int *)file->_lock != 0);
        funlockfile(file);
        fclose(file);
        free(block);
    }
    return unused;
}

static void forks(void) {
    for (int attempt = 0; attempt < 100 && meetings == 0; attempt++) {
        pthread_t worker = spawn(shuffle, NULL);
        fork_often(NULL);
        pthread_join(worker, NULL);
    }
    CHECK(meetings > 0);
}

static void fork_without_handlers(void) {
    char *block = strcpy(malloc(16), "parent");
    pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0) free(block), _exit(!faults(block));
    CHECK(status_of(child) == 0 && strcmp(block, "parent") == 0);
    free(block);
}

/* With early_handlers.c. The child looks once the parent's handlers are done. */
static void frees_in_fork_handlers(void) {
    char **before = dlsym(RTLD_DEFAULT, "freed_before_fork"), **in_parent = dlsym(RTLD_DEFAULT, "freed_in_parent");
    int ends[2];
    *before = strcpy(malloc(16), "gone"), *in_parent = strcpy(malloc(16), "kept");
    CHECK(pipe(ends) == 0);
    pid_t child = fork();
    if (child == 0) {
        CHECK(read(ends[0], ends, 1) == 1 && strcmp(*in_parent, "kept") == 0 && faults(*before));
        _exit(ravelin_verify() != 0);
    }
    CHECK(write(ends[1], "", 1) == 1 && status_of(child) == 0);
}

static char *global_pointer;
static volatile int holding;

static char *freed_block(void) {
    char *block = malloc(40);
    free(block);
    return block;
}

/* libc would leave its own signals unblocked. */
static void *sleep_deafly(void *unused) {
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(uint64_t){-1}, NULL, 8);
    for (holding = 1;;) pause();
    return unused;
}

static void deaf_thread(void) {
    spawn(sleep_deafly, NULL);
    while (!holding) sched_yield();
    while (stats().trap_misses == 0) churn(1000, 40);
    CHECK(stats().trap_reclaims == 0);
}

static void *reclaim_and_exit(void *unused) {
    churn(20000, 40);
    exit(stats().trap_reclaims == 0 || unused);
}

static void main_thread_exits(void) {
    spawn(reclaim_and_exit, NULL);
    pthread_exit(NULL);
}

static void many_live(void) {
    char **blocks = malloc(amount * sizeof *blocks);
    for (size_t i = 0; i < amount; i++) *(blocks[i] = malloc(24)) = (char)i;
    struct ravelin_stats full = stats();
    CHECK(full.live_blocks > amount && full.live_bytes >= 32 * amount);
    printf("misses=%zu mappings=%ld\n", full.trap_misses, figure("/proc/self/maps", NULL));
    for (size_t start = 0; start < 2; start++)
        for (size_t i = start; i < amount; i += 2) {
            CHECK(*blocks[i] == (char)i && ravelin_object_size(blocks[i] + 4) == 20);
            free(blocks[i]);
        }
    CHECK(stats().live_blocks < 100 && ravelin_verify() == 0 && ravelin_object_size(blocks[0]) == 0);
    printf("mappings_after=%ld\n", figure("/proc/self/maps", NULL));
}

/* One block in a thousand survives, so that no view ever empties. */
static void bounded(void) {
    for (size_t round = 0; round < amount; round++) {
        char *block = malloc(16 + round % 100);
        *block = 1;
        if (round % 1000) free(block);
    }
    printf("misses=%zu mappings=%ld tables_kib=%ld pss_kib=%ld\n", stats().trap_misses, figure("/proc/self/maps", NULL),
           figure("/proc/self/status", "VmPTE:"), figure("/proc/self/smaps_rollup", "Pss:"));
}

static void limited(void) {
    char *block = malloc(600 << 10);
    CHECK(block && !malloc(600 << 10));
    free(block);
    CHECK(malloc(600 << 10));
}

static void small_address_space(void) {
    struct rlimit limit = {512 << 20, 512 << 20};
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0 && !malloc(1ul << 40));
    churn(200, 10 << 20);
    churn(100000, 40);
    CHECK(stats().trap_misses == 0);
}

/* The freed block is still pointed to, so no scan would let it go. */
static void hoarded_addresses(void) {
    struct rlimit limit = {450 << 20, 450 << 20};
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
    char *live = strcpy(malloc(40), "live"), *stale = freed_block();
    free(global_pointer = malloc(200 << 20));
    CHECK(stats().trap_misses == 0 && malloc(300 << 20) && stats().trap_misses >= 2);
    CHECK(strcmp(live, "live") == 0);
    churn(2000, 40);
    CHECK(faults(stale) && ravelin_verify() == 0);
}

static void sample_rate(void) {
    churn(1000000 / (amount > 4096 ? 50 : 1), amount);
    printf("trapped=%zu\n", stats().trapped_blocks);
}

MAIN(CASE(threads), CASE(forks), CASE(fork_without_handlers), CASE(deaf_thread), CASE(main_thread_exits),
     CASE(many_live), CASE(bounded), CASE(limited), CASE(small_address_space), CASE(sample_rate),
     CASE(hoarded_addresses), CASE(frees_in_fork_handlers))
