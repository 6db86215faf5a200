"""The names of pyasc's basic API that belong to what is not modelled."""

import re

from toprope.errors import UnmodelledName

PARTS = {
    "the cube unit": (
        "fixpipe init_const_value load_data load_data_with_sparse load_data_with_transpose load_image_to_local mmad "
        "mmad_with_sparse set_aipp_functions set_fix_pipe_pre_quant_flag set_hf32_mode set_hf32_trans_mode "
        "set_load_data_boundary set_load_data_padding_value set_load_data_repeat set_mm_layout_transform "
        "get_sys_workspace set_sys_workspace DataCopyEnhancedParams DataCopyCO12DstParams"
    ),
    "older chips": "mrg_sort4 proposal_concat proposal_extract rp_sort16 scatter",
    "communication between chips": "get_hccl_context set_hccl_context",
    "the hardware's watchpoints": "check_local_memory_ia CheckLocalMemoryIAParam",
}
_CUBE_STRUCTS = re.compile(r"(Fixpipe|InitConstValue|LoadData|LoadImage|Mmad|Aipp)\w*")


def refusal(name: str) -> UnmodelledName:
    parts = [part for part, names in PARTS.items() if name in names.split()]
    parts += ["the cube unit"] * bool(_CUBE_STRUCTS.fullmatch(name))
    reason = f" ({parts[0]})" if parts else ", or is not a name of pyasc"
    return UnmodelledName(f"asc.{name} is not modelled{reason}", name=name)
