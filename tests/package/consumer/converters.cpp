#include <lamina/converters.hpp>

int main() { lamina::export_onnx("xor.safetensors", "xor.onnx"); }
