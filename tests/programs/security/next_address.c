// Prints what the next allocation of each size could be: next_address first|thread|warm SAMPLES SIZE...
// Each line comes from a fork of the same heap, so only the allocator's own choices differ.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char **sizes;

static void *print_line(void *unused) {
    char line[512];
    int length = 0;
    for (char **size = sizes; *size; size++) length += sprintf(line + length, "%zu ", (size_t)malloc(atol(*size)));
    line[length++] = '\n';
    _exit(write(1, line, length) != length);
    return unused;
}

int main(int argc, char **argv) {
    if (argc < 4) return 2;
    sizes = argv + 3;
    free(malloc(1));
    for (int i = 0; i < 300 && strcmp(argv[1], "first") != 0; i++) {
        for (char **size = sizes; *size; size++) free(malloc(atol(*size)));
    }
    for (int i = atoi(argv[2]); i > 0; i--) {
        if (fork() == 0) {
            pthread_t thread;
            if (strcmp(argv[1], "thread") != 0) print_line(NULL);
            pthread_create(&thread, NULL, print_line, NULL);
            pthread_join(thread, NULL);
        }
        wait(NULL);
    }
    return 0;
}
