import pytest

import ebbgrad as eb
from ebbgrad import autograd
from ebbgrad.nn import functional as F
from ebbgrad.utils.checkpoint import checkpoint, is_recomputing


def leaf(*values):
    return eb.tensor(values, dtype=eb.float64, requires_grad=True)


def live_bytes():
    return eb.memory.stats()["live_bytes"]


def test_grad_accumulates_nowhere_and_reaches_any_order():
    x, unused = leaf(2), leaf(1)
    result, derivatives = x**4, []
    for _ in range(4):
        (result,) = autograd.grad(result, x, create_graph=True)
        derivatives.append(result.item())
    assert (derivatives, x.grad) == ([32, 48, 48, 24], None)
    with pytest.raises(RuntimeError, match="allow_unused"):
        autograd.grad(x * 2, [x, unused])
    assert autograd.grad(x * 2, [x, unused], allow_unused=True)[1] is None
    assert autograd.grad(x * 2, [x, unused], materialize_grads=True)[1].item() == 0


def test_several_roots_and_chosen_inputs():
    x, y = leaf(1, 2), leaf(3, 4)
    product = x * y
    autograd.backward([product, product.sum()], [eb.tensor([1.0, 10.0]).double(), None], inputs=x)
    assert (x.grad.tolist(), y.grad) == ([6, 44], None)


def test_retain_grad_and_a_hook_after_accumulation():
    x, seen = leaf(3), []
    handle = x.register_post_accumulate_grad_hook(lambda x: seen.append(x.grad.item()))
    h = x * 2
    h.retain_grad()
    (h * h + x).backward()
    (x * 1).backward()
    handle.remove()
    (x * 1).backward()
    assert (h.grad.item(), seen) == (12, [25, 26])


def test_anomaly_mode_names_the_first_op_to_make_a_nan():
    x = leaf(0)
    with autograd.detect_anomaly():
        with pytest.raises(RuntimeError, match="log"):
            (x - 1).log().exp()
        with pytest.raises(RuntimeError, match="sqrt"):
            (x.sqrt() * 0).backward()
    assert (x - 1).log().isnan().item()


class ScaleAndShift(autograd.Function):
    no_need_buffer = ("shift",)
    dispensable = ("shift",)

    @staticmethod
    def forward(ctx, x, gain, shift):
        ctx.save_for_backward(x, shift)
        ctx.gain = gain
        return x * x * gain + (0 if shift is None else shift)

    @staticmethod
    def backward(ctx, gradient):
        x, shift = ctx.saved_tensors
        return (
            2 * ctx.gain * x * gradient,
            None,
            None if shift is None else gradient.sum_to_size(shift.shape),
        )


def test_a_function_has_gradients_with_and_without_its_dispensable_input():
    x, shift = leaf(1, -2), leaf(5)
    for arguments in [(x, 3, shift), (x, 3, None), (x, 3)]:
        assert autograd.gradcheck(ScaleAndShift.apply, arguments)
        assert autograd.gradgradcheck(ScaleAndShift.apply, arguments)
    assert ScaleAndShift.apply(x, gain=2).tolist() == [2, 8]


def test_a_no_need_buffer_input_is_freed_and_still_gets_its_gradient():
    x, source = eb.ones(1, requires_grad=True), eb.ones(1 << 18, requires_grad=True)
    before = live_bytes()
    loss = ScaleAndShift.apply(x, 1, source * 2).sum()
    assert live_bytes() - before < 1 << 14
    loss.backward()
    assert source.grad.min().item() == source.grad.max().item() == 2


def function_of(forward, backward, **attributes):
    members = {"forward": staticmethod(forward), "backward": staticmethod(backward), **attributes}
    return type("Custom", (autograd.Function,), members).apply


def save_and_square(ctx, x):
    ctx.save_for_backward(x)
    return x * x


def square_backward(ctx, gradient):
    return 2 * ctx.saved_tensors[0] * gradient


def test_a_function_cannot_give_a_wrong_gradient_silently():
    x = leaf(1, 2)
    with pytest.raises(RuntimeError, match="no data"):
        function_of(save_and_square, square_backward, no_need_buffer=("x",))(x).sum().backward()
    with pytest.raises(RuntimeError, match="2 gradients for 1"):
        function_of(save_and_square, lambda ctx, g: (g, g))(x).sum().backward()
    with pytest.raises(RuntimeError, match=r"\[3\]"):
        function_of(save_and_square, lambda ctx, g: eb.ones(3))(x).sum().backward()
    with pytest.raises(ZeroDivisionError):
        function_of(save_and_square, lambda ctx, g: 1 / 0)(x).sum().backward()
    with pytest.raises(TypeError, match="no argument 'y'"):
        function_of(save_and_square, square_backward, no_need_buffer=("y",))(x)
    h = x * 1
    loss = function_of(save_and_square, square_backward)(h).sum()
    h.add_(1)
    with pytest.raises(RuntimeError, match="in place"):
        loss.backward()
    once = function_of(save_and_square, autograd.function.once_differentiable(square_backward))
    (gradient,) = autograd.grad(once(x).sum(), x, create_graph=True)
    assert gradient.tolist() == [2, 4]
    with pytest.raises(RuntimeError, match="twice"):
        gradient.sum().backward()


