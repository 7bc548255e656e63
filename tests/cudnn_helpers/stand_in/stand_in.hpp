#pragma once

// A stand-in for the calls of CUDA, cuBLAS and cuDNN that need a GPU. It follows their documents,
// computes on the host, and shares no code with Lamina's reference. Descriptors are the real
// library's. It shows that the helpers keep to our reading of the rules, and nothing about cuDNN.

#include <cstddef>
#include <stdexcept>

namespace stand_in {

/// A call that the real libraries would refuse, or worse, accept with a wrong result. It is thrown
/// and not returned, so that no caller can overlook it.
class Refusal : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

/// A wrong result that comes with no error. The first four make results a tenth too large.
enum class PlantedFault {
  none,
  lrn,                  ///< its forward pass
  gemm,                 ///< every product of cuBLAS
  strided_convolution,  ///< its forward pass
  rnn_gate,             ///< the input's share of each cell's second gate
  rnn_reverse,          ///< the reverse direction starts in the padding
  graph                 ///< a launch leaves out the last node
};

/// A program starts with the capacity in LAMINA_STAND_IN_BYTES, and with the fault that
/// LAMINA_STAND_IN_FAULT names, where "capture" means `spoils_captures`.
struct Controls {
  std::size_t capacity = std::size_t{4} << 30;
  bool allows_non_deterministic = false;
  bool lacks_deterministic_backward_data = false;
  /// Added to the workspace of every convolution algorithm.
  std::size_t extra_workspace = 0;
  /// Every capture ends in an error, as if a library had made a forbidden call.
  bool spoils_captures = false;
  /// A wait for an event that a graph records returns at once.
  bool ignores_events_in_graphs = false;
  int compute_major = 9;
  /// Of the engines that add a bias, none has tensor cores.
  bool fuses_only_plainly = false;
  /// Their ReLU makes 0 of NaN, as a maximum does.
  bool fused_relu_drops_nan = false;
  /// A sum between GPUs ends only when its ring is aborted.
  bool sums_hang = false;
  bool ring_reports_failure = false;
  PlantedFault fault = PlantedFault::none;
};

/// Totals since the program started.
struct Ledger {
  long allocations = 0;
  std::size_t bytes_in_use = 0;
  std::size_t bytes_uploaded = 0;
  std::size_t bytes_downloaded = 0;
  long estimated_searches = 0;
  long timed_searches = 0;
  /// Kernels, library calls and unpinned copies that were not part of a graph.
  long plain_calls = 0;
  long captures = 0;
  long graph_launches = 0;
  /// What is queued and has not run.
  long work_in_flight = 0;
  long hanging_sums = 0;
};

Controls& controls();
Ledger& ledger();

}  // namespace stand_in
