/* cliffs HABIT AMOUNT: repeats one habit on blocks of AMOUNT bytes, or in AMOUNT threads.
 * Prints the seconds that one repetition takes, and the peak of resident memory in KiB. */
#include "scaling.h"

#include <pthread.h>
#include <string.h>

enum { KIB = 1 << 10, MIB = 1 << 20, MOST_LIVE = 1 << 16, MOST_THREADS = 2000, WARM_UP = 48 };

/* The compiler must not see that a block is never read. */
static void *(*volatile allocate)(size_t) = malloc;
static void *(*volatile fill)(void *, int, size_t) = memset;

static size_t least(size_t one, size_t other) { return one < other ? one : other; }

static void *touched(void *block, size_t bytes) {
    if (!block) abort();
    return fill(block, 1, bytes);
}

static void filled(size_t size) { free(touched(allocate(size), size)); }
static void eighth(size_t size) { free(touched(allocate(size), size / 8)); }
static void head(size_t size) { free(touched(allocate(size), least(size, 64))); }
static void zeroed(size_t size) { free(touched(calloc(size, 1), least(size, 64))); }

static void aligned(size_t size, size_t alignment) {
    void *block;
    if (posix_memalign(&block, alignment, size)) abort();
    free(touched(block, size));
}

static void line_aligned(size_t size) { aligned(size, 64); }
static void page_aligned(size_t size) { aligned(size, 4 * KIB); }

static void *live[MOST_LIVE];

static size_t live_count(size_t size) { return least(MOST_LIVE, 16 * MIB / size + 2); }

static void replaced(size_t size) {
    static uint64_t state = 1;
    void **place = &live[below(&state, live_count(size))];
    free(*place);
    *place = touched(allocate(size), size);
}

static void in_waves(size_t size) {
    for (size_t index = 0; index < live_count(size); index++) live[index] = touched(allocate(size), size);
    for (size_t index = 0; index < live_count(size); index++) free(live[index]);
}

static void grown(size_t size, size_t step) {
    char *block = NULL;
    for (size_t now = 0, next; now < size; now = next) {
        next = step ? now + step : now ? 2 * now : 8;
        char *bigger = realloc(block, next);
        if (!bigger) abort();
        block = bigger;
        fill(block + now, 1, next - now);
    }
    free(block);
}

static void doubled(size_t size) { grown(size, 0); }
static void appended(size_t size) { grown(size, (size + 63) / 64); }

static void shrunk(size_t size) {
    size_t used = least(size / 2, 100);
    free(touched(realloc(touched(allocate(size), used), used), used));
}

/* Replaces some of 32 blocks, of 16 bytes to 4 KiB. */
static void work(uintptr_t seed, size_t replacements) {
    void *blocks[32] = {0};
    uint64_t state = seed * 0x9e3779b97f4a7c15u + 1;
    while (replacements--) {
        size_t size = (16 + below(&state, 16)) << below(&state, 8), index = below(&state, 32);
        free(blocks[index]);
        blocks[index] = touched(allocate(size), size);
    }
    for (size_t index = 0; index < 32; index++) free(blocks[index]);
}

static pthread_barrier_t barrier;
static size_t share;

static void *work_together(void *seed) {
    pthread_barrier_wait(&barrier);
    work((uintptr_t)seed, share);
    return NULL;
}

static void *work_then_wait(void *seed) {
    work((uintptr_t)seed, share);
    pthread_barrier_wait(&barrier);
    return NULL;
}

static void in_threads(size_t count, void *(*body)(void *)) {
    static pthread_t threads[MOST_THREADS];
    pthread_attr_t small_stack;
    if (count > MOST_THREADS || pthread_attr_init(&small_stack) || pthread_attr_setstacksize(&small_stack, 256 * KIB) ||
        pthread_barrier_init(&barrier, NULL, count))
        abort();
    share = 4000000 / count;
    for (uintptr_t index = 0; index < count; index++)
        if (pthread_create(&threads[index], &small_stack, body, (void *)index)) abort();
    for (size_t index = 0; index < count; index++) pthread_join(threads[index], NULL);
}

static void busy(size_t count) { in_threads(count, work_together); }
static void waiting(size_t count) { in_threads(count, work_then_wait); }

/* Doubles the repetitions until they fill 30 ms. */
static double steady_seconds(void (*habit)(size_t), size_t amount) {
    double start = seconds();
    for (int round = 0; round < WARM_UP && seconds() < start + 0.6; round++) habit(amount);
    for (long repetitions = 1;; repetitions *= 2) {
        start = seconds();
        for (long round = 0; round < repetitions; round++) habit(amount);
        if (seconds() > start + 0.03) return (seconds() - start) / repetitions;
    }
}

static long peak_kib(void) {
    char line[256];
    long peak = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (status && !peak && fgets(line, sizeof line, status)) sscanf(line, "VmHWM: %ld", &peak);
    if (status) fclose(status);
    return peak;
}

#define HABIT(name) {#name, name}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(size_t);
    } habits[] = {HABIT(filled),       HABIT(eighth),   HABIT(head),     HABIT(zeroed),  HABIT(line_aligned),
                  HABIT(page_aligned), HABIT(replaced), HABIT(in_waves), HABIT(doubled), HABIT(appended),
                  HABIT(shrunk),       HABIT(busy),     HABIT(waiting)};
    for (size_t index = 0; argc == 3 && index < sizeof habits / sizeof *habits; index++) {
        if (strcmp(argv[1], habits[index].name) != 0) continue;
        void (*habit)(size_t) = habits[index].run;
        size_t amount = strtoul(argv[2], NULL, 10);
        double start = seconds();
        double each = habit == busy || habit == waiting ? (habit(amount), seconds() - start) : steady_seconds(habit, amount);
        printf("%g %ld\n", each, peak_kib());
        return 0;
    }
    fputs("usage: cliffs HABIT AMOUNT\n", stderr);
    return 2;
}
