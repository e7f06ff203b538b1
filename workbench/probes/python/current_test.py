"""Tells which test is running, under pytest or unittest, with nothing installed in either."""

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from workbench.probes.python.cpython import (
    Method,
    Patches,
    after_import,
    leave_traceback,
    seen_through,
)

Test = tuple[str, bool] | None  # its name, and whether this is its body rather than its set-up

PYTEST_VARIABLE = "PYTEST_CURRENT_TEST"  # which a test's child processes inherit
_PYTEST_KEYS = (PYTEST_VARIABLE, PYTEST_VARIABLE.encode())


class CurrentTest:
    def __init__(self, changing: Callable[[Test], None]) -> None:
        """`changing` hears of the one that has just ended."""
        self._changing = changing
        self.test = _parsed(os.environ.get(PYTEST_VARIABLE, ""))
        self._is_under_pytest = self.test is not None

    def follow(self, patches: Patches) -> None:
        for name in ("putenv", "unsetenv"):
            patches.wrap(os, name, self._hearing_pytest)
        hooks = {
            "unittest.suite": ("TestSuite", "_handleClassSetUp", self._before_set_up),
            "unittest.case": ("TestCase", "run", self._before_set_up),
            "unittest.result": ("TestResult", "stopTestRun", self._after_the_last),
        }

        def wrap(module: str) -> None:
            if module in hooks:
                owner, name, hear = hooks[module]
                patches.wrap(getattr(sys.modules[module], owner), name, partial(_before, hear))
            for owner in ("TestCase", "IsolatedAsyncioTestCase") if "case" in module else ():
                if (
                    getattr(kind := vars(sys.modules[module]).get(owner), "__module__", "")
                    == module
                ):
                    patches.wrap(kind, "_callTestMethod", self._around_the_body)

        after_import([*hooks, "unittest.async_case"], wrap, patches)

    def _become(self, test: Test) -> None:
        if test != self.test:
            ended, self.test = self.test, test
            self._changing(ended)

    def _hearing_pytest(self, original: Method) -> Method:
        @seen_through
        def set_variable(*given: Any) -> None:
            try:
                original(*given)
            except BaseException as error:
                leave_traceback(error)
                raise
            if given[0] in _PYTEST_KEYS and _is_pytests_doing():
                self._is_under_pytest = len(given) > 1
                self._become(_parsed(os.fsdecode(given[1])) if given[1:] else None)

        return set_variable

    def _before_set_up(self, *given: Any) -> None:
        case = given[1] if hasattr(given[0], "_handleClassSetUp") else given[0]
        if self._is_under_pytest:
            self._become(self.test and (self.test[0], False))
        elif hasattr(case, "id"):
            self._become((str(case.id()), False))

    def _after_the_last(self, *_: object) -> None:
        if not self._is_under_pytest:
            self._become(None)

    def _around_the_body(self, original: Method) -> Method:
        @seen_through
        def call_test_method(*given: Any) -> Any:
            test = self.test
            try:
                self._become(test and (test[0], True))
                return original(*given)
            except BaseException as error:
                leave_traceback(error)
                raise
            finally:
                self._become(test)

        return call_test_method


def _before(hear: Callable[..., None], original: Method) -> Method:
    @seen_through
    def method(*given: Any, **named: Any) -> Any:
        hear(*given)
        try:
            return original(*given, **named)
        except BaseException as error:
            leave_traceback(error)
            raise

    return method


def _parsed(variable: str) -> Test:
    name, _, phase = variable.rpartition(" (")
    return (name, phase == "call)") if name else None


def _is_pytests_doing() -> bool:
    """A test may clear the environment, and put it back."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc"):
        frame = frame.f_back
    return frame.f_code.co_name == "_update_current_test_var"
