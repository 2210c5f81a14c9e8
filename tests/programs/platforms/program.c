// Run on every platform: `program correct`, or `program BUG SIZE` to commit one heap bug.
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "line %d: %s\n", __LINE__, #condition); \
            _exit(1); \
        } \
    } while (0)

// musl has none, so a program that gets Ravelin by preloading must link without it.
int malloc_trim(size_t) __attribute__((weak));

enum { THREADS = 3, PLACES = 256, STEPS = 3000 };

// Threads swap blocks through these, so most are freed by a thread that did not make them.
static unsigned char *places[PLACES];

static size_t random_size(unsigned *seed) {
    int bits = rand_r(seed) % 200 ? 4 + rand_r(seed) % 9 : 14 + rand_r(seed) % 9;
    return 1 + (size_t)rand_r(seed) % ((size_t)1 << bits);
}

static int is_filled(const unsigned char *block, size_t size, unsigned char byte) {
    return block[0] == byte && memcmp(block, block + 1, size - 1) == 0;
}

static unsigned char *make_or_resize(unsigned char *old, size_t size, unsigned *seed) {
    size_t old_size = malloc_usable_size(old), align = (size_t)16 << rand_r(seed) % 14;
    CHECK(!old || is_filled(old, old_size, (unsigned char)old_size));
    if (old && rand_r(seed) % 2) {
        unsigned char *block = realloc(old, size);
        CHECK(block && is_filled(block, size < old_size ? size : old_size, (unsigned char)old_size));
        return block;
    }
    free(old);
    if (rand_r(seed) % 16) {
        unsigned char *block = calloc(1, size);
        CHECK(block && is_filled(block, size, 0));
        return block;
    }
    void *block;
    CHECK(posix_memalign(&block, align, size) == 0 && (uintptr_t)block % align == 0);
    return block;
}

static void *churn(void *argument) {
    unsigned seed = (unsigned)(uintptr_t)argument;
    for (int step = 0; step < STEPS; step++) {
        unsigned char **place = &places[rand_r(&seed) % PLACES];
        size_t size = random_size(&seed);
        unsigned char *block = make_or_resize(__atomic_exchange_n(place, NULL, __ATOMIC_ACQ_REL), size, &seed);
        CHECK(malloc_usable_size(block) == size);
        memset(block, (unsigned char)size, size);
        free(__atomic_exchange_n(place, block, __ATOMIC_ACQ_REL));
        if (step % 1000 == 999)
            malloc_trim(0);
    }
    return NULL;
}

// The exact usable size shows that libc's own calls reach Ravelin too.
static void use_libc(void) {
    char *copy = strdup("eleven long");
    CHECK(malloc_usable_size(copy) == 12);
    free(copy);
    void *page = valloc(1);
    CHECK(page && (uintptr_t)page % (uintptr_t)getpagesize() == 0);
    free(page);
}

static void correct(void) {
    use_libc();
    pthread_t threads[THREADS];
    // qemu 7.2 loses memory tags when two threads are the first to touch a page.
    const char *options = getenv("RAVELIN_OPTIONS");
    uintptr_t at_once = options && strstr(options, "tagging=") ? 1 : THREADS;
    for (uintptr_t first = 0; first < THREADS; first += at_once) {
        for (uintptr_t index = first; index < first + at_once; index++)
            CHECK(pthread_create(&threads[index], NULL, churn, (void *)index) == 0);
        for (uintptr_t index = first; index < first + at_once; index++)
            pthread_join(threads[index], NULL);
    }
    pid_t child = fork();
    churn((void *)THREADS);
    if (child == 0)
        _exit(0);
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    printf("correct with %d-byte pages\n", getpagesize());
}

static void commit(const char *bug, size_t size) {
    // Gives the thread a cache, so that the bug meets the fast path.
    for (int round = 0; round < 100; round++)
        free(malloc(size));
    char *block = malloc(size);
    if (!strcmp(bug, "overflow"))
        block[size] = 'x';
    if (!strcmp(bug, "underflow"))
        block[-1] = 'x';
    if (!strcmp(bug, "overrun"))
        for (volatile char *at = block; at < block + size + 2 * getpagesize(); at++)
            (void)*at;
    free(block + (strcmp(bug, "interior") ? 0 : 16));
    if (!strcmp(bug, "twice"))
        free(block);
    if (!strcmp(bug, "stale")) {
        block[size / 2] = 'x';
        for (int round = 0; round < 100000; round++)
            free(malloc(size));
    }
}

int main(int count, char **arguments) {
    if (count == 3)
        commit(arguments[1], strtoul(arguments[2], NULL, 0));
    else
        correct();
    return 0;
}
