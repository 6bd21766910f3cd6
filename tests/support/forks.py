"""Isolation for tests that change the process, at a hundredth of the cost of a new interpreter."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor


def in_a_fork(function, *arguments):
    """The result of a module-level `function`, called in a copy of this process. Its exception is raised here."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()
