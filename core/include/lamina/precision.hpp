#pragma once

namespace lamina {

/// What a float32 network's convolutions and dense layers round their operands to. They add in
/// float32, and the parameters stay float32. See docs/precision.md.
enum class Precision { full, bfloat16, float16 };

}  // namespace lamina
