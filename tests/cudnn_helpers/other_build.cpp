// The module of some other build of Lamina. Tests also use it as a driver that has no GPU.

extern "C" const char* lamina_cudnn_fingerprint() { return "another build"; }
