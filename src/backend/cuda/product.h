// Rows times packed matrices: the kernels behind linears, experts and the matrices of heads.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "backend/cuda/plan.h"

namespace ingot::cuda {

constexpr int kLeastGroupRows = 8;  // of more than one

// The fields that a Linear has mean the same.
struct Product {
  std::vector<Linear::Segment> segments;
  std::optional<Normalization> norm;
  std::optional<Expression> epilogue;
  const float* x = nullptr;
  std::array<float*, kMaxSegments> outputs{};
};

// How rows meet a stack of matrices: see kernels/routing.cuh. As it is, it describes a plain linear.
struct Grouping {
  int rows = 0;  // of a group, at most
  int groups = 0;
  int experts = 0;
  int choices = 1;
  bool shared_input = false;  // whether a row's slots all read one row of x, and not one each
  Routing routing{};

  Kernel kernel(std::string name) const;
};

// The size of group that suits a matrix that about `rows` rows meet. Any smaller size but 1 is right too.
int group_rows(const Planner& planner, const Product& product, int rows);

void plan_product(Planner& planner, const Product& product, const Grouping& grouping);

}  // namespace ingot::cuda
