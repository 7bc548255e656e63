#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/device.hpp"
#include "layers/contract/helper.hpp"
#include "layers/contract/lengths.hpp"

namespace lamina {

class StepCapturer;
class Sums;
class Team;
class UpdateKernel;

/// A value that a step of the plan itself works on, such as a change of layout.
struct ConversionRequest {
  Shape example;
  Layout to = Layout::nchw;
  DType dtype = DType::float32;
  Index batch = 1;
  int threads = 1;
  /// If not, it is in the layout `to` already, and only its storage changes.
  bool changes_layout = true;
  Storage storage = Storage::full;
  Storage new_storage = Storage::full;
};

/// A batch of sequences, or its gradient, in which some examples end early.
struct PaddedValue {
  void* memory = nullptr;
  Index batch = 1;
  Index channels = 1;
  Layout layout = Layout::nchw;
  std::size_t element_bytes = sizeof(float);
  Lengths lengths{};
  /// `lengths.of_input`, on the value's device.
  const Index* device_lengths = nullptr;
};

/// A family of helpers that run on one device. Back ends last as long as the program.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// As in `runtime.helpers`.
  [[nodiscard]] virtual std::string_view name() const = 0;
  /// What it runs on: the instruction set or the GPU, and library versions.
  [[nodiscard]] virtual std::string description() const = 0;
  [[nodiscard]] virtual const Device& device() const { return host_device(); }
  /// Why this half type is no faster here than float32, as a clause. Empty if it can be faster.
  [[nodiscard]] virtual std::string why_no_gain(Precision /*precision*/) const { return {}; }

  /// Looks the layer's type up in its table of factories.
  [[nodiscard]] virtual HelperChoice make_helper(const HelperRequest& request) const = 0;
  /// Where several steps read one value. Forward does nothing, and backward adds the output's
  /// gradient to the input's, which is the one gradient that is not overwritten. The default is
  /// plain code for the host.
  [[nodiscard]] virtual std::unique_ptr<Helper> make_fork(const ConversionRequest& request) const;
  /// Needed only of a back end whose helpers use more than NCHW in full storage. Its backward
  /// pass changes the gradient back.
  [[nodiscard]] virtual std::unique_ptr<Helper> make_conversion(
      const ConversionRequest& request) const;
  /// Writes zeros past the end of each example. The default has the device fill each run of them.
  virtual void clear_padding(const PaddedValue& value) const;
  /// Updates the parameters of the layers that this back end runs.
  [[nodiscard]] virtual const UpdateKernel& update_kernel() const = 0;
  /// Null unless it is to capture whole training steps, for a network that runs on it alone.
  [[nodiscard]] virtual const StepCapturer* step_capturer() const { return nullptr; }
  /// What adds up the ranks' gradients on its device: by default the team. Every rank calls it.
  [[nodiscard]] virtual std::shared_ptr<Sums> make_sums(const std::shared_ptr<Team>& team) const;
};

}  // namespace lamina
