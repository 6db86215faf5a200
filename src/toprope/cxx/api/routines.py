"""The kernel's calls that `toprope.asc` carries out: irregular instructions, work between cores, and debugging."""

from typing import Any

from toprope.asc.comparisons import select_by_register
from toprope.cxx.codecs import TEMPLATES, record
from toprope.cxx.kernel_calls import KernelHeader, dialect
from toprope.dtypes import DType
from toprope.engine.launch import active_launch

header = KernelHeader(__name__)

_T = "template <typename T> "
_MASKS = ("uint64_t mask", "const uint64_t mask[2]")
_ANY = ("Local<T>", "Global<T>")


def _forward(function: str, *declarations: str) -> None:
    """A declaration that has MASK stands for one with each kind of mask."""
    for declaration in declarations:
        for mask in _MASKS if "MASK" in declaration else [""]:
            header.function(declaration.replace("MASK", mask), dialect(function))


def _sort_lists(dtype: DType) -> Any:
    fields = dict.fromkeys(("src1", "src2", "src3", "src4"), TEMPLATES["Local"](dtype))
    return record(lambda **tensors: dialect("MrgSortSrcList")(dtype, *tensors.values()), fields)


TEMPLATES["MrgSortSrcList"] = _sort_lists

with header.block("namespace AscendC"):
    header.text("""template <typename T> struct MrgSortSrcList {
    MrgSortSrcList() = default;
    MrgSortSrcList(const LocalTensor<T>& a, const LocalTensor<T>& b, const LocalTensor<T>& c, const LocalTensor<T>& d)
    : src1(a), src2(b), src3(c), src4(d) {}
    LocalTensor<T> src1, src2, src3, src4;
};""")

    _REDUCED = "Local<T> dst, Local<T> src, Local<T> shared_tmp_buffer"
    _REPEATED = "MASK, int32_t repeat_time, int32_t src_rep_stride"
    _forward("reduce_sum", f"{_T}void ReduceSum({_REDUCED}, {_REPEATED})")
    for _kind in ("Max", "Min"):
        _forward(f"reduce_{_kind.lower()}", f"{_T}void Reduce{_kind}({_REDUCED}, {_REPEATED}, bool cal_index = false)")
    _forward(
        "get_acc_val",
        *(f"template <typename dtype = float> dtype {name}()" for name in ("GetAccVal", "GetReduceRepeatSumSpr")),
    )
    for _name in ("GetReduceMaxMinCount", "GetReduceRepeatMaxMinSpr"):
        _forward(
            "get_reduce_max_min_count", f"template <typename dtype> void {_name}(out dtype& value, out dtype& index)"
        )

    _forward(
        "brcb", f"{_T}void Brcb(Local<T> dst, Local<T> src0, int32_t repeat_times, BrcbRepeatParams repeat_params)"
    )
    _forward(
        "create_vec_index",
        f"{_T}void CreateVecIndex(Local<T> dst, T first_value, uint32_t count)",
        f"""{_T}void CreateVecIndex(Local<T> dst, T first_value, MASK, int32_t repeat_times,
        uint16_t dst_blk_stride, uint8_t dst_rep_stride)""",
    )
    _GATHERED = "Local<T> dst, Local<T> src, Local<uint32_t> src_offset, uint32_t src_base"
    _forward(
        "gather",
        f"{_T}void Gather({_GATHERED}, uint32_t count)",
        f"{_T}void Gather({_GATHERED}, MASK, int32_t repeat_times, uint16_t dst_rep_stride)",
    )
    _forward(
        "gatherb",
        f"""{_T}void Gatherb(Local<T> dst, Local<T> src0, Local<uint32_t> offset, int32_t repeat_times,
        GatherRepeatParams repeat_params)""",
    )
    for _types, _pattern in (("typename T, typename U", "Local<U>"), ("typename T", "uint8_t")):
        _forward(
            "gather_mask",
            f"""template <{_types}, GatherMaskMode = GatherMaskMode::VERSION_V2>
            void GatherMask(Local<T> dst, Local<T> src0,
            {_pattern} src1_pattern, bool reduce_mode, uint32_t mask, GatherMaskParams params, out uint64_t& kept)""",
        )
    _forward(
        "transpose",
        f"""{_T}void Transpose(Local<T> dst, Local<T> src, [Local<uint8_t> shared_tmp_buffer,
        TransposeParamsExt params])""",
    )
    _forward(
        "trans_data_to_5hd",
        f"{_T}void TransDataTo5HD(Local<T> dst_list[16], Local<T> src_list[16], TransDataTo5HDParams params)",
    )
    for _name, _address in (("TransDataTo5HD", "const uint64_t"), ("TransDataTo5HDImpl", "dtype* const")):
        header.function(
            f"""template <typename dtype> void {_name}({_address} dst_list[16], {_address} src_list[16],
            TransDataTo5HDParams params)""",
            dialect("trans_data_to_5hd"),
        )
    _forward(
        "trans_data_to_5hd",
        """template <typename dtype> void TransDataTo5HD(Local<uint64_t> dst_list, Local<uint64_t> src_list,
        TransDataTo5HDParams params)""",
    )
    _forward("sort32", f"{_T}void Sort32(Local<T> dst, Local<T> src0, Local<uint32_t> src1, int32_t repeat_time)")
    _forward("mrg_sort", f"{_T}void MrgSort(Local<T> dst, MrgSortSrcList<T> sort_list, MrgSort4Info params)")
    _forward(
        "get_mrg_sort_result", f"void GetMrgSortResult({', '.join(f'out uint16_t& list{index}' for index in range(4))})"
    )

    _MASKED = "template <typename T, bool is_set_mask = true> "
    _forward(
        "compare",
        f"""{_MASKED}void Compare(Local<T> src0, Local<T> src1, CMPMODE cmp_mode, MASK,
        BinaryRepeatParams repeat_params)""",
    )
    _forward("get_cmp_mask", f"{_T}void GetCmpMask(Local<T> dst)")
    _forward("set_cmp_mask", f"{_T}void SetCmpMask(Local<T> src)")
    _SELECTED = "int32_t repeat_times, BinaryRepeatParams repeat_params"
    _forward(
        "select",
        f"template <typename T, typename U> void Select(Local<T> dst, Local<U> sel_mask, Local<T> src0, {_SELECTED})",
    )
    header.function(
        f"template <typename T, SELMODE sel_mode> void Select(Local<T> dst, Local<T> src0, Local<T> src1, {_SELECTED})",
        lambda **named: select_by_register(**named, origin=active_launch().core.ub),
    )

    _forward(
        "set_deq_scale",
        "void SetDeqScale(half scale)",
        "void SetDeqScale(float scale, int16_t offset, bool sign_mode)",
        f"{_T}void SetDeqScale(Local<T> vdeq, VdeqInfo vdeq_info)",
    )
    _HALVES = "bool is_vec_deq = true, bool half_block = true"
    for _name in ("CastDeq", "CastDequant"):
        _forward(
            "cast_deq",
            f"template <typename T, typename U, {_HALVES}> void {_name}(Local<T> dst, Local<U> src, uint32_t count)",
            f"""template <typename T, typename U, bool is_set_mask = true, {_HALVES}>
            void {_name}(Local<T> dst, Local<U> src, MASK, int32_t repeat_times, UnaryRepeatParams repeat_params)""",
        )
    _forward("scalar_cast", "template <typename T, typename dtype, RoundMode round_mode> dtype ScalarCast(T value_in)")
    _forward(
        "bilinear_interpolation",
        f"""{_T}void BilinearInterpolation(Local<T> dst, Local<T> src0, Local<uint32_t> src0_offset, Local<T> src1,
        MASK, uint8_t h_repeat,
        bool repeat_mode, uint16_t dst_blk_stride, uint16_t v_r_offset, uint8_t v_repeat,
        Local<uint8_t> shared_tmp_buffer)""",
    )
    _forward("set_saturation_flag", "template <SaturationMode mode> void SetSaturationFlag(bool enable_sat)")
    _forward("get_saturation_flag", "template <SaturationMode mode> bool GetSaturationFlag()")
    header.text("""template <int8_t first, int8_t last> TOPROPE_INLINE void SetCtrlSpr(int64_t value)
{
    static_assert(first == 48 && last == 48, "this chip offers only bit 48 of CTRL");
    SetSaturationFlag<SaturationMode::FLOAT>(!value);
}
template <int8_t first, int8_t last> TOPROPE_INLINE int64_t GetCtrlSpr()
{
    static_assert(first == 48 && last == 48, "this chip offers only bit 48 of CTRL");
    return !GetSaturationFlag<SaturationMode::FLOAT>();
}""")

    for _dst, _src, _layout in ((*_ANY, "Nd2NzParams"), (*reversed(_ANY), "Nz2NdParamsFull")):
        _forward(
            "data_copy",
            f"{_T}void DataCopy({_dst} dst, {_src} src, {_layout} intri_params)",
            f"""{_T}void DataCopy({_dst} dst, {_src} src, SliceInfo slice_list1[dim_value],
            SliceInfo slice_list2[dim_value],
            uint32_t dim_value = 1)""",
        )

    _WORKSPACES = "Global<int32_t> gm_workspace, Local<int32_t> ub_workspace"
    _forward(
        "sync_all",
        "template <bool is_aiv_only = true> void SyncAll()",
        f"template <bool is_aiv_only = true> void SyncAll({_WORKSPACES}, int32_t used_cores = 0)",
    )
    for _name in ("Set", "Wait"):
        _forward(
            f"ib_{_name.lower()}",
            f"template <bool is_aiv_only = true> void IB{_name}({_WORKSPACES}, int32_t block_idx, int32_t event_id)",
        )
        _forward(
            f"cross_core_{_name.lower()}_flag",
            f"template <uint8_t mode_id = 0, pipe_t pipe = PIPE_S> void CrossCore{_name}Flag(uint16_t flag_id)",
        )
    _forward("init_determine_compute_workspace", f"void InitDetermineComputeWorkspace({_WORKSPACES})")
    _forward("notify_event", "template <pipe_t pipe> void NotifyEvent(uint16_t flag_id)")
    _forward("cross_core_wait_flag", "template <pipe_t pipe = PIPE_S> void WaitEvent(uint16_t flag_id)")
    _forward("notify_next_block", f"void NotifyNextBlock({_WORKSPACES})")
    _forward("wait_pre_block", f"void WaitPreBlock({_WORKSPACES})")
    _forward("data_sync_barrier", "template <MemDsbT arg0> void DataSyncBarrier()")
    _forward(
        "set_store_atomic_config", "template <AtomicDtype atomic_type, AtomicOp atomic_op> void SetStoreAtomicConfig()"
    )
    _forward("get_store_atomic_config", "void GetStoreAtomicConfig(out uint16_t& type, out uint16_t& operation)")

    for _tensor in _ANY:
        _forward(
            "data_cache_clean_and_invalid",
            f"""template <typename T, CacheLine entire_type, DcciDst dcci_dst = DcciDst::CACHELINE_OUT>
            void DataCacheCleanAndInvalid({_tensor} dst)""",
        )
        _forward(
            "dump_tensor",
            f"{_T}void DumpTensor({_tensor} tensor, uint32_t desc, uint32_t dump_size, [ShapeInfo shape_info])",
        )
        _forward(
            "dump_acc_chk_point",
            f"{_T}void DumpAccChkPoint({_tensor} tensor, uint32_t index, uint32_t count_off, uint32_t dump_size)",
        )
    _forward("trap", "void Trap()")
    _forward("get_system_cycle", "int64_t GetSystemCycle()")
    _forward("get_program_counter", "int64_t GetProgramCounter()")
    header.text("#ifdef ASCENDC_TIME_STAMP_ON")
    _forward("print_time_stamp", "void PrintTimeStamp(uint32_t desc_id)")
    header.text("#else\ninline void PrintTimeStamp(uint32_t) {}\n#endif")
