// Makes and releases blocks in every way. deep_host.cpp compiles the same table into the program.
#include <malloc.h>

#include <cstdlib>
#include <new>

struct Way {
    void *(*make)(size_t size);
    void (*release)(void *block, size_t size);
};

constexpr std::align_val_t wide{64};

static const Way ways[] = {
    {[](size_t size) { return malloc(size); }, [](void *block, size_t) { free(block); }},
    {[](size_t size) { return calloc(1, size); }, [](void *block, size_t size) { free(realloc(block, size + 9)); }},
    {[](size_t size) { return memalign(64, size); },
     [](void *block, size_t size) { malloc_usable_size(block) >= size ? free(block) : abort(); }},
    {[](size_t size) { return operator new(size); }, [](void *block, size_t) { operator delete(block); }},
    {[](size_t size) { return operator new(size); }, [](void *block, size_t size) { operator delete(block, size); }},
    {[](size_t size) { return operator new[](size, std::nothrow); },
     [](void *block, size_t size) { operator delete[](block, size); }},
    {[](size_t size) { return operator new(size, wide); },
     [](void *block, size_t size) { operator delete(block, size, wide); }},
};

#ifndef HOST
extern "C" {
const char *whose(void) { return "plug-in"; }
const char *whose_is_bound(void) { return whose(); }
const Way *plugin_ways(void) { return ways; }
}
#endif
