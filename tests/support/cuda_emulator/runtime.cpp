// Run a kernel on the host, with one fiber for each thread.
// It fails a launch on an index out of range, a race or unset word in shared memory, or a barrier
// that not every thread reaches.
#include <setjmp.h>
#include <ucontext.h>

#include <cstring>
#include <deque>
#include <memory>
#include <vector>

#include "shim.h"

Dimensions threadIdx, blockIdx, blockDim;

namespace shim {
constexpr int DONE = -1, NO_THREAD = -1, MANY_THREADS = -2, STACK_BYTES = 1 << 18, WORD_BYTES = 4;

struct Fiber {
  jmp_buf context;  // Jumps switch fibers, since swapcontext makes a system call each time.
  int line;  // Of the barrier at which it waits, or DONE.
  std::unique_ptr<char[]> stack{new char[STACK_BYTES]};
};
struct SharedWord {  // A word of shared memory.
  char value[WORD_BYTES];
  long written = -1, read = -1;  // The epoch of the last access. A barrier ends an epoch.
  int writer = NO_THREAD, reader = NO_THREAD;
};
struct Launch {
  long block_count, width, height, word_count, reversed;
};

static std::deque<Fiber> fibers;
static std::vector<SharedWord> shared_words;
static jmp_buf scheduler;
static void (*kernel)(void**);
static void** arguments;
static Launch* launch;
static const char* failure;
static int thread;
static long epoch;

void barrier(int line) {
  fibers[thread].line = line;
  if (!_setjmp(fibers[thread].context)) _longjmp(scheduler, 1);
}

static void resume_fiber() {
  if (!_setjmp(scheduler)) _longjmp(fibers[thread].context, 1);
}

// A new fiber waits at DONE, and runs the kernel once more each time that it is resumed there.
static void add_fiber() {
  thread = fibers.size();
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = fibers.emplace_back().stack.get();
  context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&context, [] {
    for (;;) barrier(DONE), kernel(arguments);
  }, 0);
  if (!_setjmp(scheduler)) setcontext(&context);
}

static void fail_unless(bool condition, const char* message) {
  if (condition) return;
  failure = message;
  barrier(DONE);  // The scheduler never resumes this fiber.
}

static void access_shared(long index, int bytes, void* value, bool is_write) {
  long words = bytes / WORD_BYTES;
  fail_unless(0 <= index && (index + 1) * words <= launch->word_count, "shared index out of range");
  for (long word = 0; word < words; ++word) {
    SharedWord& shared_word = shared_words[index * words + word];
    char* part = (char*)value + word * WORD_BYTES;
    fail_unless(is_write || shared_word.written >= 0, "read of unset shared memory");
    fail_unless(shared_word.written < epoch || shared_word.writer == thread, "race in shared memory");
    if (is_write) {
      fail_unless(shared_word.read < epoch || shared_word.reader == thread, "race in shared memory");
      memcpy(shared_word.value, part, WORD_BYTES), shared_word.written = epoch, shared_word.writer = thread;
    } else {
      shared_word.reader = shared_word.read == epoch && shared_word.reader != thread ? MANY_THREADS : thread;
      memcpy(part, shared_word.value, WORD_BYTES), shared_word.read = epoch;
    }
  }
}

void access(const Array* array, long index, int size, void* value, bool is_write) {
  if (!array) return access_shared(index, size, value, is_write);
  long position = index - array->first;
  bool is_inside = 0 <= position && position < array->count && array->is_element[position];
  fail_unless(is_inside, "global index out of range");
  char* address = array->data + index * size;
  is_write ? memcpy(address, value, size) : memcpy(value, address, size);
}

extern "C" const char* run_kernel(Launch* configuration, void (*body)(void**), void** kernel_arguments) {
  if (failure) fibers.clear();  // They stopped in the middle of a kernel.
  launch = configuration, kernel = body, arguments = kernel_arguments, failure = nullptr;
  int thread_count = configuration->width * configuration->height;
  blockDim = {unsigned(configuration->width), unsigned(configuration->height)};
  while (int(fibers.size()) < thread_count) add_fiber();
  for (long block = 0; block < configuration->block_count; ++block) {
    blockIdx.x = configuration->reversed ? configuration->block_count - 1 - block : block;
    shared_words.assign(configuration->word_count, SharedWord());
    do {
      ++epoch;
      for (int i = 0; i < thread_count; ++i) {
        thread = configuration->reversed ? thread_count - 1 - i : i;
        threadIdx = {thread % blockDim.x, thread / blockDim.x};
        resume_fiber();
        if (failure) return failure;
      }
      for (int i = 0; i < thread_count; ++i)
        if (fibers[i].line != fibers[0].line) return failure = "threads wait at different barriers";
    } while (fibers[0].line != DONE);
  }
  return nullptr;
}
}  // namespace shim
