import warnings

import pytest


@pytest.fixture(autouse=True)
def allow_warnings():
    """A later version may warn of what a released program does, as long as the program keeps working."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        yield
