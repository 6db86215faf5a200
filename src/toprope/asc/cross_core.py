"""Synchronisation between cores, and what it demands of a launch."""

from toprope.asc.enums import PipeID
from toprope.asc.tensors import GlobalTensor, LocalTensor
from toprope.chips import BLOCK_BYTES, Pipe
from toprope.engine.core.records import ALL_PIPES, Op
from toprope.engine.core_flags import WITH_CUBE
from toprope.engine.launch import Launch, active_launch
from toprope.engine.machine import issue, machine
from toprope.engine.memory import bytes_at
from toprope.errors import UnsupportedError


def sync_all(
    gm_workspace: GlobalTensor | bool | None = None,
    ub_workspace: LocalTensor | None = None,
    used_cores: int = 0,
    is_aiv_only: bool = True,
) -> None:
    """Wait until every core has finished all that it issued before this call.

    With workspaces it is the software barrier, which can be limited to `used_cores` cores.
    """
    if isinstance(gm_workspace, GlobalTensor):
        launch = _launch_on_own_cores("SyncAll")
        size = BLOCK_BYTES * (int(used_cores) or launch.cores)
        _use_workspaces(launch, "SyncAll", gm_workspace, 0, size, ub_workspace, size)
    else:
        launch = _launch_with_hardware_flags("SyncAll")
        launch.core_flags.check_sync_all()
        if launch.contract.vector_only and (gm_workspace is False or not is_aiv_only):
            message = "this SyncAll waits for the cube cores too, and an AIV_ONLY kernel starts none"
            launch.report("launch-contract", message, fix="leave isAIVOnly true")
    launch.cross_core.sync_all(int(used_cores))


def cross_core_set_flag(flag_id: int, mode_id: int, pipe: PipeID) -> None:
    """Once `pipe` has finished all that was issued to it, signal all cores (mode 0) or this core's pair (mode 1)."""
    launch = _launch_with_hardware_flags("CrossCoreSetFlag")
    if not 0 <= mode_id <= WITH_CUBE:
        launch.report("flag-misuse", f"{launch.chip.name} has no cross-core mode {mode_id}", fix="use mode 0, 1 or 2")
    if pipe in (Pipe.S, ALL_PIPES):
        message = f"a cross-core flag cannot be set on {PipeID(pipe).name}"
        launch.report("flag-misuse", message, fix="name the pipe whose work the others wait for, such as PIPE_MTE3")
        issue(Op.BARRIER, ALL_PIPES)
        pipe = PipeID["PIPE_S"]
    elif pipe >= len(Pipe):
        raise UnsupportedError(f"{PipeID(pipe).name} belongs to the cube unit, which is not modelled")
    launch.core_flags.set(int(flag_id), int(mode_id), Pipe(pipe))


def cross_core_wait_flag(flag_id: int, mode_id: int = 0, pipe: PipeID | None = None) -> None:
    """Issue nothing more until every core of the group has set the flag. These chips ignore `mode_id` and `pipe`."""
    active_launch().core_flags.wait(int(flag_id))


def notify_event(flag_id: int, pipe: PipeID) -> None:
    """The older spelling of a cross-core flag in mode 2."""
    cross_core_set_flag(flag_id, WITH_CUBE, pipe)


def ib_set(
    gm_workspace: GlobalTensor, ub_workspace: LocalTensor, block_idx: int, event_id: int, is_aiv_only: bool = True
) -> None:
    """Finish all that was issued, then let one `ib_wait` with the same arguments pass."""
    active_launch().cross_core.send(_mailbox("IBSet", gm_workspace, ub_workspace, block_idx, event_id))


def ib_wait(
    gm_workspace: GlobalTensor, ub_workspace: LocalTensor, block_idx: int, event_id: int, is_aiv_only: bool = True
) -> None:
    mailbox = _mailbox("IBWait", gm_workspace, ub_workspace, block_idx, event_id)
    active_launch().cross_core.receive(mailbox, f"IBSet with block {block_idx} and event {event_id}")


