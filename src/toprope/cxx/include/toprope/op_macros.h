// The macros of op_api code. api/op_api.py includes this last.
#pragma once

using namespace std;  // op_api code counts on it

class UniqueExecutor {
public:
    explicit UniqueExecutor(const char* name = "") : executor(toprope::open_executor(name)) {}
    UniqueExecutor(UniqueExecutor&& other) : executor(other.executor) { other.executor = nullptr; }
    ~UniqueExecutor() { if (executor) toprope::close_executor(executor, false); }
    aclOpExecutor* get() const { return executor; }
    aclOpExecutor* operator->() const { return executor; }
    void ReleaseTo(aclOpExecutor** owner) { toprope::close_executor(*owner = executor, true), executor = nullptr; }

private:
    aclOpExecutor* executor;
};

namespace op {
using ::CommonOpExecutorRun, ::UniqueExecutor, ge::GetPrimaryFormat;
inline void ToShape(const int64_t* dims, uint64_t rank, Shape& to) { ToShape(ShapeVector(dims, dims + rank), to); }
inline void ToContiguousStrides(const Shape& shape, Strides& strides) { strides = ContiguousStrides(shape); }
}  // namespace op
inline bool IsNullptr(const void* value, const char* name) { return !value && (TOPROPE_LOG(3, "%s is null", name), true); }

// Here only errors are logged with a first argument, which is their code.
#define OP_LOGD(...) TOPROPE_LOG(0, __VA_ARGS__)
#define OP_LOGI(...) TOPROPE_LOG(1, __VA_ARGS__)
#define OP_LOGW(...) TOPROPE_LOG(2, __VA_ARGS__)
#define OP_TYPE_REGISTER(name)
#define L0_DFX(...)
#define L2_DFX_PHASE_1(...)
#define L2_DFX_PHASE_2(...)

#define OP_INPUT(...) ::toprope::group("input", {__VA_ARGS__})
#define OP_OUTPUT(...) ::toprope::group("output", {__VA_ARGS__})
#define OP_ATTR(...) ::toprope::group("attr", {__VA_ARGS__})
#define OP_WORKSPACE(...) ::toprope::group("workspace", {__VA_ARGS__})
#define OP_OUTSHAPE(...) ::toprope::group("outshape", __VA_ARGS__)
#define OP_EMPTY_ARG ::toprope::group("", {})
#define OP_OPTION(...) OP_EMPTY_ARG
#define OP_MODE(...) OP_EMPTY_ARG
#define OP_ATTR_NAMES ::op::FVector<std::string>
#define CREATE_EXECUTOR() UniqueExecutor(__func__)
#define INFER_SHAPE(name, ...) ::toprope::infer_shape(#name, {__VA_ARGS__})
#define ADD_TO_LAUNCHER_LIST_AICORE(name, ...) ::toprope::add_launch(#name, executor, {__VA_ARGS__})
#define ADD_TO_LAUNCHER_LIST_AICPU(name, attrs, ...) ::toprope::add_aicpu_launch(#name, executor, {::toprope::group("names", {attrs}), __VA_ARGS__})
#define ADD_TO_LAUNCHER_LIST_DSA(name, ...) ::toprope::add_dsa_launch(#name)

#define OP_CHECK(holds, log, leave) if (!(holds)) { log; leave; }
#define OP_CHECK_NO_RETURN(holds, log) OP_CHECK(holds, log, )
#define TOPROPE_REQUIRE(holds, leave, ...) OP_CHECK(holds, TOPROPE_LOG(3, __VA_ARGS__), leave)
#define CHECK_COND(holds, code, ...) TOPROPE_REQUIRE(holds, return code, __VA_ARGS__)
#define CHECK_RET(holds, code) CHECK_COND(holds, code, "%s does not hold", #holds)
#define CHECK_RET_CODE(call, ...) if (aclnnStatus status_ = (call)) CHECK_COND(false, status_, __VA_ARGS__)
#define OP_CHECK_NULL(value, leave) TOPROPE_REQUIRE((value) != nullptr, leave, "%s is null", #value)
#define OP_CHECK_COMM_INPUT(size, executor) CHECK_RET((size) && (executor), ACLNN_ERR_PARAM_NULLPTR)
#define OP_CHECK_INFERSHAPE(failed, leave, ...) TOPROPE_REQUIRE(!(failed), leave, __VA_ARGS__)
#define OP_CHECK_ADD_TO_LAUNCHER_LIST_AICORE OP_CHECK_INFERSHAPE
#define OP_CHECK_TENSORLIST_SIZE_EQUAL(a, b, leave) TOPROPE_REQUIRE((a)->Size() == (b)->Size(), leave, "%s and %s differ in length", #a, #b)

#define TOPROPE_COMPARE(holds, leave, name, value, complaint, other) \
    TOPROPE_REQUIRE(holds, leave, "%s is %s, " complaint " %s", #name, ::op::ToString(value).GetString(), ::op::ToString(other).GetString())
#define OP_CHECK_DTYPE_NOT_SUPPORT(x, types, leave) TOPROPE_COMPARE(::op::CheckType((x)->GetDataType(), types), leave, x, (x)->GetDataType(), "not one of", types)
#define OP_CHECK_DTYPE_NOT_MATCH(x, type, leave) TOPROPE_COMPARE((x)->GetDataType() == (type), leave, x, (x)->GetDataType(), "not", type)
#define OP_CHECK_DTYPE_NOT_SAME(x, y, leave) OP_CHECK_DTYPE_NOT_MATCH(x, (y)->GetDataType(), leave)
#define OP_CHECK_RESULT_DTYPE_CAST_FAILED(type, to, leave) TOPROPE_COMPARE(::op::CanCast(type, to), leave, type, type, "which cannot become", to)
#define OP_CHECK_SHAPE_NOT_EQUAL_WITH_EXPECTED_SIZE(x, shape, leave) TOPROPE_COMPARE((x)->GetViewShape() == (shape), leave, x, (x)->GetViewShape(), "not", shape)
#define OP_CHECK_SHAPE_NOT_EQUAL(x, y, leave) OP_CHECK_SHAPE_NOT_EQUAL_WITH_EXPECTED_SIZE(x, (y)->GetViewShape(), leave)
#define TOPROPE_BROADCAST(test, x, shape, leave, ...) \
    TOPROPE_COMPARE(::op::test((x)->GetViewShape(), shape, ##__VA_ARGS__), leave, x, (x)->GetViewShape(), "which does not broadcast with", shape)
#define OP_CHECK_BROADCAST_WITH_SHAPE(x, shape, leave) TOPROPE_BROADCAST(CheckBroadcastShape, x, shape, leave)
#define OP_CHECK_BROADCAST(x, y, leave) OP_CHECK_BROADCAST_WITH_SHAPE(x, (y)->GetViewShape(), leave)
#define OP_CHECK_BROADCAST_AND_INFER_SHAPE(x, y, to, leave) TOPROPE_BROADCAST(BroadcastInferShape, x, (y)->GetViewShape(), leave, to)
#define TOPROPE_RANK(x, relation, rank, leave) \
    TOPROPE_REQUIRE((x)->GetViewShape().GetDimNum() relation size_t(rank), leave, "the rank of %s must be " #relation " %zu", #x, size_t(rank))
#define OP_CHECK_WRONG_DIMENSION(x, rank, leave) TOPROPE_RANK(x, ==, rank, leave)
#define OP_CHECK_MAX_DIM(x, rank, leave) TOPROPE_RANK(x, <=, rank, leave)
#define OP_CHECK_MIN_DIM(x, rank, leave) TOPROPE_RANK(x, >=, rank, leave)
