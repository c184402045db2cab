// Lambdas as one visitor, for std::visit.
#pragma once

namespace ingot {

template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

}  // namespace ingot
