// Holds known amounts through the standard library, says so, and waits for its input to end.
#include <cstdio>
#include <string>
#include <vector>

std::vector<std::string> *volatile names;
std::vector<long> *volatile numbers;

[[gnu::noinline]] static void keep_names() {
    names = new std::vector<std::string>(30000);
    for (auto &name : *names) name.assign(1000, 'n');
}

[[gnu::noinline]] static void keep_numbers() {
    numbers = new std::vector<long>;
    for (long i = 0; i < 1 << 20; i++) numbers->push_back(i);
}

[[gnu::noinline]] static void keep_nothing() {
    std::vector<std::string> gone(30000, std::string(1000, 'g'));
}

int main() {
    keep_nothing(), keep_names(), keep_numbers();
    puts("ready");
    fflush(stdout);
    getchar();
}
