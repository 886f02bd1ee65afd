"""Converts torch tensors to the kernel's layout, and runs compiled code on a share of the batch in each thread."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import pad

from d2fab.optics.kernel.batch import Layout
from d2fab.optics.kernel.fft import frequency_order
from d2fab.optics.kernel.stores import large_empty

_NO_TABLE = 0  # the null address

_of_this_thread = threading.local()


def field_floats(layout: Layout) -> int:
    """Return how many floats one field takes."""
    return layout.field_size * 2 * layout.lanes


def address(buffer: Tensor, dtype: torch.dtype = torch.float32) -> int:
    """Return where a tensor starts in memory. Machine code sees only that, so all else is checked here.

    Raises:
        TypeError: If the tensor is not one contiguous block of `dtype` on the CPU.
    """
    if buffer.dtype != dtype or not buffer.is_cpu:
        raise TypeError(f"the kernel needs {dtype} on the CPU, not {buffer.dtype} on {buffer.device}")
    if not buffer.is_contiguous() or buffer.is_conj() or buffer.is_neg():
        raise TypeError("the kernel needs contiguous memory, not a strided, conjugated or negated view")
    return buffer.data_ptr()


@lru_cache(8)
def places(layout: Layout, rows: int, cols: int) -> Tensor:
    """Return which float of a field is the real part of each pixel of a window, as [rows × cols]."""
    row = torch.arange(rows)[:, None]
    col = torch.arange(cols)
    vector = col // layout.lanes * layout.rows + row
    return (vector * 2 * layout.lanes + col % layout.lanes).flatten()


def to_layout(layout: Layout, fields: Tensor) -> Tensor:
    """Convert complex fields [count, rows, cols] to the kernel's floats [count, field floats].

    Where the layout is larger than the fields, it holds zeros. In a mask, those absorb the light that left the window.
    """
    rows, cols = fields.shape[1:]
    parts = torch.view_as_real(fields.detach().resolve_conj())
    if (rows, cols) != (layout.rows, layout.padded_cols):
        parts = pad(parts, (0, 0, 0, layout.padded_cols - cols, 0, layout.rows - rows))
    in_strips = parts.unflatten(2, (-1, layout.lanes))  # [count, row, strip, lane, re or im]
    return in_strips.permute(0, 2, 1, 4, 3).contiguous().flatten(1)


def from_layout(layout: Layout, floats: Tensor, rows: int, cols: int) -> Tensor:
    """Convert the kernel's floats [count, field floats] to complex fields [count, rows, cols]."""
    in_strips = floats.unflatten(1, (-1, layout.rows, 2, layout.lanes))  # [count, strip, row, re or im, lane]
    re, im = in_strips.permute(3, 0, 2, 1, 4)
    return torch.complex(re, im).flatten(2)[:, :rows, :cols]


def spectrum_table(layout: Layout, transfers: Tensor) -> Tensor:
    """Convert transfer functions [count, rows, cols] to floats [row strip, count, column, re or im, lane].

    Their frequencies are then in the order of `fft`, and they hold the 1 / N that its transforms leave out.
    """
    floats = torch.view_as_real(transfers.to(torch.complex64).resolve_conj()).flatten()
    return floats.index_select(0, _table_order(layout, len(transfers))).div_(layout.rows * layout.cols)


@lru_cache(2)  # each is as large as its table
def _table_order(layout: Layout, count: int) -> Tensor:
    rows = layout.rows
    cols = layout.cols
    floats = torch.arange(count * rows * cols * 2, dtype=torch.int32).view(count, rows, cols, 2)
    in_whole_strips = frequency_order(rows) + [0] * (-rows % layout.lanes)  # the spare lanes' results are not used
    ordered = floats[:, in_whole_strips][:, :, frequency_order(cols)]
    return ordered.unflatten(1, (-1, layout.lanes)).permute(1, 0, 3, 4, 2).flatten()


def once_each(convert: Callable[[Tensor], Tensor], tensors: Sequence[Tensor]) -> list[Tensor]:
    """Convert each tensor. Steps that share a tensor share the result, and so one table in the processor's cache."""
    distinct = {id(tensor): tensor for tensor in tensors}
    converted = {key: convert(tensor) for key, tensor in distinct.items()}
    return [converted[id(tensor)] for tensor in tensors]


def threads_for(fields: int) -> int:
    """Return how many threads `launch` uses for a batch of so many fields."""
    return min(torch.get_num_threads(), fields)


def launch(
    function: Callable[..., None],
    layout: Layout,
    fields: Tensor,
    masks: Tensor,
    transfers: Sequence[Tensor],
    source: Tensor,
    target: Tensor,
    extras: Callable[[int, int], list[int]],
) -> Tensor:
    """Run a compiled `Batch` function on a batch of fields.

    Args:
        function: The function, from a `Program`.
        layout: The layout that it was compiled for.
        fields: The light that goes in, as complex64 [batch, source samples].
        masks: The kernel's masks, from `to_layout`.
        transfers: Each step's transfer function, in the order in which the kernel reads it.
        source: The `places` at which the samples go in.
        target: The `places` at which the result is read.
        extras: Gives the function's own arguments, from the number of a thread's first item and that of the thread.

    Returns:
        The light that comes out, as complex64 [batch, target samples].
    """
    fields = fields.detach().resolve_conj().resolve_neg().contiguous()
    addresses = torch.tensor([address(transfer) for transfer in transfers])
    result = torch.empty(len(fields), len(target), dtype=torch.complex64)
    threads = threads_for(len(fields))
    if not threads:
        return result
    scratch = _scratch(threads, layout.scratch_size * 2 * layout.lanes + field_floats(layout))
    source_table = _table_address(layout, source)
    target_table = _table_address(layout, target)

    def work(thread: int, first: int, end: int) -> None:
        function(
            *(end - first, len(transfers), address(masks), address(addresses, torch.int64), address(scratch[thread])),
            *(address(fields[first], torch.complex64), source_table, len(source)),
            *(address(result[first], torch.complex64), target_table, len(target)),
            *extras(first, thread),
        )

    # Fixed shares, not a queue: sums then come out the same on every run.
    own, *others = pairwise(len(fields) * thread // threads for thread in range(threads + 1))
    with ThreadPoolExecutor(threads) as pool:
        jobs = [pool.submit(work, thread, *share) for thread, share in enumerate(others, start=1)]
        work(0, *own)
        for job in jobs:
            job.result()
    return result


def _table_address(layout: Layout, listed: Tensor) -> int:
    """Return the address of a table of places. A whole field in its natural order is copied quicker without one."""
    is_full = len(listed) == layout.field_size * layout.lanes
    if is_full and torch.equal(listed, places(layout, layout.rows, layout.padded_cols)):
        return _NO_TABLE
    return address(listed, torch.int64)


def _scratch(threads: int, floats: int) -> Tensor:
    """Return zeros [threads, floats]. The memory is kept between calls: fresh pages cost as much as the FFTs."""
    needed = threads * floats
    if len(getattr(_of_this_thread, "scratch", ())) < needed:
        _of_this_thread.scratch = large_empty(needed)
    return _of_this_thread.scratch[:needed].view(threads, floats).zero_()
