// The tokens of an instrumented C++ program.
#include "recorder.h"

#include <new>

static NOINLINE uint64_t allocate() { return token_of(new int); }

static void every_operator_takes_a_token() {
    struct alignas(256) Wide {
        char byte;
    };
    CHECK(token_of(new int) != NO_TOKEN);
    CHECK(token_of(new int[2]) != NO_TOKEN);
    CHECK(token_of(new (std::nothrow) int) != NO_TOKEN);
    CHECK(token_of(new (std::nothrow) int[2]) != NO_TOKEN);
    CHECK(token_of(new Wide) != NO_TOKEN);
    CHECK(token_of(new Wide[2]) != NO_TOKEN);
    CHECK(token_of(new (std::nothrow) Wide) != NO_TOKEN);
    CHECK(token_of(new (std::nothrow) Wide[2]) != NO_TOKEN);
    CHECK(distinct_tokens() == 8);
}

static NOINLINE void throw_from(int depth) {
    if (depth == 0)
        throw 1;
    if (depth > 0)
        throw_from(depth - 1);
    opaque(0);
}

struct AllocatesWhenDestroyed {
    ~AllocatesWhenDestroyed() { allocate(); }
};

static void exceptions_restore() {
    int caught = 0;
    REPEAT(round, 100) {
        try {
            AllocatesWhenDestroyed guard;
            throw_from(round % 2 ? round : -1);
            throw_from(round % 3 ? round : -1);
        } catch (int) {
            caught++;
            allocate();
        }
        allocate();
    }
    CHECK(caught == 83);
    // The destructor on the usual path and while unwinding, the handler, and the loop's end.
    CHECK(distinct_tokens() == 4);
}

static void failure_throws_through_the_token_call() {
    try {
        token_of(new char[size_t(opaque(1)) << 60]);
        CHECK(!"reached");
    } catch (const std::bad_alloc &) {
    }
}

struct Maker {
    virtual void make() = 0;
};
struct OneMaker : Maker {
    void make() override { allocate(); }
};
struct OtherMaker : Maker {
    void make() override { allocate(); }
};

static void virtual_calls_differ_by_site_and_class() {
    OneMaker one;
    OtherMaker other;
    Maker *volatile makers[] = {&one, &other};
    REPEAT(round, 100) {
        makers[round % 2]->make();
        makers[round % 2]->make();
    }
    CHECK(distinct_tokens() == 4);
}

int main() {
    every_operator_takes_a_token();
    exceptions_restore();
    failure_throws_through_the_token_call();
    virtual_calls_differ_by_site_and_class();
}
