#pragma once

#include <memory>
#include <string_view>
#include <type_traits>

#include "cudnn_helpers/runtime/status.hpp"

namespace lamina::cudnn {

/// Owns a handle or a descriptor, and converts to it.
template <class Handle, auto Destroy>
class Owned {
 public:
  Owned() = default;
  /// `create` takes the address of a handle and returns a status.
  template <class Create>
  Owned(const Create& create, std::string_view action) {
    Handle handle = nullptr;
    check(create(&handle), action);
    handle_.reset(handle);
  }

  operator Handle() const { return handle_.get(); }

 private:
  struct Release {
    void operator()(Handle handle) const { Destroy(handle); }
  };

  std::unique_ptr<std::remove_pointer_t<Handle>, Release> handle_;
};

}  // namespace lamina::cudnn
