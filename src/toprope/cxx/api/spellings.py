"""The other names under which programs include parts of kernel_operator.h."""

_VECTOR = """bilinearinterpolation binary binary_scalar brcb cmpsel createvecindex duplicate gather gather_mask mulcast
    reduce ternary_scalar transpose unary vconv"""
_INTERFACES = """atomic block_sync cache common data_copy determine_compute_sync dump_tensor list_tensor mm fixpipe
    proposal scalar set_atomic sys_var utils"""
_PARTS = """basic_intf vec_intf operator_intf operator_tensor_trait prof_trace_intf common event log macros
    struct_binary struct_unary tensor tpipe type utils"""
_MATH = """acos acosh asin asinh atan atanh axpy ceil clamp cos cosh cumsum digamma erf erfc exp floor fmod frac lgamma
    log power round sign sin sinh tan tanh trunc xor"""
_LIBRARIES = "gelu reduce sigmoid silu softmax sort swish"
_OTHERS = """aicpu_api.h cpu_debug_launch.h lib/std/tuple.h
    impl/dav_c220/kernel_operator_reg_others_impl.h utils/std/algorithm.h utils/std/tuple.h utils/std/type_traits.h
    utils/debug/asc_assert.h utils/debug/asc_printf.h"""

_BASIC = [
    *(f"kernel_operator_vec_{name}_intf.h" for name in _VECTOR.split()),
    *(f"kernel_operator_{name}_intf.h" for name in _INTERFACES.split()),
    *(f"kernel_{name}.h" for name in _PARTS.split()),
]
_NAMES = [
    *_OTHERS.split(),
    *(f"{folder}pad/{name}.h" for folder in ("", "lib/", "adv_api/") for name in ("broadcast", "pad")),
    *(folder + name for folder in ("", "basic_api/") for name in _BASIC),
    *(
        f"lib/math/kernel_operator_{name}_intf.h adv_api/math/{name}.h lib/math/{name}.h math/{name}.h"
        for name in _MATH.split()
    ),
    *(f"lib/{name}/kernel_operator_{name}_intf.h adv_api/{name}/{name}.h" for name in _LIBRARIES.split()),
]

ALIASES = {"kernel_operator.h": " ".join(_NAMES)}
