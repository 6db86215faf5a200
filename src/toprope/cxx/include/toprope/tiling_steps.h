// The base of tiling classes that a repository's registry tries in turn.
#pragma once
#include "toprope/math_util.h"

namespace Ops::Base {
struct AiCoreParams { uint64_t ubSize = 0, blockDim = 0, numBlocks = 0, aicNum = 0, l1Size = 0, l0aSize = 0, l0bSize = 0, l0cSize = 0; };
struct CompileInfoCommon { uint32_t aivNum, aicNum; uint64_t ubSize, l1Size, l0aSize, l0bSize, l0cSize, l2CacheSize; int64_t coreNum; int32_t socVersion; };

class TilingBaseClass {
public:
    explicit TilingBaseClass(gert::TilingContext* context) : context_(context) {}
    virtual ~TilingBaseClass() = default;
    virtual void Reset(gert::TilingContext* context) { context_ = context; }
    // GRAPH_PARAM_INVALID passes the call on to the next class.
    ge::graphStatus DoTiling()
    {
        ge::graphStatus status = GetShapeAttrsInfo() ?: GetPlatformInfo() ?: IsCapable() ? ge::GRAPH_SUCCESS : ge::GRAPH_PARAM_INVALID;
        return status ?: DoOpTiling() ?: DoLibApiTiling() ?: GetWorkspaceSize() ?: PostTiling() ?: context_->SetTilingKey(GetTilingKey());
    }

protected:
    virtual bool IsCapable() = 0;
    virtual ge::graphStatus GetShapeAttrsInfo() = 0, GetPlatformInfo() = 0, DoOpTiling() = 0, DoLibApiTiling() = 0, GetWorkspaceSize() = 0, PostTiling() = 0;
    virtual uint64_t GetTilingKey() const = 0;
    virtual void DumpTilingInfo() {}

    gert::TilingContext* context_;
    std::unique_ptr<platform_ascendc::PlatformAscendC> ascendcPlatform_;
    uint32_t blockDim_ = 0, numBlocks_ = 0;
    uint64_t workspaceSize_ = 0, tilingKey_ = 0;
    AiCoreParams aicoreParams_;
};
}  // namespace Ops::Base
