// Calls of the C API. A caller vouches for its pointers and their lengths, so those are kept true.

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <map>
#include <sstream>
#include <stdexcept>

#include <lamina/lamina.h>
#include <lamina/error.hpp>
#include "tests/fuzz/parsers.hpp"

namespace lamina::test::fuzz {
namespace {

constexpr std::array networks{
    R"({"input": [3], "layers": [{"type": "output", "n_out": 2}]})",
    R"({"input": [1, 2, 2], "layers": [{"type": "conv2d", "n_out": 2, "kernel": 1},
        {"type": "output", "n_out": 2, "activation": "sigmoid", "loss": "binary_cross_entropy"}]})",
    R"({"input": [3], "layers": [{"type": "embedding", "vocabulary": 3, "n_out": 2},
        {"type": "gru", "n_out": 2}, {"type": "loss"}]})"};
constexpr const char* runtime_json = R"({"threads": 1, "helpers": "cpu"})";
constexpr const char* table_config = R"({"runtime": {"threads": 1}, "training": {"epochs": 1},
    "data": {"train": {"type": "csv", "path": "rows", "label": "y"}},
    "network": {"layers": [{"type": "output", "n_out": 2}]}})";

void check(lamina_status status) {
  if (status == LAMINA_INPUT_ERROR) throw InputError(lamina_last_error());
  if (status != LAMINA_OK && status != LAMINA_DIVERGED && status != LAMINA_CANCELLED) {
    throw std::logic_error(lamina_last_error());
  }
}

/// The arguments that the parts spell out, and the handles that a call gives.
class Arguments {
 public:
  explicit Arguments(std::vector<std::string> parts) : parts_(std::move(parts)) {
    parts_.resize(std::max<std::size_t>(parts_.size(), 3));
    const std::size_t chosen = std::strtoul(parts_[1].c_str(), nullptr, 10) % networks.size();
    check(lamina_network_create(networks[chosen], runtime_json, nullptr, &network));
    // Options may ask for any number of epochs.
    const auto ends_soon = [](const lamina_event* event) -> std::int32_t {
      return event->iteration > 5;
    };
    check(lamina_monitor_create(ends_soon, nullptr, LAMINA_EVENT_ALL, &monitor));
  }
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;
  ~Arguments() {
    lamina_result_free(result);
    lamina_monitor_free(monitor);
    lamina_network_free(trained);
    lamina_network_free(network);
  }

  [[nodiscard]] const std::string& function() const { return parts_[0]; }
  [[nodiscard]] const char* options() const { return parts_[2].c_str(); }
  [[nodiscard]] const char* text() const { return parts_.back().c_str(); }

  /// A line of its type and its sizes, and then bytes, which are repeated to fill it.
  const lamina_array* array(std::size_t index) {
    lamina_array& array = arrays_.emplace_back();
    if (3 + index >= parts_.size()) return &array;
    const std::string& part = parts_[3 + index];
    const std::string line = part.substr(0, part.find('\n'));
    std::istringstream numbers(line);
    numbers >> array.dtype;
    double count = 1;
    while (array.rank < LAMINA_MAX_RANK && numbers >> array.shape[array.rank]) {
      count *= static_cast<double>(std::max<std::int64_t>(array.shape[array.rank++], 0));
    }
    if (count > 1000) return &array;  // its values are NULL
    constexpr std::array<std::size_t, 6> widths{1, 4, 8, 8, 1, 4};
    const std::size_t width = widths[static_cast<std::size_t>(array.dtype) % widths.size()];
    array.data = filled(static_cast<std::size_t>(count) * width,
                        part.substr(std::min(line.size() + 1, part.size())));
    return &array;
  }

  const lamina_data* data() {
    data_ = {*array(0), *array(1), *array(2), *array(3)};
    return &data_;
  }

  /// The sizes of an array are its height, width, channels and stride.
  const lamina_pixels* pixels() {
    const auto& [height, width, channels, stride, a, b, c, d] = array(0)->shape;
    const bool is_small = std::max({height, width, channels, stride}) <= 16;
    pixels_ = {is_small ? filled(std::size_t{16} * 16 * 16, text()) : nullptr,
               width,
               height,
               channels,
               stride,
               0};
    return &pixels_;
  }

  /// Each part is a column, with its name on the first line and then a cell on each.
  const lamina_rows* rows() {
    std::size_t count = 90;  // more would start trials
    for (std::size_t i = 3; i < parts_.size(); ++i) {
      std::ranges::replace(parts_[i], '\n', '\0');
      std::vector<const char*>& cells = cells_.emplace_back();
      for (std::size_t at = 0; at < parts_[i].size(); ++at) {
        if (parts_[i][at] == '\0') cells.push_back(parts_[i].c_str() + at + 1);
      }
      count = std::min(count, cells.size());
      columns_.push_back({parts_[i].c_str(), LAMINA_TEXT, static_cast<const void*>(cells.data())});
    }
    rows_ = {columns_.data(), std::ssize(columns_), static_cast<std::int64_t>(count)};
    return &rows_;
  }

