// What the functions of the C API share with those that only the browser's module has.
#pragma once

#include "api/served_model.h"
#include "base/error.h"
#include "ingot/ingot.h"

struct ingot_model {  // NOLINT(readability-identifier-naming)
  std::shared_ptr<ingot::ServedModel> served;
};

namespace ingot::library {

// Keeps the message for ingot_last_error.
ingot_status failed(ingot_status status, std::string_view message) noexcept;
ingot_status status_of(Error::Kind kind);

// Puts what `make` returns in `place`, or null if it throws.
template <typename Made, typename Make>
ingot_status produce(Made** place, const Make& make) noexcept {
  if (place == nullptr) return failed(INGOT_BAD_INPUT, "the place for the result is NULL");
  *place = nullptr;
  try {
    *place = make();
    return INGOT_OK;
  } catch (const Error& error) {
    return failed(status_of(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    return failed(INGOT_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return failed(INGOT_SYSTEM, error.what());
  } catch (...) {
    return failed(INGOT_SYSTEM, "a callback threw an exception");
  }
}

}  // namespace ingot::library
