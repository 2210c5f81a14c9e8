// Every form of new and delete, with memory and without. Built as a program, or as a library for a C host.
#include "check.h"

#include <cstdint>
#include <exception>
#include <initializer_list>
#include <new>
#include <sys/resource.h>

namespace {

constexpr std::align_val_t wide{256};
constexpr std::size_t hopeless = SIZE_MAX / 2;

struct Form {
    bool throws;
    std::size_t align;
    void *(*make)(std::size_t);
    void (*release)(void *, std::size_t);
};

#define FORM(throws, align, make, release) \
    {throws, align, [](std::size_t n) { return make; }, [](void *p, std::size_t n) { (void)n, release; }}
#define FORMS(NEW, DELETE)                                                    \
    FORM(true, 16, NEW(n), DELETE(p)), FORM(true, 16, NEW(n), DELETE(p, n)),  \
        FORM(false, 16, NEW(n, std::nothrow), DELETE(p, std::nothrow)),       \
        FORM(false, 16, NEW(n, std::nothrow), DELETE(p, n)),                  \
        FORM(true, 256, NEW(n, wide), DELETE(p, wide)),                       \
        FORM(true, 256, NEW(n, wide), DELETE(p, n, wide)),                    \
        FORM(false, 256, NEW(n, wide, std::nothrow), DELETE(p, n, wide)),     \
        FORM(false, 256, NEW(n, wide, std::nothrow), DELETE(p, wide, std::nothrow))

const Form forms[] = {FORMS(::operator new, ::operator delete), FORMS(::operator new[], ::operator delete[])};

int handler_calls;
rlimit ample;

void allocates(const Form &form) {
    for (std::size_t size : {0, 1, 100, 5000, 3000001}) {
        void *block = form.make(size);
        CHECK(block && reinterpret_cast<std::uintptr_t>(block) % form.align == 0);
        memset(block, 1, size);
        form.release(block, size);
    }
    form.release(nullptr, 1);
}

void fails(const Form &form, std::new_handler handler, int expected_calls) {
    handler_calls = 0;
    std::set_new_handler(handler);
    try {
        CHECK(!form.make(hopeless) && !form.throws);
    } catch (const std::bad_alloc &error) {
        CHECK(form.throws && strcmp(error.what(), "std::bad_alloc") == 0);
    }
    CHECK(handler_calls == expected_calls && !std::current_exception() && !std::uncaught_exceptions());
}

// The block that a handler wins must have the kind and the size that were asked for.
void recovers(const Form &form) {
    const std::size_t size = (1 << 30) + 1;
    handler_calls = 0;
    std::set_new_handler([] { handler_calls++, setrlimit(RLIMIT_AS, &ample); });
    CHECK(getrlimit(RLIMIT_AS, &ample) == 0);
    const rlimit tight{size / 2, ample.rlim_max};
    CHECK(setrlimit(RLIMIT_AS, &tight) == 0);
    void *block = form.make(size);
    CHECK(block && handler_calls == 1);
    form.release(block, size);
}

} // namespace

extern "C" int run() {
    for (const Form &form : forms) {
        allocates(form);
        fails(form, nullptr, 0);
        fails(form, [] { if (++handler_calls == 3) std::set_new_handler(nullptr); }, 3);
        fails(form, [] { handler_calls++; throw std::bad_alloc(); }, 1);
        recovers(form);
    }
    return 0;
}

int main() { return run(); }
