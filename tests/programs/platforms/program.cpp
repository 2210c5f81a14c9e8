// Run on every platform: `program correct`, or `program BUG` to commit one heap bug.
#include <malloc.h>

#include <cassert>
#include <cstdint>
#include <cstdio>
#include <map>
#include <memory>
#include <new>
#include <string>
#include <thread>
#include <vector>

struct alignas(256) Aligned {
    char bytes[256];
};

static int handler_calls;

template <typename Allocate> static bool throws_after_the_handler(Allocate allocate) {
    handler_calls = 0;
    std::set_new_handler([] {
        if (++handler_calls == 3)
            std::set_new_handler(nullptr);
    });
    try {
        allocate();
    } catch (const std::bad_alloc &) {
        return handler_calls == 3;
    }
    return false;
}

static void correct() {
    std::map<int, std::string> words;
    std::thread([&] {
        for (int number = 0; number < 5000; number++)
            words[number % 700] += std::to_string(number);
    }).join();
    assert(words.size() == 700 && words[699].rfind("6991399", 0) == 0);

    auto aligned = std::make_unique<Aligned[]>(3);
    assert(reinterpret_cast<std::uintptr_t>(aligned.get()) % alignof(Aligned) == 0);
    std::vector<char> exact(13);
    assert(malloc_usable_size(exact.data()) == 13);

    volatile std::size_t too_much = std::size_t{1} << 60;
    const std::align_val_t align{64};
    assert(throws_after_the_handler([&] { return operator new(too_much); }));
    assert(throws_after_the_handler([&] { return operator new[](too_much, align); }));
    assert(operator new(too_much, std::nothrow) == nullptr);
    assert(operator new[](too_much, align, std::nothrow) == nullptr);
    std::puts("correct");
}

int main(int, char **arguments) {
    const std::string what = arguments[1];
    char *block = new char[24];
    if (what == "correct")
        correct();
    if (what == "overflow")
        block[24] = 'x';
    if (what == "twice")
        delete[] block;
    delete[] block;
}
