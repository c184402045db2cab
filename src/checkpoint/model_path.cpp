#include "checkpoint/model_path.h"

#include "base/error.h"

namespace ingot {

std::filesystem::path resolve_model(std::string_view name, Checkpoint::Parts /*parts*/,
                                    const OnProgress& /*progress*/) {
  if (!std::filesystem::exists(name)) fail(Error::Kind::kNotFound, "there is no file or folder {}", name);
  return name;
}

}  // namespace ingot
