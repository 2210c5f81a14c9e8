// A C++ harness with a planted bug: a reference into a vector outlives the vector's growth.
#include <ravelin.h>

#include <cstdint>
#include <string_view>
#include <vector>

static int count_children(const uint8_t *data, size_t size) {
    std::vector<int> open{0};
    open.reserve(8);
    for (char letter : std::string_view(reinterpret_cast<const char *>(data), size)) {
        if (letter == '(') {
            int &siblings = open.back();
            open.push_back(0);
            // cppcheck-suppress invalidContainerReference
            ++siblings;
        } else if (letter == ')' && open.size() > 1) {
            open.pop_back();
        }
    }
    return open.size() == 1 ? 0 : -1;
}

RAVELIN_FUZZ_TARGET(count_children);
