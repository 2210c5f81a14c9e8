/* Programs that never touch a freed block, and check what the allocator does with their memory. */
#include "common.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define COMPLEMENT(pointer) ((char *)~(uintptr_t)(pointer))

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
        free(blocks[i]);
        blocks[i] = calloc(1, sizes[i] = next_size(&seed));
        CHECK(blocks[i] && blocks[i][0] == 0 && blocks[i][sizes[i] - 1] == 0);
        blocks[i][0] = blocks[i][sizes[i] - 1] = (char)i;
    }
    for (size_t i = 0; i < LIVE; i++) free(blocks[i]);
    return NULL;
}

static void threads(void) {
    pthread_t workers[3];
    for (size_t i = 0; i < 3; i++) workers[i] = spawn(shuffle, (void *)i);
    for (size_t i = 0; i < 3; i++) pthread_join(workers[i], NULL);
    CHECK(ravelin_verify() == 0 && stats().trap_reclaims + stats().guarded_blocks > 0);
}

static void *fork_often(void *unused) {
    for (int round = 0; round < 20; round++) {
        char *block = strcpy(malloc(16), "parent");
        FILE *file = fopen("/dev/null", "w");
        flockfile(file);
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
    pthread_t worker = spawn(shuffle, NULL);
    fork_often(NULL);
    pthread_join(worker, NULL);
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
static __thread char *local_pointer;
static volatile int holding;

static char *freed_block(void) {
    char *block = malloc(40);
    free(block);
    return block;
}

/* Keeps a pointer in a register alone. */
static void *hold_in_register(void *hidden) {
#ifdef __x86_64__
    __asm__ volatile("not %0; movl $1, %1; 1: pause; cmpl $0, %1; jne 1b; not %0" : "+r"(hidden), "+m"(holding));
#else
    __asm__ volatile("mvn %0, %0; mov w9, 1; str w9, %1; 1: ldr w9, %1; cbnz w9, 1b; mvn %0, %0"
                     : "+r"(hidden), "+Q"(holding)::"x9");
#endif
    return NULL;
}

static __attribute__((noinline)) void wipe_stack(void) {
    char junk[32768];
    explicit_bzero(junk, sizeof junk);
}

/* Each freed block has one pointer to it, in another kind of place. The last has none. */
static void roots(void) {
    enum { PLACES = 8 };
    char **small = malloc(8), **large = malloc(2 << 20), *hidden[PLACES];
    char **mapped = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *on_stack, *interior;
    char **places[] = {&global_pointer, &local_pointer, &on_stack, &interior, small, large + 1000, mapped};
    for (size_t i = 0; i < PLACES - 1; i++) hidden[i] = COMPLEMENT(*places[i] = freed_block());
    interior += 40;
    pthread_t holder = spawn(hold_in_register, hidden[PLACES - 1] = COMPLEMENT(freed_block()));
    char *forgotten = COMPLEMENT(freed_block());
    while (!holding) sched_yield();
    wipe_stack();
    int reused = 0;
    while (stats().trap_reclaims < 4 || !reused)
        for (int round = 0; round < 100; round++) {
            char *block = malloc(40);
            uintptr_t page = ~(uintptr_t)block / getpagesize();
            for (size_t i = 0; i < PLACES; i++) CHECK(page != (uintptr_t)hidden[i] / getpagesize());
            reused |= page == (uintptr_t)forgotten / getpagesize();
            free(block);
            CHECK(stats().trap_reclaims < 100);
        }
    holding = 0;
    pthread_join(holder, NULL);
}

/* systemd's @system-service kills on mincore. If `amount` is zero, the page map in /proc is out of reach too. */
static void roots_in_a_service(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mincore, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) == 0);
    if (amount == 0) {
        CHECK((getuid() != 0 || setuid(65534) == 0) && prctl(PR_SET_DUMPABLE, 0) == 0);
        CHECK(access("/proc/self/pagemap", R_OK) != 0);
    }
    roots();
}

static void *sleep_for_ever(void *unused) {
    for (;;) pause();
    return unused;
}

static void deaf_thread(void) {
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    spawn(sleep_for_ever, NULL);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    while (stats().trap_misses == 0) churn(1000, 40);
    CHECK(stats().trap_reclaims == 0);
}

static volatile pid_t waiter;

static void *await_signal(void *set) {
    int number;
    waiter = gettid();
    CHECK(sigwait(set, &number) == 0 && number == SIGTERM);
    return NULL;
}

/* Frees enough for a reclaim while another thread sleeps in sigwait, and gives the number of reclaims. */
static size_t reclaims_beside_sigwait(sigset_t *set) {
    char path[64];
    pthread_sigmask(SIG_BLOCK, set, NULL);
    pthread_t thread = spawn(await_signal, set);
    while (!waiter) sched_yield();
    snprintf(path, sizeof path, "/proc/self/task/%d/status", waiter);
    /* Nothing shows as blocked once it waits. */
    while (figure(path, "SigBlk:") != 0 || figure(path, "voluntary_ctxt_switches:") == 0) usleep(1000);
    churn(8000, 40);
    pthread_kill(thread, SIGTERM);
    pthread_join(thread, NULL);
    return stats().trap_reclaims;
}

static void awaiting_another_signal(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    CHECK(reclaims_beside_sigwait(&set) > 0);
}

/* `amount` says whether the process is dumpable. If not, some of its files in /proc are root's. */
static void awaiting_our_signal(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGURG);
    CHECK(prctl(PR_SET_DUMPABLE, amount) == 0 && reclaims_beside_sigwait(&set) == 0);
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

/* One block in a thousand survives, so that every view is pinned. */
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

MAIN(CASE(threads), CASE(forks), CASE(fork_without_handlers), CASE(roots), CASE(deaf_thread), CASE(main_thread_exits),
     CASE(many_live), CASE(bounded), CASE(limited), CASE(small_address_space), CASE(sample_rate),
     CASE(awaiting_another_signal), CASE(awaiting_our_signal), CASE(hoarded_addresses), CASE(roots_in_a_service),
     CASE(frees_in_fork_handlers))
