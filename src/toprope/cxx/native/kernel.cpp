// The kernel side's state, and the hooks that the compiler calls for raw pointers and signed arithmetic.
#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>

#include "toprope/tensors.h"

#define PER_THREAD __thread __attribute__((tls_model("initial-exec")))
__thread int64_t block_idx, block_num;

namespace toprope {

struct Work {  // as in launches.py
    Block block;
    void (*run)(const void*);
    const void* body;
};

struct Running {
    Block block;
    struct { uintptr_t address; int64_t tensor[4]; } references[4];  // the latest results of operator()
    uintptr_t constants[16];                                          // pages that belong to the program itself
    unsigned reference_count;
};

static PER_THREAD Running* running;  // the kernel's stack ends here
constexpr int64_t STOP = -1, UNKNOWN = 0, ALLOWED = 1, PAGE = 4096;

extern "C" int toprope_in_kernel() { return running != nullptr; }

Block& block()
{
    if (!running) call("checks.outside_kernel");
    return running->block;
}

const int64_t* issue(const void* caller, std::initializer_list<int64_t> record)
{
    Block& own = block();
    if (own.issue(own.machine, caller, 0, record.begin()) == STOP) call("checks.stop");
    return own.machine;
}

void gather(const char* name, Cores cores, void (*run)(const void*), const void* body, size_t size, std::initializer_list<Argument> arguments)
{
    if (running) run(body);
    else call("launches.gather", name, cores, (void*)run, body, size, arguments.begin(), arguments.size());
}

void launch(uint32_t blocks, const void*, void* stream) { call("api.acl.launch", TOPROPE_CALLER, blocks, stream); }

int vector_pipe(int pipe)
{
    if (pipe >= VECTOR_PIPES) call("checks.cube_pipe");
    return pipe;
}

AscendC::TPosition in_ub(AscendC::TPosition position)
{
    using enum_t = AscendC::TPosition;
    if (position != enum_t::GM && (position < enum_t::VECIN || position > enum_t::VECCALC)) call("checks.cube_memory", position);
    return position;
}

extern "C" Object toprope_run_block(void* data, const Object&)
{
    const Work& work = *(const Work*)data;
    Running state{work.block};
    block_idx = state.block.index / state.block.ratio, block_num = state.block.count;
    running = state.block.machine ? &state : nullptr;  // an AICPU kernel has no machine
    work.run(work.body);
    running = nullptr;
    return {};
}

extern "C" void toprope_leave_block() { running = nullptr; }

static bool is_constant(uintptr_t address)
{
    uintptr_t& known = running->constants[address / PAGE % 16];
    Dl_info library;
    if (address == uintptr_t(&block_idx) || address == uintptr_t(&block_num) || (known && known == address / PAGE)) return true;
    return dladdr((void*)address, &library) && (known = address / PAGE);
}

static __attribute__((noinline)) void check(const void* caller, uintptr_t address, size_t size, bool writes)
{
    int64_t unset[4] = {}, *tensor = unset;
    for (auto& reference : running->references)
        if (reference.address == address && address) tensor = reference.tensor;
    auto touch = [&] { return *issue(caller, {Op::TOUCH, address, size, writes, tensor == unset, tensor[0], tensor[1], tensor[2], tensor[3]}); };
    int64_t verdict = touch();
    if (verdict == UNKNOWN) {
        if (is_constant(address)) return;
        tensor[2] = *issue(caller, {Op::LOCATE, address});
        verdict = touch();
    }
    // The access cannot be redirected, so the launch ends before one that would harm the process.
    if (verdict != ALLOWED && (writes || msync((void*)(address & -PAGE), address % PAGE + size, MS_ASYNC))) call("checks.stop");
}

static inline void access(const void* caller, const void* address, size_t size, bool writes)
{
    char here;
    if (running && (address < &here || address > running + 1)) check(caller, uintptr_t(address), size, writes);
}

void* reference(const void* tensor, int64_t index, size_t size)
{
    auto& whole = *(const Tensor*)tensor;
    uintptr_t address = (whole.lease > 0 ? uintptr_t(block().ub) : 0) + whole.address + index * size;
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
    access(TOPROPE_CALLER, tiling, size, false);
    memcpy(target, tiling, size);
}

struct Operation { const char* file; uint32_t line, column; const void* type; };  // the compiler's description

static void overflow(const void* caller, const char* symbol, const Operation* operation, int64_t left, int64_t right)
{
    if (running) call("checks.overflow", caller, symbol, operation->type, left, right);
}

#define HOOKS(size)                                                                                                   \
    extern "C" void __asan_load##size##_noabort(const void* address) { access(TOPROPE_CALLER, address, size, false); } \
    extern "C" void __asan_store##size##_noabort(const void* address) { access(TOPROPE_CALLER, address, size, true); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
#define HOOK(name, symbol) \
    extern "C" void __ubsan_handle_##name##_overflow(Operation* operation, int64_t left, int64_t right) { overflow(TOPROPE_CALLER, symbol, operation, left, right); }
HOOK(add, "+") HOOK(sub, "-") HOOK(mul, "*") HOOK(divrem, "/")

extern "C" {
void __ubsan_handle_negate_overflow(Operation* operation, int64_t value) { overflow(TOPROPE_CALLER, "-", operation, 0, value); }
void __asan_loadN_noabort(const void* address, size_t size) { access(TOPROPE_CALLER, address, size, false); }
void __asan_storeN_noabort(const void* address, size_t size) { access(TOPROPE_CALLER, address, size, true); }
void __asan_handle_no_return() {}
void __asan_before_dynamic_init(const char*) {}
void __asan_after_dynamic_init() {}
}

}  // namespace toprope
