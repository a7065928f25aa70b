// Enough of CUDA to compile generated kernels for the host. `runtime.cpp` runs and checks them.
// The tests compile hundreds of kernels, so this has only what must be compiled with each of them.
#include <cmath>
#include <cstddef>
#include <tuple>

#define __global__
#define __device__ static
#define CUDART_NAN NAN
#define CUDART_INF HUGE_VAL
#define CUDART_INF_F HUGE_VALF
#define __syncthreads() shim::barrier(__LINE__)
using std::abs, std::exp, std::isfinite, std::isnan, std::sqrt;
namespace STD = std;

template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }

struct Dimensions { unsigned x, y; };
extern Dimensions threadIdx, blockIdx, blockDim;

namespace shim {
// An array in global memory. Its elements are those from `data + first` that `is_element` marks.
struct Array {
  char* data;
  long first, count;
  const char* is_element;
};

void barrier(int line);
// Copy an element to or from `value`. Without an array, it is in shared memory.
void access(const Array* array, long index, int size, void* value, bool is_write);

template <class T> struct Reference {
  const Array* array;
  long index;
  operator T() const {
    T value;
    return access(array, index, sizeof(T), &value, false), value;
  }
  void operator=(T value) { access(array, index, sizeof(T), &value, true); }
};

template <class T> struct Pointer {
  const Array* array = nullptr;
  long offset = 0;
  Pointer operator+(long distance) const { return {array, offset + distance}; }
  Reference<T> operator[](long index) const { return {array, offset + index}; }
};
}  // namespace shim
