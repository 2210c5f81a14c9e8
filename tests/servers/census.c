/* Preloaded into a server beside Ravelin: each worker process keeps logging its number of live blocks. */
#include <pthread.h>
#include <ravelin.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void *keep_counting(void *unused) {
    for (;; usleep(100000)) {
        struct ravelin_stats stats = {.size = sizeof stats};
        char line[40];
        ravelin_get_stats(&stats);
        write(2, line, (size_t)snprintf(line, sizeof line, "blocks: %zu\n", stats.live_blocks));
    }
    return unused;
}

/* The thread must take none of the server's signals. */
static void start_thread(void) {
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_create(&thread, NULL, keep_counting, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, start_thread); }
