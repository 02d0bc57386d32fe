#include "tokenizer/models/model.h"

namespace gnomon::tokenizer {
namespace {

class WordLevel final : public Model {
 public:
  WordLevel(std::shared_ptr<const Vocabulary> vocabulary, std::string_view unk_token)
      : vocabulary_(std::move(vocabulary)), unk_token_(unk_token) {}

  void encode(std::string_view word, const TokenSink& output) const override {
    const auto id = vocabulary_->find(word);
    output.add_token(id ? *id : vocabulary_->require_id(unk_token_, "WordLevel's unk_token"), 0,
                     word.size());
  }

 private:
  std::shared_ptr<const Vocabulary> vocabulary_;
  std::string unk_token_;
};

}  // namespace

std::shared_ptr<const Model> make_wordlevel(std::shared_ptr<const Vocabulary> vocabulary,
                                            std::string_view unk_token) {
  return std::make_shared<WordLevel>(std::move(vocabulary), unk_token);
}

}  // namespace gnomon::tokenizer
