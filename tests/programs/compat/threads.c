/* Threads that come, go, wait and hand blocks to each other. */
#define _GNU_SOURCE
#include "gauge.h"

#include <limits.h>
#include <malloc.h>
#include <semaphore.h>

static pthread_key_t keys[40];

/* Sets its key again, so it runs in every round of destructors, also after the allocator's own. */
static void late_destructor(void *block) {
    free(block);
    churn(20);
    static __thread int rounds;
    if (++rounds < PTHREAD_DESTRUCTOR_ITERATIONS) pthread_setspecific(keys[COUNT(keys) - 1], malloc(10));
}

static void *leaves_work_for_its_exit(void *calls) {
    /* libc frees this text, and the table for high keys, after the last destructor. */
    CHECK(strerror(12345));
    CHECK(pthread_setspecific(keys[COUNT(keys) - 1], malloc(10)) == 0);
    for (long i = 0; i < (long)calls; i++) free(filled(16 + i % 3 * 100));
    return NULL;
}

static void run_in_turn(void *(*work)(void *), long count) {
    while (count--) pthread_join(spawn(work, (void *)(count % 4 * 60), 256 * KIB), NULL);
}

static void does_not_grow(void *(*work)(void *), long count) {
    run_in_turn(work, count / 10);
    long before = resident(), space = address_space();
    run_in_turn(work, count);
    AT_MOST(resident() - before, 2 * MIB);
    AT_MOST(address_space() - space, 16 * MIB);
}

static void allocate_after_their_destructors(void) {
    for (size_t i = 0; i < COUNT(keys); i++) CHECK(pthread_key_create(&keys[i], late_destructor) == 0);
    does_not_grow(leaves_work_for_its_exit, 500);
}

/* Its last run comes after the allocator's last chance to learn that the thread ends. */
static void allocates_in_the_last_round(void *round) {
    if ((long)round < PTHREAD_DESTRUCTOR_ITERATIONS) return (void)pthread_setspecific(keys[0], (char *)round + 1);
    for (int i = 0; i < 200; i++) free(filled(100));
}

static void *only_exits(void *unused) { return pthread_setspecific(keys[0], (void *)1), unused; }

static void allocate_first_in_their_last_destructor(void) {
    CHECK(pthread_key_create(&keys[0], allocates_in_the_last_round) == 0);
    does_not_grow(only_exits, 2000);
}

static void *works_briefly(void *calls) {
    for (long i = 0; i < (long)calls; i++) free(filled(16 + i % 3 * 100));
    return NULL;
}

static void exit_by_the_ten_thousand(void) { does_not_grow(works_briefly, 10000); }

static pthread_barrier_t barrier;

static void *idles(void *blocks) {
    for (long i = 0; i < (long)blocks; i++) free(filled(16 << i % 8));
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return NULL;
}

static long cost_of_idle_threads(long blocks) {
    static pthread_t threads[1000];
    long before = resident();
    pthread_barrier_init(&barrier, NULL, COUNT(threads) + 1);
    for (size_t i = 0; i < COUNT(threads); i++) threads[i] = spawn(idles, (void *)blocks, 256 * KIB);
    pthread_barrier_wait(&barrier);
    long each = (resident() - before) / (long)COUNT(threads);
    pthread_barrier_wait(&barrier);
    for (size_t i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
    return each;
}

static void idle_by_the_thousand(void) {
    long bare = cost_of_idle_threads(0);
    AT_MOST(cost_of_idle_threads(80) - bare, 24 * KIB);
}

static void *uses_every_path(void *unused) {
    churn(2000);
    CHECK(!malloc(LONG_MAX / 65536) && malloc_trim(0) == 1);
    return unused;
}

static void *frees_twice(void *block) { return free(block), free(block), NULL; }

static void run_on_the_smallest_stack(void) { pthread_join(spawn(uses_every_path, NULL, PTHREAD_STACK_MIN), NULL); }
static void report_on_the_smallest_stack(void) { pthread_join(spawn(frees_twice, malloc(8), PTHREAD_STACK_MIN), NULL); }

static void *parcel[2000];
static sem_t full, empty;

static void *consumes(void *unused) {
    for (;;) {
        sem_wait(&full);
        for (size_t i = 0; i < COUNT(parcel); i++) free(parcel[i]);
        sem_post(&empty);
    }
    return unused;
}

static void produce(int parcels) {
    while (parcels--) {
        for (size_t i = 0; i < COUNT(parcel); i++) parcel[i] = filled(16 + i % 500);
        sem_post(&full);
        sem_wait(&empty);
    }
}

static void produce_and_consume(void) {
    sem_init(&full, 0, 0), sem_init(&empty, 0, 0);
    spawn(consumes, NULL, MIB);
    produce(50);
    long before = resident();
    produce(500);
    AT_MOST(resident() - before, 4 * MIB);
}

CASES(CASE(allocate_first_in_their_last_destructor),
      CASE(allocate_after_their_destructors), CASE(exit_by_the_ten_thousand), CASE(idle_by_the_thousand),
      CASE(run_on_the_smallest_stack), CASE(report_on_the_smallest_stack), CASE(produce_and_consume))
