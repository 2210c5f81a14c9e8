/* Programs with SIGSEGV handlers of their own, installed after the allocator's. */
#include "common.h"

#include <setjmp.h>

enum { HANDLED = 42 };

static struct sigaction earlier;
static sigjmp_buf recovery;
static char *volatile nowhere;

static void exit_handled(int number) { _exit(number == SIGSEGV ? HANDLED : 1); }

static void recover(int number) { siglongjmp(recovery, number); }

static void chain(int number, siginfo_t *info, void *context) {
    write(STDOUT_FILENO, "chaining\n", 9);
    earlier.sa_sigaction(number, info, context);
}

static void install(void (*handler)(int), int flags) {
    churn(1, amount);
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    CHECK(sigaction(SIGSEGV, &action, &earlier) == 0 && earlier.sa_handler != SIG_DFL);
    churn(1, amount);
}

static void use_after_free(void) {
    char *block = malloc(amount);
    free(block);
    block[5] = 1;
}

static void null_without_handler(void) {
    churn(1, amount);
    *nowhere = 1;
}

static void sent_signal(void) {
    churn(1, amount);
    raise(SIGSEGV);
}

static void null_with_handler(void) {
    install(exit_handled, 0);
    *nowhere = 1;
}

static void bug_with_handler(void) {
    install(exit_handled, 0);
    use_after_free();
}

static void chaining_back(void) {
    install((void (*)(int))(void (*)(void))chain, SA_SIGINFO);
    *nowhere = 1;
}

/* As a runtime does that makes sure, now and then, that its handler is still in place. */
static void assert_handler(void) {
    struct sigaction found, action = {.sa_sigaction = chain, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(SIGSEGV, &action, &found) == 0);
    if (found.sa_sigaction != chain) earlier = found;
    churn(1, amount);
}

static void installed_twice(void) {
    install(recover, 0);
    assert_handler();
    assert_handler();
    for (int round = 0; round < 2; round++)
        if (sigsetjmp(recovery, 1) == 0) *nowhere = 1;
}

/* As a garbage collector does. */
static void own_protection(void) {
    install(recover, 0);
    char *page = valloc(getpagesize());
    CHECK(mprotect(page, getpagesize(), PROT_NONE) == 0);
    if (sigsetjmp(recovery, 1) == 0) *page = 1, _exit(1);
    while (stats().trap_reclaims + stats().guarded_blocks == 0) churn(100, 40);
}

static void use_alternate_stack(void) {
    size_t page = getpagesize(), size = (sysconf(_SC_MINSIGSTKSZ) + 8192) / page * page;
    char *stack = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(stack, page, PROT_NONE) == 0);
    CHECK(sigaltstack(&(stack_t){.ss_sp = stack + page, .ss_size = size}, NULL) == 0);
    install(exit_handled, SA_ONSTACK);
}

static int recurse(const volatile char *above) {
    volatile char frame[1000] = {*above};
    return frame[0] == 0 ? recurse(frame) + 1 : 0;
}

static void stack_overflow(void) {
    use_alternate_stack();
    recurse("");
}

static void bug_on_alternate_stack(void) {
    use_alternate_stack();
    use_after_free();
}

static _Thread_local int pauses_at_change;
static pthread_barrier_t meeting;

int __sigaction(int, const struct sigaction *, struct sigaction *);

/* Ravelin's calls come here too. */
int sigaction(int number, const struct sigaction *action, struct sigaction *old) {
    if (action && pauses_at_change) {
        pauses_at_change = 0;
        pthread_barrier_wait(&meeting);
        pthread_barrier_wait(&meeting);
    }
    return __sigaction(number, action, old);
}

static void *displace_and_pause(void *unused) {
    signal(SIGSEGV, exit_handled);
    pauses_at_change = 1;
    churn(1, amount);
    CHECK(!pauses_at_change);
    return unused;
}

/* The fork comes while another thread is about to put Ravelin's handler in front again. */
static void bug_in_child_of_a_change(void) {
    churn(1, amount);
    pthread_barrier_init(&meeting, NULL, 2);
    pthread_t thread = spawn(displace_and_pause, NULL);
    pthread_barrier_wait(&meeting);
    pid_t child = fork();
    if (child == 0) use_after_free(), _exit(0);
    pthread_barrier_wait(&meeting);
    pthread_join(thread, NULL);
    CHECK(WTERMSIG(status_of(child)) == SIGABRT);
}

MAIN(CASE(use_after_free), CASE(null_without_handler), CASE(sent_signal), CASE(null_with_handler),
     CASE(bug_with_handler), CASE(chaining_back), CASE(own_protection), CASE(stack_overflow),
     CASE(bug_on_alternate_stack), CASE(installed_twice), CASE(bug_in_child_of_a_change))
