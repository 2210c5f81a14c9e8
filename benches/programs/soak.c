// soak SECONDS LIVE_MIB: threads, forks and shifting sizes, on about a third of a core.
// After each phase it prints: seconds, operations, forks, resident KiB, address space KiB, mappings, page table KiB.
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { THREADS = 4, PLACES_PER_MIB = 3125, MIXES = 37, SURVIVOR_ODDS = 16 };

// Threads swap blocks through these, so most are freed by a thread that did not make them.
static _Atomic(size_t *) *places;
static size_t place_count, live_bytes;
static atomic_long operations;

// A phase fills the first `used` places with blocks of half to one and a half times `usual` bytes.
static size_t usual, used;

static void require(int holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "soak: %s\n", what);
        _exit(1);
    }
}

// A block starts with its size, and ends with that size's low byte.
static size_t *checked(size_t *block) {
    require(!block || ((unsigned char *)block)[*block - 1] == (unsigned char)*block, "a block changed");
    return block;
}

static void replace(size_t place, unsigned *seed) {
    size_t size = sizeof size + 1 + usual / 2 + (size_t)rand_r(seed) % usual;
    size_t *block = checked(atomic_exchange(&places[place], NULL));
    int choice = rand_r(seed) % 8;
    if (choice == 0) {
        /* cppcheck-suppress memleakOnRealloc ; a failure ends the run */
        block = realloc(block, size);
    } else {
        free(block);
        block = choice == 1 ? calloc(1, size) : choice == 2 ? aligned_alloc(256, size) : malloc(size);
    }
    require(block != NULL, "out of memory");
    memset(block, (unsigned char)size, size);
    *block = size;
    free(checked(atomic_exchange(&places[place], block)));
}

static void *work(void *argument) {
    unsigned seed = (unsigned)(uintptr_t)argument;
    // A few blocks of earlier phases survive, and pin their pages.
    for (size_t place = used + seed % THREADS; place < place_count; place += THREADS)
        if (places[place] && rand_r(&seed) % SURVIVOR_ODDS)
            free(checked(atomic_exchange(&places[place], NULL)));
    for (size_t step = 0; step < used; step++)
        replace((size_t)rand_r(&seed) % used, &seed);
    operations += (long)used;
    return NULL;
}

static void fork_and_allocate(unsigned seed) {
    pid_t child = fork();
    if (child == 0) {
        for (size_t place = 0; place < used; place += 50)
            replace(place, &seed);
        _exit(0);
    }
    int status;
    require(child > 0 && waitpid(child, &status, 0) == child && status == 0, "a child failed");
}

static void run_phase(unsigned phase) {
    // Half-octave steps from 16 bytes to 4 MiB, in an order that jumps about.
    unsigned mix = phase * 14 % MIXES;
    usual = (size_t)(mix % 2 ? 24 : 16) << mix / 2;
    used = live_bytes / usual < place_count ? live_bytes / usual : place_count;
    pthread_t threads[THREADS];
    for (uintptr_t index = 0; index < THREADS; index++)
        require(!pthread_create(&threads[index], NULL, work, (void *)(phase * THREADS + index)), "no thread");
    fork_and_allocate(phase);
    for (int index = 0; index < THREADS; index++)
        pthread_join(threads[index], NULL);
}

static void print_memory(void) {
    long mapped, resident, mappings = 0, kib = sysconf(_SC_PAGESIZE) / 1024;
    FILE *sizes = fopen("/proc/self/statm", "r"), *maps = fopen("/proc/self/maps", "r");
    require(sizes && maps && fscanf(sizes, "%ld %ld", &mapped, &resident) == 2, "cannot read /proc");
    for (int byte; (byte = getc(maps)) != EOF;)
        mappings += byte == '\n';
    FILE *status = fopen("/proc/self/status", "r");
    long tables = -1;
    for (char line[256]; status && fgets(line, sizeof line, status);)
        sscanf(line, "VmPTE: %ld", &tables);
    require(tables >= 0, "cannot read /proc");
    fclose(status);
    fclose(sizes);
    fclose(maps);
    printf("%ld %ld %ld %ld\n", resident * kib, mapped * kib, mappings, tables);
    fflush(stdout);
}

static double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int count, char **arguments) {
    require(count == 3, "usage: soak SECONDS LIVE_MIB");
    live_bytes = (size_t)atol(arguments[2]) << 20;
    place_count = (live_bytes >> 20) * PLACES_PER_MIB;
    places = calloc(place_count, sizeof *places);
    require(places != NULL, "out of memory");
    double start = seconds_on(CLOCK_MONOTONIC), elapsed = 0;
    for (unsigned phase = 0; elapsed < atof(arguments[1]); phase++) {
        run_phase(phase);
        while ((elapsed = seconds_on(CLOCK_MONOTONIC) - start) < 3 * seconds_on(CLOCK_PROCESS_CPUTIME_ID))
            usleep(10000);
        printf("%.2f %ld %u ", elapsed, (long)operations, phase + 1);
        print_memory();
    }
    return 0;
}
