/* What the tests of the search for pointers share. They run under each profile that searches. */
#include "../trap/common.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* An address in this form is no pointer. */
#define HIDE(pointer) (~(uintptr_t)(pointer))
#define SHOW(hidden) ((char *)~(uintptr_t)(hidden))

/* Those that were exact. */
static inline size_t searches(void) {
    struct ravelin_stats now = stats();
    return now.trap_reclaims + now.sweeps - now.inexact_sweeps;
}

static inline void churn_through(size_t count) {
    for (size_t goal = searches() + count, rounds = 0; searches() < goal; churn(200, 2000)) CHECK(rounds++ < 2000 * count);
}

static __attribute__((noinline, unused)) void wipe_stack(void) {
    char junk[32768];
    explicit_bzero(junk, sizeof junk);
}

static __attribute__((noinline, unused)) uintptr_t hidden_freed_block(size_t size) {
    char *block = malloc(size);
    free(block);
    return HIDE(block);
}

/* Whether a new block has the memory of an old one. A trapped block has whole pages. */
static inline int meets(uintptr_t block, uintptr_t old, size_t size) {
    static int traps = -1;
    if (traps < 0) traps = strstr(getenv("RAVELIN_OPTIONS"), "profile=trap") != NULL;
    return traps && size < 4000 ? block / getpagesize() == old / getpagesize() : (size_t)labs(block - old) < size;
}

/* Allocates until a freed block without pointers has come back, in at least three searches. No `held` one may. */
static inline void spray_beside(const uintptr_t *held, size_t count, size_t size, size_t (*counter)(void)) {
    enum { FORGOTTEN = 8, BATCH = 64 };
    uintptr_t forgotten[FORGOTTEN], batch[BATCH];
    for (size_t i = 0; i < FORGOTTEN; i++) forgotten[i] = hidden_freed_block(size);
    wipe_stack();
    size_t first = counter(), came_back = 0;
    for (size_t round = 0; !came_back || counter() < first + 3; round++) {
        for (int often = 0; often < (size < 4000 ? 20 : 1); often++) {
            for (size_t i = 0; i < BATCH; i++) {
                batch[i] = HIDE(malloc(size));
                for (size_t place = 0; place < count; place++)
                    if (meets(batch[i], held[place], size)) fprintf(stderr, "place %zu\n", place), _exit(1);
                for (size_t old = 0; old < FORGOTTEN; old++) came_back |= meets(batch[i], forgotten[old], size);
            }
            for (size_t i = 0; i < BATCH; i++) free(SHOW(batch[i]));
        }
        /* Those of another call site, and large ones that have lost their memory, need never come back. */
        for (size_t i = 0; round % (size > 100000 ? 3 : 50) == 2 && i < FORGOTTEN; i += 2) forgotten[i] = batch[i * BATCH / FORGOTTEN + round % 8];
        CHECK(round < 20000 && counter() < first + 200);
    }
}

static inline void *map(size_t len, int flags) {
    void *pages = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    CHECK(pages != MAP_FAILED);
    return pages;
}

static inline void filter_call(int number, unsigned verdict) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, verdict),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) == 0);
}

/* After this the process may not open its page map. */
static inline void change_user(void) {
    CHECK((getuid() != 0 || setuid(65534) == 0) && prctl(PR_SET_DUMPABLE, 0) == 0);
    CHECK(access("/proc/self/pagemap", R_OK) != 0);
}

static inline void block_all_signals(void) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
}
