#include "bindings/c/boundary.hpp"

#include <fmt/core.h>

#include <new>

#include <lamina/error.hpp>
#include <lamina/version.hpp>

namespace lamina::c {
namespace {

constexpr const char* out_of_memory = "out of memory; use a smaller batch size or network";

thread_local std::string last_message;
thread_local const char* last_error = "";

lamina_status failure(lamina_status status, const char* message) noexcept {
  try {
    last_error = (last_message = message).c_str();
  } catch (const std::bad_alloc&) {
    last_error = out_of_memory;
  }
  return status;
}

}  // namespace

lamina_status status_of_exception() noexcept {
  try {
    throw;
  } catch (const Cancelled&) {
    return failure(LAMINA_CANCELLED, "the monitor has cancelled the call");
  } catch (const InputError& error) {
    return failure(LAMINA_INPUT_ERROR, error.what());
  } catch (const DivergenceError& error) {
    return failure(LAMINA_DIVERGED, error.what());
  } catch (const UnavailableError& error) {
    return failure(LAMINA_UNAVAILABLE, error.what());
  } catch (const std::bad_alloc&) {
    return failure(LAMINA_OUT_OF_MEMORY, out_of_memory);
  } catch (const std::exception& error) {
    return failure(LAMINA_FAILED, error.what());
  } catch (...) {
    return failure(LAMINA_FAILED, "a callback has thrown an exception; return 1 from it instead");
  }
}

void fail_as_null(std::string_view name) {
  throw InputError(fmt::format("{} is NULL; give a pointer", name));
}

}  // namespace lamina::c

const char* lamina_last_error() { return lamina::c::last_error; }
const char* lamina_version() { return LAMINA_VERSION; }
int32_t lamina_api_version() { return LAMINA_C_API_VERSION; }
