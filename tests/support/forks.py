"""Isolation for tests that change the process, at a hundredth of the cost of a new interpreter."""

import multiprocessing
import os
import traceback

import pytest
import torch


def _report(sender, function, arguments):
    os.environ.setdefault("RANK", "0")  # so that calls without ids draw as they do in the parent
    try:
        sender.send((function(*arguments), None))
    except BaseException:
        sender.send((None, traceback.format_exc()))


def in_a_fork(function, *arguments):
    """The result of `function`, called in a copy of this process. If it raises, so does this."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_report, args=(sender, function, arguments))
    process.start()
    sender.close()
    try:
        result, failure = receiver.recv()
        process.join()
    finally:
        process.kill()  # if the test's time ran out
        receiver.close()
    if failure and "Autograd-and-Fork" in failure and torch.cuda.is_available():
        pytest.skip("beside a GPU, torch can't train in the fork of a process that has trained")
    assert failure is None, failure
    return result
