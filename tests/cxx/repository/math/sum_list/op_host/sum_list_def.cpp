#include "register/op_def_registry.h"

namespace ops {
struct SumList : OpDef {
    explicit SumList(const char* name) : OpDef(name)
    {
        Input("x").ParamType(DYNAMIC).DataType({ge::DT_FLOAT, ge::DT_INT32}).Format({ge::FORMAT_ND, ge::FORMAT_ND});
        Input("unused").ParamType(OPTIONAL).DataType({ge::DT_INT8, ge::DT_INT64}).Format({ge::FORMAT_ND, ge::FORMAT_ND});
        Input("offset").ValueDepend(REQUIRED).DataType({ge::DT_INT64, ge::DT_INT64}).Format({ge::FORMAT_ND, ge::FORMAT_ND});
        Output("y").DataType({ge::DT_FLOAT, ge::DT_INT32}).Format({ge::FORMAT_ND, ge::FORMAT_ND});
        Attr("weights").ListInt();
        Attr("mode").AttrType(OPTIONAL).String("add");
        AICore().AddConfig("ascend910b");

        OpAICoreConfig onlyFloat;
        onlyFloat.Input("x").DataType({ge::DT_FLOAT, ge::DT_FLOAT});
        AICore().AddConfig("ascend910_93", onlyFloat);
    }
};
OP_ADD(SumList);
}  // namespace ops
