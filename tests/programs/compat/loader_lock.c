/* One thread holds the loader's lock until another has allocated. Built as a library too, which it opens. */
#define _GNU_SOURCE
#include "gauge.h"

#include <alloca.h>
#include <dlfcn.h>
#include <link.h>
#include <semaphore.h>

/* The walk has not met these entry points before, and at some depth it crosses from one page to the next. */
void allocate(size_t depth) {
    memset(alloca(depth), 0, depth);
    free(realloc(malloc(40), 400)), free(aligned_alloc(64, 64)), free(strdup("from libc"));
}

static sem_t is_locked, is_done;

static int hold(struct dl_phdr_info *module, size_t size, void *unused) {
    sem_post(&is_locked), sem_wait(&is_done);
    return 1;
}

static void *holds_the_lock(void *unused) { return dl_iterate_phdr(hold, NULL), unused; }

int main(int count, char **arguments) {
    alarm(60);
    void (*allocate_in_library)(size_t) = dlsym(dlopen(arguments[1], RTLD_NOW), "allocate");
    CHECK(allocate_in_library && allocate_in_library != allocate);
    sem_init(&is_locked, 0, 0), sem_init(&is_done, 0, 0);
    pthread_t holder = spawn(holds_the_lock, NULL, MIB);
    sem_wait(&is_locked);
    for (size_t depth = 16; depth <= 64 * KIB; depth += 16) allocate_in_library(depth);
    sem_post(&is_done);
    return pthread_join(holder, NULL);
}
