#include "validation/plumbing.hpp"

#include "core/random.hpp"
#include "core/threads.hpp"
#include "nn/runtime/values.hpp"
#include "validation/recording.hpp"

namespace lamina::validation {
namespace {

/// Whole numbers from 1 to 2^bits, times `step`. A half type has too few of them to count with, so
/// they are scattered, and no shift or exchange of axes leaves them as they were.
void fill_with_pattern(Tensor& tensor, const Value& value, int bits, double step, int threads) {
  tensor.resize(value.shape, value.dtype);
  const Blocks parts(tensor.size(), Index{1} << 16);
  with_float_type(value.dtype, [&]<class T>() {
    T* values = tensor.values<T>().data();
    parallel_for(threads, parts.count(), Denormals::keep, [&](Index part, int /*worker*/) {
      const Range range = parts[part];
      for (Index i = range.begin; i < range.end; ++i) {
        const auto number = static_cast<Index>(derive_key(0, i) >> (64 - bits)) + 1;
        values[i] = static_cast<T>(static_cast<double>(number) * step);
      }
    });
  });
}

}  // namespace

Verdict check_conversion(const StepCall& call, const Site& site, Trial& trial,
                         SpareTensors& scratch) {
  const Plan& plan = call.plan;
  const bool forward = call.direction == Direction::forward;
  const Index from = forward ? call.step.inputs.front() : call.step.output;
  const Index to = forward ? call.step.output : call.step.inputs.front();
  void* source = forward ? call.memory.inputs.front() : call.memory.output_gradient;
  const bool are_ids = plan.values[from].dtype == DType::int64;
  const bool stays = are_ids || (forward && plan.values[plan.values[from].origin].is_borrowed);
  const bool must_restore = forward && !stays;  // backward may still read it
  Tensor& pattern = scratch.expected;
  if (must_restore) read_value(plan, from, source, scratch.original);
  if (stays) {
    read_value(plan, from, source, pattern);
  } else {
    // float32 holds these exactly. A half type has their range, and must round them.
    fill_with_pattern(pattern, plan.values[from], 22, 0x1p-10, plan.threads);
    write_value(plan, from, pattern, source);
  }
  call.run();
  read_value(plan, to, forward ? call.memory.output : call.memory.input_gradients.front(),
             scratch.actual);
  if (must_restore) write_value(plan, from, scratch.original, source);
  if (are_ids) {  // only floating-point values can be compared
    pattern = Tensor(pattern, DType::float64);
    scratch.actual = Tensor(scratch.actual, DType::float64);
  }
  round_to(plan.values[from].storage, pattern, plan.threads);
  round_to(plan.values[to].storage, pattern, plan.threads);
  return trial.check_identical(site, "its change of layout or device", scratch.actual, pattern);
}

Verdict check_fork(const StepCall& call, const Site& site, Trial& trial, SpareTensors& scratch) {
  const Plan& plan = call.plan;
  const Index index = call.step.output;
  const Value& value = plan.values[index];
  const auto pattern_times = [&](double step) -> const Tensor& {
    const int bits = value.storage == Storage::full ? 22 : 6;  // so that the sum is exact
    fill_with_pattern(scratch.expected, value, bits, step, plan.threads);
    return scratch.expected;
  };
  write_value(plan, index, pattern_times(1), call.memory.output_gradient);
  write_value(plan, index, pattern_times(2), call.memory.input_gradients.front());
  call.run();
  read_value(plan, index, call.memory.input_gradients.front(), scratch.actual);
  return trial.check_identical(site, "the sum of its branches' gradients", scratch.actual,
                               pattern_times(3));
}

}  // namespace lamina::validation
