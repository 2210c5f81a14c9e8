/* fork() in a busy process. Linked with forks_library.c, whose constructor runs before main(). */
#define _GNU_SOURCE
#include "../race.h"
#include "gauge.h"

#include <malloc.h>
#include <stdatomic.h>
#include <stdint.h>

size_t ravelin_verify(void) __attribute__((weak));
void with_library_lock(void (*work)(void));
extern int library_handler_calls;

static atomic_int stop;
static int forks;

static void *use_heap(void *unused) { return churn(100), unused; }

static void fork_beside(void *(*first)(void *), void *(*second)(void *), int times) {
    pthread_t threads[] = {spawn(first, NULL, MIB), spawn(second, NULL, MIB)};
    /* The handler that is registered last runs first. */
    CHECK(pthread_atfork(look_for_window, NULL, NULL) == 0);
    for (forks = 0; forks < times || (meetings < times / 2 && forks < 50 * times); forks++) {
        pid_t child = fork();
        if (child == 0) {
            alarm(150);
            pthread_join(spawn(use_heap, NULL, MIB), NULL);
            fflush(NULL);
            malloc_trim(0);
            _exit(ravelin_verify() != 0);
        }
        reap(child);
    }
    stop = 1;
    CHECK(meetings >= times / 2);
    for (size_t i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
}

static void *allocates(void *unused) {
    while (!stop) IN_WINDOW(churn(300), malloc_trim(0));
    return unused;
}

static void *starts_threads(void *unused) {
    while (!stop) pthread_join(spawn(use_heap, NULL, MIB), NULL);
    return unused;
}

static void among_threads(void) { fork_beside(allocates, starts_threads, 60); }

/* A large block takes a lock of the heap. The pause lets a fork begin first. */
static void allocate_late(void) { IN_WINDOW(usleep(1000)), free(malloc(2 * MIB)); }

static void *allocates_under_the_lock(void *unused) {
    while (!stop) with_library_lock(allocate_late), usleep(200);
    return unused;
}

static void allocate_in_handler(void) { churn(100); }

static void with_handlers_from_before_and_after(void) {
    CHECK(pthread_atfork(allocate_in_handler, allocate_in_handler, allocate_in_handler) == 0);
    fork_beside(allocates_under_the_lock, allocates_under_the_lock, 10);
    CHECK(library_handler_calls == 2 * forks);
}

/* As getline() does. */
static void *allocates_under_a_stream_lock(void *unused) {
    while (!stop) flockfile(stdout), allocate_late(), funlockfile(stdout), usleep(200);
    return unused;
}

static void *flushes_all_streams(void *unused) {
    while (!stop) fflush(NULL), usleep(100);
    return unused;
}

static void among_streams(void) { fork_beside(allocates_under_a_stream_lock, flushes_all_streams, 200); }

static void *opens_a_stream(void *unused) { return fclose(fopen("/dev/null", "r")), unused; }

static void streams_work_after_a_fork_without_threads(void) {
    pid_t child = fork();
    alarm(150);
    pthread_join(spawn(opens_a_stream, NULL, MIB), NULL);
    if (child != 0) reap(child);
}

static void children_draw_other_addresses(void) {
    enum { DRAWS = 32, PROCESSES = 3 };
    const size_t sizes[] = {40, 100000, 2 * MIB};
    uintptr_t drawn[PROCESSES][COUNT(sizes)][DRAWS];
    int ends[2];
    CHECK(pipe(ends) == 0);
    churn(1000);
    for (int process = 0; process < PROCESSES; process++) {
        int is_child = process < PROCESSES - 1;
        pid_t child = is_child ? fork() : 0;
        if (child != 0) {
            reap(child);
            CHECK(read(ends[0], drawn[process], sizeof *drawn) == sizeof *drawn);
            continue;
        }
        for (size_t i = 0; i < COUNT(sizes) * DRAWS; i++)
            drawn[process][i / DRAWS][i % DRAWS] = (uintptr_t)malloc(sizes[i / DRAWS]);
        if (is_child) _exit(write(ends[1], drawn[process], sizeof *drawn) != sizeof *drawn);
    }
    for (int one = 0; one < PROCESSES; one++) {
        for (size_t size = 0; size < COUNT(sizes); size++) {
            int same = 0;
            for (int i = 0; i < DRAWS; i++) same += drawn[one][size][i] == drawn[(one + 1) % PROCESSES][size][i];
            AT_MOST(same, DRAWS / 2);
        }
    }
}

// The next slot of a busy class is drawn one call early. One call site serves all rounds, for `typed`.
static void children_do_not_inherit_the_next_slot(void) {
    enum { SIZES = 16, WARM_ROUNDS = 1000 };
    uintptr_t own[SIZES], childs[SIZES];
    int ends[2], same = 0;
    pid_t child = -1;
    CHECK(pipe(ends) == 0);
    for (volatile int round = 0; round <= WARM_ROUNDS; round++) {
        if (round == WARM_ROUNDS) child = fork();
        for (volatile int i = 0; i < SIZES; i++) free((void *)(own[i] = (uintptr_t)malloc(24 + 16 * i)));
    }
    if (child == 0) _exit(write(ends[1], own, sizeof own) != sizeof own);
    reap(child);
    CHECK(read(ends[0], childs, sizeof childs) == sizeof childs);
    for (int i = 0; i < SIZES; i++) same += labs((long)(own[i] - childs[i])) < 24 + 16 * i;
    AT_MOST(same, SIZES / 2);
}

CASES(CASE(among_threads), CASE(with_handlers_from_before_and_after), CASE(among_streams),
      CASE(streams_work_after_a_fork_without_threads), CASE(children_draw_other_addresses),
      CASE(children_do_not_inherit_the_next_slot))
