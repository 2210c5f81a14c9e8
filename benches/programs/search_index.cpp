// A text index over a sliding window of documents, from standard containers and strings.
#include <algorithm>
#include <deque>
#include <iostream>
#include <iterator>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

namespace {

constexpr int documents = 8000;
constexpr std::size_t window = 4000;

struct Document {
    int id;
    std::string text;
    std::map<std::string, int> counts;
};

std::string random_word(std::mt19937 &random) {
    const unsigned spread = 1 + random() % 20000;
    const unsigned rank = random() % spread;
    return std::string(2 + rank % 23, static_cast<char>('a' + rank % 26)) + std::to_string(rank);
}

std::unique_ptr<Document> random_document(int id, std::mt19937 &random) {
    auto document = std::make_unique<Document>();
    document->id = id;
    for (unsigned words = 5 + random() % 60; words > 0; words--)
        document->text += random_word(random) + " ";
    std::istringstream text(document->text);
    for (std::string word; text >> word;)
        document->counts[word]++;
    return document;
}

}  // namespace

int main() {
    std::mt19937 random(1);
    std::deque<std::unique_ptr<Document>> recent;
    std::unordered_map<std::string, std::set<int>> index;
    std::size_t matches = 0;
    for (int id = 0; id < documents; id++) {
        recent.push_back(random_document(id, random));
        for (const auto &entry : recent.back()->counts)
            index[entry.first].insert(id);
        if (recent.size() > window) {
            for (const auto &entry : recent.front()->counts)
                index[entry.first].erase(recent.front()->id);
            recent.pop_front();
        }
        const auto &first = index[random_word(random)];
        const auto &second = index[random_word(random)];
        std::vector<int> found;
        std::set_union(first.begin(), first.end(), second.begin(), second.end(), std::back_inserter(found));
        matches += found.size();
    }
    std::cout << index.size() << ' ' << matches << '\n';
}
