/* The longest pause of `profile=sweep` on a heap that is full of pointers: pauses MIB THREADS */
#include <pthread.h>
#include <ravelin.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#pragma weak ravelin_get_stats

enum { WORDS = 30, SWEEPS = 3 };

static struct ravelin_stats stats(void) {
    struct ravelin_stats result = {.size = sizeof result};
    if (!ravelin_get_stats || ravelin_get_stats(&result) != 0) exit(2);
    return result;
}

static void *idle(void *unused) {
    pause();
    return unused;
}

static void **volatile newest;

int main(int argc, char **argv) {
    if (argc != 3) return fputs("usage: pauses MIB THREADS\n", stderr), 2;
    for (long others = atol(argv[2]) - 1; others > 0; others--) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, idle, NULL) != 0) return 1;
    }
    /* Freed slots lie among the live ones, and every word is a pointer: the search can pass over none quickly. */
    size_t count = ((size_t)atol(argv[1]) << 20) / (WORDS * sizeof(void *));
    for (size_t i = 0; i < count; i++) {
        void **node = malloc(WORDS * sizeof *node);
        if (!node) return 1;
        for (int word = 0; word < WORDS; word++) node[word] = newest;
        newest = node;
        if (i % 8 == 0) {
            void *volatile garbage = malloc(WORDS * sizeof *node);
            free(garbage);
        }
    }
    size_t in_use = stats().held_bytes - (stats().quarantined_bytes - stats().referenced_bytes);
    for (size_t goal = stats().sweeps + SWEEPS; stats().sweeps < goal;) {
        for (size_t i = 0; i < count / 100; i++) {
            void *volatile garbage = malloc(4000);
            free(garbage);
        }
        if (stats().quarantined_bytes == 0) return fputs("run this with RAVELIN_OPTIONS=profile=sweep\n", stderr), 2;
    }
    struct ravelin_stats end = stats();
    printf("%zu MiB in use, longest pause %.1f ms\n", in_use >> 20, (double)end.longest_pause_us / 1000);
}
