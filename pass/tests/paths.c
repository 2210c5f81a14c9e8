// The tokens of an instrumented C program.
#include "recorder.h"

#include <malloc.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>

enum { WINDOW = 8 };

void *xmalloc(size_t size);

static NOINLINE uint64_t allocate(void) { return token_of(xmalloc(32)); }
static NOINLINE uint64_t allocate_deeper(void) { return allocate(); }

static void every_function_takes_a_token(void) {
    void *block;
    CHECK(token_of(malloc(1)) != NO_TOKEN);
    CHECK(token_of(calloc(2, 3)) != NO_TOKEN);
    CHECK(token_of(reallocarray(NULL, 2, 3)) != NO_TOKEN);
    CHECK(token_of(aligned_alloc(64, 64)) != NO_TOKEN);
    CHECK(token_of(memalign(64, 1)) != NO_TOKEN);
    CHECK(token_of(valloc(1)) != NO_TOKEN);
    CHECK(token_of(pvalloc(1)) != NO_TOKEN);
    CHECK(posix_memalign(&block, 4096, 1) == 0 && opaque((uintptr_t)block) % 4096 == 0);
    CHECK(token_of(block) != NO_TOKEN);
    block = realloc(strdup("kept"), 100);
    CHECK(strcmp(block, "kept") == 0 && token_of(block) != NO_TOKEN);
    CHECK(distinct_tokens() == 9);
}

static void pointers_to_malloc_and_libraries_have_none(void) {
    void *(*volatile pointer)(size_t) = malloc;
    CHECK(token_of(pointer(1)) == NO_TOKEN);
    CHECK(token_of(strdup("text")) == NO_TOKEN);
}

static void callers_of_a_wrapper_differ_and_rounds_of_a_loop_do_not(void) {
    REPEAT(round, 100) {
        allocate();
        allocate();
        allocate_deeper();
        allocate_deeper();
    }
    CHECK(distinct_tokens() == 4);
}

static NOINLINE void *either(int which) {
    if (which)
        return malloc(32);
    else
        return malloc(32);
}

static void arms_of_a_branch_differ(void) {
    REPEAT(round, 2) token_of(either(opaque(round)));
    CHECK(distinct_tokens() == 2);
}

static uint64_t first_target(void) { return allocate(); }
static uint64_t second_target(void) { return allocate(); }

static void indirect_calls_differ_by_site_and_target(void) {
    static uint64_t (*volatile targets[])(void) = {first_target, second_target};
    REPEAT(round, 100) {
        targets[round % 2]();
        targets[round % 2]();
        first_target();
        second_target();
    }
    CHECK(distinct_tokens() == 6);
}

static NOINLINE void descend(int depth) {
    token_of(malloc(32));
    if (depth > 0)
        descend(depth - 1);
    opaque(0);
}

static NOINLINE void branch(int depth) {
    if (depth == 0) {
        token_of(malloc(32));
        return;
    }
    branch(depth - 1);
    branch(depth - 1);
    opaque(0);
}

static void recursion_has_few_tokens(void) {
    descend(opaque(5000));
    CHECK(distinct_tokens() == 1 + WINDOW);
    branch(opaque(14));
    size_t count = distinct_tokens();
    // Two calls share the 8 bits that remain of them at the window's far end once in 256 builds.
    CHECK(count == 1 << WINDOW || count == 1 << (WINDOW - 1));
}

static int tail_calls(int left) {
    static int (*volatile next)(int) = tail_calls;
    if (left == 0)
        return allocate() != NO_TOKEN;
    __attribute__((musttail)) return next(left - 1);
}

static void guaranteed_tail_calls_stay(void) { CHECK(tail_calls(opaque(10000000))); }

static jmp_buf handler;

static NOINLINE void jump_from(int depth) {
    if (depth == 0)
        longjmp(handler, 1);
    if (depth > 0)
        jump_from(depth - 1);
    opaque(0);
}

static void longjmp_restores(void) {
    for (volatile int round = -1; round < 100; round++) {
        if (!setjmp(handler))
            jump_from(round);
        allocate();
    }
    CHECK(distinct_tokens() == 1);
}

static void allocate_in_callback(int round) {
    (void)round;
    allocate();
}

static void callbacks_differ_by_who_called_the_library(void) {
    library_repeat(allocate_in_callback, 100);
    library_repeat(allocate_in_callback, 100);
    CHECK(distinct_tokens() == 2);
}

static int reentries;

static void reenter_library(int round) {
    allocate_in_callback(round);
    if (++reentries < 1000)
        library_repeat(reenter_library, 1);
}

static void jump_into_library(int round) {
    allocate_in_callback(round);
    library_jump();
}

static void cycles_through_a_library_have_few_tokens(void) {
    library_repeat(reenter_library, 1);
    CHECK(distinct_tokens() <= 1 + WINDOW);
    library_repeat_catching_jumps(jump_into_library, 1000);
    CHECK(distinct_tokens() <= 1 + WINDOW);
}

static void *allocate_in_thread(void *unused) {
    REPEAT(round, 100000) {
        allocate();
        allocate_deeper();
    }
    return unused;
}

static void threads_keep_their_own_context(void) {
    pthread_t threads[4];
    REPEAT(index, 4) CHECK(pthread_create(&threads[index], NULL, allocate_in_thread, NULL) == 0);
    REPEAT(index, 4) CHECK(pthread_join(threads[index], NULL) == 0);
    CHECK(distinct_tokens() == 2);
}

static volatile sig_atomic_t signals;

static void on_signal(int number) {
    (void)number;
    library_repeat(allocate_in_callback, 0);
    signals++;
}

static void signals_leave_the_context_as_it_was(void) {
    signal(SIGALRM, on_signal);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    while (signals < 1000)
        allocate_deeper();
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    CHECK(distinct_tokens() <= 2); // The optimiser may peel the first round.
}

int main(void) {
    CHECK((token_of(malloc(1)) & 1) == 0);
    REPEAT(round, 2) CHECK((token_of(malloc(1)) & 1) == 1);

    static void (*const tests[])(void) = {
        every_function_takes_a_token,
        pointers_to_malloc_and_libraries_have_none,
        callers_of_a_wrapper_differ_and_rounds_of_a_loop_do_not,
        arms_of_a_branch_differ,
        indirect_calls_differ_by_site_and_target,
        recursion_has_few_tokens,
        guaranteed_tail_calls_stay,
        longjmp_restores,
        callbacks_differ_by_who_called_the_library,
        cycles_through_a_library_have_few_tokens,
        threads_keep_their_own_context,
        signals_leave_the_context_as_it_was,
    };
    REPEAT(index, (int)(sizeof tests / sizeof *tests)) {
        distinct_tokens();
        tests[index]();
    }
}
