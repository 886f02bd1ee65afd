"""Emits the kernel for masks and gaps: a batch of fields forward and backward through a cascade of hops."""

from llvmlite import ir

from d2fab.optics.kernel.batch import Batch, Layout
from d2fab.optics.kernel.hop import Hop
from d2fab.optics.kernel.packed import Strips
from d2fab.optics.kernel.vectors import FLOATS, INDEX, Array, Index


def emit_hops(layout: Layout, symmetric: bool) -> ir.Module:
    """`layout.lanes` is half of the vector width. `symmetric` responses are even along both axes."""
    module = ir.Module("d2fab")
    hop = Hop(module, layout, symmetric)
    enter = hop.plane("enter", 1, _mask, first=True)
    _emit_forward(module, layout, hop, enter)
    _emit_backward(module, layout, hop, enter)
    return module


def _mask(at: Index, light: ir.Value, fields: list[Strips]) -> ir.Value:
    return fields[0].factor(at).times(light)


def _save_and_mask(at: Index, light: ir.Value, fields: list[Strips]) -> ir.Value:
    fields[1].stream(at, light)
    return _mask(at, light, fields)


def _add_gradient(at: Index, adjoint: ir.Value, fields: list[Strips]) -> ir.Value:
    mask, gradient, saved = fields
    gradient[at] = gradient.emit.add(gradient[at], saved.factor(at).times(adjoint, conjugated=True))
    return mask.factor(at).times(adjoint, conjugated=True)


def _call(batch: Batch, function: ir.Function, *arrays: Array) -> None:
    batch.emit.builder.call(function, [array.pointer for array in (batch.scratch, *arrays)])


def _emit_forward(module: ir.Module, layout: Layout, hop: Hop, enter: ir.Function) -> None:
    """`saved` receives, as [item, mask], the field that meets each of the last `kept` masks."""
    passing = hop.plane("pass", 1, _mask), hop.plane("save_and_pass", 2, _save_and_mask)
    entering = enter, hop.plane("save_and_enter", 2, _save_and_mask, first=True)
    leave = hop.plane("leave", 0, lambda _, light, __: light, last=True)
    batch = Batch(module, "forward", layout, [FLOATS, INDEX])
    emit, builder, field = batch.emit, batch.emit.builder, batch.working_field()
    saved, kept = Array(emit, batch.extra[0]), batch.extra[1]
    with emit.loop(batch.count) as item:
        batch.scatter(item, field)
        with emit.loop(batch.steps) as number:
            mask, slot = batch.field(batch.masks, number), builder.add(builder.sub(number, batch.steps), kept)
            with builder.if_else(builder.icmp_signed("==", number, INDEX(0))) as branches:
                for branch, (plain, saving) in zip(branches, (entering, passing), strict=True):
                    with branch, builder.if_else(builder.icmp_signed("<", slot, INDEX(0))) as (before, among):
                        with before:
                            _call(batch, plain, field, mask)
                        with among:
                            _call(batch, saving, field, mask, batch.field(saved, emit.index(slot, item, kept)))
            _call(batch, hop.rows, batch.transfer(number), batch.field(batch.masks, emit.index(number, 1)))
        _call(batch, leave, field)
        batch.gather(item, field)
    builder.fence("seq_cst")  # streamed stores are not ordered otherwise
    builder.ret_void()


def _emit_backward(module: ir.Module, layout: Layout, hop: Hop, enter: ir.Function) -> None:
    """Adds each mask's gradient to `gradients`. The transfers are conjugated, and a clear mask follows the last."""
    passing, leave = hop.plane("pass_back", 3, _add_gradient), hop.plane("leave_back", 3, _add_gradient, last=True)
    batch = Batch(module, "backward", layout, [FLOATS, FLOATS])
    emit, builder, field = batch.emit, batch.emit.builder, batch.working_field()
    saved, gradients = (Array(emit, argument) for argument in batch.extra)
    with emit.loop(batch.count) as item:
        batch.scatter(item, field)
        _call(batch, enter, field, batch.field(batch.masks, batch.steps))
        with emit.loop(batch.steps) as step:
            number = emit.index(emit.index(batch.steps, -1), step, -1)
            incident = batch.field(saved, emit.index(number, item, batch.steps))
            _call(batch, hop.rows, batch.transfer(number), incident)
            fields = field, batch.field(batch.masks, number), batch.field(gradients, number), incident
            with builder.if_else(builder.icmp_signed("==", number, INDEX(0))) as branches:
                for branch, function in zip(branches, (leave, passing), strict=True):
                    with branch:
                        _call(batch, function, *fields)
        batch.gather(item, field)
    builder.ret_void()
