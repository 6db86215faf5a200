// TPipe, queues, buffers and pools: handles to the engine's.
#pragma once
#include "toprope/tensors.h"

#define TOPROPE_EVENT(event) ::toprope::vector_pipe(int(event) >> 4), ::toprope::vector_pipe(int(event) & 15)
#define TOPROPE_BARRIER(pipe)                                                                                          \
    if (pipe < ::toprope::VECTOR_PIPES || pipe == PIPE_ALL) TOPROPE_ISSUE(BARRIER, pipe)  // the cube's are idle

namespace toprope {

struct Queue {
    using TPosition = AscendC::TPosition;
    template <typename T> using Local = AscendC::LocalTensor<T>;
    TOPROPE_UNCHECKED Queue(TPosition source, TPosition target, int depth)
        : source(source), target(target), depth(depth)
    {
    }

    template <typename T> TOPROPE_API Local<T> AllocTensor()
    {
        Local<T> tensor;
        receive(TOPROPE_CALLER, Op::ALLOC, tensor);
        return tensor;
    }
    template <typename T> TOPROPE_API void AllocTensor(Local<T>& tensor) { receive(TOPROPE_CALLER, Op::ALLOC, tensor); }
    template <typename T = uint8_t> TOPROPE_API Local<T> DeQue()
    {
        Local<T> tensor;
        receive(TOPROPE_CALLER, Op::DEQUE, tensor);
        return tensor;
    }
    template <typename T> TOPROPE_API void DeQue(Local<T>& tensor) { receive(TOPROPE_CALLER, Op::DEQUE, tensor); }
    template <TPosition, TPosition, typename T> TOPROPE_INLINE Local<T> DeQue() { return DeQue<T>(); }
    template <typename T> TOPROPE_API bool EnQue(const Local<T>& tensor)
    {
        return TOPROPE_ISSUE(ENQUE, handle, 0, tensor.lease, int(TPosition::MAX), 0);
    }
    template <TPosition from, TPosition to, typename T> TOPROPE_API bool EnQue(const Local<T>& tensor)
    {
        return TOPROPE_ISSUE(ENQUE, handle, 0, tensor.lease, int(from), int(to));
    }
    template <typename T> TOPROPE_API void FreeTensor(const Local<T>& tensor)
    {
        TOPROPE_ISSUE(FREE, handle, 0, tensor.lease);
    }
    TOPROPE_API void FreeAllEvent() { TOPROPE_ISSUE(FREE_EVENTS, handle); }
    TOPROPE_API int32_t GetTensorCountInQue() { return TOPROPE_ISSUE(QUERY_QUEUE, handle)[0]; }
    TOPROPE_API bool HasIdleBuffer() { return TOPROPE_ISSUE(QUERY_QUEUE, handle)[1] > 0; }
    TOPROPE_API bool VacantInQue() { return TOPROPE_ISSUE(QUERY_QUEUE, handle)[2] > 0; }
    TOPROPE_INLINE bool HasTensorInQue() { return GetTensorCountInQue(); }
    void InitStartBufHandle(AscendC::TBufHandle, uint8_t, uint32_t) { handle = 0; }
    template <typename Owner>
    TOPROPE_INLINE void InitBufHandle(Owner* owner, uint32_t, AscendC::TBufHandle, uint32_t address, uint32_t size)
    {
        add(owner->handle, 1, size, address);
    }

