// For `tagging`: `tagged CASE SIZE` commits one heap bug, or checks the tags themselves.
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), _exit(1)))
#define IS(name) (strcmp(arguments[1], name) == 0)

void free_sized(void *, size_t) __attribute__((weak));

enum { COUNT = 2000 };

static unsigned tag_of(const volatile void *pointer) { return (uintptr_t)pointer >> 56; }

static uintptr_t address_of(const volatile void *pointer) { return (uintptr_t)pointer << 8 >> 8; }

static unsigned memory_tag(uintptr_t address) {
    __asm__ volatile(".arch armv8.5-a+memtag\nldg %0, [%0]" : "+r"(address));
    return address >> 56;
}

// No block has the tag of the memory on either side of it, and freed memory has none, also after a purge.
static void check_tags(size_t size) {
    static char *blocks[COUNT];
    unsigned seen = 0;
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < COUNT; i++) blocks[i] = memset(malloc(size), 1, size);
        for (int i = 0; i < COUNT; i++) {
            uintptr_t start = address_of(blocks[i]), end = (start + size + 15) & ~15;
            unsigned tag = tag_of(blocks[i]);
            CHECK(tag != 0 && memory_tag(start) == tag && memory_tag(end - 1) == tag);
            CHECK(memory_tag(start - 1) != tag && (end % 4096 == 0 || memory_tag(end) != tag));
            seen |= 1 << tag;
        }
        for (int i = 0; i < COUNT; i++) {
            free(blocks[i]);
            CHECK(memory_tag(address_of(blocks[i])) == 0);
        }
        malloc_trim(0);
    }
    CHECK(seen == 0x7ffe);
    puts("tags are sound");
}

// A large block that is resized where it is has another tag on either side, as far as its pages go.
static void check_resized(size_t size) {
    char *block = malloc(size + 64);
    uintptr_t start = (uintptr_t)block, end = (start + size + 15) & ~15;
    CHECK((uintptr_t)realloc(block, size) == start);
    CHECK((start % 4096 == 0 || memory_tag(start - 1) != 0) && (end % 4096 == 0 || memory_tag(end) != 0));
    puts("tags are sound");
}

// With `abort` off, a block stays the program's if its free is refused.
static void check_refused(size_t size) {
    char *block = malloc(size);
    free_sized(block, size + 1);
    CHECK(memory_tag(address_of(block)) == tag_of(block));
    puts("tags are sound");
}

// Returns once the memory of a freed block belongs to the very next one in its slot.
static void reuse(volatile char *freed, size_t size) {
    for (;;) {
        char *other = malloc(size);
        if (labs((long)(address_of(other) - address_of(freed))) < (long)size) return;
        free(other);
    }
}

static char *contested;
static size_t contested_size;

static void protect_contested(int access) {
    uintptr_t start = (uintptr_t)contested & -getpagesize();
    CHECK(mprotect((void *)start, (uintptr_t)contested + contested_size - start, access) == 0);
}

static void *free_contested(void *unused) { return free(contested), unused; }

static void overtake(int number) {
    pthread_t rival;
    signal(number, SIG_DFL);
    protect_contested(PROT_READ | PROT_WRITE);
    CHECK(pthread_create(&rival, NULL, free_contested, NULL) == 0 && pthread_join(rival, NULL) == 0);
}

// Read-only pages halt the free of a large block at its first change of a tag. Another thread frees it then.
static void race(size_t size) {
    contested = malloc(contested_size = size);
    signal(SIGSEGV, overtake);
    protect_contested(PROT_READ);
    free(contested);
}

void *ravelin_set_violation_hook(void (*)(const void *)) __attribute__((weak));

static volatile char *dangling;
static volatile int hook_calls, late_faults;

static void allocating_hook(const void *report) {
    free(malloc(contested_size));
    hook_calls++;
}

// An emulator delivers the fault at the next branch, and a CPU with the next system call.
#define FAULT_LATE(override) \
    do { \
        __asm__ volatile(".arch armv8.5-a+memtag\n msr tco, #0\n ldrb wzr, [%0]\n msr tco, #" #override ::"r"(dangling) : "memory"); \
        getppid(); \
        __asm__ volatile("msr tco, #0" ::: "memory"); \
    } while (0)

static void fault_in_handler(int signal) {
    FAULT_LATE(0);
    late_faults++;
    ualarm(1000, 0);
}

// For `tagging=async,abort=off`. The hook must run, unless the fault arrives where it could not allocate.
static void check_late_faults(size_t size) {
    ravelin_set_violation_hook(allocating_hook);
    contested_size = size;
    free((void *)(dangling = malloc(24)));
    FAULT_LATE(0);
    CHECK(hook_calls == 1);
    // The allocator suspends the checks while it works.
    FAULT_LATE(1);
    CHECK(hook_calls == 1);
    // A handler has them on again, but its thread may hold a lock. This ends once that has happened ten times.
    signal(SIGALRM, fault_in_handler);
    hook_calls = 0;
    for (ualarm(1000, 0); late_faults - hook_calls < 10;) free(malloc(size));
    signal(SIGALRM, SIG_IGN);
    puts("no hook ran inside the allocator");
}

int main(int count, char **arguments) {
    size_t size = strtoul(arguments[2], NULL, 0), rounded = (size + 15) & ~15;
    if (IS("tags")) return check_tags(size), 0;
    if (IS("resized")) return check_resized(size), 0;
    if (IS("refused")) return check_refused(size), 0;
    if (IS("late")) return check_late_faults(size), 0;
    if (IS("race")) return race(size), 0;
    volatile char *block = malloc(size);
    if (IS("read-past")) (void)block[rounded];
    if (IS("write-past")) block[rounded] = 1;
    if (IS("read-before")) (void)block[-1];
    if (IS("write-tail")) block[size] = 1;
    if (IS("free-mistagged")) return free((void *)((uintptr_t)block ^ 1ul << 56)), 0;
    free((void *)block);
    if (IS("read-freed")) (void)block[0];
    if (IS("write-freed")) block[0] = 1;
    if (IS("read-reused")) reuse(block, size), (void)block[size / 2];
    if (IS("free-reused")) reuse(block, size), free((void *)block);
    if (IS("twice")) free((void *)block);
    // A late fault arrives with the next system call.
    getppid();
}
