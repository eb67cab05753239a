"""Runs the tests in numba-cuda's wheel, and passes any arguments on to pytest.

With --launch-nothing every kernel is compiled and loaded but none is run, which shows how many of
the tests would pass on any driver at all.
"""

import sys

import pytest


class Plugin:
    """What the wheel's tests expect of the conftest.py in numba-cuda's source tree."""

    def pytest_addoption(self, parser: pytest.Parser) -> None:
        parser.addoption("--launch-nothing", action="store_true")

    def pytest_configure(self, config: pytest.Config) -> None:
        if config.getoption("--launch-nothing"):
            from numba.cuda import dispatcher

            dispatcher.launch = lambda *arguments: None

    @pytest.fixture(scope="class")
    def initialize_from_pytest_config(self, request: pytest.FixtureRequest) -> None:
        request.cls._dump_failed_filechecks = False


if __name__ == "__main__":
    options = ["-o", "consider_namespace_packages=true", "-p", "no:cacheprovider"]
    options += ["--benchmark-disable", "--pyargs", "numba.cuda.tests"]
    sys.exit(pytest.main([*options, *sys.argv[1:]], plugins=[Plugin()]))