    TOPROPE_API void add(int64_t pool, int64_t count, int64_t size, int64_t address)
    {
        handle = *TOPROPE_ISSUE(INIT_QUEUE, pool, handle, int(in_ub(source)), int(in_ub(target)), depth, count, size,
                                address);
    }
    TOPROPE_UNCHECKED void receive(const void* caller, Op op, Tensor& tensor)
    {
        tensor.take(issue(caller, {op, handle, tensor.dtype, depth ? 0 : tensor.lease}));
        tensor.position = source == TPosition::GM ? target : source;
    }
    TPosition source, target;
    int64_t depth, handle = 0;
};

struct Buffer {
    template <typename T> using Local = AscendC::LocalTensor<T>;
    TOPROPE_UNCHECKED explicit Buffer(AscendC::TPosition position) { whole.position = position; }
    template <typename T> TOPROPE_UNCHECKED Local<T> Get() const
    {
        Local<T> tensor;
        tensor.view(whole, 0);
        return tensor;
    }
    template <typename T> Local<T> Get(uint32_t count) const { return GetWithOffset<T>(count, 0); }
    template <typename T> TOPROPE_UNCHECKED Local<T> GetWithOffset(uint32_t count, uint32_t offset) const
    {
        Local<T> tensor;
        tensor.view(whole, offset);
        tensor.SetSize(count);
        if (int64_t end = (tensor.limit + AscendC::ONE_BLK_SIZE - 1) & -AscendC::ONE_BLK_SIZE; end < tensor.end)
            tensor.end = end;
        return tensor;
    }
    template <typename T> Local<T> AllocTensor() const { return Get<T>(); }
    template <typename T> Local<T> DeQue() const { return Get<T>(); }
    template <typename T> void EnQue(const Local<T>&) const { }
    template <typename T> void FreeTensor(const Local<T>&) const { }
    void InitStartBufHandle(AscendC::TBufHandle, uint8_t, uint32_t) { }
    TOPROPE_API void InitBufHandle(const void*, uint32_t, AscendC::TBufHandle, uint32_t address, uint32_t size)
    {
        whole.take(TOPROPE_ISSUE(DECLARE, address, size, whole.dtype));
    }
    Local<uint8_t> whole;
};

struct Pool {
    TOPROPE_INLINE bool InitBuffer(Queue& queue, uint8_t count, uint32_t size)
    {
        queue.handle = 0;
        queue.add(open(), count, size, -1);
        return true;
    }
    template <typename... Places>
    TOPROPE_INLINE auto InitBuffer(Queue& queue, const Places&... places) -> decltype((std::get<1>(places), ..., true))
    {
        queue.handle = 0;
        return (queue.add(open(), 1, std::get<1>(places), std::get<0>(places)), ..., true);
    }
    TOPROPE_API bool InitBuffer(Buffer& buffer, uint32_t size)
    {
        in_ub(buffer.whole.position);
        buffer.whole.take(TOPROPE_ISSUE(INIT_BUFFER, open(), size));
        return true;
    }
    template <typename Inner> TOPROPE_API bool InitBufPool(Inner& inner, uint32_t size)
    {
        return inner.place(*TOPROPE_ISSUE(INIT_POOL, open(), size, 0));
    }
    template <typename Inner, typename Shared> TOPROPE_API bool InitBufPool(Inner& inner, uint32_t size, Shared& shared)
    {
        return inner.place(*TOPROPE_ISSUE(INIT_POOL, open(), size, shared.handle));
    }
    TOPROPE_API void Reset() { TOPROPE_ISSUE(RESET_POOL, handle); }

    bool place(int64_t given) { return handle = given; }
    // A TPipe takes UB over with its first buffer, so one that is never used disturbs no other.
    TOPROPE_INLINE int64_t open()
    {
        if (!handle && !opened) opened = true, Reset();
        return handle;
    }
    TOPROPE_API int64_t next() { return *TOPROPE_ISSUE(INIT_BUFFER, handle, 0); }
    int64_t handle = 0;
    bool opened = false;
};

}  // namespace toprope

// The members that a user's own pool is built on.
#define EXTERN_IMPL_BUFPOOL(name, position, buffers)                                                                   \
public:                                                                                                                \
    void Init() { start = current = count = 0; }                                                                       \
    void Reset() { ::toprope::Pool{handle}.Reset(), current = start, count = 0; }                                      \
    void SetCurAddr(uint32_t address) { current = address; }                                                           \
    uint32_t GetCurAddr() { return current; }                                                                          \
    void SetCurBufSize(uint8_t value) { count = value; }                                                               \
    uint8_t GetCurBufSize() { return count; }                                                                          \
    AscendC::TBufHandle GetBufHandle(uint8_t) { return nullptr; }                                                      \
    bool place(int64_t given) { return start = current = ::toprope::Pool{handle = given}.next(), true; }               \
    int64_t handle = 0, start = 0, current = 0, count = 0

