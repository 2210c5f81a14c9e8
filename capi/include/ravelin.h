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

/* Writes an estimate of the live memory by call stack, which `go tool pprof` reads. NULL stands for the path
 * of the option `heap_profile`. Returns 0 or an error number: EINVAL if there is no path, or if neither that
 * option nor `heap_sample` is set. */
int ravelin_write_heap_profile(const char *path);

/* Runs `test` as one input of a fuzzer, and then checks every block that it allocated or freed. Returns what
 * `test` does. It gets a copy of `data`. Needs `profile=fuzz`. In a replay, or with the option `fuzz_leaks`,
 * `test` may run twice. No exception or `longjmp` may leave `test`. */
int ravelin_fuzz_input(int (*test)(const unsigned char *data, size_t size), const unsigned char *data,
                       size_t size);

/* Under `profile=fuzz`, reports a load or a store that is about to leave its block. */
void ravelin_fuzz_access(const void *address, size_t size, int is_write);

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

/* Write this once, as a line of its own, in a harness built with -fsanitize-coverage=trace-loads,trace-stores. */
#define RAVELIN_FUZZ_TRACE_ACCESSES                                                                \
    RAVELIN_FUZZ_HOOKS_(1) RAVELIN_FUZZ_HOOKS_(2) RAVELIN_FUZZ_HOOKS_(4)                           \
    RAVELIN_FUZZ_HOOKS_(8) RAVELIN_FUZZ_HOOKS_(16)
#define RAVELIN_FUZZ_HOOKS_(size) RAVELIN_FUZZ_HOOK_(load, size, 0) RAVELIN_FUZZ_HOOK_(store, size, 1)
#define RAVELIN_FUZZ_HOOK_(name, size, is_write)                                                   \
    RAVELIN_C_LINKAGE_ void __sanitizer_cov_##name##size(const void *);                            \
    void __sanitizer_cov_##name##size(const void *ravelin_address) {                               \
        ravelin_fuzz_access(ravelin_address, size, is_write);                                      \
    }

/* The live blocks in slots of one size. */
struct ravelin_class_stats {
    size_t slot_size;
    size_t live_blocks;
    size_t live_bytes;
};

/* Start from zeroes, and set `size` to the size of the struct. docs/services.md defines the figures. */
struct ravelin_stats {
    size_t size;                         /* on return, how many bytes this version of the library filled */
    struct ravelin_class_stats *classes; /* NULL, or an array to fill by rising slot size */
    size_t class_capacity;               /* the length of that array: 256 is always enough */
    size_t class_count;                  /* slot sizes with a live block, even if the array is shorter */
    size_t live_blocks;
    size_t live_bytes;
    size_t large_blocks;
    size_t large_bytes;
    size_t held_bytes;
    size_t peak_bytes;
    size_t resident_bytes;
    size_t mapped_bytes;
    size_t guards_placed;
    size_t guards_skipped;
    size_t guard_markers;
    size_t violations;
    size_t trapped_blocks;
    size_t trap_misses;
    size_t trap_reclaims;
    size_t typed_pools;
    size_t typed_full_pools;
    size_t typed_merged_blocks;
    size_t given_up_bytes;
    size_t guarded_blocks;
    size_t guard_misses;
    size_t sweeps;
    size_t inexact_sweeps;
    size_t longest_pause_us;
    size_t quarantined_bytes;
    size_t referenced_bytes;
};

/* Takes no lock. Returns 0, or EINVAL if `stats` is NULL or its size is not set. */
int ravelin_get_stats(struct ravelin_stats *stats);

/* A heap bug. It and its strings last until the hook returns. */
struct ravelin_report {
    size_t size;           /* of this struct: later versions may add fields */
    const char *bug;       /* the words that start the report: "heap overflow", "double free", ... */
    const char *message;   /* the rest of its first line */
    const char *operation; /* what noticed the bug, such as "free()" */
    const void *block;     /* the block concerned, which may be unmapped, or NULL */
    size_t block_size;
};

typedef void (*ravelin_violation_hook)(const struct ravelin_report *report);

/* Names the function to call after each report and before the abort, and returns the previous one.
 * NULL is none. The hook may allocate, and may run in several threads at once. It must not throw or jump
 * out. A heap bug inside it is reported without calling it again. */
ravelin_violation_hook ravelin_set_violation_hook(ravelin_violation_hook hook);

/* Objects that end together, each in a protected block of its own. Never give one to free or realloc.
 *
 * One thread at a time may use a pool, but any may create and destroy its children meanwhile.
 * A function that returns a pointer fails with NULL, and sets errno to ENOMEM or EINVAL. */
typedef struct ravelin_pool ravelin_pool;

/* With a parent, the pool is destroyed when that is cleared, unless it has been before. */
ravelin_pool *ravelin_pool_create(ravelin_pool *parent);

/* Objects are aligned as those of malloc. */
void *ravelin_pool_alloc(ravelin_pool *pool, size_t size);
void *ravelin_pool_calloc(ravelin_pool *pool, size_t count, size_t size);
char *ravelin_pool_strdup(ravelin_pool *pool, const char *text);

/* Arranges one call at the next clear or destroy. The cleanup may use the pool and its objects, but must
 * not throw or jump out. Returns 0, ENOMEM or EINVAL. */
int ravelin_pool_add_cleanup(ravelin_pool *pool, void (*cleanup)(void *), void *argument);

/* Cancels the newest such call. Returns 0, ENOENT or EINVAL. */
int ravelin_pool_remove_cleanup(ravelin_pool *pool, void (*cleanup)(void *), void *argument);

/* Destroys the children, runs the cleanups, and then checks, wipes and frees the objects, each from the
 * newest on. Both functions ignore NULL. */
void ravelin_pool_clear(ravelin_pool *pool);

/* The same, and ends the pool. Any later use of it is reported. */
void ravelin_pool_destroy(ravelin_pool *pool);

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
