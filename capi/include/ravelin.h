/* What Ravelin offers beyond the malloc family. Link with -lravelin. */
#ifndef RAVELIN_H
#define RAVELIN_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* Define this to compile options in, written as for RAVELIN_OPTIONS:
 *
 *     const char *ravelin_options = "profile=strict,locked";
 *
 * It is read before any constructor runs, so its value must be a constant. */
extern const char *ravelin_options;

/* Checks every canary, all padding and every freed slot, while other threads go on.
 * Damage is reported, which aborts. With the option `abort` off, returns the number of reports. */
size_t ravelin_verify(void);

/* How many bytes from `pointer` on belong to its block: 0 for heap memory outside any live block, and
 * (size_t)-1 for memory that is not the heap's. Takes no lock, and does not read through the pointer. */
size_t ravelin_object_size(const void *pointer);

/* Gives free memory back to the system now. Returns 1 if there was any, and else 0. */
int ravelin_trim(void);

/* Runs `test` as one input of a fuzzer, and then checks every block that it allocated or freed. Returns what
 * `test` does. Needs `profile=fuzz`. With the option `fuzz_leaks`, `test` may run twice.
 * No exception or `longjmp` may leave `test`. */
int ravelin_fuzz_input(int (*test)(const unsigned char *data, size_t size), const unsigned char *data,
                       size_t size);

/* Makes such a function the target of libFuzzer, and compiles `profile=fuzz` in. */
#ifdef __cplusplus
#define RAVELIN_C_LINKAGE_ extern "C"
#else
#define RAVELIN_C_LINKAGE_
#endif
#define RAVELIN_FUZZ_TARGET(test)                                                                  \
    RAVELIN_C_LINKAGE_ int LLVMFuzzerTestOneInput(const unsigned char *, size_t);                  \
    int LLVMFuzzerTestOneInput(const unsigned char *ravelin_data, size_t ravelin_size) {           \
        return ravelin_fuzz_input(test, ravelin_data, ravelin_size);                               \
    }                                                                                              \
    const char *ravelin_options = "profile=fuzz"

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
