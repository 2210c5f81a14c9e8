/* What a sweep promises beyond the search itself, which ../scan tests. `amount` is the size of the blocks. */
#include "../scan/common.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <malloc.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

enum { MIB = 1 << 20 };

static char *volatile stale;
static atomic_int is_ready, is_over;

static size_t all_sweeps(void) { return stats().sweeps; }

static long resident_mib(void) { return figure("/proc/self/status", "VmRSS:") >> 10; }

static uintptr_t dangle(void) {
    uintptr_t hidden = hidden_freed_block(amount);
    stale = SHOW(hidden);
    return hidden;
}

static void after_realloc(void) {
    char *moved = stale = malloc(amount);
    for (size_t size = amount; moved == stale;) moved = realloc(moved, size = 3 * size + 100);
    spray_beside(&(uintptr_t){HIDE(stale)}, 1, amount, searches);
}

static void after_refusals(void) {
    uintptr_t held = dangle();
    struct sysinfo machine;
    sysinfo(&machine);
    for (size_t size = (machine.totalram + machine.totalswap) * machine.mem_unit + MIB; size; size *= 2) free(malloc(size));
    malloc_trim(0);
    spray_beside(&held, 1, amount, searches);
}

/* With no mapping left, the kernel refuses every request for memory. */
static void after_the_limit_on_mappings(void) {
    uintptr_t held = dangle();
    churn(100, amount);
    size_t page = getpagesize(), len = 2 * page * (figure("/proc/sys/vm/max_map_count", "") + 1);
    char *pages = map(len, MAP_NORESERVE);
    for (size_t at = 0; at < len && mprotect(pages + at, page, PROT_NONE) == 0;) at += 2 * page;
    while (mmap(NULL, page, is_over++ % 2, MAP_SHARED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) {}
    for (char *block; (block = malloc(amount));) CHECK(!meets(HIDE(block), held, amount));
    CHECK(munmap(pages, len) == 0);
    spray_beside(&held, 1, amount, searches);
}

static void statistics(void) {
    uintptr_t held = 0;
    /* With buckets, only frees from the same call site end its delay. */
    for (int round = 0; round < 300; round++) {
        uintptr_t hidden = hidden_freed_block(amount);
        if (round == 0) stale = SHOW(held = hidden);
    }
    spray_beside(&held, 1, amount, searches);
    size_t referenced = stats().referenced_bytes;
    CHECK(referenced >= amount && stats().quarantined_bytes >= referenced && stats().longest_pause_us > 0);
}

static void late_double_free(void) {
    dangle();
    for (size_t first = all_sweeps(); all_sweeps() < first + 3;) churn(100, amount), churn(10, 3000), malloc(amount);
    malloc_trim(0);
    free(stale);
}

/* The blocks that bring the sweep about have another size, so no reuse can notice the write. */
static void write_and_sweep(void) {
    stale[amount / 2] = 1;
    for (size_t first = all_sweeps(); all_sweeps() == first;) churn(10, 3000);
    puts("one sweep has passed");
}

static void write_during_the_delay(void) { dangle(), write_and_sweep(); }

static void write_and_free_a_few(void) { dangle(), stale[0] = 1, churn(40, amount); }

static void write_after_sweeps(void) { dangle(), churn(200, amount), churn_through(2), write_and_sweep(); }

static char **free_and_keep_pointers(size_t bytes) {
    size_t count = bytes / amount;
    char **blocks = malloc(count * sizeof *blocks);
    for (size_t i = 0; i < count; i++) memset(blocks[i] = malloc(amount), 1, amount);
    for (size_t i = 0; i < count; i++) free(blocks[i]);
    return blocks;
}

static void write_after_a_purge(void) {
    stale = free_and_keep_pointers(8 * MIB)[4 * MIB / amount];
    malloc_trim(0);
    write_and_sweep();
}

static void much_referenced(void) {
    char **blocks = free_and_keep_pointers(200 * MIB);
    size_t first = all_sweeps();
    churn(30000, 1000);
    CHECK(first < 30 && all_sweeps() - first < 15 && stats().referenced_bytes > 190 * MIB);
    long before_trim = resident_mib();
    malloc_trim(0);
    CHECK(before_trim < 90 && resident_mib() < 40);
    free(blocks);
    churn_through(2);
    CHECK(stats().referenced_bytes < 20 * MIB && ravelin_verify() == 0);
}

static void large_blocks_wait_without_memory(void) {
    static char *blocks[400];
    for (int i = 0; i < 400; i++) free(blocks[i] = memset(malloc(MIB), 1, MIB)), CHECK(resident_mib() < 50);
    for (int i = 0; i < 400; i++) CHECK(faults(blocks[i]));
}

/* Beside a big heap, a few buffers are too little for a sweep. The kernel must be able to take their pages. */
static void warm_blocks_wait_on_offer(void) {
    static char *blocks[4];
    memset(malloc(160 * MIB), 1, 160 * MIB);
    for (int round = 0; round < 10; round++) {
        for (int i = 0; i < 4; i++) blocks[i] = memset(malloc(7 * MIB), 1, 7 * MIB);
        for (int i = 0; i < 4; i++) free(blocks[i]);
    }
    const char *totals = "/proc/self/smaps_rollup";
    CHECK(stats().quarantined_bytes >= 28 * MIB);
    CHECK(figure(totals, "Rss:") - figure(totals, "LazyFree:") < 180 << 10);
}

/* Run with few `guard_mappings`. A live block lies between each two freed ones. */
static void large_blocks_wait_without_mappings(void) {
    static char *blocks[2000];
    for (int i = 0; i < 2000; i++) blocks[i] = malloc(amount);
    long before = figure("/proc/self/maps", NULL);
    for (int i = 0; i < 2000; i += 2) free(blocks[i]);
    CHECK(figure("/proc/self/maps", NULL) < before + 200);
    for (int i = 0; i < 2000; i += 2) CHECK(faults(blocks[i]) || stats().guards_skipped);
    spray_beside(&(uintptr_t){HIDE(blocks[1000])}, 1, amount, searches);
    for (int i = 0; i < 2000; i += 2) blocks[i] = NULL;
    churn_through(1);
    for (int i = 0; i < 2000; i += 2) memset(malloc(amount), 1, 5000);
}

/* Only the block that is in the way stops waiting. */
static void after_a_request_near_the_limit(void) {
    static char *volatile huge;
    uintptr_t held = dangle();
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){300 * MIB, 300 * MIB}) == 0);
    churn(100, amount);
    CHECK(!malloc(299 * MIB) && stats().inexact_sweeps == 0);
    free(huge = malloc(160 * MIB));
    CHECK(huge && malloc(160 * MIB));
    spray_beside(&held, 1, amount, searches);
}

