// What the compiler calls before each access through a pointer, and when signed arithmetic overflows.
#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>

#include <atomic>
#include <map>
#include <mutex>

#include "running.h"

namespace toprope {

constexpr uintptr_t PAGE = 4096;
constexpr int64_t UNKNOWN = 0, ALLOWED = 1;  // the engine's Verdict

static bool is_constant(uintptr_t address)
{
    uintptr_t& known = running->constants[address / PAGE % 16];
    Dl_info library;
    if (address == uintptr_t(&block_idx) || address == uintptr_t(&block_num) || (known && known == address / PAGE))
        return true;
    return dladdr((void*)address, &library) && (known = address / PAGE);
}

static __attribute__((noinline)) void check_kernel(const void* caller, uintptr_t address, size_t size, bool writes)
{
    if (!running->block.machine) return;  // an AICPU kernel
    int64_t unset[4] = {}, *tensor = unset;
    for (auto& reference : running->references)
        if (reference.address == address && address) tensor = reference.tensor;
    auto touch = [&] {
        return *issue(caller,
                      {Op::TOUCH, address, size, writes, tensor == unset, tensor[0], tensor[1], tensor[2], tensor[3]});
    };
    int64_t verdict = touch();
    if (verdict == UNKNOWN) {
        if (is_constant(address)) return;
        tensor[2] = *issue(caller, {Op::LOCATE, address});
        verdict = touch();
    }
    // The access cannot be redirected, so the launch ends before one that would harm the process.
    if (verdict != ALLOWED && (writes || msync((void*)(address & -PAGE), address % PAGE + size, MS_ASYNC)))
        call("checks.stop");
}

static std::mutex fence_lock;
static auto& fenced = *new std::map<uintptr_t, uintptr_t>;  // starts by ends; it outlives the program's destructors
static std::atomic<uintptr_t> open_pages[256];  // that hold none of those

// Host code may not touch these bytes; a size of 0 lifts that.
extern "C" void toprope_fence(uintptr_t start, uintptr_t size)
{
    std::lock_guard guard(fence_lock);
    if (size) fenced[start + size] = start;
    else if (auto found = fenced.upper_bound(start); found != fenced.end() && found->second == start)
        fenced.erase(found);
    for (auto& page : open_pages) page = 0;
}

static __attribute__((noinline)) void check_host(const void* caller, uintptr_t address, bool writes)
{
    {
        std::lock_guard guard(fence_lock);
        auto next = fenced.upper_bound(address & -PAGE);
        if (next == fenced.end() || next->second / PAGE > address / PAGE)
            open_pages[address / PAGE % 256] = address / PAGE;
        next = fenced.upper_bound(address);
        if (next == fenced.end() || next->second > address) return;
        fenced.erase(next);  // once is enough
    }
    call("checks.host_access", caller, address, writes);
}

static inline void access(const void* caller, const void* pointer, size_t size, bool writes)
{
    auto address = uintptr_t(pointer);
    if (!running) {
        if (open_pages[address / PAGE % 256].load(std::memory_order_relaxed) != address / PAGE)
            check_host(caller, address, writes);
    } else if (pointer < __builtin_frame_address(0) || pointer > running + 1) {
        check_kernel(caller, address, size, writes);
    }
}

void* reference(const void* tensor, int64_t index, size_t size)
{
    auto& whole = *(const Tensor*)tensor;
    uintptr_t address = uintptr_t(block().ub) * (whole.lease > 0) + whole.address + index * size;
    running->references[running->reference_count++ % 4] = {address, {TOPROPE_WORDS(whole)}};
    return (void*)address;
}

int64_t bits(const void* caller, const void* scalar, size_t size)
{
    int64_t word = 0;
    access(caller, scalar, size, false);
    memcpy(&word, scalar, size);
    return word;
}

void read_tiling(void* target, const void* tiling, size_t size)
{
    size_t given = size;
    if (running && running->block.machine)
        given = call("checks.tiling_bytes", TOPROPE_CALLER, tiling, size).as<size_t>();
    access(TOPROPE_CALLER, tiling, given, false);
    memset(target, 0, size);
    memcpy(target, tiling, given);
}

struct Operation {
    const char* file;
    uint32_t line, column;
    const void* type;
};  // the compiler's description

static void overflow(const void* caller, const char* symbol, const Operation* operation, int64_t left, int64_t right)
{
    if (toprope_in_kernel()) call("checks.overflow", caller, symbol, operation->type, left, right);
    else if (*symbol == '/' && !right) call("api.contexts.divide_by_zero", caller);
}

#define HOOKS(size)                                                                                                    \
    extern "C" void __asan_load##size##_noabort(const void* address) { access(TOPROPE_CALLER, address, size, false); } \
    extern "C" void __asan_store##size##_noabort(const void* address) { access(TOPROPE_CALLER, address, size, true); }
HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)
#define HOOK(name, symbol)                                                                                             \
    extern "C" void __ubsan_handle_##name##_overflow(Operation* operation, int64_t left, int64_t right)                \
    {                                                                                                                  \
        overflow(TOPROPE_CALLER, symbol, operation, left, right);                                                      \
    }
HOOK(add, "+")
HOOK(sub, "-")
HOOK(mul, "*")
HOOK(divrem, "/")

extern "C" {
void __ubsan_handle_negate_overflow(Operation* operation, int64_t value)
{
    overflow(TOPROPE_CALLER, "-", operation, 0, value);
}
void __asan_loadN_noabort(const void* address, size_t size) { access(TOPROPE_CALLER, address, size, false); }
void __asan_storeN_noabort(const void* address, size_t size) { access(TOPROPE_CALLER, address, size, true); }
void __asan_handle_no_return() { }
void __asan_before_dynamic_init(const char*) { }
void __asan_after_dynamic_init() { }
}

}  // namespace toprope
