// Indexes DIRECTORY in the file COLLECTION, adds two documents, and prints the best hits for QUERY.

#include <gnomon/gnomon.h>

#include <iostream>

namespace {

void print_hits(const std::vector<gnomon::PassageHit>& hits) {
  for (const gnomon::PassageHit& hit : hits)
    std::cout << hit.id << ':' << hit.passage.first_line << ' ' << hit.score << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) {
    std::cerr << "usage: collection MODEL COLLECTION DIRECTORY QUERY\n";
    return 2;
  }
  try {
    gnomon::Collection collection(argv[2], {.model = {.name = argv[1]}});
    // A later run reads only the files that have changed.
    collection.index({argv[3]});
    collection.upsert({{"tea", "Steep green tea for two minutes.", R"({"year": 2019})"},
                       {"coffee", "Grind the beans just before brewing.", R"({"year": 2024})"}});
    print_hits(collection.search(argv[4], {.k = 3}));

    std::cout << "Since 2020:\n";
    print_hits(collection.search(argv[4], {.where = R"({"year": {"$gte": 2020}})"}));
    collection.remove({"tea", "coffee"});
  } catch (const gnomon::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