/* Run with a limit that is below the first sweep's share. */
static void within_the_limit(void) {
    uintptr_t held = dangle();
    for (int i = 0; i < 20 * MIB / (amount + 100); i++) {
        char *block = memset(malloc(amount), 1, amount);
        CHECK(!meets(HIDE(block), held, amount));
        free(block);
    }
    CHECK(searches() > 0 && stats().peak_bytes <= 2 * MIB);
}

/* Run with a limit of 100 MiB. */
static void refusals_at_the_limit(void) {
    char *block = malloc(60 * MIB);
    for (int i = 0; i < 100; i++) churn(100, 16), CHECK(!malloc(50 * MIB));
    churn(4000, 1000);
    CHECK(all_sweeps() == 0 && realloc(block, 98 * MIB) == block);
}

static void *wait_for_good(void *unused) {
    for (is_ready++;;) pause();
    return unused;
}

/* Without the page map, the deep part of a stack must not be taken to be all that lies below its pointer. */
static void below_a_stack(void) {
    char **arena = (char **)((char *)map(5 * MIB, 0) + MIB);
    CHECK(mprotect((char *)arena - MIB, MIB, PROT_NONE) == 0);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, (char *)arena + 3 * MIB, MIB);
    CHECK(pthread_create(&(pthread_t){0}, &attributes, wait_for_good, NULL) == 0);
    while (!is_ready) sched_yield();
    change_user();
    uintptr_t held = hidden_freed_block(amount);
    memset(arena, 1, MIB), *arena = SHOW(held);
    spray_beside(&held, 1, amount, searches);
}

static void small_address_space(void) {
    uintptr_t held = dangle();
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){200 * MIB, 200 * MIB}) == 0);
    for (int i = 0; i < 100; i++) CHECK(hidden_freed_block(20 * MIB) != HIDE(NULL));
    spray_beside(&held, 1, amount, searches);
}

static void address_space_runs_out(void) {
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){200 * MIB, 200 * MIB}) == 0);
    free_and_keep_pointers(100 * MIB);
    CHECK(malloc(120 * MIB) && stats().inexact_sweeps > 0);
}

static void *churn_a_lot(void *unused) {
    churn(20000, 2000);
    return unused;
}

static void threads_outrun_the_sweep(void) {
    pthread_t threads[32];
    for (int i = 0; i < 32; i++) threads[i] = spawn(churn_a_lot, NULL);
    for (int i = 0; i < 32; i++) pthread_join(threads[i], NULL);
    CHECK(searches() > 20 && stats().peak_bytes < 40 * MIB);
}

static void *churn_until_over(void *unused) {
    while (!is_over) churn(100, 2000);
    return unused;
}

