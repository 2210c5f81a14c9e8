/* Life with little address space, few mappings, locked memory and system call filters. */
#define _GNU_SOURCE
#include "exercise.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static void limit(int resource, long bytes) {
    CHECK(setrlimit(resource, &(struct rlimit){bytes, RLIM_INFINITY}) == 0);
}

/* Chains up to `most` bytes of blocks through their first words. */
static void *chain(size_t size, long most, long *total) {
    void *head = NULL, **block;
    for (*total = 0; *total < most && (block = malloc(size)); *total += size) *block = head, head = block;
    CHECK(*total >= most || errno == ENOMEM);
    return head;
}

static void unchain(void *head) {
    for (void *next; head; head = next) next = *(void **)head, free(head);
}

static void each_size_gets_the_address_space_in_turn(void) {
    const size_t sizes[] = {1000, 20 * MIB, 50000, 2 * MIB, 300, 700000, 5000};
    const long room = 96 * MIB;
    printf("%ld\n", address_space());
    limit(RLIMIT_AS, address_space() + room);
    for (size_t i = 0; i < COUNT(sizes); i++) {
        long total;
        unchain(chain(sizes[i], 2 * room, &total));
        AT_MOST(room - total, room * 2 / 3);
    }
    CHECK(ravelin_verify() == 0);
}

static void the_limit_can_fall_below_what_is_mapped(void) {
    long total;
    unchain(chain(4 * MIB, 200 * MIB, &total));
    unchain(chain(30000, 200 * MIB, &total));
    limit(RLIMIT_AS, 64 * MIB);
    CHECK(exercise() == 0);
    free(filled(30 * MIB));
}

static void exercises(void) { CHECK(exercise() == 0); }

static void starts_in_little_address_space(void) {
    limit(RLIMIT_AS, 64 * MIB);
    execl("/proc/self/exe", "limited", "exercises", (char *)NULL);
    CHECK(0);
}

static void many_blocks_take_few_mappings(void) {
    long total, before = mappings();
    CHECK(chain(16, 2000000 * 16, &total) && chain(1100 * KIB, 3000 * 1100 * KIB, &total));
    CHECK(total == 3000 * 1100 * KIB);
    AT_MOST(mappings() - before, 1200);
    CHECK(stats().guard_markers == !stats().guards_skipped);
}

static void survives_the_limit_on_mappings(void) {
    long most = 0, page = getpagesize();
    FILE *setting = fopen("/proc/sys/vm/max_map_count", "r");
    CHECK(setting && fscanf(setting, "%ld", &most) == 1);
    char *region = mmap(NULL, (most + 2) * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(region != MAP_FAILED);
    exercises();
    long split = 0;
    while (mprotect(region + (2 * split + 1) * page, page, PROT_READ) == 0) split++;
    /* With no mapping to spare, and then with a few more each time. */
    for (int step = 0; step < 8; step++) {
        exercise();
        CHECK(munmap(region + (2 * --split + 1) * page, page) == 0);
    }
    CHECK(munmap(region, 2 * split * page) == 0);
    nulls = 0, exercises();
}

static void works_with_locked_memory(void) {
    exercises();
    if (mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) != 0) CHECK(mlockall(MCL_FUTURE | MCL_ONFAULT) == 0);
    exercise();
    CHECK(munlockall() == 0);
    nulls = 0, exercises();
}

/* As a program with secrets does. It frees them without unlocking. */
static void works_with_locked_blocks(void) {
    const size_t sizes[] = {24, 3000, 200000, 2 * MIB};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        void *secret = filled(sizes[i]);
        CHECK(mlock(secret, sizes[i]) == 0);
        free(realloc(secret, sizes[i] - 10 - sizes[i] / 8));
    }
    exercises();
}

static void answer(int call, unsigned verdict) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, verdict),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(rules), rules}) == 0);
}

static void *churns(void *unused) { return churn(20000), unused; }

/* The filter comes before the first allocation. */
static void never_asks_for_entropy_again(void) {
    answer(SYS_getrandom, SECCOMP_RET_KILL_PROCESS);
    answer(SYS_openat, SECCOMP_RET_KILL_PROCESS);
    exercises();
    pid_t child = fork();
    pthread_join(spawn(churns, NULL, MIB), NULL);
    if (child != 0) reap(child);
}

static void needs_only_mmap(void) {
    const int calls[] = {SYS_madvise, SYS_mprotect, SYS_munmap, SYS_clock_gettime, SYS_sched_yield};
    for (size_t i = 0; i < COUNT(calls); i++) answer(calls[i], SECCOMP_RET_ERRNO | (i % 2 ? EPERM : ENOSYS));
    exercises();
    churn(20000);
    CHECK(stats().guards_skipped > 0);
}

static void peak(size_t size) {
    long before = resident(), total;
    void *head = chain(size, 128 * MIB, &total);
    for (char *block = head; block; block = *(void **)block) memset(block + 8, 1, size - 8);
    CHECK(resident() - before > 64 * MIB);
    unchain(head);
}

static void memory_goes_back(void) {
    const size_t sizes[] = {200, 20000, 3 * MIB};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        pid_t child = fork();
        if (child != 0) {
            reap(child);
            continue;
        }
        long before = resident();
        peak(sizes[i]);
        /* The option `retain` allows 32 MiB. */
        AT_MOST(resident() - before, 56 * MIB);
        malloc_trim(0);
        AT_MOST(resident() - before, 16 * MIB);
        _exit(0);
    }
}

/* A peak that comes twice is kept for a third time, but not for ever. */
static void kept_memory_fades(void) {
    long before = resident();
    peak(20000), peak(20000);
    while (resident() - before > 16 * MIB) {
        for (int i = 0; i < 1000; i++) free(malloc(16));
        usleep(50000);
    }
}

CASES(CASE(each_size_gets_the_address_space_in_turn), CASE(the_limit_can_fall_below_what_is_mapped),
      CASE(exercises), CASE(starts_in_little_address_space), CASE(many_blocks_take_few_mappings),
      CASE(survives_the_limit_on_mappings), CASE(works_with_locked_memory), CASE(works_with_locked_blocks),
      CASE(never_asks_for_entropy_again), CASE(needs_only_mmap), CASE(memory_goes_back),
      CASE(kept_memory_fades))