namespace AscendC {

struct TQueConfig {
    bool nd2nz = false, nz2nd = false, scmBlockGroup = false;
    uint32_t bufferLen = 0, bufferNumber = 0, consumerSize = 0;
    TPosition consumer[8] = {};
    bool enableStaticEvtId = false, enableLoopQueue = false;
};

template <TPosition from, TPosition to, int32_t capacity, auto = 0> struct TQueBind : toprope::Queue {
    TOPROPE_INLINE TQueBind() : Queue(from, to, capacity) { }
};
template <TPosition at, int32_t capacity, auto config = 0>
struct TQue : TQueBind<at == TPosition::VECIN ? TPosition::GM : at, at == TPosition::VECOUT ? TPosition::GM : at,
                       capacity, config> { };
template <TPosition at = TPosition::LCM> struct TBuf : toprope::Buffer {
    TOPROPE_INLINE TBuf() : Buffer(at) { }
};
template <TPosition, uint32_t = 4> struct TBufPool : toprope::Pool { };

struct TPipe : toprope::Pool {
    TPipe() { Init(); }
    TOPROPE_INLINE ~TPipe()
    {
        if (opened) drain();
    }
    void Init() { toprope::block().pipe = this; }
    TOPROPE_INLINE void Destroy() { DestroyWithoutPipeAll(), drain(); }
    TOPROPE_INLINE void DestroyWithoutPipeAll() { Reset(), opened = false; }
    template <HardEvent event> TOPROPE_INLINE TEventID FetchEventID() { return FetchEventID(event); }
    TOPROPE_API TEventID FetchEventID(HardEvent event) { return *TOPROPE_ISSUE(FETCH_EVENT, TOPROPE_EVENT(event)); }
    template <HardEvent event> TOPROPE_API TEventID AllocEventID()
    {
        return *TOPROPE_ISSUE(ALLOC_EVENT, TOPROPE_EVENT(event));
    }
    template <HardEvent event> TOPROPE_API void ReleaseEventID(TEventID id)
    {
        TOPROPE_ISSUE(RELEASE_EVENT, TOPROPE_EVENT(event), id);
    }
    uint8_t* GetBaseAddr(int8_t) { return toprope::block().ub; }
    TOPROPE_API void drain() { TOPROPE_ISSUE(BARRIER, PIPE_ALL); }
};

template <Hardware memory = Hardware::UB> struct LocalMemAllocator {
    uint32_t GetCurAddr() const { return next; }
    template <TPosition position, typename T> TOPROPE_INLINE LocalTensor<T> Alloc(uint32_t count)
    {
        LocalTensor<T> tensor(memory == Hardware::UB ? position : TPosition::A1, next, count);
        next += (tensor.GetLength() + ONE_BLK_SIZE - 1) & -ONE_BLK_SIZE;
        return tensor;
    }
    template <TPosition position, typename T, uint32_t count> TOPROPE_INLINE LocalTensor<T> Alloc()
    {
        return Alloc<position, T>(count);
    }
    template <typename T> TOPROPE_INLINE LocalTensor<T> Alloc(uint32_t count)
    {
        return Alloc<TPosition::VECCALC, T>(count);
    }
    template <typename T, uint32_t count> TOPROPE_INLINE LocalTensor<T> Alloc() { return Alloc<T>(count); }
    uint32_t next = 0;
};

template <typename T, TPosition position> TOPROPE_INLINE bool PopStackBuffer(LocalTensor<T>& rest)
{
    int64_t start = toprope::Pool().next();
    rest = LocalTensor<T>(position, start, (ASC_UB_SIZE - start) / sizeof(T));
    return start < ASC_UB_SIZE;
}

template <HardEvent event> TOPROPE_API void SetFlag(int32_t id) { TOPROPE_ISSUE(SET_FLAG, TOPROPE_EVENT(event), id); }
template <HardEvent event> TOPROPE_API void WaitFlag(int32_t id) { TOPROPE_ISSUE(WAIT_FLAG, TOPROPE_EVENT(event), id); }

}  // namespace AscendC

inline AscendC::TPipe* GetTPipePtr() { return (AscendC::TPipe*)toprope::block().pipe; }
TOPROPE_API void set_flag(pipe_t source, pipe_t target, int id)
{
    TOPROPE_ISSUE(SET_FLAG, TOPROPE_EVENT(source << 4 | target), id);
}
TOPROPE_API void wait_flag(pipe_t source, pipe_t target, int id)
{
    TOPROPE_ISSUE(WAIT_FLAG, TOPROPE_EVENT(source << 4 | target), id);
}
TOPROPE_API void pipe_barrier(pipe_t pipe) { TOPROPE_BARRIER(pipe); }

namespace AscendC {
using ::GetTPipePtr;
template <pipe_t pipe> TOPROPE_API void PipeBarrier() { TOPROPE_BARRIER(pipe); }
template <pipe_t source, pipe_t target> struct TQueSync {
    TOPROPE_INLINE void SetFlag(TEventID id) { set_flag(source, target, id); }
    TOPROPE_INLINE void WaitFlag(TEventID id) { wait_flag(source, target, id); }
};
}  // namespace AscendC
