#include "register/op_def_registry.h"

namespace ops {
struct Clamp : OpDef {
    explicit Clamp(const char* name) : OpDef(name)
    {
        Input("x").DataType({ge::DT_FLOAT});
        Output("y").Follow("x");
        Attr("limit").Float();
        AICPU().OpkernelLib("AICPUKernel").OpKernelLib("CUSTAICPUKernel").KernelSo("libclamp.so").UserDefined(true);
    }
};
OP_ADD(Clamp);
}  // namespace ops
