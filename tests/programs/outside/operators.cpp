// `new` comes from the archive, and still throws through the C++ runtime.
#include <ravelin.h>

#include <memory>
#include <new>

int main() {
    auto block = std::make_unique<char[]>(21);
    volatile size_t too_much = size_t{1} << 60;
    try {
        ::operator delete(::operator new(too_much));
    } catch (const std::bad_alloc &) {
        return ravelin_object_size(block.get()) != 21;
    }
    return 1;
}
