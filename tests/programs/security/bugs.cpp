// The heap bugs that only C++ has. Arguments and output are those of bugs.c.
#include <cstdio>
#include <cstdlib>
#include <map>
#include <new>
#include <string>
#include <sys/prctl.h>

static std::size_t size;
static std::align_val_t alignment;

static char *announce(void *block, std::size_t number) {
    std::printf("%p %zu %zu\n", block, size, number);
    std::fflush(stdout);
    return static_cast<char *>(block);
}

static void *block() { return operator new(size, alignment); }

struct Base { long first; };
struct Derived : Base { long second; };

int main(int argc, char **argv) {
    if (argc < 5) return 2;
    prctl(PR_SET_DUMPABLE, 0);
    size = std::atol(argv[2]);
    alignment = std::align_val_t(std::atol(argv[3]));
    for (int i = 0; i < 100 && argv[4] == std::string("warm"); i++) operator delete(block(), alignment);

    const std::map<std::string, void (*)()> cases = {
        {"overflow", [] { char *p = announce(new char[size], size); p[size] = 0; delete[] p; }},
        {"double_delete", [] { void *p = announce(block(), 0); for (int i : {1, 2}) operator delete(p, alignment); }},
        {"delete_smaller", [] { operator delete(announce(block(), size - 1), size - 1, alignment); }},
        {"delete_larger", [] { operator delete[](announce(new char[size], size * 9), size * 9); }},
        {"delete_as_base", [] { size = sizeof(Derived); Base *p = new Derived; announce(p, sizeof *p); delete p; }},
        {"new_then_free", [] { std::free(announce(block(), 0)); }},
        {"new_then_realloc", [] { std::free(std::realloc(announce(block(), 0), size)); }},
        {"malloc_then_delete", [] { operator delete(announce(std::malloc(size), 0)); }},
        {"array_then_delete", [] { operator delete(announce(new char[size], 0)); }},
        {"new_then_array_delete", [] { operator delete[](announce(block(), 0), alignment); }},
    };
    cases.at(argv[1])();
}