def test_a_function_may_write_in_place_and_have_several_results():
    def forward(ctx, x):
        order = x.argmax()
        ctx.mark_dirty(x.mul_(2))
        ctx.mark_non_differentiable(order)
        return x, x + 1, order, "label"

    x = leaf(1, 2, 3)
    base = x * 1
    view = base[1:]
    same, other, order, label = function_of(forward, lambda ctx, a, b, *rest: 2 * (a + b))(view)
    assert same is view and (order.item(), order.requires_grad, label) == (1, False, "label")
    (base.sum() + 10 * other[0]).backward()
    assert x.grad.tolist() == [1, 22, 2]


def test_setup_context_may_save_an_output():
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(output)

    exponential = function_of(
        lambda x: x.exp(),
        lambda ctx, g: g * ctx.saved_tensors[0],
        setup_context=staticmethod(setup_context),
    )
    assert autograd.gradgradcheck(exponential, leaf(0.5, -1))


def test_gradcheck_finds_a_wrong_gradient():
    wrong = function_of(save_and_square, lambda ctx, gradient: gradient)
    assert not autograd.gradcheck(wrong, leaf(1, 2), raise_exception=False)
    with pytest.raises(autograd.GradcheckError):
        autograd.gradcheck(wrong, leaf(1, 2))


def test_a_checkpoint_saves_memory_and_repeats_the_random_numbers():
    weight, runs = eb.rand(1 << 16, requires_grad=True), []

    def block(x, *, scale):
        runs.append(is_recomputing())
        h = F.dropout((x * weight).tanh(), 0.5).sin()
        return {"loss": (h * h).sum() * scale}

    def run(call):
        eb.manual_seed(1)
        before = live_bytes()
        with eb.memory.mode("flags"):  # lean would drop all of this block by itself
            loss = call(weight.detach(), scale=2)["loss"]
        held = live_bytes() - before
        return held, autograd.grad(loss, weight)[0].tolist()

    plain_bytes, plain = run(block)
    saved_bytes, saved = run(lambda *args, **kwargs: checkpoint(block, *args, **kwargs))
    assert saved == plain and runs == [False, False, True]
    assert saved_bytes < plain_bytes / 20


def test_an_exception_in_either_run_of_a_checkpoint_comes_through():
    with pytest.raises(ZeroDivisionError):
        checkpoint(lambda x: 1 / 0, leaf(1))
    loss = checkpoint(lambda x: x.exp().sin() * (1 / (not is_recomputing())), leaf(1))
    with pytest.raises(ZeroDivisionError):
        loss.backward()
    assert not is_recomputing()


def test_an_assigned_gradient_keeps_its_history():
    x = leaf(1, 2)
    (x**3).sum().backward(create_graph=True)
    x.grad *= 2
    assert autograd.grad((x.grad * x).sum(), x)[0].tolist() == [18, 72]
    eb.optim.SGD([x]).zero_grad(set_to_none=False)
    assert (x.grad.tolist(), x.grad.requires_grad) == ([0, 0], False)


def test_a_second_run_sees_the_objects_of_the_first():
    def block(a, b, weight):
        return (a * (a.gain if a is b and weight in known else 3)).sin()

    x, weight = leaf(0), eb.nn.Parameter()
    h, known = x * 1, {weight}
    h.gain = 2
    loss = checkpoint(block, h, h, weight)
    del h
    assert autograd.grad(loss, x)[0].item() == 2


def test_mark_dirty_makes_what_was_saved_stale():
    def forward(ctx, x):
        x.numpy(force=True)[:] *= 2
        ctx.mark_dirty(x)
        return x

    h = leaf(1) * 1
    loss = h * h
    function_of(forward, lambda ctx, gradient: 2 * gradient)(h)
    with pytest.raises(RuntimeError, match="changed in place"):
        loss.backward()


def test_an_output_that_is_an_attribute_of_ctx_has_its_history_and_does_not_leak():
    def forward(ctx, x):
        ctx.result = x.exp()
        return ctx.result

    assert autograd.gradgradcheck(function_of(forward, lambda ctx, g: g * ctx.result), leaf(0.5))


def test_no_gradient_is_lost_silently():
    base, weight = eb.ones(4), eb.ones(4, requires_grad=True)
    view = base[:2].requires_grad_()
    assert autograd.grad((view[1:] * 3).sum(), view)[0].tolist() == [0, 3]
    base.mul_(weight)
    with pytest.raises(RuntimeError, match="became a leaf"):
        view * view
    with pytest.raises(RuntimeError, match="running_mean"):
        F.batch_norm(eb.ones(2, 4), weight, eb.ones(4))


def test_gradcheck_skips_results_that_have_no_gradient():
    assert autograd.gradcheck(lambda x: (x.sin(), x.detach(), x.argmax()), leaf(1, 2))


def test_shapes_change_in_place_and_keep_their_history():
    x = leaf(1, 2)
    h = x * 3
    assert h.unsqueeze_(0).t_().square_() is h and h.shape == (2, 1)
    assert autograd.grad(h.sum(), x)[0].tolist() == [18, 36]
    assert not h.detach_().requires_grad
    with pytest.raises(RuntimeError, match="in place"):
        x.unsqueeze_(0)