static void forks_during_sweeps(void) {
    pthread_t threads[] = {spawn(churn_until_over, NULL), spawn(churn_until_over, NULL)};
    /* A sweep that ends during a `fork` has met it. */
    for (int forks = 0, meetings = 0; forks < 30 || meetings < 3; forks++) {
        size_t before = searches();
        pid_t child = fork();
        if (child == 0) churn_through(1), _exit(stats().inexact_sweeps != 0);
        meetings += searches() > before;
        CHECK(forks < 5000);
        CHECK(status_of(child) == 0);
    }
    is_over = 1;
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
}

static void *hold_on_the_stack(void *hidden) {
    char *volatile pointer = SHOW(hidden);
    for (is_ready++;;) pause();
    return pointer;
}

/* It takes no signal, and pulls memory away from under the search. */
static void *unmap_deafly(void *unused) {
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(uint64_t){-1}, NULL, 8);
    for (is_ready++;; usleep(50)) munmap(memset(map(MIB, 0), 1, MIB), MIB);
    return unused;
}

/* An inexact sweep still finds the pointers in globals, blocks and stacks, and still reuses memory. */
static void sweep_inexactly(void (*obstruct)(void)) {
    char **block = malloc(8), **large = malloc(MIB);
    uintptr_t held[] = {dangle(), hidden_freed_block(amount), hidden_freed_block(amount), hidden_freed_block(amount)};
    *block = SHOW(held[1]), large[999] = SHOW(held[2]);
    obstruct();
    int others = is_ready;
    spawn(hold_on_the_stack, (void *)held[3]);
    while (is_ready == others) sched_yield();
    spray_beside(held, 4, amount, all_sweeps);
    CHECK(stats().inexact_sweeps >= 3 && stats().peak_bytes < 40 * MIB);
}

static void start_a_deaf_thread(void) {
    spawn(unmap_deafly, NULL);
    while (!is_ready) sched_yield();
}

static void hide_proc(void) {
    if (chroot("/usr/share") != 0) filter_call(SYS_openat, SECCOMP_RET_ERRNO | ENOENT);
}

static void a_thread_does_not_stop(void) { sweep_inexactly(start_a_deaf_thread); }

static void without_proc(void) { sweep_inexactly(hide_proc); }

static void inexact_until_input_ends(void) {
    without_proc();
    puts("ready"), fflush(stdout), getchar();
}

/* A client can make a server use up its descriptors. */
static void without_a_descriptor(void) {
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){20, 20}) == 0);
    while (dup(0) >= 0) {}
    char **own = map(MIB, 0);
    uintptr_t held[] = {hidden_freed_block(amount), hidden_freed_block(amount)};
    *own = SHOW(held[0]);
    spray_beside(held, 1, amount, searches);
    spawn(hold_on_the_stack, (void *)(held[1] = hidden_freed_block(amount)));
    while (!is_ready) sched_yield();
    spray_beside(held, 2, amount, searches);
    for (int descriptor = 0; descriptor < 20; descriptor++) CHECK(fcntl(descriptor, F_GETFD) >= 0);
}

/* Nobody supplies these pages, as while the thread that would is stopped. */
static void missing_pages(void) {
    char *pages = map(MIB, 0);
    *pages = 1;
    int faults = syscall(SYS_userfaultfd, 0);
    struct uffdio_register range = {{(uintptr_t)pages, MIB}, UFFDIO_REGISTER_MODE_MISSING};
    if (ioctl(faults, UFFDIO_API, &(struct uffdio_api){UFFD_API}) || ioctl(faults, UFFDIO_REGISTER, &range)) exit(77);
    filter_call(SYS_mincore, SECCOMP_RET_KILL_PROCESS);
    change_user();
    while (stats().sweeps < 2) churn(200, 2000);
    CHECK(stats().inexact_sweeps > 0);
}

MAIN(CASE(missing_pages), CASE(warm_blocks_wait_on_offer), CASE(after_realloc), CASE(after_refusals), CASE(after_the_limit_on_mappings), CASE(statistics),
     CASE(late_double_free), CASE(write_during_the_delay), CASE(write_after_sweeps), CASE(write_after_a_purge),
     CASE(large_blocks_wait_without_mappings), CASE(after_a_request_near_the_limit),
     CASE(refusals_at_the_limit), CASE(below_a_stack), CASE(write_and_free_a_few),
     CASE(much_referenced), CASE(large_blocks_wait_without_memory), CASE(within_the_limit), CASE(small_address_space),
     CASE(address_space_runs_out), CASE(threads_outrun_the_sweep), CASE(forks_during_sweeps),
     CASE(a_thread_does_not_stop), CASE(without_proc), CASE(inexact_until_input_ends), CASE(without_a_descriptor))
