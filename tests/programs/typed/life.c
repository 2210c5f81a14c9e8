/* Pools through threads, forks, peaks and unloaded code: `life CASE [LIBRARY...]`. */
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <ravelin.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spray.h"

static char **libraries;

static struct ravelin_stats stats(void) {
    struct ravelin_stats stats = {.size = sizeof stats};
    CHECK(ravelin_get_stats(&stats) == 0);
    return stats;
}

static int is_resident(void *address) {
    unsigned char resident;
    CHECK(mincore((void *)((uintptr_t)address & -(uintptr_t)getpagesize()), 1, &resident) == 0);
    return resident & 1;
}

static pthread_t start(void *(*work)(void *)) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, NULL) == 0);
    return thread;
}

static void *fill_wave(void *unused) {
    for (int i = 0; i < WAVE; i++)
        wave[i] = memset(malloc(SIZE), 1, SIZE);
    return unused;
}

static void *free_wave(void *unused) {
    for (int i = 0; i < WAVE; i++)
        free(wave[i]);
    return unused;
}

/* Each round has new threads, and one frees what another allocated. */
static void exchange(void) {
    struct ravelin_stats early = {0};
    for (int round = 0; round < 20; round++) {
        pthread_join(start(fill_wave), NULL);
        if (round % 2)
            pthread_join(start(free_wave), NULL);
        else
            free_wave(NULL);
        if (round == 3)
            early = stats();
    }
    CHECK(stats().mapped_bytes <= early.mapped_bytes + (4 << 20));
    CHECK(stats().typed_pools <= early.typed_pools + 4 && stats().typed_full_pools == 1);
}

static void *same_token(void) { return ravelin_typed_malloc(SIZE, 1); }

static pthread_barrier_t turn;

static void *serve_requests(void *unused) {
    for (int i = 0; i < VICTIMS; i++) {
        wave[0] = same_token();
        freed[i] = (uintptr_t)wave[0];
        free(wave[0]);
    }
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    return unused;
}

static void live_threads(void) {
    pthread_barrier_init(&turn, NULL, 2);
    pthread_t other = start(serve_requests);
    pthread_barrier_wait(&turn);
    qsort(freed, VICTIMS, sizeof *freed, by_address);
    for (int i = 0; i < WAVE; i++) {
        uintptr_t address = (uintptr_t)same_token();
        CHECK(!bsearch(&address, freed, VICTIMS, sizeof *freed, by_overlap));
    }
    pthread_barrier_wait(&turn);
    pthread_join(other, NULL);
}

static void *churn(void *unused) {
    for (uint64_t i = 0;; i++)
        free(__atomic_exchange_n(&wave[i % 64], ravelin_typed_malloc(i % 7 * 6000, i % 5000), __ATOMIC_ACQ_REL));
    return unused;
}

static void forks(void) {
    start(churn);
    start(churn);
    for (int round = 0; round < 20; round++) {
        pid_t child = fork();
        for (int i = 0; i < 64; i++) {
            free(__atomic_exchange_n(&wave[i], NULL, __ATOMIC_ACQ_REL));
            free(ravelin_typed_malloc(i % 7 * 6000, round * 64 + i));
        }
        if (child == 0)
            _exit(0);
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
}

static int resident_in_wave(void) {
    int count = 0;
    for (int i = 0; i < WAVE; i++)
        count += is_resident(wave[i]);
    return count;
}

static void first_blocks(void) {
    long before = peak_kib();
    for (int i = 0; i < WAVE; i++)
        free(wave[i] = memset(ravelin_typed_malloc(2000, i), 1, 2000));
    /* They took 130 MB of addresses. */
    CHECK(stats().typed_pools >= WAVE && peak_kib() - before < 40 << 10);
    malloc_trim(0);
    CHECK(resident_in_wave() < WAVE / 1000);
}

static void peak(void) {
    fill_wave(NULL);
    free_wave(NULL);
    malloc_trim(0);
    CHECK(resident_in_wave() < WAVE / 10);
}

static void peaks_of_many_pools(void) {
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < WAVE; i++)
            wave[i] = ravelin_typed_malloc(1000, i % 100);
        free_wave(NULL);
        malloc_trim(0);
        CHECK(stats().typed_full_pools >= 100 && stats().resident_bytes == stats().held_bytes);
    }
}

static void *wait_for_turn(void *unused) {
    pthread_barrier_wait(&turn);
    return unused;
}

/* Past its last destructor, a detached thread frees what glibc kept with the stacks of earlier ones. */
static void detached(void) {
    enum { BATCH = 16, ROUNDS = 200 };
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, 16 << 20);
    pthread_barrier_init(&turn, NULL, BATCH + 1);
    long before = peak_kib();
    for (int round = 0; round < ROUNDS; round++) {
        pthread_t thread;
        for (int i = 0; i < BATCH; i++)
            CHECK(pthread_create(&thread, &attributes, wait_for_turn, NULL) == 0);
        wait_for_turn(NULL);
    }
    /* A cache that is lost costs at least a page. */
    CHECK(peak_kib() - before < BATCH * ROUNDS * 2);
}

static void many_contexts(void) {
    long before = peak_kib();
    for (int i = 0; i < 20 * WAVE; i++)
        free(memset(ravelin_typed_malloc(SIZE, i % WAVE), 1, SIZE));
    CHECK(peak_kib() - before < WAVE * 5 / 4 && stats().typed_merged_blocks == 0);
}

static void merged(void) {
    for (int i = 0; i < WAVE; i++)
        free(ravelin_typed_malloc(SIZE, i));
    CHECK(stats().typed_pools < 400 && stats().typed_merged_blocks >= WAVE - 100);
}

/* Libraries take turns at one address. None may get another's memory. */
static void unload(void) {
    enum { EACH = 100 };
    for (int round = 0; round < VICTIMS / EACH; round++) {
        void *library = dlopen(libraries[round % 3], RTLD_NOW);
        CHECK(library);
        void *(*make)(size_t) = (void *(*)(size_t))dlsym(library, "make");
        for (int i = 0; i < EACH; i++)
            free((void *)(freed[round * EACH + i] = (uintptr_t)make(SIZE)));
        CHECK(dlclose(library) == 0);
    }
    for (int i = 0; i < VICTIMS; i++)
        for (int j = 0; j < i; j++)
            CHECK(i / EACH % 3 == j / EACH % 3 || by_overlap(&freed[i], &freed[j]) != 0);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"exchange", exchange},           {"live-threads", live_threads}, {"forks", forks},
                 {"first-blocks", first_blocks},   {"peak", peak},                 {"merged", merged},
                 {"many-contexts", many_contexts}, {"unload", unload},             {"detached", detached},
                 {"many-peaks", peaks_of_many_pools}};
    libraries = argv + 2;
    for (size_t i = 0; argc > 1 && i < sizeof cases / sizeof *cases; i++)
        if (strcmp(argv[1], cases[i].name) == 0)
            return cases[i].run(), 0;
    return 2;
}
