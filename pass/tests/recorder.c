// Clang's allocation-token entry points, over the system's allocator.
#include "recorder.h"

#include <malloc.h>
#include <pthread.h>
#include <setjmp.h>

enum { TABLE_SIZE = 1 << 18 };
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t table[TABLE_SIZE];
static size_t distinct;
static _Thread_local void *latest_block;
static _Thread_local uint64_t latest_token;

static void *record(void *block, uint64_t token) {
    latest_block = block;
    latest_token = token;
    pthread_mutex_lock(&lock);
    size_t slot = token % (TABLE_SIZE - 1);
    while (table[slot] && table[slot] != token)
        slot = (slot + 1) % TABLE_SIZE;
    distinct += !table[slot];
    table[slot] = token;
    CHECK(distinct < TABLE_SIZE / 2);
    pthread_mutex_unlock(&lock);
    return block;
}

uint64_t token_of(void *block) {
    uint64_t token = block == latest_block ? latest_token : NO_TOKEN;
    latest_block = NULL;
    free(block);
    return token;
}

size_t distinct_tokens(void) {
    size_t count = distinct;
    distinct = 0;
    for (size_t slot = 0; slot < TABLE_SIZE; slot++)
        table[slot] = 0;
    return count;
}

// The operators are weak, because a C program has no C++ runtime.
#define UNWRAP(...) __VA_ARGS__
#define FORWARD(name, parameters, arguments)                                                                 \
    void *__alloc_token_##name(UNWRAP parameters, size_t token) { return record(name arguments, token); }
#define FORWARD_NEW(name, parameters, arguments)                                                             \
    __attribute__((weak)) void *name parameters;                                                             \
    FORWARD(name, parameters, arguments)

FORWARD(malloc, (size_t size), (size))
FORWARD(calloc, (size_t count, size_t size), (count, size))
FORWARD(realloc, (void *old, size_t size), (old, size))
FORWARD(reallocarray, (void *old, size_t count, size_t size), (old, count, size))
FORWARD(aligned_alloc, (size_t align, size_t size), (align, size))
FORWARD(memalign, (size_t align, size_t size), (align, size))
FORWARD(valloc, (size_t size), (size))
FORWARD(pvalloc, (size_t size), (size))
FORWARD_NEW(_Znwm, (size_t size), (size))
FORWARD_NEW(_Znam, (size_t size), (size))
FORWARD_NEW(_ZnwmRKSt9nothrow_t, (size_t size, void *tag), (size, tag))
FORWARD_NEW(_ZnamRKSt9nothrow_t, (size_t size, void *tag), (size, tag))
FORWARD_NEW(_ZnwmSt11align_val_t, (size_t size, size_t align), (size, align))
FORWARD_NEW(_ZnamSt11align_val_t, (size_t size, size_t align), (size, align))
FORWARD_NEW(_ZnwmSt11align_val_tRKSt9nothrow_t, (size_t size, size_t align, void *tag), (size, align, tag))
FORWARD_NEW(_ZnamSt11align_val_tRKSt9nothrow_t, (size_t size, size_t align, void *tag), (size, align, tag))

int __alloc_token_posix_memalign(void **block, size_t align, size_t size, size_t token) {
    int error = posix_memalign(block, align, size);
    record(error ? NULL : *block, token);
    return error;
}

void library_repeat(void (*callback)(int), int times) {
    REPEAT(round, times) callback(round);
}

static jmp_buf library_handler;

void library_repeat_catching_jumps(void (*callback)(int), int times) {
    for (volatile int round = 0; round < times; round++)
        if (!setjmp(library_handler))
            callback(round);
}

void library_jump(void) { longjmp(library_handler, 1); }
