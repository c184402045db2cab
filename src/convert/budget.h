// Spends a number of bits for each weight where they do the most good.
#pragma once

#include "convert/calibration.h"

namespace ingot {

// They are shared among the matrices that have no type yet.
class Budget {
 public:
  // Throws if their narrowest types would not fit.
  Budget(double bits, const std::vector<Matrix>& matrices);

  void spend(const Calibration& calibration, std::vector<Matrix>& matrices) const;

 private:
  std::vector<std::vector<const StorageType*>> options_;  // for each matrix, from the narrowest
  int64_t spare_bytes_ = 0;                               // once each has its narrowest
};

}  // namespace ingot
