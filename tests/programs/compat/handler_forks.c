/* A process with one thread forks from a signal handler, at random points in the allocator. */
#define _GNU_SOURCE
#include "../race.h"
#include "gauge.h"

#include <malloc.h>
#include <signal.h>
#include <time.h>

size_t ravelin_verify(void) __attribute__((weak));

enum { FORKS = 150, BLOCKS = 64 };

static volatile sig_atomic_t forks, is_child;
static timer_t timer;
static unsigned char *blocks[BLOCKS];
static size_t sizes[BLOCKS];
static volatile int *mark;

static void arm(void) {
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 20000 + forks * 7919 % 300000}, NULL);
}

/* Every other child returns into the interrupted call. No child's write may reach the parent. */
static void on_signal(int number) {
    int saved = errno;
    look_for_window();
    pid_t child = fork();
    if (child == 0) {
        alarm(150);
        *mark = number;
        if (forks % 2) _exit(0);
        is_child = 1;
    } else {
        reap(child);
        CHECK(*mark == 0);
        if (++forks < FORKS) arm();
    }
    errno = saved;
}

static void step(unsigned count) {
    static const size_t limits[] = {60, 60, 500, 3000, 60, 40000, 500, 1500 * KIB};
    unsigned random = count * 2654435761u >> 8, index = random % BLOCKS;
    size_t size = 1 + random % limits[count % 61 % COUNT(limits)];
    if (blocks[index]) CHECK(blocks[index][0] == index && blocks[index][sizes[index] - 1] == index);
    if (count % 3) IN_WINDOW(free(blocks[index])), blocks[index] = NULL;
    IN_WINDOW(blocks[index] = realloc(blocks[index], sizes[index] = size));
    CHECK(blocks[index]);
    blocks[index][0] = blocks[index][size - 1] = index;
    if (count % 97 == 0) IN_WINDOW(malloc_trim(0));
    if (count % 5 == 0) fflush(NULL);
}

static void forks_in_a_handler(void) {
    unsigned count = 0;
    mark = calloc(1, sizeof *mark);
    signal(SIGUSR1, on_signal);
    CHECK(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1}, &timer) == 0);
    arm();
    while (forks < FORKS && !is_child) step(count++);
    for (int i = 0; i < 2 * BLOCKS; i++) step(count++);
    CHECK(is_child || meetings > FORKS / 10);
    CHECK(!ravelin_verify || ravelin_verify() == 0);
}

CASES(CASE(forks_in_a_handler))
