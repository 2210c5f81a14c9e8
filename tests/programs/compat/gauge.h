/* What the process takes from the system, and small helpers for threads and children. */
#pragma once
#include "check.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/wait.h>

/* Reads without allocating, so that it works under any limit. */
static inline long statm(int field) {
    char text[128] = {0}, *at = text;
    int file = open("/proc/self/statm", O_RDONLY);
    CHECK(file >= 0 && read(file, text, sizeof text - 1) > 0 && close(file) == 0);
    while (field--) strtol(at, &at, 10);
    return strtol(at, NULL, 10) * sysconf(_SC_PAGESIZE);
}

static inline long address_space(void) { return statm(0); }
static inline long resident(void) { return statm(1); }

static inline long mappings(void) {
    char text[4096];
    long lines = 0, got;
    int file = open("/proc/self/maps", O_RDONLY);
    while ((got = read(file, text, sizeof text)) > 0)
        while (got--) lines += text[got] == '\n';
    close(file);
    return lines;
}

#define AT_MOST(value, limit)                                                                    \
    do {                                                                                         \
        long measured = (value);                                                                 \
        printf("%s = %ld, at most %ld\n", #value, measured, (long)(limit)), fflush(stdout);      \
        CHECK(measured <= (long)(limit));                                                        \
    } while (0)

static inline pthread_t spawn(void *(*work)(void *), void *argument, size_t stack) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstacksize(&attributes, stack) == 0);
    CHECK(pthread_create(&thread, &attributes, work, argument) == 0);
    return thread;
}

static inline void reap(pid_t child) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static inline void *filled(size_t size) {
    void *block = malloc(size);
    CHECK(block);
    return memset(block, 0x5a, size);
}

/* Enough calls to fill the magazines, in small, shared and large sizes. */
static inline void churn(int rounds) {
    static const size_t sizes[] = {8, 24, 100, 700, 5000, 70000};
    for (int i = 0; i < rounds; i++) free(realloc(filled(sizes[i % 6]), sizes[(i + 1) % 6]));
    free(malloc(2 * MIB));
}
