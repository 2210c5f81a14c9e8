// racing_frees SIZE ROUNDS: in each round, two threads free one block at the same moment.
// Run it with abort=off. It prints the first block's address, and how often the calls overlapped. On a busy
// machine it takes more rounds, until they have. Repeats of a report are counted, not written.
#include "race.h"

#include <malloc.h>
#include <pthread.h>
#include <ravelin.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#pragma weak ravelin_get_stats

enum { ENOUGH_MEETINGS = 10, MOST_ROUNDS = 300000 };

static size_t size;
static int rounds;
static void *block;
static atomic_int arrivals;
static pthread_barrier_t barrier;

// The barrier wakes threads far apart. Spinning then lines them up, unless the machine is too busy.
static void line_up(int round) {
    pthread_barrier_wait(&barrier);
    arrivals++;
    for (int spins = 0; spins < 100000 && arrivals < 2 * (round + 1); spins++) {}
}

static void *racer(void *is_first) {
    // Gives the thread a cache, so that small blocks race on the fast path.
    for (int round = 0; round < 100; round++)
        free(malloc(size));
    for (int round = 0; round < rounds || (meetings < ENOUGH_MEETINGS && round < MOST_ROUNDS); round++) {
        if (is_first) {
            block = malloc(size);
            if (round == 0)
                printf("%p ", block);
        }
        line_up(round);
        // Moves the head start across the window in which the two calls overlap.
        for (volatile int delay = is_first ? round % 128 : 0; delay > 0; delay--) {}
        IN_RACE(free(block));
        pthread_barrier_wait(&barrier);
        if (is_first && malloc_usable_size(block) != 0) {
            fprintf(stderr, "neither call freed %p\n", block);
            exit(1);
        }
        struct ravelin_stats stats = {.size = sizeof stats};
        if (is_first && (ravelin_get_stats(&stats) != 0 || stats.violations != round + 1u)) {
            fprintf(stderr, "%zu reports after round %d\n", stats.violations, round);
            exit(1);
        }
    }
    return NULL;
}

int main(int count, char **arguments) {
    pthread_t second;
    if (count != 3)
        return 2;
    size = strtoul(arguments[1], NULL, 0);
    rounds = atoi(arguments[2]);
    pthread_barrier_init(&barrier, NULL, 2);
    if (pthread_create(&second, NULL, racer, NULL) != 0)
        return 2;
    racer(&second);
    printf("meetings=%d", meetings);
    return pthread_join(second, NULL);
}
