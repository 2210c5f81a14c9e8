/* Blocks that are never freed, and the thread that checks them. Usage: kept CASE [SIZE] */
#define _GNU_SOURCE
#include "../race.h"

#include <assert.h>
#include <dirent.h>
#include <pthread.h>
#include <ravelin.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static size_t size = 100;

static void overflow_one_of_many(void) {
    for (int i = 0; i < 200; i++) {
        char *block = malloc(size);
        /* The patrol passes over a block that starts a page. */
        while ((size_t)block % 4096 == 0) block = malloc(size);
        if (i == 77) block[size] ^= 1;
    }
}

static void sleeps(void) {
    overflow_one_of_many();
    for (;;) pause();
}

static void allocates_other_sizes(void) {
    overflow_one_of_many();
    for (int i = 0; i < 3000000; i++) free(malloc(16 + i % 3 * 200));
}

static void child_sleeps(void) {
    int status;
    if (fork() == 0) sleeps();
    wait(&status);
    exit(!WIFSIGNALED(status) || WTERMSIG(status) != SIGABRT);
}

/* A child that waited for its parent's thread would meet the alarm. */
static void child_without_handlers_exits(void) {
    int status;
    if (_Fork() == 0) alarm(9), exit(0);
    assert(wait(&status) > 0 && status == 0);
}

static void threads(void) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *entry; (entry = readdir(tasks));) count += entry->d_name[0] != '.';
    printf("%d\n", count);
}

/* A thread that listened for the signal would take it, which kills the process. */
static void blocks_signals(void) {
    sigset_t set;
    int taken;
    sigemptyset(&set), sigaddset(&set, SIGTERM), sigprocmask(SIG_BLOCK, &set, NULL);
    usleep(200000);
    kill(getpid(), SIGTERM);
    assert(sigwait(&set, &taken) == 0 && taken == SIGTERM);
}

static void *last_words(void *unused) {
    puts("done");
    return unused;
}

static void main_thread_exits(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, last_words, NULL);
    pthread_exit(NULL);
}

static size_t idle_bytes(void) {
    struct ravelin_stats stats = {.size = sizeof stats};
    ravelin_get_stats(&stats);
    return stats.resident_bytes - stats.held_bytes;
}

static void rests_after_a_peak(void) {
    static void *blocks[10000];
    for (int i = 0; i < 10000; i++) blocks[i] = memset(malloc(1000), 1, 1000);
    for (int i = 0; i < 10000; i++) free(blocks[i]);
    assert(idle_bytes() > 4 << 20);
    while (idle_bytes() > 1 << 20) usleep(50000);
}

static void *churn(void *seed) {
    static void *shared[4096];
    unsigned state = (unsigned)(size_t)seed;
    for (int i = 0; i < 1500000; i++) {
        size_t wanted = 1 + rand_r(&state) % (i % 64 ? 200 : 20000);
        void **place = &shared[rand_r(&state) % 4096];
        char *block = __atomic_exchange_n(place, NULL, __ATOMIC_ACQ_REL);
        IN_RACE(block = realloc(block, wanted));
        free(__atomic_exchange_n(place, memset(block, 0xff, wanted), __ATOMIC_ACQ_REL));
    }
    return NULL;
}

/* The patrol reads blocks that other threads resize and free at that moment. */
static void busy_and_correct(void) {
    pthread_t others[3];
    for (size_t i = 0; i < 3; i++) pthread_create(&others[i], NULL, churn, (void *)i);
    for (size_t i = 0; i < 3; i++) pthread_join(others[i], NULL);
    assert(meetings > 0);
}

int main(int count, char **arguments) {
    if (count > 2) size = strtoul(arguments[2], NULL, 0);
    /* A check that never comes must not take the harness's whole patience. */
    alarm(240);
#define CASE(name) if (strcmp(arguments[1], #name) == 0) return name(), 0
    CASE(sleeps);
    CASE(allocates_other_sizes);
    CASE(child_sleeps);
    CASE(child_without_handlers_exits);
    CASE(threads);
    CASE(blocks_signals);
    CASE(main_thread_exits);
    CASE(rests_after_a_peak);
    CASE(busy_and_correct);
    return 2;
}
