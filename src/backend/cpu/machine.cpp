#include "backend/cpu/machine.h"

#include "backend/cpu/kernels/code_layout.h"
#include "base/error.h"

namespace ingot::cpu {

const Product& Machine::product(const StorageType& type) {
  if (type.codec ? !is_supported(*type.codec) : &type != &kF32 && &type != &kF16 && &type != &kBF16) {
    fail("the cpu device cannot multiply by weights of type {}", type.name);
  }
  std::unique_ptr<Product>& product = products_[&type];
  if (!product) product = type.codec ? integer_product(target, type) : float_product(target, type);
  return *product;
}

}  // namespace ingot::cpu
