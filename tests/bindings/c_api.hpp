#pragma once

// The C API's handles as values, for its tests.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <catch2/catch.hpp>
#include <nlohmann/json.hpp>

#include <lamina/lamina.h>

namespace lamina::test::c {

using Json = nlohmann::json;
using Network = std::shared_ptr<lamina_network>;

inline void ok(lamina_status status) {
  if (status != LAMINA_OK) throw std::runtime_error(lamina_last_error());
}

/// The message of an input error, or else the status.
inline std::string refusal(lamina_status status) {
  return status == LAMINA_INPUT_ERROR ? lamina_last_error() : "status " + std::to_string(status);
}

class Result {
 public:
  /// Calls a function whose last parameter is the result.
  template <class Function, class... Arguments>
  explicit Result(Function function, Arguments... arguments) {
    lamina_result* result = nullptr;
    ok(function(arguments..., &result));
    handle_.reset(result, lamina_result_free);
  }

  [[nodiscard]] lamina_result* get() const { return handle_.get(); }

  [[nodiscard]] Json json() const {
    const char* text = nullptr;
    ok(lamina_result_json(get(), &text));
    return Json::parse(text);
  }

  [[nodiscard]] lamina_array array() const {
    lamina_array array{};
    ok(lamina_result_array(get(), &array));
    return array;
  }

  template <class T = float>
  [[nodiscard]] std::vector<T> values() const {
    const lamina_array all = array();
    std::int64_t count = 1;
    for (int axis = 0; axis < all.rank; ++axis) count *= all.shape[axis];
    return {static_cast<const T*>(all.data), static_cast<const T*>(all.data) + count};
  }

 private:
  std::shared_ptr<lamina_result> handle_;
};

class Monitor {
 public:
  using Callback = std::function<bool(const lamina_event& event)>;

  Monitor(std::int32_t events, Callback callback) : callback_(std::move(callback)) {
    const auto relay = [](const lamina_event* event) -> std::int32_t {
      return (*static_cast<Callback*>(event->user_data))(*event) ? 1 : 0;
    };
    ok(lamina_monitor_create(relay, &callback_, events, &handle_));
  }
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;
  ~Monitor() { lamina_monitor_free(handle_); }

  [[nodiscard]] lamina_monitor* get() const { return handle_; }

 private:
  Callback callback_;
  lamina_monitor* handle_ = nullptr;
};

inline constexpr const char* small_network = R"({"seed": 3, "input": [4],
  "updater": {"type": "adam", "learning_rate": 0.02},
  "layers": [{"type": "dense", "n_out": 8, "activation": "tanh"}, {"type": "output", "n_out": 2}]})";

inline Network make_network(const char* config = small_network) {
  lamina_network* network = nullptr;
  ok(lamina_network_create(config, R"({"helpers": "cpu"})", nullptr, &network));
  return {network, lamina_network_free};
}

inline std::string bytes_of(const Network& network) {
  const std::vector bytes = Result(lamina_network_to_bytes, network.get()).values<char>();
  return {bytes.begin(), bytes.end()};
}

inline Json property(const Network& network, const char* key) {
  return Result(lamina_network_get, network.get(), key).json();
}

/// Points whose class is the sign of their first value.
struct Points {
  explicit Points(std::int64_t examples = 64) : count(examples) {
    for (std::int64_t i = 0; i < 4 * count; ++i) {
      features.push_back(static_cast<float>(i * 37 % 101) / 50 - 1);
      if (i % 4 == 0) labels.push_back(features.back() > 0 ? 1 : 0);
    }
  }

  [[nodiscard]] lamina_data data() const {
    return {{features.data(), LAMINA_FLOAT32, 2, {count, 4}},
            {labels.data(), LAMINA_INT64, 1, {count}},
            {},
            {}};
  }

  std::int64_t count;
  std::vector<float> features;
  std::vector<std::int64_t> labels;
};

}  // namespace lamina::test::c