def init_determine_compute_workspace(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    """Prepare for `wait_pre_block` and `notify_next_block`, which make the cores take turns in ascending order."""
    launch = _launch_on_own_cores("InitDetermineComputeWorkspace")
    launch.cross_core.workspaces.setdefault(gm_workspace.words[0], gm_workspace.words[0] + BLOCK_BYTES * launch.cores)
    _turn("InitDetermineComputeWorkspace", gm_workspace, ub_workspace)
    launch.cross_core.sync_all()


def notify_next_block(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    address, block = _turn("NotifyNextBlock", gm_workspace, ub_workspace)
    active_launch().cross_core.send((address, block))


def wait_pre_block(gm_workspace: GlobalTensor, ub_workspace: LocalTensor) -> None:
    address, block = _turn("WaitPreBlock", gm_workspace, ub_workspace)
    if block:
        active_launch().cross_core.receive((address, block - 1), "NotifyNextBlock on the core before")
    else:
        issue(Op.BARRIER, ALL_PIPES)


def _mailbox(call: str, gm: GlobalTensor, ub: LocalTensor, block: int, event: int) -> int:
    launch = _launch_on_own_cores(call)
    if not 0 <= block < launch.cores:
        launch.report("bad-argument", f"{call} names block {block}, and the launch has {launch.cores}")
    offset = BLOCK_BYTES * (launch.cores * int(event) + int(block))
    _use_workspaces(launch, call, gm, offset, BLOCK_BYTES, ub, BLOCK_BYTES)
    return gm.words[0] + offset


def _turn(call: str, gm: GlobalTensor, ub: LocalTensor) -> tuple[int, int]:
    launch = _launch_on_own_cores(call)
    size = BLOCK_BYTES * launch.cores
    _use_workspaces(launch, call, gm, 0, size, ub, size + BLOCK_BYTES)
    return gm.words[0], launch.core.block


def _launch_on_own_cores(call: str) -> Launch:
    launch = active_launch()
    if launch.cores > launch.chip.vector_cores:
        message = f"{call} needs a core for each of the {launch.cores} blocks, and {launch.chip.name} has fewer"
        launch.report("launch-contract", message, fix=f"launch at most {launch.chip.vector_cores} blocks")
    return launch


def _launch_with_hardware_flags(call: str) -> Launch:
    launch = _launch_on_own_cores(call)
    if launch.contract.vector_only:
        message = f"{call} needs the hardware's cross-core flags, which the kernel type AIV_ONLY leaves off"
        launch.report("launch-contract", message, fix="declare the kernel as MIX_AIV_1_0", severity="warning")
    elif not launch.contract.batch_mode and launch.cores > 1:
        message = f"without batch scheduling, {call} can hang when another stream's kernel holds some of the cores"
        launch.report("launch-contract", message, fix="call SetScheduleMode(1) in the tiling", severity="warning")
    return launch


def _use_workspaces(
    launch: Launch, call: str, gm: GlobalTensor, offset: int, size: int, ub: LocalTensor | None, ub_size: int
) -> None:
    """The device would pass its signals through `size` bytes at `offset` of `gm`, which must start as zeros."""
    machine.replayable = 0  # the verdict depends on what that memory holds
    start, span = gm.words[0] + offset, launch.regions.span_of(gm.words[2])
    if ub is None or ub.words[1] - ub.words[0] < ub_size:
        launch.report("out-of-bounds", f"{call} needs a local workspace of {ub_size:,} bytes", fix="make it larger")
    if span is None or not span.address <= start <= span.address + span.size - size:
        message = f"{call} needs a global workspace of {offset + size:,} bytes"
        launch.report("out-of-bounds", message, fix="make it larger")
    elif start not in launch.cross_core.workspaces:
        launch.cross_core.workspaces[start] = start + size
        if bytes_at(start, size).any():
            place = launch.regions.describe(launch.regions.spans.index(span), start, start + size)
            fix = "call InitDetermineComputeWorkspace" if "Block" in call else "clear them on the host or on every core"
            launch.report("launch-contract", f"{call} signals through {place}, which do not start as zeros", fix=fix)
