// Replaces the operators that -D names, and prints how often every form reaches them.
#include "check.h"

#include <cstdint>
#include <new>

static int news, deletes;

static void *counted(void *block) {
    news++;
    return block ? block : throw std::bad_alloc();
}

#ifdef NEW
void *operator new(std::size_t size) { return counted(malloc(size + 7)); }
#endif
#ifdef DELETE
void operator delete(void *block) noexcept { deletes++, free(block); }
#endif
#ifdef ARRAY
void *operator new[](std::size_t size) { return static_cast<char *>(counted(malloc(size + 16))) + 16; }
void operator delete[](void *block) noexcept { deletes++, free(static_cast<char *>(block) - 16); }
#endif
#ifdef ALIGNED
void *operator new(std::size_t size, std::align_val_t align) {
    return static_cast<char *>(counted(aligned_alloc(std::size_t(align), size + 64))) + std::size_t(align);
}
void operator delete(void *block, std::align_val_t align) noexcept {
    deletes++, free(static_cast<char *>(block) - std::size_t(align));
}
#endif

#define SHOW(...) (news = deletes = 0, __VA_ARGS__, printf("%s: %d %d\n", #__VA_ARGS__, news, deletes))
#define SHOW_ALL(MAKE, RELEASE)                                          \
    SHOW(RELEASE(MAKE(64)));                                             \
    SHOW(RELEASE(MAKE(64), 64));                                         \
    SHOW(RELEASE(MAKE(64, std::nothrow), std::nothrow));                 \
    SHOW(RELEASE(MAKE(64, wide), wide));                                 \
    SHOW(RELEASE(MAKE(64, wide), 64, wide));                             \
    SHOW(RELEASE(MAKE(64, wide, std::nothrow), wide, std::nothrow));     \
    CHECK(!MAKE(hopeless, std::nothrow) && !MAKE(hopeless, wide, std::nothrow))

int main() {
    const std::align_val_t wide{64};
    const std::size_t hopeless = SIZE_MAX / 4;
    SHOW_ALL(::operator new, ::operator delete);
    SHOW_ALL(::operator new[], ::operator delete[]);
    try {
        CHECK(!::operator new[](hopeless));
    } catch (const std::bad_alloc &) {
        puts("thrown");
    }
}
