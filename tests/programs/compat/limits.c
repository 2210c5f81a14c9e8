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
#include <sys/sysinfo.h>

#pragma weak ravelin_object_size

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

static long page_faults(void) {
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage.ru_minflt;
}

/* A heap that thrashes at the limit gives addresses up and faults them in again, for each block. */
static void works_on_at_the_limit(void) {
    void *blocks[500] = {0};
    long refused = 0, before = page_faults();
    for (size_t i = 0; i < 100000; i++) {
        void **place = &blocks[i * 7919 % COUNT(blocks)];
        free(*place);
        refused += !(*place = malloc(1 + i * i % (64 << i % 12)));
    }
    AT_MOST(page_faults() - before, 200000);
    AT_MOST(stats().given_up_bytes, 8192 * MIB);
    AT_MOST(refused, 0);
    CHECK(ravelin_verify() == 0);
}

static void starts_in_256_mib(void) {
    limit(RLIMIT_AS, 256 * MIB);
    execl("/proc/self/exe", "limited", "works_on_at_the_limit", (char *)NULL);
    CHECK(0);
}

static void a_refused_size_costs_no_defence(void) {
    char *small = filled(20000), *large = filled(2 * MIB);
    long total;
    unchain(chain(20000, 8 * MIB, &total));
    free(small), free(large);
    struct sysinfo machine;
    CHECK(sysinfo(&machine) == 0);
    size_t all = (machine.totalram + machine.totalswap) * machine.mem_unit;
    /* The first few exceed the machine by less than the heap could give up. A kernel may grant any of them. */
    for (size_t excess = 1; excess < 64 * all; excess *= 8) free(malloc(all + excess));
    CHECK(stats().given_up_bytes == 0);
    CHECK(ravelin_object_size(small) == 0 && ravelin_object_size(large) == 0);
}

static void a_real_limit_costs_only_what_is_needed(void) {
    long total;
    unchain(chain(20000, 60 * MIB, &total));
    unchain(chain(2 * MIB, 60 * MIB, &total));
    limit(RLIMIT_AS, address_space());
    CHECK(!malloc(1024 * MIB) && stats().given_up_bytes == 0);
    CHECK(malloc(24 * MIB) && stats().given_up_bytes > 0);
    AT_MOST(stats().given_up_bytes, 48 * MIB);
}

static long data(void) { return statm(5); }

static void only_blocks_count_as_data(void) {
    long before = data();
    char *block = NULL;
    for (long size = 100 * KIB; size < 40 * MIB; size += size / 5) {
        CHECK(block = realloc(block, size));
        AT_MOST(data() - before, size + 12 * MIB);
    }
    free(block);
    /* The quarantine holds several times as much. */
    limit(RLIMIT_DATA, before + 64 * MIB);
    for (int i = 0; i < 20; i++) {
        CHECK(block = malloc(48 * MIB));
        free(block);
    }
    CHECK(stats().given_up_bytes == 0 && !malloc(64 * MIB));
}

/* The kernel reads for `write` as it does for a debugger, and stops at a guard marker. */
static long unreadable_pages_in_writable_mappings(void) {
    char maps[2 * MIB];
    int list = open("/proc/self/maps", O_RDONLY), sink[2];
    long len = 0, unreadable = 0;
    for (long got; (got = read(list, maps + len, sizeof maps - 1 - len)) > 0;) len += got;
    CHECK(len > 0 && pipe(sink) == 0);
    for (char *line = strtok(maps, "\n"); line; line = strtok(NULL, "\n")) {
        char *rest, *start = (char *)strtoul(line, &rest, 16), *end = (char *)strtoul(rest + 1, &rest, 16), byte;
        for (; rest[2] == 'w' && start < end; start += getpagesize())
            unreadable += write(sink[1], start, 1) != 1 || read(sink[0], &byte, 1) != 1;
    }
    return unreadable;
}

