/* What Ravelin offers beyond the malloc family. Link with -lravelin. */
#ifndef RAVELIN_H
#define RAVELIN_H

#include <stddef.h>
#include <stdint.h>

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

/* Like the functions without the prefix, and released by free(). Under profile=typed, the memory of a
 * freed block goes only to later blocks of the same thread with the same `token`, which is any number
 * that you choose. Other profiles ignore it. A block that is resized without moving keeps its first token. */
void *ravelin_typed_malloc(size_t size, uint64_t token);
void *ravelin_typed_calloc(size_t count, size_t size, uint64_t token);
void *ravelin_typed_realloc(void *block, size_t size, uint64_t token);
void *ravelin_typed_aligned_alloc(size_t alignment, size_t size, uint64_t token);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
