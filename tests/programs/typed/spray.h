/* Frees objects, and then sprays a million of the same size from another context. For C and C++. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#define APART __attribute__((noinline))
#define CHECK(condition)                                                                                     \
    do {                                                                                                     \
        if (!(condition)) {                                                                                  \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition);                          \
            exit(1);                                                                                         \
        }                                                                                                    \
    } while (0)

/* Enough victims to take their pool through every stage. */
enum { SIZE = 48, VICTIMS = 3000, SPRAY = 1000000, WAVE = 50000 };

typedef void *maker(void);
typedef void releaser(void *);

static uintptr_t freed[VICTIMS];
static void *volatile wave[WAVE];

static int by_address(const void *a, const void *b) {
    uintptr_t x = *(const uintptr_t *)a, y = *(const uintptr_t *)b;
    return (x > y) - (x < y);
}

static int by_overlap(const void *a, const void *b) {
    uintptr_t x = *(const uintptr_t *)a, y = *(const uintptr_t *)b;
    return (x >= y + SIZE) - (x + SIZE <= y);
}

/* Prints how many of the sprayed objects overlap a freed victim. */
static inline void spray(const char *name, maker *victim, maker *attacker, releaser *release) {
    for (int i = 0; i < VICTIMS; i++) {
        wave[i] = victim();
        freed[i] = (uintptr_t)wave[i];
        if (i < VICTIMS / 2)
            release(wave[i]);
    }
    for (int i = VICTIMS / 2; i < VICTIMS; i++)
        release(wave[i]);
    qsort(freed, VICTIMS, sizeof *freed, by_address);

    long overlaps = 0;
    for (int done = 0; done < SPRAY; done += WAVE) {
        for (int i = 0; i < WAVE; i++) {
            uintptr_t address = (uintptr_t)(wave[i] = attacker());
            CHECK(address);
            overlaps += bsearch(&address, freed, VICTIMS, sizeof *freed, by_overlap) != NULL;
        }
        for (int i = 0; i < WAVE; i++)
            release(wave[i]);
    }
    printf("%s: %s\n", name, overlaps ? "overlaps" : "apart");
}

static inline long peak_kib(void) {
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage.ru_maxrss;
}

/* Without reuse, this would take 64 MB of addresses. */
static inline void loop(maker *make, releaser *release) {
    uintptr_t low = UINTPTR_MAX, high = 0;
    long before = peak_kib();
    for (int i = 0; i < SPRAY; i++) {
        wave[0] = memset(make(), 1, SIZE);
        uintptr_t address = (uintptr_t)wave[0];
        if (i >= SPRAY / 2) {
            low = address < low ? address : low;
            high = address > high ? address : high;
        }
        release(wave[0]);
    }
    printf("loop: %s\n", high - low < 1 << 20 && peak_kib() - before < 2048 ? "bounded" : "grows");
}
