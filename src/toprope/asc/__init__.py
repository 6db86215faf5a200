"""The Python kernel dialect, with the names and signatures of pyasc."""

# ruff: noqa: F401
from importlib import import_module
from typing import Any

from toprope.asc import absent
from toprope.asc.buffers import TBuf, TBufPool, TPipe, TQue, TQueBind, get_tpipe_ptr
from toprope.asc.comparisons import compare, compare_scalar, get_cmp_mask, select, set_cmp_mask
from toprope.asc.copies import (
    data_copy,
    data_copy_pad,
    get_store_atomic_config,
    set_atomic_add,
    set_atomic_max,
    set_atomic_min,
    set_atomic_none,
    set_atomic_type,
    set_pad_value,
    set_store_atomic_config,
)
from toprope.asc.cross_core import (
    cross_core_set_flag,
    cross_core_wait_flag,
    ib_set,
    ib_wait,
    init_determine_compute_workspace,
    notify_event,
    notify_next_block,
    sync_all,
    wait_pre_block,
)
from toprope.asc.datatype import DataType
from toprope.asc.debug import dump_acc_chk_point, dump_tensor, print_time_stamp, printf, trap
from toprope.asc.enums import (
    AtomicDtype,
    AtomicOp,
    CacheLine,
    CacheMode,
    CacheRwMode,
    DataFormat,
    DcciDst,
    GatherMaskMode,
    HardEvent,
    Hardware,
    MaskMode,
    MemDsbT,
    PipeID,
    SaturationMode,
    TransposeType,
)
from toprope.asc.gathers import gather, gather_mask, gatherb, get_gather_mask_remain_count
from toprope.asc.interpolation import bilinear_interpolation
from toprope.asc.kernel import ConstExpr, Kernel, jit
from toprope.asc.layouts import brcb, create_vec_index, trans_data_to_5hd, transpose
from toprope.asc.params import (
    BinaryRepeatParams,
    BrcbRepeatParams,
    CopyRepeatParams,
    DataCopyExtParams,
    DataCopyPadExtParams,
    DataCopyPadParams,
    DataCopyParams,
    GatherMaskParams,
    GatherRepeatParams,
    MrgSort4Info,
    Nd2NzParams,
    Nz2NdParamsFull,
    ShapeInfo,
    SliceInfo,
    TransDataTo5HDParams,
    TransposeParamsExt,
    UnaryRepeatParams,
    VdeqInfo,
    get_shape_size,
)
from toprope.asc.quantization import cast_deq, set_deq_scale
from toprope.asc.reductions import (
    block_reduce_max,
    block_reduce_min,
    block_reduce_sum,
    get_acc_val,
    get_reduce_max_min_count,
    pair_reduce_sum,
    reduce_max,
    reduce_min,
    reduce_sum,
    repeat_reduce_sum,
    whole_reduce_max,
    whole_reduce_min,
    whole_reduce_sum,
)
from toprope.asc.scalar_unit import (
    count_bits_cnt_same_as_sign_bit,
    scalar_cast,
    scalar_count_leading_zero,
    scalar_get_count_of_value,
    scalar_get_sff_value,
)
from toprope.asc.scalars import array, ceildiv, range
from toprope.asc.sorting import MrgSortSrcList, get_mrg_sort_result, mrg_sort, sort32
from toprope.asc.structs import Field, Struct, StructField
from toprope.asc.sync import (
    data_cache_clean_and_invalid,
    data_cache_preload,
    data_sync_barrier,
    pipe_barrier,
    set_flag,
    wait_flag,
)
from toprope.asc.system import (
    DEFAULT_C0_SIZE,
    ONE_BLK_SIZE,
    TOTAL_UB_SIZE,
    ascend_is_aic,
    ascend_is_aiv,
    get_arch_version,
    get_block_idx,
    get_block_num,
    get_data_block_size_in_bytes,
    get_icache_preload_status,
    get_program_counter,
    get_saturation_flag,
    get_sub_block_idx,
    get_sub_block_num,
    get_system_cycle,
    get_task_ratio,
    icache_preload,
    init_soc_state,
    metrics_prof_start,
    metrics_prof_stop,
    property,
    set_saturation_flag,
)
from toprope.asc.tensor_lists import ListTensorDesc, TensorDesc
from toprope.asc.tensors import GlobalAddress, GlobalTensor, LocalMemAllocator, LocalTensor, LocalTensorAuto
from toprope.asc.vector import (
    TABLE_FUNCTIONS,
    cast,
    copy,
    duplicate,
    reset_mask,
    set_mask_count,
    set_mask_norm,
    set_vector_mask,
    shift_right,
)
from toprope.dtypes import (
    bfloat16,
    bool_,
    float16,
    float32,
    float64,
    int4,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from toprope.engine.core.records import TPosition
from toprope.isa.modes import CMPMODE, ReduceOrder, RoundMode, SelMode

half, float_, double, int_ = float16, float32, float64, int32
globals().update(TABLE_FUNCTIONS)


def __getattr__(name: str) -> Any:
    if name in ("adv", "lib", "language"):
        return import_module(f"{__name__}.{name}")
    if name in ("sort", "get_sort_len", "get_sort_offset", "SoftMaxShapeInfo"):
        return getattr(import_module(f"{__name__}.adv"), name)
    raise absent.refusal(name)
