// Every function that Clang gives a token, as Clang calls it.
#include <errno.h>
#include <malloc.h>

#include <new>

#include "spray.h"

extern "C" {
void *reallocf(void *, size_t);

// Clang calls these with a token of zero, so the test supplies one.
void *__alloc_token_reallocf(void *, size_t, size_t);
void *__alloc_token_reallocarray(void *, size_t, size_t, size_t);
int __alloc_token_posix_memalign(void **, size_t, size_t, size_t);
}
#define TOKEN __builtin_infer_alloc_token(sizeof(T))

struct Victim {
    char bytes[SIZE];
};
struct Attacker {
    char bytes[SIZE];
};
template <class T> struct alignas(64) Aligned {
    T inner;
};

static void *volatile latest;
static volatile size_t too_much = SIZE_MAX / 4;

template <class T> static void *by_posix_memalign() {
    void *block;
    CHECK(__alloc_token_posix_memalign(&block, 32, sizeof(T), TOKEN) == 0 && (uintptr_t)block % 32 == 0);
    return block;
}

// A few waves are enough here: each form needs only to pass its token on.
template <class Make> static void keeps_types_apart(Make make, size_t align, releaser *release) {
    for (int i = 0; i < VICTIMS; i++) {
        freed[i] = (uintptr_t)(latest = make(Victim()));
        CHECK(latest && freed[i] % align == 0 && malloc_usable_size(latest) >= SIZE);
        release(latest);
    }
    qsort(freed, VICTIMS, sizeof *freed, by_address);
    for (int i = 0; i < VICTIMS; i++) {
        uintptr_t address = (uintptr_t)(latest = make(Attacker()));
        CHECK(!bsearch(&address, freed, VICTIMS, sizeof *freed, by_overlap));
        release(latest);
    }
}

#define FORM(expression, align, release)                                                                     \
    keeps_types_apart(                                                                                       \
        [](auto sample) -> void * {                                                                          \
            using T = decltype(sample);                                                                      \
            return expression;                                                                               \
        },                                                                                                   \
        align, [](void *block) { release; })

static void every_form() {
    const std::align_val_t line{64};
    FORM(malloc(sizeof(T)), 16, free(block));
    FORM(calloc(1, sizeof(T)), 16, free(block));
    FORM(realloc(latest = malloc(1), sizeof(T)), 16, free(block));
    FORM(__alloc_token_reallocf(latest = malloc(1), sizeof(T), TOKEN), 16, free(block));
    FORM(__alloc_token_reallocarray(latest = malloc(1), 1, sizeof(T), TOKEN), 16, free(block));
    FORM(aligned_alloc(64, 4 * sizeof(T)), 64, free(block));
    FORM(memalign(64, sizeof(T)), 64, free(block));
    FORM(by_posix_memalign<T>(), 32, free(block));
    FORM(valloc(sizeof(T)), 4096, free(block));
    FORM(pvalloc(sizeof(T)), 4096, free(block));
    FORM(new T, 16, operator delete(block, SIZE));
    FORM(new T[2], 16, operator delete[](block));
    FORM(new (std::nothrow) T, 16, operator delete(block));
    FORM(new (std::nothrow) T[2], 16, operator delete[](block));
    FORM(new Aligned<T>, 64, operator delete(block, line));
    FORM(new Aligned<T>[2], 64, operator delete[](block, line));
    FORM(new (std::nothrow) Aligned<T>, 64, operator delete(block, line));
    FORM(new (std::nothrow) Aligned<T>[2], 64, operator delete[](block, line));
}

static void failures() {
    static int handled;
    std::set_new_handler([] {
        if (++handled == 3)
            std::set_new_handler(nullptr);
    });
    try {
        latest = new char[too_much];
    } catch (const std::bad_alloc &) {
        handled += 10;
    }
    CHECK(handled == 13 && !(latest = new (std::nothrow) char[too_much]));

    void *block = latest = malloc(SIZE);
    CHECK(!(latest = reallocarray(block, too_much, 8)) && malloc_usable_size(block) == SIZE);
    latest = block;
    block = reallocf(block, too_much);
    CHECK(malloc_usable_size(latest) == 0 && !(latest = block));
    CHECK(posix_memalign(&block, too_much & 12, SIZE) == EINVAL);
}

int main() {
    every_form();
    failures();
}
