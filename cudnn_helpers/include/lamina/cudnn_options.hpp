#pragma once

namespace lamina {

/// The `runtime.cudnn` section of a config. Each change from a default is for speed.
struct CudnnOptions {
  /// Lets float32 convolutions and dense layers round their operands to 10 bits of mantissa.
  bool tf32 = false;
  /// Times cuDNN's convolution algorithms once per shape, FFT and Winograd included. Two runs may
  /// then choose differently.
  bool timed_search = false;
  /// If false, convolutions may use algorithms that add in no fixed order.
  bool deterministic = true;
  /// Runs each training step as one CUDA graph, if every layer is on the GPU and the workspace is
  /// enabled. The results are the same.
  bool graph = false;

  friend bool operator==(const CudnnOptions&, const CudnnOptions&) = default;
};

}  // namespace lamina
