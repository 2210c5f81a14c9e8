/* One thread forks while new threads call popen(), which allocates under a lock that fork() takes too. */
#define _GNU_SOURCE
#include "../race.h"
#include "gauge.h"

#include <gnu/libc-version.h>
#include <stdatomic.h>

static atomic_int stop;

static void *opens_a_pipe(void *unused) {
    FILE *pipe;
    IN_WINDOW(pipe = popen("exit 3", "r"));
    CHECK(pipe && WEXITSTATUS(pclose(pipe)) == 3);
    return unused;
}

/* A new thread has no cache, so each of its allocations takes a lock of the heap. */
static void *starts_threads(void *unused) {
    while (!stop) pthread_join(spawn(opens_a_pipe, NULL, MIB), NULL);
    return unused;
}

int main(void) {
    alarm(150);
    puts(gnu_get_libc_version()), fflush(stdout);
    /* popen() lists the open pipes for its child to close, and that list grows by eights. */
    for (int i = 0; i < 40; i++) CHECK(popen("exit", "r"));
    pthread_t threads[] = {spawn(starts_threads, NULL, MIB), spawn(starts_threads, NULL, MIB)};
    for (int i = 0; i < 1000; i++) {
        look_for_window();
        pid_t child = fork();
        if (child == 0) {
            if (i % 100 == 0) alarm(150), opens_a_pipe(NULL);
            _exit(0);
        }
        reap(child);
    }
    stop = 1;
    CHECK(meetings > 0);
    for (size_t i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
}
