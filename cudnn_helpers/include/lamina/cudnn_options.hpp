#pragma once

namespace lamina {

/// The `runtime.cudnn` section of a config.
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
  bool graph = true;
  /// Tries a new network on a small batch before it uses the GPU. With the helpers `automatic`, a
  /// layer that disagrees with the reference then runs on the CPU. With those or `cudnn`, a graph
  /// that disagrees with the ordinary step is not used. `MultiLayerNetwork::warnings` tells of
  /// both.
  bool check = true;

  friend bool operator==(const CudnnOptions&, const CudnnOptions&) = default;
};

}  // namespace lamina
