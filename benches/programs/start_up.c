/* start_up LIBRARY: the median time to run /bin/true, without and with LIBRARY preloaded, in turns. */
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>

enum { RUNS = 501 };

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
    if (argc != 2) return fputs("usage: start_up LIBRARY\n", stderr), 2;
    char preload[4096], *command[] = {"/bin/true", NULL}, *environments[2][2] = {{NULL}, {preload, NULL}};
    snprintf(preload, sizeof preload, "LD_PRELOAD=%s", argv[1]);
    static double times[2][RUNS];
    for (int run = 0; run < 2 * RUNS; run++) {
        pid_t child;
        int status;
        double start = microseconds();
        if (posix_spawn(&child, *command, NULL, NULL, command, environments[run % 2]) != 0) return 1;
        if (waitpid(child, &status, 0) != child || status != 0) return 1;
        times[run % 2][run / 2] = microseconds() - start;
    }
    for (int i = 0; i < 2; i++) qsort(times[i], RUNS, sizeof **times, ascending);
    printf("without: %.0f us, with: %.0f us\n", times[0][RUNS / 2], times[1][RUNS / 2]);
    return 0;
}
