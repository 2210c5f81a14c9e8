/* Each freed block of `amount` bytes has one pointer to it, in another kind of place. */
#include "common.h"

#include <fcntl.h>

static char *global;
static __thread char *thread_local;
static uintptr_t held[32];
static size_t count;
static volatile int holders;

static __attribute__((noinline)) void keep_in(void *place, size_t offset, uintptr_t tag) {
    held[count] = hidden_freed_block(amount);
    *(volatile uintptr_t *)place = (uintptr_t)SHOW(held[count++]) + offset | tag << 56;
}

static void *hold_in_register(void *hidden) {
#ifdef __x86_64__
    __asm__ volatile("not %0; lock incl %1; 1: pause; jmp 1b" : "+r"(hidden), "+m"(holders));
#else
    __atomic_fetch_add(&holders, 1, __ATOMIC_SEQ_CST);
    __asm__ volatile("mvn %0, %0; 1: b 1b" : "+r"(hidden));
#endif
    return NULL;
}

static void *hold_in_vector(void *hidden) {
#ifdef __x86_64__
    __asm__ volatile("not %0; movq %0, %%xmm9; not %0; lock incl %1; 1: pause; jmp 1b" : "+r"(hidden), "+m"(holders)::"xmm9");
#else
    __atomic_fetch_add(&holders, 1, __ATOMIC_SEQ_CST);
    __asm__ volatile("mvn %0, %0; fmov d20, %0; mvn %0, %0; 1: b 1b" : "+r"(hidden)::"v20");
#endif
    return NULL;
}

static void *hold_with_signals_blocked(void *hidden) {
    block_all_signals();
    thread_local = SHOW(hidden);
    __atomic_fetch_add(&holders, 1, __ATOMIC_SEQ_CST);
    for (;;) pause();
}

static void hold_in_threads(void) {
    void *(*ways[])(void *) = {hold_in_register, hold_in_vector, hold_with_signals_blocked};
    for (int i = 0; i < 3; i++) spawn(ways[i], (void *)(held[count++] = hidden_freed_block(amount)));
    while (holders < 3) sched_yield();
}

static void keep_in_memory(char **on_stack) {
    size_t page = getpagesize();
    char **small = malloc(8), **medium = malloc(50000), **large = malloc(3 << 20), *own = map(3 * page, 0);
    char **file = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE, open("/proc/self/exe", O_RDONLY), 0);
    void *places[] = {&global, &thread_local, on_stack, small, medium + 6249, large + 200000, own, file, sbrk(page)};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) keep_in((void *)((uintptr_t)places[i] + 7 & ~7ul), 0, 0);
    keep_in(own + 8, amount, 0);
    keep_in(own + 16, 0, 0xb4);
    keep_in(own + page, 0, 0);
    keep_in(own + 2 * page, 0, 0);
    CHECK(mprotect(own + page, page, PROT_READ) == 0 && mprotect(own + 2 * page, page, PROT_NONE) == 0);
}

static void everywhere(void) {
    char *on_stack, *closed = aligned_alloc(getpagesize(), 2 * getpagesize());
    keep_in_memory(&on_stack);
    keep_in(closed, 0, 0);
    CHECK(mprotect(closed, getpagesize(), PROT_NONE) == 0);
    char *keyed = map(getpagesize(), 0);
    keep_in(keyed, 0, 0);
    int key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
    CHECK(key < 0 || pkey_mprotect(keyed, getpagesize(), PROT_READ | PROT_WRITE, key) == 0);
    hold_in_threads();
    spray_beside(held, count, amount, searches);
    CHECK(faults(closed));
}

/* As before Linux 6.7. */
static void without_the_scan_of_the_page_map(void) {
    filter_call(SYS_ioctl, SECCOMP_RET_ERRNO | ENOTTY);
    everywhere();
}

static void as_another_user(void) {
    char *on_stack;
    keep_in_memory(&on_stack);
    change_user();
    hold_in_threads();
    spray_beside(held, count, amount, searches);
}

static void as_another_user_in_a_service(void) {
    filter_call(SYS_mincore, SECCOMP_RET_KILL_PROCESS);
    CHECK(mmap(NULL, 100ul << 30, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    as_another_user();
}

static void in_a_reservation(void) {
    char *reserved = map(300ul << 30, MAP_NORESERVE);
    keep_in(reserved + (170ul << 30), 0, 0);
    spray_beside(held, count, amount, searches);
    CHECK(figure("/proc/self/status", "VmPTE:") < 20 << 10);
}

static void in_a_reservation_of_another_user(void) {
    char *reserved = map(20ul << 30, MAP_NORESERVE);
    keep_in(reserved + (7ul << 30), 0, 0);
    change_user();
    spray_beside(held, count, amount, searches);
    CHECK(figure("/proc/self/status", "VmPTE:") < 20 << 10);
}

static void beside_a_reservation_on_an_old_kernel(void) {
    filter_call(SYS_ioctl, SECCOMP_RET_ERRNO | ENOTTY);
    CHECK(mmap(NULL, 1ul << 40, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED);
    long before = figure("/proc/self/io", "rchar:");
    churn_through(1);
    CHECK(figure("/proc/self/io", "rchar:") - before < 100 << 20);
}

static _Atomic(char *) *ends[2];
static volatile size_t moves;

/* The pointer is in one place at a time, and a pass takes long from one to the other. */
static void *juggle(void *unused) {
    for (;; moves++) {
        atomic_store(ends[1], atomic_exchange(ends[0], NULL));
        atomic_store(ends[0], atomic_exchange(ends[1], NULL));
    }
    return unused;
}

static void on_the_move(void) {
    char *wide = memset(map(8 << 20, 0), 1, 8 << 20);
    ends[0] = (void *)wide, ends[1] = (void *)(wide + (8 << 20) - 8);
    keep_in(ends[0], 0, 0);
    spawn(juggle, NULL);
    while (!moves) sched_yield();
    size_t before = moves;
    spray_beside(held, count, amount, searches);
    CHECK(moves > before);
}

static void after_fork(void) {
    char *on_stack;
    keep_in_memory(&on_stack);
    size_t in_memory = count;
    hold_in_threads();
    churn_through(1);
    pid_t child = fork();
    spray_beside(held, child ? count : in_memory, amount, searches);
    if (child == 0) _exit(0);
    CHECK(status_of(child) == 0);
}

MAIN(CASE(everywhere), CASE(without_the_scan_of_the_page_map), CASE(as_another_user), CASE(as_another_user_in_a_service),
     CASE(in_a_reservation), CASE(in_a_reservation_of_another_user), CASE(on_the_move), CASE(after_fork),
     CASE(beside_a_reservation_on_an_old_kernel))
