"""`compile=True`, with the CPU passing for a GPU. Graphs are captured as they would be there, but run as they are."""

import contextlib
import functools

import pytest
import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func

from minibert import MinibertWarning
from minibert.fast import compiling, linears
from minibert.fast.acceleration import Hints, accelerated
from minibert.model.attention import fused
from minibert.model.batch import Batch
from minibert.runtime import Runtime, in_mode
from minibert.training.gradient_checkpointing import gradient_checkpointing
from tests.support import random_sequences, small_model

NO_DROPOUT = {"hidden_dropout": 0.0, "attention_dropout": 0.0}


@pytest.fixture
def compile_with(monkeypatch):
    """Trains as the trainer does: the model is in eval mode when it is accelerated, and in training mode in a step."""
    torch.compiler.reset()
    compiling.compiled.cache_clear()
    monkeypatch.setattr("minibert.fast.kernels.proven_kernel", lambda job: fused)
    monkeypatch.setattr(linears, "for_training", lambda runtime: None)

    def train(model, backend, batches, checkpointing=False):
        monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, fullgraph=True, backend=backend))
        runtime = Runtime.choose("cpu", "fp32")
        with monkeypatch.context() as patch:
            patch.setattr(Runtime, "is_cuda_like", True)
            patch.setattr(Runtime, "is_cpu", False)
            patch.setattr(Runtime, "own_randomness", lambda self: contextlib.nullcontext())
            with (
                accelerated(model, runtime, training=True, hints=Hints(compile=True)),
                gradient_checkpointing(model, runtime, enabled=checkpointing),
            ):
                assert not any(module.training for module in model.modules())
                for lengths in batches:
                    with in_mode(model, training=True):
                        with runtime.autocast():
                            logits = model(Batch.pack(random_sequences(lengths)))
                        logits.sum().backward()
        return model.encoder.layers[0].attention.qkv.weight.grad

    yield train
    compiling.compiled.cache_clear()


def plain_gradient(model, batches):
    sum(model(Batch.pack(random_sequences(lengths))).sum() for lengths in batches).backward()
    return model.encoder.layers[0].attention.qkv.weight.grad


def as_it_is(graph, _inputs):
    return make_boxed_func(graph.forward)


def test_training_uses_the_trials_graphs_for_any_token_count_with_no_graph_break(compile_with):
    splits_for_ddp, batches = [], ([5, 9, 70], [30, 3, 100, 8], [100, 90, 8])

    def backend(graph, _inputs):
        splits_for_ddp.append(torch._dynamo.config.optimize_ddp)
        return graph

    compile_with(small_model(layers=3), backend, batches)
    assert splits_for_ddp == [False, False]  # The last layer computes fewer rows than the others, so there are two.
    assert torch._dynamo.config.optimize_ddp


def test_a_frozen_layer_is_not_compiled(compile_with):
    model = small_model()
    model.encoder.requires_grad_(False)
    compile_with(model, lambda graph, _inputs: 1 / 0, [[5, 9]])  # Giving way would warn.


def test_a_missing_compiler_ends_no_run(compile_with):
    def backend(_graph, _inputs):
        raise OSError("no compiler")

    with pytest.warns(MinibertWarning, match="goes on without it"):
        ours = compile_with(small_model(**NO_DROPOUT), backend, [[5, 9]])
    torch.testing.assert_close(ours, plain_gradient(small_model(**NO_DROPOUT), [[5, 9]]))


def test_a_backward_graph_that_cannot_run_with_dropout_ends_no_run(compile_with):
    def backend(graph, _inputs):
        def run(*inputs):
            [output] = graph(*inputs)
            if any(node.target is torch.nn.functional.dropout and node.args[2] for node in graph.graph.nodes):
                output.register_hook(lambda gradient: 1 / 0)
            return [output]

        return run

    with pytest.warns(MinibertWarning, match="division by zero.*goes on without it"):
        assert compile_with(small_model(layers=1), backend, [[5, 9]]).isfinite().all()


def test_a_later_backward_graph_that_cannot_be_compiled_ends_no_run_even_with_checkpointing(compile_with):
    """The last layer gets rows of another dtype than in its trial, and fails after the first has run compiled."""
    compilers = iter([as_it_is, None, lambda graph, _inputs: 1 / 0])  # of each graph's backward pass

    def backend(graph, inputs):
        backward = next(compilers)
        return aot_autograd(fw_compiler=as_it_is, bw_compiler=backward)(graph, inputs) if backward else graph

    model = small_model(**NO_DROPOUT)
    model.encoder.register_forward_pre_hook(lambda _encoder, inputs: (inputs[0], inputs[1].int()))
    with pytest.warns(MinibertWarning, match="goes on without it"):
        ours = compile_with(model, backend, [[5, 9]], checkpointing=True)
    torch.testing.assert_close(ours, plain_gradient(small_model(**NO_DROPOUT), [[5, 9]]))
