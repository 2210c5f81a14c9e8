/* threads COUNT: each thread replaces blocks of its own at random. Prints replacements a second. */
#include "scaling.h"
#include <pthread.h>

enum { MAX_THREADS = 64, BLOCKS = 1000, BATCH = 10000 };
static const double DURATION = 0.25;

static void *churn(void *rate) {
    void *blocks[BLOCKS] = {0};
    uint64_t state = 1, done = 0;
    double start = seconds(), elapsed;
    do {
        for (int step = 0; step < BATCH; step++) {
            uint32_t victim = below(&state, BLOCKS);
            free(blocks[victim]);
            blocks[victim] = written_block(16 + below(&state, 497));
        }
        done += BATCH;
    } while ((elapsed = seconds() - start) < DURATION);
    *(double *)rate = done / elapsed;
    for (int index = 0; index < BLOCKS; index++)
        free(blocks[index]);
    return NULL;
}

int main(int argc, char **argv) {
    int count = argc == 2 ? atoi(argv[1]) : 0;
    if (count < 1 || count > MAX_THREADS) {
        fprintf(stderr, "usage: threads COUNT (1 to %d)\n", MAX_THREADS);
        return 2;
    }
    pthread_t threads[MAX_THREADS];
    double rates[MAX_THREADS], total = 0;
    for (int index = 0; index < count; index++)
        if (pthread_create(&threads[index], NULL, churn, &rates[index])) {
            fputs("cannot start a thread\n", stderr);
            return 1;
        }
    for (int index = 0; index < count; index++) {
        pthread_join(threads[index], NULL);
        total += rates[index];
    }
    printf("%f\n", total);
}
