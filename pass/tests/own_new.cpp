// A program that replaces `operator new` alone still sees its `new[]`.
#include "recorder.h"

#include <new>

static volatile int calls;

void *operator new(size_t size) {
    calls = calls + 1;
    return malloc(size);
}

int main() {
    REPEAT(round, 2) {
        CHECK(token_of(::operator new[](8)) != NO_TOKEN);
        CHECK(token_of(::operator new[](8)) != NO_TOKEN);
    }
    CHECK(calls == 4);
    // Both are the tokens of the `malloc` above, reached through the C++ runtime.
    CHECK(distinct_tokens() == 2);
}
