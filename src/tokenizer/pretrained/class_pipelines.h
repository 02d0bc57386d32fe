#pragma once

#include "tokenizer/pretrained/tokenizer_class.h"

/// The values of `TokenizerClass::build_pipeline`. `components.vocabulary` is already set.
namespace gnomon::tokenizer {

void build_bert_pipeline(const ClassContext& context, Components& components);
void build_gpt2_pipeline(const ClassContext& context, Components& components);
void build_gpt_neox_pipeline(const ClassContext& context, Components& components);
void build_qwen2_pipeline(const ClassContext& context, Components& components);
void build_llama_pipeline(const ClassContext& context, Components& components);
void build_gemma_pipeline(const ClassContext& context, Components& components);
void build_xlm_roberta_pipeline(const ClassContext& context, Components& components);
void build_camembert_pipeline(const ClassContext& context, Components& components);
void build_t5_pipeline(const ClassContext& context, Components& components);
void build_albert_pipeline(const ClassContext& context, Components& components);
void build_deberta_v2_pipeline(const ClassContext& context, Components& components);

}  // namespace gnomon::tokenizer
