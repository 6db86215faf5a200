#include "register/op_impl_registry.h"
#include "register/tilingdata_base.h"

namespace optiling {
BEGIN_TILING_DATA_DEF(Weights)
TILING_DATA_FIELD_DEF(uint8_t, count);
TILING_DATA_FIELD_DEF_ARR(int16_t, 4, values);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(WeightsOp, Weights)

BEGIN_TILING_DATA_DEF(SumListTiling)
TILING_DATA_FIELD_DEF(uint16_t, length);
TILING_DATA_FIELD_DEF_STRUCT(Weights, weights);
TILING_DATA_FIELD_DEF(int64_t, offset);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(SumList, SumListTiling)

ge::graphStatus TileFor950(gert::TilingContext* context);

struct Limits { uint64_t ub; };
static ge::graphStatus Parse(gert::TilingParseContext* context)
{
    context->GetPlatformInfo()->GetLocalMemSize(fe::LocalMemType::UB, context->GetCompiledInfo<Limits>()->ub);
    return ge::GRAPH_SUCCESS;
}

static ge::graphStatus Tile(gert::TilingContext* context)
{
    std::string mode = context->GetAttrs()->GetStr(1);
    if (mode == "950") return TileFor950(context);
    size_t count = context->GetIrInputInstanceInfo(0)->GetInstanceNum();
    auto weights = context->GetAttrs()->GetListInt(0);
    SumListTiling tiling;
    tiling.set_length(context->GetDynamicInputShape(0, count - 1)->GetStorageShape().GetDim(0));
    tiling.set_offset(*context->GetRequiredInputTensor(2)->GetData<int64_t>());
    tiling.weights.set_count(count);
    std::copy_n(weights->GetData(), weights->GetSize(), tiling.weights.get_values());
    tiling.SaveToBuffer(context->GetRawTilingData()->GetData(), context->GetRawTilingData()->GetCapacity());
    context->GetRawTilingData()->SetDataSize(tiling.GetDataSize());
    context->SetTilingKey(mode == "add" ? 10 : mode == "max" ? 20 : 30);
    context->SetBlockDim(count / weights->GetSize());
    // A flat index skips an absent input.
    context->GetWorkspaceSizes(2)[0] = context->GetCompileInfo<Limits>()->ub;
    context->GetWorkspaceSizes(2)[1] = ge::GetSizeByDataType(context->GetInputDesc(count)->GetDataType());
    return ge::GRAPH_SUCCESS;
}
IMPL_OP_OPTILING(SumList).Tiling(Tile).TilingParse<Limits>(Parse);

IMPL_OP_INFERSHAPE(SumList).InferShape([](gert::InferShapeContext* context) {
    *context->GetOutputShape(0) = {context->GetInputShape(0)->GetDim(0)};
    return ge::GRAPH_SUCCESS;
});
}  // namespace optiling
