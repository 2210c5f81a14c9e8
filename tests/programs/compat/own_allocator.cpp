// Defines only some of the allocation functions. What is built on them must then use them too.
#include "check.h"

#include <malloc.h>

#include <cstdint>
#include <new>

// A C library of any age may lack these, and libraries call them only where they exist.
extern "C" {
void free_sized(void *, size_t) noexcept __attribute__((weak));
void free_aligned_sized(void *, size_t, size_t) noexcept __attribute__((weak));
void *mallocx(size_t, int) __attribute__((weak));
void sdallocx(void *, size_t, int) __attribute__((weak));
}

alignas(4096) static char arena[4 * MIB];
static size_t used, frees;

static bool is_own(void *block) { return block >= arena && block < arena + sizeof arena; }

extern "C" {
void *aligned_alloc(size_t align, size_t size) noexcept {
    size_t start = (used + 16 + align - 1) / align * align;
    if (size > sizeof arena - start) return errno = ENOMEM, nullptr;
    used = start + size;
    reinterpret_cast<size_t *>(arena + start)[-1] = size;
    return arena + start;
}

void *malloc(size_t size) noexcept { return aligned_alloc(16, size); }
void *calloc(size_t count, size_t size) noexcept { return malloc(count * size); }

void free(void *block) noexcept {
    CHECK(!block || is_own(block));
    frees += block != nullptr;
}

void *realloc(void *old, size_t size) noexcept {
    CHECK(!old || is_own(old));
    size_t had = old ? static_cast<size_t *>(old)[-1] : 0;
    void *block = malloc(size);
    return block && old ? memcpy(block, old, had < size ? had : size) : block;
}
}

#define FREES_ONE(statement)          \
    do {                              \
        size_t before = frees;        \
        statement;                    \
        CHECK(frees == before + 1);   \
    } while (0)

struct alignas(256) Wide {
    char bytes[256];
};

template <class T> static T *own(T *block) {
    CHECK(is_own(block) && reinterpret_cast<uintptr_t>(block) % alignof(T) == 0);
    return block;
}

int main() {
    volatile size_t huge = SIZE_MAX / 2 + 2;
    char *text = own(static_cast<char *>(reallocarray(strdup("still here"), 50, 4)));
    CHECK(!reallocarray(text, huge, 2) && errno == ENOMEM && strcmp(text, "still here") == 0);

    FREES_ONE(delete own(new long));
    FREES_ONE(delete[] own(new long[9]));
    FREES_ONE(delete own(new (std::nothrow) Wide));
    FREES_ONE(delete[] own(new Wide[3]));
    CHECK(!operator new(huge, std::nothrow));

    if (free_sized) {
        FREES_ONE(free_sized(malloc(40), 40));
        FREES_ONE(free_aligned_sized(aligned_alloc(64, 128), 64, 128));
        puts("sized");
    }
    if (sdallocx) {
        FREES_ONE(sdallocx(own(static_cast<char *>(mallocx(40, 0))), 40, 0));
        puts("jemalloc");
    }
}
