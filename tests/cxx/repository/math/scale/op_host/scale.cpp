#include "../op_kernel/scale_tiling.h"
#include "log/log.h"
#include "register/op_def_registry.h"
#include "util/math_util.h"

namespace optiling {
static ge::graphStatus Tile(gert::TilingContext* context)
{
    int64_t count = context->GetInputShape(0)->GetStorageShape().GetShapeSize();
    int64_t tile = count <= 64 ? 64 : 1024, cores = Ops::Base::CeilDiv(count, tile);
    auto limit = platform_ascendc::PlatformAscendC(context->GetPlatformInfo()).GetCoreNumAiv();
    OP_CHECK_IF(cores > limit, OP_LOGE(context, "%ld elements need more than %u cores", count, limit), return ge::GRAPH_FAILED);
    *context->GetTilingData<ScaleTiling>() = {uint32_t(count), uint32_t(tile), *context->GetAttrs()->GetFloat(0)};
    ASCENDC_TPL_SEL_PARAM(context, context->GetInputDesc(0)->GetDataType(), tile, *context->GetAttrs()->GetBool(1));
    context->SetBlockDim(cores);
    context->GetWorkspaceSizes(1)[0] = 4096;
    return ge::GRAPH_SUCCESS;
}
}  // namespace optiling

namespace ops {
struct Scale : OpDef {
    explicit Scale(const char* name) : OpDef(name)
    {
        Input("x").DataType({ge::DT_FLOAT, ge::DT_HIFLOAT8, ge::DT_FLOAT16}).FormatList({ge::FORMAT_ND}).AutoContiguous();
        Output("y").Follow("x", FollowType::DTYPE);
        Attr("factor").AttrType(OPTIONAL).Float(2);
        Attr("plus_one").AttrType(OPTIONAL).Bool(false);
        SetInferShape(Ops::Base::InferShape4Elewise);
        AICore().SetTiling(optiling::Tile).AddConfig("ascend910b");
    }
};
OP_ADD(Scale);
}  // namespace ops
