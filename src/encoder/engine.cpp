#include "gnomon/engine.h"

#include "core/enum_names.h"

namespace gnomon {
namespace {

constexpr EnumNames<Engine, 3> kEngineNames = {
    {{"auto", Engine::kAuto}, {"native", Engine::kNative}, {"onnx", Engine::kOnnx}}};

}  // namespace

Engine parse_engine(std::string_view name) { return parse_enum(kEngineNames, "engine", name); }
std::string_view name_of(Engine engine) { return get_enum_name(kEngineNames, engine); }

}  // namespace gnomon
