/* What the compatibility programs share. */
#pragma once

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition)                                                                  \
    do {                                                                                  \
        if (!(condition)) {                                                               \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);       \
            _exit(1);                                                                     \
        }                                                                                 \
    } while (0)

#define COUNT(array) (sizeof(array) / sizeof *(array))

#define KIB 1024L
#define MIB (1024 * KIB)

/* Defines main(), which runs the function that the first argument names. */
#define CASE(function) {#function, function}
#define CASES(...)                                                              \
    int main(int argc, char **argv) {                                           \
        const struct {                                                          \
            const char *name;                                                   \
            void (*run)(void);                                                  \
        } cases[] = {__VA_ARGS__};                                              \
        alarm(150); /* A deadlock must fail the test, not hang it. */           \
        for (size_t i = 0; argc > 1 && i < COUNT(cases); i++)                   \
            if (strcmp(argv[1], cases[i].name) == 0) return cases[i].run(), 0;  \
        return fputs("no such case\n", stderr), 2;                              \
    }
