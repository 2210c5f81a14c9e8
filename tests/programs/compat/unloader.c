/* Loads and unloads a library, while threads that have used it live on, exit and fork. */
#define _GNU_SOURCE
#include "gauge.h"

#include <dlfcn.h>
#include <limits.h>

static int (*run)(void);
static pthread_barrier_t barrier;

static void *outlives_the_library(void *unused) {
    CHECK(run() == 0);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return unused;
}

static void *exits_first(void *unused) {
    CHECK(run() == 0);
    return unused;
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    pthread_barrier_init(&barrier, NULL, 2);
    for (int round = 0; round < 10; round++) {
        void *library = dlopen(argv[1], RTLD_NOW);
        CHECK(library && (run = (int (*)(void))dlsym(library, "run")));
        /* The heap starts on this stack. */
        pthread_t thread = spawn(outlives_the_library, NULL, PTHREAD_STACK_MIN);
        pthread_barrier_wait(&barrier);
        pthread_join(spawn(exits_first, NULL, 256 * KIB), NULL);
        long before = resident();
        for (int i = 0; i < 20; i++) pthread_join(spawn(exits_first, NULL, 256 * KIB), NULL);
        AT_MOST(resident() - before, 4 * MIB);
        CHECK(run() == 0 && dlclose(library) == 0 && !dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
        pthread_barrier_wait(&barrier);
        pthread_join(thread, NULL);
        pid_t child = fork();
        if (child == 0) _exit(0);
        reap(child);
    }
    return 0;
}
