// A NumPy allocator that places each block next to a page that can be neither read nor written.

#include <cstdint>
#include <cstring>
#include <sys/mman.h>
#include <unistd.h>

namespace {

const size_t page_size = sysconf(_SC_PAGESIZE);

// A mapping is a header page with the block's size, a guard page, the block and another guard page.
size_t get_mapping_size(size_t size) {
    return (size + page_size - 1) / page_size * page_size + 3 * page_size;
}

size_t* get_header(void* block) {
    return (size_t*)((uintptr_t)block / page_size * page_size - 2 * page_size);
}

// The block ends at the second guard page if `at_end` is not null, and else starts at the first.
char* map_block(void* at_end, size_t size) {
    size_t mapping_size = get_mapping_size(size);
    char* start =
        (char*)mmap(0, mapping_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return nullptr;
    *(size_t*)start = size;
    mprotect(start + page_size, page_size, PROT_NONE);
    mprotect(start + mapping_size - page_size, page_size, PROT_NONE);
    return at_end ? start + mapping_size - page_size - size : start + 2 * page_size;
}

void* guarded_calloc(void* at_end, size_t count, size_t size) {
    return map_block(at_end, count * size);
}

// Floats made of the byte 0x7E are huge, which exposes a result that was never written.
void* guarded_malloc(void* at_end, size_t size) {
    char* block = map_block(at_end, size);
    return block ? memset(block, 0x7E, size) : nullptr;
}

void guarded_free(void*, void* block, size_t) {
    if (block) munmap(get_header(block), get_mapping_size(*get_header(block)));
}

void* guarded_realloc(void* at_end, void* old_block, size_t size) {
    void* block = guarded_malloc(at_end, size);
    if (block && old_block) {
        size_t old_size = *get_header(old_block);
        memcpy(block, old_block, size < old_size ? size : old_size);
        guarded_free(at_end, old_block, 0);
    }
    return block;
}

}  // namespace

// The layout of NumPy's PyDataMem_Handler. `at_end` is the allocator's context pointer.
struct Handler {
    char name[127] = "guard_pages";
    uint8_t version = 1;
    void* at_end;
    void* functions[4] = {
        (void*)guarded_malloc, (void*)guarded_calloc, (void*)guarded_realloc, (void*)guarded_free};
};

extern "C" Handler* create_handler(int at_end) {
    Handler* handler = new Handler;
    handler->at_end = at_end ? handler : nullptr;
    return handler;
}
