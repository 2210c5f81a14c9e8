// One bug for each first argument, on the line that names it, and some cases that are no heap bug.
// The second argument is the size of the block.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <unistd.h>
#include <vector>

static size_t size;
static volatile char sink;

static char *make() { return static_cast<char *>(memset(malloc(size), 1, size)); }  // makes
static void drop(void *block) { free(block); }                                      // drops

static char *dropped() {
    char *block = make();
    drop(block);
    return block;
}

static void churn() {
    for (int i = 0; i < 2000; i++) free(malloc(size));
}

static void poke(long offset) {
    char *block = make();
    block[offset] = 'x';  // guilty: overflow underflow input
    drop(block);
}

static void peek(long offset) {
    sink = make()[offset];  // guilty: over-read under-read near-read
}

static void stale_write(char value) {
    dropped()[size / 2] = value;  // guilty: stale zero
    churn();
}

struct Shape {
    virtual int corners() { return 0; }
};

static void stale_call() {
    Shape *shape = new (make()) Shape;
    drop(shape);
    sink = shape->corners();  // guilty: virtual
}

static void twice() {
    free(dropped());  // guilty: twice
}

// The write lands in a slot that holds no block.
static void stray() {
    char *block = make();
    for (size_t at = size + 96; at < size + 400; at += 16) block[at] = 'x';  // guilty: stray
    churn();
}

// These three are correct with the alignment that `malloc` has always given.
static void needs_alignment() {
    if (reinterpret_cast<uintptr_t>(make()) % 16 != 0) *static_cast<volatile char *>(nullptr) = 0;
}

static void tags_pointer() { drop(reinterpret_cast<void *>((reinterpret_cast<uintptr_t>(make()) | 1) & ~7ul)); }

static void rounds_up() { memset(reinterpret_cast<void *>((reinterpret_cast<uintptr_t>(make()) + 15) & ~15ul), 2, size); }

namespace {
template <typename Key> struct Index {
    template <typename Other> bool operator<(const Other &) const {
        [] { twice(); }();
        return false;
    }
};
}  // namespace

static void long_names() {
    using Table = std::map<std::string, std::vector<std::pair<std::string, std::function<void(std::string)>>>>;
    // cppcheck-suppress passedByValue
    std::function<void(Table, Table)> compare = [](Table, Table other) { sink = Index<Table>() < other; };
    compare({}, {});
}

// The bug needs the whole of the input, and no run stops at it before the last.
static void input() {
    long sum = 0;
    for (int byte; (byte = getchar()) != EOF && byte != '.';) sum += byte == 'a';
    printf("read %ld\n", sum);
    fflush(stdout);
    if (sum == 200000) poke(size);
}

int main(int count, char **arguments) {
    size = count > 2 ? atol(arguments[2]) : 37;
    const std::string name = arguments[1];
    if (name == "overflow") poke(size);
    if (name == "underflow") poke(-1);
    if (name == "over-read") peek(size + 16);
    if (name == "near-read") peek(size);
    if (name == "under-read") peek(-8);
    if (name == "stale") stale_write('x');
    if (name == "zero") stale_write(0);
    if (name == "virtual") stale_call();
    if (name == "twice") twice();
    if (name == "stray") stray();
    if (name == "input") input();
    if (name == "needs-alignment") needs_alignment();
    if (name == "tags-pointer") tags_pointer();
    if (name == "rounds-up") rounds_up();
    if (name == "rounds-up-first") rounds_up(), poke(size += 2);
    if (name == "long-names") long_names();
    if (name == "null") *static_cast<volatile char *>(nullptr) = 0;
    if (name == "waits") puts("waiting"), fflush(stdout), pause();
}
