// Running one block of a kernel.
#include "running.h"

__thread int64_t block_idx, block_num;

namespace toprope {

struct Work {  // as in launches.py
    Block block;
    void (*run)(const void*);
    const void* body;
};

__thread Running* running __attribute__((tls_model("initial-exec")));
constexpr int64_t STOP = -1;

extern "C" int toprope_in_kernel() { return running && running->block.machine; }

Block& block()
{
    if (!running) call("checks.outside_kernel");
    return running->block;
}

const int64_t* issue(const void* caller, std::initializer_list<int64_t> record)
{
    Block& own = block();
    if (!own.machine) call("checks.outside_kernel");
    if (own.issue(own.machine, caller, 0, record.begin()) == STOP) call("checks.stop");
    return own.machine;
}

void gather(const char* name, Cores cores, void (*run)(const void*), const void* body, size_t size,
            std::initializer_list<Argument> arguments)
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
    if (position != enum_t::GM && (position < enum_t::VECIN || position > enum_t::VECCALC))
        call("checks.cube_memory", position);
    return position;
}

extern "C" Object toprope_run_block(void* data, const Object&)
{
    const Work& work = *(const Work*)data;
    Running state{work.block};
    block_idx = state.block.index / state.block.ratio, block_num = state.block.count;
    running = &state;
    work.run(work.body);
    running = nullptr;
    return {};
}

extern "C" void toprope_leave_block() { running = nullptr; }

}  // namespace toprope
