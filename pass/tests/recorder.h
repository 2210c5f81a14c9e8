// A stand-in allocator that remembers tokens, and the checks that the test programs share.
#pragma once
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NO_TOKEN UINT64_MAX

// Frees this thread's latest block and gives its token, or NO_TOKEN if it came without one.
uint64_t token_of(void *block);
// How many different tokens the process has used since the last call.
size_t distinct_tokens(void);

// The recorder is not instrumented, so these play an ordinary library.
void library_repeat(void (*callback)(int), int times);
void library_repeat_catching_jumps(void (*callback)(int), int times);
void library_jump(void);

#ifdef __cplusplus
}
#endif

#define NOINLINE __attribute__((noinline))
#define CHECK(condition)                                                                                     \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), exit(1)))

// Hides a value from the optimiser: an unrolled loop would have a call site for each round.
static inline int opaque(int value) {
    __asm__ volatile("" : "+r"(value));
    return value;
}
#define REPEAT(index, times) for (int index = 0; opaque(index) < (times); index++)
