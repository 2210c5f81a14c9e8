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

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
