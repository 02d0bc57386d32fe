// Prints the TEXT whose embedding is most similar to that of QUERY.

#include <gnomon/gnomon.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc < 4) {
    std::cerr << "usage: nearest MODEL QUERY TEXT...\n";
    return 2;
  }
  try {
    const std::vector<std::string> texts(argv + 3, argv + argc);
    const gnomon::Embedder embedder(argv[1]);
    const gnomon::Index index(embedder.embed_document(texts));
    std::cout << texts[index.search(embedder.embed_query(argv[2]), {.k = 1}).ids[0]] << '\n';
  } catch (const gnomon::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
