// Uses every kind of entry point, and prints whose heap served it.
#include <cassert>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <malloc.h>
#include <ravelin.h>
#include <string>
#include <thread>

struct alignas(256) OverAligned {
    char bytes[300];
};

static void check(void *block, size_t size, size_t alignment) {
    assert(block && reinterpret_cast<uintptr_t>(block) % alignment == 0 && malloc_usable_size(block) >= size);
    assert(ravelin_object_size(block) == SIZE_MAX);
    // glibc keeps a block's size before it.
    assert(static_cast<size_t *>(block)[-1] >= size);
    memset(block, 1, size);
}

int main() {
    void *blocks[] = {malloc(100), calloc(10, 10), memalign(64, 100), aligned_alloc(64, 128), valloc(100),
                      pvalloc(100), reallocarray(nullptr, 10, 10), ravelin_typed_malloc(100, 7)};
    for (void *block : blocks) {
        check(block, 100, 16);
        char *grown = static_cast<char *>(realloc(block, 1 << 20));
        assert(grown[99] == 1);
        check(grown, 1 << 20, 16);
        free(grown);
    }
    assert(!malloc(SIZE_MAX / 4) && errno == ENOMEM && !realloc(malloc(1), 0));

    OverAligned *object = new OverAligned;
    check(object, sizeof *object, 256);
    delete object;
    std::thread([] { check(std::string(500, 'x').data(), 500, 16); }).join();

    ravelin_pool *pool = ravelin_pool_create(nullptr);
    assert(strcmp(ravelin_pool_strdup(pool, "text"), "text") == 0);
    ravelin_pool_destroy(pool);

    assert(mallinfo2().ordblks > 0 && ravelin_verify() == 0);
    puts("glibc");
}