static void writable_mappings_can_be_read_to_their_end(void) {
    long total;
    for (size_t size = 30; size < 4 * MIB; size *= 3) CHECK(chain(size, 6 * MIB, &total));
    free(realloc(filled(2 * MIB), 3 * MIB));
    CHECK(stats().guards_placed > 10);
    AT_MOST(unreadable_pages_in_writable_mappings(), 0);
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

/* Real-time code allocates ahead, and must not wait for the kernel when it first uses those blocks. */
static void locked_blocks_take_no_fault(void) {
    static struct item items[400];
    const size_t sizes[] = {100, 9000, 60000, 60000, 1100 * KIB};
    for (size_t i = 0; i < COUNT(items); i++) {
        if (i == COUNT(items) / 2) CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
        size_t size = sizes[i % 20 ? i % 4 : 4];
        free(malloc(size));
        CHECK((items[i] = (struct item){realloc(malloc(size / 2), size), size}).bytes);
    }
    malloc_trim(0);
    long before = page_faults();
    for (size_t i = 0; i < COUNT(items); i++) memset(items[i].bytes, 1, items[i].size);
    /* The kernel may move a few locked pages meanwhile. */
    AT_MOST(page_faults() - before, 8);
}

static void locks_itself_within_8_mib(void) {
    const uid_t nobody = 65534;
    CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){8 * MIB, 8 * MIB}) == 0);
    CHECK(getuid() != 0 || setuid(nobody) == 0);
    free(filled(1000));
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    for (int i = 0; i < 1000; i++) filled(16 << i % 7);
    for (int i = 0; i < 20000; i++) free(filled(16 << i % 7));
    CHECK(!malloc(8 * MIB));
}

static void locks_itself_with_many_sizes(void) {
    const uid_t nobody = 65534;
    CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){8 * MIB, 8 * MIB}) == 0);
    CHECK(getuid() != 0 || setuid(nobody) == 0);
    for (int i = 0; i < 200; i++) filled(16 + 5 * i);
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    for (int i = 0; i < 2000; i++) free(filled(16 + i % 1000));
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

enum { MANY = 1 << 20 };

static char **many_blocks(void) {
    char **blocks = filled(MANY * sizeof *blocks);
    for (size_t i = 0; i < MANY; i++) blocks[i] = filled(100);
    return blocks;
}

/* Each page holds blocks until nearly the end, as when a hash table is torn down. */
static void memory_goes_back_in_any_order(void) {
    long before = resident();
    char **blocks = many_blocks();
    for (size_t i = 0; i < MANY; i++) free(blocks[i * 7919 % MANY]);
    free(blocks);
    AT_MOST(resident() - before, 32 * MIB);
}

/* Gaps of three pages between the blocks that stay are too short for any purge but a trim. */
static void trim_finds_short_gaps(void) {
    long before = resident(), page = getpagesize();
    char **blocks = many_blocks();
    for (size_t i = 0; i < MANY; i++)
        if ((uintptr_t)blocks[i] / page % 4 != 0) free(blocks[i]);
    long untrimmed = resident() - before;
    CHECK(malloc_trim(0));
    AT_MOST(resident() - before, untrimmed * 3 / 4);
}

/* A check that reads a page without memory costs a fault, and the program's first write a second one. */
static void checked_pages_fault_once(void) {
    static void *blocks[1000];
    const size_t sizes[] = {600, 5000, 12000};
    const int populate_write = 23;
    if (madvise(NULL, 0, populate_write) != 0) return; /* Linux has it from 5.14. */
    for (const size_t *size = sizes; size < sizes + COUNT(sizes); size++)
        for (int use = 0; use < 2; use++) {
            long before = page_faults();
            for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = filled(*size);
            AT_MOST(page_faults() - before, 200 + COUNT(blocks) * *size / getpagesize() * 3 / 2);
            for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
            malloc_trim(0);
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
      CASE(kept_memory_fades), CASE(works_on_at_the_limit), CASE(starts_in_256_mib),
      CASE(a_refused_size_costs_no_defence), CASE(a_real_limit_costs_only_what_is_needed),
      CASE(only_blocks_count_as_data), CASE(writable_mappings_can_be_read_to_their_end),
      CASE(memory_goes_back_in_any_order), CASE(trim_finds_short_gaps),
      CASE(locked_blocks_take_no_fault), CASE(locks_itself_within_8_mib),
      CASE(checked_pages_fault_once), CASE(locks_itself_with_many_sizes))
