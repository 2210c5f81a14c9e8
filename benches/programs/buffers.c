/* buffers HABIT: one habit of big buffers, of a kind that users of jemalloc and mimalloc have reported as slow.
 * Prints the seconds that it took, and those of its slowest call to the allocator. Without a habit it lists them. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* The compiler must not see that a block is never read. */
static void *(*volatile fill)(void *, int, size_t) = memset;
static _Thread_local double began, slowest;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void begin(void) { began = now(); }

static void *ended(void *block) {
    double took = now() - began;
    if (took > slowest) slowest = took;
    if (!block) abort();
    return fill(block, 0, 0);
}

#define TIMED(call) (begin(), ended(call))

static void release(void *block) { TIMED((free(block), &began)); }
static void *filled(size_t size, int byte) { return fill(TIMED(malloc(size)), byte, size); }

/* Scratch space is asked for in ever greater sizes, and not used. */
static void rising(void) {
    for (size_t size = 200 * KIB; size < 40 * MIB; size += 4 * KIB) release(TIMED(malloc(size)));
}

/* A table for the worst case, which stays empty. */
static void empty_table(void) {
    for (int round = 0; round < 1000; round++) release(TIMED(calloc(1000, 1000 * 1000)));
}

/* A function returns a new, value-initialised vector each time. */
static void returned_vector(void) {
    for (int round = 0; round < 40; round++) release(filled(32 * MIB, 0));
}

/* A serialiser makes room for one field at a time. */
static void field_by_field(void) {
    long *fields = NULL;
    for (size_t count = 1; count < 1000000; count++) (fields = TIMED(realloc(fields, count * sizeof *fields)))[count - 1] = 1;
    release(fields);
}

/* A buffer for a reply that does not come. */
static void unused(void) {
    for (int round = 0; round < 30000; round++) release(TIMED(malloc(2 * MIB)));
}

/* A request's buffer is cleared, and a quarter of it is then written. */
static void cleared(void) {
    for (int round = 0; round < 80; round++) release(fill(filled(15 * MIB, 0), 1, 15 * MIB / 4));
}

/* A vector doubles, and each new half is written. */
static void doubled(void) {
    for (int round = 0; round < 2; round++) {
        char *vector = NULL;
        for (size_t old = 0, size = 4; size <= 256 * MIB; old = size, size *= 2)
            fill((vector = TIMED(realloc(vector, size))) + old, 1, size - old);
        release(vector);
    }
}

/* Buffers are aligned in the hope of a huge page. */
static void huge_aligned(void) {
    for (int round = 0; round < 400; round++) release(fill(TIMED(aligned_alloc(2 * MIB, 2 * MIB)), 1, 2 * MIB));
}

/* A store takes in values of a megabyte, and keeps them. */
static void stored(void) {
    for (int value = 0; value < 400; value++) filled(1000000, 1);
}

static int queue[2], replies[2];

static void *consume(void *nothing) {
    for (void *block; read(queue[0], &block, sizeof block) == sizeof block && write(replies[1], "", 1) == 1;) free(block);
    return nothing;
}

/* One thread fills buffers, and another frees them. */
static void handed_over(void) {
    pthread_t consumer;
    if (pipe(queue) || pipe(replies) || pthread_create(&consumer, NULL, consume, NULL)) abort();
    for (int round = 0; round < 1500; round++) {
        char reply, *block = filled(2 * MIB + 1, 1);
        if (write(queue[1], &block, sizeof block) != sizeof block || read(replies[0], &reply, 1) != 1) abort();
    }
    close(queue[1]);
    pthread_join(consumer, NULL);
}

/* Small blocks by the million, whose class soon gets huge pages. */
static void small_blocks(void) {
    for (int block = 0; block < 1000000; block++) filled(200, 1);
}

int main(int count, char **arguments) {
#define HABIT(name) {#name, name}
    static const struct {
        const char *name;
        void (*run)(void);
    } habits[] = {HABIT(rising), HABIT(empty_table),  HABIT(returned_vector), HABIT(field_by_field),
                  HABIT(unused), HABIT(cleared),      HABIT(doubled),         HABIT(huge_aligned),
                  HABIT(stored), HABIT(handed_over),  HABIT(small_blocks)};
    for (size_t index = 0; index < sizeof habits / sizeof *habits; index++) {
        if (count < 2) {
            puts(habits[index].name);
        } else if (strcmp(arguments[1], habits[index].name) == 0) {
            double start = now();
            habits[index].run();
            printf("%f %f\n", now() - start, slowest);
            return 0;
        }
    }
    return count < 2 ? 0 : 2;
}