  lamina_network* network = nullptr;
  lamina_network* trained = nullptr;
  lamina_monitor* monitor = nullptr;
  lamina_result* result = nullptr;

 private:
  const std::uint8_t* filled(std::size_t size, const std::string& pattern) {
    std::vector<std::uint8_t>& bytes = buffers_.emplace_back(size);
    for (std::size_t i = 0; i < size && !pattern.empty(); ++i)
      bytes[i] = pattern[i % pattern.size()];
    return bytes.data();
  }

  std::vector<std::string> parts_;
  std::deque<lamina_array> arrays_;
  std::deque<std::vector<std::uint8_t>> buffers_;
  std::deque<std::vector<const char*>> cells_;
  std::vector<lamina_column> columns_;
  lamina_data data_{};
  lamina_pixels pixels_{};
  lamina_rows rows_{};
};

template <auto Function>
lamina_status with_data(Arguments& a) {
  return Function(a.network, a.data(), a.options(), a.monitor, &a.result);
}

template <auto Function>
lamina_status with_rows(Arguments& a) {
  const lamina_rows* rows = a.rows();
  check(lamina_train_rows(table_config, rows, nullptr, nullptr, nullptr, &a.trained));
  return Function(a.trained, rows, a.options(), a.monitor, &a.result);
}

const std::map<std::string, lamina_status (*)(Arguments&)> calls{
    {"output", with_data<lamina_network_output>},
    {"predict_array", with_data<lamina_network_predict_array>},
    {"evaluate", with_data<lamina_network_evaluate>},
    {"predict_rows", with_rows<lamina_network_predict_rows>},
    {"evaluate_rows", with_rows<lamina_network_evaluate_rows>},
    {"fit",
     [](Arguments& a) {
       return lamina_network_fit(a.network, a.data(), a.data(), a.options(), a.monitor, &a.result);
     }},
    {"fit_batch",
     [](Arguments& a) { return lamina_network_fit_batch(a.network, a.data(), nullptr); }},
    {"pixels",
     [](Arguments& a) {
       return lamina_network_predict_pixels(a.network, a.pixels(), 1, a.options(), a.monitor,
                                            &a.result);
     }},
    {"top",
     [](Arguments& a) {
       return lamina_network_top_classes(a.network, a.array(0),
                                         std::strtoll(a.options(), nullptr, 10), &a.result);
     }},
    {"set",
     [](Arguments& a) {
       check(lamina_network_set(a.network, a.options(), a.text()));
       return lamina_network_get(a.network, a.options(), &a.result);
     }},
    {"parameter",
     [](Arguments& a) { return lamina_network_set_parameter(a.network, a.options(), a.array(0)); }},
    {"summary",
     [](Arguments& a) { return lamina_network_summary(a.network, a.options(), &a.result); }},
    {"propose", [](Arguments& a) {
       return lamina_propose_rows(a.rows(), a.options(), a.monitor, &a.result);
     }}};

}  // namespace

void parse_c_call(std::string_view bytes, const TempFolder& /*folder*/) {
  Arguments arguments(parts_of(bytes));
  if (const auto call = calls.find(arguments.function()); call != calls.end()) {
    check(call->second(arguments));
  }
}

Seeds c_call_seeds() {
  using namespace std::string_literals;
  const std::string flat = "1 2 3\n\0\0\0?"s;
  const std::string ids = "5 2 3\n\1\0\0\0"s;
  const std::string x = "x\n1\n2.5\n3\n4\n5\n6";
  const std::string y = "y\na\nb\na\nb\na\nb";
  return {joined({"output", "0", R"({"layer": "0"})", flat}),
          joined({"predict_array", "1", "{}", "4 2 1 2 2\nabc"}),
          joined({"evaluate", "0", R"({"top": 2})", flat, "3 2"}),
          joined({"evaluate", "1", "{}", "2 2 1 2 2", "4 2 2\n\1\0"s}),
          joined({"fit", "2", R"({"epochs": 2, "batch_size": 1, "shuffle": false})", ids, ids,
                  "1 2\n\0\0\0?"s, "4 2\n\2\3"}),
          joined({"fit_batch", "0", "", flat, "1 2 2\n\0\0\0?"s}),
          joined({"pixels", "1", "{}", "4 3 5 4 0\nrgba"}),
          joined({"top", "0", "2", "1 3 2\n\0\0\0?"s}),
          joined({"set", "0", "class_names", R"(["a", "b"])"}),
          joined({"set", "0", "learning_rate", "0.5"}),
          joined({"set", "1", "thresholds", "[0.25]"}),
          joined({"parameter", "0", "0.weight", flat}),
          joined({"summary", "2", R"({"batch_size": 4})"}),
          joined({"propose", "0", R"({"label": "y", "numeric": ["x"], "threads": 1})", x, y}),
          joined({"predict_rows", "0", "{}", x, y}),
          joined({"evaluate_rows", "0", R"({"top": 1})", x, y})};
}

}  // namespace lamina::test::fuzz
