#pragma once
#include "ascendc/host_api/tiling/template_argument.h"

struct ScaleTiling {
    uint32_t count, perCore;
    float factor;
};

ASCENDC_TPL_ARGS_DECL(Scale, ASCENDC_TPL_DATATYPE_DECL(T, C_DT_FLOAT, C_DT_FLOAT16),
                      ASCENDC_TPL_UINT_DECL(TILE, ASCENDC_TPL_2_BW, ASCENDC_TPL_UI_LIST, 64, 1024),
                      ASCENDC_TPL_BOOL_DECL(PLUS_ONE, 0, 1));
ASCENDC_TPL_SEL(ASCENDC_TPL_ARGS_SEL(ASCENDC_TPL_DATATYPE_SEL(T, C_DT_FLOAT),
                                     ASCENDC_TPL_UINT_SEL(TILE, ASCENDC_TPL_UI_LIST, 64, 1024), ASCENDC_TPL_BOOL_SEL(PLUS_ONE, 0, 1)),
                ASCENDC_TPL_ARGS_SEL(ASCENDC_TPL_DATATYPE_SEL(T, C_DT_FLOAT16),
                                     ASCENDC_TPL_UINT_SEL(TILE, ASCENDC_TPL_UI_LIST, 64, 1024), ASCENDC_TPL_BOOL_SEL(PLUS_ONE, 0)));
