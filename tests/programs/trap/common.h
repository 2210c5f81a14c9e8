/* What the trap tests share. Each program runs the case that its first argument names. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <ravelin.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#pragma weak ravelin_get_stats
#pragma weak ravelin_object_size
#pragma weak ravelin_verify

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(1)))
#define CASE(name) {#name, name}

struct test_case {
    const char *name;
    void (*run)(void);
};

/* The second argument: a size or a count. */
static size_t amount;

static inline int run_case(int argc, char **argv, const struct test_case *cases, size_t count) {
    amount = argc > 2 ? strtoull(argv[2], NULL, 0) : 40;
    for (size_t i = 0; argc > 1 && i < count; i++)
        if (strcmp(argv[1], cases[i].name) == 0) return cases[i].run(), 0;
    return 2;
}

#define MAIN(...) \
    int main(int argc, char **argv) { \
        const struct test_case cases[] = {__VA_ARGS__}; \
        return run_case(argc, argv, cases, sizeof cases / sizeof *cases); \
    }

static inline struct ravelin_stats stats(void) {
    struct ravelin_stats result = {.size = sizeof result};
    CHECK(ravelin_get_stats(&result) == 0);
    return result;
}

static inline void churn(size_t count, size_t size) {
    while (count--) free(malloc(size));
}

static inline pthread_t spawn(void *(*work)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, argument) == 0);
    return thread;
}

static inline int status_of(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    return status;
}

/* Asks the kernel, so that no handler runs. */
static inline int faults(const void *address) {
    int ends[2];
    CHECK(pipe(ends) == 0);
    int refused = write(ends[1], address, 1) < 0;
    close(ends[0]);
    close(ends[1]);
    return refused;
}

/* The figure after `key` in a file of /proc, or its number of lines. */
static inline long figure(const char *path, const char *key) {
    char line[512];
    long result = 0;
    FILE *file = fopen(path, "r");
    CHECK(file);
    while (fgets(line, sizeof line, file))
        if (!key) result++;
        else if (strncmp(line, key, strlen(key)) == 0) result = atol(line + strlen(key));
    fclose(file);
    return result;
}
