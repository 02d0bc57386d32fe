#include "gnomon/precision.h"

#include "core/enum_names.h"

namespace gnomon {
namespace {

constexpr EnumNames<Precision, 7> kPrecisionNames = {{{"auto", Precision::kAuto},
                                                      {"f32", Precision::kF32},
                                                      {"bf16", Precision::kBF16},
                                                      {"f16", Precision::kF16},
                                                      {"int16", Precision::kInt16},
                                                      {"int8", Precision::kInt8},
                                                      {"fp8", Precision::kFp8}}};

}  // namespace

Precision parse_precision(std::string_view name) {
  return parse_enum(kPrecisionNames, "precision", name);
}
std::string_view name_of(Precision precision) { return get_enum_name(kPrecisionNames, precision); }

}  // namespace gnomon
