/* Signal handlers that interrupt the allocator at every instruction, by x86-64's single steps. */
#include "common.h"

#include <errno.h>
#include <malloc.h>
#include <ucontext.h>

enum { TRAP_FLAG = 0x100 };

static volatile sig_atomic_t is_stepping, is_child;
static void (*interrupt)(void);
static volatile char *mark;
static long interruptions;

/* Stands in for a signal from outside, which would wait while it is blocked. */
static void on_step(int number, siginfo_t *info, void *argument) {
    ucontext_t *context = argument;
    int saved = errno;
    if (is_stepping && !sigismember(&context->uc_sigmask, SIGUSR1)) interruptions++, interrupt();
    context->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
    context->uc_mcontext.gregs[REG_EFL] |= is_stepping && !is_child ? TRAP_FLAG : 0;
    errno = saved;
}

static void start_stepping(void) { is_stepping = 1, raise(SIGTRAP); }

/* With `amount` 1, the block is the first of its size and needs a new view. */
static void step_through(void (*handler)(void)) {
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    churn(100, 1);
    mark = calloc(1, 1);
    char *stale = malloc(amount == 1 ? 1 : 100);
    free(stale);
    interrupt = handler;
    start_stepping();
    char *block = malloc(100);
    block[99] = 1;
    free(block);
    is_stepping = 0;
    CHECK(faults(block) && faults(stale) && ravelin_verify() == 0);
    CHECK(is_child || interruptions > 500);
}

static void fork_and_wait(void) {
    pid_t child = fork();
    if (child == 0) is_child = 1, *mark = 1;
    else CHECK(status_of(child) == 0 && *mark == 0);
}

static void forking(void) { step_through(fork_and_wait); }

/* As the handlers of `exit` do. */
static void use_heap(void) {
    static char *kept;
    char *grown = realloc(kept, 200);
    CHECK(grown && (!kept || *grown == 1));
    *(kept = grown) = 1;
}

static void allocating(void) { step_through(use_heap); }

static void tend_heap(void) {
    malloc_trim(0);
    CHECK(ravelin_verify() == 0);
}

static void tending(void) { step_through(tend_heap); }

MAIN(CASE(forking), CASE(allocating), CASE(tending))
