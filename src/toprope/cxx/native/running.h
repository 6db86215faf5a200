// The block that this thread is running. An AICPU kernel has one too, with no machine.
#pragma once
#include "toprope/tensors.h"

namespace toprope {

struct Running {
    Block block;
    struct {
        uintptr_t address;
        int64_t tensor[4];
    } references[4];  // the latest results of operator()
    uintptr_t constants[16];  // pages that belong to the program itself
    unsigned reference_count;
};

// It lies at the end of the kernel's stack.
extern __thread Running* running __attribute__((tls_model("initial-exec")));

}  // namespace toprope
